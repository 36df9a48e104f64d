"""Secure deletion: making sure that what was removed from an index does not stay in its file.

LMDB leaves old content in three places, and each is handled in its own way:

- The unused parts of a page hold whatever was in memory. They are zeroed after each commit. (The bytes after
  a large value are zeroed before it, by `Connection.put`.) No byte that a commit uses is ever written.
- A branch may keep a deleted key as a separator. The records under that separator are then stored again, in a
  commit of their own, which makes LMDB choose another separator.
- Free pages keep their old content. They are zeroed after a commit that removes or replaces something. Those
  that a reader still has pinned are "due", and are zeroed once the reader is done.

A checkpoint records how far erasing has got, so that no step has to scan the whole file. It is stored in the
unused space of the header page that the next commit will write. A file with no checkpoint for its last commit
(it has format 1, or a writer was killed) is validated and swept in full, once. A power cut can keep the
checkpoint and yet leave pages of an unfinished commit among the free pages, so the first removal after a file
is opened sweeps all free pages.
"""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, groupby, takewhile
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from attnindex.store.lmdb.commits import Commit, decode_free_record
from attnindex.store.lmdb.locking import OpenFile
from attnindex.store.lmdb.pages import (
    OVERFLOW_HEADER,
    OVERFLOW_NODE,
    OVERFLOW_PAGE,
    PAGE_HEADER,
    U64,
    ValueRef,
)
from attnindex.store.lmdb.structure import require_intact
from attnindex.store.lmdb.trees import BTree, PageCursor, child_bounds

_CHECKPOINT = struct.Struct("<QQQQ")  # The fields of `EraseCheckpoint`, then a checksum.
_CHECKPOINT_OFFSET = 512  # The checkpoint's place in a header page, past the fields that LMDB uses.
# An add zeroes no free pages, unless it would leave more than this for the next removal to sweep.
_MAX_BACKLOG_BYTES = 2**23
_CHUNK_BYTES = 2**20  # The file is read and zeroed in pieces of this size, to bound the memory used.


class EraseCheckpoint(NamedTuple):
    """How far erasing had got as of `commit`.

    The pages freed by the commits up to `clean` are zero. Those freed by the commits up to `due` should be.
    """

    commit: int
    clean: int
    due: int


class ErasePolicy(NamedTuple):
    """The tables whose discarded values must be erased, and those whose discarded keys must be."""

    sensitive_values: tuple[bytes, ...]
    sensitive_keys: tuple[bytes, ...]


@dataclass
class Residue:
    """What a transaction leaves behind to be erased.

    Attributes
    ----------
    sensitive
        Whether it discarded a record that must not stay in the file.
    spilled
        Whether LMDB may have written pages that no commit uses.
    keys
        The discarded keys, with their tables, that may remain in branches as separators.
    """

    policy: ErasePolicy
    sensitive: bool = False
    spilled: bool = False
    keys: set[tuple[bytes, bytes]] = field(default_factory=set)

    def discard(self, table: bytes, key: bytes) -> None:
        self.sensitive |= table in self.policy.sensitive_values
        if table in self.policy.sensitive_keys:
            self.keys.add((table, key))


def records_under_stale_separators(
    commit: Commit, keys: Iterable[tuple[bytes, bytes]]
) -> dict[tuple[bytes, bytes], memoryview]:
    """Return the records under each separator that precedes one of `keys` and is itself a deleted key."""
    records: dict[tuple[bytes, bytes], memoryview] = {}
    for table, key in keys:
        cursor = PageCursor(commit.tree(table))
        # The leaf's separator is in the lowest branch at which the path does not take the first child.
        if cursor.enter_leaf(key) and (steps := [step for step in cursor.path if step[1]]):
            separator, stop = child_bounds(*steps[-1])
            if separator != cursor.leaf.keys[0] and (table, cursor.leaf.keys[0]) not in records:
                records |= {(table, each): cursor.value() for each in cursor.walk(separator, stop)}
    return records


