"""Nothing of a removed or replaced image stays in the file."""

import random
import re
import struct
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from lmdb import verify

from attnindex import Index
from attnindex.store.lmdb.locking import OpenFile
from tests.support.storage import (
    Undo,
    add_megabytes,
    files_in,
    last_commit,
    open_raw,
    page_size,
    reading,
    repage,
    slow_read,
    watching,
)
from tests.support.toy import fill, picture, save

pytestmark = pytest.mark.prebuilt


def add_secret(index, name="secret"):
    """Add an image, and return parts of it that must not outlive it."""
    key = index.add(picture(999), key=f"key of {name}", metadata={"note": f"note of {name}"})
    return [key.encode(), f"note of {name}".encode(), index.preview(key)[-60:], index.get(key).digest]


def found(path, traces):
    data = path.read_bytes()
    return [trace for trace in traces if trace in data]


def unused_bytes(path):
    return np.fromfile(path, np.uint8)[~used_bytes(path)]


def used_bytes(path):
    """Tell for each byte of a file whether its last commit uses it, by a plain reading of LMDB's layout."""
    data, size = np.fromfile(path, np.uint8), page_size(path)
    used = np.arange(len(data)) < 2 * size

    def visit(number):
        base = number * size
        kind, lower, upper = struct.unpack_from("<HHH", data, base + 10)
        used[base : base + lower] = used[base + upper : base + size] = True
        for offset in struct.unpack_from(f"<{lower // 2 - 8}H", data, base + 16):
            length, flags, key_size = struct.unpack_from("<IHH", data, base + offset)
            start = base + offset + 8 + key_size
            if kind == 1:
                visit(length)
            elif flags == 1:
                first = struct.unpack_from("<Q", data, start)[0] * size
                used[first : first + 16 + length] = True
            elif flags == 2:
                visit_tree(start)

    def visit_tree(start):
        if (root := struct.unpack_from("<q", data, start + 40)[0]) >= 0:
            visit(root)

    header = max(0, size, key=lambda start: struct.unpack_from("<Q", data, start + 144))
    visit_tree(header + 40)
    visit_tree(header + 88)
    return used


@pytest.mark.parametrize("how", ["remove", "replace", "in a transaction"])
@pytest.mark.arm
def test_a_discarded_image_is_gone_at_once(toy_index, toy_path, how):
    fill(toy_index, range(20))
    traces = add_secret(toy_index)
    for seed in range(20, 26):
        fill(toy_index, [seed])
    assert found(toy_path, traces) == traces
    if how == "replace":
        toy_index.add(picture(1), key="key of secret", metadata={})
        del traces[0]
    elif how == "remove":
        toy_index.remove("key of secret")
    else:
        with toy_index.transaction():
            toy_index.remove("key of secret")
            fill(toy_index, range(30, 60))
    assert found(toy_path, traces) == [] and toy_index.check() == []


def test_updated_metadata_and_the_old_path_of_a_moved_file_are_gone(toy_index, toy_path, tmp_path):
    old = save(tmp_path / "photos" / "old-secret-name.png", 1)
    toy_index.add(old, metadata={"note": "secret note"})
    toy_index.update(old, {"note": "another note"})
    assert not found(toy_path, [b"secret note"])
    Path(old).rename(tmp_path / "photos" / "new.png")
    assert toy_index.sync(tmp_path / "photos").moved
    assert not found(toy_path, [b"secret-name"])


@pytest.mark.parametrize(
    "megabytes", [1, pytest.param(140, marks=pytest.mark.slow)], ids=["in memory", "spilled to the file"]
)
@pytest.mark.arm
def test_a_transaction_that_is_undone_leaves_nothing(toy_index, toy_path, megabytes):
    fill(toy_index, range(20))
    for seed in range(15):
        toy_index.remove(f"k{seed}")
    with suppress(Undo), toy_index.transaction():
        traces = add_secret(toy_index)
        add_megabytes(toy_index, range(30, 30 + megabytes))
        assert bool(found(toy_path, traces)) == (megabytes > 1)
        raise Undo
    assert not found(toy_path, traces)


