"""Where an aligned object is: its four corners in the stored image and in the query.

Inliers mark only an object's print. So a whole picture is taken for the object if it lies inside the
other, as a book's cover does in a photo of the book; failing that, the stored region that the inliers fill.
"""

import math
from collections.abc import Sequence

import numpy as np

from attnindex.geometry.homography import (
    MIN_PROJECTIVE_DEPTH,
    UNIT_CORNERS,
    Outline,
    corners_of,
    depths,
    project,
    scaling,
    square_to,
)
from attnindex.geometry.windows import area_of
from attnindex.images import Box
from attnindex.matching.thumbnails import COVERAGE, INLIER_BOX, OVERALL_ERROR, QUERY_SHARE, STORED_SHARE
from attnindex.matching.verdict import Verdict
from attnindex.vision.description import FIRST_OBJECT, UINT16_SCALE
from attnindex.vision.keypoints.record import Keypoints

MIN_SHARE_IN_VIEW = 0.7  # A picture lies inside the other if this share of it is in view there,
MIN_SHARE_MARGIN = 0.1  # and the share of the other that it shows is smaller by this much.
MAX_CUT_SIZE = 0.2  # One with this share of the other's area may be cut by the frame, as on a shelf.
MIN_INLIER_AREA = 0.45  # Such a picture is all object if inliers or agreeing print cover this share of it.
# A picture that is plain outside its print is all object too, if it passes these three limits.
MIN_PLAIN_COVERAGE = 0.55  # This share of its keypoints lie near inliers.
MAX_PLAIN_ERROR = 0.55  # The thumbnails' colours differ by no more than this.
MIN_PLAIN_EDGE = 10  # The other picture has a step of this many levels along its frame.
# A white margin is part of the object if the query shows that step too, and most of the margin has
MIN_MARGIN_LIGHTNESS = 0.8  # this share of the lightness of the object's lightest parts.
MIN_HELD_SHARE = 0.5  # A region stands for the inliers if it holds this share of their box,
MIN_REGION_IOU = 0.15  # with this intersection over union.
MAX_SIZELESS_INLIERS = 5  # This few inliers say nothing of an object's size, so any such region will do.

_ALONG = np.linspace(-0.45, 0.45, 8)
_RIM = np.concatenate(
    [np.column_stack([_ALONG, np.full(8, end)])[:, ::way] for end in (-0.5, 0.5) for way in (1, -1)]
)
# Points just inside a frame, then just outside, in fractions of it.
_ACROSS_RIM = 0.5 + np.concatenate([0.9 * _RIM, 1.15 * _RIM])
_INTERIOR = 0.5 + np.dstack(np.meshgrid(_ALONG, _ALONG)).reshape(-1, 2)


def outlines(
    verdict: Verdict, regions: np.ndarray, sizes: Sequence[tuple[int, int]], boxed: Sequence[bool]
) -> tuple[Outline, Outline]:
    """Return the object's corners in full-size pixels, in the stored image and in the query.

    `regions` has the boxes of the stored image's. `sizes` and `boxed` say, of that image and of the query,
    how large it is and whether the user has marked the object in it.
    """
    stored, query, forward = verdict.stored, verdict.query, verdict.homography
    backward, measures = np.linalg.inv(forward), verdict.measures.tolist()
    inliers = _intersection(measures[INLIER_BOX : INLIER_BOX + 4], (0, 0, *stored.size))

    plain = measures[COVERAGE] >= MIN_PLAIN_COVERAGE and measures[OVERALL_ERROR] <= MAX_PLAIN_ERROR

    def is_object(
        own: Keypoints, other: Keypoints, homography: np.ndarray, shares: Sequence[float], boxed: bool
    ) -> bool:
        is_in_view = shares[0] >= MIN_SHARE_IN_VIEW or shares[1] <= MAX_CUT_SIZE * shares[0]
        if not is_in_view or depths(homography, corners_of((0, 0, *own.size))).min() < MIN_PROJECTIVE_DEPTH:
            return False
        marked = area_of(inliers) / area_of((0, 0, *stored.size)) / max(measures[STORED_SHARE], 1e-9)
        return boxed or (
            shares[1] <= shares[0] - MIN_SHARE_MARGIN
            and (
                max(marked, verdict.same_share) >= MIN_INLIER_AREA
                or (
                    plain
                    and _edge_contrast(*_across_rim(homography @ scaling(own.size), other)) >= MIN_PLAIN_EDGE
                )
            )
        )

    shares = measures[STORED_SHARE], measures[QUERY_SHARE]
    if not boxed[0] and _shows_white_margins(forward, stored, query):
        corners = project(_whole_picture(stored), UNIT_CORNERS)
    elif is_object(stored, query, forward, shares, boxed[0]):
        corners = np.array(corners_of((0, 0, *stored.size)))
    elif is_object(query, stored, backward, shares[::-1], boxed[1]):
        corners = project(backward, corners_of((0, 0, *query.size)), MIN_PROJECTIVE_DEPTH)
    else:
        corners = np.array(
            corners_of(
                _nearest_region(inliers, regions, stored, len(verdict.inliers) <= MAX_SIZELESS_INLIERS)
            )
        )
    in_query = project(forward, corners, MIN_PROJECTIVE_DEPTH)
    return _outline(corners, stored, sizes[0]), _outline(in_query, query, sizes[1])


