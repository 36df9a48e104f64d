"""Windows: boxes in normalised coordinates (fractions of a picture), which hold at any resolution."""

from collections.abc import Iterable, Sequence

import numpy as np

from attnindex.geometry.boxes import Box, check_box
from attnindex.jit import helper

Window = tuple[float, float, float, float]
WHOLE: Window = (0.0, 0.0, 1.0, 1.0)


def window_of(box: Sequence[float], frame: Sequence[float]) -> Window:
    """Return the part of `box` inside `frame`, in fractions of the frame."""
    spans = zip(box, (*frame[:2], *frame[:2]), (*frame[2:], *frame[2:]), strict=True)
    x0, y0, x1, y1 = (min(max((value - start) / (stop - start), 0.0), 1.0) for value, start, stop in spans)
    return x0, y0, x1, y1


def box_of_window(window: Sequence[float], frame: Sequence[float]) -> Window:
    """Invert `window_of`: return a window of `frame` in the units of the frame's own coordinates."""
    spans = zip(window, (*frame[:2], *frame[:2]), (*frame[2:], *frame[2:]), strict=True)
    x0, y0, x1, y1 = (start + share * (stop - start) for share, start, stop in spans)
    return x0, y0, x1, y1


def fraction_inside(box: Sequence[float], other: Sequence[float]) -> float:
    """Return the fraction of the area of `box` that lies inside `other`."""
    x0, y0, x1, y1 = window_of(other, box)
    return (x1 - x0) * (y1 - y0)


def ignored_windows(
    boxes: Iterable[Iterable[float]] | None, size: tuple[int, int], frame: Box
) -> list[Window]:
    """Check a user's boxes on an image of `size`, and return their parts inside `frame`."""
    return windows_inside((check_box(box, size) for box in (() if boxes is None else boxes)), frame)


def windows_inside(boxes: Iterable[Sequence[float]], frame: Sequence[float]) -> list[Window]:
    """Return `window_of` each box that overlaps `frame`."""
    windows = [window_of(box, frame) for box in boxes]
    return [(x0, y0, x1, y1) for x0, y0, x1, y1 in windows if x0 < x1 and y0 < y1]


def window_around(points: np.ndarray) -> Window:
    """Return the window around rows of (x, y) in fractions of a picture, clipped to that."""
    x0, y0, x1, y1 = np.append(points.min(axis=0), points.max(axis=0)).clip(0, 1).tolist()
    return x0, y0, x1, y1


def area_of(box: Sequence[float]) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


@helper
def cells_between(start: float, end: float, length: int) -> tuple[int, int]:
    """Return the range of cells, out of `length`, that lies between two fractions. It is never empty."""
    first = min(round(start * length), length - 1)
    return first, max(round(end * length), first + 1)


def cells_of(window: Window, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Return the rows and columns that a window covers in a grid of `shape`. They are never empty."""
    x0, y0, x1, y1 = window
    return slice(*cells_between(y0, y1, shape[0])), slice(*cells_between(x0, x1, shape[1]))


def pixels_of(window: Window, size: tuple[int, ...]) -> Box:
    """Return the box that a window covers in a picture of `size`. It is never empty."""
    rows, columns = cells_of(window, size[::-1])
    return columns.start, rows.start, columns.stop, rows.stop


def snap_to_cells(window: Window, shape: tuple[int, ...]) -> Window:
    """Return a window with its edges moved to those of the cells that it covers in a grid of `shape`."""
    rows, columns = cells_of(window, shape)
    return columns.start / shape[1], rows.start / shape[0], columns.stop / shape[1], rows.stop / shape[0]
