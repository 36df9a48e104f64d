"""Whether two pictures show the very same object. The answer depends on nothing but those two."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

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
from attnindex.matching.differences import differences
from attnindex.matching.overlay import Pyramid
from attnindex.matching.packed import join
from attnindex.matching.weights import AGREEMENT_ODDS, fitted, thumbnail_features, unless_by_chance
from attnindex.vision.keypoints.detail import decode_detail
from attnindex.vision.keypoints.record import Keypoints

MAX_ALIGNMENTS = 4  # Hypotheses refined for each picture. A book needs one, but buildings repeat themselves.
MIN_GEOMETRY_LOG_ODDS = -4.0  # Alignments with no more `geometry` than this are dropped.
MIN_DETAIL_LOG_ODDS = -5.0  # Detail almost never rescues a pair with lower log-odds.
MIN_VERIFIED_CONFIDENCE = 0.7  # The confidence at which a pair is verified.
MIN_VERIFIED_LOG_ODDS = math.log(MIN_VERIFIED_CONFIDENCE / (1 - MIN_VERIFIED_CONFIDENCE))
MAX_TOUCHING_GAP = 0.03  # Boxes with a smaller gap than this share of the query's side count as meeting.


def confidence_of(log_odds: float) -> float:
    return round((1 + math.tanh(log_odds / 2)) / 2, 6)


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
    differences
        How much the detail differs, in 0..1, on a grid over the stored window. None if it was not compared.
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
    differences: np.ndarray | None = None

    @property
    def confidence(self) -> float:
        return confidence_of(self.log_odds)

    @property
    def verified(self) -> bool:
        return self.confidence >= MIN_VERIFIED_CONFIDENCE

    @cached_property
    def stored(self) -> Keypoints:
        return Keypoints.decode(self.payload)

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
        self._pyramid = None if query.grey is None else Pyramid(query)

    def check_detail(self, aligned: list[Verdict], detail: Callable[[], bytes | None]) -> list[Verdict]:
        """Judge one picture's verdicts from `align` again by its detail, which takes twenty times as long.

        `detail` fetches the picture's detail, and is called only when that is needed.
        """
        if any(map(self._needs_detail_check, aligned)) and (data := detail()):
            decoded = decode_detail(data)
            return [
                self.with_detail(each, decoded) if self._needs_detail_check(each) else each
                for each in aligned
            ]
        return aligned

    def log_odds_upper_bound(self, aligned: list[Verdict]) -> float:
        """Return log-odds that none of these will pass after `check_detail`."""
        log_odds_upper_bounds = (
            each.geometry + AGREEMENT_ODDS if self._needs_detail_check(each) else each.log_odds
            for each in aligned
        )
        return max(log_odds_upper_bounds, default=-math.inf)

    def _needs_detail_check(self, verdict: Verdict) -> bool:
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

    def with_detail(self, verdict: Verdict, detail: np.ndarray) -> Verdict:
        """Judge an alignment again, by the stored picture's decoded `detail` too."""
        assert self._pyramid
        more, unlike = differences(self._pyramid.overlay(detail, verdict.stored, verdict.homography))
        features = np.concatenate([verdict.features, more])
        log_odds = float(unless_by_chance(fitted("detail")(features), verdict.geometry))
        return replace(verdict, log_odds=log_odds, features=features, differences=unlike)
