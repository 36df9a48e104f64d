"""Choosing the areas to search closely, by the saliency of a reduced copy of the scene."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from attnindex.geometry.windows import cells_of
from attnindex.vision.attention.feature_maps import centre_surround, opponent_channels

REDUCED_SIDE = 1024  # The saliency map has this size too, so that a small object still leaves a mark.
MAX_AREAS = 1000  # One search visits at most this many areas over all scales, which bounds its time.


def salient_areas(
    reduced: np.ndarray, size: tuple[int, int], sides: Sequence[float], mask: np.ndarray
) -> Iterator[tuple[int, float, float]]:
    """Yield the squares to search, each as the index of its side in `sides` and its centre's x and y.

    The scene, of `size`, is tiled with each side. If more tiles touch the `mask` than `MAX_AREAS` allows, the
    most salient are taken. `sides` must be descending: large tiles are few, and leave their allowance to the
    smaller ones.
    """
    (width, height), remaining, saliency = size, MAX_AREAS, None
    for scale, side in enumerate(sides):
        tiles = []
        for row, column in np.ndindex(math.ceil(height / side), math.ceil(width / side)):
            x, y = column * side, row * side
            window = x / width, y / height, (x + side) / width, (y + side) / height
            x0, y0, x1, y1 = np.multiply(window, mask.shape[::-1] * 2)
            if mask[int(y0) : math.ceil(y1), int(x0) : math.ceil(x1)].any():
                tiles.append((window, x + side / 2, y + side / 2))
        if len(tiles) > (allowance := remaining // (len(sides) - scale)):
            saliency = _saliency(reduced) if saliency is None else saliency
            peaks = np.array([saliency[cells_of(window, saliency.shape)].max() for window, _, _ in tiles])
            tiles = [tiles[index] for index in np.argsort(-peaks, kind="stable")[:allowance]]
        remaining -= len(tiles)
        yield from ((scale, x, y) for _, x, y in tiles)


def _saliency(pixels: np.ndarray) -> np.ndarray:
    """Sum the finest feature maps. N(.) would suppress just the maps in which many similar objects peak."""
    return centre_surround(opponent_channels(pixels, False)).stacks[0].sum(axis=0)