@pytest.mark.parametrize("size", [4096, 16384])
@pytest.mark.slow
def test_after_any_changes_the_file_holds_only_what_is_stored(toy_path, size):
    Index.open(toy_path).close()
    repage(toy_path, size)
    index, rng, stored, discarded = Index.open(toy_path), random.Random(size), set(), set()

    def add(count):
        # Long keys make a deep tree, with many of them as separators.
        names = {f"<{rng.getrandbits(64):x}>" for _ in range(count)}
        keys = {name + "-" * rng.randrange(size // 10) for name in names}
        index.add_many(
            [(key, picture(0), {key[:20]: key * rng.randrange(12)}) for key in sorted(keys)], workers=1
        )
        return keys

    def remove(count):
        for key in rng.sample(sorted(stored), min(count, len(stored))):
            index.remove(key)
            stored.remove(key)
            discarded.add(key)

    stored |= add(400)
    for step in range(16):
        with index.transaction():
            stored |= add(rng.randrange(8))
            with suppress(Undo), index.transaction():
                discarded |= add(rng.randrange(8))
                raise Undo
            remove(rng.randrange(50))
        for _ in range(3):
            stored |= add(1)
        if step == 5 and size == 4096:
            index.compact()
        remove(1)
        assert not unused_bytes(toy_path).any()
        if step % 5 == 0:
            names = {name.decode() for name in re.findall(rb"<[0-9a-f]{10,16}>", toy_path.read_bytes())}
            assert names == {key.rstrip("-") for key in stored}
            assert verify.verify(str(toy_path), subdir=False) == []
    assert set(index) == stored and all(key in index for key in stored) and index.check() == []


@pytest.mark.slow
def test_a_separator_is_renewed_by_a_commit_and_no_used_byte_is_written_outside_one(toy_index, toy_path):
    def check_unused(file, offset, data):
        if file.path == str(toy_path) and offset >= 2 * page_size(toy_path):
            assert not used_bytes(toy_path)[offset : offset + len(data)].any()

    keys = [f"<{number:02}>".ljust(380, "-") for number in range(90)]  # These make a tree of three levels.
    toy_index.add_many({key: picture(0) for key in keys}, workers=1)
    with last_commit(toy_index) as commit:
        branches = [page for page in commit.tree(b"keys").walk() if not page.is_leaf]
    with watching(OpenFile, "write", check_unused):
        for branch in branches:
            toy_index.remove(key := branch.keys[1][1:].decode())
            keys.remove(key)
            assert not found(toy_path, [key[:6].encode()])
    assert branches and toy_index.keys() == keys and toy_index.check() == []


def terms_of(index, key):
    """Return the high six bytes of some signatures of an image, and of its postings of the first level."""
    with reading(index) as snapshot:
        signatures = snapshot.keypoints(snapshot.id_of(key)).signatures[::10]
    return [int(word).to_bytes(8, "little")[2:] for word in [*signatures, *signatures << 4]]


def test_the_terms_of_a_removed_image_are_gone(toy_index, toy_path):
    fill(toy_index, range(300))
    terms = terms_of(toy_index, "k7")
    assert terms and found(toy_path, terms) == terms
    toy_index.remove("k7")
    assert found(toy_path, terms) == [] and toy_index.check() == []


@pytest.mark.parametrize("call", ["rebuild(progress=lambda *_: None)", "compact()", "backup(path + '.copy')"])
@pytest.mark.slow
def test_a_removal_clears_the_draft_of_a_killed_process(toy_index, toy_path, spawn, call):
    traces = add_secret(toy_index)
    spawn(f"""
        attnindex.store.files.publish = attnindex.store.files.replace = lambda *_: os._exit(0)
        Index.open(path).{call}
    """).finish()
    assert any(found(draft, traces) for draft in toy_path.parent.glob(".*"))
    toy_index.remove("key of secret")
    assert files_in(toy_path.parent) == ["toy.attn"]


def test_pages_written_before_a_power_cut_go_with_the_next_removal(toy_index, toy_path):
    """The cut kept the pages of an unfinished commit, and lost the checkpoint that announced it."""
    fill(toy_index, range(60))
    traces = add_secret(toy_index)
    for seed in range(50):
        toy_index.remove(f"k{seed}")
    before = np.fromfile(toy_path, np.uint8).reshape(-1, page_size(toy_path))
    before[np.flatnonzero(~before.any(axis=1)), 100 : 100 + len(traces[1])] = list(traces[1])
    toy_index.close()
    toy_path.write_bytes(before.tobytes())
    Index.open(toy_path).remove("key of secret")
    assert found(toy_path, traces) == []


@pytest.mark.arm
def test_an_image_is_erased_when_its_last_reader_is_done(toy_index, toy_path):
    traces = add_secret(toy_index)
    with slow_read(Index.open(toy_path)):
        toy_index.remove("key of secret")
        fill(toy_index, [1])
        assert found(toy_path, traces) == traces
    assert found(toy_path, traces) == []


def test_a_read_only_process_is_waited_for(toy_index, toy_path, spawn):
    traces = add_secret(toy_index)
    reader = spawn("with Store(path, readonly=True).reading(): print('reading'); input()")
    assert reader.line() == "reading"
    toy_index.remove("key of secret")
    assert found(toy_path, traces) == traces
    reader.kill()
    deadline = time.monotonic() + 60
    while found(toy_path, traces) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert found(toy_path, traces) == []


def test_what_a_killed_writer_did_not_erase_goes_at_the_next_use(toy_index, toy_path, spawn):
    traces = add_secret(toy_index)
    spawn("""
        from attnindex.store.lmdb.erasing import Eraser
        Eraser.clean_up_commit = lambda *_: os._exit(0)
        Index.open(path).remove("key of secret")
    """).finish()
    assert len(Index.open(toy_path, readonly=True)) == 0 and found(toy_path, traces) == traces
    assert len(toy_index) == 0 and found(toy_path, traces) == []


def test_what_an_earlier_version_left_goes_at_the_first_write(toy_index, toy_path):
    fill(toy_index, range(10))
    keys = [b"k old secret %03d " % number + bytes(200) for number in range(100)]
    with open_raw(toy_path, map_size=2**26) as environment:
        table = environment.open_db(b"keys")
        for change in (lambda transaction, key: transaction.put(key, b""), type(environment.begin()).delete):
            with environment.begin(table, write=True) as transaction:
                for key in keys:
                    change(transaction, key)
    assert found(toy_path, [b"old secret"])
    fill(toy_index, [10])
    assert not found(toy_path, [b"old secret"]) and toy_index.check() == []


@pytest.mark.slow
def test_the_work_of_erasing_does_not_grow_with_the_file(toy_index):
    def bytes_read():
        """Return how many bytes an add and a removal read other than through the map, as erasing does."""
        sizes = []
        with watching(OpenFile, "read", lambda _file, _offset, size: sizes.append(size)):
            toy_index.remove(toy_index.add(picture(0)))
        return sum(sizes)

    def work():
        return max(bytes_read() for _ in range(4))

    fill(toy_index, range(50))
    small = work()
    fill(toy_index, range(50, 1500))
    with toy_index.transaction():
        for seed in range(700):
            toy_index.remove(f"k{seed}")
    assert work() < 4 * small
