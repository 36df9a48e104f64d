"""Interpreting the samples of a TIFF page: their range, their colour model and their alpha."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage

from attnindex.errors import ImageError
from attnindex.images import depth
from attnindex.images.pixels import Pixels, from_array, subsample

_COLOUR_CHANNELS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.ICCLAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)


def check(name: str, page: TiffPage) -> None:
    """Refuse a page whose colour model or sample format is not supported."""
    if page.samplesperpixel < _COLOUR_CHANNELS.get(_photometric(page), np.inf):
        kind = getattr(page.photometric, "name", page.photometric)
        raise ImageError(
            f"{name}: a TIFF of {page.samplesperpixel} channels in colour model {kind} is not supported"
        )
    if page.dtype is None or page.dtype.kind not in "buif":
        kind = getattr(page.sampleformat, "name", page.sampleformat)
        raise ImageError(
            f"{name}: a TIFF of {page.bitspersample}-bit samples in format {kind} is not supported"
        )


def is_subsampled(page: TiffPage) -> bool:
    """Whether chroma is stored at a lower resolution, and no JPEG decoder will restore it."""
    if _photometric(page) != PHOTOMETRIC.YCBCR:
        return False
    if page.subsampling is None and page.compression == 1:  # Many writers omit the tag and do not subsample.
        return sum(page.databytecounts) < page.nbytes
    return page.subsampling != (1, 1)


def bits_of(page: TiffPage) -> int:
    """Return how many bits unsigned samples use. Cameras pad 10 to 14 bits to 16, and set MaxSampleValue."""
    if not isinstance(page.bitspersample, int):
        return 8  # tifffile expands packed formats such as RGB 565.
    highest = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    is_padded = page.bitspersample == 16 and highest in (1023, 4095, 16383)
    return highest.bit_length() if is_padded else page.bitspersample


def to_pixels(samples: np.ndarray, page: TiffPage, profile: bytes) -> Pixels:
    """Wrap the samples (height x width x channels) of a page that has passed `check`."""
    photometric = _photometric(page)
    count = _COLOUR_CHANNELS[photometric]
    # The fourth channel of RGB is alpha unless the file says otherwise.
    extras = page.extrasamples or ((EXTRASAMPLE.UNASSALPHA,) if count == 3 else ())
    alphas = [(count + i, kind) for i, kind in enumerate(extras[: samples.shape[2] - count]) if kind]
    scale = _scaler(subsample(samples)[..., :count], page)
    scale_alpha = _scaler(subsample(samples)[..., alphas[0][0]], page) if alphas else scale
    palette = _palette(page) if photometric == PHOTOMETRIC.PALETTE else None
    is_cmyk = photometric == PHOTOMETRIC.SEPARATED

    def to_8_bit(part: np.ndarray) -> np.ndarray:
        if palette is None:
            colours = _standard_colours(scale(part[..., :count]), photometric)
        else:
            colours = palette.take(part[..., 0].astype(np.intp), axis=0, mode="clip")
        if not alphas:
            return colours
        channel, kind = alphas[0]
        alpha = scale_alpha(part[..., channel : channel + 1]).astype(np.uint16)
        if kind == EXTRASAMPLE.ASSOCALPHA:  # The colours are premultiplied by alpha.
            colours = np.minimum((colours * np.uint16(255) + alpha // 2) // np.maximum(alpha, 1), 255)
        if is_cmyk:  # A transparent pixel is bare paper, with no ink.
            return ((colours * alpha + 127) // 255).astype(np.uint8)
        return np.dstack([colours, alpha]).astype(np.uint8)

    is_lab = photometric in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB)
    return from_array(samples, to_8_bit, b"" if is_lab else profile, cmyk=is_cmyk)


def _photometric(page: TiffPage) -> PHOTOMETRIC:
    """Return the colour model of the samples as tifffile gives them."""
    if "PhotometricInterpretation" not in page.tags and page.bitspersample != 1:
        return PHOTOMETRIC.RGB if page.samplesperpixel >= 3 else PHOTOMETRIC.MINISBLACK
    if page.photometric == PHOTOMETRIC.YCBCR:
        if page.samplesperpixel == 1:
            return PHOTOMETRIC.MINISBLACK
        if page.compression in _JPEG_COMPRESSIONS and page.planarconfig == 1:
            return PHOTOMETRIC.RGB  # The JPEG decoder has converted them.
    return PHOTOMETRIC(page.photometric) if page.photometric in _COLOUR_CHANNELS else PHOTOMETRIC.MASK


def _scaler(sample: np.ndarray, page: TiffPage) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that scales samples such as `sample` to 8 bits."""
    if sample.dtype.kind in "bu" and bits_of(page) < 32:
        return partial(depth.from_bits, bits=bits_of(page))
    black, white = depth.infer_range(sample)
    return partial(depth.from_range, black=black, white=white)


def _palette(page: TiffPage) -> np.ndarray:
    if page.colormap is None:
        raise ValueError("its palette is missing")
    # Entries have 16 bits, but some writers store 8.
    return depth.from_bits(page.colormap.T, 16 if page.colormap.max() > 255 else 8)


def _standard_colours(colours: np.ndarray, photometric: PHOTOMETRIC) -> np.ndarray:
    """Turn 8-bit samples into grey, RGB or CMYK."""
    if photometric == PHOTOMETRIC.MINISWHITE:
        return 255 - colours
    if photometric == PHOTOMETRIC.ICCLAB:  # ICCLAB's a and b are offset by 128, whereas CIELAB's are signed.
        colours = colours ^ np.array([0, 128, 128], np.uint8)
    if photometric in (PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB):
        mode = "YCbCr" if photometric == PHOTOMETRIC.YCBCR else "LAB"
        image = Image.frombytes(mode, (colours.shape[1], colours.shape[0]), colours.tobytes())
        return np.asarray(image.convert("RGB"))
    return colours
