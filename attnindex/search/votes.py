"""Candidates from the inverted file: the images that share the most rare signatures with the query.

The method is that of Jégou, Douze and Schmid, "Hamming Embedding and Weak Geometric Consistency for Large
Scale Image Search". A signature's first bits are its visual word, and choose a list. The Hamming distance of
the others weighs each posting in it. A keypoint votes for its nearest postings alone: an edge is close to
thousands, which say nothing. A vote counts for more if others for the image imply the same rotation and zoom.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from attnindex.jit import Array1, Array2, Out1, Out2, f32, helper, i32, i64, kernel, u8, u16, u32, u64
from attnindex.search.filters import Filter
from attnindex.search.inverted_lists import (
    DISTANCE_MASK,
    GEOMETRY_SHIFT,
    IMAGE_SHIFT,
    KEYPOINT_SHIFT,
    MAX_HAMMING_DISTANCE,
    WORD_SHIFT,
    InvertedLists,
    Probes,
)
from attnindex.vision.keypoints.record import ANGLE_SHIFT, PLACE_ANGLES, PLACE_SCALES, SCALE_SHIFT, Keypoints
from attnindex.vision.keypoints.signatures import WORD_BITS

MULTIPROBE_BITS = 5  # A keypoint probes its word with any of this many of its least sure bits flipped.
RANK_COST = 0.5  # Weak keypoints are found again less often: the chance falls with their rank to this power.
BURSTINESS_OFFSET = 6.0  # A keypoint's votes are divided by their sum plus this, so a common one says little.
MAX_MATCHES = 2**21  # Where thousands of images are alike, keypoints vote in turns of this many matches.
MAX_VOTERS = 64  # This many of the keypoints that voted for an image are remembered.
POSTINGS_PER_PROBE = 128  # Finding a list takes as long as reading this many of its postings.
MAX_ROTATION_GAP = 5  # Two votes agree if their rotations differ by at most this many 64ths of a turn,
MAX_ZOOM_GAP = 6  # and their zooms by at most this many ninths of an octave.
SUPPORT_REACH = 16  # A vote is compared with this many earlier and later votes for its image.
OWN_SUPPORT = 0.1  # A vote that no other agrees with supports itself by this share of its weight.

# The rows of the votes' tags. Votes for one image share a run's number, and no near neighbour has the same.
_RUN = 0
_ROTATION = 1
_ZOOM = 2
_ROTATION_STEP = 256 // PLACE_ANGLES  # A byte holds a full turn.
_VOTES_PER_CHUNK = 2048  # This many stay in the processor's fastest cache.

_FULL_WEIGHT = 255
_WEIGHTS = np.rint(
    _FULL_WEIGHT * (1 - np.arange(MAX_HAMMING_DISTANCE + 1) / (MAX_HAMMING_DISTANCE + 1)) ** 1.5
).astype(u8)


class MultiProbe:
    """Multi-probe search for a query's signatures, as in Lv et al., "Multi-Probe LSH".

    Stored keypoints have no `margins`, so any one bit of their words may be flipped.
    """

    def __init__(self, keypoints: Keypoints, margins: np.ndarray | None) -> None:
        self._signatures, self._places, self._margins = keypoints.signatures, keypoints.places, margins

    def vote(self, allowed: Filter, lists: float, nearest: int, max_matches: int = MAX_MATCHES) -> "Votes":
        """Let each keypoint vote for its `nearest` postings in this many `lists` on average.

        Images that are not `allowed` have no say.
        """
        inverted = InvertedLists.of(allowed.snapshot)
        times = allowed.snapshot.derived("list times", lambda: _log_times(inverted.lengths()))
        probes = self.probes(int(lists * len(self._signatures)), times)
        turns = partial(inverted.nearest, probes, _voting(allowed), nearest, max_matches)
        return Votes(turns, self._places, allowed.snapshot.header.next_id)

    def probes(self, count: int, log_times: np.ndarray) -> Probes:
        """Return about `count` lists: those with the best chance of a match for the time that they take."""
        flips, costs = self._choices
        costs = costs + log_times.take(flips ^ (self._signatures >> WORD_SHIFT).astype(u16)[:, None])
        limit = np.partition(costs.ravel(), count)[count] if costs.size > count else np.inf
        chosen = np.flatnonzero(costs < limit)
        keypoints, changes = (chosen // costs.shape[1]).astype(i64), flips.ravel()[chosen]
        keys = self._signatures[keypoints] ^ changes.astype(u64) << WORD_SHIFT
        return Probes(keys, np.bitwise_count(changes), keypoints)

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


def _log_times(lengths: np.ndarray) -> np.ndarray:
    """Return the logarithm of the time that each list takes. All lists of a small index take the same."""
    units = lengths // POSTINGS_PER_PROBE
    return np.log1p(np.arange(units.max() + 1)).round(4).astype(f32).take(units.astype(np.intp))


def _voting(allowed: Filter) -> np.ndarray:
    """Return a 1 for each id that may get votes."""
    snapshot = allowed.snapshot

    def mark() -> np.ndarray:
        voting = np.zeros(snapshot.header.next_id, u8)
        voting[allowed.possible()] = 1
        return voting

    return snapshot.derived("voting", mark) if allowed.max_count == snapshot.count else mark()


class Votes:
    """The sorted `ids` of the images that have any votes, and their `totals`.

    `turns` yields the matches in the order of their keypoints, which have these `places`. Votes support each
    other only within a turn.
    """

    def __init__(self, turns: Callable[[], Iterator[np.ndarray]], places: np.ndarray, next_id: int) -> None:
        self._turns, self._next_id = turns, next_id
        totals, self._only = np.zeros(next_id, f32), None
        for turn, matches in enumerate(turns()):
            _tally(matches, _weigh(matches, next_id), places, totals)
            self._only = None if turn else matches
        self.ids = np.flatnonzero(totals > 0).astype(i64, copy=False)
        self.totals = totals[self.ids]

    def voters_of(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a row for each of these images, of the strongest keypoints that voted for it; and counts."""
        rows = np.zeros(self._next_id, i32)
        rows[ids] = np.arange(1, len(ids) + 1)
        voters, counts = np.empty((len(ids), MAX_VOTERS), i32), np.zeros(len(ids), i64)
        for matches in self._turns() if self._only is None else [self._only]:
            _list_voters(matches, rows, voters, counts)
        return voters, counts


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
def _weigh(matches: Array1[i64], next_id: int) -> Array1[f32]:
    """Return the weight of each match. A keypoint votes once for an image, by its first closest posting."""
    weights, best, start = np.empty(len(matches), f32), np.zeros(next_id, u8), 0
    while start < len(matches):
        end, total = start, 0
        while end < len(matches) and matches[end] >> KEYPOINT_SHIFT == matches[start] >> KEYPOINT_SHIFT:
            image = _image(matches[end])
            weight = max(i64(_WEIGHTS[matches[end] & DISTANCE_MASK]), i64(best[image]))
            total, best[image], end = total + int(weight - i64(best[image])), weight, end + 1
        share = 1 / (BURSTINESS_OFFSET * _FULL_WEIGHT + total)
        for at in range(start, end):
            image = _image(matches[at])
            counted = best[image] * (_WEIGHTS[matches[at] & DISTANCE_MASK] == best[image])
            weights[at] = counted * share
            best[image] -= counted
        start = end
    return weights


