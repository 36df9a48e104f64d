"""Geometric verification: whether the query and a stored image show the very same object, and how surely.

The answer for a pair depends on nothing but the two images.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from attnindex.keypoints import agreement
from attnindex.keypoints.alignment import EVIDENCE, HOMOGRAPHY, RECORD, align
from attnindex.keypoints.packed import join
from attnindex.keypoints.values import Keypoints
from attnindex.query import Query
from attnindex.store import Snapshot

CHUNK = 1024  # Images aligned at once, which bounds the memory of an exact search.
TRIES = (
    4  # Guesses refined for each image. One is enough for books; buildings repeat themselves, and need more.
)

CHANCE, BEYOND_CHANCE = 3.5, 7.5  # The support that unrelated pictures often reach, and hardly ever.
# What correlations of the thumbnails add to it. Nearly perfect ones confirm an object with few keypoints.
LIGHTNESS_SUPPORT, COPY_SUPPORT = ((0, 1), (-1.5, 1.5)), ((0.85, 0.97), (0, 3))
# The strength of an alignment, by its log-odds. Another flavour of the product, at about -2, still outranks
# look-alikes; a shared background, at about -6, gains nothing.
STRENGTHS = (-4.5, -3, -1.6, 0, 2, 6), (0, 0.12, 0.5, 0.86, 0.95, 1)
STRONG = 0.5  # An alignment of this strength says where the match is, verified or not.


@dataclass(frozen=True, eq=False)
class Alignment:
    """One way to lay a stored image over the query.

    Attributes
    ----------
    support
        How far it is from chance: about the number of places at which keypoints match closely and agree.
    odds
        Given that, the log-odds that this is the very object, and not its background or a sibling of it.
    homography
        From pixels of the stored keypoints' window to those of the query's.
    measures
        A row of `agreement.measure`.
    inliers
        Rows of a query keypoint and its stored keypoint.
    """

    image_id: int
    support: float
    odds: float
    homography: np.ndarray
    measures: np.ndarray
    inliers: np.ndarray
    query: Keypoints
    payload: bytes

    @property
    def verified(self) -> bool:
        return self.support >= BEYOND_CHANCE and self.odds >= 0

    @cached_property
    def stored(self) -> Keypoints:
        return Keypoints.decode(self.payload)

    def shares_place_with(self, other: "Alignment") -> bool:
        """Whether both rest on one part of the query: either's centre lies among the other's inliers."""
        ours, theirs = (self.query.positions[found.inliers[:, 0]] for found in (self, other))
        pairs = (ours.mean(axis=0), theirs), (theirs.mean(axis=0), ours)
        return any(
            ((points.min(axis=0) <= centre) & (centre <= points.max(axis=0))).all()
            for centre, points in pairs
        )

    @cached_property
    def strength(self) -> float:
        """How much the alignment lifts the score that the image has by its regions, in 0..1."""
        real = min(max((self.support - CHANCE) / (BEYOND_CHANCE - CHANCE), 0), 1)
        return real * float(np.interp(self.odds, *STRENGTHS))


def alignments(
    snapshot: Snapshot, query: Keypoints, ids: np.ndarray, tries: int = TRIES
) -> Iterator[Alignment]:
    """Yield these images' alignments that have more than `CHANCE` support. An image may have several."""
    for start in range(0, len(ids), CHUNK):
        chunk = ids[start : start + CHUNK]
        yield from align_records(query, chunk.tolist(), snapshot.packed_keypoints(chunk), tries)


def align_records(
    query: Keypoints, ids: Sequence[int], payloads: Sequence[bytes], tries: int
) -> Iterator[Alignment]:
    """As `alignments`, for images whose encoded keypoints are at hand."""
    asked, (records, offsets) = np.frombuffer(query.encode(), np.uint64), join(payloads)
    found, inliers = align(asked, records, offsets, tries)
    measures = agreement.measure(asked, records, offsets, found, inliers)
    ends = np.searchsorted(inliers[:, 0], np.arange(len(found) + 1)).tolist()
    support, odds = found[:, EVIDENCE] + thumbnail_support(measures), log_odds(found[:, EVIDENCE], measures)
    for row in np.flatnonzero(support > CHANCE).tolist():
        record = int(found[row, RECORD])
        geometry = (
            found[row, HOMOGRAPHY:].reshape(3, 3),
            measures[row],
            inliers[ends[row] : ends[row + 1], 1:],
        )
        yield Alignment(
            ids[record], float(support[row]), float(odds[row]), *geometry, query, payloads[record]
        )


def thumbnail_support(measures: np.ndarray) -> np.ndarray:
    """Return how many inliers the agreement of the thumbnails is worth."""
    lightness, hue = measures[:, [agreement.CORRELATION, agreement.HUE_CORRELATION]].T
    return np.interp(lightness, *LIGHTNESS_SUPPORT) + np.interp(np.minimum(lightness, hue), *COPY_SUPPORT)


def log_odds(evidence: np.ndarray, measures: np.ndarray) -> np.ndarray:
    """Weigh the measures of alignments. The weights are a logistic fit to labelled pairs of photos, rounded.

    The constant is lower than the fit's, since a wrong "verified" costs more than a missing one.
    """
    m = measures.T
    # A background is little attended in both pictures. An object may be in one, as on a crowded shelf.
    attention = np.log(
        np.sort(m[[agreement.QUERY_ATTENTION, agreement.STORED_ATTENTION]], axis=0).clip(max=1)
    )
    return (
        -5.3
        + 0.25 * np.log(evidence)
        + 3.4 * m[agreement.COVERAGE]
        + 0.2 * attention[0]
        + 2.6 * attention[1]
        - 2.1 * np.log(m[agreement.HUE_ERROR] + 0.03)
        - 0.9 * np.log((m[agreement.ATTENDED_ERROR] + 0.05) / (m[agreement.INLIER_ERROR] + 0.05))
        + 1.5 * m[agreement.HUE_CORRELATION]
    )


def verify(snapshot: Snapshot, query: Query, ids: np.ndarray) -> dict[int, Alignment]:
    """Return the best alignment of each of these images that has one, by id."""
    keypoints = query.description.keypoints
    if keypoints is None or not snapshot.header.with_keypoints:
        return {}
    found = sorted(alignments(snapshot, keypoints, ids), key=lambda found: (found.verified, found.strength))
    return {alignment.image_id: alignment for alignment in found}
