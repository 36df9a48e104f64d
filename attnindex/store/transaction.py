"""A write transaction that outlives the memory map it began in."""

import os
import pickle
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import IO, TypeVar

import lmdb

from attnindex.errors import StoreError
from attnindex.store.changes import Change, apply
from attnindex.store.copying import fit_length
from attnindex.store.lmdb.connection import Connection, Level
from attnindex.store.lmdb.erasing import Eraser, is_due
from attnindex.store.lmdb.failures import translated
from attnindex.store.lmdb.locking import OpenFile
from attnindex.store.reader import Reader, versions
from attnindex.store.snapshot import Snapshot
from attnindex.store.tables import FORMAT_STAMP, FORMAT_VERSION, SCHEMA, Meta, Table, Tables

Result = TypeVar("Result")

_JOURNAL_MEMORY = 2**25  # A longer journal moves to a nameless file beside the index.
_HEADROOM = 2**24  # With a quarter of the file's length, the room that a map has to grow into at first.


class Transaction:
    """Changes that become durable together. The caller holds the write lock of `file`.

    LMDB cannot grow its map under a transaction. So the changes are also kept in a private journal, and
    when the map is full they are played again into a larger one. The same undoes a change that failed
    half-way. Nested levels are LMDB's child transactions.
    """

    def __init__(self, file: OpenFile, reader: Reader) -> None:
        self._file, self._reader, self._path = file, reader, file.path
        self._end = 0
        self._starts = [0]  # Where each open level begins in the journal.
        self._levels: list[Level] = []  # Empty while the journal has yet to be played.
        self._connection: Connection | None = None
        self._opened_at: int | None = None  # The file's time when LMDB opened it, until it commits.
        self._version = next(versions)
        self._process = os.getpid()
        self.left_traces = False  # Of removed images, in pages that readers still have pinned.
        with translated(self._path, OSError):
            self._base = reader.locked(file)
            self._eraser = Eraser(file, self._base.commit, SCHEMA)
            self._note = self._eraser.read_note()
            self._base.guard.begin(self._base.commit, file)
            self._map_size = max(self._base.commit.length * 5 // 4 + _HEADROOM, file.status().st_size)
            self._eraser.write_note(self._eraser.unknown())  # For the next writer, should this one be killed.

    @cached_property
    def _journal(self) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(_JOURNAL_MEMORY, dir=str(Path(self._path).parent))

    def snapshot(self) -> Snapshot:
        return self._attempt(self._view)

    def apply(self, change: Change) -> list[str]:
        """Make all of `change`, or none of it."""

        def step() -> list[str]:
            keys = self._write(change)
            self._journal.seek(self._end)
            pickle.dump(change, self._journal, pickle.HIGHEST_PROTOCOL)
            self._end = self._journal.tell()
            return keys

        return self._attempt(step)

    def apply_and_commit(self, change: Change) -> list[str]:
        """Make the transaction's only change, which needs no journal."""

        def step() -> list[str]:
            keys = self._write(change)
            self._commit_level()
            return keys

        return self._attempt(step)

    @property
    def depth(self) -> int:
        return len(self._starts)

    def begin_level(self) -> None:
        def step() -> None:
            self._begin_level()
            self._starts.append(self._end)

        self._attempt(step)

    def commit(self, depth: int) -> None:
        """Commit the levels above `depth`: to their parent, or to the disk."""

        def step() -> None:
            self._version = next(versions)
            self._commit_level()
            self._starts.pop()

        while self.depth > depth:
            self._attempt(step)

    def roll_back(self, depth: int) -> None:
        """Undo the levels above `depth`."""
        self._version = next(versions)
        while self.depth > depth:
            self._end = self._starts.pop()
        while len(self._levels) > depth and self._connection and not self.inherited:
            self._connection.erases = True  # What was undone may linger in memory that later pages use.
            self._levels.pop().transaction.abort()

    def close(self) -> None:
        """End the transaction, and erase what it discarded."""
        if self.inherited:
            return
        connection = self._connection
        try:
            self._abandon()
            # The outcome stands whatever happens here. If no note is left, the next writer catches up.
            with suppress(OSError, StoreError):
                self._erase(connection.deleted if connection and connection.erases else None)
        finally:
            self._base.guard.end()
            if "_journal" in vars(self):
                with suppress(OSError):  # Closing flushes, which fails again on a full disk.
                    self._journal.close()

    def _erase(self, deleted: list[tuple[bytes, bytes]] | None) -> None:
        before = self._base.commit
        fit_length(self._file)
        view = self._reader.locked(self._file)
        last = view.commit
        if last.id == before.id:
            self._eraser.finish(self._note)
        else:
            self._base.guard.trust(Eraser(self._file, last, SCHEMA).follow(before, self._note, deleted))
        self._reader.adopt(view, self._file)
        self.left_traces = is_due(self._file, last.pages.size)

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child's copy, which must leave its parent's transaction alone."""
        return self._process != os.getpid()

    def _view(self) -> Snapshot:
        return Snapshot(Tables(self._levels[-1]), self._version, self._base.memory)

    def _write(self, change: Change) -> list[str]:
        self._version = next(versions)
        return apply(change, self._view())

    def _begin_level(self) -> None:
        assert self._connection
        self._levels.append(self._connection.begin(self._levels[-1] if self._levels else None))
        if len(self._levels) == 1 and self._base.format < FORMAT_VERSION:
            self._levels[0].put(Table.META, Meta.FORMAT, FORMAT_STAMP)

    def _commit_level(self) -> None:
        if len(self._levels) > 1:
            self._levels.pop().transaction.commit()
            return
        if not self._file.is_at_path():
            raise StoreError(f"{self._path}: the file was deleted or replaced during a transaction")
        self._notice_early_writes()
        self._levels.pop().transaction.commit()
        self._opened_at = None

    def _notice_early_writes(self) -> None:
        """LMDB writes pages before the commit if a transaction outgrows its memory."""
        if self._opened_at not in (None, self._file.status().st_mtime_ns):
            self._note = self._eraser.unknown()

    def _attempt(self, step: Callable[[], Result]) -> Result:
        if self.inherited:
            raise StoreError(f"{self._path}: a transaction cannot be carried into a forked process")
        with translated(self._path, OSError):
            while True:
                try:
                    if not self._levels:
                        self._play_journal()
                    return step()
                except lmdb.MapFullError:
                    self._abandon()
                    self._map_size += self._map_size - self._base.commit.length  # Twice the room.
                except BaseException as error:
                    # LMDB may have written pages, too quickly for the file's time to show it.
                    if isinstance(error, lmdb.Error):
                        self._note = self._eraser.unknown()
                    self._abandon()
                    raise

    def _play_journal(self) -> None:
        self._abandon()
        self._connection = Connection(self._file, self._base.commit, self._base.guard, SCHEMA, self._map_size)
        self._opened_at = self._file.status().st_mtime_ns
        self._version = next(versions)
        position = 0
        for end in [*self._starts[1:], self._end]:
            self._begin_level()
            while position < end:
                self._journal.seek(position)
                self._write(pickle.load(self._journal))
                position = self._journal.tell()

    def _abandon(self) -> None:
        while self._levels:
            self._levels.pop().transaction.abort()
        connection, self._connection = self._connection, None
        if connection:
            connection.close()
        self._notice_early_writes()
        self._opened_at = None
