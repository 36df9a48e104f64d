"""A write transaction with savepoints, which survives a resize of LMDB's memory map."""

import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

from attnindex.errors import StoreError
from attnindex.store.changes import Change, apply
from attnindex.store.copying import fit_length
from attnindex.store.lmdb.connection import Connection, UndoLog
from attnindex.store.lmdb.erasing import Eraser, Residue, is_erase_due, records_under_stale_separators
from attnindex.store.lmdb.failures import MAP_FULL, lmdb_code, translate_errors
from attnindex.store.lmdb.locking import OpenFile
from attnindex.store.postings import num_posted, segments_between
from attnindex.store.reader import Reader, snapshot_versions
from attnindex.store.segment_merges import drop_postings, write_segment
from attnindex.store.snapshot import Snapshot
from attnindex.store.tables import (
    ERASE_POLICY,
    FORMAT_STAMP,
    FORMAT_VERSION,
    TABLES,
    Meta,
    Table,
    Tables,
    id_key,
)

Result = TypeVar("Result")

_MAX_REDO_MEMORY_BYTES = 2**25  # A longer redo log moves from memory to an unnamed file beside the index.
# A new map has this much room to grow into, plus a quarter of the file's length. On Windows the file is as
# long as its map until the index is closed, so there the room is small.
_MAP_HEADROOM_BYTES = 2**18 if sys.platform == "win32" else 2**24


class _Savepoint(NamedTuple):
    """Where a nested block begins: its position in the redo log, and in the undo log that was being kept."""

    redo_start: int
    undo: UndoLog | None = None
    undo_start: int = 0


