"""Keypoint extraction: detecting, selecting, describing and binarising keypoints, and adding a thumbnail."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from attnindex.geometry.frozen.pictures import cell_means, resize_to_grey, shrink
from attnindex.geometry.windows import WHOLE, Window, cells_of, snap_to_cells
from attnindex.images import Picture, fit
from attnindex.jit import Array1, Array2, bool_, f32, i64, kernel, u32, u64
from attnindex.vision.keypoints.detail import MAX_PIXELS, encode_detail
from attnindex.vision.keypoints.detector import SIGMAS, detect
from attnindex.vision.keypoints.record import (
    MAX_STORED_CELLS,
    MAX_STORED_KEYPOINTS,
    PLACE_ANGLES,
    PLACE_SCALES,
    UNKNOWN_COLOUR,
    Keypoints,
    pack_places,
)
from attnindex.vision.keypoints.sift import ANGLE_STEPS, dominant_orientations, sift_descriptors
from attnindex.vision.keypoints.signatures import binarise
from attnindex.vision.keypoints.thumbnail import thumbnail

SIZE_POWER = 0.55  # Large keypoints survive blur and distance, so a peak's score grows with its scale.
ATTENTION_GAIN = 1.0  # A fully attended peak gains this share of its score, so a small object keeps some.
# Keypoints are spread over a grid of buckets: a bucket's n-th best score is divided by n to this power.
CROWDING_POWER = 0.35
BUCKET_SIDE = 56  # The side of a bucket, in pixels.
MIN_BACKDROP_GREY = 240  # A margin that is all this light is a studio backdrop, and no part of the object.
MAX_DETAIL_ENLARGEMENT = 1.25  # Detail is compared at hardly more pixels than the image has.
MAX_REPEAT_DISTANCE = 8  # A keypoint within this Hamming distance of one on the first ground is the same.

_SIZE_WEIGHTS = (SIGMAS.astype(float) ** SIZE_POWER).astype(np.float32)
_CROWDING_WEIGHTS = (np.arange(1, 1025) ** -CROWDING_POWER).astype(np.float32)
_SCORE_SCALE = 2.0**24  # Scores are below 256, so at this fixed-point scale they fit 32 bits.


class ExtractionOptions(NamedTuple):
    """How much is extracted from a picture.

    Attributes
    ----------
    side
        The longer side at which keypoints are detected.
    max_keypoints, max_cells
        The limits on the number of keypoints, and on the number of cells in the thumbnail.
    second_orientations
        Whether a keypoint with two dominant orientations is described once for each.
    """

    side: int
    max_keypoints: int
    max_cells: int
    second_orientations: bool


# Only stored keypoints have to fit a page. A query takes more, since its object may be a small part of it.
STORED_EXTRACTION = ExtractionOptions(
    side=448, max_keypoints=MAX_STORED_KEYPOINTS, max_cells=MAX_STORED_CELLS, second_orientations=False
)
QUERY_EXTRACTION = ExtractionOptions(
    side=576, max_keypoints=760, max_cells=112 * 84, second_orientations=True
)
DETECTION_EXTRACTION = ExtractionOptions(
    side=1280, max_keypoints=4000, max_cells=320 * 240, second_orientations=True
)
CLOSE_UP_EXTRACTION = ExtractionOptions(
    side=288, max_keypoints=500, max_cells=64 * 48, second_orientations=True
)
_MAX_BUCKETS_PER_SIDE = DETECTION_EXTRACTION.side // BUCKET_SIDE + 1


class DescribedPoints(NamedTuple):
    """Keypoints with SIFT descriptors. `scale` indexes `SIGMAS`, and `angle` counts `ANGLE_STEPS`."""

    x: np.ndarray
    y: np.ndarray
    scale: np.ndarray
    angle: np.ndarray
    descriptors: np.ndarray


def find_keypoints(
    picture: Picture,
    small: np.ndarray,
    attention: np.ndarray,
    options: ExtractionOptions,
    box: Window | None = None,
    ignore: Sequence[Window] = (),
) -> tuple[Keypoints, np.ndarray]:
    """Return a picture's keypoints in `box` and outside `ignore`, and the margins of their leading bits.

    `small` is the same picture as RGB pixels at working size, and `attention` is its attention map in 0..1.
    """
    grey = resize_to_grey(picture.pixels, options.side)
    window = snap_to_cells(box or _without_white_margins(grey), grey.shape)
    rows, columns = cells_of(window, grey.shape)
    size = columns.stop - columns.start, rows.stop - rows.start

    allowed = np.zeros(grey.shape, bool)
    allowed[rows, columns] = True
    for ignored in ignore:
        allowed[cells_of(ignored, grey.shape)] = False
    points = describe_points(grey, options, allowed, attention)
    signatures, margins = binarise(points.descriptors)

    positions = (np.column_stack([points.x, points.y]) + 0.5 - (columns.start, rows.start)) / size
    angles = (points.angle * PLACE_ANGLES + ANGLE_STEPS // 2) // ANGLE_STEPS % PLACE_ANGLES
    places = pack_places(positions, points.scale.clip(max=PLACE_SCALES - 1), angles)
    colours, weights, brightest = thumbnail(small, attention, window, size, options.max_cells)
    if ignore:
        colours[~_resize_nearest(allowed[rows, columns], colours.shape)] = UNKNOWN_COLOUR
    zoom = MAX_DETAIL_ENLARGEMENT * max(picture.pixels.shape[:2]) / options.side
    shown = grey[rows, columns]
    keypoints = Keypoints(
        window=window,
        size=size,
        signatures=signatures,
        places=places,
        colours=colours,
        attention=weights,
        brightest=brightest,
        grey=shown if zoom >= 1 else shrink(shown, fit(size, math.ceil(zoom * max(size)))),
    )
    return keypoints, margins


def find_stored_keypoints(
    picture: Picture, small: np.ndarray, attention: np.ndarray, box: Window | None = None
) -> tuple[Keypoints, bytes]:
    """Return the keypoints to store, as `find_keypoints` does, and their window's encoded detail."""
    found = find_keypoints(picture, small, attention, STORED_EXTRACTION, box)[0]
    grey, alpha = found.grey, picture.alpha
    assert grey is not None
    shown = picture.pixels[cells_of(found.window, picture.pixels.shape)]
    # A small window is taken again at the picture's full size, but is not stored much enlarged.
    if grey.size < MAX_PIXELS:
        grey = resize_to_grey(shown, round(MAX_DETAIL_ENLARGEMENT * max(shown.shape[:2])))
    if alpha is None:
        return replace(found, grey=None), encode_detail(grey)
    found = _with_other_ground(found, picture, small, attention)
    return found, encode_detail(grey, alpha[cells_of(found.window, alpha.shape)], picture.background)


