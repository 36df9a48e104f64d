"""Laying one grey picture over a stored detail picture, so that they can be compared cell by cell."""

import math
from typing import NamedTuple

import numpy as np

from attnindex.geometry.frozen.maps import average_map
from attnindex.geometry.homography import MIN_PROJECTIVE_DEPTH, area_scale, project_point, scaling
from attnindex.geometry.smoothing import halved
from attnindex.geometry.warping import ImagePyramid, warp_mesh
from attnindex.jit import Array1, Array2, Array3, bool_, f32, f64, kernel
from attnindex.matching.flow import HALF_CELL, refine_flow

CELL_SIDE = 2 * HALF_CELL
MIN_CELLS = 3  # Along each side.
MAX_ENLARGEMENT = 1.15  # The pictures are compared at a size that enlarges the query by no more than this.
# A query with this many pixels to each of the overlay's is sampled at twice the size and averaged, as a
# stored picture was. Single samples would alias its fine print, which then looks changed. That would blur a
# smaller query, and hide the fine print in which two stored pictures differ.
MIN_SUPERSAMPLED_RATIO = 2.0
OVERSAMPLING = 1.5  # Bilinear sampling blurs, so each of those samples takes this many of the query's pixels.


class Overlay(NamedTuple):
    """Two float32 grey pictures of one size, which lie on each other.

    Attributes
    ----------
    stored, query
        Their sides are multiples of `CELL_SIDE`.
    seen
        For each cell, 1 if the query shows it, and otherwise 0.
    homography, flow
        The flow moves each corner of a cell, in cells. The homography takes it on to fractions of the query.
    """

    stored: np.ndarray
    query: np.ndarray
    seen: np.ndarray
    homography: np.ndarray
    flow: np.ndarray


def overlay_grid(
    shape: tuple[int, ...], query: ImagePyramid, pose: np.ndarray, centre: np.ndarray
) -> tuple[tuple[int, int], float]:
    """Return the rows and columns of cells at which to compare a stored picture of `shape`, and its coverage.

    That is the number of the query's pixels that the picture would cover, at the scale that it has at
    `centre`. The picture is reduced if those are fewer than its own.
    """
    covered = area_scale(pose, centre) * math.prod(query.size)
    zoom = min(MAX_ENLARGEMENT * math.sqrt(covered / math.prod(shape)), 1)
    rows, columns = (max(round(length * zoom / CELL_SIDE), MIN_CELLS) for length in shape)
    return (rows, columns), covered


def overlay(
    stored: np.ndarray,
    query: ImagePyramid,
    pose: np.ndarray,
    flow: np.ndarray,
    covered: float,
    known: np.ndarray,
) -> Overlay:
    """Lay the query over the `stored` picture.

    Parameters
    ----------
    pose
        The homography from fractions of the stored picture to fractions of the query.
    flow, covered
        A rough flow on the grid that `overlay_grid` gives, and the coverage from there.
    known
        A grid over the query that is False where it is to be ignored.
    """
    rows, columns = flow.shape[1] - 1, flow.shape[2] - 1
    stored = resized(stored, (rows * CELL_SIDE, columns * CELL_SIDE))
    homography = pose @ scaling((1 / columns, 1 / rows))

    def warped(flow: np.ndarray, cell: int, oversampling: float = 1) -> np.ndarray:
        grey, extent = query.level_for(covered / (rows * columns * cell * cell * oversampling))
        return warp_mesh(grey, (scaling(extent) @ homography).ravel(), flow, cell)

    flow = refine_flow(halved(stored), warped(flow, HALF_CELL), _seen(homography.ravel(), flow, known), flow)
    seen = _seen(homography.ravel(), flow, known)
    is_large = covered >= MIN_SUPERSAMPLED_RATIO * stored.size
    laid = (
        halved(warped(flow, 2 * CELL_SIDE, OVERSAMPLING))
        if is_large
        else warped(flow, CELL_SIDE, OVERSAMPLING)
    )
    return Overlay(stored, laid, seen, homography, flow)


def resized(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Average a map to another shape, if it has not that shape already."""
    return values if values.shape == shape else np.ascontiguousarray(average_map(values.T, shape).T)


@kernel
def _seen(homography: Array1[f64], flow: Array3[f32], known: Array2[bool_]) -> Array2[f32]:
    """Return 1 for each cell whose centre lies on a `known` part of the query."""
    out = np.zeros((flow.shape[1] - 1, flow.shape[2] - 1), f32)
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            across = column + (1 + flow[0, row, column] + flow[0, row + 1, column + 1]) / 2
            down = row + (1 + flow[1, row, column] + flow[1, row + 1, column + 1]) / 2
            x, y, depth = project_point(homography, across, down)
            if depth > MIN_PROJECTIVE_DEPTH and 0 < x < 1 and 0 < y < 1:
                out[row, column] = known[int(y * known.shape[0]), int(x * known.shape[1])]
    return out
