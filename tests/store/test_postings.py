"""The inverted file, against the keypoints that it follows from."""

from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pytest

from attnindex import DamagedIndexError, Index
from attnindex.store import Put, Remove, Store
from attnindex.store.postings import LEVELS, MIN_SPAN, Segment, segments_between
from attnindex.store.tables import Table, Tables, id_key
from tests.support import toy
from tests.support.storage import open_store, postings_in, reading, watching
from tests.support.toy import fill, picture, rewrite

pytestmark = pytest.mark.prebuilt


def put(index, numbers, keypoints=toy.keypoints):
    """Store synthetic images under these numbers in one commit, which is faster than `add_many`."""
    if not len(index):
        index.add(picture(0), key="0")
    with reading(index) as snapshot:
        recipe, record = snapshot.header.recipe, snapshot.record(int(snapshot.ids()[0]), preview=False)
    found = (keypoints(np.random.default_rng(number)) for number in numbers)
    descriptions = (replace(record.description, keypoints=each) for each in found)
    records = [replace(record, key=str(n), description=d) for n, d in zip(numbers, descriptions, strict=True)]
    with open_store(index, readonly=False) as store:
        store.write(Put(recipe, records))


def assert_posted(index):
    """Assert that a reader gets the images' keypoints and no others, and that `check` agrees."""
    with index._store.reading() as snapshot:
        wanted = [
            (image_id, signature >> 12 << 12 | place >> 28 << 4 | place >> 22 & 15)
            for image_id in snapshot.ids().tolist()
            if (keypoints := snapshot.keypoints(image_id))
            for signature, place in zip(keypoints.signatures.tolist(), keypoints.places.tolist(), strict=True)
        ]
        assert postings_in(snapshot) == sorted(wanted)
    assert index.check() == []


def stored_segments(index):
    with reading(index) as snapshot:
        return {each.segment for each in snapshot.postings if each.checksums is not None}


def few_keypoints(random):
    """Return keypoints whose terms fall in few partitions, so that a whole merge takes few steps."""
    keypoints = toy.keypoints(random)
    signatures = keypoints.signatures[:8] & np.uint64(0xC00F_FFFF_FFFF_FFFF)
    return replace(keypoints, signatures=signatures, places=keypoints.places[:8])


@contextmanager
def blocks_written():
    """Yield a list that receives the key and size of each block of postings that is written."""

    def note(_tables, table, key, payload, **_):
        if table == Table.POSTINGS:
            written.append((key, len(payload)))

    written = []
    with watching(Tables, "put", note):
        yield written


@pytest.mark.parametrize("level", LEVELS)
def test_a_segment_gives_back_what_it_encodes(level):
    random, segment = np.random.default_rng(level), Segment(level, 3)
    ids = np.append(
        random.integers(segment.ids.start, segment.ids.stop, 998), [segment.ids[0], segment.ids[-1]]
    )
    features = random.integers(0, 2**64, len(ids), np.uint64) & ~np.uint64(0xF00)
    blocks = segment.encode(ids, features)
    assert all((np.sort(block) == block).all() for block in blocks.values())
    decoded = [
        pair
        for partition, block in blocks.items()
        for pair in zip(segment.ids_in(block), segment.features_in(block, partition), strict=True)
    ]
    assert sorted(decoded) == sorted(zip(ids, features, strict=True))


def test_a_range_of_ids_is_covered_by_the_fewest_segments():
    assert [each.level for each in segments_between(0, 100_000)] == [16, 14, 14, 10, 8, 8, 8]
    assert [each.ids for each in segments_between(768, 2048)] == [range(769, 1025), range(1025, 2049)]


@pytest.mark.parametrize("first_id", [700, 2**16 - 700])
@pytest.mark.slow
def test_any_history_leaves_the_postings_of_the_images(toy_path, first_id):
    index, random = toy.create(toy_path, first_id), np.random.default_rng(first_id)
    for step in range(45):
        numbers = random.integers(1, 900, random.choice([1, 1, 3, 20, 300], p=[0.3, 0.3, 0.15, 0.1, 0.15]))
        if step % 3 == 2:
            Store(toy_path, readonly=False).write(Remove([str(number) for number in numbers]))
        else:
            put(index, numbers.tolist(), few_keypoints if step % 6 else toy.keypoints)
        if step % 15 == 14:
            assert_posted(index)
    assert len({segment.level for segment in stored_segments(index)}) > 1


