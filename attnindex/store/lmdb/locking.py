"""How the users of an index file keep out of each other's way. All of it is locks on bytes of the file.

One writer at a time holds the write lock. A reader pins the commit that it reads, by locking a byte that
stands for the commit's id, and writers leave the pages of pinned commits alone. So readers never wait.
"""

import errno
import io
import os
import stat
import sys
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self
from weakref import WeakSet

from attnindex.store.lmdb import byte_locks

if sys.platform != "win32":
    import fcntl

Identity = tuple[int, int]

LOCK_SUFFIX = "-lock"  # Of the file that the lmdb package keeps beside an index.
# These bytes lie past the end of any index, since Windows bars reading and writing what is locked.
_WRITER_BYTE, _FIRST_PIN, _PINS = 2**43, 2**44, 2**44

_files: WeakSet[io.FileIO] = WeakSet()


class Pins(NamedTuple):
    """The ids of a file's `last` commit, and of the `oldest` one that is being read."""

    last: int
    oldest: int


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
    with suppress(PermissionError, FileNotFoundError):
        status = Path(source).stat()
        Path(target).chmod(stat.S_IMODE(status.st_mode))
        if sys.platform != "win32":
            os.chown(target, -1, status.st_gid)
            os.chown(target, status.st_uid, -1)


def flush(descriptor: int) -> None:
    """Wait until what was written is on the drive. Apple's `fsync` leaves it in the drive's cache."""
    if sys.platform != "win32" and hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):  # Not every file system has it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    getattr(os, "fdatasync", os.fsync)(descriptor)


class OpenFile:
    """An open file, and the locks that are held through it until it is closed."""

    def __init__(self, path: str, mode: str = "r") -> None:
        self.path = path
        self._file = io.FileIO(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))
        _files.add(self._file)
        self._byte: int | None = None

    @classmethod
    def locked(cls, path: str, mode: str = "r+", *, wait: bool = True) -> Self:
        """Open a file with the write lock. Without `wait`, a taken lock raises BlockingIOError."""
        while True:
            file = cls(path, mode)
            with file.closed_on_error():
                file._lock_byte(_WRITER_BYTE, shared=False, wait=wait)
                if file.is_at_path():
                    return file
            file.close()  # The lock's last holder replaced the file.

    def pin(self, commit: int) -> None:
        """Keep the pages of this commit, and of all later ones, from being used again or erased."""
        with suppress(OSError):  # Where there are no locks, nobody can write either.
            self._lock_byte(_FIRST_PIN + commit % _PINS, shared=True, wait=True)

    def oldest_pin(self, last: int) -> int:
        """Return the oldest commit that is being read, or `last` if none before it is."""

        def pinned_up_to(commit: int) -> bool:
            return byte_locks.any_locked(self._file.fileno(), _FIRST_PIN, commit + 1)

        return bisect_left(range(last), True, key=pinned_up_to) if pinned_up_to(last - 1) else last

    def _lock_byte(self, byte: int, *, shared: bool, wait: bool) -> None:
        self._unlock_byte()
        try:
            byte_locks.lock(self._file.fileno(), byte, shared=shared, wait=wait)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise OSError("writing needs locks on parts of a file, which this system lacks") from error
            raise
        self._byte = byte

    def _unlock_byte(self) -> None:
        if self._byte is not None:
            byte_locks.unlock(self._file.fileno(), self._byte)
            self._byte = None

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
        flush(self._file.fileno())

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

    @contextmanager
    def closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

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
