"""Votes from the inverted file, against a count over every stored keypoint."""

from dataclasses import replace

import numpy as np
import pytest

from attnindex.search import inverted_lists, votes
from attnindex.search.filters import Filter
from attnindex.search.inverted_lists import MAX_HAMMING_DISTANCE
from attnindex.search.votes import MultiProbe
from attnindex.store.postings import Segment, in_memory
from tests.support import toy
from tests.support.storage import reading

pytestmark = pytest.mark.prebuilt


ALL_LISTS = 17  # A stored keypoint's own, and one for each bit of its word.


@pytest.fixture
def snapshot(toy_index):
    """A stored segment and newer images, with removed ones, and with copies, which share their votes."""
    toy.fill(toy_index, range(300))
    for seed in range(300, 323):
        toy_index.add(toy.picture(seed % 310), f"k{seed}")
    for seed in range(0, 300, 7):
        toy_index.remove(f"k{seed}")
    with reading(toy_index) as snapshot:
        yield snapshot


def noisy_query(snapshot):
    """Return keypoints with a few from each of many images: half of them as they lie there, half turned."""
    stored, random = [snapshot.keypoints(i) for i in snapshot.ids().tolist()[::9]], np.random.default_rng(0)
    signatures = np.concatenate([each.signatures[:4] for each in stored])
    places = np.concatenate([each.places[:4] for each in stored])
    noise = np.bitwise_and.reduce(random.integers(0, 2**64, (4, len(places)), np.uint64))
    places[::2] ^= random.integers(0, 2**32, len(places[::2]), np.uint32)
    return replace(stored[0], signatures=signatures ^ noise, places=places)


def plain_votes(allowed, query):
    """Return the allowed ids; and the weight, rotation and zoom that each keypoint (a row) gives each one."""
    ids, ours = allowed.ids(), query.places.astype(int)
    weights, rotations, zooms = np.zeros((3, len(ours), len(ids)))
    for at, stored in enumerate(map(allowed.snapshot.keypoints, ids.tolist())):
        if len(stored.places):
            differences = query.signatures[:, None] ^ stored.signatures
            bits = np.where(np.bitwise_count(differences >> 48) <= 1, np.bitwise_count(differences >> 12), 64)
            weights[:, at] = (1 - bits.min(axis=1) / (MAX_HAMMING_DISTANCE + 1)).clip(0) ** 1.5
            theirs = stored.places[bits.argmin(axis=1)].astype(int)
            rotations[:, at] = (ours >> 26) - (theirs >> 28) * 4
            zooms[:, at] = (ours >> 20 & 63) - (theirs >> 22 & 15) * 4
    return ids, weights / (votes.BURSTINESS_OFFSET + weights.sum(axis=1, keepdims=True)), rotations, zooms


@pytest.mark.slow
def test_votes_and_voters_equal_a_plain_count(snapshot):
    query = noisy_query(snapshot)
    for allowed in Filter(snapshot, None), Filter(snapshot, None, "k1"):
        ids, weights, rotations, zooms = plain_votes(allowed, query)
        found, voted = MultiProbe(query, None).vote(allowed, ALL_LISTS, 100), weights.any(axis=0)
        assert found.ids.tolist() == ids[voted].tolist() and voted.sum() > 10
        agree = abs((rotations[:, None] - rotations + 32) % 64 - 32) <= votes.MAX_ROTATION_GAP
        agree &= abs(zooms[:, None] - zooms) <= votes.MAX_ZOOM_GAP
        support = (agree * weights).sum(axis=1) - (1 - votes.OWN_SUPPORT) * weights
        assert found.totals == pytest.approx(np.sqrt(weights * support).sum(axis=0)[voted], abs=0.003)
        assert (support > weights)[weights > 0].any()
        voters = [row[:count].tolist() for row, count in zip(*found.voters_of(found.ids), strict=True)]
        assert voters == [np.flatnonzero(column).tolist() for column in weights.T[voted]]


@pytest.mark.slow
def test_keypoints_that_vote_in_turns_vote_for_the_same_images(snapshot):
    voters, allowed = MultiProbe(noisy_query(snapshot), None), Filter(snapshot, None)
    at_once = voters.vote(allowed, ALL_LISTS, 100)
    in_turns = voters.vote(allowed, ALL_LISTS, 100, max_matches=4)
    assert np.array_equal(in_turns.ids, at_once.ids) and (in_turns.totals <= at_once.totals).all()
    assert np.array_equal(in_turns.voters_of(at_once.ids)[1], at_once.voters_of(at_once.ids)[1])


