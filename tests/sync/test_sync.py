"""Keeping an index in step with a folder."""

import cProfile
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import attnindex
from attnindex.ingest.folders import walk
from tests.support.toy import ToyDescriber, content, picture, save

pytestmark = pytest.mark.prebuilt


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
    monkeypatch.delattr(ToyDescriber, "describe")
    assert counts(toy_index.sync(root)) == {"unchanged": 4}

    def fail(_):
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(Path, "read_bytes", fail)
    assert counts(toy_index.sync(root)) == {"unchanged": 4}
    os.utime(root / "a.png", (1, 1))  # A file with a new time must be read, and so meets the fault.
    assert counts(toy_index.sync(root)) == {"unchanged": 3, "failed": 1}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems ignore case")
def test_where_case_counts_two_names_that_differ_in_it_are_two_files(toy_index, root):
    shutil.copy2(root / "a.png", root / "A.png")  # It has the same size and time.
    assert toy_index.add(root / "A.png") == str(root / "A.png")
    assert counts(toy_index.sync(root, prune=True)) == {"unchanged": 5}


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
    monkeypatch.delattr(ToyDescriber, "describe")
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


def test_an_edit_that_renames_the_original_leaves_both_with_the_metadata(toy_index, root):
    rename(root, ("a.png", "z.png"))
    os.utime(save(root / "a.png", 10), (0, 0))
    toy_index.sync(root)
    assert state(toy_index, root).items() >= {"a.png": "a.png", "z.png": "a.png"}.items()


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
    for folder in ("@Recycle", "@Recently-Snapshot/day", "#snapshot/day", "#recycle", "~snapshot/hourly.0"):
        save(root / folder / "a.png", 0)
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


def test_an_edited_file_keeps_its_metadata_when_an_indexed_file_replaces_it(toy_index, root):
    save(root / "a edited.png", 10)
    toy_index.sync(root)
    (root / "a edited.png").replace(root / "a.png")
    assert counts(toy_index.sync(root)) == {"moved": 1, "unchanged": 3}
    assert state(toy_index, root)["a.png"] == "a.png"


@pytest.mark.parametrize("prune", [False, True])
def test_a_move_made_as_copy_sync_delete_keeps_the_metadata(toy_index, root, prune):
    shutil.copytree(root / "trip", root / "tour")
    toy_index.sync(root)
    shutil.rmtree(root / "trip")
    toy_index.sync(root, prune=prune)
    assert list(state(toy_index, root).items())[2:] == [
        ("tour/c.png", "trip/c.png"),
        ("tour/d.png", "trip/d.png"),
    ]


def test_a_pruned_copy_adds_its_fields_to_those_of_the_one_that_stays(toy_index, root):
    toy_index.add(shutil.copy(root / "a.png", root / "z.png"), metadata={"was": "z.png", "stars": 5})
    (root / "z.png").unlink()
    assert counts(toy_index.sync(root)) == {"unchanged": 4}
    assert toy_index.sync(root, prune=True).removed == [str(root / "z.png")]
    assert toy_index.get(str(root / "a.png")).metadata == {"was": "a.png", "stars": 5}


def test_prune_finds_a_file_that_moved_to_another_synced_folder(toy_index, root, tmp_path):
    (tmp_path / "archive/2020").mkdir(parents=True)
    toy_index.sync(tmp_path / "archive")
    toy_index.rebuild()
    moved = shutil.copy(root / "a.png", tmp_path / "archive/2020/renamed.png")
    (root / "a.png").unlink()
    assert counts(toy_index.sync(root, prune=True)) == {"moved": 1, "unchanged": 3}
    assert toy_index.get(str(moved)).metadata == {"was": "a.png"}


def test_files_follow_from_a_folder_that_they_leave_empty(toy_index, root):
    for name in ("c.png", "d.png"):
        shutil.copy(root / "trip" / name, root)
        (root / "trip" / name).unlink()
    assert counts(toy_index.sync(root)) == {"moved": 2, "unchanged": 2}


