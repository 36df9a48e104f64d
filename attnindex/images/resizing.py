"""Shrinking pixels in integer arithmetic, which gives the same result on every processor.

A picture is halved, by averaging blocks of 2 x 2, until less than a factor of 2 is left. Bilinear
sampling does the rest: below that factor it skips no pixel, and it is much faster than averaging.
"""

import numpy as np
from PIL import Image

PHASES = 16  # Bilinear weights are sixteenths, so that a pixel times both its weights fits 16 bits.
BAND_ROWS = 64  # Rows are sampled in bands, whose temporary arrays stay in the cache.

_MODES = {(): "L", (3,): "RGB", (4,): "CMYK"}


def fit(size: tuple[int, int], side: int) -> tuple[int, int]:
    """Shrink `size` until its long side is at most `side`."""
    scale = min(side / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def to_pil(pixels: np.ndarray) -> Image.Image:
    """Return uint8 grey, RGB or CMYK pixels as a PIL image."""
    mode = _MODES[pixels.shape[2:]]
    return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), np.ascontiguousarray(pixels).data)


def halve(pixels: np.ndarray | Image.Image, factor: int) -> np.ndarray:
    """Halve `pixels` until they are reduced by `factor`, a power of 2. Odd sizes round up.

    Each halving rounds, so reducing by 2 and then by 2 gives exactly what reducing by 4 gives.
    """
    for _ in range(factor.bit_length() - 1):
        pixels = (to_pil(pixels) if isinstance(pixels, np.ndarray) else pixels).reduce(2)
    return np.asarray(pixels)


def halve_towards(pixels: np.ndarray, side: int) -> np.ndarray:
    """Halve `pixels` until their long side is less than twice `side`."""
    factor = 1
    while -(-max(pixels.shape[:2]) // factor) >= 2 * side:
        factor *= 2
    return halve(pixels, factor)


def bilinear(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Sample uint8 `pixels` at the centres of a grid of `size` (width, height), without antialiasing."""
    height, width = pixels.shape[:2]
    if (width, height) == size:
        return pixels
    channels = pixels.size // (width * height)
    # NumPy is slow on a last axis of three, so each row is handled as one run of values.
    values = pixels.reshape(height, -1)
    above, below, down = _taps(height, size[1])
    left, right, across = (np.repeat(taps, channels) for taps in _taps(width, size[0]))
    channel = np.tile(np.arange(channels), size[0])
    left, right = left * channels + channel, right * channels + channel
    result = np.empty((size[1], size[0] * channels), np.uint8)
    for top in range(0, size[1], BAND_ROWS):
        band = slice(top, top + BAND_ROWS)
        total = _blend(_blend(values, 0, above[band], below[band], down[band, None]), 1, left, right, across)
        total += PHASES**2 // 2
        total //= PHASES**2
        result[band] = total
    return result.reshape(size[1], size[0], *pixels.shape[2:])


def _taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each new pixel on one axis, return the old pixels on either side, and the second one's weight."""
    # Ties round to even, so that a mirrored picture gives the mirrored result.
    centres = np.rint(((2 * np.arange(new) + 1) * old - new) * PHASES / (2 * new))
    before, weights = np.divmod(centres.clip(0, (old - 1) * PHASES).astype(np.intp), PHASES)
    return before, np.minimum(before + 1, old - 1), weights.astype(np.uint16)


def _blend(
    values: np.ndarray, axis: int, before: np.ndarray, after: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    first = values.take(before, axis).astype(np.uint16, copy=False)
    second = values.take(after, axis).astype(np.uint16, copy=False)
    first *= PHASES - weights
    second *= weights
    first += second
    return first
