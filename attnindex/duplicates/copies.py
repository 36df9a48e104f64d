"""How two pictures are related, and which of them is the one to keep.

People delete what is called a copy, so every test here errs toward "no".
"""

import math
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from PIL import Image

from attnindex.duplicates import pixels
from attnindex.duplicates.edits import Difference
from attnindex.duplicates.keeper import Case, Outside, choose, has_lost_detail
from attnindex.duplicates.registration import (
    Registration,
    corners_in,
    grid,
    overlap,
    pixels_in,
    sampled,
    warp,
)
from attnindex.duplicates.versions import Version, View
from attnindex.geometry.windows import Window, share_inside
from attnindex.images import Grade
from attnindex.matching.agreement import QUERY_SHARE, STORED_SHARE
from attnindex.matching.verdict import Judge, Verdict
from attnindex.matching.weights import FEATURES
from attnindex.vision.keypoints.detail import decode_detail
from attnindex.vision.keypoints.edits import mirrored

TRIES = 2  # A copy's alignment is the first or the second guess.
LEAST_INLIERS = 8
LEAST_SHARE = 0.15  # A smaller part of a picture is not a version of it.
CONTAINED = 0.94  # Of an edit, or else of its original, this much is shared. Two shots of a pan fail this.
MOST_WARP = 0.12  # Pixels. An edit moves nothing, but a zoom from the same spot bends the picture a little.
SMALL_SIDE = 320  # Edits are judged at no more than this size.
LEAST_SIDE = 24  # Nothing is judged below this one.
SEEN = 0.7  # A picture that is compared at this share of its size, or more, hides no print.
SHARPNESS_SIDE = 768  # Sharpness is measured on at most this many pixels a side, from the middle.
LEAST_ODDS = -1.5  # A copy looks like the very object, and pairs that do not are spared the look at pixels.
EDITED = 0.68  # A watermark spoils that, but leaves this share of the detail in agreement.
SAME_FRAME, SAME_SCENE = 0.6, 0.76  # Two shots share this much of each frame, and agree in this much of that.

_AGREEING = FEATURES["detail"].index("middle_agreeing_all")


class Level(IntEnum):
    """The values of `match`. Each takes in those before it."""

    copy = 0
    edit = 1
    shot = 2

    @classmethod
    def named(cls, match: str) -> "Level":
        if match not in tuple(cls.__members__):
            raise ValueError(f"match={match!r}: it takes one of {', '.join(map(repr, cls.__members__))}")
        return cls[match]


class Relation(NamedTuple):
    """What one picture is to another.

    Attributes
    ----------
    keeper
        0 if the first is the better one, and 1 if the second is.
    reasons
        For each, how it falls short if the other is kept; None if it cannot stand behind the other.
    verdict
        Their alignment, in which the first is the query.
    """

    keeper: int
    reasons: tuple[str | None, str | None]
    verdict: Verdict


def relate(first: Version, second: Version, level: Level) -> Relation | None:
    """Return the relation of two pictures of different bytes, if it is within `level`."""
    verdict = _align(first, second)
    if verdict is None:
        return None
    registration = Registration.of(verdict, (first.entry.size, second.entry.size))
    relation = registration and _as_versions(first, second, registration, verdict, level)
    if relation is None and level == Level.shot:
        relation = _as_shots(first, second, verdict)
    # Only its first page or frame is known of a file, so one that has or may have more is like no other.
    if relation and all(each.grade and not each.grade.several for each in (first, second)):
        return relation
    return None


def _align(first: Version, second: Version) -> Verdict | None:
    if not (first.keypoints and second.keypoints and first.detail and second.detail):
        return None
    keypoints, payload = replace(first.keypoints, grey=decode_detail(first.detail)), second.keypoints.encode()
    judges = Judge(keypoints, TRIES), Judge(mirrored(keypoints), TRIES)
    found = [(verdict, judge) for judge in judges for verdict in judge.align([payload])[0]]
    verdict, judge = max(found, key=lambda each: each[0].inlier_score, default=(None, judges[0]))
    if verdict is None or len(verdict.inliers) < LEAST_INLIERS:
        return None
    return judge.with_detail(verdict, decode_detail(second.detail))


