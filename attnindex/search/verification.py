"""Geometric verification: whether the query and a stored image show the very same object, and how surely.

Whether a pair is verified depends on nothing but the two images. How much an alignment lifts a score also
depends on the size of the index.
"""

import math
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
TRIES = 4  # Guesses refined for each image. One is enough for books; buildings repeat themselves.

VERIFIED_SUPPORT = 6.8  # One photo in fifty gets this from any of 4,000 unrelated ones.
# An alignment counts for nothing at a support of `CHANCE`, and in full at `BEYOND_CHANCE`. Past `USUAL_COUNT`
# images chance gives more, so both rise by `PER_DECADE` for each tenfold growth.
CHANCE, BEYOND_CHANCE = 2.1, 6.4
USUAL_COUNT, PER_DECADE = 5000, 2.5
COPY_SUPPORT = (0.85, 0.97), (0, 3)  # Nearly perfect correlations confirm an object that has few keypoints.
# The strength of an alignment, by its log-odds. Another flavour of the product, at about -2, still outranks
# look-alikes; a shared background, at about -7, gains nothing.
STRENGTHS = (-4.2, -3.1, -2, 0, 2, 6), (0, 0.12, 0.5, 0.86, 0.95, 1)
STRONG = 0.5  # An alignment of this strength says where the match is, verified or not.
TOUCHING = 0.03  # Boxes with a smaller gap than this share of the query's side count as meeting.


@dataclass(frozen=True, eq=False)
class Alignment:
    """One way to lay a stored image over the query.

    Attributes
    ----------
    support
        How far it is from chance: about the number of places at which keypoints match closely and agree.
    odds
        Given that, the log-odds that this is the very object, and not its background or a sibling of it.
    strength
        How much it lifts the score that the image has by its regions, in 0..1.
    homography
        From pixels of the stored keypoints' window to those of the query's.
    measures
        A row of `agreement.measure`.
    inliers
        Rows of a query keypoint and its stored keypoint.
    query, payload
        The query's keypoints, and the stored image's in encoded form.
    """

    image_id: int
    support: float
    odds: float
    strength: float
    homography: np.ndarray
    measures: np.ndarray
    inliers: np.ndarray
    query: Keypoints
    payload: bytes

    @property
    def verified(self) -> bool:
        return self.support >= VERIFIED_SUPPORT and self.odds >= 0

    @cached_property
    def stored(self) -> Keypoints:
        return Keypoints.decode(self.payload)

    def shares_place_with(self, other: "Alignment") -> bool:
        """Whether both rest on one part of the query: the boxes of their inliers there meet."""
        ours, theirs = (self.query.positions[found.inliers[:, 0]] for found in (self, other))
        starts = np.maximum(ours.min(axis=0), theirs.min(axis=0))
        ends = np.minimum(ours.max(axis=0), theirs.max(axis=0))
        return bool((starts - ends < TOUCHING).all())


def alignments(
    snapshot: Snapshot, query: Keypoints, ids: np.ndarray, tries: int = TRIES
) -> Iterator[Alignment]:
    """Yield these images' alignments that have more support than chance. An image may have several."""
    for start in range(0, len(ids), CHUNK):
        chunk = ids[start : start + CHUNK]
        yield from align_records(
            query, chunk.tolist(), snapshot.packed_keypoints(chunk), tries, snapshot.count
        )


def align_records(
    query: Keypoints, ids: Sequence[int], payloads: Sequence[bytes], tries: int, among: int
) -> Iterator[Alignment]:
    """As `alignments`, for images whose encoded keypoints are at hand, chosen from `among` this many."""
    asked, (records, offsets) = np.frombuffer(query.encode(), np.uint64), join(payloads)
    found, inliers = align(asked, records, offsets, tries)
    measures = agreement.measure(asked, records, offsets, found, inliers)
    ends = np.searchsorted(inliers[:, 0], np.arange(len(found) + 1)).tolist()
    support, odds = weigh(found[:, EVIDENCE], measures)
    beyond = support - PER_DECADE * math.log10(max(among / USUAL_COUNT, 1))
    strength = np.interp(beyond, (CHANCE, BEYOND_CHANCE), (0, 1)) * np.interp(odds, *STRENGTHS)
    for row in np.flatnonzero((beyond > CHANCE) | (support >= VERIFIED_SUPPORT)).tolist():
        record, own = int(found[row, RECORD]), inliers[ends[row] : ends[row + 1], 1:]
        weights = float(support[row]), float(odds[row]), float(strength[row])
        homography = found[row, HOMOGRAPHY:].reshape(3, 3)
        yield Alignment(ids[record], *weights, homography, measures[row], own, query, payloads[record])


def weigh(evidence: np.ndarray, measures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `support` and the `odds` of alignments.

    The weights are logistic fits to labelled pairs of photos, adjusted to rank well.
    """
    m = measures.T
    lightness, hue = m[agreement.CORRELATION].clip(0), m[agreement.HUE_CORRELATION]
    support = (
        evidence
        - 1.2
        + 1.5 * lightness
        + 2.9 * hue
        + np.interp(np.minimum(lightness, hue), *COPY_SUPPORT)
        # A small part of a picture has many places to choose from, so it fits one by chance more often.
        + 0.6 * np.log(m[agreement.STORED_SHARE] + 0.02)
        + 0.4 * np.log(m[agreement.QUERY_SHARE] + 0.02)
    )
    # A background is little attended in both pictures. An object may be in one, as on a crowded shelf.
    attention = np.maximum(m[agreement.QUERY_ATTENTION], m[agreement.STORED_ATTENTION]).clip(max=1)
    odds = (
        -5.9
        + 0.6 * np.log(evidence)
        + 2.7 * m[agreement.COVERAGE]
        + 3.8 * np.log(attention)
        - 2.2 * np.log(m[agreement.HUE_ERROR] + 0.03)
        - 1.6 * np.log((m[agreement.ATTENDED_ERROR] + 0.05) / (m[agreement.INLIER_ERROR] + 0.05))
        + 1.5 * hue
    )
    return support, odds


def verify(snapshot: Snapshot, query: Query, ids: np.ndarray) -> dict[int, Alignment]:
    """Return the best alignment of each of these images that has one, by id."""
    keypoints = query.description.keypoints
    if keypoints is None or not snapshot.header.with_keypoints:
        return {}
    found = sorted(alignments(snapshot, keypoints, ids), key=lambda found: (found.verified, found.strength))
    return {alignment.image_id: alignment for alignment in found}
