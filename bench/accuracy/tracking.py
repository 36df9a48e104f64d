"""Following objects in video, beside OpenCV's ORB with Lucas-Kanade.

    python -m bench.accuracy.tracking --things cards/images --grounds scenes/images --among others
    python -m bench.accuracy.tracking --taught flask.mp4 0 303,122,418,388 --among others

With `--things` the clips are synthetic. Every other picture is stored, and each clip shows one that is and
one that is not. With `--taught`, the object in a box of one frame of a real clip is stored.

followed  The share of its frames in which it is reported: for synthetic clips from the sixth on, and only
          if all corners are within 8 pixels.
wrong     The share of frames in which anything else is, but for the three after it has left.
ids       The track ids that it gets in a clip.
error     The median corner's, in pixels.
Times are processor time on one thread. The peer has no index, so it is given no distractors.
"""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import ImageOps

from attnindex import Index
from attnindex.display.video import VideoReader
from tools.datasets.indexes import add_all, temporary_index
from tools.datasets.labelled import displayed, photos_in, spaced
from tools.markdown import table

SIZE = 640, 480
FRAMES = 80  # A synthetic clip has this many frames.
PRESENT = range(8, 68)  # Its stored object is in these.
WARM_UP = 5  # A tracker has this many frames to find the object,
GRACE = 3  # and this many to drop it.
TOLERANCE = 8  # A followed object's corners are off by at most this many pixels.


class Seen(NamedTuple):
    key: str
    track_id: int
    query_outline: np.ndarray


class Clip(NamedTuple):
    """Frames, the key of their stored object, and its corners by frame if those are known."""

    frames: Sequence[np.ndarray]
    key: str
    truth: Mapping[int, np.ndarray] | None


def _corners(size: Sequence[float]) -> np.ndarray:
    return np.float32([(0, 0), (size[0], 0), size, (0, size[1])])


class OrbFlow:
    """The usual recipe: match ORB features with every reference now and then, and follow the inliers."""

    SEARCH_INTERVAL = 4  # It searches once in this many frames, as our tracker does.
    MIN_INLIERS = 15

    def __init__(self, references: Mapping[str, np.ndarray]) -> None:
        self._orb, self._matcher = cv2.ORB_create(1000), cv2.BFMatcher(cv2.NORM_HAMMING)
        self._stored = {
            key: (*self._features(cv2.cvtColor(p, cv2.COLOR_RGB2GRAY)), p.shape[1::-1])
            for key, p in references.items()
        }
        self._tracks: dict[str, tuple[int, np.ndarray, np.ndarray]] = {}
        self._frames, self._ids, self._last = count(), count(1), None

    def _features(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, descriptors = self._orb.detectAndCompute(grey, None)
        descriptors = np.empty((0, 32), np.uint8) if descriptors is None else descriptors
        return np.float32([p.pt for p in points]), descriptors

    def update(self, frame: np.ndarray) -> list[Seen]:
        grey, pairs = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), {}
        for key, (_, stored, seen) in self._tracks.items():
            moved, found, _ = cv2.calcOpticalFlowPyrLK(self._last, grey, seen, None)
            pairs[key] = stored[found.ravel() > 0], moved[found.ravel() > 0]
        if next(self._frames) % self.SEARCH_INTERVAL == 0:
            points, descriptors = self._features(grey)
            for key, (stored, theirs, _) in self._stored.items():
                nearest = [two for two in self._matcher.knnMatch(theirs, descriptors, 2) if len(two) == 2]
                good = [a for a, b in nearest if a.distance < 0.75 * b.distance]
                if len(good) >= self.MIN_INLIERS:
                    pairs[key] = stored[[m.queryIdx for m in good]], points[[m.trainIdx for m in good]]
        earlier, self._tracks, self._last, tracks = self._tracks, {}, grey, []
        for key, (stored, seen) in pairs.items():
            if len(seen) < 4:
                continue
            homography, inliers = cv2.findHomography(stored, seen, cv2.RANSAC, 3)
            if homography is not None and (kept := inliers.ravel() > 0).sum() >= self.MIN_INLIERS:
                number = earlier[key][0] if key in earlier else next(self._ids)
                self._tracks[key] = number, stored[kept], seen[kept]
                outline = cv2.perspectiveTransform(_corners(self._stored[key][2])[None], homography)[0]
                tracks.append(Seen(key, number, outline))
        return tracks


