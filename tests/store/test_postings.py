"""The inverted file, against the keypoints that it follows from."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from attnindex import Index
from attnindex.store import Put, Remove, postings
from attnindex.store.tables import Table, Tables, id_key
from tests.support import toy
from tests.support.toy import fill, picture, rewrite

pytestmark = pytest.mark.prebuilt


def put(index, numbers):
    """Store made-up images under these numbers in one commit, more quickly than `add_many`."""
    if not len(index):
        index.add(picture(0), key="0")
    with index._store.reading() as snapshot:
        recipe, record = snapshot.header.recipe, snapshot.record(int(snapshot.ids()[0]), preview=False)
    found = (toy.keypoints(np.random.default_rng(number)) for number in numbers)
    descriptions = (replace(record.description, keypoints=keypoints) for keypoints in found)
    records = [replace(record, key=str(n), description=d) for n, d in zip(numbers, descriptions, strict=True)]
    index._store.write(Put(recipe, records))


def dead_share(index):
    """Assert that the live postings are the images' terms, as a search reads them; return the dead share."""
    with index._store.reading() as snapshot:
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


def start_merges_early(monkeypatch, share=0):
    tiers = [tier._replace(start=int(tier.start * share)) for tier in postings._TIERS]
    monkeypatch.setattr(postings, "_TIERS", tiers)


@pytest.fixture
def written(monkeypatch):
    """The sizes of the blocks of postings that are written."""
    sizes, real = [], Tables.put

    def counting(self, table, key, payload, **options):
        if table == Table.POSTINGS:
            sizes.append(len(payload))
        real(self, table, key, payload, **options)

    monkeypatch.setattr(Tables, "put", counting)
    return sizes


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_any_history_leaves_the_postings_of_the_images(toy_index, monkeypatch, seed):
    start_merges_early(monkeypatch, seed / 40)
    random = np.random.default_rng(seed)
    for step in range(60):
        numbers = random.integers(1, 900, random.choice([1, 1, 3, 20, 300], p=[0.3, 0.3, 0.2, 0.15, 0.05]))
        if step % 3 == 2:
            toy_index._store.write(Remove([str(number) for number in numbers]))
        else:
            put(toy_index, numbers.tolist())
        if step % 10 == 9:
            assert dead_share(toy_index) == 0
    assert toy_index.check() == []


@pytest.mark.slow
def test_the_largest_tier_is_merged_a_block_at_a_time_and_purged_at_once(toy_index, monkeypatch, written):
    start_merges_early(monkeypatch)
    monkeypatch.setattr("attnindex.store.transaction._HEADROOM", 2**28)  # A replay would count too.
    put(toy_index, range(1, 4090))
    for start in range(4090, 4600, 2):
        written.clear()
        put(toy_index, [start, start + 1])
        assert sum(written) < 600_000
    put(toy_index, range(4600, 8100))
    with toy_index._store.reading() as snapshot:
        assert snapshot.postings.lows[snapshot.postings.first_ids == 1].tolist() == list(range(16))
        assert snapshot.postings.first_ids[16] == 4097
    written.clear()
    with toy_index.transaction():
        for number in range(0, 4000, 25):
            toy_index.remove(str(number))
    assert len(written) == 16 and dead_share(toy_index) == 0


@pytest.mark.slow
def test_merges_that_a_file_has_put_off_are_made_up_by_later_adds(toy_index, monkeypatch):
    put(toy_index, range(1, 512))
    start_merges_early(monkeypatch)
    for start in range(512, 1280, 16):
        put(toy_index, range(start, start + 16))
    with toy_index._store.reading() as snapshot:
        spans = {
            postings.Place.of(key).span
            for key, _ in snapshot.tables.cursor(Table.POSTINGS)
            if key < id_key(513)
        }
    assert spans == {256} and dead_share(toy_index) == 0


def test_a_removal_that_is_undone_keeps_its_postings(toy_index):
    put(toy_index, range(1, 40))
    with toy_index.transaction():
        toy_index.remove("3")
        with suppress(LookupError), toy_index.transaction():
            toy_index.remove("4")
            raise LookupError
    assert "4" in toy_index and dead_share(toy_index) == 0


def test_removing_all_images_removes_all_postings(toy_index):
    put(toy_index, range(1, 600))
    with toy_index.transaction():
        for key in toy_index:
            toy_index.remove(key)
    with toy_index._store.reading() as snapshot:
        assert snapshot.tables.size(Table.POSTINGS) == 0 and len(snapshot.postings.starts) == 0


@pytest.mark.slow
def test_churn_does_not_grow_the_file(toy_index, toy_path):
    sizes = []
    for _ in range(12):
        for start in range(0, 400, 20):
            put(toy_index, range(start, start + 20))
        sizes.append(toy_path.stat().st_size)
    assert sizes[-1] < 1.05 * sizes[7]  # Free pages of every size have built up by then.


def test_a_repeated_term_is_posted_once(toy_index, monkeypatch):
    once = toy.keypoints(np.random.default_rng(1))
    monkeypatch.setattr(type(once), "terms", np.repeat(once.terms, 2))
    fill(toy_index, range(20))
    assert dead_share(toy_index) == 0 and toy_index.check() == []


def test_images_without_keypoints_are_counted(toy_index, tmp_path, monkeypatch):
    fill(toy_index, range(3))
    monkeypatch.setattr(toy, "keypoints", lambda _: None)
    fill(toy_index, range(3, 5))
    toy_index.remove("k0")
    assert (toy_index.info()["without_keypoints"], toy_index.info()["format"]) == (2, 3)
    with toy_index._store.reading() as snapshot:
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
    rewrite(toy_index, Table.POSTINGS, postings.Place(1, 16, 0, 16).key, change, seal=True)
    (problem,) = toy_index.check()
    assert "postings" in problem


def test_a_damaged_block_is_made_again_when_it_is_merged(toy_index, monkeypatch):
    start_merges_early(monkeypatch)
    fill(toy_index, range(16))
    rewrite(toy_index, Table.POSTINGS, postings.Place(1, 16, 0, 16).key)
    assert toy_index.check()
    fill(toy_index, range(16, 150))
    assert dead_share(toy_index) == 0 and toy_index.check() == []
