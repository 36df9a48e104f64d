"""Judging one pair of pictures: whether one is a copy, an edit or another shot, and which one to keep.

People delete what is called a copy, so every test here errs toward "no".
"""

import math
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from attnindex.duplicates import pixels
from attnindex.duplicates.edits import EditComparison
from attnindex.duplicates.keeper import QualityEvidence, Surround, choose_keeper, has_lost_detail
from attnindex.duplicates.registration import (
    Registration,
    common_size,
    corners_in,
    overlap,
    resample,
    residual_distortion,
    size_in,
)
from attnindex.duplicates.versions import Rendition, Version
from attnindex.geometry.windows import Window, fraction_inside
from attnindex.images import Grade
from attnindex.matching.thumbnails import QUERY_SHARE, STORED_SHARE
from attnindex.matching.verdict import Judge, Verdict
from attnindex.matching.weights import FEATURES
from attnindex.vision.keypoints.detail import decode_detail
from attnindex.vision.keypoints.transforms import mirrored

MAX_HYPOTHESES = 2  # A copy's alignment is always the first or the second that is tried.
MIN_INLIERS = 8  # An alignment with fewer inliers relates nothing.
MIN_COPY_LOG_ODDS = -1.5  # A copy looks like the very object, so less likely pairs skip the pixel tests.
MIN_EDIT_AGREEMENT = 0.68  # A watermark spoils the odds, but leaves this fraction of the detail in agreement.
MIN_OVERLAP = 0.15  # A smaller fraction of a picture is not a version of it.
MIN_CONTAINMENT = 0.94  # An edit or its original lies this far inside the other. Two shots of a pan do not.
MAX_DISTORTION = 0.12  # In pixels. An edit moves nothing, but a zoom from the same spot distorts a little.
MAX_EDIT_SIDE = 320  # Edits are judged at no more than this many pixels a side.
MIN_OVERLAP_SIDE = 24  # An overlap of fewer pixels a side is too small to judge.
MIN_LEGIBLE_SCALE = 0.7  # A picture that is compared at this fraction of its size or more hides no text.
MAX_SHARPNESS_SIDE = 768  # Sharpness is measured on a central crop of at most this many pixels a side.
MIN_SHOT_OVERLAP = 0.6  # Two shots of a scene share at least this fraction of each frame.
MIN_SHOT_AGREEMENT = 0.76  # Two shots that are not verified must agree in this fraction of their overlap.

_AGREEING = FEATURES["detail"].index("same_of_seen")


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
        0 if the first is the better one, and 1 if the second is.
    reasons
        For each picture, why it is worse if the other is kept; or None if the other cannot replace it.
    verdict
        Their alignment, in which the first is the query.
    """

    keeper: int
    reasons: tuple[str | None, str | None]
    verdict: Verdict


def relate(first: Version, second: Version, level: MatchLevel) -> Relation | None:
    """Return the relation of two pictures with different bytes, if it is within `level`."""
    if (verdict := _align(first, second)) is None:
        return None
    registration = Registration.fit(verdict, (first.entry.size, second.entry.size))
    relation = registration and _as_copy_or_edit(first, second, registration, verdict, level)
    if relation is None and level == MatchLevel.shot:
        relation = _as_shots(first, second, verdict)
    # Only a file's first page or frame is compared, so one that has or may have more is related to nothing.
    if relation and all(each.grade and not each.grade.several for each in (first, second)):
        return relation
    return None


def _align(first: Version, second: Version) -> Verdict | None:
    """Return the best alignment of the two pictures' keypoints, with the first as it is or mirrored."""
    if not (first.keypoints and second.keypoints and first.detail and second.detail):
        return None
    keypoints, payload = (
        replace(first.keypoints, grey=decode_detail(first.detail).levels),
        second.keypoints.encode(),
    )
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
    if verdict.log_odds < MIN_COPY_LOG_ODDS and (
        level == MatchLevel.copy or verdict.features[_AGREEING] < MIN_EDIT_AGREEMENT
    ):
        return None

    # A copy must pass as an edit too, and the small renditions are enough to test that.
    ours, theirs = first.small or first.coarse, second.small or second.coarse
    registration = registration.refine(ours, theirs)
    registered = ours, registration.apply(theirs)
    box = overlap(*registered)
    least_shared, most_shared = sorted(fraction_inside(each.box, box) for each in registered)
    size = common_size(box, *registered)
    size = np.rint(size * min(MAX_EDIT_SIDE / max(*size, 1), 1))
    if least_shared < MIN_OVERLAP or size.min() < MIN_OVERLAP_SIDE:
        return None
    small = [resample(each, box, size) for each in registered]
    if not (comparison := EditComparison(*small)).is_edit():
        return None

    # Only now are the original files decoded, where they exist.
    if first.original or second.original:
        ours, theirs = first.original or ours, second.original or theirs
        registered = ours, registration.refine(ours, theirs).apply(theirs)
        box = overlap(*registered)
    evidence = _quality_evidence((first, second), registered, (ours.scale, theirs.scale), box)
    keeper, reason = choose_keeper(evidence)

    # The other picture is a copy if the keeper holds all that it shows. Detail pictures cannot prove that.
    if first.small and second.small:
        size, member = common_size(box, *registered), 1 - keeper
        from_preview = not (first.original and second.original)
        is_reduced = from_preview and math.sqrt(size.prod() / evidence[member].pixels) < MIN_LEGIBLE_SCALE
        compared = (resample(registered[at], box, size) for at in (member, keeper))
        if (
            _can_replace(evidence[keeper], evidence[member])
            and not (is_reduced and pixels.has_text(small[0]))
            and not pixels.has_extra_content(*compared, from_preview=from_preview)
        ):
            reverse = "no better" if _can_replace(evidence[member], evidence[keeper]) else None
            return Relation(keeper, (reason, reverse) if keeper else (reverse, reason), verdict)

    # Otherwise it is an edit, unless the camera panned or zoomed.
    is_pan = most_shared < MIN_CONTAINMENT and all(each.surround == Surround.CONTENT for each in evidence)
    if level == MatchLevel.copy or is_pan or residual_distortion(*registered) > MAX_DISTORTION:
        return None
    screenshot = _screenshot(evidence, registered, small[0])
    keeper, reason = choose_keeper(
        evidence, comparison.marked_picture() if screenshot is None else screenshot
    )
    return Relation(keeper, (f"an edit: {reason}",) * 2, verdict)


