"""Finding a small crop in a stored picture by template matching on its colours alone.

One of twenty items on a shelf has a dozen of the picture's keypoints, which is often too few to align it.
Its colours in the thumbnail can still say where it is, if it is upright and in the same light.
"""

import math
from functools import cached_property

import numpy as np

from attnindex.geometry.windows import Window, box_of_window
from attnindex.jit import Array2, Array3, f64, i32, kernel
from attnindex.vision.keypoints.record import MAX_STORED_CELLS, Keypoints

CROP_SIDES = 3.0 * 1.09 ** np.arange(11)  # The sizes that are tried: the root of the crop's area, in cells.
STEPS_PER_CELL = 4  # The crop is moved in steps of a quarter of a stored cell.
MAX_MAGNIFICATION = 2.5  # A crop has about the pixels of its place, or a photo of sky would fit any sky.
MIN_COVERED_CELLS = 6  # A template of fewer whole stored cells would match by chance.
MAX_COVERED_CELLS = 64  # A larger crop has enough keypoints to be aligned.
MIN_COLOUR_DEVIATION = 9.0  # A template whose colours vary by fewer levels fits any plain place.
MAX_RELATIVE_ERROR = 0.35  # A match's root-mean-square error is at most this share of that deviation.
THUMBNAIL_NOISE = 12.0  # The thumbnails' own error in levels, whose square is added to the variance.

# The columns of `layouts`, which has a row for each template. Lengths are in stored cells.
_COLUMNS = 0
_ROWS = 1
_SPREAD = 2
_BOX = 3  # Four columns: the crop's offset from the template, and its width and height.


class CropSearch:
    """Looks for a query, whose image has the full `size`, in one stored image after another."""

    def __init__(self, query: Keypoints, size: tuple[int, int]) -> None:
        self._query, self._side = query, _side(query, size)

    @cached_property
    def _templates(self) -> tuple[np.ndarray, np.ndarray]:
        """The query as the stored cells that it would cover, at each size and phase."""
        return _templates(self._query.rgb(), math.sqrt(self._query.size[0] / self._query.size[1]))

    def may_be_in(self, size: tuple[int, int]) -> bool:
        """Whether an image of this size is large enough to have the query as a small crop."""
        return (
            CROP_SIDES[-1] * math.sqrt(size[0] * size[1] / MAX_STORED_CELLS) * MAX_MAGNIFICATION >= self._side
        )

    def find(self, stored: Keypoints, size: tuple[int, int]) -> Window | None:
        """Return where the query lies, in fractions of the stored image; None if it is nowhere."""
        templates, layouts = self._templates
        (rows, columns), cell = stored.colours.shape, _side(stored, size) / math.sqrt(stored.colours.size)
        sides = np.sqrt(layouts[:, _BOX + 2 :].prod(axis=1)) * cell  # In full-size pixels, rising.
        first = np.count_nonzero(
            sides * MAX_MAGNIFICATION < self._side
        )  # Skips the places that are too small.
        template, column, row = _match_templates(
            stored.rgb().transpose(2, 0, 1), templates[first:], layouts[first:]
        )
        if template < 0:
            return None
        left, top, width, height = layouts[first + template, _BOX:].tolist()
        x, y = column - left, row - top
        return box_of_window(
            (x / columns, y / rows, (x + width) / columns, (y + height) / rows), stored.window
        )


def _side(keypoints: Keypoints, size: tuple[int, int]) -> float:
    """Return the root of the area of the keypoints' window, in full-size pixels."""
    x0, y0, x1, y1 = keypoints.window
    return math.sqrt((x1 - x0) * size[0] * (y1 - y0) * size[1])


