"""Whether two pictures show the very same object. The answer depends on nothing but those two."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from attnindex.geometry.homography import scaling
from attnindex.geometry.warping import ImagePyramid
from attnindex.matching import thumbnails
from attnindex.matching.alignment import (
    ALIGNMENT,
    HOMOGRAPHY,
    IN_QUERY,
    INLIER_SCORE,
    RECORD,
    align,
    hypothesis_scores,
)
from attnindex.matching.change import detect_change, network_inputs
from attnindex.matching.colours import ground_level, object_colour_features
from attnindex.matching.confidence import MIN_VERIFIED_CONFIDENCE, confidence_of
from attnindex.matching.deformation import fit_deformation
from attnindex.matching.evidence import change_features
from attnindex.matching.overlay import Overlay, overlay, overlay_grid
from attnindex.matching.packed import join
from attnindex.matching.weights import FEATURES, fitted, thumbnail_features, unless_by_chance, upper_bound
from attnindex.vision.keypoints.detail import Detail
from attnindex.vision.keypoints.record import UNKNOWN_COLOUR, Keypoints

MAX_ALIGNMENTS = 4  # Hypotheses refined for each picture. A book needs one, but buildings repeat themselves.
MIN_GEOMETRY_LOG_ODDS = -4.0  # Alignments with no more `geometry` than this are dropped.
MIN_DETAIL_LOG_ODDS = -5.0  # Detail almost never rescues a pair with lower log-odds.
MAX_TOUCHING_GAP = 0.03  # Boxes with a smaller gap than this share of the query's side count as meeting.
MAX_IN_PLACE_GAP = 0.01  # Two keypoints with a smaller gap than this share of their images are at one place.
# No light gives a stronger colour cast than this. A logo in another ink differs in nothing else.
MAX_LIGHT_CAST = 0.85
CAST_PENALTY = 20.0  # The log-odds that are taken off for each unit beyond it.
# A mean error in hue beyond this is another colour. The fit has next to no right pair with more.
MAX_HUE_ERROR = 0.35
HUE_PENALTY = 10.0  # The log-odds that are taken off for each factor of e beyond it.
# A scrap, such as one word, is no object. The log-odds are at most 0 where this many cells of print agree,
SCRAP_CELLS = 12
SCRAP_SLOPE = 6.0  # and rise by this much with the logarithm of their number.
MIRROR_PENALTY = 1.5  # Few cameras mirror, so the log-odds of a mirrored view start this much lower.

_CAST = FEATURES["detail"].index("object_cast")
_HUE = FEATURES["detail"].index("object_hue")
_SAME_AREA = FEATURES["detail"].index("same_area")


class Rival(NamedTuple):
    """The stored picture that a verdict was weighed against, and the overlay's cells where they differ."""

    name: Hashable
    mask: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Verdict:
    """One way to lay a stored picture over the query, and what that says.

    Attributes
    ----------
    inlier_score
        About the number of places at which keypoints match closely and agree.
    geometry, log_odds
        The log-odds that this is no chance; and that it is the very object, and no sibling or background.
    features
        What those follow from: a row of `weights.FEATURES`.
    overlay, change
        The query laid on the stored detail picture, and the planes of `detect_change` for it. Both are None
        if the detail was not compared.
    rival
        The picture on the same place that bears most on its log-odds, if it has one.
    max_confidence
        What a likelier picture on the same place leaves to it. This does not bear on its rank.
    homography
        From pixels of the stored keypoints' window to those of the query's.
    measures
        A row of `thumbnails.compare_thumbnails`.
    inliers
        Rows of a query keypoint and its stored keypoint.
    query, payload
        The query's keypoints, and the stored picture's in encoded form.
    """

    inlier_score: float
    geometry: float
    log_odds: float
    features: np.ndarray
    homography: np.ndarray
    measures: np.ndarray
    inliers: np.ndarray
    query: Keypoints
    payload: bytes
    overlay: Overlay | None = None
    change: np.ndarray | None = None
    rival: Rival | None = None
    max_confidence: float = 1.0

    @property
    def confidence(self) -> float:
        return min(confidence_of(self.log_odds), self.max_confidence)

    @property
    def verified(self) -> bool:
        return self.confidence >= MIN_VERIFIED_CONFIDENCE

    @property
    def same_share(self) -> float:
        """The share of the stored picture in which there is print that the query agrees with."""
        return 0.0 if self.change is None else math.expm1(self.features[_SAME_AREA]) / self.change[0].size

    @property
    def is_mirrored(self) -> bool:
        return self.query.window[0] > self.query.window[2]

    @cached_property
    def stored(self) -> Keypoints:
        return Keypoints.decode(self.payload)

    @cached_property
    def pose(self) -> np.ndarray:
        """The homography from fractions of the stored window to fractions of the query's."""
        return scaling(np.divide(1, self.query.size)) @ self.homography @ scaling(self.stored.size)

    @property
    def is_in_place(self) -> bool:
        """Whether the inliers lie at the same places of both whole images, as between two copies."""
        ours, theirs = (
            each.in_image(each.positions[rows], (1, 1))
            for each, rows in zip((self.query, self.stored), self.inliers.T, strict=True)
        )
        return bool(abs(ours - theirs).mean() < MAX_IN_PLACE_GAP)

    def shares_place_with(self, other: "Verdict") -> bool:
        """Whether both rest on one part of the query: the boxes of their inliers there meet."""
        ours, theirs = (self.query.positions[found.inliers[:, 0]] for found in (self, other))
        starts = np.maximum(ours.min(axis=0), theirs.min(axis=0))
        ends = np.minimum(ours.max(axis=0), theirs.max(axis=0))
        return bool((starts - ends < MAX_TOUCHING_GAP).all())


