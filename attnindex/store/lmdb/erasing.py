"""Keeping what was removed from an index out of its file.

LMDB leaves old content in three places, and each has its rule here:

- The unused parts of a page hold whatever was in memory. They are zeroed after each commit (and those
  after a large value before it, by `Level.put`).
- A branch keeps a deleted key as a separator. That is replaced by one made from a key that is still there.
- Free pages hold what they held. After a commit that removes or replaces something, they are zeroed, but for
  those that a reader still has pinned, which are then due.

So that no step has to look at the whole file, a note says how far this has got. It lies in the spare room of
the header page that the next commit will write. A file with no note for its last commit (it has format 1, or
a writer was killed) is checked and swept whole, once.
"""

import struct
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from attnindex.store.lmdb.commits import Commit, free_numbers
from attnindex.store.lmdb.locking import OpenFile
from attnindex.store.lmdb.pages import HEAD, NODE, OVERFLOW, OVERFLOW_HEAD, OVERFLOWS, Schema, Value
from attnindex.store.lmdb.structure import require_sound
from attnindex.store.lmdb.trees import BTree, PageCursor

_NOTE = struct.Struct("<QQQQ")  # The fields of `Note`, then a checksum.
_NOTE_OFFSET = 512
_BACKLOG_BYTES = 2**23  # Adds zero no free pages, unless they would leave more than this to the next removal.
_CHUNK = 2**20


class Note(NamedTuple):
    """As of `commit`, the pages freed by commits up to `clean` are zero, and those up to `due` should be."""

    commit: int
    clean: int
    due: int


def is_due(file: OpenFile, page_size: int) -> bool:
    """Tell whether something is waiting to be erased, or a write is under way."""
    notes = (
        file.read(page * page_size + _NOTE_OFFSET, _NOTE.size).ljust(_NOTE.size, b"\0") for page in (0, 1)
    )
    _, clean, due, _ = max(map(_NOTE.unpack, notes))
    return clean < due


class Eraser:
    """Erases traces in a file whose write lock is held, and whose last commit is `commit`."""

    def __init__(self, file: OpenFile, commit: Commit, schema: Schema) -> None:
        self._schema = schema
        self._file, self._commit, self._pages = file, commit, commit.pages
        self._changed = False
        self._place = (1 - commit.header.number) * commit.pages.size + _NOTE_OFFSET

    def write_note(self, note: Note) -> None:
        self._file.write(self._place, _NOTE.pack(*note, self._checksum(note)))

    def _checksum(self, note: Note) -> int:
        """It covers the commit's roots and free pages too, so damage to them brings on a full check."""
        return xxh3_64_intdigest(_NOTE.pack(*note, 0), self._commit.fingerprint)

    def unknown(self) -> Note:
        """Return the note that says that any free page may hold traces."""
        return Note(self._commit.id, 0, self._commit.id)

    def read_note(self) -> Note:
        """Return the note for the commit. If it has none, check and sweep its pages first."""
        *fields, checksum = _NOTE.unpack(self._file.read(self._place, _NOTE.size))
        if (note := Note(*fields)).commit == self._commit.id and checksum == self._checksum(note):
            return note
        require_sound(self._commit, self._file)
        self._file.sync()  # A killed writer's commit must be durable before the one before it is erased.
        commit = self._commit
        trees = [(b"", commit.free), (b"", BTree(self._pages, commit.header.tables))]
        for table, tree in trees + [(table, commit.tree(table)) for table in commit.tables]:
            for page in tree.walk():
                self._zero_middle(page.number)
                if page.is_leaf:
                    for item in page.items:
                        self._zero_after(Value(*item))
                    self._renew_separator(table, page.keys[0])
        return self.unknown()

    def finish(self, note: Note) -> None:
        """Zero the free pages that are due and not pinned, and leave the note."""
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
                with suppress(OSError):  # Windows does not shorten a file that is mapped.
                    self._file.resize(commit.length)
            if self._changed:
                self._file.sync()  # Or a power cut could keep the note, and lose the zeros.
            note = note._replace(clean=max(note.clean, safe))
        self.write_note(note)

    def follow(self, before: Commit, note: Note, deleted: Iterable[tuple[bytes, bytes]] | None) -> list[int]:
        """Clean up after the commit, which followed `before` with its `note`. Return the pages that it wrote.

        `deleted` lists the records that it deleted, or is None if it discarded no key, entry or preview.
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
                found = cursor.set_range(commit.id.to_bytes(8))
        free = np.sort(np.concatenate([*left, [commit.header.last_page + 1]]))

        def are_free(numbers: np.ndarray) -> np.ndarray:
            return free[np.searchsorted(free, numbers)] == numbers

        grown = np.arange(before.header.last_page + 1, commit.header.last_page + 1)
        used = np.concatenate([*(numbers for _, numbers in taken), grown])
        written = np.sort(used[~are_free(used)]).tolist()

        self._zero_middles(written)
        for table, key in deleted or ():
            self._renew_separator(table, key)
        clean, due = max(note.clean, last_taken), note.due if deleted is None else commit.id
        if last_taken > note.clean:  # What was put back is now listed under earlier commits, clean or not.
            dirty = np.concatenate([numbers for freed_by, numbers in taken if freed_by > note.clean])
            if due <= note.clean and len(free) * self._pages.size <= _BACKLOG_BYTES:
                clean = due = 0
            else:
                self._zero_pages(dirty[are_free(dirty)])
        self.finish(Note(commit.id, clean, due))
        return written

    def _is_untouched(self, before: Commit, freed_by: int) -> bool:
        """Tell whether the commit kept a record of free pages as it was."""
        values = []
        for commit in (before, self._commit):
            cursor = PageCursor(commit.free)
            if not cursor.set_key(freed_by.to_bytes(8)):
                return False
            start, _, flags = cursor.place()
            values.append(
                start if flags == OVERFLOWS else free_numbers(commit.pages, cursor.value()).tobytes()
            )
        return values[0] == values[1]

    def _zero_middles(self, written: list[int]) -> None:
        end = 0
        for number in written:
            if number >= end:
                _, kind, length = OVERFLOW_HEAD.unpack_from(self._pages.map, number * self._pages.size)
                if kind == OVERFLOW:
                    end = number + length
                else:
                    self._zero_middle(number)

    def _zero_middle(self, number: int) -> None:
        base = number * self._pages.size
        *_, lower, upper = HEAD.unpack_from(self._pages.map, base)
        if self._pages.map[base + lower : base + upper] != (zeros := bytes(upper - lower)):
            self._file.write(base + lower, zeros)
            self._changed = True

    def _zero_after(self, value: Value) -> None:
        if value.flags == OVERFLOWS and (run := self._pages.recorded_run(value)):
            self._zero(value.start + value.size, run.stop * self._pages.size)

    def _renew_separator(self, table: bytes, key: bytes) -> None:
        """Make the separator before the leaf of `key` the highest one of its length that fits there.

        It then reveals only the leaf's first key. The old and the new one lead readers the same way.
        """
        if table not in self._schema.keys:
            return
        cursor = PageCursor(self._commit.tree(table))
        if not cursor.enter_leaf(key):
            return
        for branch, position, _ in reversed(cursor.path):
            if position:
                first, length = cursor.leaf.keys[0], len(branch.keys[position])
                number = int.from_bytes(first[:length].ljust(length, b"\0")) - (len(first) < length)
                if (new := number.to_bytes(length)) > branch.keys[position]:
                    self._file.write(self._pages.node(branch.number, position) + NODE.size, new)
                return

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
