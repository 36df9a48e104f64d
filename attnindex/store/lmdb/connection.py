"""LMDB, which does all writing. A file is open in it only for the length of one write transaction.

The write lock admits one writer at a time, and readers do not use LMDB. So LMDB finds its lock file unused
each time, and starts it afresh: nothing that a killed writer left there can hold up the next one.
"""

import ctypes
import mmap
import os
import struct
from contextlib import suppress
from pathlib import Path

import lmdb

from attnindex.errors import StoreError
from attnindex.store.lmdb.commits import Commit
from attnindex.store.lmdb.failures import gone
from attnindex.store.lmdb.locking import Identity, OpenFile, copy_access, identity, lock_path
from attnindex.store.lmdb.pages import HEAD, NODE, Schema
from attnindex.store.lmdb.structure import AFTER_ALL_KEYS, Guard
from attnindex.store.lmdb.trees import Cursor

_READER_SLOTS = 4
_LOCK_FILE_BYTES = 1024  # More than LMDB needs for those slots.
_MOST_TABLES = 32

_connections: set["Connection"] = set()
_left_to_parent: set[Identity | None] = set()  # Files that were open in LMDB when this process was forked.


def open_environment(path: str, map_size: int, *, draft: bool = False) -> lmdb.Environment:
    """Open a file for writing. Nobody else sees a `draft`, so it needs no locks, and is synced at the end."""
    if identity(path) in _left_to_parent:  # py-lmdb opens no file twice, and this one was inherited open.
        raise StoreError(
            f"{path}: this process was forked while the index was being written, so it cannot write to it; "
            'fork at another time, or use the "spawn" start method'
        )
    return lmdb.open(
        path,
        map_size + -map_size % 2**16,
        subdir=False,
        lock=not draft,
        sync=not draft,
        mode=0o600,
        max_spare_txns=0,
        lib_version=0,
        max_dbs=_MOST_TABLES,
        max_readers=_READER_SLOTS,
    )


def _after_fork_in_child() -> None:
    """Give up the parent's connections. Closing one would end its transaction, or wait for its thread."""
    while _connections:
        connection = _connections.pop()
        _left_to_parent.update(connection.files)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))  # So that it is not closed even at exit.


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
    try:
        file.write(0, file.read(0, mmap.PAGESIZE).ljust(_LOCK_FILE_BYTES, b"\0"))
    except BaseException:
        file.close()
        raise
    return file


class Connection:
    """A file, open in LMDB for a transaction on its last commit. The caller holds the write lock.

    Attributes
    ----------
    erases
        Whether the transaction has discarded a record that must be erased.
    deleted
        The tables and keys of the records that it has deleted.
    """

    def __init__(self, file: OpenFile, commit: Commit, guard: Guard, schema: Schema, map_size: int) -> None:
        self.schema = schema
        self.path, self.guard, self.map_size = file.path, guard, map_size
        self.page_size = commit.pages.size
        self.erases = False
        self.deleted: list[tuple[bytes, bytes]] = []
        self.files: set[Identity | None] = set()
        self._file, self._commit = file, commit
        for other in list(_connections):
            if file.identity in other.files:  # We hold the lock, so Ctrl-C must have cut its closing short.
                other.close()
        try:
            _connections.add(self)
            if not self._open():
                # Some other program has the lock file open, and it tells of an earlier file at this path.
                self._close_files()
                Path(lock_path(self.path)).unlink()
                if not self._open():
                    raise gone(self.path)
            if (oldest := file.oldest_pin(commit.id)) < commit.id:
                self._stand_in_for_reader(oldest)
        except BaseException:
            self.close()
            raise

    def _open(self) -> bool:
        """Open the file, and tell whether LMDB sees the right commit."""
        if not self._file.is_at_path():
            raise gone(self.path)
        self._lock_file = _open_lock_file(self.path)
        self.files = {identity(self.path), self._lock_file.identity}
        self._environment = open_environment(self.path, self.map_size)
        self._reader = self._environment.begin()
        return self._reader.id() == self._commit.id and self._file.is_at_path()

    def _stand_in_for_reader(self, commit: int) -> None:
        """Make LMDB leave the pages of an earlier commit alone, by backdating our entry in its reader table.

        An entry starts with the commit's id and the process's (`MDB_rxbody`), and LMDB confirms the result.
        """
        with mmap.mmap(self._lock_file.fileno(), 0) as table:
            if (entry := table.find(struct.pack("=Qi", self._commit.id, os.getpid()))) >= 0:
                struct.pack_into("=Q", table, entry, commit)
        if f" {commit}\n" not in self._environment.readers():
            raise StoreError(f"{self.path}: this build of LMDB cannot write while the index is being read")

    def begin(self, parent: "Level | None") -> "Level":
        """Begin the transaction, or a level inside it. Missing tables are created."""
        transaction = self._environment.begin(
            parent=parent.transaction if parent else None, write=True, buffers=True
        )
        if parent:
            return Level(self, transaction)
        self.databases = {
            table: self._environment.open_db(table, transaction) for table in self.schema.tables
        }
        return Level(self, transaction)

    def _close_files(self) -> None:
        # The lock file goes last: closing any descriptor of it drops the POSIX locks that LMDB has on it.
        for name in ("_environment", "_lock_file"):
            with suppress(KeyError):
                vars(self).pop(name).close()

    def close(self) -> None:
        self._close_files()
        _connections.discard(self)


