"""Votes from the inverted file, against a count over every stored keypoint."""

from types import SimpleNamespace

import numpy as np
import pytest
import toy

from attnindex.search import lists, votes
from attnindex.search.filters import Filter
from attnindex.search.votes import COMMON, MOST_BITS, Voters
from attnindex.store.postings import Postings


def plain_votes(stored, signatures, words, askers):
    totals = dict.fromkeys(stored, 0.0)
    for point, signature in enumerate(signatures):
        weights = {}
        for image_id, theirs in stored.items():
            listed = theirs[np.isin(theirs >> 48, words[askers == point])]
            bits = int(np.bitwise_count((listed ^ signature) >> 12).min(initial=64))
            weights[image_id] = max(1 - bits / (MOST_BITS + 1), 0) ** 1.5
        for image_id, weight in weights.items():
            totals[image_id] += weight / (COMMON + sum(weights.values()))
    return totals


@pytest.mark.slow
def test_votes_equal_a_plain_count_over_blocks_of_every_size(toy_index, monkeypatch):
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
        for allowed in Filter(snapshot, None), Filter(snapshot, None, "k1"):
            voters = Voters(allowed, signatures, None)
            probes, stored = (
                voters.probes(17 * len(signatures)),
                {i: everything[i] for i in allowed.ids().tolist()},
            )
            expected = plain_votes(stored, signatures, probes.keys >> 48, probes.askers)
            found = voters.count(17)
            ids, counted = found.ids, found.totals
            assert (
                ids.tolist() == [image_id for image_id, total in expected.items() if total] and len(ids) > 10
            )
            assert counted == pytest.approx([expected[image_id] for image_id in ids.tolist()], abs=0.003)
        rows, counts = found.voters_of(ids)
        for image_id, row, count in zip(ids.tolist(), rows, counts, strict=True):
            theirs, ours = stored[image_id][:, None], signatures[probes.askers]
            close = (theirs >> 48 == probes.keys >> 48) & (
                np.bitwise_count((theirs ^ ours) >> 12) <= MOST_BITS
            )
            assert row[:count].tolist() == sorted(set(probes.askers[close.any(axis=0)].tolist()))
        monkeypatch.setattr(votes, "MOST_MATCHES", 4)  # Keypoints then vote in turns, with the same result.
        again = voters.count(17)
        assert np.array_equal(again.totals, counted) and np.array_equal(again.voters_of(ids)[1], counts)


@pytest.mark.parametrize("length", [1, 300, 70_000, 200_000])
def test_a_directory_leads_to_all_postings_of_a_word_however_long_the_block(length):
    random = np.random.default_rng(length)
    block = np.sort(random.integers(0, 2**60, length, np.uint64) >> 12 << 12 | np.uint64(3 << 60 | 7))
    keys = np.unique(np.append(random.choice(block, 50), block[[0, -1]]))
    places = (np.array([value], np.int64) for value in (block.ctypes.data, length, 100, 3, 4))
    snapshot = SimpleNamespace(postings=Postings([block], [b"sum"], *places), cache={}, version=0)
    probes = lists.Probes(keys, np.zeros(len(keys), np.uint8), np.arange(len(keys), dtype=np.int64))
    found = lists.Lists.of(snapshot).matches(probes, 52, 2**16)
    assert (found >> lists.IMAGE_SHIFT & 0xFFFF == 107).all()
    assert np.bincount(found >> lists.ASKER_SHIFT).tolist() == [
        (block >> 48 == key >> 48).sum() for key in keys
    ]


def test_the_least_sure_bits_are_flipped_first():
    margins = np.full((1, 16), 3.0)
    margins[0, [2, 9]] = 0.1, 0.3
    probes = Voters(None, np.array([0xABCD << 48], np.uint64), margins).probes(4)
    assert (probes.keys >> 48).tolist() == sorted(
        0xABCD ^ flip for flip in (0, 1 << 13, 1 << 6, 1 << 13 | 1 << 6)
    )
    assert sorted(probes.flipped) == [0, 1, 1, 2] and not probes.askers.any()
