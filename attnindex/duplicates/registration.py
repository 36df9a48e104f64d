"""Sub-pixel image registration of a copy, which may be turned by right angles, mirrored and stretched."""

import math
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from attnindex.duplicates.pixels import band_pass
from attnindex.duplicates.versions import Rendition
from attnindex.geometry.smoothing import soften
from attnindex.geometry.windows import Window, window_of
from attnindex.matching.verdict import Verdict

MAX_ERROR_TO_MEDIAN = 3.0  # The second fit leaves out matches with more than this times the median error.
MAX_MEDIAN_ERROR = 1.3  # In the keypoints' pixels. Another shot errs more, by its perspective and parallax.
MAX_SLOPE = 0.012  # A picture whose axes slope more than this against the other's was taken by hand.
GAUSS_NEWTON_STEPS = 2  # The fit to the keypoints is close, so few steps are needed.
MAX_REFINEMENT_SIDE = 1024  # Larger pictures are reduced to this many pixels a side, which bounds the time.
TILES_PER_SIDE = 4  # Residual distortion is measured as the shifts of a grid of tiles.


class Registration(NamedTuple):
    """An axis-aligned affine map from the second picture's full-size pixels to the first's.

    It takes (x, y), swapped if `transposed`, to `scale * (x, y) + shift`. A negative scale mirrors.
    """

    transposed: bool
    scale: np.ndarray
    shift: np.ndarray

    @classmethod
    def fit(cls, verdict: Verdict, sizes: tuple[tuple[int, int], tuple[int, int]]) -> Self | None:
        """Fit the inliers of a verdict whose query is the first picture, by least squares.

        Returns None if they show rotation, shear or perspective, which a copy does not have.
        """
        sides = zip((verdict.query, verdict.stored), verdict.inliers.T, sizes, strict=True)
        first, second = (found.in_image(found.positions[rows], size) for found, rows, size in sides)
        design, kept = np.column_stack([second, np.ones(len(second))]), np.ones(len(second), bool)
        for _ in range(2):
            affine = np.linalg.lstsq(design[kept], first[kept])[0]
            errors = np.linalg.norm(design @ affine - first, axis=1)
            kept = errors <= MAX_ERROR_TO_MEDIAN * np.median(errors) + 1e-6
        transposed = bool(abs(affine[0, 1] * affine[1, 0]) > abs(affine[0, 0] * affine[1, 1]))
        linear, second = (affine[1::-1], second[:, ::-1]) if transposed else (affine[:2], second)
        scale = linear.diagonal().copy()
        # Keypoints are found in a reduced picture. These are the sizes of its pixels, in full-size pixels.
        first_pixel, second_pixel = (
            (found.window[3] - found.window[1]) * size[1] / found.size[1]
            for found, size in zip((verdict.query, verdict.stored), sizes, strict=True)
        )
        max_error = MAX_MEDIAN_ERROR * max(first_pixel, math.sqrt(abs(scale.prod())) * second_pixel)
        is_askew = (abs(linear[::-1].diagonal()) >= MAX_SLOPE * abs(scale)).any()
        if is_askew or np.median(errors) > max_error:
            return None
        return cls(transposed, scale, shift=(first - second * scale)[kept].mean(axis=0))

    def apply(self, second: Rendition) -> Rendition:
        """Return the second picture oriented as the first is, with its box in the first's pixels."""
        image, corners = second.image, np.reshape(second.box, (2, 2))
        if self.transposed:
            image, corners = image.transpose(Image.Transpose.TRANSPOSE), corners[:, ::-1]
        flips = Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM
        for scale, flip in zip(self.scale, flips, strict=True):
            image = image.transpose(flip) if scale < 0 else image
        return Rendition(image, tuple(np.sort(corners * self.scale + self.shift, axis=0).ravel().tolist()))

    def refine(self, first: Rendition, second: Rendition) -> Self:
        """Return the registration that best aligns the two pictures' band-passed pixels, by Gauss-Newton."""
        first, second = (each._replace(image=each.image.convert("L")) for each in (first, second))
        estimate = self
        for _ in range(GAUSS_NEWTON_STEPS):
            moved = estimate.apply(second)
            box = overlap(first, moved)
            size = np.minimum(common_size(box, first, moved), MAX_REFINEMENT_SIDE)
            if size.min() < 8:
                break
            shift, stretch = _gauss_newton_step(_detail(first, box, size), _detail(moved, box, size))
            extent, centre = np.subtract(box[2:], box[:2]), np.add(box[2:], box[:2]) / 2
            growth = 1 + stretch / size
            estimate = estimate._replace(
                scale=estimate.scale * growth,
                shift=centre + (estimate.shift - centre) * growth + shift * extent / size,
            )
        return estimate


