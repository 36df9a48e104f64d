"""Index files as wholes: their permissions, their drafts, and how they are told from other files."""

import os
import sys
from pathlib import Path

import pytest
from toy import content, fill

from attnindex import Index, repair
from attnindex.store import files, is_index_file

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes and links")


def modes(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in folder.iterdir()}


def test_new_files_are_their_owners_alone_and_old_ones_keep_their_mode(toy_path, tmp_path):
    before = os.umask(0)
    try:
        index = Index.open(toy_path)
        fill(index, [1])
        assert modes(tmp_path) == {"toy.attn": 0o600, "toy.attn-lock": 0o600}
        toy_path.chmod(0o664)
        index.backup(tmp_path / "backup")
        repair(toy_path, tmp_path / "repaired")
        drafts = {}
        index.rebuild(progress=lambda *_: drafts.update(modes(tmp_path)))
        index.compact()
    finally:
        os.umask(before)
    assert drafts.pop("toy.attn") == modes(tmp_path)["toy.attn"] == 0o664
    assert len(drafts) > 3 and set(drafts.values()) == {0o600}


@pytest.mark.skipif(sys.platform != "linux", reason="needs files without a name, and /proc")
def test_a_backup_that_is_killed_as_it_copies_leaves_nothing(toy_index, tmp_path, spawn):
    fill(toy_index, [1])
    spawn("""
        from attnindex.store import copying
        copying.fit_length = lambda *_: os._exit(0)
        Index.open(path).backup(path + ".monday")
    """).finish()
    assert modes(tmp_path).keys() == {"toy.attn", "toy.attn-lock"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("call", [Index.compact, Index.rebuild])
def test_no_file_is_mapped_as_it_is_replaced_which_windows_would_refuse(
    toy_index, toy_path, monkeypatch, call
):
    def watched(finished, path):
        mapped.append(str(toy_path.parent) in Path("/proc/self/maps").read_text())
        return replace(finished, path)

    mapped, replace, other = [], Path.replace, Index.open(toy_path)
    monkeypatch.setattr(Path, "replace", watched)
    fill(toy_index, range(20))
    assert content(other) == content(toy_index)
    call(toy_index)
    assert mapped == [False]


@pytest.mark.parametrize("descriptors", [files._DESCRIPTORS, "/missing"], ids=["as on Linux", "as elsewhere"])
def test_an_abandoned_draft_is_cleared_by_the_next_but_a_live_one_is_not(
    toy_index, tmp_path, spawn, monkeypatch, descriptors
):
    monkeypatch.setattr(files, "_DESCRIPTORS", descriptors)
    fill(toy_index, [1])
    spawn("""
        attnindex.store.files.publish = lambda *_: os._exit(0)
        Index.open(path).backup(path + ".monday")
    """).finish()
    left = set(tmp_path.glob(".*"))
    with files.draft(str(tmp_path / "other"), lambda path: Path(path).touch()) as live:
        toy_index.backup(tmp_path / "tuesday")
        assert left and not left & set(tmp_path.glob(".*")) and Path(live).exists()
    assert not list(tmp_path.glob(".*")) and modes(tmp_path)["tuesday"] == 0o600


def test_an_index_and_its_lock_file_are_known_under_any_name(toy_index, toy_path, tmp_path):
    lock = Path(f"{toy_path}-lock")
    assert is_index_file(lock) and not lock.exists()
    fill(toy_index, [1])
    for number, file in enumerate([toy_path, lock]):
        (soft := tmp_path / f"soft{number}.html").symlink_to(file)
        (hard := tmp_path / f"hard{number}.png").hardlink_to(file)
        assert all(map(is_index_file, [file, soft, hard, os.fsencode(file)]))
    (tmp_path / "damaged").write_bytes(bytes(100) + toy_path.read_bytes()[100:])
    assert is_index_file(tmp_path / "damaged")
    (tmp_path / "page.html").write_text("<html>" * 10_000)
    os.mkfifo(tmp_path / "pipe")
    assert not any(
        is_index_file(tmp_path / name) for name in ("page.html", "missing", "missing-lock", "pipe", ".")
    )
