"""The thumbnail that is stored with the keypoints: a coarse grid of colour and attention."""

import math

import numpy as np

from attnindex.geometry.frozen.pictures import cell_means
from attnindex.geometry.windows import Window
from attnindex.jit import u8
from attnindex.vision.keypoints.record import UNKNOWN_COLOUR


def thumbnail(
    pixels: np.ndarray, attention: np.ndarray, window: Window, size: tuple[int, int], max_cells: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the `colours`, `attention` and `brightest` of `Keypoints`, for a window of `size` pixels."""
    short, long = sorted(size)
    long_cells = min(max(round(math.sqrt(max_cells * long / short)), 1), max_cells, long)
    short_cells = min(max_cells // long_cells, short)
    grid = (long_cells, short_cells) if size[0] == long else (short_cells, long_cells)

    rgb = cell_means(pixels, *window, *grid)
    brightest = max(int(rgb.max()), 1)
    rgb = rgb * 255 // brightest
    colours = np.maximum(
        rgb[..., 0] >> 3 << 11 | rgb[..., 1] >> 2 << 5 | rgb[..., 2] >> 3, UNKNOWN_COLOUR + 1
    )
    weights = cell_means((attention[..., None] * 255 + 0.5).astype(u8), *window, *grid)[..., 0]
    return colours.astype("<u2"), (weights * 255 // max(int(weights.max()), 1)).astype(u8), brightest