def lists_of(segments, ids, features):
    """Return the lists of these postings, each in the first of the `segments` that has its id."""
    located, left = [], np.ones(len(ids), bool)
    for segment in segments:
        taken = left & (ids >= segment.ids.start) & (ids < segment.ids.stop)
        located.append(in_memory(segment, segment.encode(ids[taken], features[taken])))
        left &= ~taken
    return inverted_lists.InvertedLists(located, list(map(inverted_lists.Directory.of, located)))


def nearest(lists, keys, voting, count):
    probes = inverted_lists.Probes(keys, np.zeros(len(keys), np.uint8), np.arange(len(keys), dtype=np.int64))
    return np.concatenate(list(lists.nearest(probes, voting, count, 50)))


@pytest.mark.parametrize("count", [1, 7, 60, 10_000])
def test_the_nearest_postings_and_their_ties_are_kept_in_any_segments(count):
    random, key, ids = np.random.default_rng(count), np.uint64(0x3ABC << 48), np.arange(1, 901)
    terms = key | np.bitwise_and.reduce(random.integers(0, 2**36, (2, 900), np.uint64)) << 12
    bits, voting = np.bitwise_count(terms ^ key), (random.random(901) < 0.8).astype(np.uint8)
    counting, geometry = (bits <= MAX_HAMMING_DISTANCE) & (voting[ids] > 0), random.integers(0, 256, 900)
    kept = counting & (bits <= np.sort(bits[counting])[:count][-1])
    expected = ids << inverted_lists.IMAGE_SHIFT | geometry << inverted_lists.GEOMETRY_SHIFT | bits
    for segments in [Segment(16, 0)], [Segment(8, 2), Segment(8, 0), Segment(10, 0)]:
        lists = lists_of(segments, ids, terms | geometry.astype(np.uint64))
        assert sorted(nearest(lists, np.array([key | 0xFFF]), voting, count)) == expected[kept].tolist()


@pytest.mark.parametrize(("level", "length"), [(8, 1), (8, 200_000), (12, 300), (16, 70_000)])
def test_a_directory_leads_to_all_postings_of_a_word(level, length):
    random = np.random.default_rng(length)
    terms = random.integers(0, 2**16, length, np.uint64) << 48
    keys = np.unique([*random.choice(terms, 50), *np.array([0, 0xFFFF << 48], np.uint64)])
    found = nearest(
        lists_of([Segment(level, 0)], np.full(length, 107), terms), keys, np.ones(108, np.uint8), 999
    )
    assert (found >> inverted_lists.IMAGE_SHIFT & 0xFFFF == 107).all()
    counts = np.bincount(found >> inverted_lists.KEYPOINT_SHIFT, minlength=len(keys))
    assert counts.tolist() == [(terms == key).sum() for key in keys]


def test_directories_that_are_kept_from_commit_to_commit_equal_new_ones(toy_index):
    toy.fill(toy_index, range(258))
    for change in (lambda: None), (lambda: toy_index.remove("k7")), (lambda: toy.fill(toy_index, [300])):
        change()
        with toy.store_of(toy_index).reading() as snapshot:
            kept = inverted_lists.InvertedLists.of(snapshot).directories
            for located, directory in zip(snapshot.postings, kept, strict=True):
                assert np.array_equal(directory.offsets, inverted_lists.Directory.of(located).offsets)


@pytest.mark.parametrize(("slow", "last"), [(0, 1 << 13 | 1 << 6), (9, 1 << 15)])
def test_the_least_sure_bits_are_flipped_first_unless_their_list_is_long(slow, last):
    margins, log_times = np.full((1, 16), 3.0), np.zeros(2**16, np.float32)
    margins[0, [0, 2, 9]], log_times[0xABCD ^ 1 << 13 ^ 1 << 6] = (0.5, 0.1, 0.3), slow
    query = replace(toy.keypoints(np.random.default_rng(0)), signatures=np.array([0xABCD << 48], np.uint64))
    probes = MultiProbe(query, margins).probes(4, log_times)
    flips = (probes.keys >> 48 ^ 0xABCD).tolist()
    assert sorted(flips) == sorted([0, 1 << 13, 1 << 6, last]) and not probes.keypoints.any()
    assert probes.flipped.tolist() == [flip.bit_count() for flip in flips]
