"""From a picture to its keypoints: detect, choose, describe and sign them, and add a thumbnail."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from attnindex.images import Picture
from attnindex.images.windows import WHOLE, Window, cells_of, snapped
from attnindex.keypoints.detector import SIGMAS, Peaks, detect
from attnindex.keypoints.gradients import ANGLES, directions, histograms
from attnindex.keypoints.signatures import sign
from attnindex.keypoints.values import (
    PLACE_ANGLES,
    PLACE_SCALES,
    STORED_CELLS,
    STORED_POINTS,
    UNKNOWN,
    Keypoints,
    pack_places,
)

SIZE_POWER = 0.55  # Large keypoints survive blur and distance, so a peak's rank grows with its scale.
CROWDING_POWER = 0.35  # The n-th peak of a neighbourhood counts n to this power less, which spreads them.
NEIGHBOURHOOD = 56  # Its side, in pixels.
CONTENDERS = 8  # Times as many peaks as are wanted take part in that; the weaker ones would not win.
ATTENTION_GAIN = 1.0  # A fully attended peak counts this much more, so that a small object keeps some.
MOST_ENLARGED = 2.0  # A small picture is enlarged, which brings its finest keypoints within reach.
WHITE = 240  # A margin that is all at least this light is a studio's backdrop, and no part of the object.

_SIZE_WEIGHTS = (SIGMAS.astype(float) ** SIZE_POWER).astype(np.float32)
_CROWDING_WEIGHTS = (np.arange(1, 1025) ** -CROWDING_POWER).astype(np.float32)


class Detail(NamedTuple):
    """How much is taken of a picture.

    Attributes
    ----------
    side
        The longer side at which keypoints are looked for.
    points, cells
        The most keypoints, and the most cells of the thumbnail.
    rivals
        Whether a keypoint with two strong directions is described in both.
    """

    side: int
    points: int
    cells: int
    rivals: bool


# Only the stored side has to fit a page. A query has more, since its object may be a small part of it.
STORED = Detail(448, STORED_POINTS, STORED_CELLS, rivals=False)
QUERY = Detail(512, 560, 96 * 72, rivals=True)
SCENE = Detail(1280, 4000, 320 * 240, rivals=True)


class Points(NamedTuple):
    """Described keypoints: `x` and `y` in pixels, `scale` as an index into `SIGMAS`, `angle` in `ANGLES`."""

    x: np.ndarray
    y: np.ndarray
    scale: np.ndarray
    angle: np.ndarray
    descriptors: np.ndarray


def find_keypoints(
    picture: Picture,
    small: np.ndarray,
    attention: np.ndarray,
    detail: Detail,
    box: Window | None = None,
    ignore: Sequence[Window] = (),
) -> tuple[Keypoints, np.ndarray]:
    """Return the keypoints of a picture that lie in `box` and in none of `ignore`, and their bits' margins.

    `small` is the same picture as RGB pixels at working size, and `attention` its map, in 0..1.
    """
    grey = grey_at(picture, detail.side)
    window = snapped(box or _without_white_margins(grey), grey.shape)
    rows, columns = cells_of(window, grey.shape)
    size = columns.stop - columns.start, rows.stop - rows.start

    allowed = np.zeros(grey.shape, bool)
    allowed[rows, columns] = True
    for ignored in ignore:
        allowed[cells_of(ignored, grey.shape)] = False
    points = describe_points(grey, detail, allowed, attention)
    signatures, margins = sign(points.descriptors)

    positions = (np.column_stack([points.x, points.y]) + 0.5 - (columns.start, rows.start)) / size
    angles = (points.angle * PLACE_ANGLES + ANGLES // 2) // ANGLES % PLACE_ANGLES
    places = pack_places(positions, points.scale.clip(max=PLACE_SCALES - 1), angles)
    colours, weights, brightest = _thumbnail(small, attention, window, _grid(size, detail.cells))
    colours[~_sampled(allowed[rows, columns], colours.shape)] = UNKNOWN
    return Keypoints(window, size, signatures, places, colours, weights, brightest), margins


def grey_at(picture: Picture, side: int) -> np.ndarray:
    """Return the grey picture with a longer side of `side`, unless that enlarges it too much."""
    zoom = min(side / max(picture.pixels.shape[:2]), MOST_ENLARGED)
    width, height = (max(round(length * zoom), 2) for length in picture.pixels.shape[1::-1])
    method = Image.Resampling.BICUBIC if zoom > 1 else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(picture.grey()).resize((width, height), method))


def describe_points(grey: np.ndarray, detail: Detail, allowed: np.ndarray, attention: np.ndarray) -> Points:
    """Describe the best peaks among the `allowed` pixels, the best first."""
    space, peaks = detect(grey)
    row, column = peaks.y.astype(int), peaks.x.astype(int)
    attended = attention[row * len(attention) // len(grey), column * attention.shape[1] // grey.shape[1]]
    chosen = _strongest(peaks, allowed[row, column] * (1 + ATTENTION_GAIN * np.sqrt(attended)), detail.points)
    x, y, scale = peaks.x[chosen], peaks.y[chosen], peaks.scale[chosen]
    angles = directions(*space, x, y, scale)[:, : 1 + detail.rivals]
    point, reading = np.nonzero(angles >= 0)
    x, y, scale, angle = x[point], y[point], scale[point], angles[point, reading]
    return Points(x, y, scale, angle, histograms(*space, x, y, scale, angle))


def _strongest(peaks: Peaks, weights: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the `count` best peaks that have a weight, the best first."""
    merit = peaks.contrast * _SIZE_WEIGHTS[peaks.scale] * weights
    spare = len(merit) - CONTENDERS * count
    order = np.flatnonzero(merit > (np.partition(merit, spare)[spare] if spare > 0 else 0))
    order = order[np.argsort(-merit[order], kind="stable")]
    x, y = (values[order].astype(np.uint16) // NEIGHBOURHOOD for values in (peaks.x, peaks.y))
    by_cell = np.argsort(cells := x << 8 | y, kind="stable")
    ranks = np.empty(len(order), int)
    ranks[by_cell] = np.arange(len(order)) - np.searchsorted(cells[by_cell], cells[by_cell])
    merit = merit[order] * _CROWDING_WEIGHTS.take(ranks, mode="clip")
    return order[np.argsort(-merit, kind="stable")[:count]]


def _without_white_margins(grey: np.ndarray) -> Window:
    columns, rows = (np.flatnonzero(grey.min(axis=axis) < WHITE) for axis in (0, 1))
    if not len(rows):
        return WHOLE
    height, width = grey.shape
    return columns[0] / width, rows[0] / height, (columns[-1] + 1) / width, (rows[-1] + 1) / height


def _grid(size: tuple[int, int], cells: int) -> tuple[int, int]:
    """Return the columns and rows of at most `cells` nearly square cells, none smaller than a pixel."""
    short, long = sorted(size)
    along = min(max(round(math.sqrt(cells * long / short)), 1), cells, long)
    across = min(cells // along, short)
    return (along, across) if size[0] == long else (across, along)


def _thumbnail(
    pixels: np.ndarray, attention: np.ndarray, window: Window, grid: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the colours and the attention in `window`, each stretched, and the brightest colour."""

    def stretched(values: np.ndarray) -> tuple[np.ndarray, int]:
        x0, y0, x1, y1 = np.multiply(window, values.shape[1::-1] * 2).tolist()
        means = np.asarray(Image.fromarray(values).resize(grid, Image.Resampling.BOX, (x0, y0, x1, y1)))
        highest = max(int(means.max()), 1)
        return means.astype(np.int32) * 255 // highest, highest

    rgb, brightest = stretched(pixels)
    colours = np.maximum(rgb[..., 0] >> 3 << 11 | rgb[..., 1] >> 2 << 5 | rgb[..., 2] >> 3, UNKNOWN + 1)
    return (
        colours.astype("<u2"),
        stretched((attention * 255 + 0.5).astype(np.uint8))[0].astype(np.uint8),
        brightest,
    )


def _sampled(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the value at the centre of each cell of a grid of `shape`."""
    rows, columns = (
        (2 * np.arange(n) + 1) * length // (2 * n) for n, length in zip(shape, values.shape, strict=True)
    )
    return values[rows][:, columns]
