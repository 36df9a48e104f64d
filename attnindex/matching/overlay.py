"""Laying the query over a stored detail picture, and summing what the two show in each small cell.

The homography is right for a flat thing. A curled page, a carton's other face or a building's wing lies a
few pixels off it, so the query is then bent by a smooth optical flow, found from coarse to fine as in Lucas
and Kanade, "An Iterative Image Registration Technique with an Application to Stereo Vision".
"""

import math

import numpy as np

from attnindex.geometry.frozen.maps import average_map, gather_bilinear
from attnindex.geometry.homography import MIN_PROJECTIVE_DEPTH, project_point
from attnindex.geometry.smoothing import smoothed
from attnindex.jit import Array1, Array2, Array3, Out2, Out3, f32, f64, helper, i32, kernel, u8, u16, u32, u64
from attnindex.vision.keypoints.record import UNKNOWN_COLOUR, Keypoints

CELL = 4  # Pixels of the detail picture on a cell's side.

# The planes of an overlay, with a value for each cell. The first four are bands of detail: the finest across
# and down, then two coarser octaves. Each takes three planes, for the mean products that follow.
ACROSS, DOWN, MIDDLE, COARSE = 0, 3, 6, 9
STORED, QUERY, JOINT = range(
    3
)  # The stored band times itself, the query's times itself, and the two together.
FLOW, SEEN, ATTENTION, PLANES = 12, 13, 14, 15  # Pixels of bend; 1 if the query shows it; attention in 0..1.

SHARPER = 1.1  # The pictures are compared at a size at which the query still has this many pixels for each.
DARK = 0.5  # Of the mean grey; added before a band is divided by its surroundings, so that noise stays small.
FLAT = f32(3e-5)  # The energy of a band that is no more than noise.
STIFFNESS = f32(0.01)  # Holds the flow back where there is little detail to follow.

_SAME = np.eye(3).ravel()


class Pyramid:
    """A query's grey picture at sizes half an octave apart. Each is made when it is first needed."""

    def __init__(self, query: Keypoints) -> None:
        assert query.grey is not None
        self._query, self._grey, self._levels = query, query.grey, dict[int, np.ndarray]()

    def overlay(self, detail: np.ndarray, stored: Keypoints, homography: np.ndarray) -> np.ndarray:
        """Return the `PLANES` of the cells of a `stored` image's `detail` picture."""
        query, (width, height) = self._query, stored.size
        depth = max(homography[2] @ (width / 2, height / 2, 1), MIN_PROJECTIVE_DEPTH)
        areas = width * height / detail.size * self._grey.size / (query.size[0] * query.size[1])
        # How many of the query's pixels span one of the stored picture's.
        scale = math.sqrt(abs(np.linalg.det(homography)) / depth**3 * areas) + 1e-9
        zoom = min(scale / SHARPER, 1)
        rows, columns = (max(round(length * zoom / CELL), 2) * CELL for length in detail.shape)
        if (rows, columns) != detail.shape:
            detail = average_map(detail, (columns, rows))
        grey = self._level(max(round(2 * math.log2(scale / zoom)), 0))
        to_grey = np.array([[grey.shape[1] / query.size[0]], [grey.shape[0] / query.size[1]], [1]])
        matrix = (to_grey * homography * (width / columns, height / rows, 1)).ravel()
        return _overlay(detail, grey, matrix, stored.attention, query.attention, query.colours)

    def _level(self, level: int) -> np.ndarray:
        if level not in self._levels:
            shape = tuple(max(round(length / 2 ** (level / 2)), 2) for length in self._grey.shape)
            # Transposed, `average_map` shrinks the rows first, and so copies less.
            self._levels[level] = np.ascontiguousarray(average_map(self._grey.T, shape).T)
        return self._levels[level]


