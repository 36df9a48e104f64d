"""One commit of an index file: its tables and its free pages, read straight from the mapped file."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice

import numpy as np
from xxhash import xxh3_64_intdigest

from attnindex.errors import DamagedIndexError
from attnindex.store.lmdb.pages import (
    HEADER_PAGES,
    IS_TABLE,
    NUMBER,
    TREE,
    HeaderPage,
    Pages,
    Tree,
    damaged,
    foreign,
)
from attnindex.store.lmdb.trees import BTree, PageCursor

# Outdated copies of pages lie among those that were freed last, so only that many are looked at.
_RECENT_RECORDS, _RECENT_PAGES = 4, 1024


def freed_last(pages: Pages, header: HeaderPage) -> int | None:
    """Return the id of the last commit that freed pages, by the tree of free pages; None if it is empty."""
    cursor = PageCursor(BTree(pages, header.free))
    return int.from_bytes(cursor.key()) if cursor.last() else None


def free_numbers(pages: Pages, record: memoryview) -> np.ndarray:
    """Decode a record of the tree of free pages: a count, then page numbers, falling."""
    count = int.from_bytes(record[: NUMBER.size], "little")
    if len(record) < (count + 1) * NUMBER.size:
        raise damaged(pages.path, "the list of free pages cannot be read")
    return np.frombuffer(record, "<i8", count, NUMBER.size)


def read_tables(pages: Pages, header: HeaderPage) -> dict[bytes, Tree]:
    return {
        name: Tree(*TREE.unpack_from(pages.map, start))
        for page in BTree(pages, header.tables).walk()
        if page.is_leaf
        for name, (start, size, flags) in zip(page.keys, page.items, strict=True)
        if (size, flags) == (TREE.size, IS_TABLE)
    }


class Commit:
    """The last commit of a file. It can be read for as long as it is pinned, or writers are kept out."""

    def __init__(self, pages: Pages, header: HeaderPage, previous: HeaderPage) -> None:
        self.path, self.pages, self.header, self.id = pages.path, pages, header, header.commit
        self.length = (header.last_page + 1) * pages.size
        self.free = BTree(pages, header.free)
        self._refuse_if_cut()
        self.tables = read_tables(pages, header)
        self._check_headers(previous)
        self._recent = np.concatenate([np.empty(0, np.int64), *self._recent_records()])
        self.recently_freed = set(self._recent.tolist())
        if header.tables.root in self.recently_freed:
            raise damaged(self.path, "its header page leads to an outdated list of tables")
        self._trees: dict[bytes, BTree] = {}

    def tree(self, table: bytes) -> BTree:
        """Return a table's tree. A table that the file's format lacks is empty."""
        if table not in self._trees:
            self._trees[table] = BTree(self.pages, self.tables.get(table, Tree()), self.recently_freed)
        return self._trees[table]

    def get(self, table: bytes, key: bytes) -> memoryview | None:
        return self.tree(table).get(key)

    def cursor(self, table: bytes) -> PageCursor:
        return PageCursor(self.tree(table))

    def size(self, table: bytes) -> int:
        return self.tree(table).tree.entries

    def free_records(self, after: int = 0) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the id of each commit after this one that freed pages, and those that are still free."""
        cursor = PageCursor(self.free)
        found = cursor.set_range((after + 1).to_bytes(NUMBER.size))
        while found:
            yield int.from_bytes(cursor.key()), free_numbers(self.pages, cursor.value())
            found = cursor.next()

    def check_free(self, numbers: np.ndarray) -> None:
        """Raise unless these can be the numbers in one record of free pages."""
        if (np.diff(numbers, prepend=self.header.last_page + 1, append=HEADER_PAGES - 1) >= 0).any():
            raise damaged(self.path, "the list of free pages is out of order")

    def _refuse_if_cut(self) -> None:
        """Raise unless all the pages that the file lacks are free ones, which LMDB need not write."""
        missing = self.header.last_page + 1 - self.pages.count
        if missing <= 0:
            return
        with suppress(DamagedIndexError):
            if sum(int((numbers >= self.pages.count).sum()) for _, numbers in self.free_records()) == missing:
                return
        raise DamagedIndexError(
            f"{self.path}: the index is cut short: it has {len(self.pages.map):,} of {self.length:,} bytes"
        )

    def _check_headers(self, previous: HeaderPage) -> None:
        """Raise unless this is truly the last commit. Header pages have no checksum, and the higher id wins.

        But every commit after the first frees a page and lists it under its own id, which confirms that id.
        """
        if not self.tables:
            raise foreign(self.path)
        sound = previous.commit == self.id - 1 and self.id % 2 == self.header.number
        sound &= (freed_last(self.pages, self.header) or 1) == self.id
        with suppress(DamagedIndexError):  # The other commit's pages may have been erased.
            sound &= (freed_last(self.pages, previous) or 0) <= self.id
        if not sound:
            raise damaged(self.path, "its header pages disagree about the last commit")

    def _recent_records(self) -> Iterator[np.ndarray]:
        for _, record in islice(reversed(PageCursor(self.free)), _RECENT_RECORDS):
            yield free_numbers(self.pages, record)[:_RECENT_PAGES]

    @cached_property
    def fingerprint(self) -> int:
        """A hash of the roots of the commit, and of the pages that were freed last."""
        header = self.header
        trees = [TREE.pack(*tree) for tree in (header.free, header.tables, *self.tables.values())]
        return xxh3_64_intdigest(b"".join([*trees, self._recent.tobytes()]), header.last_page)
