"""A write transaction that outlives the memory map it began in."""

import os
import pickle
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
from attnindex.store.lmdb.erasing import Eraser, Traces, is_due, under_stale_separators
from attnindex.store.lmdb.failures import MAP_FULL, lmdb_code, translated
from attnindex.store.lmdb.locking import OpenFile
from attnindex.store.postings import drop_postings
from attnindex.store.reader import Reader, versions
from attnindex.store.snapshot import Snapshot
from attnindex.store.tables import FORMAT_STAMP, FORMAT_VERSION, SCHEMA, TABLES, Meta, Table, Tables, id_key

Result = TypeVar("Result")

_JOURNAL_MEMORY = 2**25  # A longer journal moves to a nameless file beside the index.
_HEADROOM = 2**24  # With a quarter of the file's length, the room that a map has to grow into at first.


class _Level(NamedTuple):
    """Where a block begins: in the journal, and in the undo log that was being kept."""

    start: int
    undo: UndoLog | None = None
    undo_start: int = 0


class Transaction:
    """Changes that become durable together. The caller holds the write lock of `file`.

    LMDB cannot grow its map under a transaction. So the changes are also kept in a private journal, and
    when the map is full they are played again into a larger one. The same undoes a change that failed
    half-way, and a nested block that is too large for the undo log.

    Attributes
    ----------
    traces
        What it has to erase.
    left_traces
        Whether, once closed, it left some in pages that readers have pinned.
    """

    def __init__(self, file: OpenFile, reader: Reader) -> None:
        self._file, self._reader, self._path = file, reader, file.path
        self._end = 0
        self._removed: set[int] = set()  # Ids of images, some of which an undo may have brought back.
        self._levels = [_Level(0)]
        self._connection: Connection | None = None  # None while the journal has yet to be played.
        self._version = next(versions)
        self._process = os.getpid()
        self.traces, self.left_traces = Traces(SCHEMA), False
        with translated(self._path, OSError):
            self._base = reader.locked(file)
            self._guard, self._eraser = self._base.guard, Eraser(file, self._base.commit)
            self._note = self._eraser.read_note(self.traces)
            self._guard.begin(self._base.commit, file)
            self._map_size = max(self._base.commit.length * 5 // 4 + _HEADROOM, file.status().st_size)
            # In case this writer is killed. The keys that a sweep found must then be found again.
            self._eraser.write_note(self._eraser.unknown(), valid=not self.traces.keys)

    @cached_property
    def _journal(self) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(_JOURNAL_MEMORY, dir=str(Path(self._path).parent))

    def snapshot(self) -> Snapshot:
        return self._attempt(self._view)

    def apply(self, change: Change) -> list[str]:
        """Make all of `change`, or none of it."""

        def step(connection: Connection) -> list[str]:
            keys = self._write(connection, change)
            self._journal.seek(self._end)
            pickle.dump(change, self._journal, pickle.HIGHEST_PROTOCOL)
            self._end = self._journal.tell()
            return keys

        return self._attempt(step)

    @property
    def depth(self) -> int:
        return len(self._levels)

    def begin_level(self) -> None:
        def step(connection: Connection) -> None:
            if connection.undo is None:
                connection.undo = []
            self._levels.append(_Level(self._end, connection.undo, len(connection.undo)))

        self._attempt(step)

    def commit(self, depth: int) -> None:
        """Commit the levels above `depth`: to their parent, or to the disk."""
        if not depth:
            self._attempt(self._commit)
        self._leave(depth)

    def roll_back(self, depth: int) -> None:
        """Undo the levels above `depth`."""
        if self.inherited or self.depth <= depth:
            return
        level, connection, undone = self._levels[depth], self._connection, False
        try:
            self._end, self._version = level.start, next(versions)
            if connection and level.undo is not None and level.undo is connection.undo:
                with suppress(StoreError), translated(self._path):  # Such as a full map.
                    connection.undo_to(level.undo_start)
                    undone = True
        finally:
            self._leave(depth)
            if not undone:
                self._abandon()

    def _leave(self, depth: int) -> None:
        del self._levels[depth:]
        if depth == 1 and self._connection:
            self._connection.undo = None

    def close(self) -> bool:
        """End the transaction, and erase what it and earlier ones discarded. Return False if that failed.

        The outcome stands whatever happens here. If no note is left, the next writer catches up.
        """
        if self.inherited:
            return True
        try:
            self._levels, self._end, self._removed = [], 0, set()
            with suppress(StoreError), translated(self._path, OSError):
                self._erase()
                while records := under_stale_separators(self._base.commit, self.traces.keys):
                    self._guard.begin(self._base.commit, self._file)
                    self._attempt(partial(self._store_again, records))
                    self._erase()
                self._eraser.write_note(self._note)
                self._reader.adopt(self._base, self._file)
                self.left_traces = is_due(self._file, self._base.commit.pages.size)
                return True
            return False
        finally:
            self._guard.end()
            if "_journal" in vars(self):
                with suppress(OSError):  # Closing flushes, which fails again on a full disk.
                    self._journal.close()

    def _erase(self) -> None:
        """Let go of LMDB, zero what it left, and take the commit that it may have made as the base."""
        self._abandon()
        fit_length(self._file)
        before, self._base = self._base.commit, self._reader.locked(self._file)
        if self._base.commit.id != before.id:
            self._eraser = Eraser(self._file, self._base.commit)
            self._note, written = self._eraser.follow(before, self._note, self.traces.private)
            self._guard.trust(written)
        first_removal = self.traces.private and self._reader.swept != self._base.identity
        note = self._eraser.unknown() if first_removal or self.traces.early else self._note
        self._note = self._eraser.finish(note)
        if first_removal:
            self._reader.swept = self._base.identity

    def _store_again(self, records: dict[tuple[bytes, bytes], memoryview], connection: Connection) -> None:
        """Commit records anew, so that LMDB drops the separator above them."""
        self.traces.private = True
        for table, key in records:
            connection.delete(table, key)
        for (table, key), value in records.items():
            connection.put(table, key, bytes(value))
        self._commit(connection)

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child's copy, which must leave its parent's transaction alone."""
        return self._process != os.getpid()

    def _view(self, connection: Connection) -> Snapshot:
        return Snapshot(Tables(connection), self._version, self._base.memory)

    def _write(self, connection: Connection, change: Change) -> list[str]:
        self._version = next(versions)
        connection.limit_memory(Table.META)
        return apply(change, self._view(connection), self._removed)

    def _commit(self, connection: Connection) -> None:
        if not self._file.is_at_path():
            raise StoreError(f"{self._path}: the file was deleted or replaced during a transaction")
        gone = [number for number in self._removed if connection.get(Table.ENTRIES, id_key(number)) is None]
        drop_postings(Tables(connection), gone)
        connection.engine.commit()

    def _attempt(self, step: Callable[[Connection], Result]) -> Result:
        if self.inherited:
            raise StoreError(f"{self._path}: a transaction cannot be carried into a forked process")
        with translated(self._path, OSError):
            while True:
                try:
                    return step(self._connection or self._play_journal())
                except BaseException as error:
                    self._abandon()
                    if (code := lmdb_code(error)) != MAP_FULL:
                        self.traces.early |= code is not None  # A commit may have failed half-way.
                        raise
                    self._map_size += max(self._map_size - self._base.commit.length, _HEADROOM)

    def _play_journal(self) -> Connection:
        base, self._version = self._base, next(versions)
        connection = self._connection = Connection(
            self._file, base.commit, self._guard, self.traces, self._map_size
        )
        if self._levels and base.format < FORMAT_VERSION:  # Erasing alone leaves the format as it is.
            self._upgrade(connection)
        position = 0
        while position < self._end:
            self._journal.seek(position)
            self._write(connection, pickle.load(self._journal))
            position = self._journal.tell()
        return connection

    def _upgrade(self, connection: Connection) -> None:
        connection.put(Table.META, Meta.FORMAT, FORMAT_STAMP)
        for table in TABLES:
            connection.size(table)  # Creates it.
        snapshot, self.traces.private = self._view(connection), True
        self._removed |= set(range(1, snapshot.header.next_id)).difference(snapshot.stored_ids())

    def _abandon(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.engine.close()
