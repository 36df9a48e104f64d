"""Judging one pair of pictures: whether one is a copy, an edit or another shot, and which one leads."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple, Self

from attnindex.duplicates import pixels, shots
from attnindex.duplicates.edits import EditComparison, have_other_print
from attnindex.duplicates.leads import lead_of_edits
from attnindex.duplicates.pairs import Pair, Surround
from attnindex.duplicates.reasons import copy_reason, edit_reason
from attnindex.duplicates.registration import (
    Registration,
    common_size,
    overlap,
    residual_distortion,
    shared_parts,
)
from attnindex.duplicates.spares import find_holders
from attnindex.duplicates.versions import Version
from attnindex.geometry.windows import fraction_inside
from attnindex.images import PREVIEW_SIDE
from attnindex.matching.confidence import confidence_of
from attnindex.matching.verdict import Judge, Verdict
from attnindex.matching.weights import FEATURES
from attnindex.vision.keypoints.detail import decode_detail
from attnindex.vision.keypoints.transforms import mirrored

MAX_HYPOTHESES = 2  # A copy's alignment is always the first or the second that is tried.
MIN_INLIERS = 8  # An alignment with fewer inliers relates nothing.
MIN_COPY_AGREEMENT = 0.8  # In a copy, the change network finds more than this share of the detail the same.
MIN_EDIT_AGREEMENT = 0.6  # A watermark leaves more than this share. Lower pairs skip the pixel tests.
MIN_OVERLAP = 0.15  # A smaller fraction of a picture is not a version of it.
MIN_CONTAINMENT = 0.94  # An edit or its original lies this far inside the other. Two shots of a pan do not.
MAX_DISTORTION = 0.12  # In pixels. An edit moves nothing, but a zoom from the same spot distorts a little.
MAX_PAGE_SIDE = 1600  # The print of two pages is compared at no more than this, or 135 dpi for A4.
MIN_OVERLAP_SIDE = 24  # An overlap of fewer pixels a side is too small to judge.

_AGREEMENT = FEATURES["detail"].index("same_of_seen")  # This feature is the logit of that share.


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
    reasons: Sequence[str | None]
    verdict: Verdict


def relate(first: Version, second: Version, level: MatchLevel) -> Relation | None:
    """Return the relation of two pictures with different bytes, if it is within `level`."""
    if level == MatchLevel.copy and not (first.has_original and second.has_original):
        return None
    if (verdict := align(first, second)) is None:
        return None
    relation = _as_copy_or_edit(first, second, verdict, level)
    if relation is None and level == MatchLevel.shot and shots.is_one_scene(first, second, verdict):
        sharper = shots.sharper(first, second)
        reasons = ["another shot, sharper" if at == sharper else "another shot, less sharp" for at in (0, 1)]
        return Relation(sharper, reasons, verdict)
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


def register(first: Version, second: Version, verdict: Verdict) -> Registration | None:
    """Register two pictures by their small renditions, unless they have perspective or share too little."""
    if (registration := Registration.fit(verdict, (first.entry.size, second.entry.size))) is None:
        return None
    registration = registration.refine(first.small, second.small)
    registered = first.small, registration.apply(second.small)
    box = overlap(*registered)
    is_enough = min(fraction_inside(each.box, box) for each in registered) >= MIN_OVERLAP
    return registration if is_enough and common_size(box, *registered).min() >= MIN_OVERLAP_SIDE else None


def _as_copy_or_edit(first: Version, second: Version, verdict: Verdict, level: MatchLevel) -> Relation | None:
    """Judge two aligned pictures, with the cheapest tests first."""
    agreement = confidence_of(verdict.features[_AGREEMENT])
    if agreement < (MIN_COPY_AGREEMENT if level == MatchLevel.copy else MIN_EDIT_AGREEMENT):
        return None
    if (registration := register(first, second, verdict)) is None:
        return None
    # A copy must pass as an edit too, and the small renditions are enough to test that.
    comparison = EditComparison(*shared_parts((first.small, registration.apply(second.small)), PREVIEW_SIDE))
    if not comparison.is_edit():
        return None

    pair = Pair(first, second, registration)  # Only now are the original files decoded, where they exist.
    if any(holders := find_holders(pair)):
        merits = [(holders[at], pair.surrounds[at] != Surround.PADDING) for at in (0, 1)]
        reasons = [copy_reason(pair, at) if holders[1 - at] else None for at in (0, 1)]
        return Relation(None if merits[0] == merits[1] else int(merits[1] > merits[0]), reasons, verdict)
    if level == MatchLevel.copy or _is_other_picture(pair):
        return None
    marked = _screenshot(pair)
    marked = comparison.marked_picture() if marked is None else marked
    lead = lead_of_edits(pair, marked)
    marked = None if marked == lead else marked  # Then it was no mark.
    return Relation(lead, [edit_reason(pair, at, marked) for at in (0, 1)], verdict)


def _is_other_picture(pair: Pair) -> bool:
    """Tell whether what looks like an edit when it is small is a pan, a zoom or another page of one form."""
    most_shared = max(fraction_inside(each.box, pair.box) for each in pair.registered)
    if most_shared < MIN_CONTAINMENT and all(each == Surround.CONTENT for each in pair.surrounds):
        return True
    if residual_distortion(*pair.registered) > MAX_DISTORTION:
        return True
    are_pages = all(map(pixels.has_text, pair.overlaps))
    return are_pages and have_other_print(*shared_parts(pair.registered, MAX_PAGE_SIDE))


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
