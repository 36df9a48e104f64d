"""The upgrade from an earlier format, which the first write does as part of its commit."""

import os
import shutil
import struct
from contextlib import suppress
from pathlib import Path

import msgpack
import pytest
from skimage import data

from attnindex import Index
from attnindex.store import FORMAT_VERSION
from attnindex.store.tables import with_checksum
from tests.support.paths import DATA
from tests.support.storage import open_raw, postings_in, reading, slow_read
from tests.support.toy import content

pytestmark = pytest.mark.prebuilt


RELEASED = DATA / "format-1-scenes.attn"


@pytest.fixture
def released(tmp_path):
    return Path(shutil.copyfile(RELEASED, tmp_path / "toy.attn"))


def test_reading_backing_up_and_an_undone_write_keep_format_1(released, tmp_path):
    with Index.open(released) as index:
        key = index.keys()[0]
        index.backup(tmp_path / "backup")
        with reading(index) as snapshot:
            assert list(snapshot.tables.scan(b"keypoints")) == [] and snapshot.tables.size(b"postings") == 0
        assert index.check() == [] and released.read_bytes() == RELEASED.read_bytes()
        with suppress(LookupError), index.transaction():
            index.remove(key)
            assert index.info()["format"] == FORMAT_VERSION
            raise LookupError
        assert index.info()["format"] == Index.open(tmp_path / "backup").info()["format"] == 1
        assert key in index and index.check() == []


def test_a_format_2_file_upgrades_whole(tmp_path):
    with Index.open(shutil.copy(RELEASED.with_name("format-2-scenes.attn"), tmp_path)) as index:
        images, _ = content(index)
        assert index.info()["format"] == 2
        index.remove(images.popitem()[0])
        assert (
            index.info()["format"] == FORMAT_VERSION and content(index)[0] == images and index.check() == []
        )
        index.add(data.astronaut(), key="new")
        assert index.query(data.astronaut(), k=1)[0].key == "new"
        assert index.check() == []


@pytest.mark.parametrize("version", [2, 3])
def test_the_upgrade_stores_the_postings_that_were_built_in_memory(tmp_path, version):
    with Index.open(shutil.copy(RELEASED.with_name(f"format-{version}-scenes.attn"), tmp_path)) as index:
        with reading(index) as snapshot:
            before, is_large = postings_in(snapshot), snapshot.count > 256
        index.compact()
        with reading(index) as snapshot:
            assert postings_in(snapshot) == before and bool(snapshot.tables.size(b"postings")) == is_large
        assert before and index.check() == []


def test_compacting_a_format_2_file_drops_the_terms_of_images_removed_long_ago(tmp_path):
    path, term = Path(shutil.copy(RELEASED.with_name("format-2-default.attn"), tmp_path)), b"secret"
    with open_raw(path, map_size=2**26) as environment:
        meta, blocks = environment.open_db(b"meta"), environment.open_db(b"postings")
        with environment.begin(write=True) as transaction:  # As if one more image had come and gone.
            header = msgpack.unpackb(transaction.get(b"header", db=meta)[:-8])
            key = struct.pack(">QHBB", header["next_id"], 1, 0, 16)
            header["next_id"] += 1
            transaction.put(b"header", with_checksum(b"meta", b"header", msgpack.packb(header)), db=meta)
            transaction.put(key, with_checksum(b"postings", key, bytes(2) + term), db=blocks)
    with Index.open(path) as index:
        before = content(index)
        assert index.check() == [] and term in path.read_bytes()
        index.compact()
        assert content(index) == before and index.check() == [] and term not in path.read_bytes()


def test_open_readers_see_the_upgrade(released):
    with Index.open(released, readonly=True) as reader, Index.open(released) as writer:
        images = content(reader)[0]
        with slow_read(reader):
            writer.remove(images.popitem()[0])
        assert (
            reader.info()["format"] == FORMAT_VERSION
            and content(reader)[0] == images
            and reader.check() == []
        )


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
@pytest.mark.slow
def test_a_killed_upgrade_leaves_one_format_or_the_other(released, spawn):
    script = spawn("""
        import random, shutil, signal
        from attnindex.store import check_store, transaction
        from attnindex.store.lmdb.erasing import Eraser

        def kill_soon_after_entering(owner, name, seconds):
            def timed(*arguments):
                signal.setitimer(signal.ITIMER_REAL, seconds)  # Its signal ends the process where it stands.
                return function(*arguments)

            function = getattr(owner, name)
            setattr(owner, name, timed)

        keys, rng, copy = Index.open(path).keys(), random.Random(0), path + ".copy"
        stages = [(Eraser, "read_checkpoint"), (transaction, "apply"), (transaction, "drop_postings")]
        for owner, name in [*stages, (Eraser, "clean_up_commit")] * 5:
            shutil.copyfile(path, copy)
            seconds = 10 ** rng.uniform(-5, -2)
            if not (pid := os.fork()):
                kill_soon_after_entering(owner, name, seconds)
                Index.open(copy).remove(keys[0])
                signal.pause()
            assert os.waitpid(pid, 0)[1] == signal.SIGALRM
            with Index.open(copy) as index:
                print(version := index.info()["format"])
                assert index.keys() == keys[version > 1 :]
                index.remove(keys[-1])
                assert index.info()["format"] == attnindex.store.FORMAT_VERSION
                assert not check_store(Store(copy, readonly=True))
    """)
    assert set(script.finish().split()) == {"1", str(FORMAT_VERSION)}
