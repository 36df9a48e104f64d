"""One file shared by many objects, threads, processes and users."""

import errno
import mmap
import multiprocessing
import os
import pickle
import shutil
import sys
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

import attnindex
from attnindex import Index
from attnindex.store.lmdb import byte_locks, connection, locking, packaged
from attnindex.store.lmdb.failures import lmdb_failure
from tests.support.storage import BUNDLED, add_megabytes, files_in, open_store, reading, slow_read
from tests.support.toy import content, fill, picture

pytestmark = pytest.mark.prebuilt


posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, links, or the deleting of open files")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")


@posix
def test_every_name_of_a_file_leads_to_the_same_index(toy_index, toy_path, monkeypatch):
    monkeypatch.chdir(toy_path.parent)
    Path("soft").symlink_to(toy_path)
    Path("hard").hardlink_to(toy_path)
    names = [toy_path.name, "soft", "hard", os.fsencode(toy_path)]
    others = [Index.open(name) for name in names]
    reader = Index.open(toy_path, readonly=True)
    monkeypatch.chdir("/")
    for seed, index in enumerate(others * 2):
        fill(index, [seed])
        assert len(reader) == len(toy_index) == seed + 1
    others[0].close()
    assert toy_index.check() == []


@pytest.mark.slow
def test_threads_read_while_others_write_grow_and_compact(toy_index, toy_path):
    done = threading.Event()

    def read():
        counts = []
        while not done.wait(0.002):
            with Index.open(toy_path, readonly=True) as index, reading(index) as snapshot:
                assert len(snapshot.regions(snapshot.ids())[1]) == snapshot.statistics.count + 1
                counts.append(len(index))
        return counts

    def write(start):
        for first in range(start, start + 400, 100):
            fill(toy_index, range(first, first + 100))
        toy_index.compact()

    with ThreadPoolExecutor(5) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        try:
            list(pool.map(write, [0, 400]))
        finally:
            done.set()
        assert all(reader.result() == sorted(reader.result()) for reader in readers)
    assert len(toy_index) == 800 and toy_index.check() == []


@pytest.mark.slow
def test_a_reader_sees_another_process_grow_the_file(toy_index, spawn):
    assert len(toy_index) == 0
    spawn("toy.fill(Index.open(path), range(900))").finish()
    assert len(content(toy_index)[0]) == 900


@pytest.mark.arm
def test_an_open_transaction_holds_up_no_reader_and_dies_with_its_process(toy_path, spawn, tmp_path):
    writer = spawn("""
        index = Index.open(path)
        toy.fill(index, [1])
        with index.transaction():
            toy.fill(index, [2])
            print("inside")
            input()
    """)
    assert writer.line() == "inside"
    with Index.open(toy_path) as index:
        index.backup(tmp_path / "copy")
        assert index.keys() == Index.open(tmp_path / "copy").keys() == ["k1"]
        writer.kill()
        fill(index, [3])
        assert index.keys() == ["k1", "k3"] and index.check() == []


@pytest.mark.slow
def test_a_dead_reader_does_not_make_the_file_grow(toy_index, toy_path, spawn):
    fill(toy_index, range(5))
    reader = spawn("with Store(path, readonly=True).reading(): print('reading'); input()")
    assert reader.line() == "reading"
    reader.kill()
    reader.wait()
    for _ in range(60):
        toy_index.add(picture(0), key="again")
    toy_index.close()  # Until then, a file on Windows has spare room.
    assert toy_path.stat().st_size < 100 * mmap.PAGESIZE


@pytest.mark.slow
def test_a_slow_read_holds_up_nobody_and_sees_no_change(toy_index, toy_path):
    fill(toy_index, range(30))
    with Index.open(toy_path) as index, slow_read(index):
        for seed in range(30):
            index.remove(f"k{seed}")
            fill(index, [100 + seed])
        if os.name == "posix":
            index.compact()
        with index.transaction():
            add_megabytes(index, range(200, 220))  # This outgrows the map.
        assert len(index) == len(toy_index) == 50
    assert toy_index.check() == []


