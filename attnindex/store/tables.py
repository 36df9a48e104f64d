"""The tables of an index file, and the checksum that ends every record."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import lmdb
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from attnindex.errors import DamagedIndexError

FORMAT_VERSION = 2
FORMAT_NAME = b"attnindex "

META, KEYS, ENTRIES, REGIONS = b"meta", b"keys", b"entries", b"regions"
PREVIEWS, DIGESTS, FIELDS, CODES = b"previews", b"digests", b"fields", b"codes"
KEYPOINTS, POSTINGS, COLUMNS = b"keypoints", b"postings", b"columns"
FORMAT_1_TABLES = (META, KEYS, ENTRIES, REGIONS, PREVIEWS, DIGESTS, FIELDS, CODES)
TABLES = (*FORMAT_1_TABLES, KEYPOINTS, POSTINGS, COLUMNS)

# The records of META.
FORMAT, HEADER, STATISTICS, FOLDERS = b"format", b"header", b"statistics", b"folders"

CHECKSUM_BYTES = 8
ID_BYTES = 8

# How much of each table is inspected before work whose cost must not depend on the size of the index.
SAMPLED_LEAVES = 64

# LMDB's own object for an open table has no public name.
Databases = Mapping[bytes, Any]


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


def open_tables(environment: lmdb.Environment, version: int, *, create: bool = False) -> Databases:
    tables = FORMAT_1_TABLES if version == 1 else TABLES
    return {table: environment.open_db(table, create=create) for table in tables}


class Tables:
    """Checked access to the records of one LMDB transaction.

    Payloads are views of the memory map: they die with the transaction, or at its next write.
    A cursor that steps into a wiped page ends the process, so a scan is preceded by a call of `inspect`.
    """

    def __init__(
        self,
        path: str,
        transaction: "lmdb.Transaction[memoryview]",
        databases: Databases,
        inspect: Callable[..., None],
    ) -> None:
        self.path = path
        self.inspect = inspect
        self.transaction = transaction
        self.databases = databases

    @property
    def format(self) -> int:
        """The format of the file, as this transaction sees it."""
        return int(bytes(self.transaction.get(FORMAT, b"", self.databases[META])).removeprefix(FORMAT_NAME))

    def damaged(self, table: bytes, key: bytes, fault: str) -> DamagedIndexError:
        place = f"record {key[:24].hex()} of the table {table.decode()!r}"
        return DamagedIndexError(f"{self.path}: the index is damaged: {place} {fault}")

    def miscounted(self, table: bytes, found: int, expected: int) -> DamagedIndexError:
        fault = f"the table {table.decode()!r} has {found} items, not {expected}"
        return DamagedIndexError(f"{self.path}: the index is damaged: {fault}")

    def unsealed(self, table: bytes, key: bytes, value: memoryview) -> memoryview:
        payload = value[:-CHECKSUM_BYTES]
        if checksum(table, key, payload) != value[-CHECKSUM_BYTES:]:
            raise self.damaged(table, key, "fails its checksum")
        return payload

    def find(self, table: bytes, key: bytes) -> memoryview | None:
        value = self.transaction.get(key, None, self.databases[table])
        if value is not None:
            return self.unsealed(table, key, value)
        self.inspect((table,), limit=SAMPLED_LEAVES)
        next(self.scan(table, key), None)  # Raises if the record is there under a damaged key.
        return None

    def get(self, table: bytes, key: bytes) -> memoryview:
        """Return a record that has to be there."""
        value = self.transaction.get(key, None, self.databases[table])
        if value is None:
            raise self.damaged(table, key, "is missing")
        return self.unsealed(table, key, value)

    def put(self, table: bytes, key: bytes, payload: bytes, *, last: bool = False) -> None:
        """Store a record. With `last`, its key is the highest, so LMDB fills pages to the brim."""
        value = sealed(table, key, payload)
        if not last and len(self.transaction.get(key, b"", self.databases[table])) > len(value):
            self.delete(table, key)  # LMDB may write a shorter value in place, and keep its spare pages.
        if not self.transaction.put(key, value, append=last, db=self.databases[table]):
            raise self.damaged(table, key, "is out of order")

    def delete(self, table: bytes, key: bytes) -> None:
        self.transaction.delete(key, db=self.databases[table])

    def cursor(self, table: bytes) -> "lmdb.Cursor[memoryview]":
        return self.transaction.cursor(self.databases[table])

    def size(self, table: bytes) -> int:
        return self.transaction.stat(self.databases[table])["entries"]

    def scan(self, table: bytes, prefix: bytes = b"", *, skip: int = 0) -> Iterator[tuple[bytes, memoryview]]:
        """Yield the keys that start with `prefix` and their payloads, in order, after `skip` of them.

        The records on either side are verified too, since a damaged key leaves its record where it was.
        """
        cursor = self.cursor(table)
        if prefix and (cursor.prev() if cursor.set_range(prefix) else cursor.last()):
            self.unsealed(table, bytes(cursor.key()), cursor.value())
        found = cursor.set_range(prefix) if prefix else cursor.first()
        while found and skip:
            found, skip = cursor.next(), skip - 1
        while found:
            key = bytes(cursor.key())
            payload = self.unsealed(table, key, cursor.value())
            if not key.startswith(prefix):
                return
            yield key, payload
            found = cursor.next()
