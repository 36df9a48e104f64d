"""Photometric verification on thumbnails: how well two aligned pictures agree in colour where attended.

Keypoints alone align a shared background as readily as an object, and one flavour of a product with another.
In both cases the thumbnails differ just where attention lies.
"""

import numpy as np

from attnindex.jit import Array1, Array2, Out1, f32, f64, helper, i32, i64, kernel, u64
from attnindex.matching import packed
from attnindex.matching.alignment import ALIGNMENT, HOMOGRAPHY, IN_QUERY, IN_STORED, RECORD
from attnindex.matching.colours import (
    ATTENDED,
    HUE_WEIGHT,
    IN_VIEW,
    QUERY_AREA,
    ROUNDING_VARIANCE,
    SEEN,
    balanced,
    cell_errors,
    correlation,
    paired_cells,
    weighted_mean,
)
from attnindex.matching.packed import SIZE, X, Y
from attnindex.vision.keypoints.record import HEADER_COLUMNS, HEADER_HEIGHT, HEADER_ROWS, HEADER_WIDTH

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
MAX_COLOUR_CAST = 0.35  # A larger difference in mean colour is not the light's, but the object's.
MIN_BOX_ATTENTION = 0.15  # Inliers with less than this share of the mean attention are left out of the box.


@kernel
def compare_thumbnails(
    query: Array1[u64], records: Array1[u64], offsets: Array1[i64], found: Array2[f64], inliers: Array2[i32]
) -> Array2[f64]:
    """Return a row of `NUM_MEASURES` for each of the alignments that `align` has `found`."""
    out, query_points, end = np.zeros((len(found), NUM_MEASURES)), packed.points(query), 0
    query_attention, no_flow = _attention_at(query, query_points), np.zeros((2, 2, 2), f32)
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
        cells = paired_cells(query, stored, found[row, HOMOGRAPHY:], no_flow)
        near, out[row, COVERAGE] = _near_inliers(stored, points, own, cells[SEEN])
        _write_errors(cells, near, out[row])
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
def _near_inliers(
    stored: Array1[u64], points: Array2[f32], inliers: Array2[i32], seen: Array1[f64]
) -> tuple[Array1[f64], float]:
    """Return 1 for each `seen` cell that is near an inlier, and the `COVERAGE`."""
    near = np.zeros(len(seen))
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
                    near[cell] = seen[cell]
    covered, in_view = 1.0, 1.0
    for i in range(len(points)):
        cell = packed.cell_at(stored, f64(points[i, X]), f64(points[i, Y]))
        covered, in_view = covered + near[cell], in_view + seen[cell]
    return near, covered / in_view


@helper
def _write_errors(cells: Array2[f64], near: Array1[f64], out: Out1[f64]) -> None:
    (a, b, cast, coloured), seen, attended = balanced(cells, near), cells[SEEN], cells[ATTENDED]
    errors = cell_errors(a, b)
    hue, both = errors[0], errors[1]
    out[ATTENDED_ERROR], out[INLIER_ERROR] = weighted_mean(both, attended), weighted_mean(both, near)
    out[OVERALL_ERROR], out[CORRELATION] = weighted_mean(both, seen), correlation(a[:1], b[:1], seen, 0.0)
    if coloured:
        out[HUE_ERROR] = weighted_mean(hue, attended) + max(cast - MAX_COLOUR_CAST, 0.0)
        out[HUE_CORRELATION] = correlation(a[1:], b[1:], seen, ROUNDING_VARIANCE)
    else:  # Lightness stands in for the colours.
        out[HUE_ERROR], out[HUE_CORRELATION] = out[ATTENDED_ERROR] / HUE_WEIGHT, out[CORRELATION]
    for cell in range(len(seen)):
        out[STORED_SHARE] += cells[IN_VIEW, cell] / len(seen)
        out[QUERY_SHARE] += cells[QUERY_AREA, cell]