@pytest.mark.slow
def test_readers_follow_a_file_that_writers_stretch_and_cannot_shorten(toy_index, toy_path, monkeypatch):
    """This simulates Windows, where a file grows to the size of LMDB's map, and cannot be cut if mapped."""

    def stretching(path, map_size, pins, *, sync):
        assert map_size >= toy_path.stat().st_size
        os.truncate(path, map_size)
        return open_engine(path, map_size, pins, sync=sync)

    def refuse(*_):
        raise PermissionError

    open_engine, reader = connection.open_engine, Index.open(toy_path, readonly=True)
    monkeypatch.setattr(connection, "open_engine", stretching)
    monkeypatch.setattr(locking.OpenFile, "resize", refuse)
    for start in range(0, 60, 20):
        with slow_read(reader), toy_index.transaction():
            add_megabytes(toy_index, range(start, start + 21))  # This outgrows the map.
        assert len(content(reader)[0]) == start + 21
    assert reader.check() == []


def test_any_number_of_reads_run_at_once(toy_index):
    fill(toy_index, [1])
    readers = 150
    together = threading.Barrier(readers, timeout=60)

    def read(_):
        with store.reading() as snapshot:
            together.wait()
            return snapshot.count

    with open_store(toy_index) as store, ThreadPoolExecutor(readers) as pool:
        assert list(pool.map(read, range(readers))) == [1] * readers


@posix
def test_with_no_locks_on_bytes_an_index_can_only_be_read(toy_index, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EINVAL, "Invalid argument")

    fill(toy_index, [1])
    for name in ("lock", "any_locked"):
        monkeypatch.setattr(byte_locks, name, refuse)
    with pytest.raises(attnindex.StoreError, match="needs locks on parts of a file"):
        fill(toy_index, [2])
    assert toy_index.keys() == ["k1"] and toy_index.check() == []


@linux
def test_only_a_writer_has_the_lock_file_open(toy_index, toy_path):
    """LMDB then resets the lock file for each write. On macOS, that frees a killed writer's semaphore."""
    fill(toy_index, [1])
    with slow_read(toy_index):
        assert f"{toy_path}-lock" not in Path("/proc/self/maps").read_text()
        Path(f"{toy_path}-lock").write_bytes(b"left by a killed writer" * 100)
        fill(toy_index, [2])
    assert toy_index.keys() == ["k1", "k2"]


@posix
def test_a_lock_file_that_another_program_keeps_from_an_earlier_index(toy_index, toy_path, spawn):
    fill(toy_index, [1])
    toy_index.backup(toy_path.with_name("copy"))
    fill(toy_index, [2])
    holder = spawn("import lmdb; kept = lmdb.open(path, subdir=False); print('open'); input()")
    assert holder.line() == "open"
    toy_path.with_name("copy").replace(toy_path)
    fill(toy_index, [3])
    assert toy_index.keys() == ["k1", "k3"] and toy_index.check() == []


@posix
@pytest.mark.slow
def test_a_forked_child_uses_the_inherited_index(spawn):
    script = spawn("""
        import threading
        index = Index.open(path)
        toy.fill(index, [0])

        def child(seed, writes=True):
            if not (pid := os.fork()):
                assert "uncommitted" not in index
                if not writes:
                    if attnindex.extras.is_prebuilt():  # Its LMDB has no such limit: it waits for its turn.
                        os._exit(len(toy.fill(index, [0]).unchanged) != 1 or index.update("k0", {}) or 0)
                    try:
                        toy.fill(index, [seed])
                    except attnindex.StoreError as error:
                        os._exit("forked while the index was being written" not in str(error))
                    os._exit(1)
                toy.fill(index, range(seed, seed + 300))
                Index.open(path).add(toy.picture(0), key=f"child {seed}")
                os._exit(0)
            return pid

        def hold():
            with index.transaction():
                index.add(toy.picture(0), key="held")
                inside.set()
                leave.wait()

        children = [child(1000)]
        with Store(path, readonly=True).reading():
            children.append(child(2000))
        try:
            with index.transaction():
                index.add(toy.picture(0), key="uncommitted")
                children.append(child(3000, writes=False))
                if not (pid := os.fork()):
                    sys.exit()  # Unwinds through the parent's transaction.
                os.waitpid(pid, 0)
                assert "uncommitted" in index
                raise LookupError
        except LookupError:
            pass
        inside, leave = threading.Event(), threading.Event()
        threading.Thread(target=hold).start()
        inside.wait()
        children.append(child(4000, writes=False))
        leave.set()
        print([os.waitpid(pid, 0)[1] for pid in children], len(index), index.check())
    """)
    assert script.finish() == "[0, 0, 0, 0] 604 []"


