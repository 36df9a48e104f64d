"""Photometric verification on thumbnails: how well two aligned pictures agree in colour where attended.

Keypoints alone align a shared background as readily as an object, and one flavour of a product with another.
In both cases the thumbnails differ just where attention lies.
"""

import numpy as np

from attnindex.geometry.homography import MIN_PROJECTIVE_DEPTH, project_point
from attnindex.jit import Array1, Array2, Out1, Out2, f32, f64, helper, i32, i64, kernel, u64
from attnindex.matching import packed
from attnindex.matching.alignment import ALIGNMENT, HOMOGRAPHY, IN_QUERY, IN_STORED, RECORD
from attnindex.matching.packed import SIZE, X, Y
from attnindex.vision.keypoints.record import (
    HEADER_COLUMNS,
    HEADER_HEIGHT,
    HEADER_ROWS,
    HEADER_WIDTH,
    UNKNOWN_COLOUR,
)

# The columns that `compare_thumbnails` returns. Errors are mean differences of natural logarithms.
QUERY_ATTENTION = 0  # The inliers' attention in the query, relative to that of its average keypoint.
STORED_ATTENTION = 1  # The same in the stored picture.
HUE_ERROR = 2  # The error in colour, where either picture is attended.
ATTENDED_ERROR = 3  # The error in colour and lightness there.
INLIER_ERROR = 4  # The error in colour and lightness around the inliers.
COVERAGE = 5  # The share of the stored keypoints in view that have an inlier nearby.
CORRELATION = 6  # The normalised cross-correlation of lightness, over all that both pictures show.
HUE_CORRELATION = 7  # The same for colour.
OVERALL_ERROR = 8  # The error in colour and lightness, over all that both show.
STORED_SHARE = 9  # The share of the stored picture that the query shows too.
QUERY_SHARE = 10  # The share of the query that the stored picture shows too.
INLIER_BOX = 11  # Four columns: the box of the attended inliers in the stored picture.
NUM_MEASURES = 15

INLIER_RADIUS = 3.0  # An inlier vouches for what lies within this many times its scale.
SHADOW_OFFSET = 0.35  # This share of the mean brightness is added before logarithms, to quieten dark noise.
MAX_GREY_TINT = 0.002  # A picture whose colours are on average nearer to grey has none to compare.
ROUNDING_VARIANCE = 0.001  # Rounding the thumbnail's colours adds this much variance.
MAX_COLOUR_CAST = 0.35  # A larger difference in mean colour is not the light's, but the object's.
HUE_WEIGHT = 2.0  # Light and shade change lightness more than colour, so a difference in colour counts more.
MIN_BOX_ATTENTION = 0.15  # Inliers with less than this share of the mean attention are left out of the box.

# The rows of `cells`, which has a column for each cell of the stored thumbnail.
_STORED = 0  # Three rows of red, green and blue.
_QUERY = 3  # Three more.
_SEEN = 6  # 1 where the query shows the cell.
_ATTENDED = 7  # The cell's weight by attention.
_NEAR = 8  # 1 where it is seen and near an inlier.


@kernel
def compare_thumbnails(
    query: Array1[u64], records: Array1[u64], offsets: Array1[i64], found: Array2[f64], inliers: Array2[i32]
) -> Array2[f64]:
    """Return a row of `NUM_MEASURES` for each of the alignments that `align` has `found`."""
    out, query_points, end = np.zeros((len(found), NUM_MEASURES)), packed.points(query), 0
    query_attention = _attention_at(query, query_points)
    for row in range(len(found)):
        start, record = end, int(found[row, RECORD])
        while end < len(inliers) and inliers[end, ALIGNMENT] == row:
            end += 1
        stored = records[offsets[record] : offsets[record + 1]]
        points, own = packed.points(stored), inliers[start:end]
        attention = _attention_at(stored, points)
        out[row, QUERY_ATTENTION] = _relative_attention(query_attention, own, IN_QUERY)
        out[row, STORED_ATTENTION] = _relative_attention(attention, own, IN_STORED)
        _attended_box(points, attention, query_attention, own, out[row, INLIER_BOX:])
        cells = _overlay(query, stored, found[row, HOMOGRAPHY:], out[row])
        out[row, COVERAGE] = _mark_inliers(stored, points, own, cells)
        _write_errors(cells, out[row])
    return out


