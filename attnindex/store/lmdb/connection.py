"""Access to the records of a write transaction. LMDB has the file open only while one lasts."""

import mmap

from attnindex.store.lmdb.commits import Commit
from attnindex.store.lmdb.cursors import Cursor, KeyCursor
from attnindex.store.lmdb.engine import open_engine
from attnindex.store.lmdb.erasing import Residue
from attnindex.store.lmdb.failures import INCOMPATIBLE, deleted_error, lmdb_code
from attnindex.store.lmdb.locking import OpenFile, Pins
from attnindex.store.lmdb.pages import HEADER_PAGES, NODE_HEADER, PAGE_HEADER
from attnindex.store.lmdb.structure import PageGuard

MAX_DIRTY_BYTES = 2**27  # Dirty pages are spilled to the file once they may take this much memory.
_MAX_UNDO_BYTES = 2**25  # A longer undo log is dropped.
_UNDO_ITEM_BYTES = 200  # Python's overhead for an item of the undo log, besides its key and value.
# LMDB's own limit on dirty pages and overflow runs (`MDB_IDL_UM_SIZE`), which would let them take gigabytes.
_LMDB_MAX_DIRTY_RUNS = 2**17

UndoLog = list[tuple[bytes, bytes, bytes | None]]  # Each item is a table, a key, and its old value if any.


class Connection:
    """A write transaction on the last commit of a file whose write lock is held.

    Each page is validated before LMDB reads it, and whatever must later be erased is recorded in `residue`.
    While `undo` is not None, each write appends to that log. A log that grows too long is dropped.
    """

    def __init__(
        self, file: OpenFile, commit: Commit, guard: PageGuard, residue: Residue, map_size: int
    ) -> None:
        self.path, self._guard, self._residue = file.path, guard, residue
        self._page_size = commit.pages.size
        self.undo: UndoLog | None = None
        self._dirty_bytes = self._undo_bytes = 0
        if not file.is_at_path():  # LMDB would create a missing file.
            raise deleted_error(self.path)
        # On Apple's systems LMDB syncs with F_FULLFSYNC alone, and fails every commit if that is refused.
        self._file, self._lmdb_syncs = file, not file.refuses_full_sync()
        pins = Pins(commit.id, file.oldest_pin(commit.id))
        self.engine = open_engine(self.path, map_size, pins, sync=self._lmdb_syncs)
        if not file.is_at_path():  # It was replaced while LMDB was opening it.
            self.engine.close()
            raise deleted_error(self.path)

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
        """Store a value. With `last`, append it, and return False unless its key is the table's highest."""
        if last:
            self._guard.check_end(table)
        old = None if last else self.get(table, key)
        # LMDB might overwrite the longer value in place, and keep its surplus overflow pages.
        if old is not None and len(old) > len(value):
            self.delete(table, key)
            old = None
        self._track_write(table, key, old, len(value))
        capacity = self._page_size - PAGE_HEADER.size
        if NODE_HEADER.size + len(key) + len(value) > capacity // 2 - 2 and len(value) < capacity:
            # The value gets one overflow page, which LMDB may take from used memory without clearing it. So
            # the page is first filled with zeros, and the value is then written over them.
            return self.engine.put(table, key, bytes(capacity), last) and self.engine.put(table, key, value)
        return self.engine.put(table, key, value, last)

    def delete(self, table: bytes, key: bytes) -> None:
        self._guard.check(table, key, deleting=True)
        if (old := self.engine.get(table, key)) is not None:
            self._track_write(table, key, old, 0)
            self.engine.delete(table, key)

    def _track_write(self, table: bytes, key: bytes, old: memoryview | None, size: int) -> None:
        """Update the residue, the dirty size and the undo log, before `size` bytes replace `old`."""
        if old is not None:
            self._residue.discard(table, key)
        self._dirty_bytes += size + self._page_size
        self._residue.spilled |= self._dirty_bytes > MAX_DIRTY_BYTES
        if self.undo is not None:
            earlier = self._undo_bytes if self.undo else 0
            self._undo_bytes = earlier + len(old or b"") + len(key) + _UNDO_ITEM_BYTES
            self.undo.append((table, key, None if old is None else bytes(old)))
            if self._undo_bytes > _MAX_UNDO_BYTES:
                self.undo.clear()
                self.undo = None

    def commit(self) -> None:
        """Make the transaction durable."""
        self.engine.commit()
        if self._lmdb_syncs:
            return
        # The other pages go to the drive before the header page that refers to them.
        start = HEADER_PAGES * self._page_size
        start += -start % mmap.PAGESIZE
        with mmap.mmap(self._file.fileno(), 0) as mapped:
            if start < len(mapped):
                mapped.flush(start, len(mapped) - start)
        self._file.sync()

    def undo_to(self, length: int) -> None:
        """Revert the newest writes in the `undo` log, until it has this length."""
        log, self.undo = self.undo, None
        while log and len(log) > length:
            table, key, old = log.pop()
            if old is None:
                self.delete(table, key)
            else:
                self.put(table, key, old)
        self.undo = log

    def limit_memory(self, table: bytes) -> None:
        """Make LMDB spill its dirty pages to the file, if there are many. `table` is any existing table.

        LMDB has no call for that, so this attempts a huge put that is certain to fail. Before a put, LMDB
        spills two pages for each page that the value would need (`mdb_page_spill`). Only then does it refuse,
        without reading the value, to store it under the name of a table.
        """
        if self._dirty_bytes > MAX_DIRTY_BYTES:
            self._dirty_bytes = 0
            try:
                self.engine.put(None, table, bytes(_LMDB_MAX_DIRTY_RUNS // 2 * self._page_size))
            except Exception as error:
                # The zeros take no physical memory, but the address space may be limited.
                if lmdb_code(error) != INCOMPATIBLE and not isinstance(error, MemoryError):
                    raise
