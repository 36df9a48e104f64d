"""Whether one picture is a copy of another, and not just another photo of the same thing.

People delete what is called a copy, so every test here errs toward "no".
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from attnindex.images import decode_preview
from attnindex.jobs.duplicates.detail import same_detail
from attnindex.jobs.duplicates.overlay import Overlay, covered, fit_overlay
from attnindex.matching.agreement import ATTENDED_ERROR, INLIER_ERROR, OVERALL_ERROR
from attnindex.matching.verdict import judge
from attnindex.vision.keypoints.edits import mirrored
from attnindex.vision.keypoints.values import Keypoints

TRIES = 2  # A copy's alignment is the first or the second guess.
LEAST_INLIERS = 10
MOST_ERROR = 0.9  # Pixels, of the median inlier. Another shot has perspective and parallax.
# The share `CONTAINED` of one picture lies inside the other, and covers at least `LEAST_SHARE` of that.
# Two shots of a pan fail this, as each shows something of its own.
CONTAINED, LEAST_SHARE = 0.94, 0.15
MAGNIFIED = 1.15  # Cropping adds no pixels, so a part enlarged by more than this may be a zoomed shot.
UPRIGHT = 0.2  # A picture that is turned by more degrees than this, past quarter turns, was held by hand.
MOST_COLOUR_ERROR = 0.3  # Of the thumbnails, over all that both show.
# Without previews the thumbnails alone decide, so they must agree more closely, and where attended too.
MOST_BLIND_ERROR, MOST_BLIND_EXCESS = 0.16, 0.12


class Side(NamedTuple):
    """One picture of a pair: its id, its full size, and its encoded keypoints."""

    image_id: int
    size: tuple[int, int]
    payload: bytes


class Link(NamedTuple):
    """Two pictures whose keypoints lie as a copy's do.

    Attributes
    ----------
    parts
        For each, the points of a grid over it that the other shows too.
    alike
        Whether their thumbnails agree closely enough to do without previews.
    """

    first: Side
    second: Side
    overlay: Overlay
    parts: tuple[np.ndarray, np.ndarray]
    alike: bool


def link(first: Side, second: Side, mirror: bool) -> Link | None:
    """Test two pictures by their keypoints and thumbnails, the first as it is or in the `mirror`."""
    keypoints = Keypoints.decode(first.payload)
    (found,) = judge(mirrored(keypoints) if mirror else keypoints, [second.payload], TRIES)
    alignment = max(found, key=lambda verdict: verdict.geometry, default=None)
    if alignment is None or len(alignment.inliers) < LEAST_INLIERS:
        return None
    overall, attended, usual = alignment.measures[[OVERALL_ERROR, ATTENDED_ERROR, INLIER_ERROR]].tolist()
    overlay, error = fit_overlay(alignment, first.size, second.size)
    if error > MOST_ERROR or overall > MOST_COLOUR_ERROR:
        return None
    parts = (
        covered(keypoints, first.size, overlay.inverse(), second.size),
        covered(alignment.stored, second.size, overlay, first.size),
    )
    less, more = sorted(part.mean() for part in parts)
    if more < CONTAINED or less < LEAST_SHARE:
        return None
    magnified = abs(overlay.turn) ** (1 if parts[0].mean() > parts[1].mean() else -1) > MAGNIFIED
    if less < CONTAINED and magnified and _zoomed_in(overlay, first.size, second.size):
        return None
    alike = overall <= MOST_BLIND_ERROR and attended - usual <= MOST_BLIND_EXCESS
    return Link(first, second, overlay, parts, alike)


def _zoomed_in(overlay: Overlay, size: tuple[int, int], second_size: tuple[int, int]) -> bool:
    """Whether a magnified part of a picture is a shot of its own, and not the photo in a screenshot.

    A camera's zoom keeps the picture's size, and the hand that holds it turns a little.
    """
    askew = abs(cmath.phase(overlay.turn**4)) / 4  # From the nearest quarter turn.
    return sorted(size) == sorted(second_size) or askew > math.radians(UPRIGHT)


def is_copy(found: Link, first_preview: bytes | None, second_preview: bytes | None) -> bool:
    """Judge a link by the previews' fine detail or, if one is missing, by the thumbnails."""
    if first_preview is None or second_preview is None:
        return found.alike
    pictures = (
        decode_preview(first_preview, found.first.size),
        decode_preview(second_preview, found.second.size),
    )
    return same_detail(*pictures, found.overlay)