@kernel
def _tally(matches: Array1[i64], weights: Array1[f32], places: Array1[u32], totals: Out1[f32]) -> None:
    """Add each vote to its image's total, as the geometric mean of its weight and of those that agree."""
    # A counting sort brings the votes for each image together, with room for the neighbours of the outermost.
    starts, length = np.zeros(len(totals) + 1, u32), len(matches) + 2 * SUPPORT_REACH
    starts[0] = SUPPORT_REACH
    for match in matches:
        starts[_image(match) + u64(1)] += 1
    for at in range(len(totals)):
        starts[at + 1] += starts[at]
    images, ordered, tags = np.zeros(length, u32), np.zeros(length, f32), np.zeros((3, length), u8)
    for at in range(len(matches)):
        image, place = _image(matches[at]), i64(places[u64(matches[at] >> KEYPOINT_SHIFT)])
        geometry, to = matches[at] >> GEOMETRY_SHIFT, u64(starts[image])
        # Both are in bytes that wrap. A posting has only the leading four of the six bits of each.
        tags[_ROTATION, to] = (place >> ANGLE_SHIFT) * _ROTATION_STEP - (geometry & 0xF0)
        tags[_ZOOM, to] = (place >> SCALE_SHIFT & PLACE_SCALES - 1) - (geometry << 2 & 0x3C)
        images[to], ordered[to], starts[image] = image, weights[at], to + u64(1)
    run = 0
    for at in range(1, length):
        run += images[at] != images[at - 1]
        tags[_RUN, at] = run
    support = np.empty(_VOTES_PER_CHUNK, f32)
    for first in range(SUPPORT_REACH, length - SUPPORT_REACH, _VOTES_PER_CHUNK):
        count, own = min(_VOTES_PER_CHUNK, length - SUPPORT_REACH - first), ordered[first:]
        for at in range(count):
            support[at] = f32(OWN_SUPPORT) * own[at]
        for other in range(first - SUPPORT_REACH, first + SUPPORT_REACH + 1):
            _add_support(tags, ordered, first, other, support[: count * (other != first)])
        for at in range(count):
            totals[images[u64(first + at)]] += np.sqrt(own[at] * support[at])


@helper
def _add_support(tags: Array2[u8], weights: Array1[f32], first: int, other: int, support: Out1[f32]) -> None:
    """Compare the votes from `first` on with those from `other` on, and add the weights of any that agree.

    Comparing all votes at one offset vectorises, which a loop over each image's few votes would not.
    """
    runs, rotations, zooms = tags[_RUN, first:], tags[_ROTATION, first:], tags[_ZOOM, first:]
    their_runs, their_rotations, their_zooms = (
        tags[_RUN, other:],
        tags[_ROTATION, other:],
        tags[_ZOOM, other:],
    )
    their_weights, max_rotation = weights[other:], MAX_ROTATION_GAP * _ROTATION_STEP
    for at in range(len(support)):
        turned = u8(rotations[at] - their_rotations[at] + u8(max_rotation)) <= u8(2 * max_rotation)
        zoomed = u8(zooms[at] - their_zooms[at] + u8(MAX_ZOOM_GAP)) <= u8(2 * MAX_ZOOM_GAP)
        weight = their_weights[at]
        support[at] += weight if turned & zoomed & (runs[at] == their_runs[at]) else f32(0)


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
