"""The tables of an index file, and the checksum that ends every record."""

import sys
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, Protocol, TypeVar, cast

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from attnindex.errors import DamagedIndexError, StoreError
from attnindex.store.lmdb.commits import Commit
from attnindex.store.lmdb.connection import Connection
from attnindex.store.lmdb.cursors import Cursor
from attnindex.store.lmdb.erasing import ErasePolicy
from attnindex.store.lmdb.pages import damage_error, foreign_file_error

FORMAT_VERSION = 4
FORMAT_NAME = b"attnindex "
FORMAT_STAMP = FORMAT_NAME + b"%d" % FORMAT_VERSION  # The record `Meta.FORMAT`, which has no checksum.


class Table:
    """The names of the tables. docs/format.md describes their records."""

    META = b"meta"
    KEYS = b"keys"
    ENTRIES = b"entries"
    REGIONS = b"regions"
    PREVIEWS = b"previews"
    DIGESTS = b"digests"
    FIELDS = b"fields"
    CODES = b"codes"
    KEYPOINTS = b"keypoints"
    POSTINGS = b"postings"
    COLUMNS = b"columns"
    DETAILS = b"details"


class Meta:
    """The keys of `Table.META`."""

    FORMAT = b"format"
    HEADER = b"header"
    STATISTICS = b"statistics"
    FOLDERS = b"folders"
    NETWORK = b"network"
    EDITIONS = b"editions"  # Format 3 has this in place of the next.
    CATALOGUES = b"catalogues"
    EXPORTS = b"exports"


TABLES = tuple(table for name, table in vars(Table).items() if name.isupper())
FORMAT_TABLES = {
    1: set(TABLES) - {Table.KEYPOINTS, Table.POSTINGS, Table.COLUMNS, Table.DETAILS},
    2: set(TABLES) - {Table.DETAILS},
    3: set(TABLES),
    4: set(TABLES),
}
ERASE_POLICY = ErasePolicy(
    sensitive_values=(Table.KEYS, Table.ENTRIES, Table.PREVIEWS, Table.DETAILS),
    sensitive_keys=(Table.KEYS, Table.DIGESTS, Table.FIELDS, Table.COLUMNS),
)

CHECKSUM_BYTES = 8
ID_BYTES = 8
# Fewer ids than this are looked up one by one, so that work on single images loads no kernel.
_MIN_BATCH_IDS = 16

Payload = TypeVar("Payload", memoryview, memoryview | None)


def id_key(image_id: int) -> bytes:
    """Return an id as big-endian bytes, which sort as the numbers do."""
    return int(image_id).to_bytes(ID_BYTES)


def maps_key(image_id: int) -> bytes:
    """Return the key of an image's maps in ENTRIES. A table of their own would cost each commit two pages."""
    return id_key(image_id) + b"m"


def checksum(table: bytes, key: bytes, payload: bytes | memoryview) -> bytes:
    """Hash a record with its table and key, so that an intact record in the wrong place fails too."""
    return xxh3_64_digest(payload, xxh3_64_intdigest(table + key))


def with_checksum(table: bytes, key: bytes, payload: bytes) -> bytes:
    return payload + checksum(table, key, payload)


def format_version(path: str, stamp: bytes) -> int | None:
    """Return the version in a format record, or None if it has none. Raise if the version is too new."""
    digits = stamp.removeprefix(FORMAT_NAME)
    if digits == stamp or not digits.isdigit() or len(digits) > 9:
        return None
    if (version := int(digits)) > FORMAT_VERSION:
        raise StoreError(
            f"{path}: the index has format {version}, and this version of attnindex "
            f"reads formats up to {FORMAT_VERSION}; upgrade attnindex"
        )
    return version


def format_of(commit: Commit) -> int:
    """Return the format version of a commit, or raise if the file is not an index."""
    version = format_version(commit.path, bytes(commit.get(Table.META, Meta.FORMAT) or b""))
    if version is None:
        raise foreign_file_error(commit.path)
    if commit.tables.keys() != FORMAT_TABLES.get(version):
        raise damage_error(commit.path, f"its tables are not those of format {version}")
    return version


class Records(Protocol):
    """The unverified records of a commit, a write transaction or a damaged file."""

    path: str

    def get(self, table: bytes, key: bytes) -> memoryview | None: ...
    def cursor(self, table: bytes) -> Cursor: ...
    def size(self, table: bytes) -> int: ...


class Located(NamedTuple):
    """The addresses, sizes and checksums of some values. The addresses point into `owner`.

    The size and the checksum are 0 if a value is absent, or if damage hides it.
    """

    addresses: np.ndarray
    sizes: np.ndarray
    checksums: np.ndarray
    owner: object


