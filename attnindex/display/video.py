"""Reading a video's frames, and writing them with their tracks outlined. OpenCV has the codecs."""

from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

import numpy as np

from attnindex.display.drawing import VERIFIED_COLOUR, Canvas
from attnindex.display.text import label
from attnindex.errors import Error
from attnindex.extras import needs
from attnindex.images import Picture, absolute_path
from attnindex.results import Track

with needs("full", "reading a video"):
    import cv2

DEFAULT_FRAMES_PER_SECOND = 30.0  # This is assumed for a file that states no frame rate.


class VideoReader:
    """The upright RGB frames of a video file. `length` is their number, if the file states it."""

    def __init__(self, path: str) -> None:
        if not Path(absolute_path(path)).is_file():
            raise Error(f"{path}: there is no such file")
        # An absolute path cannot be mistaken for a URL or a camera.
        self._capture = cv2.VideoCapture(absolute_path(path), cv2.CAP_FFMPEG)
        self._first = self._capture.read()[1]
        if self._first is None:
            raise Error(f"{path}: this cannot be read as a video")
        self.size = self._first.shape[1], self._first.shape[0]
        self.rate = self._capture.get(cv2.CAP_PROP_FPS) or DEFAULT_FRAMES_PER_SECOND
        self.length = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0) or None

    def __iter__(self) -> Iterator[np.ndarray]:
        frame = self._first
        while frame is not None:
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
            frame = self._capture.read()[1]

    def close(self) -> None:
        self._capture.release()


class VideoWriter:
    """A new MPEG-4 file with the size and frame rate of another video."""

    def __init__(self, path: str, like: VideoReader) -> None:
        if Path(path).suffix.lower() != ".mp4":
            raise ValueError(f"{path}: the name of the video to write must end in .mp4")
        codec, self._size = cv2.VideoWriter.fourcc(*"mp4v"), like.size
        self._writer = cv2.VideoWriter(absolute_path(path), cv2.CAP_FFMPEG, codec, like.rate, like.size)
        if not self._writer.isOpened():
            raise Error(f"{path}: a video cannot be written there")

    def write(self, frame: np.ndarray, tracks: Sequence[Track], named_by: Hashable | None) -> None:
        """Add a frame. Its tracks are labelled by the metadata field `named_by`, or else by key."""
        canvas = Canvas(*self._size)
        placed = canvas.place(Picture(frame, (frame.shape[1], frame.shape[0])), (0, 0), self._size)
        for track in tracks:
            x0, y0, x1, y1 = placed.locate(track.query_box)
            with canvas.pen((x0 - 4, y0 - 4, x1 + 5, y1 + 5)) as pen:
                pen.outline([*map(placed.point, track.query_outline or ())], verified=True)
            name = f"{track.track_id}: {label(track.key, track.metadata, named_by)}"
            canvas.tag((x0, max(y0 - 20, 0)), name, VERIFIED_COLOUR)
        self._writer.write(cv2.cvtColor(np.asarray(canvas.image), cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        self._writer.release()