@posix
@pytest.mark.slow
def test_a_forked_child_leaves_the_reads_of_its_parent_protected(spawn):
    script = spawn("""
        index = Index.open(path)
        keys = toy.fill(index, range(50)).added
        before = toy.content(index)
        with Store(path, readonly=True).reading():
            if not (pid := os.fork()):
                for start in range(100, 400, 50):
                    index.add_many(zip(keys, map(toy.picture, range(start, start + 50))), workers=1)
                os._exit(0)
            print(os.waitpid(pid, 0)[1], toy.content(index) == before)
        print(toy.content(index) == before)
    """)
    assert script.finish().split() == ["0", "True", "False"]


@posix
@pytest.mark.parametrize("with_lock_file", [False, True])
@pytest.mark.slow
def test_an_index_deleted_and_made_again(toy_index, toy_path, spawn, with_lock_file):
    for seed in range(3):
        fill(toy_index, [seed])
    other = spawn(
        "index = Index.open(path); print(len(index)); input(); toy.fill(index, [8]); print(len(index))"
    )
    assert other.line() == "3"
    toy_path.unlink()
    if with_lock_file:
        Path(f"{toy_path}-lock").unlink(missing_ok=BUNDLED)
    for call in (toy_index.keys, lambda: toy_index.remove("k0")):
        with pytest.raises(attnindex.StoreError, match="was deleted"):
            call()
    with Index.open(toy_path) as fresh:
        assert fresh.keys() == []
        fill(fresh, [7])
        other.stdin.write("\n")
        assert other.finish() == "2"
        assert fresh.keys() == toy_index.keys() == ["k7", "k8"] and fresh.check() == []


@posix
@pytest.mark.parametrize("commits", [1, 2])
def test_a_file_moved_over_an_open_index_is_served_whole(toy_index, toy_path, spawn, commits):
    fill(toy_index, [0])
    holder = spawn("index = Index.open(path); print(len(index)); input()")
    assert holder.line() == "1"
    with Index.open(toy_path.with_name("new")) as new:
        for seed in range(5 + commits):
            fill(new, [seed])
    toy_path.with_name("new").replace(toy_path)
    assert len(toy_index) == 5 + commits


@posix
def test_a_renamed_index_opens_under_its_new_name(toy_index, toy_path):
    fill(toy_index, [1])
    assert Index.open(toy_path.rename(toy_path.with_name("renamed"))).keys() == ["k1"]


@posix
def test_a_transaction_on_a_deleted_file_is_not_acknowledged(toy_index, toy_path):
    with pytest.raises(attnindex.StoreError, match="deleted"), toy_index.transaction():
        fill(toy_index, [1])
        toy_path.unlink()


def test_read_only_changes_and_creates_nothing(toy_index, tmp_path):
    fill(toy_index, [1])
    (tmp_path / "media").mkdir()
    copy = tmp_path / "media" / "copy.attn"
    toy_index.backup(copy)
    before = copy.read_bytes()
    with Index.open(copy, readonly=True) as index:
        assert content(index) == content(toy_index) and index.check() == []
        for call in (index.compact, index.rebuild, lambda: index.remove("k1"), lambda: fill(index, [2])):
            with pytest.raises(attnindex.StoreError, match="read-only"):
                call()
        assert list(copy.parent.iterdir()) == [copy] and copy.read_bytes() == before
        fill(Index.open(copy), [2])
        assert index.keys() == ["k1", "k2"]


