"""The LMDB of the lmdb package, which learns about readers only through its lock file.

Our write lock admits one writer at a time, and our readers do not use LMDB. So each time LMDB opens its lock
file, it finds the file unused and initialises it again. Nothing that a killed writer left there can block the
next one.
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

_LOCK_FILE_BYTES = 1024  # This is more than LMDB needs for the `max_readers` below.
_OPTIONS: dict[str, Any] = {
    "subdir": False, "mode": 0o600, "lib_version": 0, "max_dbs": 32, "max_readers": 4, "max_spare_txns": 0
}  # fmt: skip

# The open engines, by file. The lmdb package refuses to open a file twice in one process.
_open_engines: dict[Identity | None, "PackagedEngine"] = {}


def _after_fork_in_child() -> None:
    """Leak the parent's engines. Closing them, even at exit, would end its transaction or wait for it."""
    for engine in _open_engines.values():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)


def open_lock_file(path: str) -> OpenFile:
    """Open LMDB's lock file and allocate its blocks. LMDB maps it, so a full disk would kill the process."""
    name = lock_path(path)
    try:
        file = OpenFile(name, "r+")
    except (FileNotFoundError, PermissionError):  # The file holds no data, so another user's can be replaced.
        Path(name).unlink(missing_ok=True)
        file = OpenFile(name, "x+")
        copy_access(path, name)
    with file.closed_on_error():
        file.write(0, file.read(0, mmap.PAGESIZE).ljust(_LOCK_FILE_BYTES, b"\0"))
    return file


class PackagedEngine:
    """An `Engine` whose `get` returns views that are valid until the next write."""

    def __init__(self, path: str, map_size: int, pins: Pins | None, sync: bool) -> None:
        self._identity, self._process = identity(path), os.getpid()
        self._tables: dict[bytes | None, Any] = {None: None}
        if other := _open_engines.get(self._identity):
            if other._process != self._process:
                raise StoreError(
                    f"{path}: this process was forked while the index was being written, so it cannot write "
                    'to it; fork at another time, or use the "spawn" start method'
                )
            other.close()  # We hold the write lock, so Ctrl-C must have interrupted its `close`.
        try:
            if pins is None:
                self._environment = lmdb.open(path, map_size, lock=False, sync=sync, **_OPTIONS)
            else:
                self._open_shared(path, map_size, pins, sync)
            self._transaction = self._environment.begin(write=True, buffers=True)
        except BaseException:
            self.close()
            raise

    def _open_shared(self, path: str, map_size: int, pins: Pins, sync: bool) -> None:
        """Open the file so that LMDB does not reuse the pages of pinned commits.

        This begins a read transaction, and overwrites its commit id in LMDB's reader table with that of the
        oldest pin. An entry in the table starts with the commit id and the process id (`MDB_rxbody`). LMDB's
        own list of readers then confirms the change.
        """
        for _ in range(2):
            _open_engines[self._identity] = self
            self._lock_file = open_lock_file(path)
            self._environment = lmdb.open(path, map_size, lock=True, sync=sync, **_OPTIONS)
            self._reader = self._environment.begin()
            if self._reader.id() == pins.last:
                break
            # Another program holds the lock file open, and it describes an earlier file at this path.
            self.close()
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
        # The lock file is closed last, because closing any descriptor of it drops LMDB's POSIX locks on it.
        for name, end in (("_transaction", "abort"), ("_environment", "close"), ("_lock_file", "close")):
            with suppress(KeyError):
                getattr(vars(self).pop(name), end)()
        if _open_engines.get(self._identity) is self:
            del _open_engines[self._identity]
