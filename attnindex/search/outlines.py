"""Where an aligned object is: its four corners in the stored image and in the query.

Inliers mark only an object's print. So a whole picture is taken for the object if it lies inside the
other, as a book's cover does in a photo of the book; failing that, the stored region that the inliers fill.
"""

import math

import numpy as np

from attnindex.description import FIRST_OBJECT, UNIT
from attnindex.images import Box
from attnindex.keypoints.agreement import BOX, OVERALL_ERROR
from attnindex.keypoints.values import Keypoints
from attnindex.results import Outline
from attnindex.search.verification import Alignment
from attnindex.store import Entry

INSIDE = 0.7  # A picture lies inside the other if this share of it does,
SMALLER = 0.1  # and if a share smaller by this much of the other lies inside it.
FILLED = 0.45  # It is all object if the inliers' box covers this share of it,
ALIKE, EDGE = (
    0.55,
    24,
)  # or if their colours differ by no more than this, and the other has an edge around it.
HELD, OVERLAP = 0.5, 0.25  # A region holds this share of the inliers' box, with this intersection over union.
LOOSE_OVERLAP = 0.1  # Enough for an unverified alignment, whose few inliers may mark a corner of the object.
NEAREST = 0.2  # A point at less than this share of the inliers' depth is near the horizon, and unreliable.

_CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
_GRID = (np.mgrid[:12, :12].reshape(2, -1).T + 0.5) / 12
_RIM = (
    np.concatenate(
        [np.linspace(a, b, 8, endpoint=False) for a, b in zip(_CORNERS, np.roll(_CORNERS, 1, 0), strict=True)]
    )
    - 0.5
)


def outlines(
    alignment: Alignment, regions: np.ndarray, entry: Entry, query_size: tuple[int, int], *, query_boxed: bool
) -> tuple[Outline, Outline]:
    """Return the corners in full-size pixels: in the stored image, which has `regions`, and in the query."""
    stored, query, forward = alignment.stored, alignment.query, alignment.homography
    backward, measures = np.linalg.inv(forward), alignment.measures
    inliers = measures[BOX : BOX + 4].reshape(2, 2).clip(0, stored.size)
    corners = _corners(
        _nearest_region(inliers, regions, stored, OVERLAP if alignment.verified else LOOSE_OVERLAP)
    )

    views = (forward, stored, query), (backward, query, stored)
    shares = [float(_inside(_projected(h, _GRID * one.size), other).mean()) for h, one, other in views]
    frames = _CORNERS * stored.size, _projected(backward, _CORNERS * query.size)
    for side, boxed in enumerate([entry.box is not None, query_boxed]):
        if shares[side] < INSIDE or not np.isfinite(_projected(forward, frames[side])).all():
            continue
        filled = _area(_corners(inliers)) >= FILLED * _area(frames[side])
        if boxed or (
            shares[1 - side] <= shares[side] - SMALLER
            and (filled or (measures[OVERALL_ERROR] <= ALIKE and _edge(*views[side]) >= EDGE))
        ):
            corners = frames[side]
            break
    seen = _projected(forward, corners, nearest=0)
    return _outline(in_image(corners, stored, entry.size)), _outline(in_image(seen, query, query_size))


def _nearest_region(inliers: np.ndarray, regions: np.ndarray, stored: Keypoints, least: float) -> np.ndarray:
    """Return the region that the inliers' box stands for, or else that box, as two corners."""
    start, stop = np.reshape(stored.window, (2, 2))
    boxes = (regions["box"][FIRST_OBJECT:].reshape(-1, 2, 2) / UNIT - start) / (stop - start) * stored.size
    shared = (np.minimum(boxes[:, 1], inliers[1]) - np.maximum(boxes[:, 0], inliers[0])).clip(0).prod(axis=1)
    area = _area(_corners(inliers))
    overlaps = shared / ((boxes[:, 1] - boxes[:, 0]).prod(axis=1) + area - shared) * (shared >= HELD * area)
    return boxes[overlaps.argmax()] if (overlaps >= least).any() else inliers


def _edge(homography: np.ndarray, inner: Keypoints, outer: Keypoints) -> float:
    """Return the usual step in colour, of 255, that `outer` has across the frame of `inner`."""
    within, beyond = (_projected(homography, (0.5 + _RIM * reach) * inner.size) for reach in (0.9, 1.15))
    seen = _inside(within, outer) & _inside(beyond, outer)
    cells = (np.array([within[seen], beyond[seen]]) / outer.size * outer.colours.shape[::-1]).astype(int)
    steps = abs(np.subtract(*outer.rgb()[cells[..., 1], cells[..., 0]]))
    return float(np.median(steps.max(axis=1))) if seen.any() else 0.0


def in_image(points: np.ndarray, keypoints: Keypoints, size: tuple[int, int]) -> np.ndarray:
    """Turn pixels of the keypoints' window into those of the whole image, which has `size`."""
    start, stop = np.reshape(keypoints.window, (2, 2))
    return (start + points / keypoints.size * (stop - start)) * size


def box_around(outline: Outline, size: tuple[int, int]) -> Box:
    """Return the box, never empty, of the part of an outline that is inside an image of `size`."""
    (xs, ys), (width, height) = zip(*outline, strict=True), size
    x0, y0 = min(max(math.floor(min(xs)), 0), width - 1), min(max(math.floor(min(ys)), 0), height - 1)
    return x0, y0, max(min(math.ceil(max(xs)), width), x0 + 1), max(min(math.ceil(max(ys)), height), y0 + 1)


def _projected(homography: np.ndarray, points: np.ndarray, nearest: float = NEAREST) -> np.ndarray:
    """Return where a homography takes points: NaN for those at a depth below `nearest`, if it is set."""
    mapped = points @ homography[:, :2].T + homography[:, 2]
    depth = mapped[:, 2:]
    return mapped[:, :2] / (np.where(depth >= nearest, depth, np.nan) if nearest else depth.clip(NEAREST))


def _inside(points: np.ndarray, keypoints: Keypoints) -> np.ndarray:
    return np.logical_and.reduce((points >= 0) & (points < keypoints.size), axis=1)


def _corners(box: np.ndarray) -> np.ndarray:
    return box[0] + _CORNERS * (box[1] - box[0])


def _area(corners: np.ndarray) -> float:
    (ax, ay), (bx, by) = corners[2:] - corners[:2]
    return float(abs(ax * by - ay * bx) / 2)


def _outline(corners: np.ndarray) -> Outline:
    return tuple((x, y) for x, y in corners.round(1).tolist())