@posix
def test_a_user_who_can_write_nothing_reads(toy_index, toy_path, spawn):
    fill(toy_index, [1])
    with tempfile.TemporaryDirectory() as folder:
        for file in toy_path.parent.iterdir():
            Path(shutil.copy(file, folder)).chmod(0o444)
        Path(folder).chmod(0o555)
        script = spawn(f"""
            toy.fill(Index.open(path), [2])  # Imports all that is needed, while that is allowed.
            if os.getuid() == 0:
                os.setuid(65534)
            index = Index.open({folder!r} + "/toy.attn")
            print(index.keys(), index.check())
            try:
                index.remove("k1")
            except attnindex.StoreError as error:
                print(error)
        """)
        listing, error = script.finish().splitlines()
    assert listing == "['k1'] []" and "toy.attn: Permission denied" in error


@linux
@pytest.mark.slow
@pytest.mark.arm
def test_a_full_disk_is_an_error_and_leaves_an_intact_index(toy_path, spawn):
    script = spawn("""
        import resource
        index = Index.open(path)
        resource.setrlimit(resource.RLIMIT_FSIZE, (700_000, resource.RLIM_INFINITY))
        for seed in range(1000):
            try:
                index.add(toy.picture(seed))
            except attnindex.StoreError as error:
                assert "disk full" in str(error) and path in str(error)
                break
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
        backup, fill = lambda: index.backup(path + ".copy"), lambda: toy.fill(index, range(9))
        for call in (index.compact, index.rebuild, backup, fill):
            try:
                call()
            except attnindex.StoreError as error:
                print("disk full" in str(error))
        assert 0 < len(index) == seed and index.check() == []
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        toy.fill(index, range(9))
        assert len(index) == seed + 9 and index.check() == []
    """)
    assert script.finish().split() == ["True"] * 4
    assert files_in(toy_path.parent) == ["toy.attn"]


@linux
def test_a_full_disk_with_no_lock_file_is_an_error(toy_index, toy_path, spawn):
    """LMDB would make the lock file as a hole and map it. Touching that on a full disk ends the process."""
    script = spawn("""
        import resource
        index = Index.open(path)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        try:
            toy.fill(index, [1])
        except attnindex.StoreError as error:
            print("disk full" in str(error), len(index))
    """)
    assert script.finish() == "True 0"
    with Path(f"{toy_path}-lock").open("wb") as hole:
        hole.truncate(2**10)
    with packaged.open_lock_file(str(toy_path)) as file:
        assert file.status().st_blocks * 512 >= file.status().st_size > 0


@pytest.mark.parametrize(
    ("windows", "code", "reason", "text"),
    [
        (False, errno.EIO, "Input/output error", "is the disk full?"),
        (False, 112, "Host is down", "toy: Host is down"),
        (True, 112, "There is not enough space on the disk.", "is the disk full? (There is not enough"),
        (True, 5, "Input/output error", "toy: Access is denied"),
        (True, 32, "The file is in use.", "toy: The file is in use."),
    ],
)
def test_lmdb_errors_get_the_text_of_their_system(windows, code, reason, text):
    assert text in str(lmdb_failure("toy", SimpleNamespace(code=code, reason=reason), windows=windows))


@linux
@pytest.mark.slow
def test_the_map_fits_in_a_small_address_space(spawn):
    script = spawn("""
        import resource
        toy.fill(Index.open(path), [0])
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**26,) * 2)
        with Index.open(path) as index:
            with index.transaction():
                toy.fill(index, range(700))
            print(len(index))
    """)
    assert script.finish() == "700"


def test_the_environment_cannot_choose_another_lmdb_format(spawn, toy_path, monkeypatch):
    monkeypatch.setenv("LMDB_DEFAULT_LIB_VERSION", "1")
    spawn("toy.fill(Index.open(path), [1])").finish()
    assert toy_path.read_bytes()[20:24] == (1).to_bytes(4, sys.byteorder)


def test_an_index_goes_to_a_process_pool_as_its_path(toy_index, toy_path):
    fill(toy_index, range(50))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(toy_index.keys, limit=1).result() == ["k0"]
        pool.submit(toy_index.remove, "k0").result()
        with pytest.raises(attnindex.StoreError, match="read-only"):
            pool.submit(Index.open(toy_path, readonly=True).remove, "k1").result()
    assert len(toy_index) == 49 and len(pickle.dumps(toy_index)) < 500