@pytest.fixture
def mounts(monkeypatch):
    """Simulated disks: maps each mount point to the identity of what is mounted there."""
    mounted = {}

    def disk_of(path):
        is_path = isinstance(path, str | os.PathLike)
        return next(
            (disk for point, disk in mounted.items() if is_path and Path(path).is_relative_to(point)), 0
        )

    def stat(path, real=os.stat, **options):
        status = real(path, **options)
        fields, named = status.__reduce__()[1]
        return os.stat_result((*fields[:2], status.st_dev + disk_of(path), *fields[3:]), named)

    def statvfs(path):
        return SimpleNamespace(f_fsid=os.stat(path).st_dev)  # noqa: PTH116

    monkeypatch.setattr(os, "stat", stat)
    monkeypatch.setattr(os, "statvfs", statvfs, raising=False)
    return mounted


@pytest.mark.parametrize("left", ["nothing", "a stray file", "another disk"])
def test_the_entries_of_a_disk_that_is_away_are_neither_pruned_nor_moved(toy_index, root, mounts, left):
    mounts[root / "trip"] = 1
    toy_index.sync(root)
    shutil.copy(root / "trip/c.png", root / "copy.png")
    (root / "trip").rename(root.with_name("away"))
    del mounts[root / "trip"]
    if left != "nothing":
        save(root / "trip/other.png", 10)
    if left == "another disk":
        mounts[root / "trip"] = 2
    for _ in range(2):
        report = toy_index.sync(root, prune=True)
        assert [source for source, _ in report.failed] == [str(root / "trip")]
    assert state(toy_index, root).items() >= {"copy.png": None, "trip/c.png": "trip/c.png"}.items()


def test_a_disk_is_known_by_its_files_when_its_identity_changes(toy_index, root, mounts):
    mounts[root / "trip"] = 1
    toy_index.sync(root)
    (root / "trip/c.png").unlink()
    mounts[root / "trip"] = 2
    toy_index.sync(root)
    assert toy_index.sync(root, prune=True).removed == [str(root / "trip/c.png")]


def test_a_disk_that_is_mounted_elsewhere_is_followed(toy_index, root, mounts):
    mounts[root / "trip"] = 1
    toy_index.sync(root)
    mounts[(root / "trip").rename(root / "trip 1")] = mounts.pop(root / "trip")
    assert counts(toy_index.sync(root, prune=True)) == {"moved": 2, "unchanged": 2}


def test_a_file_that_icloud_has_evicted_is_not_deleted(toy_index, root):
    (root / "a.png").rename(root / ".a.png.icloud")
    assert counts(toy_index.sync(root, prune=True)) == {"unchanged": 3} and len(toy_index) == 4


@pytest.mark.parametrize("stamped", [True, False])
def test_files_of_one_size_and_time_cannot_swap_unnoticed(toy_index, root, stamped):
    for name in ("a.png", "b.png"):
        os.utime(root / name, (5, 5))
    toy_index.sync(root)
    if not stamped:  # As format 1 stored them.
        toy_index.relocate(root, root / "x")
        toy_index.relocate(root / "x", root)
    for old, new in [("a.png", "t"), ("b.png", "a.png"), ("t", "b.png")]:
        (root / old).rename(root / new)
    assert counts(toy_index.sync(root)) == {"moved": 2, "unchanged": 2}


@pytest.mark.slow
def test_many_identical_files_move_to_their_own_names_in_linear_time(toy_path, tmp_path):
    def calls_to_move(count):
        folder = tmp_path / str(count)
        paths = [save(folder / f"old/{n % 7}/{n}.png", 0) for n in range(count)]
        with attnindex.Index.open(folder / "index.attn") as index:
            index.add_many((None, path, {"was": Path(path).name}) for path in paths)
            shutil.copytree(folder / "old", folder / "new")
            shutil.rmtree(folder / "old")
            with cProfile.Profile() as profile:
                assert counts(index.sync(folder / "new")) == {"moved": count}
            assert all(Path(key).name == was for key, was in state(index, folder).items())
        package = str(Path(attnindex.__file__).with_name("sync"))
        return sum(f.callcount for f in profile.getstats() if package in getattr(f.code, "co_filename", ""))

    assert 0 < calls_to_move(300) < 3.3 * calls_to_move(100)


