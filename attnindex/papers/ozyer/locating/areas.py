"""Where to look closely: the salient areas of a reduced copy of the scene."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from attnindex.geometry.windows import cells_of
from attnindex.vision.attention.feature_maps import centre_surround, opponent_channels

REDUCED_SIDE = 1024  # The saliency map has this size too, so that a small object still leaves a mark.
BUDGET = 1000  # Areas that one search looks at, over all scales. It bounds the time.


def salient_areas(
    reduced: np.ndarray, size: tuple[int, int], sides: Sequence[float], mask: np.ndarray
) -> Iterator[tuple[int, float, float]]:
    """Yield squares to search, as the position of their side in `sides`, and their centre.

    The scene, of `size`, is tiled with each side. Where the budget does not reach to all tiles that
    touch the `mask`, the most salient are taken. `sides` must be falling, as large tiles are few.
    """
    (width, height), left, saliency = size, BUDGET, None
    for scale, side in enumerate(sides):
        tiles = []
        for row, column in np.ndindex(math.ceil(height / side), math.ceil(width / side)):
            x, y = column * side, row * side
            window = x / width, y / height, (x + side) / width, (y + side) / height
            if _touched(mask, window).any():
                tiles.append((window, x + side / 2, y + side / 2))
        if len(tiles) > (share := left // (len(sides) - scale)):
            saliency = _saliency(reduced) if saliency is None else saliency
            peaks = np.array([saliency[cells_of(window, saliency.shape)].max() for window, _, _ in tiles])
            tiles = [tiles[index] for index in np.argsort(-peaks, kind="stable")[:share]]
        left -= len(tiles)
        yield from ((scale, x, y) for _, x, y in tiles)


def _saliency(pixels: np.ndarray) -> np.ndarray:
    """Sum the finest feature maps. N(.) would suppress the very maps in which many like objects peak."""
    return centre_surround(opponent_channels(pixels, False)).stacks[0].sum(axis=0)


def _touched(grid: np.ndarray, window: tuple[float, float, float, float]) -> np.ndarray:
    x0, y0, x1, y1 = np.multiply(window, grid.shape[::-1] * 2)
    return grid[int(y0) : math.ceil(y1), int(x0) : math.ceil(x1)]
