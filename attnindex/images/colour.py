"""Colour management: converting from an image's colour space to sRGB."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from attnindex.geometry.boxes import strips
from attnindex.images.arrays import to_pil
from attnindex.images.primaries import PRIMARIES, SRGB, Chromaticities, in_srgb_primaries, is_gamut

if TYPE_CHECKING:
    from PIL import ImageCms

# Transfer functions, by their code points in ITU-T H.273.
LINEAR = 8
SRGB_CURVE = 13
PQ = 16  # The perceptual quantiser of HDR10.
HLG = 18  # Hybrid log-gamma.
WHITE_NITS = 203  # The luminance of white paper in an HDR picture (ITU-R BT.2408).
TONE_MAP_KNEE = 0.85  # HDR light is unchanged up to this fraction of white, and compressed above it.
MAX_INK_NOISE = 16  # JPEG noise stays below this level in a CMYK channel that was empty.
SRGB_GAMMA = 1 / 2.2  # Programs write this gamma into a PNG when they mean sRGB's curve.

# The Neugebauer primaries: the sRGB colour of each overprint of solid inks. Bits 0 to 3 of the row number are
# C, M, Y and K. They and each ink's dot gain are fitted to SWOP on coated paper, which they match to 2.5
# levels on average.
_OVERPRINTS = np.array([
    (255, 255, 255), (-60, 156, 228), (232, 41, 135), (53, 55, 144),
    (261, 234, 39), (-7, 155, 88), (225, 52, 40), (55, 61, 61),
    (37, 36, 40), (-46, 32, 45), (40, -14, 13), (-13, -36, 18),
    (34, 37, -10), (-29, 32, -2), (31, -13, -20), (2, -6, -20),
])  # fmt: skip
_DOT_GAINS = np.array([-0.2, -0.01, -0.06, -0.13])
_ICC_SPACES = {"L": "GRAY", "RGB": "RGB ", "CMYK": "CMYK"}


# The reprs of these three classes are hashed into stored digests, so their names and fields must not change.
@dataclass(frozen=True)
class Cicp:
    """A colour space given by the code points of ITU-T H.273, as in HEIC, AVIF and PNG."""

    primaries: int
    transfer: int


@dataclass(frozen=True)
class Calibrated:
    """The colour space of PNG's gAMA and cHRM chunks. A `gamma` of None means sRGB's transfer curve."""

    gamma: float | None
    chromaticities: Chromaticities


@dataclass(frozen=True)
class Press:
    """The colour space of CMYK that was separated for a printing press, but has no profile."""


#: An ICC profile or one of the classes above. An empty profile means sRGB.
ColourSpace: TypeAlias = bytes | Cicp | Calibrated | Press


def colour_space_of(info: Mapping[Any, Any]) -> ColourSpace:
    """Return the colour space that the `info` of a PIL image states."""
    profile = info.get("icc_profile")
    profile = profile if isinstance(profile, bytes) else b""
    if points := info.get("nclx_profile"):
        cicp = Cicp(points["color_primaries"], points["transfer_characteristics"])
        differs_from_srgb = PRIMARIES.get(cicp.primaries, SRGB) != SRGB or cicp.transfer == LINEAR
        if cicp.transfer in (PQ, HLG) or (differs_from_srgb and not profile):
            return cicp
    return profile if profile or "srgb" in info else _calibrated(info)


def _calibrated(info: Mapping[Any, Any]) -> ColourSpace:
    """Return the colour space of gAMA and cHRM. Absurd values, and those near sRGB's, count as sRGB's."""
    gamma, points = info.get("gamma", SRGB_GAMMA), tuple(info.get("chromaticity", SRGB))
    if not 0.1 <= gamma <= 10 or abs(gamma - SRGB_GAMMA) < 0.02:
        gamma = None
    if points == SRGB or not is_gamut(points) or np.allclose(points, SRGB, atol=0.005):
        points = SRGB
    return b"" if gamma is None and points == SRGB else Calibrated(gamma, points)


def cmyk_space(stated: ColourSpace, sample: np.ndarray) -> ColourSpace:
    """Return the colour space of CMYK pixels, given a `sample` of them. An empty profile means naive CMYK.

    Programs without colour management compute CMYK by subtraction from white. They use either no black ink,
    or black for all of the grey component, and subtracting again restores their colours. Any other mix of
    inks was separated for a press.
    """
    if isinstance(stated, bytes) and _icc_transform(stated, "CMYK"):
        return stated
    has_black = (sample[..., 3] > MAX_INK_NOISE).mean() > 0.01
    has_mixed_grey = (sample[..., :3].min(axis=2) > MAX_INK_NOISE).mean() > 0.05
    return Press() if has_black and has_mixed_grey else b""


def is_srgb(space: ColourSpace, mode: str) -> bool:
    """Tell whether `to_srgb` leaves the levels of pixels in the mode "L" or "RGB" as they are."""
    return isinstance(space, bytes) and _icc_transform(space, mode) is None


def to_srgb(pixels: np.ndarray, space: ColourSpace) -> np.ndarray:
    """Convert uint8 grey, RGB or CMYK pixels to sRGB. Those that are sRGB already are not copied."""
    mode = "L" if pixels.ndim == 2 else "RGB" if pixels.shape[2] == 3 else "CMYK"
    transform = _icc_transform(space, mode) if isinstance(space, bytes) else None
    if mode == "RGB" and isinstance(space, bytes) and not transform:
        return pixels
    height, width = pixels.shape[:2]
    result = np.empty((height, width, 3), np.uint8)
    for _, top, _, bottom in strips((0, 0, width, height)):
        part = pixels[top:bottom]
        if transform:
            part = np.asarray(transform.apply(to_pil(part)))
        elif isinstance(space, Press):
            part = _from_press(part)
        elif mode == "L":
            part = np.dstack([part] * 3)
        elif mode == "CMYK":
            part = np.asarray(to_pil(part).convert("RGB"))
        if isinstance(space, Cicp):
            part = _from_cicp(part, space)
        elif isinstance(space, Calibrated):
            part = _from_calibrated(part, space)
        result[top:bottom] = part
    return result


@lru_cache(maxsize=16)
def _icc_transform(profile: bytes, mode: str) -> "ImageCms.ImageCmsTransform | None":
    """Return the ICC transform to sRGB, or None if the profile is sRGB, damaged, or for another mode."""
    if not profile:
        return None
    from PIL import ImageCms, features

    if not features.check("littlecms2"):  # Builds of Pillow for phones may lack LittleCMS.
        return None
    try:
        parsed = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if parsed.profile.xcolor_space != _ICC_SPACES[mode]:
            return None
        transform = ImageCms.buildTransform(parsed, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    if mode == "RGB":  # sRGB profiles have many names, so test whether the transform changes colours.
        probe = np.indices((6, 6, 6)).reshape(3, 6, 36).transpose(1, 2, 0) * 51
        if np.abs(np.asarray(transform.apply(to_pil(probe.astype(np.uint8)))) - probe).mean() < 0.5:
            return None
    return transform


def _from_press(pixels: np.ndarray) -> np.ndarray:
    """Apply Neugebauer's model of halftone print, which mixes the overprints by the area of each."""
    inks = pixels.reshape(-1, 4).T / 255
    areas = np.ones((1, inks.shape[1]))
    for ink in inks + _DOT_GAINS[:, None] * inks * (1 - inks):
        areas = np.concatenate([areas * (1 - ink), areas * ink])
    colours = np.einsum("op,oc->cp", areas, _OVERPRINTS.astype(float)).T
    return np.rint(colours.clip(0, 255)).astype(np.uint8).reshape(*pixels.shape[:2], 3)


