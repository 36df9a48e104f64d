"""The records of a write transaction. A file is open in LMDB only for the length of one."""

from attnindex.store.lmdb.commits import Commit
from attnindex.store.lmdb.cursors import Cursor, KeyCursor
from attnindex.store.lmdb.engine import open_engine
from attnindex.store.lmdb.erasing import Traces
from attnindex.store.lmdb.failures import INCOMPATIBLE, gone, lmdb_code
from attnindex.store.lmdb.locking import OpenFile, Pins
from attnindex.store.lmdb.pages import HEAD, NODE
from attnindex.store.lmdb.structure import Guard

_DIRTY_BYTES = 2**27  # Changed pages are written out early once they may take this much memory.
_MOST_DIRTY_RUNS = 2**17  # LMDB's own limit, `MDB_IDL_UM_SIZE`, which would let them take gigabytes.
_UNDO_BYTES = 2**25  # A longer undo log is dropped.
_UNDO_ITEM_BYTES = 200  # What Python needs for an item of that log, besides its key and value.

UndoLog = list[tuple[bytes, bytes, bytes | None]]  # Tables and keys, with the values that they had.


class Connection:
    """A transaction on the last commit of a file whose write lock is held.

    Each page is checked before LMDB steps into it, and what will have to be erased is noted in `traces`.
    While there is an `undo` log, each write adds to it. A log that gets too long is dropped.
    """

    def __init__(self, file: OpenFile, commit: Commit, guard: Guard, traces: Traces, map_size: int) -> None:
        self.path, self._guard, self._traces = file.path, guard, traces
        self._page_size = commit.pages.size
        self.undo: UndoLog | None = None
        self._dirty_bytes = self._undo_bytes = 0
        if not file.is_at_path():  # LMDB would create it.
            raise gone(self.path)
        self.engine = open_engine(self.path, map_size, Pins(commit.id, file.oldest_pin(commit.id)))
        if not file.is_at_path():
            self.engine.close()
            raise gone(self.path)

    def get(self, table: bytes, key: bytes) -> memoryview | None:
        self._guard.check(table, key)
        return self.engine.get(table, key)

    def seek(self, table: bytes, key: bytes, before: bool) -> bytes | None:
        self._guard.check(table, key)
        return self.engine.seek(table, key, before)

    def cursor(self, table: bytes) -> Cursor:
        return KeyCursor(self, table)

    def size(self, table: bytes) -> int:
        return self.engine.size(table)

    def put(self, table: bytes, key: bytes, value: bytes, *, last: bool = False) -> bool:
        if last:
            self._guard.check_end(table)
        old = None if last else self.get(table, key)
        if old is not None and len(old) > len(value):  # LMDB may write it in place, and keep the spare pages.
            self.delete(table, key)
            old = None
        self._note(table, key, old, len(value))
        room = self._page_size - HEAD.size
        if NODE.size + len(key) + len(value) > room // 2 - 2 and len(value) < room:
            # The value gets a page to itself, which LMDB may take from used memory and does not clear.
            # So the page is first filled with zeros, and the value is then written over them.
            return self.engine.put(table, key, bytes(room), last) and self.engine.put(table, key, value)
        return self.engine.put(table, key, value, last)

    def delete(self, table: bytes, key: bytes) -> None:
        self._guard.check(table, key, deleting=True)
        if (old := self.engine.get(table, key)) is not None:
            self._note(table, key, old, 0)
            self.engine.delete(table, key)

    def _note(self, table: bytes, key: bytes, old: memoryview | None, size: int) -> None:
        """Keep account of a write of `size` bytes that is about to take the place of `old`."""
        if old is not None:
            self._traces.discard(table, key)
        self._dirty_bytes += size + self._page_size
        self._traces.early |= self._dirty_bytes > _DIRTY_BYTES
        if self.undo is not None:
            earlier = self._undo_bytes if self.undo else 0
            self._undo_bytes = earlier + len(old or b"") + len(key) + _UNDO_ITEM_BYTES
            self.undo.append((table, key, None if old is None else bytes(old)))
            if self._undo_bytes > _UNDO_BYTES:
                self.undo.clear()
                self.undo = None

    def undo_to(self, length: int) -> None:
        """Take back the writes of the `undo` log, until it has this length."""
        log, self.undo = self.undo, None
        while log and len(log) > length:
            table, key, old = log.pop()
            if old is None:
                self.delete(table, key)
            else:
                self.put(table, key, old)
        self.undo = log

    def limit_memory(self, table: bytes) -> None:
        """Have LMDB write out the changed pages, if they are many. `table` is any that exists.

        LMDB has no call for that. But before a put it writes out two pages for each that the value would
        need (`mdb_page_spill`), and only then refuses a value under the name of a table, without reading it.
        """
        if self._dirty_bytes > _DIRTY_BYTES:
            self._dirty_bytes = 0
            try:
                self.engine.put(None, table, bytes(_MOST_DIRTY_RUNS // 2 * self._page_size))
            except Exception as error:  # These zeros take no memory, but the address space may be limited.
                if lmdb_code(error) != INCOMPATIBLE and not isinstance(error, MemoryError):
                    raise
