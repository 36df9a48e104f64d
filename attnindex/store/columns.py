"""The table that compares metadata: for each field, the values of all images as rows of fixed size.

A range filter is then a few NumPy operations on one column, and reads no entry. A row keeps what decides
an order in two integers, `high` and `low`; docs/format.md says how for each kind of value.
"""

import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Self

import numpy as np

from attnindex.store.fields import value_hash
from attnindex.store.listing import Listing, Metadata
from attnindex.store.metadata import TEXT_ERRORS
from attnindex.store.tables import Table

NUMBER, TEXT, DATE, NAIVE, AWARE, ITEM, LONG_LIST = range(1, 8)
ROW = np.dtype([("offset", "u1"), ("kind", "u1"), ("high", "<i8"), ("low", "<i8")])

_ROW = struct.Struct("<BBqq")
_MAX_ITEMS = 32  # A longer list, such as an embedding, gets one row that says to read the entry.
_TEXT_BYTES = 15  # Of longer text only the start is kept, and a tie with it is settled by the entry.
_MICROSECOND, _EPOCH = timedelta(microseconds=1), datetime(1970, 1, 1)
_DAY = timedelta(days=1) // _MICROSECOND

Cell = tuple[int, int, int]  # A row's kind, high and low.


def cell_of(value: object) -> Cell | None:
    """Return the cell of a value that has an order, or None."""
    if isinstance(value, str):
        text = value.encode(errors=TEXT_ERRORS)
        start = text[:_TEXT_BYTES].ljust(_TEXT_BYTES, b"\0") + bytes([min(len(text), _TEXT_BYTES + 1)])
        return TEXT, int.from_bytes(start[:8]) - 2**63, int.from_bytes(start[8:]) - 2**63
    if isinstance(value, datetime):
        clock, offset = (value.replace(tzinfo=None) - _EPOCH) // _MICROSECOND, value.utcoffset()
        return (NAIVE, clock, 0) if offset is None else (AWARE, clock, clock - offset // _MICROSECOND)
    if isinstance(value, date):
        return DATE, (value.toordinal() - _EPOCH.toordinal()) * _DAY, 0
    if (isinstance(value, float) and value == value) or (isinstance(value, int) and abs(value) < 2**64):
        nearest = float(value)
        bits = int.from_bytes(struct.pack(">d", abs(nearest)))  # These rise with the magnitude.
        return NUMBER, -bits if nearest < 0 else bits, value - int(nearest) if isinstance(value, int) else 0
    return None


def _item_cell(item: object) -> Cell:
    return ITEM, int.from_bytes(value_hash(item), signed=True), 0


def _cells(value: object) -> list[Cell]:
    if isinstance(value, list):
        return sorted(set(map(_item_cell, value))) if len(value) <= _MAX_ITEMS else [(LONG_LIST, 0, 0)]
    cell = cell_of(value)
    return [cell] if cell else []


def _rows_of(metadata: Metadata, offset: int) -> Iterator[tuple[bytes, bytes]]:
    return (
        (value_hash(name), _ROW.pack(offset, *cell))
        for name, value in metadata.items()
        for cell in _cells(value)
    )


COLUMNS = Listing(Table.COLUMNS, 224, ROW, _rows_of)  # With one row each, 224 ids fill a 4 KB page.


@dataclass(frozen=True, eq=False)
class Column:
    """The rows of one field, in id order. An image has one row, several for a list, or none."""

    ids: np.ndarray
    kinds: np.ndarray
    highs: np.ndarray
    lows: np.ndarray

    @classmethod
    def of(cls, records: Iterable[tuple[bytes, bytes | bytearray | memoryview]]) -> Self:
        ids, rows = COLUMNS.decode(records)
        return cls(ids, *(np.ascontiguousarray(rows[name]) for name in ("kind", "high", "low")))

    def compare(self, cell: Cell, signs: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """Find the values that are below (-1), equal to (0) or above (1) a cell's, as `signs` asks.

        Returns the sorted ids of those that are, and of those that only the entry can decide.
        """
        kind, high, low = cell
        if kind in (NUMBER, TEXT):
            comparable, tied = self.kinds == kind, self.highs == high
            below = (self.highs < high) | (tied & (self.lows < low))
            equal = tied & (self.lows == low)
        else:
            comparable = (self.kinds >= DATE) & (self.kinds <= AWARE)
            below, equal = self._compare_times(cell)
        outcomes = {-1: below, 0: equal, 1: ~(below | equal)}
        passing = comparable & np.logical_or.reduce([outcomes[sign] for sign in signs])
        if kind == TEXT and low % 256 > _TEXT_BYTES:
            return self.ids[passing & ~equal], self.ids[comparable & equal]
        return self.ids[passing], self.ids[:0]

    def _compare_times(self, cell: Cell) -> tuple[np.ndarray, np.ndarray]:
        """Compare by day if either value is a date, by instant if both have a zone, and else by clock."""
        kind, clock, instant = cell
        midnight = clock - clock % _DAY
        difference = self.highs - clock
        if kind == AWARE:
            difference = np.where(self.kinds == AWARE, self.lows - instant, difference)
        if kind == DATE:
            return difference < 0, (difference >= 0) & (difference < _DAY)
        difference = np.where(self.kinds == DATE, self.highs - midnight, difference)
        return difference < 0, difference == 0

    def containing(self, item: object) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted ids of the lists with an item that hashes like `item`, and of the long lists."""
        listed = (self.kinds == ITEM) & (self.highs == _item_cell(item)[1])
        return self.ids[listed], self.ids[self.kinds == LONG_LIST]
