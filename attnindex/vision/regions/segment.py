"""A region as the pipeline sees it, before it is described and packed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from attnindex.geometry.frozen.maps import add_resized, average_map
from attnindex.geometry.windows import WHOLE, Window, cells_of
from attnindex.jit import Array1, Array2, Array3, f32, f64, helper, i64, kernel
from attnindex.vision.maps import total

MASK_LEVEL = 0.2  # A soft region's mask is where it has this share of its highest weight.
SPREAD = 1.9  # A soft region's box reaches this many standard deviations from its centre.


@dataclass(frozen=True, eq=False)
class Segment:
    """A part of a picture.

    Attributes
    ----------
    weights
        A float32 grid in 0..1 laid over `box`, at any resolution: how much each pixel belongs.
    attention
        How strongly the part draws attention, in 0..1.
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
        return self.weights >= MASK_LEVEL * self.weights.max()

    def on_grid(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the weights on a grid of `shape` laid over the whole picture."""
        grid = np.zeros(shape[:2], f32)
        inside = grid[cells_of(self.box, shape)]
        inside[:] = average_map(self.weights, inside.shape[::-1])
        return grid


def cut(
    weights: np.ndarray, cells: tuple[int, int, int, int], saliency: np.ndarray, attention: float
) -> Segment:
    """Return the segment whose `weights` cover the box `cells` of the grid of `saliency`."""
    height, width = saliency.shape
    x0, y0, x1, y1 = cells
    y, x = divmod(int((saliency[y0:y1, x0:x1] * weights).argmax()), x1 - x0)
    box = x0 / width, y0 / height, x1 / width, y1 / height
    return Segment(box, weights, attention, ((x0 + x + 0.5) / width, (y0 + y + 0.5) / height))


def from_mask(mask: np.ndarray, saliency: np.ndarray, attention: float) -> Segment:
    """Return the segment of a non-empty boolean mask on the grid of `saliency`."""
    rows, columns = (np.flatnonzero(mask.any(axis)).tolist() for axis in (1, 0))
    x0, y0, x1, y1 = columns[0], rows[0], columns[-1] + 1, rows[-1] + 1
    return cut(mask[y0:y1, x0:x1].astype(f32), (x0, y0, x1, y1), saliency, attention)


def whole(saliency: np.ndarray) -> Segment:
    """Return the segment of the entire picture."""
    height, width = saliency.shape
    y, x = divmod(int(saliency.argmax()), width)
    return Segment(WHOLE, np.ones((1, 1), f32), 1.0, ((x + 0.5) / width, (y + 0.5) / height))


def soft(weights: np.ndarray, saliency: np.ndarray) -> Segment:
    """Return the segment of a float32 map whose highest weight is 1, boxed by its moments."""
    x0, y0, x1, y1 = _moment_box(weights)
    return cut(weights[y0:y1, x0:x1], (x0, y0, x1, y1), saliency, 1.0)


def square_weights(segments: Sequence[Segment], side: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each segment's weights resampled to a square of `side`, and their mean before that."""
    joined = np.frombuffer(b"".join([np.asarray(s.weights, f32).tobytes() for s in segments]), f32)
    return _squares(joined, np.array([segment.weights.shape for segment in segments], i64), side)


@kernel
def _squares(joined: Array1[f32], shapes: Array2[i64], side: int) -> tuple[Array3[f32], Array1[f64]]:
    out, means, start = np.zeros((len(shapes), side, side), f32), np.empty(len(shapes)), 0
    for index in range(len(shapes)):
        height, width = shapes[index, 0], shapes[index, 1]
        weights = joined[start : start + height * width]
        add_resized(weights.reshape(height, width), out[index])
        means[index], start = total(weights) / len(weights), start + len(weights)
    return out, means


@kernel
def _moment_box(weights: Array2[f32]) -> tuple[int, int, int, int]:
    """Return the (x0, y0, x1, y1), in cells, that holds most of the weight."""
    height, width = weights.shape
    columns, rows = np.zeros(width), np.empty(height)
    for y in range(height):
        rows[y] = total(weights[y])
        for x in range(width):
            columns[x] += weights[y, x]
    (x0, x1), (y0, y1) = _span(columns), _span(rows)
    return x0, y0, x1, y1


@helper
def _span(profile: Array1[f64]) -> tuple[int, int]:
    """Return the start and end of the cells within `SPREAD` standard deviations of a profile's centre."""
    mass, first, second = 1e-300, 0.0, 0.0
    for i in range(len(profile)):
        at = i + 0.5
        mass, first, second = mass + profile[i], first + profile[i] * at, second + profile[i] * at * at
    centre = first / mass
    reach = SPREAD * math.sqrt(max(second / mass - centre * centre, 0.0)) + 1
    return max(int(np.rint(centre - reach)), 0), min(int(np.rint(centre + reach)), len(profile))
