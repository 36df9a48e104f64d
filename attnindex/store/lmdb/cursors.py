"""Stepping through a table's records, whatever holds them: a commit, a transaction or a damaged file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Protocol

from attnindex.store.lmdb.pages import MAX_KEY_BYTES

AFTER_ALL_KEYS = b"\xff" * MAX_KEY_BYTES


class Cursor(ABC):
    """A position among the records of a table. Each move tells whether it found a record."""

    @abstractmethod
    def key(self) -> bytes: ...

    @abstractmethod
    def value(self) -> memoryview:
        """Return the payload and the checksum, not yet verified."""

    @abstractmethod
    def last(self) -> bool: ...

    @abstractmethod
    def next(self) -> bool: ...

    @abstractmethod
    def prev(self) -> bool: ...

    @abstractmethod
    def set_range(self, key: bytes) -> bool:
        """Move to the first record whose key is at least `key`."""

    def first(self) -> bool:
        return self.set_range(b"")

    def set_key(self, key: bytes) -> bool:
        return self.set_range(key) and self.key() == key

    def __iter__(self) -> Iterator[tuple[bytes, memoryview]]:
        """Yield all keys and values."""
        found = self.first()
        while found:
            yield self.key(), self.value()
            found = self.next()

    def __reversed__(self) -> Iterator[tuple[bytes, memoryview]]:
        """Yield all keys and values, last first."""
        found = self.last()
        while found:
            yield self.key(), self.value()
            found = self.prev()


class Seekable(Protocol):
    def get(self, table: bytes, key: bytes) -> memoryview | None: ...

    def seek(self, table: bytes, key: bytes, before: bool) -> bytes | None:
        """Return the first key that is at least `key`, or else the last one `before` it."""


class KeyCursor(Cursor):
    """A cursor that keeps only its key, so that no write can leave it dangling."""

    def __init__(self, records: Seekable, table: bytes) -> None:
        self._records, self._table, self._key = records, table, b""

    def _move(self, key: bytes, *, before: bool = False) -> bool:
        self._key = self._records.seek(self._table, key, before) or b""
        return bool(self._key)

    def key(self) -> bytes:
        return self._key

    def value(self) -> memoryview:
        return self._records.get(self._table, self._key) or memoryview(b"")

    def last(self) -> bool:
        return self._move(AFTER_ALL_KEYS, before=True)

    def next(self) -> bool:
        return self._move(self._key + b"\0")

    def prev(self) -> bool:
        return self._move(self._key, before=True)

    def set_range(self, key: bytes) -> bool:
        return self._move(key)
