"""Whole index files: their permissions, their drafts, and how they are told apart from other files."""

import errno
import os
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import lmdb
import pytest

from attnindex import Index, StoreError, repair, restore
from attnindex.store import files, is_index_file
from attnindex.store.lmdb import connection, locking
from tests.support.storage import watching
from tests.support.toy import content, fill

pytestmark = [pytest.mark.prebuilt, pytest.mark.skipif(os.name != "posix", reason="needs modes and links")]


def modes(folder):
    return {path.name: path.stat().st_mode & 0o777 for path in folder.iterdir()}


def test_new_files_are_their_owners_alone_and_old_ones_keep_their_mode(toy_path, tmp_path):
    before = os.umask(0)
    try:
        index = Index.open(toy_path)
        fill(index, [1])
        assert set(modes(tmp_path).values()) == {0o600}
        toy_path.chmod(0o664)
        index.backup(tmp_path / "backup")
        repair(toy_path, tmp_path / "repaired")
        index.export(tmp_path / "export")
        index.export(tmp_path / "patch", since=tmp_path / "export")
        drafts = {}
        index.rebuild(progress=lambda *_: drafts.update(modes(tmp_path)))
        index.compact()
    finally:
        os.umask(before)
    assert drafts.pop("toy.attn") == modes(tmp_path)["toy.attn"] == 0o664
    with_content = {name: mode for name, mode in drafts.items() if not name.endswith("-claim")}
    assert len(with_content) >= 3 and set(with_content.values()) == {0o600}


@pytest.fixture(params=["compact", "rebuild", "restore"])
def replace_file(request, toy_index, toy_path, tmp_path):
    """One of the calls that rename a new file over an index, which has the images k1 and k2."""
    fill(toy_index, [1, 2])
    toy_index.backup(tmp_path / "backup")
    return getattr(toy_index, request.param, lambda: restore(tmp_path / "backup", toy_path))


@pytest.mark.parametrize(
    ("function", "code"),
    [("chown", errno.EINVAL), ("chmod", errno.ENOTSUP)],
    ids=["an owner that the container cannot name", "a file system without modes"],
)
def test_an_owner_or_mode_that_cannot_be_copied_stops_no_write(
    toy_index, toy_path, replace_file, monkeypatch, function, code
):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, function, refuse)
    Path(f"{toy_path}-lock").unlink(missing_ok=True)
    fill(toy_index, [1, 3])
    toy_index.remove("k3")
    replace_file()
    assert toy_index.keys() == ["k1", "k2"] and toy_index.check() == []


def test_a_file_that_takes_the_name_of_a_draft_meanwhile_is_kept(toy_index, tmp_path):
    fill(toy_index, [1])
    with pytest.raises(StoreError, match="out: File exists"):
        toy_index.export(tmp_path / "out", progress=lambda *_: (tmp_path / "out").write_text("theirs"))
    assert (tmp_path / "out").read_text() == "theirs"


def test_a_write_that_waited_is_not_lost_where_the_lock_ends_before_the_rename(
    toy_index, toy_path, replace_file, monkeypatch
):
    """This simulates Windows. The rename waits until the writer has finished, or asks for the claim."""

    def write():
        toy_index.remove("k1")
        settled.set()

    def note_claim(path, *_, **__):
        if threading.current_thread() is writer and path.endswith("-claim"):
            settled.set()

    def late(finished, path):
        writer.start()
        assert settled.wait(60)
        return rename(finished, path)

    writer, settled, rename = threading.Thread(target=write), threading.Event(), Path.replace
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(Path, "replace", late)
    with watching(locking.OpenFile, "locked", note_claim):
        replace_file()
        writer.join()
    assert Index.open(toy_path).keys() == ["k2"]


def test_a_copy_is_flushed_to_the_drive_before_and_after_its_rename(toy_path, replace_file, monkeypatch):
    """This simulates Apple's systems, where only F_FULLFSYNC flushes the drive's cache."""

    def control(descriptor, command, *arguments):
        if command != fcntl.F_FULLFSYNC:
            return real_control(descriptor, command, *arguments)
        calls.append(os.fstat(descriptor).st_ino)

    fcntl, calls = locking.fcntl, []
    real_control = fcntl.fcntl
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    with watching(Path, "replace", lambda *_: calls.append("rename")):
        replace_file()
    assert calls[-3:] == [toy_path.stat().st_ino, "rename", toy_path.parent.stat().st_ino]


@pytest.mark.parametrize("refused", [False, True])
def test_a_drive_that_refuses_a_full_flush_gets_a_plain_one(toy_index, monkeypatch, refused):
    """This simulates Apple's systems, where LMDB's own sync would fail on such a drive."""

    def control(descriptor, command, *arguments):
        if command != fcntl.F_FULLFSYNC:
            return real_control(descriptor, command, *arguments)
        if refused:
            raise OSError(errno.ENOTSUP, "Operation not supported")

    def note_sync(_):
        synced.append(len(reader))

    fcntl, lmdb_syncs, synced, reader = (
        locking.fcntl,
        [],
        [],
        Index.open(toy_index.info()["path"], readonly=True),
    )
    real_control = fcntl.fcntl
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(locking, "_refuses_full_sync", {})  # Another test's file may have had this inode.
    with (
        watching(connection, "open_engine", lambda *_, sync: lmdb_syncs.append(sync)),
        watching(os, "fdatasync", note_sync),
    ):
        fill(toy_index, [1])
    assert set(lmdb_syncs) == {not refused} and (1 in synced) == refused and toy_index.check() == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("call", [Index.compact, Index.rebuild])
def test_no_file_is_mapped_as_it_is_replaced_which_windows_would_refuse(toy_index, toy_path, call):
    def note_maps(*_):
        mapped.append(str(toy_path.parent) in Path("/proc/self/maps").read_text())

    mapped, other = [], Index.open(toy_path)
    fill(toy_index, range(20))
    assert content(other) == content(toy_index)
    with watching(Path, "replace", note_maps):
        call(toy_index)
    assert mapped == [False]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_snapshot_that_is_kept_does_not_keep_the_file_mapped(toy_index, toy_path):
    fill(toy_index, range(300))
    with toy_index._store.reading() as snapshot:
        toy_index._store._reader.forget()  # Another thread does this when it finds that the file has grown.
        assert len(snapshot.ids()) == 300
    assert str(toy_path.parent) not in Path("/proc/self/maps").read_text()


def test_an_abandoned_draft_is_cleared_by_the_next_but_a_live_one_is_not(toy_index, tmp_path, spawn):
    fill(toy_index, [1])
    spawn("""
        attnindex.store.files.publish = lambda *_: os._exit(0)
        Index.open(path).backup(path + ".monday")
    """).finish()
    left = set(tmp_path.glob(".*"))
    with files.draft(str(tmp_path / "other")) as live:
        Path(live).touch()
        toy_index.backup(tmp_path / "tuesday")
        assert left and not left & set(tmp_path.glob(".*")) and Path(live).exists()
    assert not list(tmp_path.glob(".*")) and modes(tmp_path)["tuesday"] == 0o600


def test_an_index_and_its_lock_file_are_known_under_any_name(toy_index, toy_path, tmp_path):
    lock = Path(f"{toy_path}-lock")
    assert is_index_file(lock) and not lock.exists()
    lmdb.open(str(toy_path), subdir=False).close()  # It makes the lock file.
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
