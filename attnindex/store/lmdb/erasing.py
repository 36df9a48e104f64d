"""Keeping what was removed from an index out of its file.

LMDB leaves old content in three places, and each has its rule here:

- The unused parts of a page hold whatever was in memory. They are zeroed after each commit (and those
  after a large value before it, by `Connection.put`). No byte that a commit uses is written.
- A branch keeps a deleted key as a separator. The records under it are then stored again, in a commit of
  their own, which makes LMDB choose another.
- Free pages hold what they held. After a commit that removes or replaces something, they are zeroed, but for
  those that a reader still has pinned, which are then due.

So that no step has to look at the whole file, a note says how far this has got. It lies in the spare room of
the header page that the next commit will write. A file with no note for its last commit (it has format 1, or
a writer was killed) is checked and swept whole, once. A power cut can keep the note and yet leave pages of an
unfinished commit among the free ones, so the first removal after a file is opened looks at all of those.
"""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from attnindex.store.lmdb.commits import Commit, free_numbers
from attnindex.store.lmdb.locking import OpenFile
from attnindex.store.lmdb.pages import HEAD, NUMBER, OVERFLOW, OVERFLOW_HEAD, OVERFLOWS, Value
from attnindex.store.lmdb.structure import require_sound
from attnindex.store.lmdb.trees import BTree, PageCursor, child_bounds

_NOTE = struct.Struct("<QQQQ")  # The fields of `Note`, then a checksum.
_NOTE_OFFSET = 512
_BACKLOG_BYTES = 2**23  # Adds zero no free pages, unless they would leave more than this to the next removal.
_CHUNK = 2**20


class Note(NamedTuple):
    """As of `commit`, the pages freed by commits up to `clean` are zero, and those up to `due` should be."""

    commit: int
    clean: int
    due: int


class Schema(NamedTuple):
    """The tables whose discarded records are `erased`, and those whose `keys` are too."""

    erased: tuple[bytes, ...]
    keys: tuple[bytes, ...]


@dataclass
class Traces:
    """What a transaction leaves to erase.

    Attributes
    ----------
    private
        Whether it discarded a record that must not stay in the file.
    early
        Whether LMDB may have written pages that no commit uses.
    keys
        The tables and keys that may linger as separators.
    """

    schema: Schema
    private: bool = False
    early: bool = False
    keys: set[tuple[bytes, bytes]] = field(default_factory=set)

    def discard(self, table: bytes, key: bytes) -> None:
        self.private |= table in self.schema.erased
        if table in self.schema.keys:
            self.keys.add((table, key))


def under_stale_separators(
    commit: Commit, keys: Iterable[tuple[bytes, bytes]]
) -> dict[tuple[bytes, bytes], memoryview]:
    """Return the records under those separators before `keys` that are no longer keys themselves."""
    records = {}
    for table, key in keys:
        cursor = PageCursor(commit.tree(table))
        if cursor.enter_leaf(key) and (turns := [step for step in cursor.path if step[1]]):
            separator, stop = child_bounds(*turns[-1])
            if separator != cursor.leaf.keys[0] and (table, cursor.leaf.keys[0]) not in records:
                found = cursor.set_range(separator)
                while found and (stop is None or cursor.key() < stop):
                    records[table, cursor.key()] = cursor.value()
                    found = cursor.next()
    return records


def is_due(file: OpenFile, page_size: int) -> bool:
    """Tell whether something is waiting to be erased, or a write is under way."""
    notes = (
        file.read(page * page_size + _NOTE_OFFSET, _NOTE.size).ljust(_NOTE.size, b"\0") for page in (0, 1)
    )
    _, clean, due, _ = max(map(_NOTE.unpack, notes))
    return clean < due


