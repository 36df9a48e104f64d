"""Votes from the inverted file, against a count over every stored keypoint."""

from types import SimpleNamespace

import numpy as np
import pytest

from attnindex.search import inverted_lists
from attnindex.search.filters import Filter
from attnindex.search.inverted_lists import MAX_HAMMING_DISTANCE
from attnindex.search.votes import BURSTINESS_OFFSET, MultiProbe
from attnindex.store.postings import Postings
from tests.support import toy
from tests.support.storage import reading

pytestmark = pytest.mark.prebuilt


ALL_LISTS = 17  # A stored keypoint's own, and one for each bit of its word.


@pytest.fixture
def snapshot(toy_index):
    """Blocks of every size, with removed images, and with copies, which share their votes."""
    toy.fill(toy_index, range(300))
    for seed in range(300, 323):
        toy_index.add(toy.picture(seed % 310), f"k{seed}")
    for seed in range(0, 300, 7):
        toy_index.remove(f"k{seed}")
    with reading(toy_index) as snapshot:
        yield snapshot


def noisy_signatures(snapshot):
    firsts = np.concatenate([snapshot.keypoints(i).signatures[:1] for i in snapshot.ids().tolist()])[::4]
    noise = np.random.default_rng(0).integers(0, 2**64, (4, len(firsts)), np.uint64)
    return firsts ^ np.bitwise_and.reduce(noise)


def plain_weights(allowed, signatures):
    """Return the allowed ids, and the weight that each signature (a row) gives each of them."""
    ids, weights = allowed.ids(), []
    for image_id in ids.tolist():
        differences = signatures[:, None] ^ allowed.snapshot.keypoints(image_id).signatures
        bits = np.where(np.bitwise_count(differences >> 48) <= 1, np.bitwise_count(differences >> 12), 64)
        weights.append((1 - bits.min(axis=1, initial=64) / (MAX_HAMMING_DISTANCE + 1)).clip(0) ** 1.5)
    return ids, np.transpose(weights)


@pytest.mark.slow
def test_votes_and_voters_equal_a_plain_count(snapshot):
    signatures = noisy_signatures(snapshot)
    for allowed in Filter(snapshot, None), Filter(snapshot, None, "k1"):
        ids, weights = plain_weights(allowed, signatures)
        found, voted = MultiProbe(signatures, None).vote(allowed, ALL_LISTS, 100), weights.any(axis=0)
        assert found.ids.tolist() == ids[voted].tolist() and voted.sum() > 10
        totals = (weights / (BURSTINESS_OFFSET + weights.sum(axis=1, keepdims=True))).sum(axis=0)
        assert found.totals == pytest.approx(totals[voted], abs=0.003)
        voters = [row[:count].tolist() for row, count in zip(*found.voters_of(found.ids), strict=True)]
        assert voters == [np.flatnonzero(column).tolist() for column in weights.T[voted]]


@pytest.mark.slow
def test_keypoints_that_vote_in_turns_give_the_same_votes(snapshot):
    voters, allowed = MultiProbe(noisy_signatures(snapshot), None), Filter(snapshot, None)
    at_once = voters.vote(allowed, ALL_LISTS, 100)
    in_turns = voters.vote(allowed, ALL_LISTS, 100, max_matches=4)
    assert np.array_equal(in_turns.totals, at_once.totals)
    assert np.array_equal(in_turns.voters_of(at_once.ids)[1], at_once.voters_of(at_once.ids)[1])


def lists_of(blocks, first_ids):
    """Return the lists of blocks whose terms all begin with a 3."""
    rows = [(each.ctypes.data, len(each), first, 3, 4) for each, first in zip(blocks, first_ids, strict=True)]
    postings = Postings(blocks, [b"%d" % first for first in first_ids], *np.array(rows, np.int64).T)
    return inverted_lists.InvertedLists.of(
        SimpleNamespace(postings=postings, cache={}, derived=lambda _, build: build())
    )


def probes_of(keys):
    return inverted_lists.Probes(keys, np.zeros(len(keys), np.uint8), np.arange(len(keys), dtype=np.int64))


@pytest.mark.parametrize("count", [1, 7, 60, 10_000])
def test_the_nearest_postings_and_their_ties_are_kept_in_any_order_of_reading(count):
    random, key = np.random.default_rng(count), np.uint64(3 << 60)
    terms = key | np.bitwise_and.reduce(random.integers(0, 2**36, (2, 900), np.uint64)) << 12
    bits, voting = np.bitwise_count(terms ^ key), (random.random(900) < 0.8).astype(np.uint8)
    counting = (bits <= MAX_HAMMING_DISTANCE) & (voting > 0)
    expected = np.flatnonzero(counting & (bits <= np.sort(bits[counting])[:count][-1]))
    for first_ids in (0, 300, 600), (600, 0, 300):
        blocks = [
            np.sort(terms[first : first + 300] | np.arange(300, dtype=np.uint64)) for first in first_ids
        ]
        found = lists_of(blocks, first_ids).nearest(probes_of(np.array([key])), voting, count, 1000)
        assert sorted(found.tolist()) == (expected << inverted_lists.IMAGE_SHIFT | bits[expected]).tolist()


@pytest.mark.parametrize("length", [1, 300, 70_000, 200_000])
def test_a_directory_leads_to_all_postings_of_a_word_however_long_the_block(length):
    random = np.random.default_rng(length)
    words_alone = random.integers(0, 2**12, length, np.uint64) << 48
    block = np.sort(words_alone | np.uint64(3 << 60 | 7))
    keys = np.unique(np.append(random.choice(block, 50), block[[0, -1]]))
    found = lists_of([block], [100]).nearest(probes_of(keys), np.ones(108, np.uint8), 1000, 2**16)
    assert (found >> inverted_lists.IMAGE_SHIFT & 0xFFFF == 107).all()
    assert np.bincount(found >> inverted_lists.KEYPOINT_SHIFT).tolist() == [
        (block == key).sum() for key in keys
    ]


def test_the_least_sure_bits_are_flipped_first():
    margins = np.full((1, 16), 3.0)
    margins[0, [2, 9]] = 0.1, 0.3
    probes = MultiProbe(np.array([0xABCD << 48], np.uint64), margins).probes(4)
    assert (probes.keys >> 48).tolist() == sorted(
        0xABCD ^ flip for flip in (0, 1 << 13, 1 << 6, 1 << 13 | 1 << 6)
    )
    assert sorted(probes.flipped) == [0, 1, 1, 2] and not probes.keypoints.any()
