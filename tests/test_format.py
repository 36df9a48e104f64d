"""The committed indexes of tools/make_fixture.py, read by attnindex and as docs/format.md says to."""

import shutil
from pathlib import Path

import lmdb
import msgpack
import numpy as np
import pytest
import xxhash
from skimage import data

from attnindex import Index

NAMES = ["astronaut", "chelsea", "coffee", "rocket"]


def copy_of(preset, folder):
    return shutil.copy(Path(__file__).parent / "data" / f"format-1-{preset}.attn", folder)


@pytest.mark.parametrize("preset", ["default", "abir", "roi", "bof"])
def test_the_committed_index_opens_and_answers(tmp_path, preset):
    with Index.open(copy_of(preset, tmp_path)) as index:
        # Today's description of a photo is still the stored one, but for rounding on other machines.
        assert np.median([index.query(getattr(data, name)(), k=1)[0].score for name in NAMES]) > 0.98
        assert index.check() == [] and index.keys() == NAMES
        assert index.get("coffee").metadata == {"number": 2, "tags": ["coffee", "é"]}
        for _ in ("as committed", "from its previews"):
            assert [index.query(getattr(data, name)(), k=1)[0].key for name in NAMES] == NAMES
            assert [hit.key for hit in index.query(data.coffee(), where={"number": 1})] == ["chelsea"]
            index.rebuild()


def test_a_reader_can_be_written_from_the_documentation(tmp_path):
    path = copy_of("default", tmp_path)

    def read(table, key):
        database = environment.open_db(table, create=False)
        with environment.begin(database) as transaction:
            value = transaction.get(key)
        assert value[-8:] == xxhash.xxh3_64_digest(value[:-8], seed=xxhash.xxh3_64_intdigest(table + key))
        return value[:-8]

    with lmdb.open(path, subdir=False, readonly=True, max_dbs=8) as environment:
        header = msgpack.unpackb(read(b"meta", b"header"))
        image_id = read(b"keys", b"kcoffee")
        key, metadata, width, height, *_ = msgpack.unpackb(read(b"entries", image_id))
        assert (key, metadata["number"], width, height, header["count"]) == ("coffee", 2, 600, 400, 4)
        assert read(b"previews", image_id).startswith(b"\xff\xd8")
        rows = np.frombuffer(read(b"codes", (1).to_bytes(8)), "<u8").reshape(
            -1, 1 + header["code_bytes"] // 8
        )
        assert rows[:, 0].tolist() == [1, 2, 3, 4]
        field = xxhash.xxh3_64_digest(xxhash.xxh3_64_digest(b"snumber") + b"n" + np.array(2, "<f8").tobytes())
        assert read(b"fields", field + bytes(8)) == b"\3\0"
