"""Concurrency control for an index file, built entirely on byte-range locks.

One writer at a time holds the write lock. A reader pins the commit that it reads, by taking a shared lock on
a byte that stands for the commit's id. Writers neither reuse nor erase the pages of pinned commits, so
readers never wait.
"""

import errno
import io
import os
import stat
import sys
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self
from weakref import WeakSet

from attnindex.store.lmdb import byte_locks

if sys.platform != "win32":
    import fcntl

Identity = tuple[int, int]  # A file's device and inode numbers.

LOCK_SUFFIX = "-lock"  # LMDB's lock file has the index's name, followed by this.
# The locked bytes lie past the end of any index, because Windows forbids reading and writing locked bytes.
_WRITE_LOCK_BYTE = 2**43
_FIRST_PIN_BYTE = 2**44  # A reader locks this byte plus the id of its commit.
_PIN_BYTES = 2**44  # Ids are taken modulo this, so that a damaged one still gives a valid offset.

# File systems give these errors for a command that they lack, such as network drives for F_FULLFSYNC.
_UNSUPPORTED_CODES = {errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY, errno.ENODEV}

_open_files: WeakSet[io.FileIO] = WeakSet()
_refuses_full_sync: dict[Identity, bool] = {}


class Pins(NamedTuple):
    """The ids of a file's `last` commit, and of the `oldest` commit that a reader has pinned."""

    last: int
    oldest: int


def identity(path: str) -> Identity | None:
    """Return the identity of the file that is now at `path`, or None if there is no file."""
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib would double the cost)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


def lock_path(path: str) -> str:
    return path + LOCK_SUFFIX


def copy_access(source: str, target: str) -> None:
    """Give `target` the permissions and the owner of `source`, as far as this user and file system allow."""
    # Besides EPERM, a file system may answer ENOTSUP, and a container EINVAL for an owner that it cannot map.
    with suppress(OSError):
        status = Path(source).stat()
        Path(target).chmod(stat.S_IMODE(status.st_mode))
        if sys.platform != "win32":
            os.chown(target, -1, status.st_gid)
            os.chown(target, status.st_uid, -1)


def flush(descriptor: int) -> None:
    """Wait until the written data is durable. Apple's `fsync` would leave it in the drive's cache."""
    if sys.platform != "win32" and hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):  # Not every file system supports F_FULLFSYNC.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    getattr(os, "fdatasync", os.fsync)(descriptor)


class OpenFile(AbstractContextManager["OpenFile"]):
    """An open file, and the lock that is held through it until it is closed."""

    def __init__(self, path: str, mode: str = "r") -> None:
        self.path = path
        self._file = io.FileIO(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))
        _open_files.add(self._file)
        self._locked_byte: int | None = None

    @classmethod
    def locked(cls, path: str, mode: str = "r+", *, wait: bool = True) -> Self:
        """Open a file and take its write lock. Without `wait`, a lock that is held raises BlockingIOError."""
        while True:
            file = cls(path, mode)
            with file.closed_on_error():
                file._lock_byte(_WRITE_LOCK_BYTE, shared=False, wait=wait)
                if file.is_at_path():
                    return file
            file.close()  # The previous holder of the lock replaced the file, so try the new one.

    def pin(self, commit: int) -> None:
        """Prevent the pages of this commit, and of all later ones, from being reused or erased."""
        with suppress(OSError):  # On a system without locks nobody can write, so no pin is needed.
            self._lock_byte(_FIRST_PIN_BYTE + commit % _PIN_BYTES, shared=True, wait=True)

    def oldest_pin(self, last: int) -> int:
        """Return the id of the oldest pinned commit, or `last` if no earlier one is pinned."""

        def pinned_up_to(commit: int) -> bool:
            return byte_locks.any_locked(self._file.fileno(), _FIRST_PIN_BYTE, commit + 1)

        return bisect_left(range(last), True, key=pinned_up_to) if pinned_up_to(last - 1) else last

    def _lock_byte(self, byte: int, *, shared: bool, wait: bool) -> None:
        self._unlock_byte()
        try:
            byte_locks.lock(self._file.fileno(), byte, shared=shared, wait=wait)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise OSError("writing needs locks on parts of a file, which this system lacks") from error
            raise
        self._locked_byte = byte

    def _unlock_byte(self) -> None:
        if self._locked_byte is not None:
            byte_locks.unlock(self._file.fileno(), self._locked_byte)
            self._locked_byte = None

    def status(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    @property
    def identity(self) -> Identity:
        status = self.status()
        return status.st_dev, status.st_ino

    def is_at_path(self) -> bool:
        """Return False if the file has been deleted, moved or replaced since it was opened."""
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

    def refuses_full_sync(self) -> bool:
        """Return whether the file is on a drive that lacks F_FULLFSYNC, on a system where LMDB needs that."""
        if sys.platform == "win32" or not hasattr(fcntl, "F_FULLFSYNC"):
            return False
        if (key := self.identity) not in _refuses_full_sync:  # Asking flushes the drive, so it is done once.
            try:
                fcntl.fcntl(self.fileno(), fcntl.F_FULLFSYNC)
                _refuses_full_sync[key] = False
            except OSError as error:
                if error.errno not in _UNSUPPORTED_CODES:
                    raise
                _refuses_full_sync[key] = True
        return _refuses_full_sync[key]

    @property
    def closed(self) -> bool:
        """Whether the file is closed, which it always is in a forked child."""
        return self._file.closed

    def fileno(self) -> int:
        return self._file.fileno()

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                self._unlock_byte()  # Otherwise a child that is being forked right now would keep the lock.

    @contextmanager
    def closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()


def _after_fork_in_child() -> None:
    """Close the inherited files, which would keep the parent's locks alive after its death."""
    for file in list(_open_files):
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
