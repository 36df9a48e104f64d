"""Normalised cross-correlation of two views cell by cell, and the change of pose that would raise it.

Each cell has its own brightness and contrast taken out, as in Evangelidis and Psarakis, "Parametric Image
Alignment Using Enhanced Correlation Coefficient Maximization". A cell on a plain edge says how the edge has
moved and nothing more, so objects with no corners are followed too.
"""

import numpy as np

from attnindex.jit import Array2, Array3, Out2, Out3, f32, f64, helper, kernel

CELL_SIDE = 8  # Pixels on a cell's side.
NOISE_ENERGY = f32(
    2.5**2 * CELL_SIDE * CELL_SIDE
)  # The sum of squares that a camera's noise gives a blank cell.

# The planes that `ecc_step` writes for each reference.
CORRELATION = 0
CONTRAST = 1  # The reference's contrast in the cell, in 0..1.

# The eight small changes of a pose, as matrices: translations, scale, rotation, shears and perspective.
MOTIONS = np.zeros((8, 3, 3))
MOTIONS[0, 0, 2] = MOTIONS[1, 1, 2] = MOTIONS[6, 2, 0] = MOTIONS[7, 2, 1] = 1
MOTIONS[2:6, :2, :2] = [[1, 0], [0, 1]], [[0, -1], [1, 0]], [[1, 0], [0, -1]], [[0, 1], [1, 0]]


@helper
def _subtract_mean(values: Out2[f32], row: int) -> f32:
    """Take the mean off a row, and return its sum of squares."""
    mean = f32(0)
    for i in range(CELL_SIDE * CELL_SIDE):
        mean += values[row, i]
    for i in range(CELL_SIDE * CELL_SIDE):
        values[row, i] -= mean * f32(1 / (CELL_SIDE * CELL_SIDE))
    return _dot(values, row, row)


@helper
def _dot(values: Array2[f32], first: int, second: int) -> f32:
    """Multiply two rows. Four sums run side by side, which is quick without reordering."""
    a = b = c = d = f32(0)
    for i in range(0, CELL_SIDE * CELL_SIDE, 4):
        a, b = a + values[first, i] * values[second, i], b + values[first, i + 1] * values[second, i + 1]
        c, d = (
            c + values[first, i + 2] * values[second, i + 2],
            d + values[first, i + 3] * values[second, i + 3],
        )
    return (a + b) + (c + d)


# The rows of one cell's values.
_VIEW = 0
_ACROSS = 1  # The view's horizontal gradient.
_DOWN = 2  # Its vertical gradient.
_REFERENCE = 3


