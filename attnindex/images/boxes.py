"""Boxes, in pixels of the full-size image as displayed."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import TypeAlias

Box: TypeAlias = tuple[int, int, int, int]


def check_box(box: Iterable[float], size: tuple[int, int]) -> Box:
    """Return the whole pixels that `box` touches inside an image of `size` (width, height).

    Raises `TypeError` unless it holds numbers, and `ValueError` unless they are four, finite and in
    order, and enclose part of the image.
    """
    values = list(box) if isinstance(box, Iterable) and not isinstance(box, str | bytes) else None
    if values is None or not all(isinstance(value, Real) for value in values):
        raise TypeError(f"a box is four numbers (x0, y0, x1, y1), not {box!r}")
    if len(values) != 4 or not all(math.isfinite(value) for value in values):
        raise ValueError(f"a box is four finite numbers (x0, y0, x1, y1), not {box!r}")
    x0, y0, x1, y1 = map(float, values)
    width, height = size
    shown = f"({x0:g}, {y0:g}, {x1:g}, {y1:g})"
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
