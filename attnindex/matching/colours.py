"""Comparing the colours of two aligned thumbnails, whatever the strength and the colour of the light."""

import math

import numpy as np

from attnindex.geometry.homography import MIN_PROJECTIVE_DEPTH, project_point
from attnindex.geometry.smoothing import smoothed
from attnindex.jit import Array1, Array2, Array3, Out2, f32, f64, helper, i64, kernel, u64
from attnindex.matching import packed
from attnindex.matching.change import CHANGED, SAME
from attnindex.vision.keypoints.record import (
    HEADER_BACKGROUND,
    HEADER_BRIGHTEST,
    HEADER_COLUMNS,
    HEADER_HEIGHT,
    HEADER_ROWS,
    HEADER_WIDTH,
    UNKNOWN_COLOUR,
)
from attnindex.vision.maps import map_maximum

SHADOW_OFFSET = 0.35  # This share of the mean brightness is added before logarithms, to quieten dark noise.
MAX_GREY_TINT = 0.002  # A picture whose colours are on average nearer to grey has none to compare.
ROUNDING_VARIANCE = 0.001  # Rounding the thumbnail's colours adds this much variance.
HUE_WEIGHT = 2.0  # Light and shade change lightness more than colour, so a difference in colour counts more.
MIN_COMPARED_ALPHA = 0.1  # A more transparent cell shows only what lies behind the object.

# The rows of `paired_cells`, which has a column for each cell of the stored thumbnail.
STORED_RGB = 0  # Three rows of red, green and blue.
QUERY_RGB = 3  # Three more.
SEEN = 6  # 1 where the query shows the cell.
ATTENDED = 7  # The cell's weight by attention.
IN_VIEW = 8  # The share of the cell that lies inside the query.
QUERY_AREA = 9  # The share of the query that this part covers.

OBJECT_COLOUR_FEATURES = (
    "object_hue",  # The mean error in hue, on the cells whose print is the same.
    "object_hue_peak",  # The highest over a few cells.
    "object_hue_edges",  # The mean error that a smooth sheen, such as a foil's, does not explain,
    "object_hue_edge_peak",  # and its highest.
    "object_error",  # The mean error in hue and lightness,
    "object_error_peak",  # and its highest.
    "object_cast",  # The difference in mean colour.
    "object_hue_correlation",
)


@helper
def paired_cells(query: Array1[u64], stored: Array1[u64], h: Array1[f64], flow: Array3[f32]) -> Out2[f64]:
    """Return the stored cells' colours beside the query's, where a `flow` and a homography take each cell."""
    cells = _sampled_cells(query, stored, h, flow)
    if packed.header(stored, HEADER_BACKGROUND):
        _composite(stored, cells)
    return cells


@helper
def _sampled_cells(query: Array1[u64], stored: Array1[u64], h: Array1[f64], flow: Array3[f32]) -> Out2[f64]:
    (colours, attention), (query_colours, query_attention) = packed.thumbnail(stored), packed.thumbnail(query)
    columns, rows = packed.header(stored, HEADER_COLUMNS), packed.header(stored, HEADER_ROWS)
    width, height = packed.header(stored, HEADER_WIDTH), packed.header(stored, HEADER_HEIGHT)
    across, down, flow_rows, flow_columns = (
        width / columns,
        height / rows,
        flow.shape[1] - 1,
        flow.shape[2] - 1,
    )
    query_columns, query_rows = packed.header(query, HEADER_COLUMNS), packed.header(query, HEADER_ROWS)
    zoom_x = query_columns / packed.header(query, HEADER_WIDTH)
    zoom_y = query_rows / packed.header(query, HEADER_HEIGHT)
    cells = np.zeros((QUERY_AREA + 1, len(colours)))
    for row in range(rows):
        for column in range(columns):
            cell, colour = row * columns + column, int(i64(colours[row * columns + column]))
            _set_colour(cells, STORED_RGB, cell, colour >> 11, colour >> 5 & 63, colour & 31, 1)
            corner_y, corner_x = (
                round((row + 0.5) * flow_rows / rows),
                round((column + 0.5) * flow_columns / columns),
            )
            x = (column + 0.5) * across + flow[0, corner_y, corner_x] * width / flow_columns
            y = (row + 0.5) * down + flow[1, corner_y, corner_x] * height / flow_rows
            # In the query's grid, the cell is a parallelogram about (x, y) with sides (a, c) and (b, d).
            x, y, depth = project_point(h, x, y)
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
                            red, green = red + (sample >> 11), green + (sample >> 5 & 63)
                            blue, seen = blue + (sample & 31), seen + 1
                            attended += int(i64(query_attention[at]))
            cells[IN_VIEW, cell] = inside / (steps * steps)
            cells[QUERY_AREA, cell] = area * cells[IN_VIEW, cell] / len(query_colours)
            if 4 * seen >= 3 * steps * steps and colour != UNKNOWN_COLOUR:
                _set_colour(cells, QUERY_RGB, cell, red, green, blue, seen)
                cells[SEEN, cell], cells[ATTENDED, cell] = 1, max(attended / seen, attention[cell]) + 0.1
    return cells


