"""Finding a small crop in a stored picture by its colours alone.

One of twenty items on a shelf has a dozen of the picture's keypoints, which is often too few to align it.
Its colours in the thumbnail can still say where it is, if it is upright and in the same light.
"""

import numpy as np

from attnindex.images.windows import Window
from attnindex.jit import Array2, Array3, f64, i32, i64, kernel
from attnindex.keypoints.values import Keypoints

SIDES = 3.0 * 1.09 ** np.arange(11)  # The crop's sizes that are tried: the root of its area, in stored cells.
PHASES = 4  # It is moved in steps of this fraction of a cell.
LEAST_CELLS, MOST_CELLS = 6, 64  # Whole stored cells that it covers. Fewer would match by chance.
LEAST_SPREAD = 12.0  # The deviation of their colours, of 255. A plainer crop fits any plain place.
MOST_ERROR = 0.35  # Of that deviation.

_COLUMNS, _ROWS, _SPREAD, _LEFT, _TOP, _WIDTH, _HEIGHT = range(7)  # The columns of `layouts`, in cells.


class CropSearch:
    """The query as the stored cells that it would cover, at each size and phase."""

    def __init__(self, query: Keypoints) -> None:
        sums = np.pad(query.rgb().cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0), (0, 0)))
        self._templates, self._layouts = _templates(sums, float(np.sqrt(query.size[0] / query.size[1])))

    def find(self, stored: Keypoints) -> Window | None:
        """Return where the query lies, in fractions of the keypoints' window; None if it is nowhere."""
        template, column, row = _slide(stored.rgb().astype(i32), self._templates, self._layouts)
        if template < 0:
            return None
        left, top, width, height = self._layouts[template, _LEFT:].tolist()
        rows, columns = stored.colours.shape
        x, y = column - left, row - top
        return x / columns, y / rows, (x + width) / columns, (y + height) / rows


@kernel
def _templates(sums: Array3[i64], stretch: float) -> tuple[Array2[i32], Array2[f64]]:
    """Average the query, given as its summed-area table, over the whole cells of each size and phase."""
    templates = np.empty((len(SIDES) * PHASES**2, 3 * MOST_CELLS), i32)
    layouts, count = np.empty((len(templates), 7)), 0
    for choice in range(len(templates)):
        side = SIDES[choice // PHASES**2]
        width, height, left, top = (
            side * stretch,
            side / stretch,
            choice % PHASES / PHASES,
            choice // PHASES % PHASES / PHASES,
        )
        columns, rows = int(width - left), int(height - top)
        across, down = (sums.shape[1] - 1) / width, (sums.shape[0] - 1) / height
        if not LEAST_CELLS <= columns * rows <= MOST_CELLS or min(across, down) < 1:
            continue
        variance = 0.0
        for channel in range(3):
            total, squares = 0.0, 0.0
            for cell in range(columns * rows):
                x, y = left + cell % columns, top + cell // columns
                x0, x1, y0, y1 = (
                    round(x * across),
                    round((x + 1) * across),
                    round(y * down),
                    round((y + 1) * down),
                )
                inside = (
                    sums[y1, x1, channel]
                    - sums[y0, x1, channel]
                    - sums[y1, x0, channel]
                    + sums[y0, x0, channel]
                )
                mean = templates[count, 3 * cell + channel] = inside // max((x1 - x0) * (y1 - y0), 1)
                total, squares = total + mean, squares + mean * mean
            variance += (squares - total * total / (columns * rows)) / 3
        if variance >= LEAST_SPREAD**2 * columns * rows:
            layout = layouts[count]
            layout[_COLUMNS], layout[_ROWS], layout[_SPREAD] = columns, rows, 3 * variance
            layout[_LEFT], layout[_TOP], layout[_WIDTH], layout[_HEIGHT] = left, top, width, height
            count += 1
    return templates[:count], layouts[:count]


@kernel
def _slide(colours: Array3[i32], templates: Array2[i32], layouts: Array2[f64]) -> tuple[int, int, int]:
    """Return the template, column and row that fit best, relative to the template's spread; or -1s."""
    best, least = (-1, -1, -1), MOST_ERROR**2
    for template in range(len(templates)):
        columns, rows, wanted = (
            int(layouts[template, _COLUMNS]),
            int(layouts[template, _ROWS]),
            templates[template],
        )
        for top in range(colours.shape[0] - rows + 1):
            for left in range(colours.shape[1] - columns + 1):
                error, limit = 0, int(least * layouts[template, _SPREAD])
                for row in range(rows):
                    line = colours[top + row].ravel()[3 * left :]
                    for i in range(3 * columns):
                        error += (line[i] - wanted[3 * columns * row + i]) ** 2
                    if error >= limit:  # Nearly every place is ruled out by its first row.
                        break
                if error < limit:
                    best, least = (template, left, top), error / layouts[template, _SPREAD]
    return best
