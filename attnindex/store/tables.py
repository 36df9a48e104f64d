"""The tables of an index file, and the checksum that ends every record."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar, cast

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from attnindex.errors import DamagedIndexError, StoreError
from attnindex.store.lmdb.commits import Commit
from attnindex.store.lmdb.connection import Connection
from attnindex.store.lmdb.cursors import Cursor
from attnindex.store.lmdb.erasing import Schema
from attnindex.store.lmdb.pages import damaged, foreign

FORMAT_VERSION = 3
FORMAT_NAME = b"attnindex "
FORMAT_STAMP = FORMAT_NAME + b"%d" % FORMAT_VERSION


class Table:
    META, KEYS, ENTRIES, REGIONS = b"meta", b"keys", b"entries", b"regions"
    PREVIEWS, DIGESTS, FIELDS, CODES = b"previews", b"digests", b"fields", b"codes"
    KEYPOINTS, POSTINGS, COLUMNS = b"keypoints", b"postings", b"columns"
    DETAILS = b"details"


class Meta:
    """The keys of `Table.META`."""

    FORMAT, HEADER, STATISTICS, FOLDERS = b"format", b"header", b"statistics", b"folders"
    NETWORK, EDITIONS = b"network", b"editions"


FORMAT_TABLES: dict[int, tuple[bytes, ...]] = {}  # Each format adds to those of the one before.
FORMAT_TABLES[1] = b"meta", b"keys", b"entries", b"regions", b"previews", b"digests", b"fields", b"codes"
FORMAT_TABLES[2] = *FORMAT_TABLES[1], Table.KEYPOINTS, Table.POSTINGS, Table.COLUMNS
FORMAT_TABLES[3] = TABLES = *FORMAT_TABLES[2], Table.DETAILS
SCHEMA = Schema(
    erased=(Table.KEYS, Table.ENTRIES, Table.PREVIEWS, Table.DETAILS),
    keys=(Table.KEYS, Table.DIGESTS, Table.FIELDS, Table.COLUMNS),
)

CHECKSUM_BYTES = 8
ID_BYTES = 8
_MANY = 16  # Fewer records are looked up one by one, so that work on single images loads no kernel.

Payload = TypeVar("Payload", memoryview, memoryview | None)


def id_key(image_id: int) -> bytes:
    """Return an id as big-endian bytes, which sort as the numbers do."""
    return int(image_id).to_bytes(ID_BYTES)


def maps_key(image_id: int) -> bytes:
    """Return the key of an image's maps in ENTRIES. A table of their own would cost each commit two pages."""
    return id_key(image_id) + b"m"


def checksum(table: bytes, key: bytes, payload: bytes | memoryview) -> bytes:
    """Hash a record together with its place, so that a sound record in the wrong place fails too."""
    return xxh3_64_digest(payload, xxh3_64_intdigest(table + key))


def sealed(table: bytes, key: bytes, payload: bytes) -> bytes:
    return payload + checksum(table, key, payload)


def format_version(path: str, stamp: bytes) -> int | None:
    """Return the version that a format record names, if it names one. Raise if that is a newer one."""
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
    """Return the format of a commit, or raise if it is not that of an index."""
    version = format_version(commit.path, bytes(commit.get(Table.META, Meta.FORMAT) or b""))
    if version is None:
        raise foreign(commit.path)
    if commit.tables.keys() != set(FORMAT_TABLES.get(version, ())):
        raise damaged(commit.path, f"its tables are not those of format {version}")
    return version


class Records(Protocol):
    """The unverified records of a commit, or of a write transaction."""

    path: str

    def get(self, table: bytes, key: bytes) -> memoryview | None: ...
    def cursor(self, table: bytes) -> Cursor: ...
    def size(self, table: bytes) -> int: ...


class Tables:
    """Verified access to records. `format` is that of the file; the tables that it lacks read as empty.

    Payloads are views of the memory map: they hold until the read ends, or until a transaction's next write.
    """

    def __init__(self, records: Records, format: int = FORMAT_VERSION) -> None:
        self.path, self.format = records.path, format
        self._records = cast(Connection, records)  # Changes are applied only in write transactions.

    def close(self) -> None:
        """End the read. Its pages may now change, and a view that is kept must not keep the file mapped."""
        del self._records

    def damaged(self, table: bytes, key: bytes, fault: str) -> DamagedIndexError:
        return damaged(self.path, f"record {key[:24].hex()} of the table {table.decode()!r} {fault}")

    def miscounted(self, table: bytes, found: int, expected: int) -> DamagedIndexError:
        return damaged(self.path, f"the table {table.decode()!r} has {found} items, not {expected}")

    def unsealed(self, table: bytes, key: bytes, value: memoryview) -> memoryview:
        payload = value[:-CHECKSUM_BYTES]
        if checksum(table, key, payload) != value[-CHECKSUM_BYTES:]:
            raise self.damaged(table, key, "fails its checksum")
        return payload

    def find(self, table: bytes, key: bytes) -> memoryview | None:
        value = self._records.get(table, key)
        if value is not None:
            return self.unsealed(table, key, value)
        next(self.scan(table, key), None)  # Raises if the record is there under a damaged key.
        return None

    def get(self, table: bytes, key: bytes) -> memoryview:
        """Return a record that has to be there."""
        value = self._records.get(table, key)
        if value is None:
            raise self.damaged(table, key, "is missing")
        return self.unsealed(table, key, value)

    def by_ids(self, read: Callable[[bytes, bytes], Payload], table: bytes, ids: np.ndarray) -> list[Payload]:
        """Return what `read`, which is `get` or `find`, gives for each of these ids."""
        keys = list(map(id_key, ids.tolist()))
        if len(ids) < _MANY or not isinstance(self._records, Commit):
            return [read(table, key) for key in keys]
        return [
            payload
            if checksum(table, key, payload := value[:-CHECKSUM_BYTES]) == value[-CHECKSUM_BYTES:]
            else read(table, key)
            for key, value in zip(keys, self._records.tree(table).get_many(ids), strict=True)
        ]

    def put(self, table: bytes, key: bytes, payload: bytes, *, last: bool = False) -> None:
        """Store a record. With `last`, its key is the highest, so LMDB fills pages to the brim."""
        if not self._records.put(table, key, sealed(table, key, payload), last=last):
            raise self.damaged(table, key, "is out of order")

    def delete(self, table: bytes, key: bytes) -> None:
        self._records.delete(table, key)

    def cursor(self, table: bytes) -> Cursor:
        return self._records.cursor(table)

    def size(self, table: bytes) -> int:
        return self._records.size(table)

    def keys_ending(self, table: bytes, suffix: bytes) -> list[bytes]:
        """Search a whole table for keys. This finds the traces of an image whose entry cannot be read."""
        return [key for key, _ in self.cursor(table) if key.endswith(suffix)]

    def scan(self, table: bytes, prefix: bytes = b"", *, skip: int = 0) -> Iterator[tuple[bytes, memoryview]]:
        """Yield the keys that start with `prefix` and their payloads, in order, after `skip` of them.

        The records on either side are verified too, since a damaged key leaves its record where it was.
        """
        cursor = self.cursor(table)
        if prefix and (cursor.prev() if cursor.set_range(prefix) else cursor.last()):
            self.unsealed(table, cursor.key(), cursor.value())
        found = cursor.set_range(prefix) if prefix else cursor.first()
        while found and skip:
            found, skip = cursor.next(), skip - 1
        while found:
            key = cursor.key()
            payload = self.unsealed(table, key, cursor.value())
            if not key.startswith(prefix):
                return
            yield key, payload
            found = cursor.next()
