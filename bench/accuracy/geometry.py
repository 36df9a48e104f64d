"""The error of a flat object's corners, and their jitter in a still video, beside OpenCV's SIFT with MAGSAC.

    python -m bench.accuracy.geometry --things books/images cards/images --grounds scenes/images

The photos are synthetic: each thing is laid on a ground in a known perspective, with uneven light, blur and
noise. Only that thing is stored, and the peer is given it at 640 pixels.

found    The share of the photos that give corners.
< 1 px   The share of the photos whose corners are off by less than a pixel, on average.
error    The median of that average, in pixels.
jitter   The mean move of a corner from frame to frame, in pixels, where only the noise differs.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from attnindex.geometry.homography import corners_of, project
from bench.accuracy import sift
from tools.datasets.indexes import temporary_index
from tools.datasets.labelled import displayed, photos_in, spaced
from tools.markdown import table

SIZE = 960, 720
NOISE = 4  # The deviation of a pixel, in grey levels.
STILL_FRAMES = 16  # The first half lets a tracker settle.
PHOTOS_PER_CLIP = 5  # Every fifth photo is also made into a still video.

Corners = Callable[[np.ndarray], np.ndarray | None]


def laid(
    thing: Image.Image, ground: Image.Image, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a photo with no noise yet, and the thing's corners in it."""
    side, own = random.uniform(300, 560), np.array(corners_of((0, 0, *thing.size)), float)
    flat = (own - own.mean(axis=0)) / max(thing.size)
    tilted = flat @ (1, 1j) / (1 + flat @ random.normal(0, 0.2, 2))
    turned = tilted * side * np.exp(1j * random.normal(0, 0.3))
    corners = np.column_stack([turned.real, turned.imag]) + np.divide(SIZE, 2) + random.normal(0, 15, 2)
    # It is drawn at twice the size, so that nothing aliases. OpenCV counts from the first pixel's centre.
    large = np.array(ImageOps.fit(ground, (2 * SIZE[0], 2 * SIZE[1])))
    matrix = cv2.getPerspectiveTransform(np.float32(own - 0.5), np.float32(2 * corners - 0.5))
    cv2.warpPerspective(
        np.asarray(thing), matrix, large.shape[1::-1], large, borderMode=cv2.BORDER_TRANSPARENT
    )
    sharp = cv2.resize(large, SIZE, interpolation=cv2.INTER_AREA)
    pixels = cv2.GaussianBlur(sharp, (0, 0), random.uniform(0.5, 1.5))
    light = cv2.resize(random.uniform(0.6, 1.05, (2, 3)), SIZE, interpolation=cv2.INTER_CUBIC)
    return np.float32(pixels * light[..., None]), corners


def by_sift(thing: Image.Image) -> Corners:
    stored = sift.features(thing)

    def corners(photo: np.ndarray) -> np.ndarray | None:
        ours, theirs = sift.matches(sift.features(photo, side=max(SIZE)), stored)
        if len(ours) < 4:
            return None
        matrix = cv2.findHomography(theirs + 0.5, ours + 0.5, cv2.USAC_MAGSAC, 3)[0]
        size = np.round(np.multiply(thing.size, sift.SIDE / max(thing.size)))
        return None if matrix is None else project(matrix, np.array(corners_of((0, 0, *size))))

    return corners


def by_hits(find: Callable[[np.ndarray], Sequence]) -> Corners:
    def corners(photo: np.ndarray) -> np.ndarray | None:
        hits = [hit for hit in find(photo) if hit.verified]
        return project(hits[0].homography, np.array(corners_of((0, 0, *hits[0].size)))) if hits else None

    return corners


def jitter(corners: Corners, frames: Sequence[np.ndarray]) -> float:
    found = [each for each in list(map(corners, frames))[len(frames) // 2 :] if each is not None]
    return float(np.linalg.norm(np.diff(found, axis=0), axis=2).mean()) if len(found) > 1 else np.nan


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--things", type=Path, nargs="+", required=True, help="folders of flat things")
    parser.add_argument(
        "--grounds", type=Path, required=True, help="a folder of photos for their backgrounds"
    )
    parser.add_argument("--photos", type=int, default=30, help="how many things of each folder")
    asked = parser.parse_args(arguments)
    cv2.setNumThreads(1)
    files = [file for folder in asked.things for file in spaced(photos_in(folder), asked.photos)]
    grounds, names = photos_in(asked.grounds), ("attnindex", "SIFT with MAGSAC")
    errors, jitters = np.full((2, len(files)), np.inf), np.full((2, len(files)), np.nan)
    with temporary_index() as index:
        for number, file in enumerate(files):
            random, thing = np.random.default_rng(number), displayed(file)
            clean, truth = laid(thing, displayed(grounds[number * 7 % len(grounds)]), random)
            count = 1 if number % PHOTOS_PER_CLIP else STILL_FRAMES
            noise = NOISE * random.standard_normal((count, *SIZE[::-1], 1), np.float32)
            frames = (clean + noise).clip(0, 255).astype(np.uint8)
            index.add(thing, "thing")
            ours, theirs = by_hits(lambda photo: index.identify(photo).candidates), by_sift(thing)
            methods = (ours, by_hits(index.tracker().update)), (theirs, theirs)
            for row, (single, video) in enumerate(methods):
                if (found := single(frames[0])) is not None:
                    errors[row, number] = np.linalg.norm(found - truth, axis=1).mean()
                if count > 1:
                    jitters[row, number] = jitter(video, frames)
    rows = [
        [name, np.isfinite(off).mean(), (off < 1).mean(), np.median(off), f"{np.nanmedian(moves):.3f}"]
        for name, off, moves in zip(names, errors, jitters, strict=True)
    ]
    print(table(["Method", "found", "< 1 px", "error", "jitter"], rows))


if __name__ == "__main__":
    main()
