"""From samples of any depth and number type to 8 bits."""

import numpy as np

from attnindex.errors import ImageError

FLOAT_SLACK = 0.02  # Resampling overshoots 0..1 slightly.
MIN_FILL = 1 / 16  # Samples that span less of a range than this were not meant for it.

_WHITES = (255, 1023, 4095, 65535)


class ArrayError(ImageError, ValueError):
    """An array's shape, type or values are not those of an image."""


def from_array(name: str, samples: np.ndarray) -> np.ndarray:
    """Scale the samples of a caller's array, which must be uint8, uint16, or float in 0..1."""
    if samples.dtype.kind == "u" and samples.itemsize <= 2:
        return from_bits(samples, 8 * samples.itemsize)
    if samples.dtype.kind not in "fb":
        raise ArrayError(f"{name}: pixels must be uint8, uint16, or float in 0..1, not {samples.dtype}")
    low, high = float(samples.min()), float(samples.max())
    if not (low >= -FLOAT_SLACK and high <= 1 + FLOAT_SLACK):
        raise ArrayError(f"{name}: float pixels must be in 0..1, but these span {low:g}..{high:g}")
    return np.rint(samples.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)


def from_bits(samples: np.ndarray, bits: int) -> np.ndarray:
    """Scale unsigned samples of `bits` bits. Deep ones lose their low bits, as in Pillow's decoders."""
    if bits < 8:
        return (samples.astype(np.uint16) * 255 // (2**bits - 1)).astype(np.uint8)
    return (samples >> (bits - 8) if bits > 8 else samples).astype(np.uint8, copy=False)


def from_range(samples: np.ndarray, black: float, white: float) -> np.ndarray:
    """Scale samples from `black`..`white`. Those beyond are clipped, and NaN is black."""
    with np.errstate(all="ignore"):
        levels = (samples.astype(np.float64) - black) * (255 / (white - black))
    return np.rint(np.nan_to_num(levels).clip(0, 255)).astype(np.uint8)


def infer_range(samples: np.ndarray) -> tuple[float, float]:
    """Return black and white for float, signed or 32-bit samples, whose files state no range.

    That is the customary range that the bulk of them fills, whatever a few highlights do. Samples that
    fill none, such as heights or temperatures, are stretched from their lowest to their highest.
    """
    values = np.sort(samples[np.isfinite(samples) & (samples != 0)])
    if not values.size:
        return 0, 1
    low, median, high = (float(values[values.size * percent // 100]) for percent in (1, 50, 99))
    if samples.dtype.kind == "f":
        if low > -0.25 and median <= 1 + FLOAT_SLACK and high > MIN_FILL**2:
            return 0, 1  # What is brighter than 1 is a highlight of an HDR picture.
        ranges = [(-1, 1), *((0, white) for white in _WHITES)]
    else:
        limits = np.iinfo(samples.dtype)
        ranges = [(0, min(white, limits.max)) for white in (1, *_WHITES, limits.max)]
        ranges.append((limits.min, limits.max))
    for black, white in ranges:
        span = white - black
        fits = black - span * FLOAT_SLACK <= low and high <= white + span * FLOAT_SLACK
        if fits and high - min(low, 0) > span * MIN_FILL and (black == 0 or low < 0):
            return black, white
    return (low, high) if low < high else (min(low, 0), max(high, 0))
