"""A lock on the index file itself, which every writer holds.

LMDB's own write lock ends with its transaction and cannot be interrupted. This one also covers growing
the map in the middle of a transaction and replacing the file, and it dies with its process.
"""

import io
import os
import sys
from pathlib import Path
from weakref import WeakSet

Identity = tuple[int, int]

if sys.platform == "win32":
    import msvcrt
    import time

    _LOCKED_BYTE = 2**43  # Windows locks bar reading, so the byte lies past the end of any index.

    def _lock(descriptor: int, *, shared: bool, wait: bool) -> None:
        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        while True:
            try:
                return msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            except PermissionError as error:
                if not wait:
                    raise BlockingIOError from error
                time.sleep(0.002)

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int, *, shared: bool, wait: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def identity(path: str) -> Identity | None:
    """Return what tells the file now at `path` from any other, or None if there is none."""
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib would double the cost of a small read)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino


class FileLock:
    """A held lock on the file at `path`. Without `wait`, a taken lock raises BlockingIOError."""

    def __init__(self, path: str, *, shared: bool = False, wait: bool = True) -> None:
        while True:
            self._file = Path(path).open("rb", buffering=0)  # noqa: SIM115
            _files.add(self._file)
            try:
                _lock(self._file.fileno(), shared=shared, wait=wait)
                status = os.fstat(self._file.fileno())
                self.identity = status.st_dev, status.st_ino
                if self.identity == identity(path):
                    return
            except BaseException:
                self._file.close()
                raise
            self.release()  # The holder replaced the file while we waited.

    def release(self) -> None:
        if not self._file.closed:
            with self._file:
                _unlock(self._file.fileno())
            _files.discard(self._file)

    def __enter__(self) -> "FileLock":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


_files: WeakSet[io.FileIO] = WeakSet()


def _disown_locks() -> None:
    """A forked child's copy of the file would keep the lock alive after its parent's death."""
    for file in list(_files):
        file.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_locks)