def test_an_index_that_is_copied_with_its_library_follows_the_copy(
    toy_index, toy_path, root, tmp_path_factory
):
    before, copy = state(toy_index, root), tmp_path_factory.mktemp("copy")
    shutil.copytree(toy_path.parent, copy, dirs_exist_ok=True)
    with attnindex.Index.open(copy / toy_path.name) as index:
        assert counts(index.sync(copy / "photos")) == {"moved": 4}
        assert state(index, copy / "photos") == before


@pytest.mark.parametrize("synced_first", [False, True])
def test_relocate_moves_keys_and_paths(toy_index, root, synced_first):
    before, new = state(toy_index, root), shutil.copytree(root, root.with_name("new"))
    toy_index.add(root / "a.png", key="sku-1")
    beside = toy_index.add(save(root.with_name("photos2") / "e.png", 8))
    if synced_first:
        save(new / "b.png", 9)
        toy_index.sync(new)
    assert counts(toy_index.relocate(f"{root}/", new)) == {"moved": 5}
    assert toy_index.get("sku-1").path == str(new / "a.png")
    assert counts(toy_index.sync(new, prune=True)) == {"unchanged": 4}
    for key in ("sku-1", beside):
        toy_index.remove(key)
    assert state(toy_index, new) == before and counts(toy_index.relocate(root, new)) == {}


def test_every_entry_of_a_file_follows_it_and_keeps_its_box(toy_index, root):
    path, moved = save(root / "shelf.png", 10), str(root / "trip/moved.png")
    assert toy_index.add(path, metadata={"n": 1}, box=(0, 0, 8, 6)) == f"{path}#0,0,8,6"
    toy_index.add(path, key="sku-1", box=(8, 6, 16, 12))
    Path(path).rename(moved)
    assert counts(toy_index.sync(root, prune=True)) == {"moved": 2, "unchanged": 4}
    assert (toy_index.get("sku-1").path, toy_index.get("sku-1").box) == (moved, (8, 6, 16, 12))

    Image.open(moved).resize((32, 24), Image.Resampling.NEAREST).save(moved)
    assert toy_index.sync(root).added == [f"{moved}#0,0,8,6"]
    entry = toy_index.get(f"{moved}#0,0,8,6")
    assert (entry.box, entry.size, entry.metadata) == ((0, 0, 16, 12), (32, 24), {"n": 1})
    Path(moved).unlink()
    assert toy_index.sync(root, prune=True).removed == [entry.key] and "sku-1" in toy_index


def test_sync_describes_again_what_a_rebuild_took_from_previews(toy_index, root):
    toy_index.add(root / "trip/c.png", key="sku-1", box=(2, 2, 9, 9))
    toy_index.rebuild("other")
    before, calls = content(toy_index), []
    toy_index.rebuild("default")
    away = (root / "trip").rename(root.with_name("away"))
    redone = [str(root / "trip/c.png"), str(root / "trip/d.png"), "sku-1"]
    assert sorted(toy_index.rebuild("other").from_previews) == redone and content(toy_index) != before
    away.rename(root / "trip")
    assert sorted(toy_index.sync(root, progress=lambda *call: calls.append(call)).added) == redone
    assert content(toy_index) == before and calls[-1] == (5, 5)
    assert counts(toy_index.sync(root)) == {"unchanged": 4}


def test_camera_raw_and_jpeg_xl_files_that_cannot_be_read_are_reported(toy_index, root):
    for name, start in (("e.DNG", b"II*\0"), ("f.jxl", b"\xff\x0a")):
        (root / name).write_bytes(start + bytes(100))
    assert [Path(source).name for source, _ in toy_index.sync(root).failed] == ["e.DNG", "f.jxl"]
