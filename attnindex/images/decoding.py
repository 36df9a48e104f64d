"""Decoding at a working size, so that every input form of a picture gives the same pixels."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from attnindex.errors import ImageError
from attnindex.extras import has_pillow
from attnindex.geometry.boxes import Box, check_box, fit
from attnindex.geometry.frozen.pictures import reduce_towards, shrink
from attnindex.images.arrays import to_pil
from attnindex.images.colour import ColourSpace, to_srgb
from attnindex.images.formats import decoder_errors, read_header
from attnindex.images.grades import Grade
from attnindex.images.limits import EXACT_PIXELS
from attnindex.images.orientation import Orientation
from attnindex.images.pixels import Header, Pixels
from attnindex.images.source import Raster, Source


@dataclass(frozen=True, eq=False)
class Picture:
    """Upright sRGB `pixels` (uint8, height x width x 3) that stand for an image of `size` (width, height)."""

    pixels: np.ndarray = field(repr=False)
    size: tuple[int, int]
    grade: Grade = field(default_factory=Grade, kw_only=True)

    def reduced(self, side: int) -> "Picture":
        """Return the picture with a long side of at most `side`.

        For a picture from `decode`, these are the pixels that decoding at `side` gives: exactly for an
        image of up to 4 megapixels, and nearly above that.
        """
        if max(self.pixels.shape[:2]) <= side:
            return self
        size = fit((self.pixels.shape[1], self.pixels.shape[0]), side)
        return Picture(shrink(reduce_towards(self.pixels, side), size).copy(), self.size)

    def grey(self) -> np.ndarray:
        """Return the luma (uint8, height x width), as Pillow's mode "L"."""
        return np.array(to_pil(self.pixels).convert("L"))


@dataclass(frozen=True, eq=False)
class _Decoded(Picture):
    """A picture that keeps the `halved` pixels it was sampled from, so that no reduction samples twice."""

    halved: Raster = field(repr=False)
    _reductions: dict[int, Picture] = field(default_factory=dict, repr=False)

    def reduced(self, side: int) -> Picture:
        if max(self.pixels.shape[:2]) <= side:
            return self
        if side not in self._reductions:  # Regions and the preview take the same one.
            halved = self.halved
            self._reductions[side] = _finish(halved.pixels, halved.orientation, halved.space, self.size, side)
        return self._reductions[side]


def displayed_size(source: Source) -> tuple[int, int]:
    """Return the full (width, height) after orientation, from the header."""
    with decoder_errors(source.name):
        header = _header(source)
    return header.orientation.size(header.size)


def decode(source: Source, side: int, box: Iterable[float] | None = None) -> Picture:
    """Decode `source`, or the part of it in `box`, with a long side of at most `side`.

    The picture is never enlarged. With a box, its `size` is that of `check_box(box, ...)`.
    """
    with decoder_errors(source.name):
        header = _header(source)
    orientation, grade = header.orientation, header.grade
    displayed = orientation.size(header.size)
    part = (0, 0, *header.size)
    if box is not None:
        part = orientation.stored_box(check_box(box, displayed), displayed)
    size = part[2] - part[0], part[3] - part[1]
    factor = next((f for f in (8, 4, 2) if max(size) >= f * side and min(size) >= f), 1)
    if header.size[0] * header.size[1] > EXACT_PIXELS:
        part = _whole_blocks(part, factor, header.size)
    with decoder_errors(source.name):
        loaded = header.load(factor)
        pixels, space = loaded.read(part, factor), loaded.space
    del header, loaded  # Free the full-size pixels.
    return replace(_finish(pixels, orientation, space, orientation.size(size), side), grade=grade)


def _header(source: Source) -> Header:
    content = source.content
    if not isinstance(content, Raster):
        if not has_pillow():
            raise ImageError(f"{source.name}: decoding a file needs Pillow; without it, pass an array")
        return read_header(source.name, content)
    height, width = content.pixels.shape[:2]
    return Header((width, height), content.orientation, lambda _: Pixels(content.strip, content.space))


def _whole_blocks(box: Box, block: int, size: tuple[int, int]) -> Box:
    """Grow `box` to the grid of blocks that a JPEG decoder averages, so that other inputs agree with it."""
    x0, y0, x1, y1 = box
    return x0 - x0 % block, y0 - y0 % block, min(x1 + -x1 % block, size[0]), min(y1 + -y1 % block, size[1])


def _finish(
    pixels: np.ndarray, orientation: Orientation, space: ColourSpace, size: tuple[int, int], side: int
) -> Picture:
    """Make the picture of displayed `size` from its stored pixels, which may be halved already."""
    halved = reduce_towards(pixels, side)
    sampled = shrink(halved, fit(orientation.size(size), side))
    upright = np.require(orientation.apply(to_srgb(sampled, space)), requirements=["C", "W"])
    return _Decoded(upright, size, Raster(halved, orientation, space))
