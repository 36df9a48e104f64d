"""Reading a video's frames as a player shows them. PyAV has FFmpeg's codecs."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnindex.display.text import counted
from attnindex.errors import Error
from attnindex.extras import needs
from attnindex.images import absolute_path

with needs("video", "reading a video"):
    import av
    from av.video.reformatter import Interpolation

DEFAULT_FRAMES_PER_SECOND = 30  # This is assumed for a file that states no frame rate.
MAX_PIXEL_ASPECT = 4  # No camera stretches its pixels further, so a higher or lower value is ignored.
MAX_MISSING_SECONDS = 0.25  # A file that ends earlier than this before its stated length is cut short.
# FFmpeg's default rounding would darken each conversion by a level or two.
RESAMPLING = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


class Frame(NamedTuple):
    """A frame as a player shows it: upright RGB, with square pixels. Times are in units of `time_base`."""

    number: int
    pixels: np.ndarray
    start: int
    duration: int


class VideoReader:
    """The frames of a video file. Damaged ones are skipped, and `fault` then says what was lost.

    Attributes
    ----------
    length
        The number of frames, if the file states it.
    size, pixel_aspect
        The size of the upright frames in the file's own pixels, and the width of one over its height.
    """

    def __init__(self, path: str) -> None:
        self._damaged = self._count = 0
        self._is_cut = False
        self._container = _open(path)
        self._stream = self._container.streams.best("video")
        self._decoded = self._decode() if self._stream and self._stream.codec_context else iter(())
        if (first := next(self._decoded, None)) is None:
            self.close()
            raise Error(f"{path}: this cannot be read as a video (it has no frame that can be decoded)")
        self.first = first
        self.length: int | None = self._stream.frames or None
        self.time_base: Fraction = self._stream.time_base
        self.rate = Fraction(self._stream.guessed_rate or DEFAULT_FRAMES_PER_SECOND)
        aspect = Fraction(self._stream.sample_aspect_ratio or 1)
        aspect = aspect if 1 / MAX_PIXEL_ASPECT <= aspect <= MAX_PIXEL_ASPECT else Fraction(1)
        self._square_size = max(round(first.width * aspect), 1), first.height
        self._transposed, self._x_step, self._y_step = _orientation(first)
        self.size = (first.height, first.width) if self._transposed else (first.width, first.height)
        self.pixel_aspect = 1 / aspect if self._transposed else aspect

    def __iter__(self) -> Iterator[Frame]:
        usual_duration = max(round(1 / (self.rate * self.time_base)), 1)
        start, end, offset = -1, 0, None
        for frame in chain([self.first], self._decoded):
            # Some files have no times, or times that jump back. Such a frame follows the one before it.
            time = _time_of(frame)
            if time is not None and (offset is None or time - offset <= start):
                offset = time - end
            start = end if time is None or offset is None else time - offset
            end = start + (frame.duration if frame.duration > 0 else usual_duration)
            width, height = self._square_size
            pixels = frame.to_ndarray(format="rgb24", width=width, height=height, interpolation=RESAMPLING)
            pixels = (pixels.swapaxes(0, 1) if self._transposed else pixels)[:: self._y_step, :: self._x_step]
            yield Frame(self._count - 1, np.ascontiguousarray(pixels), start, end - start)

    def _decode(self) -> Iterator[av.VideoFrame]:
        """Yield the frames that can be decoded, and count them along with those that cannot."""
        for packet in chain(self._packets(), [None]):  # None gets the frames that the decoder still holds.
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                self._count += 1
                self._damaged += 1
                continue
            for frame in frames:
                self._count += 1
                self._damaged += frame.is_corrupt  # The decoder has guessed a part of it.
                yield frame

    def _packets(self) -> Iterator[av.Packet]:
        """Yield the video's packets, and note whether the file ends before it should."""
        reached = None  # The end of the last packet in seconds. The sound may outlast the picture.
        try:
            for packet in self._container.demux():
                if (time := _time_of(packet)) is not None and packet.time_base:
                    reached = max(reached or 0, float((time + (packet.duration or 0)) * packet.time_base))
                if packet.stream is self._stream and packet.size:
                    self._is_cut = packet.is_corrupt  # Only the last packet's flag stays.
                    yield packet
        except av.FFmpegError:
            self._is_cut = True
        if reached is not None and self._container.duration:
            self._is_cut |= self._container.duration / av.time_base - reached > MAX_MISSING_SECONDS

    @property
    def fault(self) -> str | None:
        """After the last frame, what was wrong with the file, if anything."""
        faults = [f"it has {counted(self._damaged, 'damaged frame')}"] * bool(self._damaged)
        faults += [f"it is cut short after frame {self._count - 1}"] * self._is_cut
        return ", and ".join(faults) or None

    def close(self) -> None:
        self._container.close()


def _open(path: str) -> Any:
    if not Path(absolute_path(path)).is_file():
        raise Error(f"{path}: there is no such file")
    try:
        # The list of protocols keeps a playlist from fetching anything over the network.
        container = av.open(
            f"file:{absolute_path(path)}",
            container_options={"protocol_whitelist": "file"},
            metadata_errors="replace",
        )
    except av.FFmpegError as error:
        raise Error(f"{path}: this cannot be read as a video ({error.strerror})") from error
    # The times that FFmpeg makes up for an AVI's frames are out of order if it has B-frames.
    container.flags &= ~av.container.Flags.gen_pts.value  # type: ignore[operator]
    return container


def _time_of(item: av.VideoFrame | av.Packet) -> int | None:
    return item.dts if item.pts is None else item.pts


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """Return how to turn a frame upright: whether to transpose it, and then the steps along x and y."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    # The matrix shows the pixel (x, y) at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    x_scale, y_scale = (c, b) if transposed else (a, d)
    return transposed, -1 if x_scale < 0 else 1, -1 if y_scale < 0 else 1
