"""Files that are truncated, foreign, of a newer format, or damaged."""

import mmap
import os
import random
import struct
from itertools import product

import pytest

import attnindex
from attnindex import Index, check_file
from attnindex.store.lmdb.pages import PAGE_SIZES, TREE_INFO
from attnindex.store.metadata import pack
from attnindex.store.tables import TABLES, with_checksum
from tests.support.storage import last_commit, open_raw, postings_in, raw_records, reading, repage
from tests.support.toy import content, create, fill, picture

pytestmark = pytest.mark.prebuilt


PAGE = min(mmap.PAGESIZE, 2**15)  # The page size of the files that LMDB creates on this machine.


@pytest.fixture
def intact(toy_path, tmp_path):
    """The path of a closed index with no free pages, and with postings."""
    with create(toy_path, first_id=240) as index:
        fill(index, range(20))
        index.backup(tmp_path / "intact.attn")
    return tmp_path / "intact.attn"


def edit(path, table, change):
    """Call `change(cursor)` on a table directly in LMDB, bypassing the store."""
    with open_raw(path, map_size=2**26) as environment:
        database = environment.open_db(table)
        with environment.begin(database, write=True) as transaction:
            change(transaction.cursor())


def assert_refused(path, cause):
    before = path.read_bytes(), sorted(path.parent.iterdir())
    with pytest.raises(attnindex.StoreError, match=cause) as error:
        Index.open(path)
    assert str(path) in str(error.value) and check_file(path)
    assert (path.read_bytes(), sorted(path.parent.iterdir())) == before


@pytest.mark.parametrize("keep", [1, 100, PAGE, 2 * PAGE, 10 * PAGE, -PAGE, -1])
def test_a_truncated_file_is_refused_and_left_alone(intact, keep):
    intact.write_bytes(intact.read_bytes()[:keep])
    assert_refused(intact, "cut short|damaged")


@pytest.mark.parametrize(
    "data", [b"", b"SQLite format 3\0" * 1000, bytes(9 * PAGE)], ids=["empty", "text", "zeros"]
)
def test_a_foreign_file_is_refused_and_left_alone(toy_path, data):
    toy_path.write_bytes(data)
    assert_refused(toy_path, "not an attnindex file")


@pytest.mark.parametrize("table", [b"theirs", b"meta"])
def test_another_programs_lmdb_file_is_refused(toy_path, table):
    edit(toy_path, table, lambda cursor: cursor.put(b"format", b"1"))
    assert_refused(toy_path, "not an attnindex file")


def test_a_newer_format_is_refused(intact):
    edit(intact, b"meta", lambda cursor: cursor.put(b"format", b"attnindex 99"))
    assert_refused(intact, "format 99.*upgrade")


@pytest.mark.skipif(os.name == "nt", reason="Windows does not cut a mapped file")
def test_a_file_truncated_while_it_is_open(toy_index, toy_path):
    fill(toy_index, range(20))
    os.truncate(toy_path, 3 * PAGE)
    with pytest.raises(attnindex.DamagedIndexError, match="cut short"):
        toy_index.get("k1")
    assert "cut short" in toy_index.check()[0]


@pytest.mark.skipif(os.name == "nt", reason="on Windows, a file is as long as its map")
def test_a_file_that_lacks_only_free_pages_is_intact(toy_index, toy_path):
    """LMDB does not write pages that a transaction frees again, and a killed writer does not pad the file."""
    for seed in range(3):
        fill(toy_index, [seed])
    with open_raw(toy_path, map_size=2**26) as raw, raw.begin(raw.open_db(b"previews"), write=True) as change:
        change.put(b"passing", bytes(200 * PAGE))
        change.delete(b"passing")
    with last_commit(toy_index) as commit:
        assert toy_path.stat().st_size < commit.length
    assert len(Index.open(toy_path)) == 3 and check_file(toy_path) == []


@pytest.mark.parametrize("commits", [0, 1, 2], ids=["a backup", "one commit on", "two commits on"])
@pytest.mark.slow
def test_no_flipped_bit_in_a_header_page_changes_what_is_read(intact, commits):
    with Index.open(intact) as index:
        for seed in range(commits):
            fill(index, [20 + seed])
        expected = len(index), index.keys()
    data = intact.read_bytes()
    with intact.open("r+b", buffering=0) as file:
        # The page's own fields, the roots of its two trees, the last page, and the commit's id.
        for page, offset, bit in product(
            [0, PAGE], [0, 10, 16, 20, 41, 46, 80, 94, 128, 136, 144, 145, 151], range(8)
        ):
            file.seek(page + offset)
            file.write(bytes([data[page + offset] ^ 1 << bit]))
            try:
                with Index.open(intact, readonly=True) as index:
                    assert (len(index), index.keys()) == expected
                    assert offset < 144, "a wrong id went unnoticed"
            except attnindex.StoreError:
                assert check_file(intact)
            file.seek(page + offset)
            file.write(data[page + offset : page + offset + 1])


def test_a_link_to_an_outdated_copy_of_a_page_is_damage(toy_index, toy_path):
    fill(toy_index, range(3))
    with last_commit(toy_index) as commit:
        old = commit.tables[b"keys"]
    fill(toy_index, [3])
    with last_commit(toy_index) as commit:
        new = commit.tables[b"keys"]
    data = toy_path.read_bytes().replace(TREE_INFO.pack(*new), TREE_INFO.pack(*new._replace(root=old.root)))
    with toy_path.open("r+b") as file:  # Windows does not empty a file that is mapped.
        file.write(data)
    with pytest.raises(attnindex.DamagedIndexError):
        _ = "k3" in Index.open(toy_path)