class Transaction:
    """Changes that become durable together. The caller holds the write lock of `file`.

    LMDB cannot grow its map during a transaction. So the changes are also kept in a private redo log, and
    when the map is full they are replayed into a larger one. A replay also undoes a change that failed
    halfway, and a nested block that is too large for the undo log.

    Attributes
    ----------
    residue
        What the transaction has to erase.
    erase_pending
        Whether, once it is closed, some of that remains in pages that readers have pinned.
    """

    def __init__(self, file: OpenFile, reader: Reader) -> None:
        self._file, self._reader, self._path = file, reader, file.path
        self._redo_end = 0
        # The ids of removed images. A rollback may have restored some of them.
        self._removed: set[int] = set()
        self._savepoints = [_Savepoint(0)]
        self._connection: Connection | None = None  # This is None until the redo log has been replayed.
        self._version = next(snapshot_versions)
        self._process = os.getpid()
        self.residue = Residue(ERASE_POLICY)
        self.erase_pending = False
        with translate_errors(self._path, OSError):
            self._base = reader.locked(file)
            self._guard, self._eraser = self._base.guard, Eraser(file, self._base.commit)
            self._checkpoint = self._eraser.read_checkpoint(self.residue)
            self._guard.begin(self._base.commit, file)
            self._map_size = max(
                self._base.commit.length * 5 // 4 + _MAP_HEADROOM_BYTES, file.status().st_size
            )
            # Mark all free pages as due, in case this writer is killed. If a sweep has just found keys to
            # erase, the checkpoint is left invalid, so that the next writer sweeps for them again.
            self._eraser.write_checkpoint(self._eraser.all_due(), valid=not self.residue.keys)

    @cached_property
    def _redo_log(self) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(_MAX_REDO_MEMORY_BYTES, dir=str(Path(self._path).parent))

    def snapshot(self) -> Snapshot:
        return self._attempt(self._snapshot_of)

    def apply(self, change: Change) -> list[str]:
        """Apply a change atomically, and return the keys that it affected."""

        def step(connection: Connection) -> list[str]:
            keys = self._write(connection, change)
            self._redo_log.seek(self._redo_end)
            pickle.dump(change, self._redo_log, pickle.HIGHEST_PROTOCOL)
            self._redo_end = self._redo_log.tell()
            return keys

        return self._attempt(step)

    @property
    def depth(self) -> int:
        return len(self._savepoints)

    def begin_savepoint(self) -> None:
        def step(connection: Connection) -> None:
            if connection.undo is None:
                connection.undo = []
            self._savepoints.append(
                _Savepoint(redo_start=self._redo_end, undo=connection.undo, undo_start=len(connection.undo))
            )

        self._attempt(step)

    def commit(self, depth: int) -> None:
        """Release the savepoints from `depth` on. At depth 0, commit to the disk."""
        if not depth:
            self._attempt(self._commit)
        self._drop_savepoints(depth)

    def roll_back(self, depth: int) -> None:
        """Undo everything since the savepoint at `depth`."""
        if self.inherited or self.depth <= depth:
            return
        savepoint, connection, undone = self._savepoints[depth], self._connection, False
        try:
            self._redo_end, self._version = savepoint.redo_start, next(snapshot_versions)
            if connection and savepoint.undo is not None and savepoint.undo is connection.undo:
                # If the undo fails, as on a full map, the redo log is replayed.
                with suppress(StoreError), translate_errors(self._path):
                    connection.undo_to(savepoint.undo_start)
                    undone = True
        finally:
            self._drop_savepoints(depth)
            if not undone:
                self._abort()

    def _drop_savepoints(self, depth: int) -> None:
        del self._savepoints[depth:]
        if depth == 1 and self._connection:
            self._connection.undo = None

    def close(self) -> bool:
        """End the transaction, and erase what it and earlier ones discarded. Return False if erasing failed.

        A commit stands whatever happens here. If no checkpoint is written, the next writer does the erasing.
        """
        if self.inherited:
            return True
        try:
            self._savepoints, self._redo_end, self._removed = [], 0, set()
            with suppress(StoreError), translate_errors(self._path, OSError):
                self._erase()
                while records := records_under_stale_separators(self._base.commit, self.residue.keys):
                    self._guard.begin(self._base.commit, self._file)
                    self._attempt(partial(self._reinsert, records))
                    self._erase()
                self._eraser.write_checkpoint(self._checkpoint)
                self._reader.adopt(self._base, self._file)
                self.erase_pending = is_erase_due(self._file, self._base.commit.pages.size)
                return True
            return False
        finally:
            self._guard.end()
            if "_redo_log" in vars(self):
                with suppress(OSError):  # Closing flushes the log, which fails again on a full disk.
                    self._redo_log.close()

    def _erase(self) -> None:
        """Close LMDB, zero what it left behind, and take any commit that it made as the new base."""
        self._abort()
        fit_length(self._file)
        before, self._base = self._base.commit, self._reader.locked(self._file)
        if self._base.commit.id != before.id:
            self._eraser = Eraser(self._file, self._base.commit)
            self._checkpoint, written = self._eraser.clean_up_commit(
                before, self._checkpoint, self.residue.sensitive
            )
            self._guard.trust(written)
        first_removal = self.residue.sensitive and self._reader.swept != self._base.identity
        checkpoint = self._eraser.all_due() if first_removal or self.residue.spilled else self._checkpoint
        self._checkpoint = self._eraser.erase_due_pages(checkpoint)
        if first_removal:
            self._reader.swept = self._base.identity

    def _reinsert(self, records: dict[tuple[bytes, bytes], memoryview], connection: Connection) -> None:
        """Delete and reinsert records in a commit, so that LMDB drops the stale separator above them."""
        self.residue.sensitive = True
        for table, key in records:
            connection.delete(table, key)
        for (table, key), value in records.items():
            connection.put(table, key, bytes(value))
        self._commit(connection)

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child's copy, which must not touch its parent's transaction."""
        return self._process != os.getpid()

    def _snapshot_of(self, connection: Connection) -> Snapshot:
        return Snapshot(Tables(connection), self._version, self._base.caches)

    def _write(self, connection: Connection, change: Change) -> list[str]:
        self._version = next(snapshot_versions)
        connection.limit_memory(Table.META)
        return apply(change, self._snapshot_of(connection), self._removed)

    def _commit(self, connection: Connection) -> None:
        if not self._file.is_at_path():
            raise StoreError(f"{self._path}: the file was deleted or replaced during a transaction")
        removed = [each for each in self._removed if connection.get(Table.ENTRIES, id_key(each)) is None]
        drop_postings(Tables(connection), Tables(self._base.commit), removed)
        connection.commit()

    def _attempt(self, step: Callable[[Connection], Result]) -> Result:
        """Run `step` in LMDB. If the map is full, enlarge it, replay the redo log, and try again."""
        if self.inherited:
            raise StoreError(f"{self._path}: a transaction cannot be carried into a forked process")
        with translate_errors(self._path, OSError):
            while True:
                try:
                    return step(self._connection or self._replay())
                except BaseException as error:
                    self._abort()
                    if (code := lmdb_code(error)) != MAP_FULL:
                        self.residue.spilled |= code is not None  # A commit may have failed halfway.
                        raise
                    self._map_size += max(self._map_size - self._base.commit.length, _MAP_HEADROOM_BYTES)

    def _replay(self) -> Connection:
        """Begin a new LMDB transaction, and apply all changes in the redo log to it."""
        self._version = next(snapshot_versions)
        connection = self._connection = Connection(
            self._file, self._base.commit, self._guard, self.residue, self._map_size
        )
        # A commit that only erases does not upgrade the format.
        if self._savepoints and self._base.format < FORMAT_VERSION:
            self._upgrade(connection)
        position = 0
        while position < self._redo_end:
            self._redo_log.seek(position)
            self._write(connection, pickle.load(self._redo_log))
            position = self._redo_log.tell()
        return connection

    def _upgrade(self, connection: Connection) -> None:
        """Upgrade an older format, whose postings are replaced. They may include those of removed images."""
        connection.put(Table.META, Meta.FORMAT, FORMAT_STAMP)
        for table in TABLES:
            connection.size(table)  # This creates the table.
        self.residue.sensitive = True
        snapshot = self._snapshot_of(connection)
        for key in list(connection.cursor(Table.POSTINGS).walk()):
            connection.delete(Table.POSTINGS, key)
        posted = num_posted(snapshot.header.next_id) if snapshot.header.with_keypoints else 0
        for segment in segments_between(0, posted):
            write_segment(snapshot.tables, segment)
            connection.limit_memory(Table.META)

    def _abort(self) -> None:
        """Abort the LMDB transaction. The next step replays the redo log into a new one."""
        connection, self._connection = self._connection, None
        if connection:
            connection.engine.close()