@kernel
def _overlay(
    stored: Array2[f32],
    query: Array2[f32],
    homography: Array1[f64],
    stored_attention: Array2[u8],
    query_attention: Array2[u8],
    query_colours: Array2[u16],
) -> Array3[f32]:
    out = np.zeros((PLANES, stored.shape[0] // CELL, stored.shape[1] // CELL), f32)
    _mark_seen(query.shape, homography, stored_attention, query_attention, query_colours, out)
    flow = np.zeros((2, out.shape[1] + 1, out.shape[2] + 1), f32)  # At the cells' corners.
    ours, theirs = _bands(stored), _bands(_warped(query, homography, flow, CELL, 1.0))
    for octave in (2, 2, 1, 1, 0):
        cell = CELL >> octave
        bent = _warped(theirs[octave], _SAME, flow, cell, cell / CELL)
        _follow(ours[octave], bent, cell, out[SEEN], flow)

    theirs = _bands(_warped(query, homography, flow, CELL, 1.0))
    (our_x, our_y), (their_x, their_y) = _gradients(ours[0]), _gradients(theirs[0])
    _compare(our_x, their_x, CELL, out[ACROSS:])
    _compare(our_y, their_y, CELL, out[DOWN:])
    _compare(ours[1], theirs[1], CELL // 2, out[MIDDLE:])
    _compare(ours[2], theirs[2], CELL // 4, out[COARSE:])
    for y in range(out.shape[1]):
        for x in range(out.shape[2]):
            out[FLOW, y, x] = np.sqrt(flow[0, y, x] * flow[0, y, x] + flow[1, y, x] * flow[1, y, x])
    return out


@helper
def _mark_seen(
    shape: tuple[int, int],
    homography: Array1[f64],
    stored: Array2[u8],
    query: Array2[u8],
    colours: Array2[u16],
    out: Out3[f32],
) -> None:
    """Write `SEEN` and `ATTENTION`, given the thumbnails and the `shape` of the query's grey picture."""
    (_, rows, columns), (height, width) = out.shape, shape
    for row in range(rows):
        for column in range(columns):
            x, y, depth = project_point(homography, (column + 0.5) * CELL, (row + 0.5) * CELL)
            if (
                depth > MIN_PROJECTIVE_DEPTH
                and CELL / 2 < x < width - CELL / 2
                and CELL / 2 < y < height - CELL / 2
            ):
                there = int(y * query.shape[0] / height), int(x * query.shape[1] / width)
                here = (
                    int((row + 0.5) * stored.shape[0] / rows),
                    int((column + 0.5) * stored.shape[1] / columns),
                )
                out[SEEN, row, column] = colours[there] != UNKNOWN_COLOUR
                out[ATTENTION, row, column] = (f32(stored[here]) + f32(query[there])) / f32(510)


@helper
def _warped(
    source: Array2[f32], homography: Array1[f64], flow: Array3[f32], cell: int, zoom: float
) -> Out2[f32]:
    """Sample `source` with `cell` pixels a cell, where the flow, the homography and `zoom` take each one."""
    (height, width), rows, columns = source.shape, flow.shape[1] - 1, flow.shape[2] - 1
    length, step = columns * cell, 1 / cell
    # Only the cells' corners are projected. The positions between them are interpolated.
    xs, ys = np.empty((rows + 1, length), f32), np.empty((rows + 1, length), f32)
    for row in range(rows + 1):
        x0, y0, _ = project_point(homography, f64(flow[0, row, 0]), row * CELL + flow[1, row, 0])
        for column in range(1, columns + 1):
            x1, y1, _ = project_point(
                homography, column * CELL + flow[0, row, column], row * CELL + flow[1, row, column]
            )
            for i in range(cell):
                share, at = (i + 0.5) * step, u64((column - 1) * cell + i)
                xs[row, at], ys[row, at] = (
                    (x0 + (x1 - x0) * share) * zoom - 0.5,
                    (y0 + (y1 - y0) * share) * zoom - 0.5,
                )
            x0, y0 = x1, y1
    out, pixels, spare = np.empty((rows * cell, length), f32), source.ravel(), np.empty((2, 2 * length), f32)
    right, bottom = f32(width - 1.01), f32(height - 1.01)
    starts, across, down = np.empty(length, u32), np.empty(length, f32), np.empty(length, f32)
    for y in range(len(out)):
        row, part = y // cell, f32((y % cell + 0.5) / cell)
        for x in range(length):
            u = min(max(xs[row, x] + (xs[row + 1, x] - xs[row, x]) * part, f32(0)), right)
            v = min(max(ys[row, x] + (ys[row + 1, x] - ys[row, x]) * part, f32(0)), bottom)
            starts[x], across[x], down[x] = i32(v) * width + i32(u), u - f32(i32(u)), v - f32(i32(v))
        gather_bilinear(pixels, width, starts, across, down, spare, out[y])
    return out


@helper
def _bands(grey: Array2[f32]) -> tuple[Out2[f32], Out2[f32], Out2[f32]]:
    """Return three octaves of detail, each half the size of the last, with light and shade divided out."""
    total = 0.0
    for y in range(0, grey.shape[0], 2):
        for x in range(0, grey.shape[1], 2):
            total += grey[y, x]
    dark = f32(DARK * 4 * total / grey.size + 8)
    fine, half = _band(grey, dark)
    middle, quarter = _band(half, dark)
    return fine, middle, _band(quarter, dark)[0]


@helper
def _band(grey: Array2[f32], dark: f32) -> tuple[Out2[f32], Out2[f32]]:
    """Return the difference of blurs of 0.7 and 1.7 pixels over the latter, and the picture at half size."""
    near = smoothed(grey, 1)
    band, half = smoothed(smoothed(near, 1), 2), np.empty((grey.shape[0] // 2, grey.shape[1] // 2), f32)
    for y in range(grey.shape[0]):
        for x in range(grey.shape[1]):
            band[y, x] = (near[y, x] - band[y, x]) / (band[y, x] + dark)
    for y in range(half.shape[0]):
        upper, lower = near[2 * y], near[2 * y + 1]
        for x in range(half.shape[1]):
            half[y, x] = (upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1]) * f32(0.25)
    return band, half


@helper
def _gradients(values: Array2[f32]) -> tuple[Out2[f32], Out2[f32]]:
    across, down = np.zeros(values.shape, f32), np.zeros(values.shape, f32)
    for y in range(1, values.shape[0] - 1):
        for x in range(values.shape[1] - 2):
            across[y, x + 1] = (values[y, x + 2] - values[y, x]) * f32(0.5)
            down[y, x + 1] = (values[y + 1, x + 1] - values[y - 1, x + 1]) * f32(0.5)
    return across, down


@helper
def _products(a: Array2[f32], b: Array2[f32], cell: int) -> Out2[f32]:
    """Return the mean of `a * b` in each cell."""
    out, line = np.zeros((a.shape[0] // cell, a.shape[1] // cell), f32), np.empty(a.shape[1], f32)
    for row in range(len(out)):
        for x in range(len(line)):
            line[x] = 0
        for y in range(row * cell, (row + 1) * cell):
            for x in range(len(line)):
                line[x] += a[y, x] * b[y, x] * f32(1 / (cell * cell))
        for i in range(cell):
            for column in range(out.shape[1]):
                out[row, column] += line[u64(column * cell + i)]
    return out


@helper
def _compare(stored: Array2[f32], query: Array2[f32], cell: int, out: Out3[f32]) -> None:
    """Write a band's three planes, each smoothed over the neighbouring cells."""
    for plane in range(3):
        means = smoothed(
            _products(query if plane == QUERY else stored, stored if plane == STORED else query, cell), 1
        )
        for y in range(means.shape[0]):
            for x in range(means.shape[1]):
                out[plane, y, x] = means[y, x]


@helper
def _follow(stored: Array2[f32], query: Array2[f32], cell: int, seen: Array2[f32], flow: Out3[f32]) -> None:
    """Add to the flow the shift, of at most a pixel of these bands, that lays the query best on each cell."""
    (across, down), (rows, columns) = _gradients(stored), seen.shape
    energies = np.empty((3, rows, columns), f32)
    _compare(stored, query, cell, energies)
    xx, xy, yy = _products(across, across, cell), _products(across, down, cell), _products(down, down, cell)
    x_stored, y_stored = _products(across, stored, cell), _products(down, stored, cell)
    x_query, y_query = _products(across, query, cell), _products(down, query, cell)
    for y in range(rows):
        for x in range(columns):
            # Each cell counts alike whatever its contrast, and for more the better the two agree in it.
            energy = energies[STORED, y, x] + FLAT
            gain = np.sqrt(energy / (energies[QUERY, y, x] + FLAT))
            weight = seen[y, x] * max(energies[JOINT, y, x] * gain / energy + f32(0.3), f32(0)) / energy
            xx[y, x], xy[y, x], yy[y, x] = xx[y, x] * weight, xy[y, x] * weight, yy[y, x] * weight
            x_stored[y, x] = (x_stored[y, x] - gain * x_query[y, x]) * weight
            y_stored[y, x] = (y_stored[y, x] - gain * y_query[y, x]) * weight
    xx, xy, yy, pull_x, pull_y = _spread(xx), _spread(xy), _spread(yy), _spread(x_stored), _spread(y_stored)
    most = f32(CELL / cell)
    for y in range(rows + 1):
        for x in range(columns + 1):
            at = min(y, rows - 1), min(x, columns - 1)
            a, b, c = xx[at] + STIFFNESS, xy[at], yy[at] + STIFFNESS
            scale = most / (a * c - b * b)
            flow[0, y, x] += min(max((c * pull_x[at] - b * pull_y[at]) * scale, -most), most)
            flow[1, y, x] += min(max((a * pull_y[at] - b * pull_x[at]) * scale, -most), most)


@helper
def _spread(values: Array2[f32]) -> Out2[f32]:
    """Blur by about two cells. A freer flow would bend one word into another."""
    return smoothed(smoothed(smoothed(values, 1), 2), 2)
