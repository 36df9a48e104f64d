"""Recovering the intact records of a file, however damaged it is.

The B-trees of the last commit are followed as far as possible. If any part of them is lost, all other pages
that are not known to be free are scanned too. A record's checksum then shows which table it belongs to.
"""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from attnindex.errors import DamagedIndexError, StoreError
from attnindex.store.files import count_numbered_pages
from attnindex.store.lmdb.commits import decode_free_record, last_freeing_commit, read_tables
from attnindex.store.lmdb.cursors import Cursor, KeyCursor
from attnindex.store.lmdb.failures import translate_errors
from attnindex.store.lmdb.locking import OpenFile
from attnindex.store.lmdb.pages import (
    HEADER_PAGES,
    MAX_KEY_BYTES,
    NODE_HEADER,
    OVERFLOW_NODE,
    OVERFLOW_PAGE,
    PAGE_HEADER,
    PAGE_SIZES,
    U64,
    HeaderPage,
    ValueRef,
    find_headers,
)
from attnindex.store.lmdb.trees import BTree
from attnindex.store.reader import map_file
from attnindex.store.records import Header
from attnindex.store.snapshot import SharedCaches, Snapshot
from attnindex.store.tables import (
    CHECKSUM_BYTES,
    FORMAT_TABLES,
    TABLES,
    Meta,
    Table,
    Tables,
    checksum,
    format_version,
    with_checksum,
)


@contextmanager
def open_salvage(path: str) -> Iterator["Salvage"]:
    """Yield the intact records of a file, and keep writers from overwriting them meanwhile."""
    with translate_errors(path, OSError):
        if not Path(path).is_file():
            raise StoreError(f"{path}: there is no such index")
        file = OpenFile(path)
    with file:
        with translate_errors(path, OSError):
            salvage = Salvage(file) if file.status().st_size else None
        if not (salvage and salvage.is_index):
            raise StoreError(f"{path}: not an attnindex file: no part of an index is in it")
        yield salvage