@kernel
def _templates(rgb: Array3[i32], stretch: float) -> tuple[Array2[i32], Array2[f64]]:
    """Average the query's thumbnail over the whole stored cells that it covers, at each size and phase."""
    sums = np.zeros((rgb.shape[0] + 1, rgb.shape[1] + 1, 3), i32)  # Its summed-area table.
    for j in range(rgb.shape[0]):
        for i in range(rgb.shape[1]):
            for c in range(3):
                sums[j + 1, i + 1, c] = rgb[j, i, c] + sums[j, i + 1, c] + sums[j + 1, i, c] - sums[j, i, c]
    templates = np.empty((len(CROP_SIDES) * STEPS_PER_CELL**2, 3 * MAX_COVERED_CELLS), i32)
    layouts, count = np.empty((len(templates), 7)), 0
    for choice in range(len(templates)):
        side = CROP_SIDES[choice // STEPS_PER_CELL**2]
        width, height, left, top = (
            side * stretch,
            side / stretch,
            choice % STEPS_PER_CELL / STEPS_PER_CELL,
            choice // STEPS_PER_CELL % STEPS_PER_CELL / STEPS_PER_CELL,
        )
        columns, rows = int(width - left), int(height - top)
        across, down = (sums.shape[1] - 1) / width, (sums.shape[0] - 1) / height
        if not MIN_COVERED_CELLS <= columns * rows <= MAX_COVERED_CELLS or min(across, down) < 1:
            continue
        for row in range(rows):
            y0, y1 = int((top + row) * down + 0.5), int((top + row + 1) * down + 0.5)
            for column in range(columns):
                x0, x1 = int((left + column) * across + 0.5), int((left + column + 1) * across + 0.5)
                share = 1 / ((x1 - x0) * (y1 - y0))
                for c in range(3):
                    inside = sums[y1, x1, c] - sums[y0, x1, c] - sums[y1, x0, c] + sums[y0, x0, c]
                    templates[count, 3 * (row * columns + column) + c] = inside * share
        variance = 0.0
        for c in range(3):
            total, squares = 0, 0
            for cell in range(columns * rows):
                mean = templates[count, 3 * cell + c]
                total, squares = total + mean, squares + mean * mean
            variance += (squares - total * total / (columns * rows)) / 3
        if variance >= MIN_COLOUR_DEVIATION**2 * columns * rows:
            layout = layouts[count]
            layout[_COLUMNS], layout[_ROWS], layout[_SPREAD] = (
                columns,
                rows,
                3 * (variance + THUMBNAIL_NOISE**2 * columns * rows),
            )
            layout[_BOX], layout[_BOX + 1], layout[_BOX + 2], layout[_BOX + 3] = left, top, width, height
            count += 1
    return templates[:count], layouts[:count]


@kernel
def _match_templates(
    planes: Array3[i32], templates: Array2[i32], layouts: Array2[f64]
) -> tuple[int, int, int]:
    """Return the template, column and row that fit best, relative to the template's spread; or -1s."""
    best, least = (-1, -1, -1), MAX_RELATIVE_ERROR**2
    _, height, width = planes.shape
    colours, errors = planes.ravel(), np.empty(height * width, i32)
    for template in range(len(templates)):
        columns, rows, spread = (
            int(layouts[template, _COLUMNS]),
            int(layouts[template, _ROWS]),
            layouts[template, _SPREAD],
        )
        if columns > width or rows > height:
            continue
        # All places are compared at once, rows end to end; those that wrap around are dropped at the end.
        places, lowest = (height - rows) * width + width - columns + 1, i32(0)
        for place in range(places):
            errors[place] = 0
        for step in range(columns * rows):
            cell = step if step % 2 else (columns * rows - 1) // 2 * 2 - step  # Far cells rule out the most.
            start, wanted = cell // columns * width + cell % columns, templates[template, 3 * cell :]
            red, green, blue = (
                colours[start:],
                colours[start + height * width :],
                colours[start + 2 * height * width :],
            )
            r, g, b, lowest = wanted[0], wanted[1], wanted[2], i32(2**30)
            for place in range(places):
                x, y, z = i32(red[place] - r), i32(green[place] - g), i32(blue[place] - b)
                error = errors[place] = i32(errors[place] + x * x + y * y + z * z)
                lowest = min(lowest, error)
            if lowest >= least * spread:
                break
        for place in range(places if lowest < least * spread else 0):
            if errors[place] < least * spread and place % width <= width - columns:
                best, least = (template, place % width, place // width), errors[place] / spread
    return best
