"""Finding the sound records in a file, however damaged it is.

The trees of the last commit are followed as far as they go. If any part of them is lost, all other pages
that are not known to be free are searched too: a record's checksum tells which table it belongs to.
"""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from attnindex.errors import DamagedIndexError, StoreError
from attnindex.store.files import numbered_pages
from attnindex.store.lmdb.commits import free_numbers, freed_last, read_tables
from attnindex.store.lmdb.cursors import Cursor, KeyCursor
from attnindex.store.lmdb.failures import translated
from attnindex.store.lmdb.locking import OpenFile
from attnindex.store.lmdb.pages import (
    HEAD,
    HEADER_PAGES,
    MAX_KEY_BYTES,
    NODE,
    NUMBER,
    OVERFLOW,
    OVERFLOWS,
    PAGE_SIZES,
    HeaderPage,
    Value,
    find_headers,
)
from attnindex.store.lmdb.trees import BTree
from attnindex.store.reader import map_file
from attnindex.store.records import Header
from attnindex.store.snapshot import Memory, Snapshot
from attnindex.store.tables import (
    CHECKSUM_BYTES,
    FORMAT_TABLES,
    TABLES,
    Meta,
    Table,
    Tables,
    checksum,
    format_version,
    sealed,
)


@contextmanager
def salvaged(path: str) -> Iterator["Salvage"]:
    """Yield the sound records of a file, and keep writers from changing them meanwhile."""
    with translated(path, OSError):
        if not Path(path).is_file():
            raise StoreError(f"{path}: there is no such index")
        file = OpenFile(path)
    with file:
        with translated(path, OSError):
            salvage = Salvage(file) if file.status().st_size else None
        if not (salvage and salvage.is_index):
            raise StoreError(f"{path}: not an attnindex file: no part of an index is in it")
        yield salvage


