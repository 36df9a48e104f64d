"""Keys, metadata, and what a snapshot returns."""

import gc
import json
import math
import mmap
import os
import subprocess
import sys
from collections import OrderedDict

import numpy as np
import pytest

import attnindex
from attnindex import Index
from attnindex.store import Remove, Store
from attnindex.store.reader import Reader
from tests.support.storage import reading
from tests.support.toy import content, fill, picture, save

pytestmark = pytest.mark.prebuilt


def test_add_get_replace_remove(toy_index, tmp_path):
    path = save(tmp_path / "a.png", 1)
    assert toy_index.add(tmp_path / "a.png", metadata={"shelf": 3}) == path
    entry = toy_index.get(path)
    assert (entry.key, entry.metadata, entry.size, entry.path) == (path, {"shelf": 3}, (16, 12), path)
    assert toy_index.preview(path).startswith(b"\xff\xd8")

    toy_index.add(picture(2), key=path)
    assert (toy_index.get(path).metadata, toy_index.get(path).path, len(toy_index)) == ({"shelf": 3}, None, 1)
    toy_index.add(picture(2), key=path, metadata={})
    assert toy_index.get(path).metadata == {}

    toy_index.remove(path)
    assert path not in toy_index and 3 not in toy_index and toy_index.keys() == []
    for call in (toy_index.get, toy_index.remove, toy_index.preview):
        with pytest.raises(KeyError):
            call(path)


def test_the_default_key_of_pixels_is_their_hash(toy_index):
    assert toy_index.add(picture(1)) == toy_index.add(picture(1)) != toy_index.add(picture(2))


def test_a_bad_image_changes_nothing(toy_index):
    fill(toy_index, [1])
    before = content(toy_index)
    with pytest.raises(attnindex.ImageError):
        toy_index.add(b"not an image", key="k1")
    assert content(toy_index) == before


def test_any_text_is_a_key(toy_index):
    long = "é" * 600
    keys = [
        "",
        "\0",
        "a\0b",
        "\udcff",
        "\ud83d\ude00",
        "😀",
        long,
        long + "a",
        long + "b",
        "x" * 400,
        "x" * 401,
    ]
    for seed, key in enumerate(keys):
        toy_index.add(picture(seed), key=key, metadata={"seed": seed})
    assert sorted(toy_index) == sorted(keys)
    assert [toy_index.get(key).metadata["seed"] for key in keys] == list(range(len(keys)))
    assert long + "c" not in toy_index and toy_index.check() == []
    assert type(toy_index.add(picture(0), key=np.str_("numpy"))) is str
    with pytest.raises(ValueError, match="limited"):
        toy_index.add(picture(0), key="x" * 40_000)
    with pytest.raises(TypeError, match="text"):
        toy_index.add(picture(0), key=7)


def test_keys_are_sorted_and_paged(toy_index):
    fill(toy_index, [5, 3, 9, 1])
    assert toy_index.keys() == ["k1", "k3", "k5", "k9"]
    assert toy_index.keys(offset=1, limit=2) == ["k3", "k5"]
    assert toy_index.keys(offset=3) == ["k9"] and toy_index.keys(offset=10**30, limit=10**30) == []
    with pytest.raises(ValueError, match="negative"):
        toy_index.keys(offset=-1)


def test_metadata_comes_back_as_it_went_in(toy_index):
    metadata = {
        "a": [1, 1.0, True, None, b"\0", "\udc80"],
        7: {2: -(2**63), None: 2**64 - 1},
        "nan": math.nan,
    }
    toy_index.add(picture(0), key="k", metadata=metadata)
    assert repr(toy_index.get("k").metadata) == repr(metadata)
    assert toy_index.check() == []


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 0


def endless():
    loop = []
    loop += [loop, loop]
    return {"a": loop}


@pytest.mark.parametrize(
    "metadata",
    [
        {"a": (1, 2)},
        {(1, 2): 0},
        {"a": 2**64},
        {"a": {1}},
        {"a": np.float64(1)},
        {"a": OrderedDict()},
        {"a": "x" * 2**20},
        {"a": [[[0] * 1000] * 1000] * 1000},
        nested(33),
        endless(),
        [1],
    ],
)
def test_metadata_that_would_change_or_is_past_a_limit_is_refused(toy_index, metadata):
    with pytest.raises((TypeError, ValueError), match="metadata"):
        toy_index.add(picture(0), metadata=metadata)
    assert len(toy_index) == 0


def test_fields_are_found_by_python_equality(toy_index):
    values = [3, 3.0, True, 0.0, "3", b"3", None, [3], 2**60]
    for seed, value in enumerate(values):
        toy_index.add(picture(seed), key=str(seed), metadata={"v": value})
    with reading(toy_index) as snapshot:
        for wanted in [*values, 1, -0.0, False, np.int8(3), np.str_("3"), np.True_, 2.0**60, 4]:
            found = [
                snapshot.entry(image_id).metadata["v"] for image_id in snapshot.ids_with_field("v", wanted)
            ]
            assert found == [
                value for value in values if np.shape(value) == np.shape(wanted) and value == wanted
            ]


