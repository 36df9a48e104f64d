"""The indexes that tools/make_fixture.py made, read both by attnindex and as docs/format.md describes."""

import gzip
import hashlib
import shutil
import struct
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path

import lmdb
import msgpack
import numpy as np
import pytest
import xxhash
from skimage import data

from attnindex import Index
from attnindex.vision.keypoints.record import Keypoints
from tests.support import toy
from tests.support.paths import DATA

NAMES = ["astronaut", "chelsea", "coffee", "rocket"]


def copy_of(preset, folder):
    return shutil.copy(DATA / f"format-1-{preset}.attn", folder)


@pytest.mark.parametrize("preset", ["default", "abir", "roi", "bof"])
@pytest.mark.slow
def test_the_committed_index_opens_and_answers(tmp_path, preset):
    with Index.open(copy_of(preset, tmp_path)) as index:
        # Today's description of a photo is still the stored one, apart from rounding on other machines.
        assert np.median([index.query(getattr(data, name)(), k=1)[0].score for name in NAMES]) > 0.98
        assert index.check() == [] and index.keys() == NAMES
        assert index.get("coffee").metadata == {"number": 2, "tags": ["coffee", "é"]}
        for _ in ("as committed", "from its previews"):
            assert [index.query(getattr(data, name)(), k=1)[0].key for name in NAMES] == NAMES
            assert [hit.key for hit in index.query(data.coffee(), where={"number": 1})] == ["chelsea"]
            index.rebuild()


@contextmanager
def plain_reader(path):
    """Yield a function that returns a whole table as a dict, using nothing of attnindex."""

    def read(table):
        with environment.begin(environment.open_db(table, create=False)) as transaction:
            records = {key: value for key, value in transaction.cursor() if key != b"format"}
        for key, value in records.items():
            seed = xxhash.xxh3_64_intdigest(table + key)
            assert value[-8:] == xxhash.xxh3_64_digest(value[:-8], seed=seed)
        return {key: value[:-8] for key, value in records.items()}

    with lmdb.open(str(path), subdir=False, readonly=True, max_dbs=16) as environment:
        yield read