class Tables:
    """Access to records that verifies their checksums. Tables that the file's `format` lacks read as empty.

    Payloads are views of the memory map, valid until the read ends or until a transaction's next write.
    """

    def __init__(self, records: Records, format: int = FORMAT_VERSION) -> None:
        self.path, self.format = records.path, format
        self._records = cast(Connection, records)  # Only the `Tables` of a write transaction are written to.

    def close(self) -> None:
        """End the read, so that a snapshot that is kept neither reads stale pages nor keeps the map."""
        del self._records

    def damage_error(self, table: bytes, key: bytes, fault: str) -> DamagedIndexError:
        return damage_error(self.path, f"record {key[:24].hex()} of the table {table.decode()!r} {fault}")

    def count_error(self, table: bytes, found: int, expected: int) -> DamagedIndexError:
        return damage_error(self.path, f"the table {table.decode()!r} has {found} items, not {expected}")

    def verify(self, table: bytes, key: bytes, value: memoryview) -> memoryview:
        """Verify the checksum of a stored value, and return the payload before it."""
        payload = value[:-CHECKSUM_BYTES]
        is_intact = checksum(table, key, payload) == value[-CHECKSUM_BYTES:]
        if not is_intact and (table, key) != (Table.META, Meta.FORMAT):  # That one has no checksum.
            raise self.damage_error(table, key, "fails its checksum")
        return payload

    def find(self, table: bytes, key: bytes) -> memoryview | None:
        """Return the payload of a record, or None if there is no such record."""
        value = self._records.get(table, key)
        if value is not None:
            return self.verify(table, key, value)
        next(self.scan(table, key), None)  # This raises if the record exists under a damaged key.
        return None

    def get(self, table: bytes, key: bytes) -> memoryview:
        """Return the payload of a record that must exist."""
        value = self._records.get(table, key)
        if value is None:
            raise self.damage_error(table, key, "is missing")
        return self.verify(table, key, value)

    def by_ids(self, read: Callable[[bytes, bytes], Payload], table: bytes, ids: np.ndarray) -> list[Payload]:
        """Return what `read`, which is `get` or `find`, would return for each of these ids, but faster."""
        keys = list(map(id_key, ids.tolist()))
        if len(ids) < _MIN_BATCH_IDS or not isinstance(self._records, Commit):
            return [read(table, key) for key in keys]
        return [
            payload
            if checksum(table, key, payload := value[:-CHECKSUM_BYTES]) == value[-CHECKSUM_BYTES:]
            else read(table, key)
            for key, value in zip(keys, self._records.tree(table).get_many(ids), strict=True)
        ]

    def locate(self, table: bytes, ids: np.ndarray) -> Located:
        """Find the value under each id, and verify none of them."""
        if isinstance(self._records, Commit):
            starts, ends = self._records.tree(table).spans(ids).T
            file = np.frombuffer(self._records.pages.view, np.uint8)
            tails = file[(ends - CHECKSUM_BYTES).clip(0)[:, None] + np.arange(CHECKSUM_BYTES)]
            checksums = tails.view("<u8").ravel() * (ends > starts)
            return Located(starts + file.ctypes.data, ends - starts, checksums, owner=file)
        values = [self._records.get(table, id_key(each)) or b"" for each in ids.tolist()]
        return Located(
            np.array([np.frombuffer(value, np.uint8).ctypes.data for value in values], np.int64),
            np.array(list(map(len, values)), np.int64),
            np.array([int.from_bytes(value[-CHECKSUM_BYTES:], "little") for value in values], np.uint64),
            owner=values,
        )

    def put(self, table: bytes, key: bytes, payload: bytes, *, last: bool = False) -> None:
        """Store a record. With `last`, its key must be the highest, and LMDB then fills pages completely."""
        if not self._records.put(table, key, with_checksum(table, key, payload), last=last):
            raise self.damage_error(table, key, "is out of order")

    def delete(self, table: bytes, key: bytes) -> None:
        self._records.delete(table, key)

    def cursor(self, table: bytes) -> Cursor:
        return self._records.cursor(table)

    def size(self, table: bytes) -> int:
        return self._records.size(table)

    def keys_ending(self, table: bytes, suffix: bytes) -> list[bytes]:
        """Scan a whole table for keys. This finds the records of an image whose entry cannot be read."""
        return [key for key, _ in self.cursor(table) if key.endswith(suffix)]

    def verified_records(self, table: bytes) -> Iterator[tuple[bytes, memoryview]]:
        """Yield a table's keys and whole values, checksums included, after verifying each."""
        for key, value in self.cursor(table):
            self.verify(table, key, value)
            yield key, value

    def scan(self, table: bytes, prefix: bytes = b"", *, skip: int = 0) -> Iterator[tuple[bytes, memoryview]]:
        """Yield the keys that start with `prefix` and their payloads, in order, after `skip` of them.

        The records on either side are verified too, since a damaged key leaves its record where it was.
        """
        cursor = self.cursor(table)
        if prefix and cursor.seek_before(prefix):
            self.verify(table, cursor.key(), cursor.value())
        for key in islice(cursor.walk(prefix), min(skip, sys.maxsize), None):
            payload = self.verify(table, key, cursor.value())
            if not key.startswith(prefix):
                return
            yield key, payload