class Salvage:
    """The sound records of a file that is not empty, with the methods of `Records`.

    Attributes
    ----------
    incomplete
        The tables of which some records may be lost.
    failed
        The tables and keys of records that were seen to fail their checksums.
    headers
        The header records that were found. Some may be of earlier commits.
    is_index
        Whether the file shows any sign of having been an index.
    """

    def __init__(self, file: OpenFile) -> None:
        self.path = file.path
        file.pin(0)  # Keeps every commit as it is.
        headers = find_headers(file.read)
        sizes = {header.page_size for header in headers}
        agree = len(headers) == 2 and len(sizes) == 1
        self._pages = map_file(file, headers[0].page_size if agree else _page_size(file, sizes))
        self._records: dict[bytes, dict[bytes, Value]] = {table: {} for table in TABLES}
        self._keys: dict[bytes, list[bytes]] = {}
        self._known = np.zeros(self._pages.count, bool)  # Pages that need no search.
        self._known[:HEADER_PAGES] = True
        self.incomplete = set(TABLES)
        self.failed: set[tuple[bytes, bytes]] = set()
        self.headers: list[Header] = []
        if agree and (header := self._last_header(headers)):
            self._follow(header)
        if self.incomplete:
            self._search()
        self.is_index = bool(headers) or any(self._records.values())

    def get(self, table: bytes, key: bytes) -> memoryview | None:
        if (table, key) == (Table.META, Meta.HEADER):
            return self._header
        value = self._records[table].get(key)
        return None if value is None else self._pages.value(*value)

    def seek(self, table: bytes, key: bytes, before: bool) -> bytes | None:
        if table not in self._keys:
            self._keys[table] = sorted(self._records[table])
        position = bisect_left(keys := self._keys[table], key) - before
        return keys[position] if 0 <= position < len(keys) else None

    def cursor(self, table: bytes) -> Cursor:
        return KeyCursor(self, table)

    def size(self, table: bytes) -> int:
        return len(self._records[table])

    def snapshot(self, header: Header) -> Snapshot:
        """Return a view for reading single images. `header` stands in for the file's own."""
        self._header = memoryview(sealed(Table.META, Meta.HEADER, header.encode()))
        return Snapshot(Tables(self), object(), Memory())

    def codes(self, code_bytes: int) -> dict[int, np.ndarray]:
        """Return the code of each image that has one in any block."""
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
        """Return the header of the last commit, going by the id in its free pages, if those can be read."""
        ids = []
        for header in headers:
            try:
                ids.append(freed_last(self._pages, header) or min(header.commit, 1))
            except DamagedIndexError:
                ids.append(header.commit)
        return headers[ids.index(max(ids))] if abs(ids[0] - ids[1]) == 1 else None

    def _follow(self, header: HeaderPage) -> None:
        errors: list[DamagedIndexError] = []
        free: set[int] = set()
        with suppress(DamagedIndexError):
            for page in BTree(self._pages, header.free).walk(errors.append):
                for item in page.items if page.is_leaf else ():
                    numbers = free_numbers(self._pages, self._pages.value(*item))
                    if (np.diff(numbers) < 0).all():
                        free.update(numbers[(numbers >= 0) & (numbers < self._pages.count)].tolist())
        self._known[list(free)] = True
        try:
            tables = {} if header.tables.root in free else read_tables(self._pages, header)
        except DamagedIndexError:
            return
        if any(tables.keys() == set(names) for names in FORMAT_TABLES.values()):
            self.incomplete &= tables.keys()
        for table in self.incomplete & tables.keys():
            errors.clear()
            with suppress(DamagedIndexError):
                for page in BTree(self._pages, tables[table], free).walk(errors.append):
                    records = zip(page.keys, page.items, strict=True) if page.is_leaf else ()
                    sound = [self._keep(table, key, Value(*item)) for key, item in records]
                    self.failed.update(
                        (table, key) for key, kept in zip(page.keys, sound, strict=False) if not kept
                    )
                    self._known[page.number] = all(sound)  # Or else it may be another table's page.
                if not errors and self.size(table) + (table == Table.META) == tables[table].entries:
                    self.incomplete.remove(table)

    def _keep(self, table: bytes, key: bytes, place: Value) -> bool:
        """Keep a record if it is a sound one of this table."""
        value = self._pages.value(*place)
        if (table, key) == (Table.META, Meta.FORMAT):
            format_version(self.path, bytes(value))
            return True
        if checksum(table, key, value[:-CHECKSUM_BYTES]) != value[-CHECKSUM_BYTES:]:
            return False
        # Of two versions of a block of codes, the longer has more images. An image's code never changes.
        kept = self._records[table].get(key)
        if kept is None or (table == Table.CODES and place.size > kept.size):
            self._records[table][key] = place
        if (table, key) == (Table.META, Meta.HEADER):
            self.headers.append(Header.decode(value[:-CHECKSUM_BYTES]))
        if place.flags == OVERFLOWS:
            run = self._pages.run(place)
            self._known[run.start : run.stop] = True
        return True

    def _search(self) -> None:
        # Later pages go first, as they are likelier to hold the newer of two versions of a record.
        for number in np.flatnonzero(~self._known)[::-1].tolist():
            if not self._known[number]:
                for key, place in self._possible_records(number):
                    if key != Meta.FORMAT:
                        any(self._keep(table, key, place) for table in self.incomplete)

    def _possible_records(self, number: int) -> Iterator[tuple[bytes, Value]]:
        """Yield whatever in a page looks like a record, relying on no other part of the page."""
        size = self._pages.size
        data = self._pages.map[number * size : (number + 1) * size]
        own, kind, _, upper = HEAD.unpack_from(data)
        if (own, kind) == (number, OVERFLOW):
            return
        shorts = np.frombuffer(data, "<u2")
        looks_right = (shorts[2:-1] <= OVERFLOWS) & (shorts[3:] > 0) & (shorts[3:] <= MAX_KEY_BYTES)
        offsets = (2 * np.flatnonzero(looks_right)).tolist()
        with suppress(DamagedIndexError):  # If the page is whole, its unused middle may hold old records.
            if not self._pages.parse(number).is_leaf:
                return
            offsets = offsets[bisect_left(offsets, upper) :]
        for offset in offsets:
            length, flags, key_size = NODE.unpack_from(data, offset)
            end = offset + NODE.size + key_size
            if length >= CHECKSUM_BYTES and end + (NUMBER.size if flags else length) <= size:
                start = NUMBER.unpack_from(data, end)[0] * size + HEAD.size if flags else number * size + end
                if start + length <= len(self._pages.map):
                    yield data[end - key_size : end], Value(start, length, flags)


def _page_size(file: OpenFile, named: set[int]) -> int:
    """Return the size at which most pages start with their own number, or else one that a header names."""
    return max(PAGE_SIZES, key=lambda size: (numbered_pages(file, size), size in named))
