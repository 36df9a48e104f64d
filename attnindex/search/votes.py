"""Candidates from the inverted file: the images that share the most rare signatures with the query.

The method is that of Jégou, Douze and Schmid, "Hamming Embedding and Weak Geometric Consistency for Large
Scale Image Search". A signature's first bits choose a list, and the others weigh each posting in it. Postings
hold no angles or scales, since more bits of the signature find as many images.
"""

import numpy as np

from attnindex.jit import (
    Array1,
    Array2,
    Out1,
    f32,
    helper,
    i32,
    i64,
    kernel,
    popcount,
    prefetch,
    u8,
    u64,
    word,
)
from attnindex.store import Snapshot
from attnindex.store.postings import OFFSET_MASK, PARTS
from attnindex.vision.keypoints.signatures import WORD_BITS
from attnindex.vision.keypoints.values import TERM_MASK

FLIPPED = 5  # A keypoint's lists are those of its word, with any of this many of its least sure bits flipped.
RANK_COST = 0.5  # Weak keypoints are found again less often: the chance falls with their rank to this power.
MOST_BITS = 11  # A posting that differs in more of a term's 52 bits gets no vote.
# A keypoint's votes are divided by their sum plus this, so one that many images have says little.
COMMON = 3.0
# Lists grow with the collection, so fewer are read for each keypoint: this over the number of images.
PROBED_IMAGES, LEAST_PROBES, MOST_PROBES = 50_000, 0.6, 10

_FULL = 255
_WEIGHTS = np.rint(_FULL * (1 - np.arange(65) / (MOST_BITS + 1)).clip(0) ** 1.5).astype(u8)
_BATCH = 1024
_WORD_SHIFT = u64(64 - WORD_BITS)
_CHOICES = (np.arange(2**FLIPPED)[:, None] >> np.arange(FLIPPED)) & 1


def count_votes(
    snapshot: Snapshot, ids: np.ndarray, signatures: np.ndarray, margins: np.ndarray | None
) -> np.ndarray:
    """Return a query's votes by id, among the images with these sorted `ids`."""
    per_keypoint = min(max(PROBED_IMAGES / snapshot.count, LEAST_PROBES), MOST_PROBES)
    probes = choose_probes(signatures, margins, int(per_keypoint * len(signatures)))
    return InvertedFile(snapshot, ids).count(signatures, probes)