def _screenshot(
    evidence: list[QualityEvidence], registered: tuple[Rendition, Rendition], shared: Image.Image
) -> int | None:
    """Return which picture, if either, is a screen or a page around a worse copy of the other."""
    for at, (outer, inner) in enumerate((evidence, evidence[::-1])):
        holds_worse_copy = outer.surround == Surround.CONTENT and has_lost_detail(outer, inner)
        if holds_worse_copy and pixels.has_text(registered[at].image) and not pixels.has_text(shared):
            return at
    return None


def _can_replace(keeper: QualityEvidence, member: QualityEvidence) -> bool:
    """Tell whether `member` has neither content outside `keeper` nor finer detail."""
    return member.surround != Surround.CONTENT and not has_lost_detail(keeper, member)


def _quality_evidence(
    versions: tuple[Version, Version],
    registered: tuple[Rendition, Rendition],
    scales: tuple[float, float],
    box: Window,
) -> list[QualityEvidence]:
    """Measure both pictures in their overlap `box`. `scales` has each rendition's own `scale`."""
    full_sizes = [size_in(box, each) / scale for each, scale in zip(registered, scales, strict=True)]
    # Sharpness is compared at the larger picture's full size, unless a rendition is reduced and limits it.
    limits = [size_in(box, each) for each, scale in zip(registered, scales, strict=True) if scale < 0.99]
    size = np.min([np.maximum(*full_sizes), *limits], axis=0)
    fraction = np.minimum(MAX_SHARPNESS_SIDE / size, 1)
    centre, radii = np.add(box[:2], box[2:]) / 2, np.subtract(box[2:], box[:2]) / 2 * fraction
    crop = (*(centre - radii), *(centre + radii))
    sharpness = pixels.relative_sharpness(*(resample(r, crop, np.rint(size * fraction)) for r in registered))
    return [
        QualityEvidence(
            entry=version.entry,
            grade=version.grade or Grade(),
            surround=_surround(registered[at], box),
            pixels=float(full_sizes[at].prod()),
            sharpness=sharpness[at],
            at_full_size=bool((size >= 0.95 * full_sizes[at]).all()),
        )
        for at, version in enumerate(versions)
    ]


def _surround(rendition: Rendition, box: Window) -> Surround:
    """Classify what a rendition shows outside a box, ignoring the pixels that blur with the box's edge."""
    corners = corners_in(box, rendition) + np.array([[-1], [1]]) * pixels.BORDER
    (x0, y0), (x1, y1) = np.rint(corners).astype(int).tolist()
    width, height = rendition.image.size
    # Each side's strip is rotated by its angle, so that its bottom edge touches the box.
    sides = {
        0: (0, 0, width, y0),
        90: (x1, 0, width, height),
        180: (0, y1, width, height),
        270: (0, 0, x0, height),
    }
    strips = [
        rendition.image.crop(side).rotate(angle, expand=True)
        for angle, side in sides.items()
        if side[0] < side[2] and side[1] < side[3]
    ]
    if not strips:
        return Surround.NOTHING
    return Surround.PADDING if all(map(pixels.is_padding, strips)) else Surround.CONTENT


def _as_shots(first: Version, second: Version, verdict: Verdict) -> Relation | None:
    """Judge two pictures as shots of one scene. Pages with one layout agree as much, so must be verified."""
    images = [(each.small or each.coarse).image for each in (first, second)]
    same_frame = min(verdict.measures[[QUERY_SHARE, STORED_SHARE]]) >= MIN_SHOT_OVERLAP
    same_scene = verdict.features[_AGREEING] >= MIN_SHOT_AGREEMENT and not pixels.has_text(images[0])
    if not (same_frame and (verdict.verified or same_scene)):
        return None
    if first.original and second.original:
        images = [first.original.image, second.original.image]
    side = min(MAX_SHARPNESS_SIDE * 2, *(max(image.size) for image in images))
    keeper = int(np.argmax([pixels.focus_measure(image, side) for image in images]))
    return Relation(keeper, ("another shot, less sharp",) * 2, verdict)
