"""The inverted file, against the keypoints that it follows from."""

from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import pytest

from attnindex import Index
from attnindex.store import Header, Put, Recipe, Remove, Store
from attnindex.store.postings import BlockKey
from attnindex.store.tables import Table, Tables, id_key
from tests.support import toy
from tests.support.storage import open_store, reading, watching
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


def dead_fraction(index):
    """Assert that the live postings are the images' terms, and return the fraction of dead postings."""
    with reading(index) as snapshot:
        found, ids = snapshot.postings, snapshot.ids()
        terms, owners = [], []
        for i, block in enumerate(found.blocks):
            assert (found.starts[i], found.lengths[i]) == (block.ctypes.data, len(block))
            assert found.starts[i] % 8 == 0 and (block[1:] > block[:-1]).all()
            assert found.lows[i] <= block[0] >> 60 and block[-1] >> 60 < found.highs[i]
            terms.append(block >> 12 << 12)
            owners.append(found.first_ids[i] + (block & 4095).astype(np.int64))
        terms, owners = np.concatenate(terms), np.concatenate(owners)
        alive = np.isin(owners, ids)
        wanted = [np.unique(snapshot.keypoints(image_id).terms) for image_id in ids.tolist()]
        order = np.lexsort((terms[alive], owners[alive]))
        assert np.array_equal(terms[alive][order], np.concatenate(wanted))
        assert np.array_equal(owners[alive][order], np.repeat(ids, list(map(len, wanted))))
    return 1 - alive.mean()


def index_from(path, first_id):
    """Create an index whose ids start at `first_id`. From 4097 on, every tier of merges is in use."""
    Store(
        path,
        readonly=False,
        new_header=lambda: Header(Recipe("default", 1, None), previews=True, next_id=first_id),
    )
    return Index.open(path)


@contextmanager
def blocks_written():
    """Yield a list that receives the key and size of each block of postings that is written."""

    def note(_tables, table, key, payload, **_):
        if table == Table.POSTINGS:
            written.append((key, len(payload)))

    written = []
    with watching(Tables, "put", note):
        yield written


@pytest.mark.parametrize("first_id", [700, 1450, 4097])  # The first two soon reach the start of a tier.
@pytest.mark.slow
def test_any_history_leaves_the_postings_of_the_images(toy_path, first_id):
    index, random = index_from(toy_path, first_id), np.random.default_rng(first_id)
    for step in range(60):
        numbers = random.integers(1, 900, random.choice([1, 1, 3, 20, 300], p=[0.3, 0.3, 0.2, 0.15, 0.05]))
        if step % 3 == 2:
            Store(toy_path, readonly=False).write(Remove([str(number) for number in numbers]))
        else:
            put(index, numbers.tolist())
        if step % 10 == 9:
            assert dead_fraction(index) == 0
    assert index.check() == []


@pytest.mark.slow
def test_the_largest_tier_is_merged_a_block_at_a_time_and_purged_at_once(toy_path):
    index = index_from(toy_path, 4097)
    put(index, range(1, 4090))
    for start in range(4090, 4600, 2):
        with blocks_written() as written:
            put(index, [start, start + 1])
        assert sum(dict(written).values()) < 600_000  # A replay after a full map writes the same keys again.
    put(index, range(4600, 8100))
    with reading(index) as snapshot:
        assert snapshot.postings.lows[snapshot.postings.first_ids == 4097].tolist() == list(range(16))
        assert snapshot.postings.first_ids[16] == 8193
    with blocks_written() as written, index.transaction():
        for number in range(0, 4000, 25):
            index.remove(str(number))
    assert len(written) == 16 and dead_fraction(index) == 0


@pytest.mark.slow
def test_merges_that_a_small_file_has_put_off_are_made_up_by_later_adds(toy_index):
    def oldest_spans():
        with reading(toy_index) as snapshot:
            keys = snapshot.tables.cursor(Table.POSTINGS).walk(stop=id_key(513))
            return {BlockKey.decode(key).span for key in keys}

    put(toy_index, range(1, 752))
    assert oldest_spans() == {16}
    for start in range(752, 2304, 16):
        put(toy_index, range(start, start + 16))
    assert oldest_spans() == {256} and dead_fraction(toy_index) == 0


def test_a_removal_that_is_undone_keeps_its_postings(toy_index):
    put(toy_index, range(1, 40))
    with toy_index.transaction():
        toy_index.remove("3")
        with suppress(LookupError), toy_index.transaction():
            toy_index.remove("4")
            raise LookupError
    assert "4" in toy_index and dead_fraction(toy_index) == 0


def test_removing_all_images_removes_all_postings(toy_index):
    put(toy_index, range(1, 600))
    with toy_index.transaction():
        for key in toy_index:
            toy_index.remove(key)
    with reading(toy_index) as snapshot:
        assert snapshot.tables.size(Table.POSTINGS) == 0 and len(snapshot.postings.starts) == 0


@pytest.mark.slow
def test_churn_does_not_grow_the_file(toy_index, toy_path):
    sizes = []
    for _ in range(12):
        for start in range(0, 400, 20):
            put(toy_index, range(start, start + 20))
        sizes.append(toy_path.stat().st_size)
    assert sizes[-1] < 1.05 * sizes[7]  # Free pages of every size have built up by then.


def test_a_repeated_term_is_posted_once(toy_index):
    def repeating(random):
        keypoints = toy.keypoints(random)
        return replace(keypoints, signatures=keypoints.signatures[np.arange(len(keypoints.signatures)) // 2])

    put(toy_index, range(1, 20), repeating)
    assert dead_fraction(toy_index) == 0 and toy_index.check() == []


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
    fill(toy_index, range(16))
    rewrite(
        toy_index, Table.POSTINGS, BlockKey(first_id=1, span=16, low=0, high=16).encode(), change, seal=True
    )
    (problem,) = toy_index.check()
    assert "postings" in problem


def test_a_damaged_block_is_rebuilt_when_it_is_merged(toy_path):
    index = index_from(toy_path, 4097)
    fill(index, range(16))
    rewrite(index, Table.POSTINGS, BlockKey(first_id=4097, span=16, low=0, high=16).encode())
    assert index.check()
    fill(index, range(16, 150))
    assert dead_fraction(index) == 0 and index.check() == []
