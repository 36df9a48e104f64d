"""Decoding at a working size, in such a way that every input form of a picture gives the same pixels."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from attnindex.errors import ImageError
from attnindex.extras import has_pillow
from attnindex.geometry.boxes import Box, check_box, fit
from attnindex.geometry.frozen.pictures import reduce_towards, shrink
from attnindex.geometry.windows import Window, cells_of, pixels_of
from attnindex.images.arrays import to_pil
from attnindex.images.colour import to_srgb
from attnindex.images.formats import decoder_errors, read_header
from attnindex.images.limits import MAX_EXACT_PIXELS
from attnindex.images.pixels import ImageHeader
from attnindex.images.source import Raster, Source


@dataclass(frozen=True, eq=False)
class Picture:
    """Upright sRGB `pixels` (uint8, height x width x 3) of an image whose full `size` is (width, height).

    A picture that was partly transparent has its uint8 `alpha` too, and lies on the grey level `background`.
    """

    pixels: np.ndarray = field(repr=False)
    size: tuple[int, int]
    alpha: np.ndarray | None = field(default=None, kw_only=True, repr=False)
    background: int = field(default=255, kw_only=True)

    def reduced(self, side: int) -> "Picture":
        """Return the picture with a long side of at most `side`.

        For a picture from `decode`, these are the pixels that decoding at `side` gives: exactly for an
        image of up to 4 megapixels, and nearly above that.
        """
        if max(self.pixels.shape[:2]) <= side:
            return self
        size = fit((self.pixels.shape[1], self.pixels.shape[0]), side)
        return Picture(shrink(reduce_towards(self.pixels, side), size).copy(), self.size)

    def part(self, window: Window) -> "Picture":
        """Return the pixels in a window, as a picture of their own."""
        x0, y0, x1, y1 = pixels_of(window, self.size)
        return Picture(
            np.ascontiguousarray(self.pixels[cells_of(window, self.pixels.shape)]), (x1 - x0, y1 - y0)
        )

    def grey(self) -> np.ndarray:
        """Return the luma (uint8, height x width), as Pillow's mode "L"."""
        return np.array(to_pil(self.pixels).convert("L"))


@dataclass(frozen=True, eq=False)
class _Decoded(Picture):
    """A picture that keeps the `halved` pixels that it came from, so that `reduced` resamples only once."""

    halved: Raster = field(repr=False)
    _reductions: dict[int, Picture] = field(default_factory=dict, repr=False)

    def reduced(self, side: int) -> Picture:
        if max(self.pixels.shape[:2]) <= side:
            return self
        if side not in self._reductions:  # The regions and the preview ask for the same size.
            self._reductions[side] = _to_picture(self.halved, self.size, side)
        return self._reductions[side]


def displayed_size(source: Source) -> tuple[int, int]:
    """Return the full (width, height) after orientation, from the header."""
    header = header_of_source(source)
    return header.orientation.size(header.size)


def decode(source: Source, side: int, box: Iterable[float] | None = None) -> Picture:
    """Decode `source`, or the part of it in `box`, with a long side of at most `side`.

    The picture is never enlarged. With a box, its `size` is that of `check_box(box, ...)`.
    """
    header = header_of_source(source)
    orientation = header.orientation
    displayed = orientation.size(header.size)
    stored_box = (0, 0, *header.size)
    if box is not None:
        stored_box = orientation.stored_box(check_box(box, displayed), displayed)
    size = stored_box[2] - stored_box[0], stored_box[3] - stored_box[1]
    factor = next((f for f in (8, 4, 2) if max(size) >= f * side and min(size) >= f), 1)
    if header.size[0] * header.size[1] > MAX_EXACT_PIXELS:
        stored_box = _align_to_blocks(stored_box, factor, header.size)
    with decoder_errors(source.name):
        raster = Raster.read(header.load(factor), stored_box, orientation, factor)
    del header  # Free the full-size pixels.
    picture = _to_picture(raster, orientation.size(size), side)
    if raster.alpha is None:
        return picture
    alpha = orientation.apply(shrink(reduce_towards(raster.alpha, side), fit(size, side)))
    return replace(picture, alpha=np.ascontiguousarray(alpha), background=raster.background)


def header_of_source(source: Source) -> ImageHeader:
    """Return the header of a file or of an array."""
    content = source.content
    if not isinstance(content, Raster):
        if not has_pillow():
            raise ImageError(f"{source.name}: decoding a file needs Pillow; without it, pass an array")
        with decoder_errors(source.name):
            return read_header(source.name, content)
    height, width = content.pixels.shape[:2]
    return ImageHeader(
        size=(width, height),
        orientation=content.orientation,
        load=lambda _: content.wrapped(),
    )


def _align_to_blocks(box: Box, block: int, size: tuple[int, int]) -> Box:
    """Grow `box` to whole blocks of a JPEG decoder's downscaling, so that other formats agree with JPEG."""
    x0, y0, x1, y1 = box
    return x0 - x0 % block, y0 - y0 % block, min(x1 + -x1 % block, size[0]), min(y1 + -y1 % block, size[1])


def _to_picture(stored: Raster, size: tuple[int, int], side: int) -> Picture:
    """Resample, convert and orient stored pixels, which may be halved already. `size` is as displayed."""
    halved = replace(stored, pixels=reduce_towards(stored.pixels, side), alpha=None)
    sampled = shrink(halved.pixels, fit(stored.orientation.size(size), side))
    upright = stored.orientation.apply(to_srgb(sampled, stored.space))
    return _Decoded(np.require(upright, requirements=["C", "W"]), size, halved)