@pytest.mark.slow
def test_a_snapshot_of_many_blocks_agrees_with_its_images(toy_index):
    fill(toy_index, range(700))
    with toy_index.transaction():
        for seed in range(700):
            if seed % 10:
                toy_index.remove(f"k{seed}")
    with reading(toy_index) as snapshot:
        blocks, ids = snapshot.codes.blocks, snapshot.ids()
        assert len(blocks) <= 3, "small blocks are merged"
        assert all(block.flags.aligned and not block.flags.writeable for block in blocks)
        assert [snapshot.entry(image_id).key for image_id in ids] == [f"k{n}" for n in range(0, 700, 10)]
        assert snapshot.ids_with_field("toy", True).tolist() == ids.tolist()
        rows, offsets = snapshot.regions(ids[::-1])
        assert rows[offsets[2] : offsets[3]].tobytes() == snapshot.regions([ids[-3]])[0].tobytes()
        assert snapshot.regions([])[1].tolist() == [0]
    toy_index.close()
    assert rows.tobytes(), "a copy, which outlives the map"


def test_content_does_not_depend_on_history(toy_index, tmp_path):
    fill(toy_index, range(30))
    with Index.open(tmp_path / "other.attn") as other:
        fill(other, range(39, -1, -1))
        for seed in range(30, 40):
            other.remove(f"k{seed}")
        assert content(other) == content(toy_index)
        samples = []
        for index in (toy_index, other):
            with reading(index) as snapshot:
                samples.append([snapshot.entry(image_id).key for image_id in snapshot.sample(8)])
        assert samples[0] == samples[1] and len(set(samples[0])) == 8


def test_the_version_changes_with_the_content(toy_index, toy_path):
    def version():
        with store.reading() as snapshot:
            return snapshot.version

    store = Store(toy_path, readonly=False)
    seen = [version()]
    fill(toy_index, [1, 2])
    seen.append(version())
    assert version() == seen[-1]
    with store.transaction():
        for key in ("k1", "k2"):
            store.write(Remove([key]))
            seen.append(version())
    assert len(set(seen)) == 4


@pytest.mark.skipif(os.name == "nt", reason="on Windows, a file is as long as its map")
@pytest.mark.slow
def test_the_file_is_small_when_filled_one_image_at_a_time(toy_path):
    with Index.open(toy_path, previews=False) as index:
        for seed in range(300):
            index.add(picture(seed), key=f"/home/someone/Pictures/IMG_{seed:04}.jpg", metadata={"n": seed})
        assert index.preview(index.keys()[0]) is None
    assert toy_path.stat().st_size <= 300 * 14_500 + 40 * (mmap.PAGESIZE - 4096)  # Some pages are free.


def test_settings_are_stored(toy_path):
    Index.open(toy_path, preset="other", model="m", previews=False).close()
    with Index.open(toy_path) as index:
        info = json.loads(json.dumps(index.info()))
        assert (info["preset"], info["model"], info["previews"], info["images"]) == ("other", "m", False, 0)
    for options in ({"preset": "default"}, {"model": "n"}):
        with pytest.raises(attnindex.PresetError, match="rebuild"):
            Index.open(toy_path, **options)


def test_a_refused_open_creates_nothing(toy_path):
    for options in ({"readonly": True}, {"create": False}):
        with pytest.raises(attnindex.StoreError, match="no such index"):
            Index.open(toy_path, **options)
    with pytest.raises(ValueError, match="unknown"):
        Index.open(toy_path, preset="mistyped")
    with pytest.raises(attnindex.StoreError, match="folder"):
        Index.open(toy_path / "below.attn")
    with pytest.raises(attnindex.StoreError, match="folder"):
        Index.open(toy_path.parent)
    assert list(toy_path.parent.iterdir()) == []


def test_use_after_close(toy_index):
    toy_index.close()
    toy_index.close()
    calls = [toy_index.keys, toy_index.info, toy_index.check, toy_index.compact, toy_index.rebuild]
    for call in [*calls, lambda: toy_index.add(picture(0)), lambda: toy_index.transaction().__enter__()]:
        with pytest.raises(attnindex.StoreError, match="closed"):
            call()


def test_an_index_that_is_dropped_lets_go_of_its_file(toy_path):
    for seed in range(20):
        Index.open(toy_path).add(picture(seed))
    assert len(Index.open(toy_path)) == 20
    gc.collect()
    assert str(toy_path) not in {each.path for each in gc.get_objects() if type(each) is Reader}


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, attnindex; assert not {'numpy', 'lmdb', 'PIL', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(getattr(attnindex, name) for name in attnindex.__all__)
