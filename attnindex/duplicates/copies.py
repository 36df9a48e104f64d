"""Judging one pair of pictures: whether one is a copy, an edit or another shot, and which one leads."""

from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from attnindex.duplicates import pixels, shots
from attnindex.duplicates.edits import EditComparison
from attnindex.duplicates.leads import lead_of_edits
from attnindex.duplicates.pairs import Pair, Surround
from attnindex.duplicates.reasons import copy_reason, edit_reason
from attnindex.duplicates.registration import (
    Registration,
    common_size,
    overlap,
    resample,
    residual_distortion,
)
from attnindex.duplicates.spares import find_holders
from attnindex.duplicates.versions import Version
from attnindex.geometry.windows import fraction_inside
from attnindex.matching.verdict import Judge, Verdict
from attnindex.vision.keypoints.detail import decode_detail
from attnindex.vision.keypoints.transforms import mirrored

MAX_HYPOTHESES = 2  # A copy's alignment is always the first or the second that is tried.
MIN_INLIERS = 8  # An alignment with fewer inliers relates nothing.
MIN_OVERLAP = 0.15  # A smaller fraction of a picture is not a version of it.
MIN_CONTAINMENT = 0.94  # An edit or its original lies this far inside the other. Two shots of a pan do not.
MAX_DISTORTION = 0.12  # In pixels. An edit moves nothing, but a zoom from the same spot distorts a little.
MAX_EDIT_SIDE = 320  # Edits are judged at no more than this many pixels a side.
MIN_OVERLAP_SIDE = 24  # An overlap of fewer pixels a side is too small to judge.


class MatchLevel(IntEnum):
    """The values of the option `match`. Each level includes those before it."""

    copy = 0
    edit = 1
    shot = 2

    @classmethod
    def named(cls, match: str) -> Self:
        if match not in tuple(cls.__members__):
            raise ValueError(f"match={match!r}: it takes one of {', '.join(map(repr, cls.__members__))}")
        return cls[match]


class Relation(NamedTuple):
    """How the two pictures of a pair are related.

    Attributes
    ----------
    keeper
        0 if the first is the better one, 1 if the second is, and None if they are equals.
    reasons
        For each picture, how it differs if the other is kept; or None if the other cannot stand for it.
    verdict
        Their alignment, in which the first is the query.
    """

    keeper: int | None
    reasons: tuple[str | None, str | None]
    verdict: Verdict


def relate(first: Version, second: Version, level: MatchLevel) -> Relation | None:
    """Return the relation of two pictures with different bytes, if it is within `level`."""
    if level == MatchLevel.copy and not (first.has_original and second.has_original):
        return None
    if (verdict := align(first, second)) is None:
        return None
    registration = Registration.fit(verdict, (first.entry.size, second.entry.size))
    relation = registration and _as_copy_or_edit(first, second, registration, verdict, level)
    if relation is None and level == MatchLevel.shot and shots.is_one_scene(first, second, verdict):
        sharper = shots.sharper(first, second)
        reasons = ["another shot, sharper" if at == sharper else "another shot, less sharp" for at in (0, 1)]
        return Relation(sharper, (reasons[0], reasons[1]), verdict)
    return relation


def align(first: Version, second: Version) -> Verdict | None:
    """Return the best alignment of the two pictures' keypoints, with the first as it is or mirrored."""
    if not (first.keypoints and second.keypoints and first.detail and second.detail):
        return None
    keypoints = replace(first.keypoints, grey=decode_detail(first.detail).levels)
    payload = second.keypoints.encode()
    judges = Judge(keypoints, MAX_HYPOTHESES), Judge(mirrored(keypoints), MAX_HYPOTHESES)
    found = [(verdict, judge) for judge in judges for verdict in judge.align([payload])[0]]
    verdict, judge = max(found, key=lambda each: each[0].inlier_score, default=(None, judges[0]))
    if verdict is None or len(verdict.inliers) < MIN_INLIERS:
        return None
    return judge.with_detail(verdict, decode_detail(second.detail))


def _as_copy_or_edit(
    first: Version, second: Version, registration: Registration, verdict: Verdict, level: MatchLevel
) -> Relation | None:
    """Judge two pictures whose keypoints fit a registration, with the cheapest tests first."""
    # A copy must pass as an edit too, and the small renditions are enough to test that.
    registration = registration.refine(first.small, second.small)
    registered = first.small, registration.apply(second.small)
    box = overlap(*registered)
    least_shared, most_shared = sorted(fraction_inside(each.box, box) for each in registered)
    size = common_size(box, *registered)
    size = np.rint(size * min(MAX_EDIT_SIDE / max(*size, 1), 1))
    if least_shared < MIN_OVERLAP or size.min() < MIN_OVERLAP_SIDE:
        return None
    if not (comparison := EditComparison(*(resample(each, box, size) for each in registered))).is_edit():
        return None

    pair = Pair(first, second, registration)  # Only now are the original files decoded, where they exist.
    holders = find_holders(pair)
    if any(holders):
        is_bare = [surround != Surround.PADDING for surround in pair.surrounds]
        merits = [(holds, is_bare[at]) for at, holds in enumerate(holders)]
        reasons = [copy_reason(pair, at) if holders[1 - at] else None for at in (0, 1)]
        keeper = None if merits[0] == merits[1] else int(merits[1] > merits[0])
        return Relation(keeper, (reasons[0], reasons[1]), verdict)

    # Otherwise it is an edit, unless the camera panned or zoomed.
    is_pan = most_shared < MIN_CONTAINMENT and all(each == Surround.CONTENT for each in pair.surrounds)
    if level == MatchLevel.copy or is_pan or residual_distortion(*pair.registered) > MAX_DISTORTION:
        return None
    marked = _screenshot(pair)
    marked = comparison.marked_picture() if marked is None else marked
    return Relation(
        lead_of_edits(pair, marked), (edit_reason(pair, 0, marked), edit_reason(pair, 1, marked)), verdict
    )


def _screenshot(pair: Pair) -> int | None:
    """Return which picture, if either, is a screen or a page around a smaller copy of the other."""
    for at in 0, 1:
        is_around = pair.surrounds[at] == Surround.CONTENT and pair.is_larger(1 - at)
        if (
            is_around
            and pixels.has_text(pair.registered[at].image)
            and not pixels.has_text(pair.overlaps[at])
        ):
            return at
    return None