def choose_probes(
    signatures: np.ndarray, margins: np.ndarray | None, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` lists likeliest to hold a match, as words and as the keypoints that ask for them.

    Stored keypoints have no `margins`, so for them any one bit may be flipped.
    """
    if margins is None:
        flips = np.append(0, 1 << np.arange(WORD_BITS))[None]
        costs = np.append(0.0, np.full(WORD_BITS, 2.0))[None]
    else:
        odds = margins * (1.7 + 0.3 * margins)  # The log-odds that a bit is the same in another view.
        weakest = np.argsort(margins, axis=1, kind="stable")[:, :FLIPPED]
        flips = (1 << WORD_BITS - 1 - weakest) @ _CHOICES.T
        unflipped = np.log1p(np.exp(-odds)).sum(axis=1)  # A cost is minus the logarithm of a chance.
        costs = np.take_along_axis(odds, weakest, 1) @ _CHOICES.T + unflipped[:, None]
    costs = (costs + RANK_COST * np.log(20 + np.arange(len(signatures)))[:, None]).round(6)
    limit = np.partition(costs.ravel(), count)[count] if costs.size > count else np.inf
    askers, choices = np.nonzero(costs < limit)
    flipped = np.broadcast_to(flips, costs.shape)[askers, choices].astype(u64)
    return signatures[askers] >> _WORD_SHIFT ^ flipped, askers


class InvertedFile:
    """Counts votes among the images with these sorted `ids`; no other has a say. Threads may share one."""

    def __init__(self, snapshot: Snapshot, ids: np.ndarray) -> None:
        postings, parts = snapshot.postings, np.arange(PARTS)[:, None]
        # Row p lists the blocks that hold the words with top bits p, and is padded with -1.
        covers = (postings.lows <= parts) & (parts < postings.highs)
        order = np.argsort(~covers, axis=1, kind="stable")[:, : covers.sum(axis=1).max()]
        blocks = np.where(np.take_along_axis(covers, order, 1), order, -1)
        self._lists = postings.starts, postings.lengths, postings.first_ids, blocks
        self._voting = np.zeros(snapshot.header.next_id, u8)
        self._voting[ids] = 1

    def count(
        self, signatures: np.ndarray, probes: tuple[np.ndarray, np.ndarray] | None = None
    ) -> np.ndarray:
        """Return the votes by id. With no `probes`, each keypoint reads the list of its own word."""
        words, askers = probes or (signatures >> _WORD_SHIFT, np.arange(len(signatures)))
        by_word = np.argsort(words.astype(np.uint16), kind="stable")
        return _vote(*self._lists, signatures & TERM_MASK, words, askers, by_word, self._voting)


@kernel
def _vote(
    starts: Array1[i64],
    lengths: Array1[i64],
    first_ids: Array1[i64],
    blocks: Array2[i64],
    terms: Array1[u64],
    words: Array1[u64],
    askers: Array1[i64],
    by_word: Array1[i64],
    voting: Array1[u8],
) -> Array1[f32]:
    """Return the votes by id. A keypoint votes once for an image, by that image's closest posting."""
    runs = _find_runs(starts, lengths, blocks, words, by_word)
    votes, best = np.zeros(len(voting), f32), np.zeros(len(voting), u8)
    touched, count = np.empty(len(voting) + 1, i64), 0
    near = np.empty(_BATCH, i64)  # Close postings, each as its image above its differing bits.
    for probe in range(len(words)):
        wanted, term, ahead = words[probe], terms[askers[probe]], min(probe + 1, len(words) - 1)
        own, coming, found = blocks[_part(wanted)], blocks[_part(words[ahead])], 0
        for j in range(len(own)):
            if coming[j] >= 0:  # A run is a cache line or two long, and far from any other.
                prefetch(starts[coming[j]] + 8 * runs[ahead, j])
                prefetch(starts[coming[j]] + 8 * runs[ahead, j] + 64)
            start, first_id = starts[own[j]], first_ids[own[j]]
            for at in range(runs[probe, j], lengths[own[j]] if own[j] >= 0 else 0):
                posting = word(start, at)
                if posting >> _WORD_SHIFT != wanted:
                    break
                # Whether a posting is close cannot be predicted, so it is written first and then kept or not.
                bits = i64(popcount((posting ^ term) >> u64(12)))
                near[u64(found)] = first_id + i64(posting & OFFSET_MASK) << 8 | bits
                found += int(bits <= MOST_BITS)
                if found == _BATCH:
                    count, found = _keep_best(near, voting, best, touched, count), 0
        count = _keep_best(near[:found], voting, best, touched, count)
        if ahead == probe or askers[ahead] != askers[probe]:
            total = 0
            for i in range(count):
                total += best[touched[i]]
            share = 1 / (COMMON * _FULL + total)
            for i in range(count):
                votes[touched[i]] += best[touched[i]] * share
                best[touched[i]] = 0
            count = 0
    return votes


@helper
def _keep_best(near: Array1[i64], voting: Array1[u8], best: Out1[u8], touched: Out1[i64], count: int) -> int:
    """Raise each image's `best` weight, add new images to the `count` in `touched`, and count anew."""
    for posting in near:
        image, weight = u64(posting >> 8), _WEIGHTS[posting & 255]
        if image < len(voting) and voting[image]:
            touched[count] = image
            count += best[image] == 0
            best[image] = max(best[image], weight)
    return count


@helper
def _part(value: u64) -> i64:
    return i64(value) * PARTS >> WORD_BITS


@helper
def _find_runs(
    starts: Array1[i64], lengths: Array1[i64], blocks: Array2[i64], words: Array1[u64], by_word: Array1[i64]
) -> Array2[i32]:
    """Return, for each probe and each block of its part, the position of the first posting with its word.

    The binary searches of one block advance together, so that their cache misses overlap.
    """
    runs = np.zeros((len(words), blocks.shape[1]), i32)
    keys, at, end = np.empty(len(words), u64), np.empty(len(words), i64), 0
    for part in range(PARTS):
        first = end
        while end < len(words) and _part(words[by_word[end]]) == part:
            keys[end - first], end = words[by_word[end]] << _WORD_SHIFT, end + 1
        for j in range(blocks.shape[1]):
            if blocks[part, j] < 0:
                break
            start, length = starts[blocks[part, j]], lengths[blocks[part, j]]
            for i in range(end - first):
                at[i] = 0
            while length > 1:
                half = length // 2
                for i in range(end - first):
                    at[i] += half * (word(start, at[i] + half - 1) < keys[i])
                length -= half
            for i in range(end - first):
                runs[by_word[first + i], j] = at[i] + (length > 0 and word(start, at[i]) < keys[i])
    return runs