def _from_cicp(pixels: np.ndarray, space: Cicp) -> np.ndarray:
    light = _linear_light(space.transfer)[pixels.transpose(2, 0, 1)]
    if space.transfer == HLG:  # HLG records scene light, so apply the OOTF of a 1,000-nit display.
        luminance = 0.2627 * light[0] + 0.6780 * light[1] + 0.0593 * light[2]
        light *= luminance**0.2 * (1000 / WHITE_NITS)
    light = in_srgb_primaries(light, PRIMARIES.get(space.primaries, SRGB))
    if space.transfer in (PQ, HLG):
        excess = np.maximum(light - TONE_MAP_KNEE, 0)
        light = np.minimum(light, TONE_MAP_KNEE) + excess / (1 + excess / (1 - TONE_MAP_KNEE))
    return _encode_srgb(light)


def _from_calibrated(pixels: np.ndarray, space: Calibrated) -> np.ndarray:
    curve = _linear_light(SRGB_CURVE) if space.gamma is None else _linear_light(LINEAR) ** (1 / space.gamma)
    return _encode_srgb(in_srgb_primaries(curve[pixels.transpose(2, 0, 1)], space.chromaticities))


def _encode_srgb(light: np.ndarray) -> np.ndarray:
    """Encode linear light (3 x height x width) as 8-bit sRGB pixels (height x width x 3)."""
    light = light.clip(0, 1).transpose(1, 2, 0)
    encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(encoded * 255).astype(np.uint8)


def _linear_light(transfer: int) -> np.ndarray:
    """Return the linear light of each 8-bit level, by ITU-R BT.2100. Other curves are taken as sRGB's."""
    level = np.arange(256) / 255
    if transfer == LINEAR:
        return level
    if transfer == PQ:
        root = level ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        return ratio ** (1 / 0.1593017578125) * (10_000 / WHITE_NITS)
    if transfer == HLG:
        return np.where(
            level <= 0.5, level**2 / 3, (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
    return np.where(level <= 0.04045, level / 12.92, ((level + 0.055) / 1.055) ** 2.4)