def test_an_image_whose_large_record_lost_its_first_page_can_be_removed(intact):
    with Index.open(intact) as index:
        index.add(picture(0), key="large", metadata={"text": "x" * 3 * PAGE})
        start = intact.read_bytes().index(b"x" * 1000) // PAGE * PAGE
        with intact.open("r+b") as file:
            file.seek(start)
            file.write(bytes(PAGE))
        assert index.check()
        index.remove("large")
        assert len(index) == 20 and index.check() == []


@pytest.mark.parametrize("size", PAGE_SIZES)
@pytest.mark.slow
def test_pages_of_any_size_read_as_lmdb_reads_them(toy_index, toy_path, size):
    fill(toy_index, range(150))
    before = content(toy_index)
    toy_index.close()
    repage(toy_path, size)
    with Index.open(toy_path) as index:
        assert content(index) == before
        index.remove("k7")
        fill(index, [200])
        assert index.check() == []
        records = raw_records(toy_path)
        with last_commit(index) as commit:
            for table, items in records.items():
                cursor, keys = commit.cursor(table), [key for key, _ in items]
                assert list(cursor) == items == list(reversed(cursor))[::-1]
                for position, (key, value) in enumerate(items):
                    past, following = key + b"\0", keys[position + 1 : position + 2]
                    assert commit.get(table, key) == value and commit.get(table, past) is None
                    assert ([cursor.key()] if cursor.set_range(past) else []) == following


def test_a_damaged_index_does_not_replace_an_intact_backup(intact, tmp_path):
    Index.open(intact).backup(tmp_path / "backup")
    edit(intact, b"previews", flip)
    with pytest.raises(attnindex.DamagedIndexError):
        Index.open(intact).backup(tmp_path / "backup", overwrite=True)
    assert check_file(tmp_path / "backup") == []


def flip(cursor):
    cursor.last()
    cursor.put(cursor.key(), bytes([cursor.value()[0] ^ 1]) + cursor.value()[1:])


def drop(cursor):
    cursor.last()
    cursor.delete()


def misplace(cursor):
    cursor.last()
    key, value = cursor.item()
    cursor.delete()
    cursor.put(key[:-1] + bytes([key[-1] ^ 64]), value)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("change", [flip, drop, misplace])
@pytest.mark.slow
def test_check_finds_any_changed_record(intact, table, change):
    assert check_file(intact) == []
    edit(intact, table, change)
    assert bool(check_file(intact)) != ((table, change) == (b"details", drop))  # An image may have none.


@pytest.mark.parametrize("table", [b"meta", b"entries", b"regions", b"previews", b"codes"])
@pytest.mark.parametrize("change", [flip, drop, misplace])
def test_a_changed_record_is_never_served(intact, table, change):
    edit(intact, table, change)
    with pytest.raises(attnindex.DamagedIndexError, match=r"intact\.attn"):
        content(Index.open(intact))


@pytest.mark.parametrize("change", [flip, misplace])
def test_changed_postings_are_never_served(intact, change):
    edit(intact, b"postings", change)
    with pytest.raises(attnindex.DamagedIndexError), reading(Index.open(intact)) as snapshot:
        postings_in(snapshot)


def test_a_damaged_key_does_not_pass_for_a_missing_one(intact):
    edit(intact, b"keys", misplace)
    with pytest.raises(attnindex.DamagedIndexError):
        Index.open(intact).get("k9")


def test_check_recomputes_the_statistics(intact):
    edit(
        intact,
        b"meta",
        lambda cursor: cursor.put(b"statistics", with_checksum(b"meta", b"statistics", pack([20]))),
    )
    assert "statistics" in check_file(intact)[0]


def test_rebuild_repairs_what_is_derived(intact, toy_index):
    edit(intact, b"codes", flip)
    edit(intact, b"regions", drop)
    with Index.open(intact) as index:
        index.rebuild()
        assert index.check() == [] and index.get("k19") == toy_index.get("k19")


@pytest.mark.slow
def test_no_overwritten_page_ends_the_process(toy_index, toy_path, spawn):
    fill(toy_index, range(200))
    toy_index.compact()
    data, rng = toy_path.read_bytes(), random.Random(0)
    heads = [struct.unpack_from("=Q2xH", data, start) for start in range(0, len(data), PAGE)]
    trees = [number for number, head in enumerate(heads) if head in ((number, 1), (number, 2))]
    assert len(trees) > len(TABLES)
    for number in [1, *rng.sample(trees, min(len(trees), 30))]:
        page = rng.choice(
            [bytes(PAGE), bytes(PAGE), rng.randbytes(PAGE), data[trees[0] * PAGE :][:PAGE][::-1]]
        )
        toy_path.with_name(f"{number}.bad").write_bytes(
            data[: number * PAGE] + page + data[(number + 1) * PAGE :]
        )
    script = spawn("""
        import contextlib, pathlib
        intact = toy.content(Index.open(path))
        for file in pathlib.Path(path).parent.glob("*.bad"):
            assert attnindex.check_file(file) or toy.content(Index.open(file)) == intact
            backup = lambda index: index.backup(path + ".copy", overwrite=True)
            for use in (toy.content, Index.keys, backup, Index.compact, lambda index: index.remove("k100")):
                with contextlib.suppress(attnindex.StoreError), Index.open(file) as index:
                    use(index)
    """)
    script.finish()
