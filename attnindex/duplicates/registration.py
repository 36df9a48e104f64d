"""Laying a copy on its original, to a small part of a pixel. It may be turned, mirrored and stretched."""

import math
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from attnindex.duplicates.versions import View
from attnindex.geometry.smoothing import soften
from attnindex.geometry.windows import Window, window_of
from attnindex.matching.verdict import Verdict

OUTLIER = 3.0  # Times the median error; matches that are farther off are left out of the second fit.
MOST_ERROR = 1.3  # Pixels of the keypoints, for the median inlier. Another shot has perspective and parallax.
ASKEW = 0.012  # A picture whose sides slope more than this against the other's was held by hand.
REFINEMENTS, REFINED_SIDE = 2, 1024  # Steps of Gauss and Newton, on at most this many pixels a side.
TILES = 4  # Along each side: the parts whose own shifts show a warp.


class Registration(NamedTuple):
    """Takes the second picture's full-size (x, y), swapped if `transposed`, to `scale * (x, y) + shift`."""

    transposed: bool
    scale: np.ndarray
    shift: np.ndarray

    @classmethod
    def of(cls, verdict: Verdict, sizes: tuple[tuple[int, int], tuple[int, int]]) -> Self | None:
        """Fit the inliers of a verdict whose query is the first picture; None if they lie as no copy's do."""
        sides = zip((verdict.query, verdict.stored), verdict.inliers.T, sizes, strict=True)
        first, second = (found.in_image(found.positions[rows], size) for found, rows, size in sides)
        rows, kept = np.column_stack([second, np.ones(len(second))]), np.ones(len(second), bool)
        for _ in range(2):
            matrix = np.linalg.lstsq(rows[kept], first[kept])[0]
            errors = np.linalg.norm(rows @ matrix - first, axis=1)
            kept = errors <= OUTLIER * np.median(errors) + 1e-6
        transposed = bool(abs(matrix[0, 1] * matrix[1, 0]) > abs(matrix[0, 0] * matrix[1, 1]))
        linear, second = (matrix[1::-1], second[:, ::-1]) if transposed else (matrix[:2], second)
        scale = linear.diagonal().copy()
        pixel = max(_pixel(verdict, 0, sizes[0]), math.sqrt(abs(scale.prod())) * _pixel(verdict, 1, sizes[1]))
        is_askew = (abs(linear[::-1].diagonal()) >= ASKEW * abs(scale)).any()
        if is_askew or np.median(errors) > MOST_ERROR * pixel:
            return None
        return cls(transposed, scale, (first - second * scale)[kept].mean(axis=0))

    def apply(self, view: View) -> View:
        """Return a view of the second picture turned as the first is, with its box in the first's pixels."""
        image, corners = view.image, np.reshape(view.box, (2, 2))
        if self.transposed:
            image, corners = image.transpose(Image.Transpose.TRANSPOSE), corners[:, ::-1]
        flips = Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM
        for scale, flip in zip(self.scale, flips, strict=True):
            image = image.transpose(flip) if scale < 0 else image
        return View(image, tuple(np.sort(corners * self.scale + self.shift, axis=0).ravel().tolist()))

    def refined(self, first: View, second: View) -> Self:
        """Return the registration under which the two views' edges lie best on each other."""
        first, second = (view._replace(image=view.image.convert("L")) for view in (first, second))
        found = self
        for _ in range(REFINEMENTS):
            laid = found.apply(second)
            box = overlap(first, laid)
            size = np.minimum(grid(box, first, laid), REFINED_SIDE)
            if size.min() < 8:
                break
            a, b = (_edges(sampled(view, box, size)) for view in (first, laid))
            extent, centre = np.subtract(box[2:], box[:2]), np.add(box[2:], box[:2]) / 2
            shift, stretch = _step(a, b)
            growth = 1 + stretch / size
            found = found._replace(
                scale=found.scale * growth,
                shift=centre + (found.shift - centre) * growth + shift * extent / size,
            )
        return found


def overlap(first: View, second: View) -> Window:
    """Return the box that both views show. It is empty if they share nothing."""
    (x0, y0), (x1, y1) = np.maximum(first.box[:2], second.box[:2]), np.minimum(first.box[2:], second.box[2:])
    return x0, y0, max(x1, x0), max(y1, y0)


def warp(first: View, second: View) -> float:
    """Return by how many pixels the typical part of two registered views still lies apart."""
    box = overlap(first, second)
    size = np.minimum(grid(box, first, second), REFINED_SIDE)
    tiles = (_tiles(_edges(sampled(view, box, size).convert("L"))) for view in (first, second))
    return float(np.median([np.hypot(*_step(a, b)[0]) for a, b in zip(*tiles, strict=True)]))


def _tiles(values: np.ndarray) -> list[np.ndarray]:
    return [tile for row in np.array_split(values, TILES) for tile in np.array_split(row, TILES, axis=1)]


def corners_in(box: Window, view: View) -> np.ndarray:
    """Return a box's first and last corner in a view's pixels."""
    return np.reshape(window_of(box, view.box), (2, 2)) * view.image.size


def pixels_in(box: Window, view: View) -> np.ndarray:
    """Return how many of a view's pixels span a box, across and down."""
    return np.subtract(box[2:], box[:2]) / np.subtract(view.box[2:], view.box[:2]) * view.image.size


def grid(box: Window, *views: View) -> np.ndarray:
    """Return the size at which the coarsest of the views shows a box, along each side."""
    return np.rint(np.min([pixels_in(box, view) for view in views], axis=0)).astype(int)


def sampled(view: View, box: Window, size: np.ndarray) -> Image.Image:
    """Return the part of a view that is in `box`, at `size`."""
    x0, y0, x1, y1 = corners_in(box, view).clip(0, view.image.size).ravel().tolist()
    return view.image.resize((int(size[0]), int(size[1])), Image.Resampling.BICUBIC, (x0, y0, x1, y1))


def _edges(image: Image.Image) -> np.ndarray:
    """Return a band of detail of unit strength, which a filter or a blur changes little."""
    near = soften(np.asarray(image, np.float32), 2)
    band = near - soften(near, 6)
    return band / (band.std() + 1e-6)


def _step(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return by how many pixels `b` must move, and must grow, to lie on `a`: across and down."""
    down, across = np.gradient((a + b) / 2)
    y, x = (np.linspace(-0.5, 0.5, length, dtype=np.float32) for length in a.shape)
    slopes, errors = np.array([across, down, across * x, down * y[:, None]]).reshape(4, -1), (b - a).ravel()
    weighted = slopes / (1 + 4 * soften((b - a) ** 2, 4).ravel())  # A watermark gets little say.
    step = np.linalg.solve(weighted @ slopes.T + np.eye(4), weighted @ errors).clip(-2, 2)
    return step[:2], step[2:]


def _pixel(verdict: Verdict, side: int, size: tuple[int, int]) -> float:
    """Return the full-size pixels in one of those in which the query's or the stored keypoints were found."""
    keypoints = (verdict.query, verdict.stored)[side]
    return (keypoints.window[3] - keypoints.window[1]) * size[1] / keypoints.size[1]