@helper
def _set_colour(cells: Out2[f64], row: int, cell: int, red: int, green: int, blue: int, count: int) -> None:
    """Write the mean of `count` colours on a scale of 0 to 255, given the sums of their 5, 6 and 5 bits."""
    cells[row, cell] = 8 * red / count + 4
    cells[row + 1, cell] = 4 * green / count + 2
    cells[row + 2, cell] = 8 * blue / count + 4


@helper
def _ground(stored: Array1[u64], cells: Array2[f64]) -> Array1[f64]:
    """Return the query's mean colour where a stored picture is most transparent, by its alpha."""
    alpha, weights, ground = packed.thumbnail(stored)[1], np.empty(cells.shape[1]), np.empty(3)
    for cell in range(len(weights)):
        weights[cell] = cells[SEEN, cell] * (1.01 - alpha[cell] / 255) ** 8
    for channel in range(3):
        ground[channel] = weighted_mean(cells[QUERY_RGB + channel], weights)
    return ground


@helper
def _composite(stored: Array1[u64], cells: Out2[f64]) -> None:
    """Lay a transparent picture's cells on the ground that the query shows behind it."""
    alpha, ground = packed.thumbnail(stored)[1], _ground(stored, cells)
    stretch, background = (
        packed.header(stored, HEADER_BRIGHTEST) / 255,
        packed.header(stored, HEADER_BACKGROUND) - 1,
    )
    for cell in range(cells.shape[1]):
        clear = 1 - alpha[cell] / 255
        for channel in range(3):
            colour = cells[STORED_RGB + channel, cell] * stretch + clear * (ground[channel] - background)
            cells[STORED_RGB + channel, cell] = max(colour, 0.0)
        if 1 - clear < MIN_COMPARED_ALPHA:
            cells[SEEN, cell] = cells[ATTENDED, cell] = 0


@kernel
def ground_level(query: Array1[u64], stored: Array1[u64], h: Array1[f64]) -> float:
    """Return the grey level that the query shows behind a stored picture that is partly transparent."""
    ground = _ground(stored, _sampled_cells(query, stored, h, np.zeros((2, 2, 2), f32)))
    return 0.3 * ground[0] + 0.59 * ground[1] + 0.11 * ground[2]


@helper(reorder=True)
def weighted_mean(values: Array1[f64], weights: Array1[f64]) -> float:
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
        total += weighted_mean(products, weights) - weighted_mean(a[row], weights) * weighted_mean(
            b[row], weights
        )
    return total


@helper
def correlation(a: Array2[f64], b: Array2[f64], weights: Array1[f64], shared: float) -> float:
    """Rounding is taken to add `ROUNDING_VARIANCE` to each variance, and `shared` to the covariance."""
    ours, theirs = _covariance(a, a, weights), _covariance(b, b, weights)
    return (_covariance(a, b, weights) + shared) / np.sqrt(
        (ours + ROUNDING_VARIANCE) * (theirs + ROUNDING_VARIANCE)
    )


@helper
def _lightness_and_hue(
    rgb: Array2[f64], reference: Array1[f64], seen: Array1[f64]
) -> tuple[Out2[f64], Array1[f64], float]:
    """Return rows of log lightness and of two opponent colours, their means, and the distance from grey.

    The means, over the `reference` cells, are taken off, and with them the light's strength and colour.
    """
    out, tints, shadow = np.zeros(rgb.shape), np.zeros(len(seen)), 4.0
    for channel in range(3):
        shadow += SHADOW_OFFSET * weighted_mean(rgb[channel], reference) / 3
    for i in range(len(seen)):
        if not seen[i]:
            continue
        red, green = np.log(f32(rgb[0, i] + shadow)), np.log(f32(rgb[1, i] + shadow))
        blue = np.log(f32(rgb[2, i] + shadow))
        out[0, i], out[1, i] = (red + green + blue) / 3, (red - blue) / np.sqrt(2)
        out[2, i] = (red + blue - 2 * green) / np.sqrt(6)
        tints[i] = abs(rgb[0, i] - rgb[2, i]) + max(abs(rgb[0, i] - rgb[1, i]) - 2, 0.0)  # 2 is rounding.
    means = np.empty(3)
    for row in range(3):
        means[row] = weighted_mean(out[row], reference)
        for i in range(len(seen)):
            out[row, i] -= means[row]
    return out, means, weighted_mean(tints, seen) / 255


