"""Boxes, in pixels of the full-size image as displayed."""

import math
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import TypeAlias

Box: TypeAlias = tuple[int, int, int, int]

STRIP_PIXELS = 2**17  # Images are converted in strips, so that temporary arrays stay small.


def check_box(box: Iterable[float], size: tuple[int, int]) -> Box:
    """Return the whole pixels that `box` touches inside an image of `size` (width, height).

    Raises `TypeError` unless it holds numbers, and `ValueError` unless they are four, finite and in
    order, enclose part of the image, and are pixels and not fractions of it.
    """
    values = list(box) if isinstance(box, Iterable) and not isinstance(box, str | bytes) else None
    if values is None or not all(isinstance(value, Real) for value in values):
        raise TypeError(f"a box is four numbers (x0, y0, x1, y1), not {box!r}")
    if len(values) != 4 or not all(math.isfinite(value) for value in values):
        raise ValueError(f"a box is four finite numbers (x0, y0, x1, y1), not {box!r}")
    x0, y0, x1, y1 = map(float, values)
    width, height = size
    shown = f"({x0:g}, {y0:g}, {x1:g}, {y1:g})"
    # A detector's fractions can stray a little past 0..1. Nobody means a box within the first two pixels.
    if max(map(abs, (x0, y0, x1, y1))) < 2 <= max(size) and max(x1, y1) > 0:
        raise ValueError(
            f"the box {shown} looks like fractions of the image, but a box is in pixels: "
            f"multiply x by the width ({width}) and y by the height ({height})"
        )
    if x1 <= x0 or y1 <= y0:
        raise ValueError(f"the box {shown} is empty or inverted: (x0, y0, x1, y1) needs x0 < x1 and y0 < y1")
    if x1 <= 0 or y1 <= 0 or x0 >= width or y0 >= height:
        raise ValueError(f"the box {shown} is outside the image of {width} x {height} pixels")
    return (
        max(math.floor(x0), 0),
        max(math.floor(y0), 0),
        min(math.ceil(x1), width),
        min(math.ceil(y1), height),
    )


def strips(box: Box, multiple: int = 1) -> Iterator[Box]:
    """Cut `box` into horizontal strips. The height of each but the last is a multiple of `multiple`."""
    x0, y0, x1, y1 = box
    rows = max(STRIP_PIXELS // (x1 - x0) // multiple, 1) * multiple
    return ((x0, top, x1, min(top + rows, y1)) for top in range(y0, y1, rows))


def fit(size: tuple[int, int], side: int) -> tuple[int, int]:
    """Shrink `size`, keeping its aspect ratio, until its long side is at most `side`."""
    scale = min(side / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)
