"""Homographies: 3 x 3 matrices that map one view of a plane to another.

They are scaled so that the third coordinate of a mapped point, its projective depth, is about 1 on the
object. It falls to 0 at the plane's horizon.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from attnindex.jit import Array1, f64, helper

Outline = tuple[tuple[float, float], ...]

MIN_PROJECTIVE_DEPTH = 0.2  # A point of less depth is so near the horizon that its position is unreliable.
_HORIZON = 1e-6  # Stands in for the depth of a point behind the camera, which has no image.


def corners_of(box: Sequence[float]) -> Outline:
    """Return the outline of a box, clockwise from its top left."""
    x0, y0, x1, y1 = box
    return (x0, y0), (x1, y0), (x1, y1), (x0, y1)


UNIT_CORNERS = np.array(corners_of((0, 0, 1, 1)), float)


def depths(homography: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Return the projective depth of each (x, y)."""
    return np.asarray(points @ homography[2, :2] + homography[2, 2])


def project(homography: np.ndarray, points: ArrayLike, min_depth: float = _HORIZON) -> np.ndarray:
    """Return where a homography takes rows of (x, y). Depths are raised to at least `min_depth`."""
    mapped = points @ homography[:, :2].T + homography[:, 2]
    return mapped[:, :2] / mapped[:, 2:].clip(min_depth)


@helper
def project_point(h: Array1[f64], x: float, y: float) -> tuple[float, float, float]:
    """As `project`, in a kernel, for a flattened homography and one point. Also returns its depth."""
    depth = max(h[6] * x + h[7] * y + h[8], _HORIZON)
    return (h[0] * x + h[1] * y + h[2]) / depth, (h[3] * x + h[4] * y + h[5]) / depth, depth


def area_scale(homography: np.ndarray, point: ArrayLike) -> float:
    """Return the factor by which a homography enlarges areas around a point."""
    return float(abs(np.linalg.det(homography)) / max(float(depths(homography, point)), _HORIZON) ** 3)


def scaling(size: Sequence[float] | np.ndarray, start: Sequence[float] | np.ndarray = (0, 0)) -> np.ndarray:
    """Return the homography that takes the unit square to the rectangle of this `size` at `start`."""
    return np.array([[size[0], 0, start[0]], [0, size[1], start[1]], [0, 0, 1.0]])


def square_to(box: Sequence[float]) -> np.ndarray:
    """Return the homography that takes the unit square to a box."""
    return scaling(np.subtract(box[2:], box[:2]), box[:2])