def _with_other_ground(
    found: Keypoints, picture: Picture, small: np.ndarray, attention: np.ndarray
) -> Keypoints:
    """Give a transparent picture keypoints for dark and light grounds, which reverse its edges."""
    assert picture.alpha is not None
    shift = (255 - picture.alpha[..., None]) * np.float32((255 - 2 * picture.background) / 255)
    relaid = Picture((picture.pixels + shift).clip(0, 255).astype(np.uint8), picture.size)
    other = find_keypoints(relaid, small, attention, STORED_EXTRACTION, found.window)[0]
    distances = np.bitwise_count(other.signatures[:, None] ^ found.signatures)
    new = np.flatnonzero(distances.min(axis=1, initial=64) > MAX_REPEAT_DISTANCE)
    order = np.argsort(np.append(np.arange(len(found.places)), new), kind="stable")[:MAX_STORED_KEYPOINTS]
    alpha = cell_means(picture.alpha[..., None], *found.window, *found.attention.shape[::-1])[..., 0]
    return replace(
        found,
        signatures=np.append(found.signatures, other.signatures[new])[order],
        places=np.append(found.places, other.places[new])[order],
        attention=alpha.astype(np.uint8),
        background=picture.background,
        grey=None,
    )


def describe_points(
    grey: np.ndarray, options: ExtractionOptions, allowed: np.ndarray, attention: np.ndarray
) -> DescribedPoints:
    """Detect and describe the best keypoints on the `allowed` pixels, the best first."""
    space, peaks = detect(grey)
    keys = np.sort(_sort_keys(peaks.x, peaks.y, peaks.scale, peaks.contrast, allowed, attention))
    chosen = np.sort(_penalise_crowding(keys, peaks.x, peaks.y))[::-1][: options.max_keypoints].astype(u32)
    x, y, scale = peaks.x[chosen], peaks.y[chosen], peaks.scale[chosen]
    angles = dominant_orientations(space.pixels, space.layout, x, y, scale)[
        :, : 1 + options.second_orientations
    ]
    point, orientation = np.nonzero(angles >= 0)
    x, y, scale, angle = x[point], y[point], scale[point], angles[point, orientation]
    return DescribedPoints(
        x, y, scale, angle, sift_descriptors(space.pixels, space.layout, x, y, scale, angle)
    )


