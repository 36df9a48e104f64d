"""Candidates from the inverted file: the images that share the most rare signatures with the query.

The method is that of Jégou, Douze and Schmid, "Hamming Embedding and Weak Geometric Consistency for Large
Scale Image Search". A signature's first bits are its visual word, and choose a list. The Hamming distance of
the others weighs each posting in it.
A keypoint votes for its nearest postings alone: an edge is close to thousands, which say nothing.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from attnindex.jit import Array1, Array2, Out1, Out2, f32, helper, i32, i64, kernel, u8, u16, u64
from attnindex.search.filters import Filter
from attnindex.search.inverted_lists import (
    DISTANCE_MASK,
    IMAGE_SHIFT,
    KEYPOINT_SHIFT,
    MAX_HAMMING_DISTANCE,
    WORD_SHIFT,
    InvertedLists,
    Probes,
)
from attnindex.vision.keypoints.signatures import WORD_BITS

MULTIPROBE_BITS = 5  # A keypoint probes its word with any of this many of its least sure bits flipped.
RANK_COST = 0.5  # Weak keypoints are found again less often: the chance falls with their rank to this power.
BURSTINESS_OFFSET = 6.0  # A keypoint's votes are divided by their sum plus this, so a common one says little.
MAX_MATCHES = 2**21  # Where thousands of images are alike, keypoints vote in turns of this many matches.
MAX_VOTERS = 64  # This many of the keypoints that voted for an image are remembered.

_FULL_WEIGHT = 255
_WEIGHTS = np.rint(
    _FULL_WEIGHT * (1 - np.arange(MAX_HAMMING_DISTANCE + 1) / (MAX_HAMMING_DISTANCE + 1)) ** 1.5
).astype(u8)


class MultiProbe:
    """Multi-probe search for a query's signatures, as in Lv et al., "Multi-Probe LSH".

    Stored keypoints have no `margins`, so any one bit of their words may be flipped.
    """

    def __init__(self, signatures: np.ndarray, margins: np.ndarray | None) -> None:
        self._signatures, self._margins = signatures, margins

    def vote(self, allowed: Filter, lists: float, nearest: int, max_matches: int = MAX_MATCHES) -> "Votes":
        """Let each keypoint vote for its `nearest` postings in this many `lists` on average.

        Images that are not `allowed` have no say.
        """
        probes = self.probes(int(lists * len(self._signatures)))
        return Votes(InvertedLists.of(allowed.snapshot), probes, _voting(allowed), nearest, max_matches)

    def probes(self, count: int) -> Probes:
        """Return about `count` lists: those that are most likely to hold a match."""
        flips, costs = self._choices
        limit = np.partition(costs.ravel(), count)[count] if costs.size > count else np.inf
        chosen = np.flatnonzero(costs < limit)
        keypoints, changes = (chosen // costs.shape[1]).astype(i64), flips.ravel()[chosen]
        keys = self._signatures[keypoints] ^ changes.astype(u64) << WORD_SHIFT
        by_word = np.argsort((keys >> WORD_SHIFT).astype(u16), kind="stable")
        return Probes(keys, np.bitwise_count(changes), keypoints).where(by_word)

    @cached_property
    def _choices(self) -> tuple[np.ndarray, np.ndarray]:
        """For each keypoint and each of its lists: the bits to flip, and minus the log of its chance."""
        count, margins = len(self._signatures), self._margins
        ranks = RANK_COST * np.log(20 + np.arange(count))
        if margins is None:
            flips = np.tile(np.append(0, 1 << np.arange(WORD_BITS)), (count, 1))
            return flips, (2.0 * (flips > 0) + ranks[:, None]).round(6)
        odds = margins * (1.7 + 0.3 * margins)  # The log-odds that a bit is the same in another view.
        unflipped = np.log((1 + np.exp(-odds)).prod(axis=1))
        return _flip_weakest(odds.astype(f32), (unflipped + ranks).round(4).astype(f32))


def _voting(allowed: Filter) -> np.ndarray:
    """Return a 1 for each id that may get votes."""
    snapshot = allowed.snapshot

    def mark() -> np.ndarray:
        voting = np.zeros(snapshot.header.next_id, u8)
        voting[allowed.possible()] = 1
        return voting

    return snapshot.derived("voting", mark) if allowed.max_count == snapshot.count else mark()


class Votes:
    """The sorted `ids` of the images that have any votes, and their `totals`."""

    def __init__(
        self, lists: InvertedLists, probes: Probes, voting: np.ndarray, nearest: int, max_matches: int
    ) -> None:
        self._lists, self._probes, self._voting = lists, probes, voting
        self._nearest, self._max_matches = nearest, max_matches
        totals, self._only = np.zeros(len(voting), f32), None
        for turn, matches in enumerate(self._turns(probes)):
            _tally(matches, totals)
            self._only = None if turn else matches
        self.ids = np.flatnonzero(totals > 0).astype(i64, copy=False)
        self.totals = totals[self.ids]

    def voters_of(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a row for each of these images, of the strongest keypoints that voted for it; and counts."""
        rows = np.zeros(len(self._voting), i32)
        rows[ids] = np.arange(1, len(ids) + 1)
        voters, counts = np.empty((len(ids), MAX_VOTERS), i32), np.zeros(len(ids), i64)
        for matches in self._turns(self._probes) if self._only is None else [self._only]:
            _list_voters(matches, rows, voters, counts)
        return voters, counts

    def _turns(self, probes: Probes) -> Iterator[np.ndarray]:
        """Yield the matches in the order of their keypoints: at once, or in as many turns as they need."""
        if not len(probes.keypoints):
            return
        first, last, capacity = probes.keypoints.min(), probes.keypoints.max(), self._max_matches
        while (
            matches := self._lists.nearest(probes, self._voting, self._nearest, capacity)
        ) is None and first == last:
            capacity *= 4  # One keypoint's matches cannot be split.
        if matches is not None:
            yield matches
            return
        for half in (earlier := probes.keypoints <= (first + last) // 2), ~earlier:
            yield from self._turns(probes.where(half))


@kernel
def _flip_weakest(odds: Array2[f32], unflipped: Array1[f32]) -> tuple[Array2[u16], Array2[f32]]:
    """Return every set of a word's weakest bits, and its cost: `unflipped` plus their `odds`."""
    flips, costs = (
        np.zeros((len(odds), 1 << MULTIPROBE_BITS), u16),
        np.empty((len(odds), 1 << MULTIPROBE_BITS), f32),
    )
    by_rank = np.empty(WORD_BITS, i64)
    for point in range(len(odds)):
        for bit in range(WORD_BITS):
            rank, own = 0, odds[point, bit]
            for other in range(WORD_BITS):
                rank += (odds[point, other] < own) | (odds[point, other] == own) & (other < bit)
            by_rank[rank] = bit
        costs[point, 0] = unflipped[point]
        for rank in range(MULTIPROBE_BITS):  # Each bit doubles the sets.
            bit, sets = by_rank[rank], 1 << rank
            for at in range(sets):
                flips[point, u64(sets + at)] = flips[point, at] | 1 << WORD_BITS - 1 - bit
                costs[point, u64(sets + at)] = costs[point, at] + odds[point, bit]
    return flips, costs


@helper
def _image(match: int) -> u64:
    return u64((match & (1 << KEYPOINT_SHIFT) - 1) >> IMAGE_SHIFT)


@kernel
def _tally(matches: Array1[i64], totals: Out1[f32]) -> None:
    """Add to the totals by id. A keypoint votes once for an image, by that image's closest posting."""
    best, start = np.zeros(len(totals), u8), 0
    while start < len(matches):
        end, total = start, 0
        while end < len(matches) and matches[end] >> KEYPOINT_SHIFT == matches[start] >> KEYPOINT_SHIFT:
            image = _image(matches[end])
            weight = max(i64(_WEIGHTS[matches[end] & DISTANCE_MASK]), i64(best[image]))
            total, best[image], end = total + int(weight - i64(best[image])), weight, end + 1
        share = 1 / (BURSTINESS_OFFSET * _FULL_WEIGHT + total)
        for at in range(start, end):
            image = _image(matches[at])
            totals[image] += best[image] * share
            best[image] = 0
        start = end


@kernel
def _list_voters(matches: Array1[i64], rows: Array1[i32], voters: Out2[i32], counts: Out1[i64]) -> None:
    """Append each match's keypoint, once, to its image's row of `voters`. `rows` count from 1."""
    for match in matches:
        image, keypoint = _image(match), match >> KEYPOINT_SHIFT
        if rows[image]:
            row = rows[image] - 1
            if counts[row] < voters.shape[1] and not (
                counts[row] and voters[row, counts[row] - 1] == keypoint
            ):
                voters[row, counts[row]] = keypoint
                counts[row] += 1
