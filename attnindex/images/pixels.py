"""Reading stored pixels of any mode as opaque 8-bit grey, RGB or CMYK, a strip at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from attnindex.geometry.boxes import Box, strips
from attnindex.geometry.frozen.pictures import reduce
from attnindex.images import depth
from attnindex.images.colour import ColourSpace, cmyk_space, colour_space_of
from attnindex.images.orientation import Orientation
from attnindex.jit import Array3, helper, kernel, u8, u16

if TYPE_CHECKING:
    from PIL import Image

SAMPLE_SIDE = 256  # Decisions about a whole image are made on a subsample of about this many pixels a side.
MAX_INK_FRACTION = 0.05  # White artwork may have this fraction of other colours.
MIN_TRANSPARENT_FRACTION = 0.05  # With less, as from rounded corners, a picture counts as opaque.


@dataclass(frozen=True)
class Pixels:
    """The decoded pixels of an image, before orientation and colour management.

    Attributes
    ----------
    strip
        A function that returns the pixels in a box, reduced by a power of 2.
    space
        Their colour space.
    scale
        The factor by which the decoder has already reduced them.
    alpha, background
        For a picture that has an alpha channel: its opacity, and the grey level that it is laid on.
    is_cutout
        Whether enough of it is transparent for that to bear on how it is described.
    """

    strip: Callable[[Box, int], np.ndarray]
    space: ColourSpace
    scale: int = 1
    alpha: "Pixels | None" = None
    background: int = 255
    is_cutout: bool = False

    def read(self, box: Box, factor: int = 1) -> np.ndarray:
        """Return a new array of the pixels in `box` of the full-size image, reduced by `factor`."""
        scale, factor = self.scale, max(factor // self.scale, 1)
        x0, y0, x1, y1 = box[0] // scale, box[1] // scale, -(-box[2] // scale), -(-box[3] // scale)
        result = None
        for part in strips((x0, y0, x1, y1), factor):
            pixels = self.strip(part, factor)
            if result is None:
                result = np.empty((-((y0 - y1) // factor), *pixels.shape[1:]), np.uint8)
            result[(part[1] - y0) // factor :][: len(pixels)] = pixels
        assert result is not None
        return result


@dataclass(frozen=True)
class ImageHeader:
    """An image's header, and the function that decodes the image.

    Attributes
    ----------
    size
        The stored (width, height), before orientation.
    load
        The decoder. It is given the factor by which the pixels will be reduced, in case that saves work.
    """

    size: tuple[int, int]
    orientation: Orientation
    load: Callable[[int], Pixels]


def subsample(array: np.ndarray) -> np.ndarray:
    """Subsample an array's pixels on a regular grid."""
    return array[:: _subsample_step(array.shape[0]), :: _subsample_step(array.shape[1])]


def from_array(
    array: np.ndarray, to_8_bit: Callable[[np.ndarray], np.ndarray], space: ColourSpace, cmyk: bool = False
) -> Pixels:
    """Wrap an array. `to_8_bit` converts any part of it to grey or RGB, perhaps with alpha, or to CMYK."""

    def crop(box: Box) -> np.ndarray:
        return to_8_bit(array[box[1] : box[3], box[0] : box[2]])

    if cmyk:
        space = cmyk_space(space, to_8_bit(subsample(array)))
    elif crop((0, 0, 1, 1)).shape[2:] in ((2,), (4,)):  # The last channel is alpha.
        return _flatten_alpha(crop, to_8_bit(subsample(array)), space)
    return Pixels(lambda box, factor: reduce(_squeeze_channel(crop(box)), factor), space)


