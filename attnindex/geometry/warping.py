"""Sampling a grey picture through a homography and a flow, from a pyramid, which avoids aliasing."""

import math

import numpy as np

from attnindex.geometry.frozen.maps import gather_bilinear
from attnindex.geometry.frozen.pictures import reduce, shrink
from attnindex.geometry.homography import area_scale, project_point, scaling
from attnindex.jit import Array1, Array2, Array3, Out2, f32, f64, helper, i32, kernel, u8, u32, u64

OUTSIDE = f32(-1)  # The grey level of what lies beyond a picture.
MAX_LEVEL = 12


class ImagePyramid:
    """A uint8 grey picture at sizes half an octave apart, each of which is made when it is first needed."""

    def __init__(self, grey: np.ndarray) -> None:
        self.size = grey.shape[::-1]
        self._levels = {0: (grey, np.array(self.size, float))}

    def level_for(self, area: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the level for samples that each cover `area` pixels, and the picture's extent in it."""
        return self._level(min(max(round(math.log2(area + 1e-9)), 0), MAX_LEVEL))

    def view(self, pose: np.ndarray, shape: tuple[int, ...], border: int = 0) -> np.ndarray:
        """Return a quadrilateral of the picture as `shape` pixels, with a `border` of more around them.

        `pose` takes the unit square to that quadrilateral, in fractions of the picture.
        """
        rows, columns = shape
        grey, extent = self.level_for(area_scale(pose, (0.5, 0.5)) * math.prod(self.size) / (rows * columns))
        from_view = scaling((1 / columns, 1 / rows), ((0.5 - border) / columns, (0.5 - border) / rows))
        return warp(
            grey, scaling(extent, (-0.5, -0.5)) @ pose @ from_view, rows + 2 * border, columns + 2 * border
        )

    def _level(self, level: int) -> tuple[np.ndarray, np.ndarray]:
        if level not in self._levels:
            if level == 1:
                width, height = (max(round(length / math.sqrt(2)), 2) for length in self.size)
                self._levels[1] = (
                    shrink(self._levels[0][0], (width, height)),
                    np.array([width, height], float),
                )
            else:
                grey, extent = self._level(level - 2)
                # Bilinear sampling needs two pixels a side.
                self._levels[level] = (reduce(grey, 2), extent / 2) if min(grey.shape) > 2 else (grey, extent)
        return self._levels[level]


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


@kernel
def warp_mesh(grey: Array2[u8], homography: Array1[f64], flow: Array3[f32], cell: int) -> Array2[f32]:
    """Sample a picture with `cell` pixels a cell, where a flow and then a homography from cells take each."""
    return warp_by_flow(grey, homography, flow, cell, 1.0)


@helper
def warp_by_flow(source: np.ndarray, h: Array1[f64], flow: Array3[f32], cell: int, zoom: float) -> Out2[f32]:
    """As `warp_mesh`, for a map of any type, whose positions are `zoom` times those that `h` gives."""
    (height, width), rows, columns = source.shape, flow.shape[1] - 1, flow.shape[2] - 1
    length = columns * cell
    # Only the cells' corners are projected. The positions between them are interpolated.
    xs, ys = np.empty((rows + 1, length), f32), np.empty((rows + 1, length), f32)
    for row in range(rows + 1):
        x0, y0, _ = project_point(h, f64(flow[0, row, 0]), row + flow[1, row, 0])
        for column in range(1, columns + 1):
            x1, y1, _ = project_point(h, column + flow[0, row, column], row + flow[1, row, column])
            for i in range(cell):
                share, at = (i + 0.5) / cell, u64((column - 1) * cell + i)
                xs[row, at] = (x0 + (x1 - x0) * share) * zoom - 0.5
                ys[row, at] = (y0 + (y1 - y0) * share) * zoom - 0.5
            x0, y0 = x1, y1
    out, pixels, scratch = (
        np.empty((rows * cell, length), f32),
        source.ravel(),
        np.empty((2, 2 * length), f32),
    )
    right, bottom = f32(width - 1.01), f32(height - 1.01)
    starts, across, down = np.empty(length, u32), np.empty(length, f32), np.empty(length, f32)
    for y in range(len(out)):
        row, part = y // cell, f32((y % cell + 0.5) / cell)
        for x in range(length):
            u = min(max(xs[row, x] + (xs[row + 1, x] - xs[row, x]) * part, f32(0)), right)
            v = min(max(ys[row, x] + (ys[row + 1, x] - ys[row, x]) * part, f32(0)), bottom)
            starts[x], across[x], down[x] = i32(v) * width + i32(u), u - f32(i32(u)), v - f32(i32(v))
        gather_bilinear(pixels, width, starts, across, down, scratch, out[y])
    return out