class Salvage:
    """The intact records of a file that is not empty. It implements `Records`.

    Attributes
    ----------
    incomplete
        The tables that may have lost records.
    failed
        The tables and keys of the records that were found but failed their checksums.
    headers
        The index headers that were found. Some may belong to earlier commits.
    is_index
        Whether the file shows any sign of having been an index.
    """

    def __init__(self, file: OpenFile) -> None:
        self.path = file.path
        file.pin(0)  # Pinning commit 0 protects every commit.
        headers = find_headers(file.read)
        sizes = {header.page_size for header in headers}
        headers_agree = len(headers) == 2 and len(sizes) == 1
        self._pages = map_file(file, headers[0].page_size if headers_agree else _guess_page_size(file, sizes))
        self._records: dict[bytes, dict[bytes, ValueRef]] = {table: {} for table in TABLES}
        self._sorted_keys: dict[bytes, list[bytes]] = {}
        self._accounted_for = np.zeros(self._pages.count, bool)  # These pages need not be scanned.
        self._accounted_for[:HEADER_PAGES] = True
        self.incomplete = set(TABLES)
        self.failed: set[tuple[bytes, bytes]] = set()
        self.headers: list[Header] = []
        if headers_agree and (header := self._last_header(headers)):
            self._walk_trees(header)
        if self.incomplete:
            self._scan_pages()
        self.is_index = bool(headers) or any(self._records.values())

    def get(self, table: bytes, key: bytes) -> memoryview | None:
        if (table, key) == (Table.META, Meta.HEADER):
            return self._header
        value = self._records[table].get(key)
        return None if value is None else self._pages.value(*value)

    def seek(self, table: bytes, key: bytes, before: bool) -> bytes | None:
        if table not in self._sorted_keys:
            self._sorted_keys[table] = sorted(self._records[table])
        position = bisect_left(keys := self._sorted_keys[table], key) - before
        return keys[position] if 0 <= position < len(keys) else None

    def cursor(self, table: bytes) -> Cursor:
        return KeyCursor(self, table)

    def size(self, table: bytes) -> int:
        return len(self._records[table])

    def snapshot(self, header: Header) -> Snapshot:
        """Return a snapshot for reading single images, with `header` in place of the file's own."""
        self._header = memoryview(with_checksum(Table.META, Meta.HEADER, header.encode()))
        return Snapshot(Tables(self), object(), SharedCaches())

    def codes(self, code_bytes: int) -> dict[int, np.ndarray]:
        """Return, by id, the code of each image that has one in any block."""
        dtype = np.dtype([("id", "<u8"), ("code", np.uint8, (code_bytes,))])
        blocks = (
            np.frombuffer(value, dtype, (len(value) - CHECKSUM_BYTES) // dtype.itemsize)
            for _, value in self.cursor(Table.CODES)
        )
        return {
            image_id: code
            for rows in blocks
            for image_id, code in zip(rows["id"].tolist(), rows["code"], strict=True)
        }

    def _last_header(self, headers: list[HeaderPage]) -> HeaderPage | None:
        """Return the header page of the last commit, trusting the free list's id over the header's own."""
        ids = []
        for header in headers:
            try:
                ids.append(last_freeing_commit(self._pages, header) or min(header.commit, 1))
            except DamagedIndexError:
                ids.append(header.commit)
        return headers[ids.index(max(ids))] if abs(ids[0] - ids[1]) == 1 else None

    def _walk_trees(self, header: HeaderPage) -> None:
        """Collect the records that the B-trees of a commit lead to, and note which tables are complete."""
        errors: list[DamagedIndexError] = []
        free: set[int] = set()
        with suppress(DamagedIndexError):
            for page in BTree(self._pages, header.free).walk(errors.append):
                for item in page.items if page.is_leaf else ():
                    numbers = decode_free_record(self._pages, self._pages.value(*item))
                    if (np.diff(numbers) < 0).all():
                        free.update(numbers[(numbers >= 0) & (numbers < self._pages.count)].tolist())
        self._accounted_for[list(free)] = True
        try:
            tables = {} if header.tables.root in free else read_tables(self._pages, header)
        except DamagedIndexError:
            return
        if set(tables) in FORMAT_TABLES.values():
            self.incomplete &= tables.keys()
        for table in self.incomplete & tables.keys():
            errors.clear()
            with suppress(DamagedIndexError):
                for page in BTree(self._pages, tables[table], free).walk(errors.append):
                    records = zip(page.keys, page.items, strict=True) if page.is_leaf else ()
                    failed = {
                        (table, key) for key, item in records if not self._keep(table, key, ValueRef(*item))
                    }
                    self.failed |= failed
                    # A page with a bad record may belong to another table, so it is scanned later.
                    self._accounted_for[page.number] = not failed
                # The format record is counted in `entries`, but `_keep` does not keep it.
                if not errors and self.size(table) + (table == Table.META) == tables[table].entries:
                    self.incomplete.remove(table)

    def _keep(self, table: bytes, key: bytes, ref: ValueRef) -> bool:
        """Keep a record if it is an intact record of this table, and return whether it is."""
        value = self._pages.value(*ref)
        if (table, key) == (Table.META, Meta.FORMAT):
            format_version(self.path, bytes(value))
            return True
        if checksum(table, key, value[:-CHECKSUM_BYTES]) != value[-CHECKSUM_BYTES:]:
            return False
        # Codes never change, so the longer of two versions of a block is better: it has more images.
        kept = self._records[table].get(key)
        if kept is None or (table == Table.CODES and ref.size > kept.size):
            self._records[table][key] = ref
        if (table, key) == (Table.META, Meta.HEADER):
            self.headers.append(Header.decode(value[:-CHECKSUM_BYTES]))
        if ref.flags == OVERFLOW_NODE:
            run = self._pages.run(ref)
            self._accounted_for[run.start : run.stop] = True
        return True

    def _scan_pages(self) -> None:
        # Later pages are scanned first, as they are more likely to hold the newer version of a record.
        for number in np.flatnonzero(~self._accounted_for)[::-1].tolist():
            if not self._accounted_for[number]:
                for key, ref in self._possible_records(number):
                    if key != Meta.FORMAT:
                        any(self._keep(table, key, ref) for table in self.incomplete)

    def _possible_records(self, number: int) -> Iterator[tuple[bytes, ValueRef]]:
        """Yield everything in a page that looks like a record, without relying on the rest of the page."""
        size = self._pages.size
        data = self._pages.map[number * size : (number + 1) * size]
        own_number, kind, _, upper = PAGE_HEADER.unpack_from(data)
        if (own_number, kind) == (number, OVERFLOW_PAGE):
            return
        uint16s = np.frombuffer(data, "<u2")
        # At each even offset, test the flags and the key size that a `NODE_HEADER` there would have.
        plausible = (uint16s[2:-1] <= OVERFLOW_NODE) & (uint16s[3:] > 0) & (uint16s[3:] <= MAX_KEY_BYTES)
        offsets = (2 * np.flatnonzero(plausible)).tolist()
        # If the page parses, skip its unused gap, which may hold outdated records.
        with suppress(DamagedIndexError):
            if not self._pages.parse(number).is_leaf:
                return
            offsets = offsets[bisect_left(offsets, upper) :]
        for offset in offsets:
            length, flags, key_size = NODE_HEADER.unpack_from(data, offset)
            end = offset + NODE_HEADER.size + key_size
            if length >= CHECKSUM_BYTES and end + (U64.size if flags else length) <= size:
                start = (
                    U64.unpack_from(data, end)[0] * size + PAGE_HEADER.size if flags else number * size + end
                )
                if start + length <= len(self._pages.map):
                    yield data[end - key_size : end], ValueRef(start, length, flags)


def _guess_page_size(file: OpenFile, named: set[int]) -> int:
    """Guess the page size: that at which most pages start with their own number, or else a header's."""
    return max(PAGE_SIZES, key=lambda size: (count_numbered_pages(file, size), size in named))
