"""A write transaction that outlives the memory map it began in."""

import os
import pickle
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, TypeVar

import lmdb

from attnindex.errors import StoreError
from attnindex.store.changes import Change, apply
from attnindex.store.connection import serials, translated
from attnindex.store.handle import Handle
from attnindex.store.snapshot import Snapshot
from attnindex.store.tables import Tables

Result = TypeVar("Result")

_JOURNAL_MEMORY = 2**25  # A longer journal moves to a nameless file beside the index.


class Transaction:
    """Changes that become durable together. The caller holds the file's lock.

    LMDB cannot grow its map under a transaction. So the changes are also kept in a private journal, and
    when the map is full they are played again into a larger one. The same undoes a change that failed
    half-way. Nested levels are LMDB's child transactions.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._end = 0
        self._starts = [0]  # Where each open level begins in the journal.
        self._levels: list[Tables] = []  # Empty while the journal has yet to be played.
        self._connected = ExitStack()
        self._map_size = 0
        self._version = next(serials)
        self._process = os.getpid()

    @cached_property
    def _journal(self) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(_JOURNAL_MEMORY, dir=str(Path(self._handle.path).parent))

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
            self._version = next(serials)
            self._commit_level()
            self._starts.pop()

        while self.depth > depth:
            self._attempt(step)

    def roll_back(self, depth: int) -> None:
        """Undo the levels above `depth`."""
        self._version = next(serials)
        while self.depth > depth:
            self._end = self._starts.pop()
        while len(self._levels) > depth and not self.inherited:
            self._levels.pop().transaction.abort()

    def close(self) -> None:
        if not self.inherited:
            self._abandon()
            if "_journal" in vars(self):
                with suppress(OSError):  # Closing flushes, which fails again on a full disk.
                    self._journal.close()

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child's copy, which must leave its parent's transaction alone."""
        return self._process != os.getpid()

    def _view(self) -> Snapshot:
        return Snapshot(self._levels[-1], self._version, self._connection.memory)

    def _write(self, change: Change) -> list[str]:
        self._version = next(serials)
        return apply(change, self._view())

    def _begin_level(self) -> None:
        self._levels.append(
            self._connection.begin(write=True, parent=self._levels[-1] if self._levels else None)
        )

    def _commit_level(self) -> None:
        if len(self._levels) == 1 and not self._connection.is_at_path():
            raise StoreError(f"{self._handle.path}: the file was deleted or replaced during a transaction")
        self._levels.pop().transaction.commit()
        if not self._levels:
            with suppress(OSError):  # The commit stands, whatever happens here.
                self._connection.after_commit()

    def _attempt(self, step: Callable[[], Result]) -> Result:
        if self.inherited:
            raise StoreError(f"{self._handle.path}: a transaction cannot be carried into a forked process")
        with translated(self._handle.path, OSError):
            while True:
                try:
                    if not self._levels:
                        self._play_journal()
                    return step()
                except (lmdb.MapFullError, lmdb.MapResizedError):
                    self._abandon()
                    self._map_size = 2 * self._connection.map_size
                except BaseException:
                    self._abandon()
                    raise

    def _play_journal(self) -> None:
        self._connect()
        self._version = next(serials)
        position = 0
        for end in [*self._starts[1:], self._end]:
            self._begin_level()
            while position < end:
                self._journal.seek(position)
                self._write(pickle.load(self._journal))
                position = self._journal.tell()

    def _connect(self) -> None:
        while True:
            connected = self._handle.connected(write=True, map_size=self._map_size)
            self._connection = self._connected.enter_context(connected)
            if self._connection.lock_file_agrees():
                # Pages that a dead process was reading would otherwise never be used again.
                self._connection.environment.reader_check()
                return
            self._handle.retire(self._connection)
            self._connected.close()

    def _abandon(self) -> None:
        while self._levels:
            self._levels.pop().transaction.abort()
        self._connected.close()