@helper
def _attention_at(record: Array1[u64], points: Array2[f32]) -> Array1[f64]:
    attention, out = packed.thumbnail(record)[1], np.empty(len(points))
    for i in range(len(points)):
        out[i] = attention[packed.cell_at(record, f64(points[i, X]), f64(points[i, Y]))] / 255
    return out


@helper
def _relative_attention(attention: Array1[f64], inliers: Array2[i32], side: int) -> float:
    matched, overall = 0.0, 0.0
    for i in range(len(inliers)):
        matched += attention[inliers[i, side]] / len(inliers)
    for value in attention:
        overall += value / len(attention)
    return (matched + 0.002) / (overall + 0.002)


@helper
def _attended_box(
    points: Array2[f32], stored: Array1[f64], query: Array1[f64], inliers: Array2[i32], box: Out1[f64]
) -> None:
    mean = 0.0
    for i in range(len(inliers)):
        mean += (query[inliers[i, IN_QUERY]] + stored[inliers[i, IN_STORED]]) / len(inliers)
    box[0], box[1], box[2], box[3] = 1e9, 1e9, -1e9, -1e9
    for i in range(len(inliers)):
        point = inliers[i, IN_STORED]
        if query[inliers[i, IN_QUERY]] + stored[point] >= MIN_BOX_ATTENTION * mean:
            for axis in range(2):
                box[axis] = min(box[axis], points[point, axis] - 2 * points[point, SIZE])
                box[2 + axis] = max(box[2 + axis], points[point, axis] + 2 * points[point, SIZE])


@helper
def _overlay(query: Array1[u64], stored: Array1[u64], h: Array1[f64], out: Out1[f64]) -> Array2[f64]:
    """Return the stored cells' colours beside the query's there, with the weights `_SEEN` and `_ATTENDED`.

    Also writes the two shares to `out`.
    """
    (colours, attention), (query_colours, query_attention) = packed.thumbnail(stored), packed.thumbnail(query)
    columns, rows = packed.header(stored, HEADER_COLUMNS), packed.header(stored, HEADER_ROWS)
    across, down = packed.header(stored, HEADER_WIDTH) / columns, packed.header(stored, HEADER_HEIGHT) / rows
    query_columns, query_rows = packed.header(query, HEADER_COLUMNS), packed.header(query, HEADER_ROWS)
    zoom_x, zoom_y = (
        query_columns / packed.header(query, HEADER_WIDTH),
        query_rows / packed.header(query, HEADER_HEIGHT),
    )
    cells = np.zeros((9, len(colours)))
    for row in range(rows):
        for column in range(columns):
            cell, colour = row * columns + column, int(i64(colours[row * columns + column]))
            _set_colour(cells, _STORED, cell, colour >> 11, colour >> 5 & 63, colour & 31, 1)
            # In the query's grid, the cell is a parallelogram about (x, y) with sides (a, c) and (b, d).
            x, y, depth = project_point(h, (column + 0.5) * across, (row + 0.5) * down)
            a, b = (h[0] - x * h[6]) * (across * zoom_x / depth), (h[1] - x * h[7]) * (down * zoom_x / depth)
            c, d = (h[3] - y * h[6]) * (across * zoom_y / depth), (h[4] - y * h[7]) * (down * zoom_y / depth)
            x, y, area = x * zoom_x, y * zoom_y, abs(a * d - b * c)
            if depth < MIN_PROJECTIVE_DEPTH or not (-1 < x < query_columns + 1 and -1 < y < query_rows + 1):
                continue
            steps = int(min(max(np.sqrt(area) / 1.5, 2.0), 8.0))  # It is sampled at about every other cell.
            inside = seen = red = green = blue = attended = 0
            for j in range(steps):
                for i in range(steps):
                    u, v = (i + 0.5) / steps - 0.5, (j + 0.5) / steps - 0.5
                    at_x, at_y = x + a * u + b * v, y + c * u + d * v
                    if 0 <= at_x < query_columns and 0 <= at_y < query_rows:
                        at = u64(int(at_y) * query_columns + int(at_x))
                        sample, inside = int(i64(query_colours[at])), inside + 1
                        if sample != UNKNOWN_COLOUR:
                            red, green, blue = (
                                red + (sample >> 11),
                                green + (sample >> 5 & 63),
                                blue + (sample & 31),
                            )
                            seen, attended = seen + 1, attended + int(i64(query_attention[at]))
            out[STORED_SHARE] += inside / (steps * steps * len(colours))
            out[QUERY_SHARE] += area * inside / (steps * steps * len(query_colours))
            if 4 * seen >= 3 * steps * steps and colour != UNKNOWN_COLOUR:
                _set_colour(cells, _QUERY, cell, red, green, blue, seen)
                cells[_SEEN, cell], cells[_ATTENDED, cell] = 1, max(attended / seen, attention[cell]) + 0.1
    return cells


