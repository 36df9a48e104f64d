"""Whether two pictures show the very same object. The answer depends on nothing but those two."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from attnindex.matching import agreement
from attnindex.matching.alignment import ALIGNMENT, HOMOGRAPHY, IN_QUERY, INLIER_SCORE, RECORD, align
from attnindex.matching.packed import join
from attnindex.matching.weights import features, weigh
from attnindex.vision.keypoints.values import Keypoints

TRIES = 4  # Guesses refined for each picture. One is enough for books; buildings repeat themselves.
CHANCE = 2.1  # Alignments with no more `geometry` than this are dropped.
VERIFIED_GEOMETRY = 6.8  # One photo in fifty gets this from any of 4,000 unrelated ones.
TOUCHING = 0.03  # Boxes with a smaller gap than this share of the query's side count as meeting.


@dataclass(frozen=True, eq=False)
class Verdict:
    """One way to lay a stored picture over the query, and what that says.

    Attributes
    ----------
    geometry
        How far it is from chance: about the number of places at which keypoints match closely and agree.
    identity
        Given that, the log-odds that this is the very object, and not its background or a sibling of it.
    homography
        From pixels of the stored keypoints' window to those of the query's.
    measures
        A row of `agreement.measure`.
    inliers
        Rows of a query keypoint and its stored keypoint.
    query, payload
        The query's keypoints, and the stored picture's in encoded form.
    """

    geometry: float
    identity: float
    homography: np.ndarray
    measures: np.ndarray
    inliers: np.ndarray
    query: Keypoints
    payload: bytes

    @property
    def verified(self) -> bool:
        return self.geometry >= VERIFIED_GEOMETRY and self.identity >= 0

    @cached_property
    def stored(self) -> Keypoints:
        return Keypoints.decode(self.payload)

    def shares_place_with(self, other: "Verdict") -> bool:
        """Whether both rest on one part of the query: the boxes of their inliers there meet."""
        ours, theirs = (self.query.positions[found.inliers[:, 0]] for found in (self, other))
        starts = np.maximum(ours.min(axis=0), theirs.min(axis=0))
        ends = np.minimum(ours.max(axis=0), theirs.max(axis=0))
        return bool((starts - ends < TOUCHING).all())


def judge(query: Keypoints, stored: Sequence[bytes], tries: int = TRIES) -> list[list[Verdict]]:
    """Return, for each of the `stored` encoded keypoints, a verdict on each way to align it with the query.

    Unrelated pictures mostly have none, and an object that appears twice has several.
    """
    asked, (records, offsets) = np.frombuffer(query.encode(), np.uint64), join(stored)
    found, inliers = align(asked, records, offsets, tries)
    measures = agreement.measure(asked, records, offsets, found, inliers)
    values = features(found[:, INLIER_SCORE], measures)
    geometry, identity = weigh("geometry", values), weigh("identity", values)
    ends = np.searchsorted(inliers[:, ALIGNMENT], np.arange(len(found) + 1)).tolist()
    verdicts: list[list[Verdict]] = [[] for _ in stored]
    for row in np.flatnonzero(geometry > CHANCE).tolist():
        record, homography = int(found[row, RECORD]), found[row, HOMOGRAPHY:].reshape(3, 3)
        evidence = homography, measures[row], inliers[ends[row] : ends[row + 1], IN_QUERY:]
        verdicts[record].append(
            Verdict(float(geometry[row]), float(identity[row]), *evidence, query, stored[record])
        )
    return verdicts
