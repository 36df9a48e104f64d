"""Dense registration: the smooth optical flow that lays one picture on another, to a part of a pixel.

The flow is found from coarse to fine, on band-pass filtered pictures, as in Lucas and Kanade, "An Iterative
Image Registration Technique with an Application to Stereo Vision". It has a vector at each corner of a grid
of cells, and is smoothed over a few cells: a freer flow would bend one word into another.
"""

import numpy as np

from attnindex.geometry.smoothing import halved, smoothed
from attnindex.geometry.warping import warp_by_flow
from attnindex.jit import Array2, Array3, Out2, Out3, f32, helper, kernel, u64

HALF_CELL = 4  # The flow is found on pictures of half the size, in which a cell has this many pixels a side.
OCTAVES = 2, 2, 1, 1, 0, 0  # The octave of each Lucas-Kanade step. Each octave is half the size of the last.
DARK_SHARE = 0.5  # This share of the mean grey is added before a band is divided by its surroundings.
NOISE_ENERGY = f32(1e-4)  # A band with less energy is no more than noise.
AGREEMENT_OFFSET = f32(0.1)  # A cell's weight is its normalised cross-correlation plus this,
AGREEMENT_POWER = 4  # to this power.
FAR_WEIGHT = f32(0.15)  # The weight of the wide window, beside the narrow one's 1.
DAMPING = f32(0.005)  # Holds the flow back where there is little detail to follow.

_IDENTITY = np.eye(3).ravel()


@kernel
def refine_flow(stored: Array2[f32], query: Array2[f32], seen: Array2[f32], flow: Array3[f32]) -> Array3[f32]:
    """Return a better flow, given both pictures at half size, with the query already warped by `flow`.

    A flow is in cells, and `seen` is 1 for the cells that the query shows.
    """
    ours, theirs, rest = _bands(stored), _bands(query), np.zeros(flow.shape, f32)
    for step in range(len(OCTAVES)):
        octave = OCTAVES[step]
        cell = HALF_CELL >> octave
        bent = warp_by_flow(theirs[octave], _IDENTITY, rest, cell, float(cell)) if step else theirs[octave]
        lucas_kanade_step(ours[octave], bent, cell, seen, rest)
    _, rows, columns = flow.shape
    out = np.empty(flow.shape, f32)
    for y in range(rows):  # The first flow is applied where the rest leads, to first order.
        above, below = max(y - 1, 0), min(y + 1, rows - 1)
        for x in range(columns):
            left, right = max(x - 1, 0), min(x + 1, columns - 1)
            for axis in range(2):
                across = (flow[axis, y, right] - flow[axis, y, left]) / f32(right - left)
                down = (flow[axis, below, x] - flow[axis, above, x]) / f32(below - above)
                moved = across * rest[0, y, x] + down * rest[1, y, x]
                out[axis, y, x] = flow[axis, y, x] + rest[axis, y, x] + moved
    return out


@helper
def _bands(grey: Array2[f32]) -> tuple[Out2[f32], Out2[f32], Out2[f32]]:
    """Return three octaves of detail, each half the size of the last, with light and shade divided out."""
    total = 0.0
    for y in range(0, grey.shape[0], 2):
        for x in range(0, grey.shape[1], 2):
            total += grey[y, x]
    dark = f32(DARK_SHARE * 4 * total / grey.size + 8)
    fine, half = _band(grey, dark)
    middle, quarter = _band(half, dark)
    return fine, middle, _band(quarter, dark)[0]


@helper
def _band(grey: Array2[f32], dark: f32) -> tuple[Out2[f32], Out2[f32]]:
    """Return the difference of blurs of 0.7 and 1.7 pixels over the wider, and the picture at half size."""
    near = smoothed(grey, 1)
    band = smoothed(smoothed(near, 1), 2)
    for y in range(grey.shape[0]):
        for x in range(grey.shape[1]):
            band[y, x] = (near[y, x] - band[y, x]) / (band[y, x] + dark)
    return band, halved(near)


