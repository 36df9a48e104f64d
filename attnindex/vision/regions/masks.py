"""A region as a box with a soft mask, before it is described and packed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from attnindex.geometry.frozen.maps import add_resized, average_map
from attnindex.geometry.windows import Window, cells_of
from attnindex.jit import Array1, Array2, Array3, f32, f64, helper, i64, kernel
from attnindex.vision.maps import fixed_point_sum

MASK_THRESHOLD = 0.2  # A soft mask is binarised at this share of its highest weight.
BOX_SIGMAS = 1.9  # The box of an attention map reaches this many standard deviations from its centroid.


@dataclass(frozen=True, eq=False)
class RegionMask:
    """A region of a picture.

    Attributes
    ----------
    weights
        The soft mask: a float32 grid in 0..1 that covers `box`, at any resolution.
    attention
        How strongly the region draws attention, in 0..1.
    fixation
        Its most salient (x, y), in fractions of the picture.
    """

    box: Window
    weights: np.ndarray
    attention: float
    fixation: tuple[float, float]

    @property
    def area(self) -> float:
        x0, y0, x1, y1 = self.box
        return (x1 - x0) * (y1 - y0) * float(self.weights.mean(dtype=f64))

    @property
    def mask(self) -> np.ndarray:
        return self.weights >= MASK_THRESHOLD * self.weights.max()

    def on_grid(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the weights on a grid of `shape` that covers the whole picture."""
        grid = np.zeros(shape[:2], f32)
        inside = grid[cells_of(self.box, shape)]
        inside[:] = average_map(self.weights, inside.shape[::-1])
        return grid


def from_cells(
    weights: np.ndarray, cells: tuple[int, ...], saliency: np.ndarray, attention: float = 1.0
) -> RegionMask:
    """Return the region whose `weights` cover `cells`, an (x0, y0, x1, y1) on the grid of `saliency`."""
    height, width = saliency.shape
    x0, y0, x1, y1 = cells
    y, x = divmod(int((saliency[y0:y1, x0:x1] * weights).argmax()), x1 - x0)
    box = x0 / width, y0 / height, x1 / width, y1 / height
    return RegionMask(box, weights, attention, fixation=((x0 + x + 0.5) / width, (y0 + y + 0.5) / height))


def from_mask(mask: np.ndarray, saliency: np.ndarray, attention: float) -> RegionMask:
    """Return the region of a non-empty boolean mask on the grid of `saliency`."""
    rows, columns = (np.flatnonzero(mask.any(axis)).tolist() for axis in (1, 0))
    x0, y0, x1, y1 = columns[0], rows[0], columns[-1] + 1, rows[-1] + 1
    return from_cells(mask[y0:y1, x0:x1].astype(f32), (x0, y0, x1, y1), saliency, attention)


def from_attention_map(weights: np.ndarray, saliency: np.ndarray) -> RegionMask:
    """Return the region of a float32 attention map whose maximum is 1. Its box comes from its moments."""
    x0, y0, x1, y1 = _moment_box(weights)
    return from_cells(weights[y0:y1, x0:x1], (x0, y0, x1, y1), saliency)


def square_weights(regions: Sequence[RegionMask], side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each region's weights resampled to a square of `side`, and their mean before resampling."""
    joined = np.frombuffer(b"".join([np.asarray(s.weights, f32).tobytes() for s in regions]), f32)
    return _resize_all(joined, np.array([region.weights.shape for region in regions], i64), side)


@kernel
def _resize_all(joined: Array1[f32], shapes: Array2[i64], side: int) -> tuple[Array3[f32], Array1[f64]]:
    """Do the work of `square_weights` in one call. `joined` holds masks of these `shapes` end to end."""
    out, means, start = np.zeros((len(shapes), side, side), f32), np.empty(len(shapes)), 0
    for index in range(len(shapes)):
        height, width = shapes[index, 0], shapes[index, 1]
        weights = joined[start : start + height * width]
        add_resized(weights.reshape(height, width), out[index])
        means[index], start = fixed_point_sum(weights) / len(weights), start + len(weights)
    return out, means


@kernel
def _moment_box(weights: Array2[f32]) -> tuple[int, int, int, int]:
    """Return the (x0, y0, x1, y1), in cells, that holds most of the weight."""
    height, width = weights.shape
    columns, rows = np.zeros(width), np.empty(height)
    for y in range(height):
        rows[y] = fixed_point_sum(weights[y])
        for x in range(width):
            columns[x] += weights[y, x]
    (x0, x1), (y0, y1) = _span(columns), _span(rows)
    return x0, y0, x1, y1


@helper
def _span(profile: Array1[f64]) -> tuple[int, int]:
    """Return the start and end of the cells within `BOX_SIGMAS` standard deviations of the centroid."""
    mass, moment1, moment2 = 1e-300, 0.0, 0.0
    for i in range(len(profile)):
        at = i + 0.5
        mass, moment1, moment2 = (
            mass + profile[i],
            moment1 + profile[i] * at,
            moment2 + profile[i] * at * at,
        )
    centroid = moment1 / mass
    radius = BOX_SIGMAS * math.sqrt(max(moment2 / mass - centroid * centroid, 0.0)) + 1
    return max(int(np.rint(centroid - radius)), 0), min(int(np.rint(centroid + radius)), len(profile))
