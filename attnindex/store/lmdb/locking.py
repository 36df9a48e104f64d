"""How the users of an index file keep out of each other's way. All of it is locks on the file itself.

One writer at a time holds the write lock. A reader pins the commit that it reads, by locking a byte that
stands for the commit's id, and writers leave the pages of pinned commits alone. So readers never wait.
"""

import io
import os
import stat
import sys
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path
from typing import Self
from weakref import WeakSet

from attnindex.store.lmdb import byte_locks

if sys.platform != "win32":
    import fcntl

Identity = tuple[int, int]

LOCK_SUFFIX = "-lock"  # Of the file that LMDB keeps beside an index.
# These bytes lie past the end of any index, since Windows bars reading and writing what is locked.
_WRITER_BYTE, _FIRST_PIN, _PINS = 2**43, 2**44, 2**44
# Windows has no `flock`, and on Apple's systems it would clash with the pins.
_USES_FLOCK = sys.platform != "win32" and not byte_locks.APPLE

_files: WeakSet[io.FileIO] = WeakSet()


def identity(path: str) -> Identity | None:
    """Return what tells the file now at `path` from any other, or None if there is none."""
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib would double the cost)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


def lock_path(path: str) -> str:
    return path + LOCK_SUFFIX


def copy_access(source: str, target: str) -> None:
    """Give `target` the permissions and the owner of `source`, as far as this user and file system allow."""
    with suppress(PermissionError):
        status = Path(source).stat()
        Path(target).chmod(stat.S_IMODE(status.st_mode))
        if sys.platform != "win32":
            os.chown(target, -1, status.st_gid)
            os.chown(target, status.st_uid, -1)


class OpenFile:
    """An open file, and the locks that are held through it until it is closed."""

    def __init__(self, path: str, mode: str = "r") -> None:
        self.path = path
        self._file = io.FileIO(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))
        _files.add(self._file)
        self._byte: int | None = None
        self._flocked = False

    @classmethod
    def locked(cls, path: str, mode: str = "r+", *, wait: bool = True) -> Self:
        """Open a file with the write lock. Without `wait`, a taken lock raises BlockingIOError."""
        while True:
            file = cls(path, mode)
            try:
                if _USES_FLOCK:
                    file._flock(shared=False, wait=wait)
                else:
                    file._lock_byte(_WRITER_BYTE, shared=False, wait=wait)
                if file.is_at_path():
                    return file
            except BaseException:
                file.close()
                raise
            file.close()  # The lock's last holder replaced the file.

    def pin(self, commit: int) -> None:
        """Keep the pages of this commit, and of all later ones, from being used again or erased."""
        try:
            self._lock_byte(_FIRST_PIN + commit % _PINS, shared=True, wait=True)
        except OSError:
            # With no locks on bytes, readers take turns with writers. With no locks at all, none can write.
            with suppress(OSError):
                self._flock(shared=True, wait=True)

    def oldest_pin(self, last: int) -> int:
        """Return the oldest commit that is being read, or `last` if none before it is."""

        def pinned_up_to(commit: int) -> bool:
            return byte_locks.any_locked(self._file.fileno(), _FIRST_PIN, commit + 1)

        try:
            if not pinned_up_to(last - 1):
                return last
        except OSError:  # Then `pin` fails too, and the write lock keeps readers out.
            return last
        return bisect_left(range(last), True, key=pinned_up_to)

    def _lock_byte(self, byte: int, *, shared: bool, wait: bool) -> None:
        self._unlock_byte()
        byte_locks.lock(self._file.fileno(), byte, shared=shared, wait=wait)
        self._byte = byte

    def _unlock_byte(self) -> None:
        if self._byte is not None:
            byte_locks.unlock(self._file.fileno(), self._byte)
            self._byte = None

    def _flock(self, *, shared: bool, wait: bool) -> None:
        if sys.platform != "win32":
            kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            fcntl.flock(self._file, kind if wait else kind | fcntl.LOCK_NB)
            self._flocked = True

    def status(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    @property
    def identity(self) -> Identity:
        status = self.status()
        return status.st_dev, status.st_ino

    def is_at_path(self) -> bool:
        return self.identity == identity(self.path)

    def read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def write(self, offset: int, data: bytes) -> None:
        self._file.seek(offset)
        while data:
            data = data[self._file.write(data) :]

    def resize(self, length: int) -> None:
        self._file.truncate(length)

    def sync(self) -> None:
        getattr(os, "fdatasync", os.fsync)(self._file.fileno())

    @property
    def closed(self) -> bool:
        """True also in a forked child."""
        return self._file.closed

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        if self._file.closed:
            return
        with self._file:  # Closing alone would leave the locks to a child that is just being forked.
            self._unlock_byte()
            if self._flocked and sys.platform != "win32":
                fcntl.flock(self._file, fcntl.LOCK_UN)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _disown_locks() -> None:
    """A forked child's copy of a file would keep its locks alive after the parent's death."""
    for file in list(_files):
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_locks)