@helper
def balanced(cells: Array2[f64], reference: Array1[f64]) -> tuple[Out2[f64], Out2[f64], float, bool]:
    """Return both pictures' lightness and hue, brought to one mean and contrast over the `reference` cells.

    That undoes the light, haze and a camera's tone curve. Also returns the colour cast that was taken off,
    and whether both have colours. If one has none, neither keeps any.
    """
    a, a_means, a_tint = _lightness_and_hue(cells[STORED_RGB : STORED_RGB + 3], reference, cells[SEEN])
    b, b_means, b_tint = _lightness_and_hue(cells[QUERY_RGB : QUERY_RGB + 3], reference, cells[SEEN])
    coloured = min(a_tint, b_tint) > MAX_GREY_TINT
    if not coloured:
        a[1:], b[1:] = 0, 0
    ours, theirs = _covariance(a, a, reference), _covariance(b, b, reference)
    gain = np.sqrt(np.sqrt((ours + ROUNDING_VARIANCE) / (theirs + ROUNDING_VARIANCE)))
    for row in range(3):
        for i in range(a.shape[1]):
            a[row, i], b[row, i] = a[row, i] / gain, b[row, i] * gain
    return a, b, np.sqrt((a_means[1] - b_means[1]) ** 2 + (a_means[2] - b_means[2]) ** 2) * coloured, coloured


@helper
def cell_errors(a: Array2[f64], b: Array2[f64]) -> Out2[f64]:
    """Return a row of each cell's error in hue, and one of its error in hue and lightness."""
    out = np.empty((2, a.shape[1]))
    for i in range(a.shape[1]):
        squares = (a[1, i] - b[1, i]) ** 2 + (a[2, i] - b[2, i]) ** 2
        out[0, i], out[1, i] = np.sqrt(squares), np.sqrt((a[0, i] - b[0, i]) ** 2 + HUE_WEIGHT**2 * squares)
    return out


@kernel
def object_colour_features(
    query: Array1[u64], stored: Array1[u64], h: Array1[f64], flow: Array3[f32], change: Array3[f32]
) -> Array1[f64]:
    """Return `OBJECT_COLOUR_FEATURES`. The change map says which cells are on the object."""
    cells = paired_cells(query, stored, h, flow)
    columns, rows = packed.header(stored, HEADER_COLUMNS), packed.header(stored, HEADER_ROWS)
    same, on_object = np.empty(rows * columns), np.empty(rows * columns)
    for cell in range(len(same)):
        y = int((cell // columns + 0.5) * change.shape[1] / rows)
        x = int((cell % columns + 0.5) * change.shape[2] / columns)
        same[cell] = cells[SEEN, cell] * (change[SAME, y, x] ** 2 + 1e-3)
        on_object[cell] = cells[SEEN, cell] * (change[SAME, y, x] + change[CHANGED, y, x])
    a, b, cast, _ = balanced(cells, same)
    errors, agreement = cell_errors(a, b), correlation(a[1:], b[1:], same, ROUNDING_VARIANCE)
    total, differences = _widely_smoothed(same, np.ones(len(same)), rows), np.empty(len(same))
    for row in range(1, 3):  # A sheen is the part of the difference that is smooth.
        for cell in range(len(same)):
            differences[cell] = a[row, cell] - b[row, cell]
        sheen = _widely_smoothed(differences, same, rows)
        for cell in range(len(same)):
            b[row, cell] += sheen[cell] / (total[cell] + 1e-3)
    edges, out = cell_errors(a, b)[0], np.empty(8)
    out[0], out[1] = math.log(weighted_mean(errors[0], same) + 0.02), _log_peak(errors[0], on_object, rows)
    out[2], out[3] = math.log(weighted_mean(edges, same) + 0.02), _log_peak(edges, on_object, rows)
    out[4], out[5] = math.log(weighted_mean(errors[1], same) + 0.05), _log_peak(errors[1], on_object, rows)
    out[6], out[7] = cast, -math.log(1.02 - min(agreement, 1.0))
    return out


@helper
def _weighted_grid(values: Array1[f64], weights: Array1[f64], rows: int) -> Out2[f32]:
    grid = np.empty(len(values), f32)
    for cell in range(len(values)):
        grid[cell] = values[cell] * weights[cell]
    return grid.reshape(rows, len(values) // rows)


@helper
def _widely_smoothed(values: Array1[f64], weights: Array1[f64], rows: int) -> Array1[f32]:
    return smoothed(smoothed(smoothed(_weighted_grid(values, weights, rows), 1), 2), 2).ravel()


@helper
def _log_peak(values: Array1[f64], weights: Array1[f64], rows: int) -> float:
    return math.log(map_maximum(smoothed(_weighted_grid(values, weights, rows), 1)) + 0.05)