def test_segments_merge_up_to_the_last_level_a_few_blocks_at_a_time(toy_path):
    index = toy.create(toy_path, 2**16 - 299)
    put(index, range(297), few_keypoints)
    for number in range(297, 380):
        with blocks_written() as written:
            put(index, [number], few_keypoints)
        assert len(dict(written)) <= 4  # A replay after a full map writes the same keys again.
        if number % 20 == 0:
            assert_posted(index)
    assert stored_segments(index) == {Segment(16, 0)}


def test_a_removal_rewrites_only_the_blocks_of_its_terms(toy_index):
    put(toy_index, range(2, 1030), few_keypoints)
    with blocks_written() as written:
        toy_index.remove("500")
    assert 0 < len(written) <= 4
    assert_posted(toy_index)


def test_a_transaction_reads_the_segments_that_it_wrote_and_drops_what_it_added_and_removed(toy_index):
    put(toy_index, range(1, 250), few_keypoints)
    with toy_index.transaction():
        fill(toy_index, range(10))
        with toy_index._store.reading() as snapshot:
            assert {image_id for image_id, _ in postings_in(snapshot)} >= {2, 251, 260}
        toy_index.remove("k1")
    assert_posted(toy_index)


def test_the_newest_images_may_all_be_removed(toy_index):
    put(toy_index, range(1, 257), few_keypoints)
    toy_index.remove("256")
    assert_posted(toy_index)


def test_a_removal_that_is_undone_keeps_its_postings(toy_index):
    put(toy_index, range(1, 260), few_keypoints)
    with toy_index.transaction():
        toy_index.remove("3")
        with suppress(LookupError), toy_index.transaction():
            toy_index.remove("4")
            raise LookupError
    assert "4" in toy_index
    assert_posted(toy_index)


def test_removing_all_images_removes_all_postings(toy_index):
    put(toy_index, range(1, 600))
    with toy_index.transaction():
        for key in toy_index:
            toy_index.remove(key)
    assert stored_segments(toy_index) == set()


@pytest.mark.slow
def test_churn_does_not_grow_the_file(toy_index, toy_path):
    sizes = []
    for _ in range(12):
        for start in range(0, 400, 20):
            put(toy_index, range(start, start + 20))
        sizes.append(toy_path.stat().st_size)
    assert sizes[-1] < 1.05 * sizes[7]  # Free pages of every size have built up by then.


def test_equal_keypoints_are_each_posted(toy_index):
    def repeating(random):
        keypoints = few_keypoints(random)
        twice = np.arange(len(keypoints.places)) // 2
        return replace(keypoints, signatures=keypoints.signatures[twice], places=keypoints.places[twice])

    put(toy_index, range(1, 260), repeating)
    assert_posted(toy_index)


def test_images_without_keypoints_are_counted(toy_index, tmp_path):
    fill(toy_index, range(3))
    put(toy_index, range(3, 5), keypoints=lambda _: None)
    toy_index.remove("k0")
    assert toy_index.info()["without_keypoints"] == 2
    with reading(toy_index) as snapshot:
        assert snapshot.packed_keypoints([4, 2]) == [b"", snapshot.keypoints(2).encode()]
        assert snapshot.keypoints(4) is None
    with Index.open(tmp_path / "other", preset="other") as other:
        fill(other, range(3))
        assert other.info()["without_keypoints"] == 0


@pytest.mark.parametrize(
    "change", [lambda p: p[8:], lambda p: p[8:16] + p[:8] + p[16:], lambda p: bytes([p[0] ^ 1]) + p[1:]]
)
def test_check_finds_wrong_postings_with_a_right_checksum(toy_index, change):
    put(toy_index, range(1, MIN_SPAN), few_keypoints)
    rewrite(toy_index, Table.POSTINGS, Segment(8, 0).key(4), change, seal=True)
    (problem,) = toy_index.check()
    assert "postings" in problem


@pytest.mark.parametrize(
    "mend", [lambda index: put(index, range(600, 680), few_keypoints), lambda index: index.remove("0")]
)
def test_a_damaged_block_fails_a_read_and_is_rebuilt_by_a_merge_or_a_removal(toy_path, mend):
    index = toy.create(toy_path, 513)
    put(index, range(1, 500), few_keypoints)
    rewrite(index, Table.POSTINGS, Segment(8, 2).key(4))
    with pytest.raises(DamagedIndexError), reading(index) as snapshot:
        postings_in(snapshot)
    mend(index)
    assert_posted(index)


def test_damaged_keypoints_block_no_add(toy_index):
    put(toy_index, range(1, 250), few_keypoints)
    rewrite(toy_index, Table.KEYPOINTS, id_key(8))
    put(toy_index, range(250, 260), few_keypoints)
    toy_index.remove("7")
    assert_posted(toy_index)
