"""The column store for metadata, which serves range filters. It has fixed-size rows for each field.

A range filter is then a few NumPy operations on one column, and reads no entry. A row holds its value's sort
key in two integers, `high` and `low`. docs/format.md gives the encoding of each kind of value.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Self

import numpy as np

from attnindex.store.fields import value_hash
from attnindex.store.metadata import TEXT_ERRORS
from attnindex.store.secondary import Metadata, SecondaryIndex
from attnindex.store.tables import Table

# A row's `kind`. These numbers are part of the file format.
NUMBER = 1
TEXT = 2
DATE = 3
NAIVE_DATETIME = 4
AWARE_DATETIME = 5
LIST_ITEM = 6
LONG_LIST = 7
ROW = np.dtype([("offset", "u1"), ("kind", "u1"), ("high", "<i8"), ("low", "<i8")])

_ROW_STRUCT = struct.Struct("<BBqq")
_MAX_LIST_ITEMS = 32  # A longer list, such as an embedding, gets one row that says to read the entry.
_PREFIX_BYTES = 15  # Longer text is truncated, and a tie between prefixes is settled by the entry.
_MICROSECOND = timedelta(microseconds=1)  # Times are stored in this unit.
_MIXING_FACTOR = 0x2545F4914F6CDD1D  # Any large odd number with irregular bits serves.
_EPOCH = datetime(1970, 1, 1)
_DAY_MICROSECONDS = timedelta(days=1) // _MICROSECOND

SortKey = tuple[int, int, int]  # A row's kind, high and low.


def sort_key_of(value: object) -> SortKey | None:
    """Return the sort key of a value, or None if values of its type have no order."""
    if isinstance(value, str):
        text = value.encode(errors=TEXT_ERRORS)
        prefix = text[:_PREFIX_BYTES].ljust(_PREFIX_BYTES, b"\0") + bytes([min(len(text), _PREFIX_BYTES + 1)])
        return TEXT, int.from_bytes(prefix[:8]) - 2**63, int.from_bytes(prefix[8:]) - 2**63
    if isinstance(value, datetime):
        clock, offset = (value.replace(tzinfo=None) - _EPOCH) // _MICROSECOND, value.utcoffset()
        return (
            (NAIVE_DATETIME, clock, 0)
            if offset is None
            else (AWARE_DATETIME, clock, clock - offset // _MICROSECOND)
        )
    if isinstance(value, date):
        return DATE, (value.toordinal() - _EPOCH.toordinal()) * _DAY_MICROSECONDS, 0
    if (isinstance(value, float) and value == value) or (isinstance(value, int) and abs(value) < 2**64):
        nearest = float(value)
        # As an integer, a float's bits rise with its magnitude.
        bits = int.from_bytes(struct.pack(">d", abs(nearest)))
        return NUMBER, -bits if nearest < 0 else bits, value - int(nearest) if isinstance(value, int) else 0
    return None


def _mixed(kinds: np.ndarray, highs: np.ndarray, lows: np.ndarray) -> np.ndarray:
    """Hash sort keys to one integer each, since NumPy searches those much faster than rows."""
    mixed = highs * _MIXING_FACTOR + kinds
    return np.asarray((mixed ^ mixed >> 32) * _MIXING_FACTOR + lows)


def _item_key(item: object) -> SortKey:
    return LIST_ITEM, int.from_bytes(value_hash(item), signed=True), 0


def _sort_keys(value: object) -> list[SortKey]:
    if isinstance(value, list):
        return sorted(set(map(_item_key, value))) if len(value) <= _MAX_LIST_ITEMS else [(LONG_LIST, 0, 0)]
    sort_key = sort_key_of(value)
    return [sort_key] if sort_key else []


def _rows_of(metadata: Metadata, offset: int) -> Iterator[tuple[bytes, bytes]]:
    return (
        (value_hash(name), _ROW_STRUCT.pack(offset, *sort_key))
        for name, value in metadata.items()
        for sort_key in _sort_keys(value)
    )


# With one row for each image, 224 ids fill a 4 KB page.
COLUMNS = SecondaryIndex(Table.COLUMNS, span=224, row=ROW, rows_of=_rows_of)


@dataclass(frozen=True, eq=False)
class Column:
    """The rows of one field, in id order. An image has one row, several if the value is a list, or none."""

    ids: np.ndarray
    kinds: np.ndarray
    highs: np.ndarray
    lows: np.ndarray

    @classmethod
    def of(cls, records: Iterable[tuple[bytes, bytes | bytearray | memoryview]]) -> Self:
        ids, rows = COLUMNS.decode(records)
        return cls(ids, kinds=rows["kind"].copy(), highs=rows["high"].copy(), lows=rows["low"].copy())

    def compare(self, sort_key: SortKey, signs: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """Find the values that are less than (-1), equal to (0) or greater than (1) a key, as `signs` asks.

        Returns the sorted ids of the images that match, and of those for which only the entry can decide.
        """
        kind, high, low = sort_key
        if kind in (NUMBER, TEXT):
            comparable, tied = self.kinds == kind, self.highs == high
            below = (self.highs < high) | (tied & (self.lows < low))
            equal = tied & (self.lows == low)
        else:
            comparable = (self.kinds >= DATE) & (self.kinds <= AWARE_DATETIME)
            below, equal = self._compare_times(sort_key)
        outcomes = {-1: below, 0: equal, 1: ~(below | equal)}
        passing = comparable & np.logical_or.reduce([outcomes[sign] for sign in signs])
        if kind == TEXT and low % 256 > _PREFIX_BYTES:
            return self.ids[passing & ~equal], self.ids[comparable & equal]
        return self.ids[passing], self.ids[:0]

    def _compare_times(self, sort_key: SortKey) -> tuple[np.ndarray, np.ndarray]:
        """Return which rows are earlier than a time, and which are equal to it.

        Times are compared by day if either is a date, in UTC if both have a zone, and else by clock reading.
        """
        kind, clock, instant = sort_key
        midnight = clock - clock % _DAY_MICROSECONDS
        difference = self.highs - clock
        if kind == AWARE_DATETIME:
            difference = np.where(self.kinds == AWARE_DATETIME, self.lows - instant, difference)
        if kind == DATE:
            return difference < 0, (difference >= 0) & (difference < _DAY_MICROSECONDS)
        difference = np.where(self.kinds == DATE, self.highs - midnight, difference)
        return difference < 0, difference == 0

    def among(self, values: Iterable[str | float]) -> tuple[np.ndarray, np.ndarray]:
        """Find the rows that equal any of these strings and numbers. Returns ids as `compare` does."""
        keys = np.array([sort_key_of(value) for value in values], np.int64).reshape(-1, 3)
        if not len(keys):
            return self.ids[:0], self.ids[:0]
        hashes = _mixed(*keys.T)
        order = np.argsort(hashes)
        at = np.searchsorted(hashes[order], _mixed(self.kinds, self.highs, self.lows)).clip(max=len(keys) - 1)
        kinds, highs, lows = keys[order].T[:, at]
        equal = (self.kinds == kinds) & (self.highs == highs) & (self.lows == lows)
        truncated = (self.kinds == TEXT) & (self.lows % 256 > _PREFIX_BYTES)
        return self.ids[equal & ~truncated], self.ids[equal & truncated]

    def containing(self, item: object) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted ids of the lists with an item of the same hash, and of all long lists."""
        listed = (self.kinds == LIST_ITEM) & (self.highs == _item_key(item)[1])
        return self.ids[listed], self.ids[self.kinds == LONG_LIST]