def _as_versions(
    first: Version, second: Version, registration: Registration, verdict: Verdict, level: Level
) -> Relation | None:
    """Judge two pictures that lie on each other as copies do: first by their small views, which is quick."""
    if verdict.log_odds < LEAST_ODDS and (level == Level.copy or verdict.features[_AGREEING] < EDITED):
        return None
    ours, theirs = first.small or first.coarse, second.small or second.coarse
    registration = registration.refined(ours, theirs)
    views = ours, registration.apply(theirs)
    box = overlap(*views)
    shares, size = sorted(share_inside(view.box, box) for view in views), grid(box, *views)
    size = np.rint(size * min(SMALL_SIDE / max(*size, 1), 1))
    if shares[0] < LEAST_SHARE or size.min() < LEAST_SIDE:
        return None
    small = sampled(views[0], box, size), sampled(views[1], box, size)
    difference = Difference(*small)
    if not difference.is_edit():
        return None

    both_read = bool(first.original and second.original)
    if first.original or second.original:
        ours, theirs = first.original or ours, second.original or theirs
        registration = registration.refined(ours, theirs)
        views = ours, registration.apply(theirs)
        box = overlap(*views)
    cases = _cases((first, second), views, (ours.density, theirs.density), box)
    keeper, reason = choose(cases)
    if first.small and second.small:
        size, member = grid(box, *views), 1 - keeper
        seen = both_read or math.sqrt(size.prod() / cases[member].pixels) >= SEEN
        may_go = _may_go(cases[member], cases[keeper]) and (seen or not pixels.has_print(small[0]))
        compared = (sampled(views[at], box, size) for at in (member, keeper))
        if may_go and not pixels.shows_more(*compared, previewed=not both_read):
            other = "no better" if _may_go(cases[keeper], cases[member]) else None
            return Relation(keeper, (reason, other) if keeper else (other, reason), verdict)
    is_pan = shares[1] < CONTAINED and all(case.outside == Outside.CONTENT for case in cases)
    if level == Level.copy or is_pan or warp(*views) > MOST_WARP:
        return None
    framed = _framed(cases, views, small[0])
    keeper, reason = choose(cases, difference.marked() if framed is None else framed)
    return Relation(keeper, (f"an edit: {reason}",) * 2, verdict)


def _framed(cases: list[Case], views: tuple[View, View], shared: Image.Image) -> int | None:
    """Return which picture, if either, is a screen or a page around a worse copy of the other."""
    for at, (case, other) in enumerate((cases, cases[::-1])):
        holds_worse = case.outside == Outside.CONTENT and has_lost_detail(case, other)
        if holds_worse and pixels.has_print(views[at].image) and not pixels.has_print(shared):
            return at
    return None


def _may_go(member: Case, keeper: Case) -> bool:
    return member.outside != Outside.CONTENT and not has_lost_detail(keeper, member)


def _cases(
    versions: tuple[Version, Version], views: tuple[View, View], densities: tuple[float, float], box: Window
) -> list[Case]:
    """Gather what speaks for each picture. `densities` says how much of its full size each view has."""
    native = [pixels_in(box, view) / density for view, density in zip(views, densities, strict=True)]
    # Detail is compared at the larger picture's size, unless one of them was not seen at all of its own.
    finest = np.maximum(*native)
    limits = [pixels_in(box, view) for view, density in zip(views, densities, strict=True) if density < 0.99]
    size = np.min([finest, *limits], axis=0)
    part = np.minimum(SHARPNESS_SIDE / size, 1)
    centre, reach = np.add(box[:2], box[2:]) / 2, np.subtract(box[2:], box[:2]) / 2 * part
    middle = (*(centre - reach), *(centre + reach))
    sharpness = pixels.sharpness(*(sampled(view, middle, np.rint(size * part)) for view in views))
    return [
        Case(
            version.entry,
            version.grade or Grade(),
            _outside(view, box),
            float(own.prod()),
            sharp,
            bool((size >= 0.95 * own).all()),
        )
        for version, view, own, sharp in zip(versions, views, native, sharpness, strict=True)
    ]


def _outside(view: View, box: Window) -> Outside:
    """Say what a view shows beyond a box, leaving out the pixels that blur with its edge."""
    corners = corners_in(box, view)
    (x0, y0), (x1, y1) = np.rint(corners + np.array([[-1], [1]]) * pixels.MARGIN).astype(int).tolist()
    width, height = view.image.size
    strips = {
        0: (0, 0, width, y0),
        90: (x1, 0, width, height),
        180: (0, y1, width, height),
        270: (0, 0, x0, height),
    }
    parts = [
        view.image.crop(s).rotate(turn, expand=True)
        for turn, s in strips.items()
        if s[0] < s[2] and s[1] < s[3]
    ]
    if not parts:
        return Outside.NOTHING
    return Outside.PLAIN if all(map(pixels.is_border, parts)) else Outside.CONTENT


def _as_shots(first: Version, second: Version, verdict: Verdict) -> Relation | None:
    """Judge two shots of a scene. Pages of one layout agree as much as those do, so they must be verified."""
    views = [each.small or each.coarse for each in (first, second)]
    same_frame = min(verdict.measures[[QUERY_SHARE, STORED_SHARE]]) >= SAME_FRAME
    same_scene = verdict.features[_AGREEING] >= SAME_SCENE and not pixels.has_print(views[0].image)
    if not (same_frame and (verdict.verified or same_scene)):
        return None
    if first.original and second.original:
        views = [first.original, second.original]
    side = min(SHARPNESS_SIDE * 2, *(max(view.image.size) for view in views))
    keeper = int(np.argmax([pixels.crispness(view.image, side) for view in views]))
    return Relation(keeper, ("another shot, less sharp",) * 2, verdict)
