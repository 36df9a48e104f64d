"""Decoding at a working size, so that every input form of a picture gives the same pixels."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np
from PIL import Image

from attnindex.images.boxes import Box, check_box
from attnindex.images.colour import Cropper, pil_cropper, profile_of, strips, to_srgb
from attnindex.images.formats import open_encoded
from attnindex.images.limits import MAX_PIXELS
from attnindex.images.orientation import Orientation, orientation_of
from attnindex.images.source import Raster, Source

# Up to here every pixel is decoded. Above, a JPEG is decoded at 1/2, 1/4 or 1/8 of its size, several
# times faster, and other inputs are averaged over the same blocks, which agrees to about a grey level.
EXACT_PIXELS = 2048 * 2048


@dataclass(frozen=True, eq=False)
class Picture:
    """Upright sRGB `pixels` (uint8, height x width x 3) that stand for an image of `size` (width, height)."""

    pixels: np.ndarray = field(repr=False)
    size: tuple[int, int]


@dataclass(frozen=True)
class _Plan:
    """Which stored pixels to take (`box`), by what `factor` to reduce them first, and the final size."""

    box: Box
    factor: int
    target: tuple[int, int]
    size: tuple[int, int]


def displayed_size(source: Source) -> tuple[int, int]:
    """Return the full (width, height) after orientation, from the header."""
    if isinstance(source.content, Raster):
        height, width = source.content.pixels.shape[:2]
        return source.content.orientation.size((width, height))
    with open_encoded(source.name, source.content) as image:
        return orientation_of(image).size(image.size)


def decode(source: Source, side: int, box: Iterable[float] | None = None) -> Picture:
    """Decode `source`, or the part of it in `box`, with a long side of at most `side`.

    The picture is never enlarged. With a box, its `size` is that of `check_box(box, ...)`.
    """
    crop_box = None if box is None else check_box(box, displayed_size(source))
    if isinstance(source.content, Raster):
        raster = source.content
        orientation, profile = raster.orientation, raster.profile
        stored = raster.pixels.shape[1], raster.pixels.shape[0]
        plan = _plan(stored, orientation, side, crop_box)
        pixels = _reduce(lambda b: raster.pixels[b[1] : b[3], b[0] : b[2]], plan.box, plan.factor)
    else:
        with open_encoded(source.name, source.content) as image:
            orientation, profile = orientation_of(image), profile_of(image)
            plan = _plan(image.size, orientation, side, crop_box)
            pixels = _decode_reduced(source.name, image, plan)
    if pixels.shape[1::-1] != plan.target:
        # Below a factor of 2, bilinear sampling skips no pixel, and is many times faster than averaging.
        near = max(pixels.shape[:2]) < 2 * max(plan.target)
        pixels = cv2.resize(pixels, plan.target, interpolation=cv2.INTER_LINEAR if near else cv2.INTER_AREA)
    return Picture(orientation.apply(to_srgb(pixels, profile)), plan.size)


def fit(size: tuple[int, int], side: int) -> tuple[int, int]:
    """Shrink `size` until its long side is at most `side`."""
    scale = min(side / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _plan(stored: tuple[int, int], orientation: Orientation, side: int, box: Box | None) -> _Plan:
    x0, y0, x1, y1 = orientation.stored_box(box, orientation.size(stored)) if box else (0, 0, *stored)
    size = x1 - x0, y1 - y0
    factor = next((f for f in (8, 4, 2) if max(size) >= f * side and min(size) >= f), 1)
    # The box grows to the grid of blocks that a JPEG decoder reduces.
    right, bottom = min(x1 + -x1 % factor, stored[0]), min(y1 + -y1 % factor, stored[1])
    return _Plan(
        (x0 - x0 % factor, y0 - y0 % factor, right, bottom), factor, fit(size, side), orientation.size(size)
    )


def _decode_reduced(name: str, image: Image.Image, plan: _Plan) -> np.ndarray:
    scale, count = 1, image.width * image.height
    if image.format == "JPEG" and count > EXACT_PIXELS:
        scale = max(plan.factor, 2 if count > MAX_PIXELS else 1)
        image.draft(None, (image.width // scale, image.height // scale))
    elif plan.factor > 1 and image.mode == "RGB" and not image.has_transparency_data:
        scale, image = 2, image.reduce(2)  # It rounds as `_reduce` does, and leaves less to convert.
    x0, y0, x1, y1 = plan.box
    scaled = x0 // scale, y0 // scale, -(-x1 // scale), -(-y1 // scale)
    return _reduce(pil_cropper(name, image), scaled, max(plan.factor // scale, 1))


def _reduce(crop: Cropper, box: Box, factor: int) -> np.ndarray:
    """Halve the pixels in `box` until they are reduced by `factor`, a strip at a time, into a new array."""
    result = None
    for part in strips(box, factor):
        pixels = crop(part)
        for _ in range(factor.bit_length() - 1):
            if pixels.shape[0] % 2 or pixels.shape[1] % 2:
                pixels = cv2.copyMakeBorder(
                    pixels, 0, pixels.shape[0] % 2, 0, pixels.shape[1] % 2, cv2.BORDER_REPLICATE
                )
            pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        if result is None:
            result = np.empty((-((box[1] - box[3]) // factor), *pixels.shape[1:]), np.uint8)
        result[(part[1] - box[1]) // factor :][: len(pixels)] = pixels
    assert result is not None
    return result
