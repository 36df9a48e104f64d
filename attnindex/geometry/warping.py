"""Sampling a grey picture through a homography, from the level of its pyramid that avoids aliasing."""

import math

import numpy as np

from attnindex.geometry.frozen.pictures import reduce
from attnindex.geometry.homography import area_scale, scaling
from attnindex.jit import Array2, f32, f64, kernel, u8, u64

OUTSIDE = f32(-1)  # The grey level of what lies beyond a picture.
MAX_LEVEL = 6


class ImagePyramid:
    """A uint8 grey picture and its halvings, each of which is made when it is first needed."""

    def __init__(self, grey: np.ndarray) -> None:
        self._levels, self.size = [grey], grey.shape[::-1]

    def view(self, pose: np.ndarray, shape: tuple[int, ...], border: int = 0) -> np.ndarray:
        """Return a quadrilateral of the picture as `shape` pixels, with a `border` of more around them.

        `pose` takes the unit square to that quadrilateral, in fractions of the picture.
        """
        rows, columns = shape
        area = area_scale(pose, (0.5, 0.5)) * self._levels[0].size / (rows * columns)
        level = min(max(round(math.log2(area + 1e-9) / 2), 0), MAX_LEVEL)
        while len(self._levels) <= level:
            self._levels.append(reduce(self._levels[-1], 2))
        from_view = scaling((1 / columns, 1 / rows), ((0.5 - border) / columns, (0.5 - border) / rows))
        to_level = scaling(np.divide(self.size, 2**level), (-0.5, -0.5))
        return warp(self._levels[level], to_level @ pose @ from_view, rows + 2 * border, columns + 2 * border)


@kernel
def warp(grey: Array2[u8], homography: Array2[f64], rows: int, columns: int) -> Array2[f32]:
    """Sample a picture bilinearly, given the homography from the result's pixels to its own."""
    (height, width), h = grey.shape, homography.ravel()
    out, flat = np.empty((rows, columns), f32), grey.ravel()
    xs, ys, right, bottom = np.empty(columns, f32), np.empty(columns, f32), f32(width - 1), f32(height - 1)
    for row in range(rows):
        x0, y0, depth0 = f32(h[1] * row + h[2]), f32(h[4] * row + h[5]), f32(h[7] * row + h[8])
        for i in range(columns):
            near = f32(1) / max(f32(h[6]) * f32(i) + depth0, f32(1e-6))
            xs[i], ys[i] = (f32(h[0]) * f32(i) + x0) * near, (f32(h[3]) * f32(i) + y0) * near
        for i in range(columns):
            if not (-2 < xs[i] < right + 2 and -2 < ys[i] < bottom + 2):
                out[row, i] = OUTSIDE
                continue
            x, y = min(max(xs[i], f32(0)), right), min(max(ys[i], f32(0)), bottom)
            left, top = np.int32(x), np.int32(y)
            at = u64(top * width + left)
            beside, below = u64(left < width - 1), u64(width * (top < height - 1))
            a, b = f32(flat[at]), f32(flat[at + beside])
            c, d = f32(flat[at + below]), f32(flat[at + below + beside])
            upper, lower = a + (b - a) * (x - f32(left)), c + (d - c) * (x - f32(left))
            out[row, i] = upper + (lower - upper) * (y - f32(top))
    return out
