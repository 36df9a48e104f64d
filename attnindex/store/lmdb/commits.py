"""One commit of an index file: its tables and its free list, read directly from the mapped file."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice

import numpy as np
from xxhash import xxh3_64_intdigest

from attnindex.errors import DamagedIndexError
from attnindex.store.lmdb.pages import (
    HEADER_PAGES,
    TABLE_NODE,
    TREE_INFO,
    U64,
    HeaderPage,
    Pages,
    TreeInfo,
    damage_error,
    foreign_file_error,
)
from attnindex.store.lmdb.trees import BTree, PageCursor

# A damaged link may lead to an outdated copy of a page. Such copies are among the pages that were freed last,
# so links are checked against only the newest records of the free list.
_RECENT_FREE_RECORDS = 4
_MAX_RECENT_FREE_PAGES = 1024  # The pages taken from each of those records, which bounds the cost of a read.


def last_freeing_commit(pages: Pages, header: HeaderPage) -> int | None:
    """Return the id of the last commit that has a record in the free list, or None if that is empty."""
    cursor = PageCursor(BTree(pages, header.free))
    return int.from_bytes(cursor.key()) if cursor.last() else None


def decode_free_record(pages: Pages, record: memoryview) -> np.ndarray:
    """Decode a record of the free list, which is a count followed by page numbers in descending order."""
    count = int.from_bytes(record[: U64.size], "little")
    if len(record) < (count + 1) * U64.size:
        raise damage_error(pages.path, "the list of free pages cannot be read")
    return np.frombuffer(record, "<i8", count, U64.size)


def read_tables(pages: Pages, header: HeaderPage) -> dict[bytes, TreeInfo]:
    return {
        name: TreeInfo(*TREE_INFO.unpack_from(pages.map, start))
        for page in BTree(pages, header.tables).walk()
        if page.is_leaf
        for name, (start, size, flags) in zip(page.keys, page.items, strict=True)
        if (size, flags) == (TREE_INFO.size, TABLE_NODE)
    }


class Commit:
    """The last commit of a file. It can be read while it is pinned, or while the write lock is held."""

    def __init__(self, pages: Pages, header: HeaderPage, previous: HeaderPage) -> None:
        self.pages, self.header = pages, header
        self.path, self.id = pages.path, header.commit
        self.length = (header.last_page + 1) * pages.size
        self.free = BTree(pages, header.free)
        self._check_length()
        self.tables = read_tables(pages, header)
        self._check_headers(previous)
        records = islice(reversed(PageCursor(self.free)), _RECENT_FREE_RECORDS)
        recent = (decode_free_record(pages, record)[:_MAX_RECENT_FREE_PAGES] for _, record in records)
        self._recent = np.concatenate([np.empty(0, np.int64), *recent])
        self.recently_freed = set(self._recent.tolist())
        if header.tables.root in self.recently_freed:
            raise damage_error(self.path, "its header page leads to an outdated list of tables")
        self._trees: dict[bytes, BTree] = {}

    def tree(self, table: bytes) -> BTree:
        """Return a table's tree. A table that the file's format lacks is empty."""
        if table not in self._trees:
            self._trees[table] = BTree(self.pages, self.tables.get(table, TreeInfo()), self.recently_freed)
        return self._trees[table]

    def get(self, table: bytes, key: bytes) -> memoryview | None:
        return self.tree(table).get(key)

    def cursor(self, table: bytes) -> PageCursor:
        return PageCursor(self.tree(table))

    def size(self, table: bytes) -> int:
        return self.tree(table).info.entries

    def free_records(self, after: int = 0) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the free list's records after a commit id: the commit that freed pages, and those pages."""
        cursor = PageCursor(self.free)
        for key in cursor.walk((after + 1).to_bytes(U64.size)):
            yield int.from_bytes(key), decode_free_record(self.pages, cursor.value())

    def check_free(self, numbers: np.ndarray) -> None:
        """Raise unless the page numbers of a free-list record are descending and within the file."""
        if (np.diff(numbers, prepend=self.header.last_page + 1, append=HEADER_PAGES - 1) >= 0).any():
            raise damage_error(self.path, "the list of free pages is out of order")

    def _check_length(self) -> None:
        """Raise if the file is truncated. It may lack free pages at its end, which LMDB need not write."""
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
        """Raise unless this really is the last commit.

        Header pages have no checksum, and the one with the higher id is taken as the last. But every commit
        after the first frees a page and lists it under its own id, so the free list confirms that id.
        """
        if not self.tables:
            raise foreign_file_error(self.path)
        consistent = previous.commit == self.id - 1 and self.id % 2 == self.header.number
        consistent &= (last_freeing_commit(self.pages, self.header) or 1) == self.id
        with suppress(DamagedIndexError):  # The other commit's pages may have been erased.
            consistent &= (last_freeing_commit(self.pages, previous) or 0) <= self.id
        if not consistent:
            raise damage_error(self.path, "its header pages disagree about the last commit")

    @cached_property
    def fingerprint(self) -> int:
        """A hash of the commit's B-tree roots and of its most recently freed pages."""
        header = self.header
        trees = [TREE_INFO.pack(*tree) for tree in (header.free, header.tables, *self.tables.values())]
        return xxh3_64_intdigest(b"".join([*trees, self._recent.tobytes()]), header.last_page)