def overlap(first: Rendition, second: Rendition) -> Window:
    """Return the box that two registered pictures both show. It is empty if they share nothing."""
    (x0, y0), (x1, y1) = np.maximum(first.box[:2], second.box[:2]), np.minimum(first.box[2:], second.box[2:])
    return x0, y0, max(x1, x0), max(y1, y0)


def residual_distortion(first: Rendition, second: Rendition) -> float:
    """Return the median shift, in pixels, that remains between the tiles of two registered pictures."""
    box = overlap(first, second)
    size = np.minimum(common_size(box, first, second), MAX_REFINEMENT_SIDE)
    tiles = zip(_tiles(_detail(first, box, size)), _tiles(_detail(second, box, size)), strict=True)
    return float(np.median([np.hypot(*_gauss_newton_step(a, b)[0]) for a, b in tiles]))


def _tiles(values: np.ndarray) -> list[np.ndarray]:
    return [
        tile
        for row in np.array_split(values, TILES_PER_SIDE)
        for tile in np.array_split(row, TILES_PER_SIDE, axis=1)
    ]


def corners_in(box: Window, rendition: Rendition) -> np.ndarray:
    """Return a box's top left and bottom right corners in a rendition's own pixels."""
    return np.reshape(window_of(box, rendition.box), (2, 2)) * rendition.image.size


def size_in(box: Window, rendition: Rendition) -> np.ndarray:
    """Return a box's width and height in a rendition's own pixels."""
    return (
        np.subtract(box[2:], box[:2])
        / np.subtract(rendition.box[2:], rendition.box[:2])
        * rendition.image.size
    )


def common_size(box: Window, *renditions: Rendition) -> np.ndarray:
    """Return the largest width and height at which a box can be sampled without enlarging any rendition."""
    return np.rint(np.min([size_in(box, each) for each in renditions], axis=0)).astype(int)


def resample(rendition: Rendition, box: Window, size: np.ndarray) -> Image.Image:
    """Return the part of a rendition that is in `box`, at `size`."""
    x0, y0, x1, y1 = corners_in(box, rendition).clip(0, rendition.image.size).ravel().tolist()
    return rendition.image.resize((int(size[0]), int(size[1])), Image.Resampling.BICUBIC, (x0, y0, x1, y1))


def _detail(rendition: Rendition, box: Window, size: np.ndarray) -> np.ndarray:
    """Return the band-passed luma in `box`, at unit variance. A filter or a blur changes it little."""
    band = band_pass(resample(rendition, box, size).convert("L"), 2, 6)
    return band / (band.std() + 1e-6)


def _gauss_newton_step(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (x, y) shift and stretch, in pixels, that bring `b` onto `a`, as in Lucas-Kanade."""
    dy, dx = np.gradient((a + b) / 2)
    y, x = (np.linspace(-0.5, 0.5, length, dtype=np.float32) for length in a.shape)
    jacobian, residuals = np.array([dx, dy, dx * x, dy * y[:, None]]).reshape(4, -1), b - a
    weighted = jacobian / (1 + 4 * soften(residuals**2, 4).ravel())  # Cauchy weights discount a watermark.
    step = np.linalg.solve(weighted @ jacobian.T + np.eye(4), weighted @ residuals.ravel()).clip(-2, 2)
    return step[:2], step[2:]