@helper
def _set_colour(cells: Out2[f64], row: int, cell: int, red: int, green: int, blue: int, count: int) -> None:
    """Write the mean of `count` colours on a scale of 0 to 255, given the sums of their 5, 6 and 5 bits."""
    cells[row, cell], cells[row + 1, cell], cells[row + 2, cell] = (
        8 * red / count + 4,
        4 * green / count + 2,
        8 * blue / count + 4,
    )


@helper
def _mark_inliers(stored: Array1[u64], points: Array2[f32], inliers: Array2[i32], cells: Out2[f64]) -> float:
    """Write the weights `_NEAR`, and return the `COVERAGE`."""
    columns, rows = packed.header(stored, HEADER_COLUMNS), packed.header(stored, HEADER_ROWS)
    across, down = packed.header(stored, HEADER_WIDTH) / columns, packed.header(stored, HEADER_HEIGHT) / rows
    for i in range(len(inliers)):
        x, y, size = (
            points[inliers[i, IN_STORED], X],
            points[inliers[i, IN_STORED], Y],
            INLIER_RADIUS * points[inliers[i, IN_STORED], SIZE],
        )
        reach = np.sqrt(size * size + across * down)
        for row in range(max(int((y - reach) / down), 0), min(int((y + reach) / down) + 1, rows)):
            for column in range(
                max(int((x - reach) / across), 0), min(int((x + reach) / across) + 1, columns)
            ):
                dx, dy, cell = (column + 0.5) * across - x, (row + 0.5) * down - y, row * columns + column
                if dx * dx + dy * dy < reach * reach:
                    cells[_NEAR, cell] = cells[_SEEN, cell]
    near, seen = 1.0, 1.0
    for i in range(len(points)):
        cell = packed.cell_at(stored, f64(points[i, X]), f64(points[i, Y]))
        near, seen = near + cells[_NEAR, cell], seen + cells[_SEEN, cell]
    return near / seen


@helper(reorder=True)
def _mean(values: Array1[f64], weights: Array1[f64]) -> float:
    total, weight = 0.0, 1e-9
    for i in range(len(weights)):
        total, weight = total + values[i] * weights[i], weight + weights[i]
    return total / weight


@helper
def _covariance(a: Array2[f64], b: Array2[f64], weights: Array1[f64]) -> float:
    """Return the sum over the rows of their weighted covariances."""
    total, products = 0.0, np.empty(len(weights))
    for row in range(len(a)):
        for i in range(len(weights)):
            products[i] = a[row, i] * b[row, i]
        total += _mean(products, weights) - _mean(a[row], weights) * _mean(b[row], weights)
    return total


