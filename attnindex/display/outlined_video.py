"""Writing a video with its tracks outlined."""

import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from attnindex.display.drawing import VERIFIED_COLOUR, Canvas
from attnindex.display.text import label
from attnindex.display.video import RESAMPLING, Frame, VideoReader
from attnindex.errors import Error
from attnindex.extras import needs
from attnindex.images import Picture, absolute_path
from attnindex.results import Track
from attnindex.store import files

with needs("video", "writing a video"):
    import av

# With no B-frames, the frames are stored in the order of their times, and each keeps its own duration.
_H264_OPTIONS = {"preset": "veryfast", "crf": "20", "bf": "0"}


class VideoWriter:
    """An H.264 stream with the size, pixel aspect and timing of another video. `new_video` makes one."""

    def __init__(self, container: av.container.OutputContainer, like: VideoReader, name: str) -> None:
        self._container, self._name, self._time_base = container, name, like.time_base
        self._durations: dict[int, int] = {}  # The durations of the encoder's pending frames, by start.
        self._stream: Any = container.add_stream("libx264", like.rate, _H264_OPTIONS)
        codec = self._stream.codec_context
        codec.width, codec.height = like.size
        # Subsampled colour plays everywhere, but needs even sides.
        codec.pix_fmt = "yuv444p" if codec.width % 2 or codec.height % 2 else "yuv420p"
        codec.time_base = self._stream.time_base = like.time_base
        codec.sample_aspect_ratio = like.pixel_aspect
        codec.colorspace = av.video.reformatter.Colorspace.ITU709
        codec.color_primaries, codec.color_trc = like.first.color_primaries, like.first.color_trc

    def write(self, frame: Frame, tracks: Sequence[Track], named_by: Hashable | None) -> None:
        """Add a frame. Its tracks are labelled by the metadata field `named_by`, or else by key."""
        codec = self._stream.codec_context
        drawn = av.VideoFrame.from_ndarray(_outlined(frame.pixels, tracks, named_by), "rgb24").reformat(
            codec.width,
            codec.height,
            codec.pix_fmt,
            dst_colorspace="ITU709",
            dst_color_range="MPEG",
            interpolation=RESAMPLING,
        )
        drawn.pts, drawn.time_base = frame.start, self._time_base
        self._durations[frame.start] = frame.duration
        self._encode(drawn)

    def finish(self) -> None:
        self._encode(None)
        with _write_errors(self._name):
            self._container.close()

    def _encode(self, frame: av.VideoFrame | None) -> None:
        with _write_errors(self._name):
            for packet in self._stream.encode(frame):
                packet.duration = self._durations.pop(packet.pts)
                self._container.mux(packet)


@contextmanager
def new_video(path: str, like: VideoReader) -> Iterator[VideoWriter]:
    """Yield the writer of a new MP4 file, which appears whole if the block succeeds. It replaces no file."""
    target, taken = absolute_path(path), f"{path}: this exists, so it is not overwritten; choose another name"
    if Path(target).suffix.lower() != ".mp4":
        raise ValueError(f"{path}: the name of the video to write must end in .mp4")
    if os.path.lexists(target):
        raise Error(taken)
    if not Path(target).parent.is_dir():
        raise Error(f"{path}: a video cannot be written there, as the folder is missing")
    with files.draft(target) as draft:
        container = av.open(f"file:{draft}", "w", "mp4")
        try:
            yield (writer := VideoWriter(container, like, path))
            writer.finish()
        finally:
            with suppress(av.FFmpegError):  # After a failed write, closing fails in the same way.
                container.close()
        with _write_errors(path):
            try:
                files.publish(draft, target)
            except FileExistsError:
                raise Error(taken) from None


@contextmanager
def _write_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise Error(f"{name}: the video cannot be written ({error.strerror})") from error


def _outlined(pixels: np.ndarray, tracks: Sequence[Track], named_by: Hashable | None) -> np.ndarray:
    size = pixels.shape[1], pixels.shape[0]
    canvas = Canvas(*size)
    placed = canvas.place(Picture(pixels, size), (0, 0), size)
    for track in tracks:
        x0, y0, x1, y1 = placed.locate(track.query_box)
        with canvas.pen((x0 - 4, y0 - 4, x1 + 5, y1 + 5)) as pen:
            pen.outline([*map(placed.point, track.query_outline or ())], verified=True)
        name = f"{track.track_id}: {label(track.key, track.metadata, named_by)}"
        canvas.tag((x0, max(y0 - 20, 0)), name, VERIFIED_COLOUR)
    return np.asarray(canvas.image)
