"""Sub-pixel image registration of a copy, which may be turned by right angles, mirrored and stretched."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from attnindex.duplicates.pixels import band_pass
from attnindex.duplicates.versions import Rendition
from attnindex.geometry.smoothing import soften
from attnindex.geometry.windows import Window, box_of_window, window_of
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
        image = second.image.transpose(Image.Transpose.TRANSPOSE) if self.transposed else second.image
        flips = Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM
        for scale, flip in zip(self.scale, flips, strict=True):
            image = image.transpose(flip) if scale < 0 else image
        return Rendition(image, self.box_of(second))

    def box_of(self, second: Rendition) -> Window:
        corners = np.reshape(second.box, (2, 2))[:, :: -1 if self.transposed else 1]
        return tuple(np.sort(corners * self.scale + self.shift, axis=0).ravel().tolist())

    def inverse(self) -> Self:
        """Return the map from the first picture's pixels to the second's."""
        order = slice(None, None, -1 if self.transposed else 1)
        return self._replace(scale=(1 / self.scale)[order], shift=(-self.shift / self.scale)[order])

    def snapped(self, first: tuple[int, int], second: tuple[int, int]) -> Self:
        """Return the registration that puts the overlap's edges on whole pixels of pictures of these sizes.

        Programs crop, pad and resize in that way, so this is mostly the exact one.
        """
        corners = np.array([(0, 0), second[::-1] if self.transposed else second]) * self.scale + self.shift
        ours = corners.clip(0, first)
        ours, theirs = np.rint(ours), np.rint((ours - self.shift) / self.scale)
        scale = (ours[1] - ours[0]) / (theirs[1] - theirs[0])
        return self._replace(scale=scale, shift=ours[0] - theirs[0] * scale)

    def refine(self, first: Rendition, second: Rendition) -> Self:
        """Return the registration that best aligns the two pictures' band-passed pixels, by Gauss-Newton.

        Large pictures are aligned reduced, and then at full size by a mosaic of their tiles.
        """
        estimate, moved = self, self.apply(second)
        is_large = bool(common_size(overlap(first, moved), first, moved).max() > MAX_REFINEMENT_SIDE)
        for is_reduced in [True] * GAUSS_NEWTON_STEPS + [False] * GAUSS_NEWTON_STEPS * is_large:
            moved = moved._replace(box=estimate.box_of(second))
            box = overlap(first, moved)
            size = common_size(box, first, moved)
            size = np.minimum(size, MAX_REFINEMENT_SIDE) if is_reduced else size
            if size.min() < 8:
                break
            (a, places), (b, _) = (_mosaic(each, box, size) for each in (first, moved))
            shift, stretch = _gauss_newton_step(a, b, places)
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
    tiles = zip(*(_tiles(_mosaic(each, box, size)[0]) for each in (first, second)), strict=True)
    shifts = (
        _gauss_newton_step(a, b, [np.linspace(-0.5, 0.5, n) for n in a.shape[::-1]])[0] for a, b in tiles
    )
    return float(np.median([np.hypot(*shift) for shift in shifts]))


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


def resample(
    rendition: Rendition, box: Window, size: np.ndarray, kernel: Image.Resampling = Image.Resampling.BICUBIC
) -> Image.Image:
    """Return the part of a rendition that is in `box`, at `size`."""
    x0, y0, x1, y1 = corners_in(box, rendition).clip(0, rendition.image.size).round(6).ravel().tolist()
    return rendition.image.resize((int(size[0]), int(size[1])), kernel, (x0, y0, x1, y1))


def shared_parts(registered: tuple[Rendition, Rendition], side: int) -> list[Image.Image]:
    """Return the overlap in two registered pictures, at the finest size that both have, up to `side`."""
    box = overlap(*registered)
    size = common_size(box, *registered)
    return [resample(each, box, np.rint(size * min(side / size.max(), 1))) for each in registered]


def _mosaic(rendition: Rendition, box: Window, size: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the band-passed luma in `box` at unit variance, and where its columns and rows lie.

    A filter or a blur changes that little. If `size` is large, only evenly spread tiles are taken.
    """
    spans = []
    for length in size.tolist():
        count = TILES_PER_SIDE if length > MAX_REFINEMENT_SIDE else 1
        side = min(length, MAX_REFINEMENT_SIDE // count)
        spans.append([np.arange(side) + start for start in np.linspace(0, length - side, count).astype(int)])

    def tile(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        window = np.divide((x[0], y[0], x[-1] + 1, y[-1] + 1), np.tile(size, 2))
        part = resample(rendition, box_of_window(window.tolist(), box), np.array([len(x), len(y)]))
        return band_pass(part.convert("L"), 2, 6)

    band = np.block([[tile(x, y) for x in spans[0]] for y in spans[1]])
    places = [(np.concatenate(each) + 0.5) / length - 0.5 for each, length in zip(spans, size, strict=True)]
    return band / (band.std() + 1e-6), places


def _gauss_newton_step(
    a: np.ndarray, b: np.ndarray, places: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (x, y) shift and stretch, in pixels, that bring `b` onto `a`, as in Lucas-Kanade.

    `places` has the position of each column and of each row, from -0.5 to 0.5 across the stretch.
    """
    dy, dx = np.gradient((a + b) / 2)
    x, y = (each.astype(np.float32) for each in places)
    jacobian, residuals = np.array([dx, dy, dx * x, dy * y[:, None]]).reshape(4, -1), b - a
    weighted = jacobian / (1 + 4 * soften(residuals**2, 4).ravel())  # Cauchy weights discount a watermark.
    step = np.linalg.solve(weighted @ jacobian.T + np.eye(4), weighted @ residuals.ravel()).clip(-2, 2)
    return step[:2], step[2:]
