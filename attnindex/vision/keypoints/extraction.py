"""From a picture to its keypoints: detect, choose, describe and sign them, and add a thumbnail."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from attnindex.geometry.frozen.pictures import grey_at
from attnindex.geometry.windows import WHOLE, Window, cells_of, snapped
from attnindex.images import Picture
from attnindex.jit import Array1, Array2, bool_, f32, i64, kernel, u32, u64
from attnindex.vision.keypoints.detector import SIGMAS, detect
from attnindex.vision.keypoints.gradients import ANGLES, directions, histograms
from attnindex.vision.keypoints.signatures import sign
from attnindex.vision.keypoints.thumbnail import thumbnail
from attnindex.vision.keypoints.values import (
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
ATTENTION_GAIN = 1.0  # A fully attended peak counts this much more, so that a small object keeps some.
WHITE = 240  # A margin that is all at least this light is a studio's backdrop, and no part of the object.

_SIZE_WEIGHTS = (SIGMAS.astype(float) ** SIZE_POWER).astype(np.float32)
_CROWDING_WEIGHTS = (np.arange(1, 1025) ** -CROWDING_POWER).astype(np.float32)
_MERIT_STEPS = 2.0**24  # Merits are below 256.


class Budget(NamedTuple):
    """How much is taken of a picture.

    Attributes
    ----------
    side
        The longer side at which keypoints are looked for.
    points, cells
        The most keypoints, and the most cells of the thumbnail.
    second_orientations
        Whether a keypoint with two strong directions is described in both.
    """

    side: int
    points: int
    cells: int
    second_orientations: bool


# Only the stored side has to fit a page. A query has more, since its object may be a small part of it.
STORED = Budget(448, STORED_POINTS, STORED_CELLS, second_orientations=False)
QUERY = Budget(576, 760, 112 * 84, second_orientations=True)
DETECTION = Budget(1280, 4000, 320 * 240, second_orientations=True)
_MOST_NEIGHBOURHOODS = DETECTION.side // NEIGHBOURHOOD + 1  # Along a side.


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
    budget: Budget,
    box: Window | None = None,
    ignore: Sequence[Window] = (),
) -> tuple[Keypoints, np.ndarray]:
    """Return the keypoints of a picture that lie in `box` and in none of `ignore`, and their bits' margins.

    `small` is the same picture as RGB pixels at working size, and `attention` its map, in 0..1.
    """
    grey = grey_at(picture.pixels, budget.side)
    window = snapped(box or _without_white_margins(grey), grey.shape)
    rows, columns = cells_of(window, grey.shape)
    size = columns.stop - columns.start, rows.stop - rows.start

    allowed = np.zeros(grey.shape, bool)
    allowed[rows, columns] = True
    for ignored in ignore:
        allowed[cells_of(ignored, grey.shape)] = False
    points = describe_points(grey, budget, allowed, attention)
    signatures, margins = sign(points.descriptors)

    positions = (np.column_stack([points.x, points.y]) + 0.5 - (columns.start, rows.start)) / size
    angles = (points.angle * PLACE_ANGLES + ANGLES // 2) // ANGLES % PLACE_ANGLES
    places = pack_places(positions, points.scale.clip(max=PLACE_SCALES - 1), angles)
    colours, weights, brightest = thumbnail(small, attention, window, size, budget.cells)
    if ignore:
        colours[~_sampled(allowed[rows, columns], colours.shape)] = UNKNOWN
    return Keypoints(
        window, size, signatures, places, colours, weights, brightest, grey[rows, columns]
    ), margins


def describe_points(grey: np.ndarray, budget: Budget, allowed: np.ndarray, attention: np.ndarray) -> Points:
    """Describe the best peaks among the `allowed` pixels, the best first."""
    space, peaks = detect(grey)
    # A key holds a merit above the peak's number, so sorting keys ranks the peaks, with no ties.
    keys = np.sort(_merits(*peaks, allowed, attention))
    chosen = np.sort(_crowded(keys, peaks.x, peaks.y))[::-1][: budget.points].astype(u32)
    x, y, scale = peaks.x[chosen], peaks.y[chosen], peaks.scale[chosen]
    angles = directions(*space, x, y, scale)[:, : 1 + budget.second_orientations]
    point, reading = np.nonzero(angles >= 0)
    x, y, scale, angle = x[point], y[point], scale[point], angles[point, reading]
    return Points(x, y, scale, angle, histograms(*space, x, y, scale, angle))


@kernel
def _merits(
    x: Array1[f32],
    y: Array1[f32],
    scale: Array1[i64],
    contrast: Array1[f32],
    allowed: Array2[bool_],
    attention: Array2[f32],
) -> Array1[u64]:
    """Return a key for each peak on an `allowed` pixel."""
    (height, width), keys, count = allowed.shape, np.empty(len(x), u64), 0
    down, across = attention.shape[0] / height, attention.shape[1] / width
    for peak in range(len(x)):
        if allowed[int(y[peak]), int(x[peak])]:
            attended = attention[int(y[peak] * down), int(x[peak] * across)]
            merit = contrast[peak] * _SIZE_WEIGHTS[scale[peak]] * (1 + ATTENTION_GAIN * np.sqrt(attended))
            keys[count], count = u64(merit * _MERIT_STEPS) << u64(32) | u64(peak), count + 1
    return keys[:count]


@kernel
def _crowded(keys: Array1[u64], x: Array1[f32], y: Array1[f32]) -> Array1[u64]:
    """Lower each of the rising `keys` by the number of better peaks in its neighbourhood."""
    out, counts = np.empty(len(keys), u64), np.zeros((_MOST_NEIGHBOURHOODS, _MOST_NEIGHBOURHOODS), i64)
    for i in range(len(keys) - 1, -1, -1):
        peak = keys[i] & u64(0xFFFF_FFFF)
        row, column = int(y[peak]) // NEIGHBOURHOOD, int(x[peak]) // NEIGHBOURHOOD
        weight = _CROWDING_WEIGHTS[min(counts[row, column], len(_CROWDING_WEIGHTS) - 1)]
        out[i] = u64((keys[i] >> u64(32)) * weight) << u64(32) | peak
        counts[row, column] += 1
    return out


def _without_white_margins(grey: np.ndarray) -> Window:
    columns, rows = (np.flatnonzero(grey.min(axis=axis) < WHITE) for axis in (0, 1))
    if not len(rows):
        return WHOLE
    height, width = grey.shape
    return columns[0] / width, rows[0] / height, (columns[-1] + 1) / width, (rows[-1] + 1) / height


def _sampled(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the value at the centre of each cell of a grid of `shape`."""
    rows, columns = (
        (2 * np.arange(n) + 1) * length // (2 * n) for n, length in zip(shape, values.shape, strict=True)
    )
    return values[rows][:, columns]