def test_a_reader_can_be_written_from_the_documentation(tmp_path):
    with plain_reader(copy_of("default", tmp_path)) as read:
        header = msgpack.unpackb(read(b"meta")[b"header"])
        image_id = read(b"keys")[b"kcoffee"]
        key, metadata, width, height, *_ = msgpack.unpackb(read(b"entries")[image_id])
        assert (key, metadata["number"], width, height, header["count"]) == ("coffee", 2, 600, 400, 4)
        assert read(b"previews")[image_id].startswith(b"\xff\xd8")
        rows = np.frombuffer(read(b"codes")[(1).to_bytes(8)], "<u8")
        assert rows.reshape(-1, 1 + header["code_bytes"] // 8)[:, 0].tolist() == [1, 2, 3, 4]
        field = xxhash.xxh3_64_digest(xxhash.xxh3_64_digest(b"snumber") + b"n" + np.array(2, "<f8").tobytes())
        assert read(b"fields")[field + bytes(8)] == b"\3\0"


def test_regions_and_statistics_decode_as_documented(tmp_path):
    path = copy_of("default", tmp_path)
    with plain_reader(path) as read:
        meta, keys, entries, regions = map(read, (b"meta", b"keys", b"entries", b"regions"))
    # Box, attention, area, winner, responses, mask and descriptor.
    row = struct.Struct(f"<4HHHB42s32s{msgpack.unpackb(meta[b'header'])['descriptor_bytes']}s")
    rows = {image_id: list(row.iter_unpack(payload)) for image_id, payload in regions.items()}

    sums = 0
    for image_id, (scene, attended, *_) in rows.items():
        dtype, shape, maxima = msgpack.unpackb(entries[image_id + b"m"])["maxima"]
        assert shape == [42] and scene[:4] == (0, 0, 65535, 65535)
        sums += np.array([1, *np.frombuffer(maxima, dtype), *scene[-1], *attended[-1]], np.int64)
        parts = np.split(np.array(list(scene[-1])), np.cumsum([126, 64, 24, 60, 40]))
        assert [np.linalg.norm(part) for part in parts] == pytest.approx([255] * 6, abs=3)
    assert msgpack.unpackb(meta[b"statistics"]) == sums.tolist()

    with Index.open(path) as index:
        shown = index.explain(data.coffee(), "coffee").stored_regions
    objects = rows[keys[b"kcoffee"]][2:]
    assert objects
    for region, (*box, attention, area, _, _, mask, _) in zip(shown[-len(objects) :], objects, strict=True):
        assert region.box == pytest.approx(np.multiply(box, [600, 400] * 2) / 65535, abs=1)
        assert (region.attention, region.area) == pytest.approx((attention / 65535, area / 65535))
        assert region.mask.tolist() == np.unpackbits(np.frombuffer(mask, np.uint8)).reshape(16, 16).tolist()


def test_what_format_2_adds_decodes_as_documented(toy_index, tmp_path):
    toy.fill(toy_index, range(69))
    taken = datetime(1970, 1, 2, 1, tzinfo=timezone(timedelta(hours=1)))
    path = toy.save(tmp_path / "a.png", 0)
    toy_index.add(path, metadata={"n": -2, "taken": taken, "name": "é"}, box=(1, 2, 9, 10))
    toy_index.backup(tmp_path / "copy")
    with plain_reader(tmp_path / "copy") as read:
        meta, entries, columns = map(read, (b"meta", b"entries", b"columns"))
    assert msgpack.unpackb(meta[b"header"]).items() >= {"with_keypoints": 70, "columns": True}.items()
    assert msgpack.unpackb(meta[b"folders"]) == {"synced": [], "homes": [str(tmp_path)]}

    entry, status = msgpack.unpackb(entries[(70).to_bytes(8)]), Path(path).stat()
    assert entry[1]["taken"] == msgpack.ExtType(2, b"1970-01-02T01:00:00+01:00")
    assert entry[9:11] == [[1, 2, 9, 10], False]
    assert (*entry[11][:2], entry[11][3][0]) == (status.st_ctime_ns, status.st_ino, tmp_path.stat().st_ino)

    def last_row(name):
        return struct.unpack("<BBqq", columns[xxhash.xxh3_64_digest(b"s" + name) + bytes(8)][-18:])

    assert last_row(b"n") == (70, 1, -0x4000_0000_0000_0000, 0)
    assert last_row(b"name") == (70, 2, 0xC3A9 * 2**48 - 2**63, 2 - 2**63)
    assert last_row(b"taken") == (70, 5, 25 * 3600 * 10**6, 24 * 3600 * 10**6)


@pytest.mark.slow
def test_postings_decode_as_documented(toy_index, tmp_path):
    toy.fill(toy_index, range(1290))  # This fills segments of two levels.
    toy_index.backup(tmp_path / "copy")
    with plain_reader(tmp_path / "copy") as read:
        keypoints, blocks = read(b"keypoints"), read(b"postings")
    posted, expected = [], []
    for key, block in blocks.items():
        level, number, partition = key[0], int.from_bytes(key[1:6]), int.from_bytes(key[6:])
        for (word,) in struct.iter_unpack("<Q", block):
            term = partition << 56 - level | word >> level + 8
            posted.append((number * 2**level + 1 + (word >> 8) % 2**level, term, word >> 4 & 15, word & 15))
    for key, payload in list(keypoints.items())[:1280]:
        found = Keypoints.decode(payload)
        for signature, place in zip(found.signatures.tolist(), found.places.tolist(), strict=True):
            expected.append((int.from_bytes(key), signature >> 12, place >> 28, place >> 22 & 15))
    assert sorted(posted) == sorted(expected) and {key[0] for key in blocks} == {8, 10}


def test_an_export_and_a_patch_decode_as_documented(toy_index, tmp_path):
    def hashed(value, length=16):
        return hashlib.sha256(msgpack.packb(value)).digest()[:length]

    toy_index.add_many([("mug", toy.picture(0), {"price": 1}), ("jug", toy.picture(1))])
    toy_index.export(tmp_path / "v1", where={"price": 1})
    with plain_reader(tmp_path / "v1") as read:
        ((release, manifest, _, complete),) = msgpack.unpackb(read(b"meta")[b"catalogues"])
    picture, field = hashed([toy_index.get("mug").digest, None]), (hashed("price", 8), hashed(1, 8))
    assert manifest == {hashed("mug"): [picture, dict([field]), False]} and complete
    assert release[2:] == [hashed([[hashed("mug"), picture, [field]]]), hashed({"price": 1})]

    toy_index.update("mug", {"new": True})
    toy_index.export(tmp_path / "patch", since=tmp_path / "v1")
    patch = (tmp_path / "patch").read_bytes()
    assert patch[:50] == b"attnindex patch 2\n" + hashlib.sha256(patch[:18] + patch[50:]).digest()
    content = gzip.decompress(patch[50:])
    later, *rest = msgpack.unpackb(content[8 : 8 + int.from_bytes(content[:8])])
    assert later[0] == release[0] and later[1] > release[1]
    assert rest == [[release[2]], [], {"mug": [{"new": True}, []]}, {}]
