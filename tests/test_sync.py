"""Keeping an index in step with a folder."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from toy import ToyPreset, picture, save

import attnindex
from attnindex.ingest.folders import walk

posix = pytest.mark.skipif(os.name != "posix", reason="needs links")


@pytest.fixture
def root(toy_index, tmp_path):
    """A synced folder, whose entries have their first names as metadata."""
    root = tmp_path / "photos"
    for seed, name in enumerate(["a.png", "b.png", "trip/c.png", "trip/d.png"]):
        toy_index.add(save(root / name, seed), metadata={"was": name})
    return root


def state(index, root):
    assert index.check() == []
    return {Path(key).relative_to(root).as_posix(): index.get(key).metadata.get("was") for key in index}


def counts(report):
    return {name: len(items) for name, items in vars(report).items() if items}


def test_unchanged_files_are_not_read(toy_index, root, monkeypatch):
    os.utime(root / "a.png", (0, 0))
    monkeypatch.delattr(ToyPreset, "describe")
    assert counts(toy_index.sync(root)) == {"unchanged": 4}
    monkeypatch.delattr("attnindex.ingest.sync.read")
    assert counts(toy_index.sync(root)) == {"unchanged": 4}


def test_new_edited_and_broken_files(toy_index, root):
    save(root / "NEW.PNG", 10)
    save(root / "a.png", 11)
    os.utime(root / "a.png", (0, 0))
    (root / "b.png").write_bytes(b"junk")
    before, calls = toy_index.get(str(root / "a.png")), []
    report = toy_index.sync(root, prune=True, progress=lambda *call: calls.append(call))
    assert counts(report) == {"added": 2, "unchanged": 2, "failed": 1} and calls[-1] == (5, 5)
    assert report.failed[0].source == str(root / "b.png") and str(root / "b.png") in toy_index
    after = toy_index.get(before.key)
    assert after.digest != before.digest and after.metadata == before.metadata


def test_a_renamed_folder_keeps_its_metadata_and_is_not_described(toy_index, root, monkeypatch):
    before = state(toy_index, root)
    monkeypatch.delattr(ToyPreset, "describe")
    moved = root.rename(root.with_name("pictures"))
    assert counts(toy_index.sync(moved)) == {"moved": 4}
    assert state(toy_index, moved) == before


def rename(root, *pairs):
    for old, new in pairs:
        (root / old).replace(root / new)
        os.utime(root / new, (1, len(new) + ord(old[0])))  # The pictures are all of one size.


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ([("a.png", "t"), ("b.png", "a.png"), ("t", "b.png")], {"a.png": "b.png", "b.png": "a.png"}),
        ([("b.png", "z.png"), ("a.png", "b.png")], {"b.png": "a.png", "z.png": "b.png"}),
        ([("a.png", "b.png")], {"b.png": "a.png"}),
    ],
    ids=["swap", "chain", "over another"],
)
def test_metadata_follows_the_content(toy_index, root, pairs, expected):
    rename(root, *pairs)
    assert counts(toy_index.sync(root)) == {"moved": len(expected), "unchanged": 2}
    assert state(toy_index, root) == expected | {name: name for name in ("trip/c.png", "trip/d.png")}


def test_a_new_file_at_a_vacated_name_starts_without_metadata(toy_index, root):
    rename(root, ("a.png", "z.png"))
    os.utime(save(root / "a.png", 10), (0, 0))
    toy_index.sync(root)
    assert state(toy_index, root).items() >= {"a.png": None, "z.png": "a.png"}.items()


def test_a_copy_is_not_a_move_and_duplicates_move_to_their_own_names(toy_index, root):
    shutil.copy(root / "trip/c.png", root / "trip/b.png")
    assert counts(toy_index.sync(root)) == {"added": 1, "unchanged": 4}
    (root / "trip").rename(root / "tour")
    assert counts(toy_index.sync(root)) == {"moved": 3, "unchanged": 2}
    assert state(toy_index, root).items() >= {"tour/b.png": None, "tour/c.png": "trip/c.png"}.items()


def test_only_prune_removes_and_only_its_own_entries(toy_index, root):
    others = [
        toy_index.add(root / "a.png", key="sku-1"),
        toy_index.add(picture(7), key=str(root / "never a file.png")),
        toy_index.add(save(root.with_name("photos2") / "e.png", 8)),
        toy_index.add(save(root / ".hidden.png", 9)),
    ]
    shutil.rmtree(root.with_name("photos2"))
    shutil.rmtree(root / "trip")
    (root / "a.png").unlink()
    assert counts(toy_index.sync(root)) == {"unchanged": 1}
    assert counts(toy_index.sync(root, prune=True)) == {"unchanged": 1, "removed": 3}
    assert set(toy_index) == {*others, str(root / "b.png")}


def test_nothing_is_pruned_under_a_missing_or_empty_folder(toy_index, root):
    shutil.rmtree(root / "trip")
    (root / "trip").mkdir()
    assert [source for source, _ in toy_index.sync(root, prune=True).failed] == [str(root / "trip")]
    shutil.rmtree(root)
    with pytest.raises(attnindex.Error, match="photos"):
        toy_index.sync(root, prune=True)
    root.mkdir()
    (root / ".DS_Store").touch()
    assert counts(toy_index.sync(root, prune=True)) == {"failed": 1}
    assert len(toy_index) == 4


def test_nothing_is_pruned_under_an_unreadable_folder(toy_index, root, monkeypatch):
    def scandir(path, real=os.scandir):
        if Path(path).name == "trip":
            raise PermissionError(13, "Permission denied")
        return real(path)

    (root / "trip/c.png").unlink()
    monkeypatch.setattr(os, "scandir", scandir)
    report = toy_index.sync(root, prune=True)
    assert (str(root / "trip"), "Permission denied") in report.failed and len(toy_index) == 4


@posix
def test_nothing_is_pruned_behind_a_link_to_an_unplugged_disk(toy_index, root, tmp_path):
    save(tmp_path / "disk/album/e.png", 10)
    (root / "disk").symlink_to(tmp_path / "disk")
    assert toy_index.sync(root).added == [str(root / "disk/album/e.png")]
    shutil.rmtree(tmp_path / "disk")
    assert toy_index.sync(root, prune=True).removed == []


def test_the_walk_skips_hidden_and_system_files(root):
    before = list(walk(root))
    for name in ("._a.png", ".Trash-1000/a.png", "$RECYCLE.BIN/a.png", "trip/@eaDir/a.png", "notes.txt"):
        save(root / name, 0)
    assert list(walk(root)) == before and len(before) == 4


@posix
def test_the_walk_follows_each_link_once(root, tmp_path):
    before, outside, failures = list(walk(root)), save(tmp_path / "outside.png", 0), []
    save(tmp_path / "more/e.png", 1)
    links = {"0": root / "trip", "trip/loop": root, "up": "..", "self.png": "self.png", "0.png": "a.png"}
    links |= {"m1": tmp_path / "more", "m2": tmp_path / "more", "o1.png": outside, "o2.png": outside}
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.png")
    assert list(walk(root, on_error=failures.append)) == [
        *before,
        str(root / "m1/e.png"),
        str(root / "o1.png"),
    ]
    assert [source for source, _ in failures] == [str(root / "self.png")]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_any_file_name_works(toy_index, tmp_path):
    root = tmp_path / ("deep" * 60) / ("deeper" * 40)
    names = [os.fsdecode(b"\xff\xfe.png"), "new\nline.png", "猫 [1]*.png"]
    keys = [save(root / name, seed) for seed, name in enumerate(names)]
    assert sorted(toy_index.sync(root).added) == sorted(keys)
    Path(keys[0]).unlink()
    assert toy_index.sync(root, prune=True).removed == keys[:1]
