"""From the colour space of an image to sRGB."""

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

LINEAR, SRGB_CURVE, PQ, HLG = 8, 13, 16, 18  # Transfer functions, by their numbers in ITU-T H.273.
WHITE_NITS = 203  # The brightness of white paper in an HDR picture (ITU-R BT.2408).
KNEE = 0.85  # HDR light is kept up to this share of white; all that is brighter is compressed into the rest.
TRACE_OF_INK = 16  # JPEG noise stays below this level in a channel that was empty.
SRGB_GAMMA = 1 / 2.2  # What programs write into a PNG when they mean sRGB's curve.

# The sRGB colour of each overprint of solid inks (bits 0 to 3 of the row are C, M, Y and K), and how far
# each ink's tone curve bends. Fitted to SWOP on coated paper, which they follow to 2.5 levels on average.
_OVERPRINTS = np.array([
    (255, 255, 255), (-60, 156, 228), (232, 41, 135), (53, 55, 144),
    (261, 234, 39), (-7, 155, 88), (225, 52, 40), (55, 61, 61),
    (37, 36, 40), (-46, 32, 45), (40, -14, 13), (-13, -36, 18),
    (34, 37, -10), (-29, 32, -2), (31, -13, -20), (2, -6, -20),
])  # fmt: skip
_INK_CURVES = np.array([-0.2, -0.01, -0.06, -0.13])
_ICC_SPACES = {"L": "GRAY", "RGB": "RGB ", "CMYK": "CMYK"}


@dataclass(frozen=True)
class Cicp:
    """A colour space given by the code points of ITU-T H.273, as in HEIC, AVIF and PNG."""

    primaries: int
    transfer: int


@dataclass(frozen=True)
class Calibrated:
    """What PNG's gAMA and cHRM state. A level is light to the power of `gamma`, or else on sRGB's curve."""

    gamma: float | None
    chromaticities: Chromaticities


@dataclass(frozen=True)
class Press:
    """The colour space of CMYK that was separated for a printing press, but has no profile."""


#: An ICC profile or one of the above. No bytes mean sRGB.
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
    """Return what gAMA and cHRM state. A value that is absurd, or all but sRGB's, counts as sRGB's."""
    gamma, points = info.get("gamma", SRGB_GAMMA), tuple(info.get("chromaticity", SRGB))
    if not 0.1 <= gamma <= 10 or abs(gamma - SRGB_GAMMA) < 0.02:
        gamma = None
    if not is_gamut(points) or np.allclose(points, SRGB, atol=0.005):
        points = SRGB
    return b"" if gamma is None and points == SRGB else Calibrated(gamma, points)


def cmyk_space(stated: ColourSpace, sample: np.ndarray) -> ColourSpace:
    """Return the colour space of CMYK pixels, of which `sample` is a part. No bytes mean plain CMYK.

    Programs without colour management compute CMYK by subtraction: they use no black ink, or black for
    all of the grey. Subtraction gives their colours back. Any other mix of inks was meant for a press.
    """
    if isinstance(stated, bytes) and _transform(stated, "CMYK"):
        return stated
    has_black = (sample[..., 3] > TRACE_OF_INK).mean() > 0.01
    has_mixed_grey = (sample[..., :3].min(axis=2) > TRACE_OF_INK).mean() > 0.05
    return Press() if has_black and has_mixed_grey else b""


def to_srgb(pixels: np.ndarray, space: ColourSpace) -> np.ndarray:
    """Convert uint8 grey, RGB or CMYK pixels to sRGB. Those that are sRGB already are not copied."""
    mode = "L" if pixels.ndim == 2 else "RGB" if pixels.shape[2] == 3 else "CMYK"
    transform = _transform(space, mode) if isinstance(space, bytes) else None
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
def _transform(profile: bytes, mode: str) -> "ImageCms.ImageCmsTransform | None":
    """Return the transform to sRGB, or None if the profile is sRGB, damaged, or for another mode."""
    if not profile:
        return None
    from PIL import ImageCms, features

    if not features.check("littlecms2"):  # Builds of Pillow for phones may lack it.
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
    """Neugebauer's model of halftone print: mix the overprints by the area that each one covers."""
    inks = pixels.reshape(-1, 4).T / 255
    areas = np.ones((1, inks.shape[1]))
    for ink in inks + _INK_CURVES[:, None] * inks * (1 - inks):
        areas = np.concatenate([areas * (1 - ink), areas * ink])
    colours = np.einsum("op,oc->cp", areas, _OVERPRINTS.astype(float)).T
    return np.rint(colours.clip(0, 255)).astype(np.uint8).reshape(*pixels.shape[:2], 3)


def _from_cicp(pixels: np.ndarray, space: Cicp) -> np.ndarray:
    light = _linear_light(space.transfer)[pixels.transpose(2, 0, 1)]
    if space.transfer == HLG:  # It records the scene's light, which a display of 1,000 nits shows so.
        luminance = 0.2627 * light[0] + 0.6780 * light[1] + 0.0593 * light[2]
        light *= luminance**0.2 * (1000 / WHITE_NITS)
    light = in_srgb_primaries(light, PRIMARIES.get(space.primaries, SRGB))
    if space.transfer in (PQ, HLG):
        excess = np.maximum(light - KNEE, 0)
        light = np.minimum(light, KNEE) + excess / (1 + excess / (1 - KNEE))
    return _encoded(light)


def _from_calibrated(pixels: np.ndarray, space: Calibrated) -> np.ndarray:
    curve = _linear_light(SRGB_CURVE) if space.gamma is None else _linear_light(LINEAR) ** (1 / space.gamma)
    return _encoded(in_srgb_primaries(curve[pixels.transpose(2, 0, 1)], space.chromaticities))


def _encoded(light: np.ndarray) -> np.ndarray:
    """Return the sRGB pixels (height x width x 3) of linear light (3 x height x width)."""
    light = light.clip(0, 1).transpose(1, 2, 0)
    encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(encoded * 255).astype(np.uint8)


def _linear_light(transfer: int) -> np.ndarray:
    """Return the light of each 8-bit level, by ITU-R BT.2100. Other curves are near enough to sRGB's."""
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
