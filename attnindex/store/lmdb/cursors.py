"""Cursors over a table's records, whether those are in a commit, a transaction or a damaged file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Protocol

from attnindex.store.lmdb.pages import MAX_KEY_BYTES

AFTER_ALL_KEYS = b"\xff" * MAX_KEY_BYTES


class Cursor(ABC):
    """A position among the records of a table. Each move returns whether it found a record."""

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

    def set_key(self, key: bytes) -> bool:
        return self.set_range(key) and self.key() == key

    def seek_before(self, key: bytes) -> bool:
        """Move to the last record whose key is less than `key`."""
        return self.prev() if self.set_range(key) else self.last()

    def walk(self, start: bytes = b"", stop: bytes | None = None) -> Iterator[bytes]:
        """Move to each record from the key `start` up to but not including `stop`, and yield its key."""
        found = self.set_range(start)
        while found and (stop is None or self.key() < stop):
            yield self.key()
            found = self.next()

    def __iter__(self) -> Iterator[tuple[bytes, memoryview]]:
        """Yield all keys and values."""
        return ((key, self.value()) for key in self.walk())

    def __reversed__(self) -> Iterator[tuple[bytes, memoryview]]:
        """Yield all keys and values, last first."""
        found = self.last()
        while found:
            yield self.key(), self.value()
            found = self.prev()


class Seekable(Protocol):
    """The lookups on which a `KeyCursor` is built."""

    def get(self, table: bytes, key: bytes) -> memoryview | None: ...

    def seek(self, table: bytes, key: bytes, before: bool) -> bytes | None:
        """Return the first key that is at least `key` or, with `before`, the last key less than it."""


class KeyCursor(Cursor):
    """A cursor that remembers only its key and seeks again for each move, so no write invalidates it."""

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
