"""Draw the stored objects that each frame of a video shows, and print when they come and go.

    attnindex add books.attn covers/
    python examples/video.py books.attn clip.mp4 drawn.mp4

OpenCV reads and writes the video. For a camera, open `cv2.VideoCapture(0)` in place of the file.
"""

import argparse
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np

from attnindex import Hit, Index

HOLD = 5  # An object stays for this many frames after it was last seen, since some frames are blurred.
GREEN, BLACK = (107, 227, 25), (0, 0, 0)


def frames_of(video: cv2.VideoCapture) -> Iterator[np.ndarray]:
    while (frame := video.read()[1]) is not None:
        yield frame


def recognise(index: Index, frames: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, list[Hit]]]:
    """Yield each frame with the objects in it. While an object is held, no other takes its place."""
    held: dict[Hit, int] = {}  # Each with the frame in which it was last seen.
    for number, frame in enumerate(frames):
        held = {hit: seen for hit, seen in held.items() if number - seen <= HOLD}
        found = index.detect(frame[..., ::-1], verified=True)  # OpenCV's frames are BGR.
        known = {hit.key for hit in held}
        found = [hit for hit in found if hit.key in known or not any(lies_on(hit, old) for old in held)]
        missed = {old: seen for old, seen in held.items() if all(old.key != hit.key for hit in found)}
        held = missed | dict.fromkeys(found, number)
        yield frame, list(held)


def lies_on(hit: Hit, other: Hit) -> bool:
    (x0, y0, x1, y1), (left, top, right, bottom) = hit.query_box, other.query_box
    return left < (x0 + x1) / 2 < right and top < (y0 + y1) / 2 < bottom


def draw(frame: np.ndarray, hit: Hit) -> None:
    corners = np.array(hit.query_outline).round().astype(np.int32)
    x, y = hit.query_box[:2]
    cv2.polylines(frame, [corners], True, GREEN, 3, cv2.LINE_AA)
    cv2.rectangle(frame, (x, y), (x + cv2.getTextSize(name_of(hit), 0, 0.7, 2)[0][0] + 8, y + 26), GREEN, -1)
    cv2.putText(frame, name_of(hit), (x + 4, y + 20), 0, 0.7, BLACK, 2, cv2.LINE_AA)


def name_of(hit: Hit) -> str:
    return Path(hit.key).stem


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "index", "video", "output":
        parser.add_argument(name)
    arguments = parser.parse_args()
    if os.path.lexists(arguments.output):
        parser.error(f"{arguments.output} exists; choose another name")
    video = cv2.VideoCapture(arguments.video)
    if not video.isOpened():
        parser.error(f"{arguments.video} cannot be read as a video")
    size = int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
    with Index.open(arguments.index, readonly=True) as index:
        output = cv2.VideoWriter(
            arguments.output, cv2.VideoWriter.fourcc(*"mp4v"), video.get(cv2.CAP_PROP_FPS), size
        )
        if not output.isOpened():
            parser.error(f"{arguments.output} cannot be written; its name should end in .mp4")
        answer = None
        for number, (frame, hits) in enumerate(recognise(index, frames_of(video))):
            for hit in hits:
                draw(frame, hit)
            output.write(frame)
            if (names := sorted(set(map(name_of, hits)))) != answer:
                answer = names
                print(f"frame {number}: {', '.join(names) or 'nothing known'}")
        output.release()


if __name__ == "__main__":
    main()
