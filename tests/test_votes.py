"""Votes from the inverted file, against a count over every stored keypoint."""

import numpy as np
import pytest
import toy

from attnindex.search.votes import COMMON, MOST_BITS, InvertedFile, choose_probes


def plain_votes(stored, signatures, words, askers):
    votes = dict.fromkeys(stored, 0.0)
    for point, signature in enumerate(signatures):
        weights = {}
        for image_id, theirs in stored.items():
            listed = theirs[np.isin(theirs >> 48, words[askers == point])]
            bits = int(np.bitwise_count((listed ^ signature) >> 12).min(initial=64))
            weights[image_id] = max(1 - bits / (MOST_BITS + 1), 0) ** 1.5
        for image_id, weight in weights.items():
            votes[image_id] += weight / (COMMON + sum(weights.values()))
    return votes


@pytest.mark.slow
def test_votes_equal_a_plain_count_over_blocks_of_every_size(toy_index):
    toy.fill(toy_index, range(300))
    for seed in range(300, 323):
        toy_index.add(toy.picture(seed % 310), f"k{seed}")  # Some are copies, which share their votes.
    for seed in range(0, 300, 7):
        toy_index.remove(f"k{seed}")
    random = np.random.default_rng(0)
    with toy_index._store.reading() as snapshot:
        everything = {i: snapshot.keypoints(i).signatures for i in snapshot.ids().tolist()}
        signatures = np.concatenate([theirs[:1] for theirs in everything.values()])[::4]
        signatures ^= np.bitwise_and.reduce(random.integers(0, 2**64, (4, len(signatures)), np.uint64))
        probes = choose_probes(signatures, None, 17 * len(signatures))
        for ids in snapshot.ids(), snapshot.ids()[::3]:
            expected = plain_votes({i: everything[i] for i in ids.tolist()}, signatures, *probes)
            votes = InvertedFile(snapshot, ids).count(signatures, probes)
            assert votes[ids] == pytest.approx(list(expected.values()), abs=0.003)
            assert np.count_nonzero(votes) == np.count_nonzero(votes[ids]) > 10


def test_the_least_sure_bits_are_flipped_first():
    margins = np.full((1, 16), 3.0)
    margins[0, [2, 9]] = 0.1, 0.3
    words, askers = choose_probes(np.array([0xABCD << 48], np.uint64), margins, 4)
    assert set(words.tolist()) == {0xABCD ^ flip for flip in (0, 1 << 13, 1 << 6, 1 << 13 | 1 << 6)}
    assert not askers.any()