@kernel
def ecc_step(
    view: Array2[f32], references: Array3[f32], weights: Array2[f32], found: Out3[f32]
) -> Array2[f64]:
    """Compare a view, which has a border of one pixel, with each of the references.

    `found` gets two planes for each reference: `CORRELATION` and `CONTRAST`, both 0 where the view is
    outside its picture. Returns the normal equations of `MOTIONS`, with their right side as a ninth column.
    Motions are in units of half the view's mean side, about its centre.
    """
    rows, columns = weights.shape
    normal, cell, moves = np.zeros((8, 9)), np.empty((4, CELL_SIDE * CELL_SIDE), f32), np.empty((2, 8))
    unit = CELL_SIDE * np.sqrt(rows * columns) / 2
    for row in range(rows):
        for column in range(columns):
            top, left, darkest = row * CELL_SIDE, column * CELL_SIDE, f32(0)
            for y in range(CELL_SIDE):
                above, line, below = view[top + y, left:], view[top + y + 1, left:], view[top + y + 2, left:]
                darkest = min(
                    darkest, min(min(line[0], line[CELL_SIDE + 1]), min(above[1], below[CELL_SIDE]))
                )
                for x in range(CELL_SIDE):
                    cell[_VIEW, y * CELL_SIDE + x] = line[x + 1]
                    cell[_ACROSS, y * CELL_SIDE + x] = (line[x + 2] - line[x]) * f32(0.5)
                    cell[_DOWN, y * CELL_SIDE + x] = (below[x + 1] - above[x + 1]) * f32(0.5)
            for plane in range(len(found)):
                found[plane, row, column] = 0
            if darkest < 0:
                continue
            energy = _subtract_mean(cell, _VIEW) + f32(1)
            xx, yy = _subtract_mean(cell, _ACROSS), _subtract_mean(cell, _DOWN)
            x_view, y_view = _dot(cell, _ACROSS, _VIEW), _dot(cell, _DOWN, _VIEW)
            total = pull_x = pull_y = 0.0
            for at in range(len(references)):
                for y in range(CELL_SIDE):
                    for x in range(CELL_SIDE):
                        cell[_REFERENCE, y * CELL_SIDE + x] = references[at, top + y, left + x]
                own = _subtract_mean(cell, _REFERENCE)
                scale, joint = (
                    1 / np.sqrt((energy + NOISE_ENERGY) * (own + NOISE_ENERGY)),
                    _dot(cell, _VIEW, _REFERENCE),
                )
                alike = joint * scale
                found[2 * at + CORRELATION, row, column] = alike
                found[2 * at + CONTRAST, row, column] = own / (own + 4 * NOISE_ENERGY)
                # A cell counts by the inverse of what is left of the difference, and not at all if unlike.
                weight = weights[row, column] * max(alike, 0.0) ** 2 / (1.1 - alike)
                total += weight / (energy + NOISE_ENERGY)
                pull_x += weight * scale * (_dot(cell, _ACROSS, _REFERENCE) - x_view * joint / energy)
                pull_y += weight * scale * (_dot(cell, _DOWN, _REFERENCE) - y_view * joint / energy)
            # What a change of contrast could explain is taken out of the gradients.
            a, c = xx - x_view * x_view / energy, yy - y_view * y_view / energy
            b = _dot(cell, _ACROSS, _DOWN) - x_view * y_view / energy
            _jacobian(
                (column + 0.5 - columns / 2) * CELL_SIDE / unit,
                (row + 0.5 - rows / 2) * CELL_SIDE / unit,
                moves,
            )
            for i in range(8):
                dx, dy = moves[0, i] * unit, moves[1, i] * unit
                ax, ay = (a * dx + b * dy) * total * unit, (b * dx + c * dy) * total * unit
                for j in range(8):
                    normal[i, j] += ax * moves[0, j] + ay * moves[1, j]
                normal[i, 8] += dx * pull_x + dy * pull_y
    return normal


@helper
def _jacobian(x: float, y: float, out: Out2[f64]) -> None:
    """Write how far each of the `MOTIONS` moves a point, across and down."""
    for i in range(8):
        m = MOTIONS[i]
        depth = m[2, 0] * x + m[2, 1] * y
        out[0, i] = m[0, 0] * x + m[0, 1] * y + m[0, 2] - x * depth
        out[1, i] = m[1, 0] * x + m[1, 1] * y + m[1, 2] - y * depth


@kernel
def best_shift(view: Array2[f32], reference: Array2[f32]) -> tuple[int, int]:
    """Return the (x, y), from the centre of a larger view, of a reference's highest cross-correlation."""
    (height, width), best, at_x, at_y = reference.shape, -2.0, 0, 0
    down, across = view.shape[0] - height + 1, view.shape[1] - width + 1
    flat, mean, spread = reference.ravel(), 0.0, 1.0
    for i in range(len(flat)):
        mean += float(flat[i]) / len(flat)
    for i in range(len(flat)):
        spread += (float(flat[i]) - mean) ** 2
    for y in range(down):
        sums, squares, joint = np.zeros(across, f32), np.zeros(across, f32), np.zeros(across, f32)
        for j in range(height):
            for i in range(width):
                line, wanted = view[y + j, i:], f32(reference[j, i] - mean)
                for x in range(across):
                    value = line[x] - f32(mean)
                    sums[x], squares[x] = sums[x] + value, squares[x] + value * value
                    joint[x] += value * wanted
        for x in range(across):
            variance = max(squares[x] - sums[x] * sums[x] / reference.size, 0.0) + reference.size
            # Of two like places, as in a row of equal things, the nearer wins.
            far = np.sqrt((x / across - 0.5) ** 2 + (y / down - 0.5) ** 2)
            alike = joint[x] / np.sqrt(variance * spread) - 0.2 * far
            if alike > best:
                best, at_x, at_y = alike, x - across // 2, y - down // 2
    return at_x, at_y