def synthetic_clip(key: str, known: Path, stranger: Path, ground: Path, seed: int) -> Clip:
    """Two flat things wander, turn and tilt before a sliding background, with blur, noise and flicker."""
    random, backdrop = np.random.default_rng(seed), np.asarray(ImageOps.fit(displayed(ground), (800, 480)))
    things = [np.asarray(ImageOps.contain(displayed(file), (360, 360))) for file in (known, stranger)]
    rates, phases = random.uniform(0.04, 0.13, (2, 6)), random.uniform(0, 2 * np.pi, (2, 6))

    def corners(thing: int, moment: float) -> np.ndarray:
        size, waves = things[thing].shape[1::-1], np.sin(rates[thing] * moment + phases[thing])
        flat = (_corners(size) - np.divide(size, 2)) / max(size)
        tilted = (flat @ (1, 1j)) / (1 + flat @ (0.35 * waves[:2]))
        turned = tilted * (240 + 40 * waves[2]) * np.exp(0.4j * waves[3])
        placed = turned + 160 + 320 * thing + 25 * waves[4] + 1j * (240 + 60 * waves[5])
        return np.float32(np.column_stack([placed.real, placed.imag]))

    def exposure(number: int, moment: float) -> np.ndarray:
        pixels = backdrop[:, 2 * number :][:, : SIZE[0]].copy()
        for thing in (1, 0) if number in PRESENT else (1,):
            warp = cv2.getPerspectiveTransform(
                _corners(things[thing].shape[1::-1]) - 0.5, corners(thing, moment) - 0.5
            )
            cv2.warpPerspective(things[thing], warp, SIZE, pixels, borderMode=cv2.BORDER_TRANSPARENT)
        return pixels

    def shot(number: int) -> np.ndarray:
        light = sum(exposure(number, number + lag).astype(np.float32) for lag in (-0.2, 0.2))
        noise = 4 * random.standard_normal((*light.shape[:2], 1), np.float32)
        return (light * (0.4 + 0.1 * np.cos(number / 11)) + noise).clip(0, 255).astype(np.uint8)

    return Clip(list(map(shot, range(FRAMES))), key, {number: corners(0, number) for number in PRESENT})


def measure(new_tracker: Callable[[], Any], clips: Iterable[Clip]) -> list[object]:
    followed, wrong, ids, errors, seconds = [], [], [], [], []
    for frames, key, truth in clips:
        tracker, seen = new_tracker(), set()
        for number, frame in enumerate(frames):
            start = time.process_time()
            tracks = tracker.update(frame)
            seconds.append(time.process_time() - start)
            own = [track for track in tracks if track.key == key and (truth is None or number in truth)][:1]
            seen.update(track.track_id for track in own)
            off = [np.linalg.norm(track.query_outline - truth[number], axis=1) for track in own if truth]
            errors.extend(np.ravel(off))
            if truth is None or number in PRESENT[WARM_UP:]:
                followed.append(bool(own) and np.max(off, initial=0) <= TOLERANCE)
            if truth is None or not 0 <= number - PRESENT.stop < GRACE:
                wrong.append(len(tracks) > len(own))
        ids.append(len(seen))
    error, times = float(np.median(errors)) if errors else None, 1e3 * np.percentile(seconds, [50, 95])
    return [np.mean(followed), np.mean(wrong), np.mean(ids), error, *(f"{each:.1f}" for each in times)]


def compare(
    name: str, index: Index, references: Mapping[str, np.ndarray], clips: Sequence[Clip]
) -> Iterator[list[object]]:
    measure(index.tracker, [clips[0]._replace(frames=clips[0].frames[:20])])  # Compiles and loads.
    yield [name, "attnindex", len(index), *measure(index.tracker, clips)]
    yield [name, "ORB and Lucas-Kanade", len(references), *measure(partial(OrbFlow, references), clips)]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--things", type=Path, help="a folder of pictures of flat things")
    parser.add_argument("--grounds", type=Path, help="a folder of photos for their backgrounds")
    parser.add_argument("--clips", type=int, default=8)
    parser.add_argument("--references", type=int, default=20, help="how many of the things the peer is given")
    parser.add_argument("--taught", nargs=3, action="append", default=[], metavar=("VIDEO", "FRAME", "BOX"))
    parser.add_argument("--among", type=Path, help="a folder, or an index, of distractors")
    asked = parser.parse_args(arguments)
    if not (asked.taught or (asked.things and asked.grounds)):
        parser.error("give --things with --grounds, or --taught")
    cv2.setNumThreads(1)
    rows: list[list[object]] = []
    with temporary_index(asked.among if asked.among and asked.among.is_file() else None) as index:
        if asked.among and asked.among.is_dir():
            add_all(index, photos_in(asked.among))
        for video, number, text in asked.taught:
            frames = [frame.pixels for frame in VideoReader(video)]
            x0, y0, x1, y1 = map(int, text.split(","))
            taught = frames[int(number)]
            index.add(taught, "taught", box=(x0, y0, x1, y1))
            references = {"taught": taught[y0:y1, x0:x1]}
            rows += compare(Path(video).name, index, references, [Clip(frames, "taught", None)])
            index.remove("taught")
        if asked.things:
            files, grounds = photos_in(asked.things), spaced(photos_in(asked.grounds), asked.clips)
            add_all(index, {file.name: file for file in files[::2]})
            shown = spaced(list(zip(files[::2], files[1::2], strict=False)), asked.clips)
            clips = [
                synthetic_clip(a.name, a, b, grounds[n % len(grounds)], n) for n, (a, b) in enumerate(shown)
            ]
            shown_first = list(dict.fromkeys([*(known for known, _ in shown), *files[::2]]))
            given = shown_first[: max(asked.references, len(shown))]
            references = {file.name: np.asarray(displayed(file)) for file in given}
            rows += compare("synthetic", index, references, clips)
    header = ["Clips", "Method", "Images", "followed", "wrong", "ids", "error", "median ms", "95% ms"]
    print(table(header, rows))


if __name__ == "__main__":
    main()
