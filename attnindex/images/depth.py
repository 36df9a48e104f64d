"""Scaling samples of any bit depth and number type to 8 bits."""

import numpy as np

from attnindex.errors import ImageError

MAX_OVERSHOOT = 0.02  # Resampled pictures overshoot their range by up to this fraction of it.
MIN_RANGE_FILL = 1 / 16  # Samples that span less than this fraction of a range were not meant for that range.

_WHITE_LEVELS = (255, 1023, 4095, 65535)  # The customary maxima: those of 8, 10, 12 and 16 bits.


class ArrayError(ImageError, ValueError):
    """An array's shape, type or values are not those of an image."""


def scale_array(name: str, samples: np.ndarray) -> np.ndarray:
    """Scale the samples of a caller's array, which must be uint8, uint16, or float in 0..1."""
    if samples.dtype.kind == "u" and samples.itemsize <= 2:
        return from_bits(samples, 8 * samples.itemsize)
    if samples.dtype.kind not in "fb":
        raise ArrayError(f"{name}: pixels must be uint8, uint16, or float in 0..1, not {samples.dtype}")
    low, high = float(samples.min()), float(samples.max())
    if not (low >= -MAX_OVERSHOOT and high <= 1 + MAX_OVERSHOOT):
        raise ArrayError(f"{name}: float pixels must be in 0..1, but these span {low:g}..{high:g}")
    return np.rint(samples.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)


def from_bits(samples: np.ndarray, bits: int) -> np.ndarray:
    """Scale unsigned samples of `bits` bits. Deeper ones are truncated, as in Pillow's decoders."""
    if bits < 8:
        return (samples.astype(np.uint16) * 255 // (2**bits - 1)).astype(np.uint8)
    return (samples >> (bits - 8) if bits > 8 else samples).astype(np.uint8, copy=False)


def from_range(samples: np.ndarray, black: float, white: float) -> np.ndarray:
    """Scale samples from `black`..`white`. Those beyond are clipped, and NaN is black."""
    with np.errstate(all="ignore"):
        levels = (samples.astype(np.float64) - black) * (255 / (white - black))
    return np.rint(np.nan_to_num(levels).clip(0, 255)).astype(np.uint8)


def infer_range(samples: np.ndarray) -> tuple[float, float]:
    """Return the black and white levels for float, signed or 32-bit samples, whose files state no range.

    This picks the customary range that the 1st to 99th percentiles fill, so a few highlights do not matter.
    Samples that fill no such range, such as heights or temperatures, are stretched between those percentiles.
    """
    values = np.sort(samples[np.isfinite(samples) & (samples != 0)])
    if not values.size:
        return 0, 1
    low, median, high = (float(values[values.size * percent // 100]) for percent in (1, 50, 99))
    if samples.dtype.kind == "f":
        if low > -0.25 and median <= 1 + MAX_OVERSHOOT and high > MIN_RANGE_FILL**2:
            return 0, 1  # Values above 1 are the highlights of an HDR picture.
        ranges = [(-1, 1), *((0, white) for white in _WHITE_LEVELS)]
    else:
        limits = np.iinfo(samples.dtype)
        ranges = [(0, min(white, limits.max)) for white in (1, *_WHITE_LEVELS, limits.max)]
        ranges.append((limits.min, limits.max))
    for black, white in ranges:
        span = white - black
        fits = black - span * MAX_OVERSHOOT <= low and high <= white + span * MAX_OVERSHOOT
        if fits and high - min(low, 0) > span * MIN_RANGE_FILL and (black == 0 or low < 0):
            return black, white
    return (low, high) if low < high else (min(low, 0), max(high, 0))