def box_around(outline: Outline, size: tuple[int, int]) -> Box:
    """Return the box, never empty, of the part of an outline that is inside an image of `size`."""
    (xs, ys), (width, height) = zip(*outline, strict=True), size
    x0, y0 = min(max(math.floor(min(xs)), 0), width - 1), min(max(math.floor(min(ys)), 0), height - 1)
    return x0, y0, max(min(math.ceil(max(xs)), width), x0 + 1), max(min(math.ceil(max(ys)), height), y0 + 1)


def _nearest_region(
    inliers: Sequence[float], regions: np.ndarray, stored: Keypoints, few: bool
) -> Sequence[float]:
    """Return the box of the region that the inliers' box stands for, or else that box."""
    x0, y0, x1, y1 = stored.window
    zoom = [stored.size[0] / (x1 - x0), stored.size[1] / (y1 - y0)] * 2
    best, least = inliers, 0.0 if few else MIN_REGION_IOU
    for box in ((regions[FIRST_OBJECT:] / UINT16_SCALE - (x0, y0, x0, y0)) * zoom).tolist():
        shared = area_of(_intersection(box, inliers))
        overlap = shared / max(area_of(box) + area_of(inliers) - shared, 1e-9)
        if shared >= MIN_HELD_SHARE * area_of(inliers) and overlap > least:
            best, least = box, overlap
    return best


def _whole_picture(keypoints: Keypoints) -> np.ndarray:
    """Return the homography from fractions of the whole image to pixels of the keypoints' window."""
    return np.asarray(scaling(keypoints.size) @ np.linalg.inv(square_to(keypoints.window)))


def _shows_white_margins(forward: np.ndarray, stored: Keypoints, query: Keypoints) -> bool:
    """Whether the margins that were left out of the stored window are paper, and not a studio's backdrop."""
    to_query, rim = forward @ _whole_picture(stored), _ACROSS_RIM[: len(_RIM)]
    in_margin = ((rim < stored.window[:2]) | (rim > stored.window[2:])).any(axis=1)
    if not in_margin.any() or depths(to_query, UNIT_CORNERS).min() < MIN_PROJECTIVE_DEPTH:
        return False
    inside, outside = _across_rim(to_query, query)
    margin, lightest = (
        inside[in_margin].min(axis=1),
        _colours_at(forward @ scaling(stored.size), _INTERIOR, query),
    )
    is_light = margin >= MIN_MARGIN_LIGHTNESS * np.nan_to_num(lightest).max()
    return bool(is_light.mean() >= MIN_SHARE_IN_VIEW and _edge_contrast(inside, outside) >= MIN_PLAIN_EDGE)


def _colours_at(homography: np.ndarray, points: np.ndarray, keypoints: Keypoints) -> np.ndarray:
    """Return the thumbnail's RGB where a homography takes `points` in its window, or NaN outside that."""
    positions = project(homography, points, MIN_PROJECTIVE_DEPTH) / keypoints.size
    seen = ((positions >= 0) & (positions < 1)).all(axis=1, keepdims=True)
    columns, rows = (positions * seen * keypoints.colours.shape[::-1]).astype(int).T
    return np.where(seen, keypoints.rgb((rows, columns)), np.nan)


def _across_rim(homography: np.ndarray, outer: Keypoints) -> list[np.ndarray]:
    """Return the colours that `outer` has just inside and just outside the mapped unit square."""
    return np.split(_colours_at(homography, _ACROSS_RIM, outer), 2)


def _edge_contrast(inside: np.ndarray, outside: np.ndarray) -> float:
    """Return the usual step in colour across a frame."""
    steps = abs(inside - outside).max(axis=1)
    return float(np.median(steps[steps >= 0])) if (steps >= 0).any() else 0.0


def _outline(corners: np.ndarray, keypoints: Keypoints, size: tuple[int, int]) -> Outline:
    points = keypoints.in_image(np.divide(corners, keypoints.size), size)
    return tuple((x, y) for x, y in points.round(2).tolist())


def _intersection(a: Sequence[float], b: Sequence[float]) -> Sequence[float]:
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