class Level:
    """The records as one level of a write transaction sees them."""

    def __init__(self, connection: Connection, transaction: "lmdb.Transaction[memoryview]") -> None:
        self.path, self.transaction = connection.path, transaction
        self._connection, self._guard, self._databases = connection, connection.guard, connection.databases

    def get(self, table: bytes, key: bytes) -> memoryview | None:
        self._guard.check(table, key)
        return self.transaction.get(key, None, self._databases[table])

    def put(self, table: bytes, key: bytes, value: bytes, *, last: bool = False) -> bool:
        if last:
            self._guard.check_end(table)
        elif (old := self.get(table, key)) is not None:
            self._connection.erases |= table in self._connection.schema.erased
            if len(old) > len(value):  # LMDB may write a shorter value in place, and keep its spare pages.
                self.delete(table, key)
        database, room = self._databases[table], self._connection.page_size - HEAD.size
        if NODE.size + len(key) + len(value) > room // 2 - 2 and len(value) < room:
            # The value gets a page to itself, which LMDB may take from used memory and does not clear.
            # So the page is first filled with zeros, and the value is then written over them.
            cleared = self.transaction.put(key, bytes(room), append=last, db=database)
            return cleared and self.transaction.put(key, value, db=database)
        return self.transaction.put(key, value, append=last, db=database)

    def delete(self, table: bytes, key: bytes) -> None:
        self._guard.check(table, key, deleting=True)
        if self.transaction.delete(key, db=self._databases[table]):
            self._connection.erases |= table in self._connection.schema.erased
            self._connection.deleted.append((table, key))

    def cursor(self, table: bytes) -> Cursor:
        return _GuardedCursor(self.transaction.cursor(self._databases[table]), self._guard, table)

    def size(self, table: bytes) -> int:
        return self.transaction.stat(self._databases[table])["entries"]


class _GuardedCursor(Cursor):
    def __init__(self, cursor: "lmdb.Cursor[memoryview]", guard: Guard, table: bytes) -> None:
        self._cursor, self._guard, self._table = cursor, guard, table

    def _near(self, key: bytes) -> "lmdb.Cursor[memoryview]":
        self._guard.check(self._table, key)
        return self._cursor

    def key(self) -> bytes:
        return bytes(self._cursor.key())

    def value(self) -> memoryview:
        return self._cursor.value()

    def first(self) -> bool:
        return self._near(b"").first()

    def last(self) -> bool:
        return self._near(AFTER_ALL_KEYS).last()

    def next(self) -> bool:
        return self._near(self.key()).next()

    def prev(self) -> bool:
        return self._near(self.key()).prev()

    def set_range(self, key: bytes) -> bool:
        return self._near(key).set_range(key)