def from_pil(image: "Image.Image") -> Pixels:
    """Wrap a PIL image of any mode."""
    from PIL import Image

    image.load()
    space = colour_space_of(image.info)

    def crop(box: Box, mode: str = image.mode) -> np.ndarray:
        # Unlike Pillow's `crop`, this does not consult the process-wide pixel limit.
        part = image.resize((box[2] - box[0], box[3] - box[1]), Image.Resampling.NEAREST, box)
        return np.asarray(part if part.mode == mode else part.convert(mode))

    def sample(mode: str = image.mode) -> np.ndarray:
        """Return the pixels that `subsample` would take from the image's array."""
        x, y = _subsample_step(image.width), _subsample_step(image.height)
        size = -(-image.width // x), -(-image.height // y)
        part = image.transform(size, Image.Transform.AFFINE, (x, 0, (1 - x) / 2, 0, y, (1 - y) / 2))
        return np.asarray(part if part.mode == mode else part.convert(mode))

    def reduced_strip(box: Box, factor: int) -> np.ndarray:
        return reduce(np.asarray(image.reduce(2, box)), factor // 2) if factor > 1 else crop(box)

    # Pillow gives 16-bit grey PNM files its 32-bit mode.
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM"):
        return Pixels(lambda box, factor: reduce(depth.from_bits(crop(box), 16), factor), space)
    if image.mode in ("I", "F"):
        black, white = depth.infer_range(sample())
        return Pixels(lambda box, factor: reduce(depth.from_range(crop(box), black, white), factor), space)
    if image.has_transparency_data:
        mode = "LA" if image.mode == "La" else "RGBA"
        return _flatten_alpha(lambda box: crop(box, mode), sample(mode), space)
    if image.mode == "CMYK":
        return Pixels(reduced_strip, cmyk_space(space, sample()))
    if image.mode in ("L", "RGB"):
        return Pixels(reduced_strip, space)
    return Pixels(lambda box, factor: reduce(crop(box, "RGB"), factor), space)


def _subsample_step(length: int) -> int:
    return max(length // SAMPLE_SIDE, 1) | 1  # An odd step avoids aliasing with stripes and dithering.


def _squeeze_channel(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def _flatten_alpha(crop: Callable[[Box], np.ndarray], sample: np.ndarray, space: ColourSpace) -> Pixels:
    """Composite grey or RGB pixels with alpha over white, as on a page. White artwork goes over black."""
    background = 0 if _is_white_artwork(sample) else 255
    alpha = Pixels(lambda box, factor: reduce(np.ascontiguousarray(crop(box)[..., -1]), factor), b"")
    return Pixels(
        lambda box, factor: reduce(_squeeze_channel(_composite(crop(box), background)), factor),
        space,
        alpha=alpha,
        background=background,
        is_cutout=bool(sample[..., -1].mean() < 255 * (1 - MIN_TRANSPARENT_FRACTION)),
    )


@kernel
def _composite(layer: Array3[u8], background: int) -> Array3[u8]:
    """Composite pixels whose last channel is alpha over a grey level, rounding as Pillow's `paste` does."""
    rows, columns, channels = layer.shape
    out = np.empty((rows, columns, channels - 1), u8)
    source, target = layer.ravel(), out.ravel()
    if channels == 2:
        for i in range(rows * columns):
            target[i] = _blend(source[2 * i], source[2 * i + 1], background)
    else:
        for i in range(rows * columns):
            for c in range(3):
                target[3 * i + c] = _blend(source[4 * i + c], source[4 * i + 3], background)
    return out


@helper
def _blend(level: u8, alpha: u8, background: int) -> u8:
    mixed = u16(level * alpha + background * (255 - alpha) + 128)
    return u8(u16(mixed + (mixed >> 8)) >> 8)  # This divides by 255.


def _is_white_artwork(sample: np.ndarray) -> bool:
    """Return whether the picture is white shapes on transparency, which would look blank on white."""
    alpha = sample[..., -1].astype(np.int32)
    darkest = np.minimum.reduce([sample[..., channel] for channel in range(sample.shape[2] - 1)])
    # Where white was antialiased against transparent black, the colour falls with alpha, and is not ink.
    ink = alpha[darkest < alpha * 7 // 8].sum()
    return bool(ink < MAX_INK_FRACTION * min(alpha.sum(), (255 - alpha).sum()))
