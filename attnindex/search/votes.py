"""Candidates from the inverted file: the images that share the most rare signatures with the query.

The method is that of Jégou, Douze and Schmid, "Hamming Embedding and Weak Geometric Consistency for Large
Scale Image Search". A signature's first bits choose a list, and the others weigh each posting in it.
"""

from functools import cached_property

import numpy as np

from attnindex.jit import Array1, Out1, f32, i64, kernel, u8, u64
from attnindex.search.derived import derived
from attnindex.search.filters import Filter
from attnindex.search.lists import ASKER_SHIFT, IMAGE_SHIFT, Lists, Probes
from attnindex.vision.keypoints.signatures import WORD_BITS

FLIPPED = 5  # A keypoint's lists are those of its word, with any of this many of its least sure bits flipped.
RANK_COST = 0.5  # Weak keypoints are found again less often: the chance falls with their rank to this power.
MOST_BITS = 11  # A posting that differs in more of a term's 52 bits gets no vote.
# A keypoint's votes are divided by their sum plus this, so one that many images have says little.
COMMON = 3.0
MOST_MATCHES = 2**20  # Held at once. Where thousands of images are alike, keypoints vote in turns.

_FULL = 255
_WEIGHTS = np.rint(_FULL * (1 - np.arange(65) / (MOST_BITS + 1)).clip(0) ** 1.5).astype(u8)
_CHOICES = (np.arange(2**FLIPPED)[:, None] >> np.arange(FLIPPED)) & 1
_WORD_SHIFT = u64(64 - WORD_BITS)


class Voters:
    """A query's keypoints, which vote among the `allowed` images. No other image has a say.

    Stored keypoints have no `margins`, so for them any one bit of a word may be flipped.
    """

    def __init__(self, allowed: Filter, signatures: np.ndarray, margins: np.ndarray | None) -> None:
        self._allowed, self._signatures, self._margins = allowed, signatures, margins

    def count(self, probes: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted ids that have any votes, and those votes, from so many lists a keypoint."""
        votes = np.zeros(len(self._voting), f32)
        self._add(self.probes(int(probes * len(self._signatures))), votes)
        return (voted := np.flatnonzero(votes > 0).astype(i64, copy=False)), votes[voted]

    def probes(self, count: int) -> Probes:
        """Return about `count` lists: those that are likeliest to hold a match."""
        flips, costs = self._choices
        limit = np.partition(costs.ravel(), count)[count] if costs.size > count else np.inf
        chosen = np.flatnonzero(costs < limit)
        askers, changes = (chosen // costs.shape[1]).astype(i64), flips.ravel()[chosen]
        keys = self._signatures[askers] ^ changes.astype(u64) << _WORD_SHIFT
        by_word = np.argsort((keys >> _WORD_SHIFT).astype(np.uint16), kind="stable")
        return Probes(keys, np.bitwise_count(changes), askers).where(by_word)

    @cached_property
    def _choices(self) -> tuple[np.ndarray, np.ndarray]:
        """For each keypoint and each of its lists: the bits to flip, and minus the log of its chance."""
        count, margins = len(self._signatures), self._margins
        ranks = RANK_COST * np.log(20 + np.arange(count))[:, None]
        if margins is None:
            flips = np.tile(np.append(0, 1 << np.arange(WORD_BITS)), (count, 1))
            return flips, (2.0 * (flips > 0) + ranks).round(6)
        odds = margins * (1.7 + 0.3 * margins)  # The log-odds that a bit is the same in another view.
        weakest = np.argsort(margins, axis=1, kind="stable")[:, :FLIPPED]
        flips = (2.0 ** (WORD_BITS - 1 - weakest) @ _CHOICES.T).astype(np.uint16)
        unflipped = np.log((1 + np.exp(-odds)).prod(axis=1, keepdims=True))
        return flips, (np.take_along_axis(odds, weakest, 1) @ _CHOICES.T + (unflipped + ranks)).round(6)

    @cached_property
    def _voting(self) -> np.ndarray:
        """1 for each id that may get votes."""
        snapshot = self._allowed.snapshot

        def mark() -> np.ndarray:
            voting = np.zeros(snapshot.header.next_id, u8)
            voting[self._allowed.possible()] = 1
            return voting

        return derived(snapshot, "voting", mark) if self._allowed.most == snapshot.count else mark()

    def _add(self, probes: Probes, votes: np.ndarray) -> None:
        if not len(probes.askers):
            return
        first, last, most = probes.askers.min(), probes.askers.max(), MOST_MATCHES
        lists = Lists.of(self._allowed.snapshot)
        while (matches := lists.matches(probes, MOST_BITS, most)) is None and first == last:
            most *= 4  # One keypoint's matches cannot be split.
        if matches is not None:
            _tally(matches, int(last) + 1, self._voting, votes)
            return
        for half in (earlier := probes.askers <= (first + last) // 2), ~earlier:
            self._add(probes.where(half), votes)


@kernel
def _tally(matches: Array1[i64], askers: int, voting: Array1[u8], votes: Out1[f32]) -> None:
    """Add to the votes by id. A keypoint votes once for an image, by that image's closest posting."""
    ends, ordered = np.zeros(askers + 1, i64), np.empty(len(matches), i64)
    for match in matches:
        ends[(match >> ASKER_SHIFT) + 1] += 1
    for asker in range(askers):
        ends[asker + 1] += ends[asker]
    for match in matches:
        ordered[ends[match >> ASKER_SHIFT]] = match & (1 << ASKER_SHIFT) - 1
        ends[match >> ASKER_SHIFT] += 1
    best, start = np.zeros(len(voting), u8), 0
    for asker in range(askers):
        own, start, total = ordered[start : ends[asker]], ends[asker], 0
        for match in own:
            image, weight = u64(match >> IMAGE_SHIFT), _WEIGHTS[match & 255]
            if image < len(voting) and voting[image] and weight > best[image]:
                total, best[image] = total + int(i64(weight) - i64(best[image])), weight
        share = 1 / (COMMON * _FULL + total)
        for match in own:
            image = u64(match >> IMAGE_SHIFT)
            if image < len(voting):
                votes[image] += best[image] * share
                best[image] = 0