@helper
def _gradients(values: Array2[f32]) -> tuple[Out2[f32], Out2[f32]]:
    across, down = np.zeros(values.shape, f32), np.zeros(values.shape, f32)
    for y in range(1, values.shape[0] - 1):
        for x in range(values.shape[1] - 2):
            across[y, x + 1] = (values[y, x + 2] - values[y, x]) * f32(0.5)
            down[y, x + 1] = (values[y + 1, x + 1] - values[y - 1, x + 1]) * f32(0.5)
    return across, down


@helper
def mean_products(a: Array2[f32], b: Array2[f32], cell: int) -> Out2[f32]:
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
def lucas_kanade_step(
    stored: Array2[f32], query: Array2[f32], cell: int, seen: Array2[f32], flow: Out3[f32]
) -> None:
    """Solve for the flow anew, given a band of each picture. The query's is warped by the present flow."""
    (across, down), (rows, columns) = _gradients(stored), seen.shape
    ours, theirs = _window_mean(stored, stored, cell), _window_mean(query, query, cell)
    joint = _window_mean(stored, query, cell)
    # Each cell's normal equations: the structure tensor, and the right side.
    xx, xy, yy = (
        mean_products(across, across, cell),
        mean_products(across, down, cell),
        mean_products(down, down, cell),
    )
    u, v = mean_products(across, stored, cell), mean_products(down, stored, cell)
    x_query, y_query = mean_products(across, query, cell), mean_products(down, query, cell)
    for y in range(rows):
        for x in range(columns):
            energy = ours[y, x] + NOISE_ENERGY
            gain = np.sqrt(energy / (theirs[y, x] + NOISE_ENERGY))
            # A cell counts alike whatever its contrast, and hardly at all where the pictures differ.
            agreement = max(joint[y, x] * gain / energy + AGREEMENT_OFFSET, f32(0))
            weight = seen[y, x] * agreement**AGREEMENT_POWER / energy
            a, b, c = xx[y, x] * weight, xy[y, x] * weight, yy[y, x] * weight
            now_x, now_y = (
                (flow[0, y, x] + flow[0, y + 1, x + 1]) / 2,
                (flow[1, y, x] + flow[1, y + 1, x + 1]) / 2,
            )
            weight *= f32(1 / cell)
            u[y, x] = (u[y, x] - gain * x_query[y, x]) * weight + a * now_x + b * now_y
            v[y, x] = (v[y, x] - gain * y_query[y, x]) * weight + b * now_x + c * now_y
            xx[y, x], xy[y, x], yy[y, x] = a, b, c
    xx, xy, yy, u, v = _at_corners(xx), _at_corners(xy), _at_corners(yy), _at_corners(u), _at_corners(v)
    for y in range(rows + 1):
        for x in range(columns + 1):
            a, b, c = xx[y, x] + DAMPING, xy[y, x], yy[y, x] + DAMPING
            flow[0, y, x] = (c * u[y, x] - b * v[y, x]) / (a * c - b * b)
            flow[1, y, x] = (a * v[y, x] - b * u[y, x]) / (a * c - b * b)


@helper
def _window_mean(a: Array2[f32], b: Array2[f32], cell: int) -> Out2[f32]:
    return smoothed(mean_products(a, b, cell), 1)


@helper
def _at_corners(values: Array2[f32]) -> Out2[f32]:
    """Sum cells about each corner: those nearby, and faintly those far off, which fill in plain areas."""
    near, (rows, columns) = smoothed(values, 1), values.shape
    far, out = smoothed(smoothed(near, 2), 4), np.empty((rows + 1, columns + 1), f32)
    for y in range(rows):
        for x in range(columns):
            near[y, x] += FAR_WEIGHT * far[y, x]
    for y in range(rows + 1):
        above, below = near[max(y - 1, 0)], near[min(y, rows - 1)]
        for x in range(columns + 1):
            left, right = max(x - 1, 0), min(x, columns - 1)
            out[y, x] = (above[left] + above[right] + below[left] + below[right]) * f32(0.25)
    return out
