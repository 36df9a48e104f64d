"""From any depth, channel layout and colour profile to 8-bit sRGB."""

import io
from collections.abc import Callable, Iterator
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageCms

from attnindex.errors import ImageError
from attnindex.images.boxes import Box

BACKGROUND = 255  # Transparency shows white, as on a page and in most flattened copies.
STRIP_PIXELS = 2**17  # Images are converted in strips, so that temporary arrays stay small.
FLOAT_SLACK = 0.02  # Resampling overshoots 0..1 slightly.

_SPACES = {1: ("GRAY", "L"), 3: ("RGB ", "RGB"), 4: ("CMYK", "CMYK")}

#: Gives the opaque uint8 pixels in a box: grey, RGB, or CMYK if there is a profile to convert it with.
Cropper = Callable[[Box], np.ndarray]


class ArrayError(ImageError, ValueError):
    """An array's shape, type or values are not those of an image."""


def strips(box: Box, multiple: int = 1) -> Iterator[Box]:
    """Cut `box` into strips whose height is a multiple of `multiple`, but for the last."""
    x0, y0, x1, y1 = box
    rows = max(STRIP_PIXELS // (x1 - x0) // multiple, 1) * multiple
    return ((x0, top, x1, min(top + rows, y1)) for top in range(y0, y1, rows))


def array_cropper(name: str, array: np.ndarray) -> Cropper:
    """Read from a grey, RGB or RGBA array."""
    return lambda box: _opaque(_eight_bit(name, array[box[1] : box[3], box[0] : box[2]]))


def pil_cropper(name: str, image: Image.Image) -> Cropper:
    """Read from a PIL image of any mode."""
    image.load()
    white = _white_level(name, image) if image.mode in ("I", "F") else None
    if white or image.mode.startswith("I;16"):
        mode = image.mode
    elif image.has_transparency_data:
        mode = "LA" if image.mode == "La" else "RGBA"
    elif image.mode == "L" or (image.mode == "CMYK" and _transform(profile_of(image), 4)):
        mode = image.mode
    else:
        mode = "RGB"

    def crop(box: Box) -> np.ndarray:
        part = image if box == (0, 0, *image.size) else image.crop(box)
        pixels = np.asarray(part if part.mode == mode else part.convert(mode))
        if white:
            pixels = np.nan_to_num(pixels / white).clip(0, 1)
        return pixels if mode == "CMYK" else _opaque(_eight_bit(name, pixels))

    return crop


def profile_of(image: Image.Image) -> bytes:
    """Return the embedded ICC profile, which may be empty."""
    profile = image.info.get("icc_profile")
    return profile if isinstance(profile, bytes) else b""


def to_srgb(pixels: np.ndarray, profile: bytes) -> np.ndarray:
    """Convert what a `Cropper` gave. RGB pixels are overwritten."""
    height, width = pixels.shape[:2]
    channels = 1 if pixels.ndim == 2 else pixels.shape[2]
    transform = _transform(profile, channels)
    if transform is None:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if channels == 1 else pixels
    result = pixels if channels == 3 else np.empty((height, width, 3), np.uint8)
    for _, top, _, bottom in strips((0, 0, width, height)):
        result[top:bottom] = _apply(transform, pixels[top:bottom])
    return result


def _white_level(name: str, image: Image.Image) -> int:
    """32-bit images state no range, so take the smallest usual one that holds every value."""
    highest = np.ravel(image.getextrema())[1]
    for white in (1, 255, 65535):
        if not highest > white * (1 + FLOAT_SLACK):
            return white
    raise ImageError(f"{name}: 32-bit values up to {highest:g} have no known range; scale them to 0..1")


def _eight_bit(name: str, pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "u" and pixels.itemsize == 2:
        return (pixels >> 8).astype(np.uint8)  # As Pillow reads 16-bit colour files.
    if pixels.dtype.kind not in "fb":
        raise ArrayError(f"{name}: pixels must be uint8, uint16, or float in 0..1, not {pixels.dtype}")
    low, high = float(pixels.min()), float(pixels.max())
    if not (low >= -FLOAT_SLACK and high <= 1 + FLOAT_SLACK):
        raise ArrayError(f"{name}: float pixels must be in 0..1, but these span {low:g}..{high:g}")
    return np.rint(pixels.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)


def _opaque(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        alpha = pixels[..., -1:].astype(np.uint16)
        pixels = ((pixels[..., :-1] * alpha + BACKGROUND * (255 - alpha) + 127) // 255).astype(np.uint8)
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def _apply(transform: ImageCms.ImageCmsTransform, pixels: np.ndarray) -> np.ndarray:
    image = Image.frombytes(transform.input_mode, (pixels.shape[1], pixels.shape[0]), pixels.tobytes())
    return np.asarray(transform.apply(image))


@lru_cache(maxsize=16)
def _transform(profile: bytes, channels: int) -> ImageCms.ImageCmsTransform | None:
    """Return the transform to sRGB, or None if the profile is sRGB, damaged, or for other channels."""
    if not profile:
        return None
    space, mode = _SPACES[channels]
    try:
        parsed = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if parsed.profile.xcolor_space != space:
            return None
        transform = ImageCms.buildTransform(parsed, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":  # sRGB profiles have many names, so test whether the transform changes colours.
        probe = (np.indices((6, 6, 6)).reshape(3, 6, 36).transpose(1, 2, 0) * 51).astype(np.uint8)
        if np.abs(_apply(transform, probe).astype(int) - probe).mean() < 0.5:
            return None
    return transform