class Eraser:
    """Erases traces in a file whose write lock is held, and whose last commit is `commit`."""

    def __init__(self, file: OpenFile, commit: Commit) -> None:
        self._file, self._commit, self._pages = file, commit, commit.pages
        self._changed = False
        self._place = (1 - commit.header.number) * commit.pages.size + _NOTE_OFFSET

    def write_note(self, note: Note, *, valid: bool = True) -> None:
        self._file.write(self._place, _NOTE.pack(*note, self._checksum(note) if valid else 0))

    def _checksum(self, note: Note) -> int:
        """It covers the commit's roots and free pages too, so damage to them brings on a full check."""
        return xxh3_64_intdigest(_NOTE.pack(*note, 0), self._commit.fingerprint)

    def unknown(self) -> Note:
        """Return the note that says that any free page may hold traces."""
        return Note(self._commit.id, 0, self._commit.id)

    def read_note(self, traces: Traces) -> Note:
        """Return the note for the commit. If it has none, check and sweep its pages, and add to `traces`."""
        *fields, checksum = _NOTE.unpack(self._file.read(self._place, _NOTE.size))
        if (note := Note(*fields)).commit == self._commit.id and checksum == self._checksum(note):
            return note
        require_sound(self._commit, self._file)
        self._file.sync()  # A killed writer's commit must be durable before the one before it is erased.
        commit = self._commit
        trees = [(b"", commit.free), (b"", BTree(self._pages, commit.header.tables))]
        for table, tree in trees + [(table, commit.tree(table)) for table in commit.tables]:
            for page in tree.walk():
                self._zero_middles([page.number])
                if page.is_leaf:
                    for item in page.items:
                        self._zero_after(Value(*item))
                    traces.discard(table, page.keys[0])
        self._sync()
        return self.unknown()

    def finish(self, note: Note) -> Note:
        """Zero the free pages that are due and not pinned. Return the note that may then be left."""
        commit = self._commit
        if note.clean < note.due:
            safe = self._file.oldest_pin(commit.id)
            for freed_by, numbers in commit.free_records(after=note.clean):
                if freed_by > safe:
                    break
                commit.check_free(numbers)
                self._zero_pages(numbers)
            if not note.clean:  # A write that was cut off may have gone past the last page.
                self._zero(commit.length, self._file.status().st_size)
            note = note._replace(clean=max(note.clean, safe))
        self._sync()
        return note

    def _sync(self) -> None:
        """Make the zeros durable, or a power cut could lose them and keep the note."""
        if self._changed:
            self._file.sync()
            self._changed = False

    def follow(self, before: Commit, note: Note, private: bool) -> tuple[Note, list[int]]:
        """Clean up after the commit, which followed `before` with its `note`. `private` is as in `Traces`.

        Returns what is left for `finish`, and the pages that the commit wrote.
        """
        commit, taken, last_taken = self._commit, [], 0
        # LMDB takes the oldest records of free pages, and puts back the pages that it did not need.
        for freed_by, numbers in before.free_records():
            if self._is_untouched(before, freed_by):
                break
            taken.append((freed_by, numbers))
            last_taken = freed_by
        left, cursor = [], PageCursor(commit.free)
        found = cursor.first()
        while found:
            if (freed_by := int.from_bytes(cursor.key())) <= last_taken or freed_by == commit.id:
                left.append(free_numbers(self._pages, cursor.value()))
                self._zero_after(cursor.place())
                found = cursor.next()
            else:
                found = cursor.set_range(commit.id.to_bytes(NUMBER.size))
        free = np.sort(np.concatenate([*left, [commit.header.last_page + 1]]))

        def are_free(numbers: np.ndarray) -> np.ndarray:
            return free[np.searchsorted(free, numbers)] == numbers

        grown = np.arange(before.header.last_page + 1, commit.header.last_page + 1)
        used = np.concatenate([*(numbers for _, numbers in taken), grown])
        written = np.sort(used[~are_free(used)]).tolist()

        self._zero_middles(written)
        clean, due = max(note.clean, last_taken), commit.id if private else note.due
        if last_taken > note.clean:  # What was put back is now listed under earlier commits, clean or not.
            dirty = np.concatenate([numbers for freed_by, numbers in taken if freed_by > note.clean])
            if due <= note.clean and len(free) * self._pages.size <= _BACKLOG_BYTES:
                clean = due = 0
            else:
                self._zero_pages(dirty[are_free(dirty)])
        return Note(commit.id, clean, due), written

    def _is_untouched(self, before: Commit, freed_by: int) -> bool:
        """Tell whether the commit kept a record of free pages as it was."""
        values = []
        for commit in (before, self._commit):
            cursor = PageCursor(commit.free)
            if not cursor.set_key(freed_by.to_bytes(NUMBER.size)):
                return False
            start, _, flags = cursor.place()
            values.append(
                start if flags == OVERFLOWS else free_numbers(commit.pages, cursor.value()).tobytes()
            )
        return values[0] == values[1]

    def _zero_middles(self, numbers: list[int]) -> None:
        """Zero the unused middle of each of these pages, which rise, but pass over runs of overflow pages."""
        end, size = 0, self._pages.size
        for number in numbers:
            if number >= end:
                # Reading through the map would bring all that a large commit wrote into this process.
                _, kind, lower, upper = HEAD.unpack(head := self._file.read(number * size, HEAD.size))
                if kind == OVERFLOW:
                    end = number + OVERFLOW_HEAD.unpack(head)[2]
                else:
                    self._zero(number * size + lower, number * size + upper)

    def _zero_after(self, value: Value) -> None:
        if value.flags == OVERFLOWS and (run := self._pages.recorded_run(value)):
            self._zero(value.start + value.size, run.stop * self._pages.size)

    def _zero_pages(self, numbers: np.ndarray) -> None:
        for _, run in groupby(enumerate(sorted(numbers.tolist())), lambda item: item[1] - item[0]):
            pages = [number for _, number in run]
            self._zero(pages[0] * self._pages.size, (pages[-1] + 1) * self._pages.size)

    def _zero(self, start: int, stop: int) -> None:
        """Zero part of the file. What is zero already is not written, which spares flash and holes."""
        for offset in range(start, stop, _CHUNK):
            data = self._file.read(offset, min(_CHUNK, stop - offset))
            if data != (zeros := bytes(len(data))):
                self._file.write(offset, zeros)
                self._changed = True
