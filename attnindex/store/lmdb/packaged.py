"""The LMDB of the lmdb package, which learns of readers only through a lock file.

Our write lock admits one writer at a time, and readers do not use LMDB. So LMDB finds its lock file unused
each time, and starts it afresh: nothing that a killed writer left there can hold up the next one.
"""

import ctypes
import mmap
import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

import lmdb

from attnindex.errors import StoreError
from attnindex.store.lmdb.locking import Identity, OpenFile, Pins, copy_access, identity, lock_path

_LOCK_FILE_BYTES = 1024  # More than LMDB needs for the readers below.
_OPTIONS: dict[str, Any] = {
    "subdir": False, "mode": 0o600, "lib_version": 0, "max_dbs": 32, "max_readers": 4, "max_spare_txns": 0
}  # fmt: skip

_open: dict[Identity | None, "PackagedEngine"] = {}  # The package opens no file twice in a process.


def _after_fork_in_child() -> None:
    """Never close the parent's files, even at exit: that would end its transaction, or wait for it."""
    for engine in _open.values():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)


def _open_lock_file(path: str) -> OpenFile:
    """Give LMDB's lock file its place on the disk. LMDB maps it, so a full disk would end the process."""
    name = lock_path(path)
    try:
        file = OpenFile(name, "r+")
    except (FileNotFoundError, PermissionError):  # It holds no data, so another user's can be replaced.
        Path(name).unlink(missing_ok=True)
        file = OpenFile(name, "x+")
        copy_access(path, name)
    with file.closed_on_error():
        file.write(0, file.read(0, mmap.PAGESIZE).ljust(_LOCK_FILE_BYTES, b"\0"))
    return file


class PackagedEngine:
    """An `Engine`. What `get` returns holds until the next write."""

    def __init__(self, path: str, map_size: int, pins: Pins | None) -> None:
        self._identity, self._process = identity(path), os.getpid()
        self._tables: dict[bytes | None, Any] = {None: None}
        if other := _open.get(self._identity):
            if other._process != self._process:
                raise StoreError(
                    f"{path}: this process was forked while the index was being written, so it cannot write "
                    'to it; fork at another time, or use the "spawn" start method'
                )
            other.close()  # We hold the write lock, so Ctrl-C must have cut its closing short.
        try:
            if pins is None:
                self._environment = lmdb.open(path, map_size, lock=False, sync=False, **_OPTIONS)
            else:
                self._open_shared(path, map_size, pins)
            self._transaction = self._environment.begin(write=True, buffers=True)
        except BaseException:
            self.close()
            raise

    def _open_shared(self, path: str, map_size: int, pins: Pins) -> None:
        """Make LMDB leave pinned pages alone, by backdating an entry of ours in its table of readers.

        An entry starts with the commit's id and the process's (`MDB_rxbody`), and LMDB confirms the result.
        """
        for _ in range(2):
            _open[self._identity] = self
            self._lock_file = _open_lock_file(path)
            self._environment = lmdb.open(path, map_size, lock=True, sync=True, **_OPTIONS)
            self._reader = self._environment.begin()
            if self._reader.id() == pins.last:
                break
            self.close()  # Another program has the lock file open, and it tells of an earlier file here.
            Path(lock_path(path)).unlink()
        else:
            raise StoreError(f"{path}: another program is changing the index")
        if pins.oldest < pins.last:
            with mmap.mmap(self._lock_file.fileno(), 0) as table:
                if (entry := table.find(struct.pack("=Qi", pins.last, self._process))) >= 0:
                    struct.pack_into("=Q", table, entry, pins.oldest)
            if f" {pins.oldest}\n" not in self._environment.readers():
                raise StoreError(f"{path}: this build of LMDB cannot write while the index is being read")

    def _table(self, table: bytes | None) -> Any:
        if table not in self._tables:
            self._tables[table] = self._environment.open_db(table, self._transaction)
        return self._tables[table]

    def get(self, table: bytes, key: bytes) -> memoryview | None:
        return self._transaction.get(key, None, self._table(table))

    def put(self, table: bytes | None, key: bytes, value: bytes | memoryview, last: bool = False) -> bool:
        return self._transaction.put(key, value, append=last, db=self._table(table))

    def delete(self, table: bytes, key: bytes) -> None:
        self._transaction.delete(key, db=self._table(table))

    def seek(self, table: bytes, key: bytes, before: bool) -> bytes | None:
        cursor = self._transaction.cursor(self._table(table))
        found = cursor.set_range(key)
        if before:
            found = cursor.prev() if found else cursor.last()
        return bytes(cursor.key()) if found else None

    def size(self, table: bytes) -> int:
        return self._transaction.stat(self._table(table))["entries"]

    def commit(self) -> None:
        self._transaction.commit()

    def close(self) -> None:
        # The lock file goes last: closing any descriptor of it drops the POSIX locks that LMDB has on it.
        for name, end in (("_transaction", "abort"), ("_environment", "close"), ("_lock_file", "close")):
            with suppress(KeyError):
                getattr(vars(self).pop(name), end)()
        if _open.get(self._identity) is self:
            del _open[self._identity]