@kernel
def _sort_keys(
    x: Array1[f32],
    y: Array1[f32],
    scale: Array1[i64],
    contrast: Array1[f32],
    allowed: Array2[bool_],
    attention: Array2[f32],
) -> Array1[u64]:
    """Return a key for each peak on an `allowed` pixel, packed as score << 32 | index so that none tie."""
    (height, width), keys, count = allowed.shape, np.empty(len(x), u64), 0
    scale_y, scale_x = attention.shape[0] / height, attention.shape[1] / width
    for peak in range(len(x)):
        if allowed[int(y[peak]), int(x[peak])]:
            attended = attention[int(y[peak] * scale_y), int(x[peak] * scale_x)]
            score = contrast[peak] * _SIZE_WEIGHTS[scale[peak]] * (1 + ATTENTION_GAIN * np.sqrt(attended))
            keys[count], count = u64(score * _SCORE_SCALE) << u64(32) | u64(peak), count + 1
    return keys[:count]


@kernel
def _penalise_crowding(keys: Array1[u64], x: Array1[f32], y: Array1[f32]) -> Array1[u64]:
    """Lower the score in each of the ascending `keys` by the number of better peaks in its bucket."""
    out, counts = np.empty(len(keys), u64), np.zeros((_MAX_BUCKETS_PER_SIDE, _MAX_BUCKETS_PER_SIDE), i64)
    for i in range(len(keys) - 1, -1, -1):
        peak = keys[i] & u64(0xFFFF_FFFF)
        row, column = int(y[peak]) // BUCKET_SIDE, int(x[peak]) // BUCKET_SIDE
        weight = _CROWDING_WEIGHTS[min(counts[row, column], len(_CROWDING_WEIGHTS) - 1)]
        out[i] = u64((keys[i] >> u64(32)) * weight) << u64(32) | peak
        counts[row, column] += 1
    return out


def _without_white_margins(grey: np.ndarray) -> Window:
    columns, rows = (np.flatnonzero(grey.min(axis=axis) < MIN_BACKDROP_GREY) for axis in (0, 1))
    if not len(rows):
        return WHOLE
    height, width = grey.shape
    return columns[0] / width, rows[0] / height, (columns[-1] + 1) / width, (rows[-1] + 1) / height


def _resize_nearest(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resize by nearest neighbour: return the value at the centre of each cell of a grid of `shape`."""
    rows, columns = (
        (2 * np.arange(n) + 1) * length // (2 * n) for n, length in zip(shape, values.shape, strict=True)
    )
    return values[rows][:, columns]