@helper
def _correlation(a: Array2[f64], b: Array2[f64], weights: Array1[f64], shared: float) -> float:
    """Rounding is taken to add `ROUNDING_VARIANCE` to each variance, and `shared` to the covariance."""
    spreads = (_covariance(a, a, weights) + ROUNDING_VARIANCE) * (
        _covariance(b, b, weights) + ROUNDING_VARIANCE
    )
    return (_covariance(a, b, weights) + shared) / np.sqrt(spreads)


@helper
def _lightness_and_hue(
    rgb: Array2[f64], near: Array1[f64], seen: Array1[f64]
) -> tuple[Array2[f64], Array1[f64], float]:
    """Return rows of log lightness and of two opponent colours, their means, and the distance from grey.

    The means are those around the inliers. They are taken off, and with them the light's strength and colour.
    """
    out, tints = np.zeros(rgb.shape), np.zeros(len(near))
    shadow = SHADOW_OFFSET * (_mean(rgb[0], near) + _mean(rgb[1], near) + _mean(rgb[2], near)) / 3 + 4
    for i in range(len(near)):
        if not seen[i]:
            continue
        red, green, blue = (
            np.log(f32(rgb[0, i] + shadow)),
            np.log(f32(rgb[1, i] + shadow)),
            np.log(f32(rgb[2, i] + shadow)),
        )
        out[0, i], out[1, i] = (red + green + blue) / 3, (red - blue) / np.sqrt(2)
        out[2, i] = (red + blue - 2 * green) / np.sqrt(6)
        tints[i] = abs(rgb[0, i] - rgb[2, i]) + max(abs(rgb[0, i] - rgb[1, i]) - 2, 0.0)  # 2 is rounding.
    means = np.empty(3)
    for row in range(3):
        means[row] = _mean(out[row], near)
        for i in range(len(near)):
            out[row, i] -= means[row]
    return out, means, _mean(tints, seen) / 255


@helper
def _write_errors(cells: Array2[f64], out: Out1[f64]) -> None:
    seen, attended, near = cells[_SEEN], cells[_ATTENDED], cells[_NEAR]
    a, a_means, a_tint = _lightness_and_hue(cells[_STORED : _STORED + 3], near, seen)
    b, b_means, b_tint = _lightness_and_hue(cells[_QUERY : _QUERY + 3], near, seen)
    used = 3 if min(a_tint, b_tint) > MAX_GREY_TINT else 1  # The rows that are compared.
    # Both are brought to the same contrast around the inliers, which undoes haze and a camera's tone curve.
    spreads = _covariance(a[:used], a[:used], near), _covariance(b[:used], b[:used], near)
    gain = np.sqrt(np.sqrt((spreads[0] + ROUNDING_VARIANCE) / (spreads[1] + ROUNDING_VARIANCE)))
    cast = np.sqrt((a_means[1] - b_means[1]) ** 2 + (a_means[2] - b_means[2]) ** 2)
    repainted = max(cast - MAX_COLOUR_CAST, 0.0) * (used > 1)
    hue, both = np.empty(len(seen)), np.empty(len(seen))
    for i in range(len(seen)):
        light, squares = a[0, i] / gain - b[0, i] * gain, 0.0
        for row in range(1, used):
            squares += (a[row, i] / gain - b[row, i] * gain) ** 2
        hue[i], both[i] = np.sqrt(squares), np.sqrt(light * light + HUE_WEIGHT**2 * squares)
    out[ATTENDED_ERROR], out[INLIER_ERROR] = _mean(both, attended), _mean(both, near)
    out[OVERALL_ERROR], out[CORRELATION] = _mean(both, seen), _correlation(a[:1], b[:1], seen, 0.0)
    # With no colours to compare, lightness stands in for them.
    out[HUE_ERROR] = _mean(hue, attended) + repainted if used > 1 else out[ATTENDED_ERROR] / HUE_WEIGHT
    out[HUE_CORRELATION] = (
        _correlation(a[1:], b[1:], seen, ROUNDING_VARIANCE) if used > 1 else out[CORRELATION]
    )