class Judge:
    """Gives one query's verdicts on stored pictures, refining up to `tries` hypotheses for each."""

    def __init__(self, query: Keypoints, tries: int = MAX_ALIGNMENTS) -> None:
        self._query, self._tries, self._packed = query, tries, np.frombuffer(query.encode(), np.uint64)
        self._pyramid = None if query.grey is None else ImagePyramid(np.ascontiguousarray(query.grey))

    def log_odds_upper_bound(self, verdict: Verdict) -> float:
        """Return log-odds that a verdict from `align` will not pass, whatever its detail shows."""
        return (
            float(upper_bound(verdict.geometry, verdict.log_odds))
            if self.needs_detail_check(verdict)
            else verdict.log_odds
        )

    def needs_detail_check(self, verdict: Verdict) -> bool:
        return self._pyramid is not None and verdict.log_odds > MIN_DETAIL_LOG_ODDS

    def hypothesis_scores(
        self, stored: Sequence[bytes], chosen: np.ndarray, counts: np.ndarray
    ) -> np.ndarray:
        """Return how many of a few `chosen` keypoints agree with each picture; see `hypothesis_scores`."""
        return hypothesis_scores(self._packed, *join(stored), chosen, counts)

    def align(
        self, stored: Sequence[bytes], min_geometry: float = MIN_GEOMETRY_LOG_ODDS
    ) -> list[list[Verdict]]:
        """Return the verdicts that pass `min_geometry`, going by keypoints and thumbnails alone.

        There is a list for each of the `stored` encoded keypoints. An unrelated picture's is mostly empty,
        and an object that appears twice has several.
        """
        records, offsets = join(stored)
        found, inliers = align(self._packed, records, offsets, self._tries)
        measures = thumbnails.compare_thumbnails(self._packed, records, offsets, found, inliers)
        features = thumbnail_features(found[:, INLIER_SCORE], measures)
        chance = fitted("geometry")(features)
        odds = np.column_stack(
            [found[:, INLIER_SCORE], chance, unless_by_chance(fitted("thumbnail")(features), chance)]
        )
        ends = np.searchsorted(inliers[:, ALIGNMENT], np.arange(len(found) + 1)).tolist()
        verdicts: list[list[Verdict]] = [[] for _ in stored]
        for row in np.flatnonzero(odds[:, 1] > min_geometry).tolist():
            (score, geometry, log_odds), record = odds[row].tolist(), int(found[row, RECORD])
            verdict = Verdict(
                inlier_score=score,
                geometry=geometry,
                log_odds=log_odds,
                features=features[row],
                homography=found[row, HOMOGRAPHY:].reshape(3, 3),
                measures=measures[row],
                inliers=inliers[ends[row] : ends[row + 1], IN_QUERY:],
                query=self._query,
                payload=stored[record],
            )
            verdicts[record].append(verdict)
        return verdicts

    def best(self, stored: bytes, detail: Detail) -> Verdict | None:
        """Return the best verdict on one picture that has no rivals, given its encoded keypoints."""
        verdicts = [self.with_detail(verdict, detail) for verdict in self.align([stored])[0]]
        return max(verdicts, key=lambda verdict: verdict.log_odds, default=None)

    def with_detail(self, verdict: Verdict, detail: Detail) -> Verdict:
        """Judge an alignment again, by the stored picture's `detail` too."""
        assert self._pyramid
        records = self._packed, np.frombuffer(verdict.payload, np.uint64)
        forward, pose = verdict.homography.ravel(), verdict.pose
        grey = detail.grey if detail.alpha is None else detail.over(ground_level(*records, forward))
        centre = verdict.stored.positions[verdict.inliers[:, 1]].mean(axis=0)
        grid, covered = overlay_grid(grey.shape, self._pyramid, pose, centre)
        flow, matches = fit_deformation(*records, np.linalg.inv(verdict.homography).ravel(), *grid)
        laid = overlay(grey, self._pyramid, pose, flow, covered, self._query.colours != UNKNOWN_COLOUR)
        inputs = network_inputs(laid.stored, laid.query, laid.seen)
        change = detect_change(inputs, laid.seen)
        features = np.concatenate(
            [
                verdict.features,
                [math.log(matches + 1)],
                change_features(inputs, change, laid.seen, verdict.stored.attention),
                object_colour_features(*records, forward, laid.flow, change),
            ]
        )
        penalty = (
            CAST_PENALTY * max(features[_CAST] - MAX_LIGHT_CAST, 0) + MIRROR_PENALTY * verdict.is_mirrored
        )
        penalty += HUE_PENALTY * max(features[_HUE] - math.log(MAX_HUE_ERROR), 0)
        by_area = SCRAP_SLOPE * (features[_SAME_AREA] - math.log(SCRAP_CELLS + 1))
        bound = min(self.log_odds_upper_bound(verdict), max(by_area, MIN_DETAIL_LOG_ODDS))
        log_odds = float(min(fitted("detail")(features) - penalty, bound))
        return replace(verdict, log_odds=log_odds, features=features, overlay=laid, change=change)