def is_erase_due(file: OpenFile, page_size: int) -> bool:
    """Return whether some pages are waiting to be erased, or a write is in progress."""
    checkpoints = (
        file.read(page * page_size + _CHECKPOINT_OFFSET, _CHECKPOINT.size).ljust(_CHECKPOINT.size, b"\0")
        for page in (0, 1)
    )
    _, clean, due, _ = max(map(_CHECKPOINT.unpack, checkpoints))
    return clean < due


class Eraser:
    """Zeroes discarded content in a file whose write lock is held, and whose last commit is `commit`."""

    def __init__(self, file: OpenFile, commit: Commit) -> None:
        self._file, self._commit, self._pages = file, commit, commit.pages
        self._needs_sync = False
        self._checkpoint_offset = (1 - commit.header.number) * commit.pages.size + _CHECKPOINT_OFFSET

    def write_checkpoint(self, checkpoint: EraseCheckpoint, *, valid: bool = True) -> None:
        self._file.write(
            self._checkpoint_offset, _CHECKPOINT.pack(*checkpoint, self._checksum(checkpoint) if valid else 0)
        )

    def _checksum(self, checkpoint: EraseCheckpoint) -> int:
        """Hash the commit's roots and free list too, so that damage to them triggers a full validation."""
        return xxh3_64_intdigest(_CHECKPOINT.pack(*checkpoint, 0), self._commit.fingerprint)

    def all_due(self) -> EraseCheckpoint:
        """Return a checkpoint that says that any free page may hold discarded content."""
        return EraseCheckpoint(commit=self._commit.id, clean=0, due=self._commit.id)

    def read_checkpoint(self, residue: Residue) -> EraseCheckpoint:
        """Return the commit's checkpoint. If there is none, validate and sweep, and add to `residue`."""
        *fields, checksum = _CHECKPOINT.unpack(self._file.read(self._checkpoint_offset, _CHECKPOINT.size))
        checkpoint = EraseCheckpoint(*fields)
        if checkpoint.commit == self._commit.id and checksum == self._checksum(checkpoint):
            return checkpoint
        require_intact(self._commit, self._file)
        self._file.sync()  # A killed writer's commit must be durable before the previous commit is erased.
        trees = [(b"", self._commit.free), (b"", BTree(self._pages, self._commit.header.tables))]
        for table, tree in trees + [(table, self._commit.tree(table)) for table in self._commit.tables]:
            for page in tree.walk():
                self._zero_gaps([page.number])
                if page.is_leaf:
                    for item in page.items:
                        self._zero_after(ValueRef(*item))
                    residue.discard(table, page.keys[0])  # Any leaf's separator may be a deleted key.
        self._sync()
        return self.all_due()

    def erase_due_pages(self, checkpoint: EraseCheckpoint) -> EraseCheckpoint:
        """Zero the free pages that are due and not pinned. Return the checkpoint that then holds."""
        commit = self._commit
        if checkpoint.clean < checkpoint.due:
            oldest_pin = self._file.oldest_pin(commit.id)
            for freed_by, numbers in commit.free_records(after=checkpoint.clean):
                if freed_by > oldest_pin:
                    break
                commit.check_free(numbers)
                self._zero_pages(numbers)
            if not checkpoint.clean:  # An interrupted write may have left data beyond the last page.
                self._zero(commit.length, self._file.status().st_size)
            checkpoint = checkpoint._replace(clean=max(checkpoint.clean, oldest_pin))
        self._sync()
        return checkpoint

    def _sync(self) -> None:
        """Make the zeros durable. Otherwise a power cut could lose them and keep the checkpoint."""
        if self._needs_sync:
            self._file.sync()
            self._needs_sync = False

    def clean_up_commit(
        self, before: Commit, checkpoint: EraseCheckpoint, sensitive: bool
    ) -> tuple[EraseCheckpoint, list[int]]:
        """Zero the unused parts of the pages that the commit wrote, and bring the checkpoint up to date.

        `before` is the previous commit, and `checkpoint` is that commit's. `sensitive` is as in `Residue`.
        Returns the checkpoint to pass to `erase_due_pages`, and the pages that the commit wrote.
        """
        commit = self._commit
        # LMDB takes the oldest records from the free list, and puts back the pages that it did not need.
        taken = list(
            takewhile(lambda record: not self._is_untouched(before, record[0]), before.free_records())
        )
        last_taken = taken[-1][0] if taken else 0
        # The commit wrote the records that it put back, and one for the pages that it freed itself.
        still_free, cursor = [], PageCursor(commit.free)
        put_back = cursor.walk(stop=(last_taken + 1).to_bytes(U64.size))
        for _ in chain(put_back, cursor.walk(commit.id.to_bytes(U64.size))):
            still_free.append(decode_free_record(self._pages, cursor.value()))
            self._zero_after(cursor.value_ref())
        free = np.sort(np.concatenate([*still_free, [commit.header.last_page + 1]]))

        def are_free(numbers: np.ndarray) -> np.ndarray:
            return free[np.searchsorted(free, numbers)] == numbers

        grown = np.arange(before.header.last_page + 1, commit.header.last_page + 1)
        used = np.concatenate([*(numbers for _, numbers in taken), grown])
        written = np.sort(used[~are_free(used)]).tolist()

        self._zero_gaps(written)
        clean, due = max(checkpoint.clean, last_taken), commit.id if sensitive else checkpoint.due
        # The pages that were put back are now listed under earlier commits, whether or not they are zero.
        if last_taken > checkpoint.clean:
            dirty = np.concatenate([numbers for freed_by, numbers in taken if freed_by > checkpoint.clean])
            if due <= checkpoint.clean and len(free) * self._pages.size <= _MAX_BACKLOG_BYTES:
                clean = due = 0
            else:
                self._zero_pages(dirty[are_free(dirty)])
        return EraseCheckpoint(commit.id, clean, due), written

    def _is_untouched(self, before: Commit, freed_by: int) -> bool:
        """Return whether the commit left a record of the free list as it was in `before`."""
        values = []
        for commit in (before, self._commit):
            cursor = PageCursor(commit.free)
            if not cursor.set_key(freed_by.to_bytes(U64.size)):
                return False
            start, _, flags = cursor.value_ref()
            values.append(
                start
                if flags == OVERFLOW_NODE
                else decode_free_record(commit.pages, cursor.value()).tobytes()
            )
        return values[0] == values[1]

    def _zero_gaps(self, numbers: list[int]) -> None:
        """Zero the unused gap in each of these pages, given in ascending order. Skip overflow runs."""
        end, size = 0, self._pages.size
        for number in numbers:
            if number >= end:
                # Reading through the map would make every page of a large commit resident in this process.
                header = self._file.read(number * size, PAGE_HEADER.size)
                _, kind, lower, upper = PAGE_HEADER.unpack(header)
                if kind == OVERFLOW_PAGE:
                    end = number + OVERFLOW_HEADER.unpack(header)[2]
                else:
                    self._zero(number * size + lower, number * size + upper)

    def _zero_after(self, value: ValueRef) -> None:
        """Zero the rest of a value's overflow run, if it has one."""
        if value.flags == OVERFLOW_NODE and (run := self._pages.recorded_run(value)):
            self._zero(value.start + value.size, run.stop * self._pages.size)

    def _zero_pages(self, numbers: np.ndarray) -> None:
        """Zero whole pages, a run of consecutive ones at a time."""
        for _, run in groupby(enumerate(sorted(numbers.tolist())), lambda item: item[1] - item[0]):
            pages = [number for _, number in run]
            self._zero(pages[0] * self._pages.size, (pages[-1] + 1) * self._pages.size)

    def _zero(self, start: int, stop: int) -> None:
        """Zero a range of bytes. Existing zeros are not rewritten, which spares flash and keeps holes."""
        for offset in range(start, stop, _CHUNK_BYTES):
            data = self._file.read(offset, min(_CHUNK_BYTES, stop - offset))
            if data != (zeros := bytes(len(data))):
                self._file.write(offset, zeros)
                self._needs_sync = True
