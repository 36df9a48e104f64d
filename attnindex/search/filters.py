"""Filters on metadata: which images a query may return.

A dict is answered from the store's lists and columns, which settle nearly every image without reading its
entry. `_Condition.holds` defines the answer, and settles the rest.
"""

import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property, reduce
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from attnindex.results import Hit
from attnindex.store import Snapshot, has_exact_hash, sort_key_of

Where = Mapping[Any, Any] | Callable[[Mapping[Any, Any]], object]

# For each range operator, the signs of (stored value - operand) that pass.
_RANGES = {"$gt": (1,), "$gte": (0, 1), "$lt": (-1,), "$lte": (-1, 0)}
OPERATORS = (*_RANGES, "$eq", "$ne", "$in", "$contains")

_MAX_LOOKED_UP = 32  # A longer list of values is found in one pass over the field's column.
_ENTRIES_PER_LOOKUP = 8  # Reading this many entries takes about as long as looking one value up.

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NO_IDS = np.empty(0, np.int64)


class Filter:
    """The images of a snapshot whose metadata passes `where`, other than the one under the key `without`.

    Attributes
    ----------
    pool
        The sorted ids of the images that pass, but for the test of a function; or None for all.
    max_count
        No more images than this pass.
    """

    def __init__(self, snapshot: Snapshot, where: Where | None, without: str | None = None) -> None:
        if not (where is None or isinstance(where, Mapping) or callable(where)):
            raise TypeError(
                f"where takes a dict of metadata values or a function, not {type(where).__name__}"
            )
        if not (without is None or isinstance(without, str)):
            raise TypeError(f"without takes one key, which is text, not {type(without).__name__}")
        self.snapshot = snapshot
        self._function = None if isinstance(where, Mapping) else where
        conditions = list(_parse(where)) if isinstance(where, Mapping) else []
        left_out = snapshot.find(without)
        self._left_out = _NO_IDS if left_out is None else np.array([left_out])
        self.pool = _without(_passing(snapshot, conditions), self._left_out) if conditions else None
        self.max_count = snapshot.count - len(self._left_out) if self.pool is None else len(self.pool)

    def possible(self) -> np.ndarray:
        """Return the sorted ids of the `max_count` images that may pass. It calls no function."""
        if self.pool is not None:
            return self.pool
        ids = self.snapshot.ids()
        return np.delete(ids, np.searchsorted(ids, self._left_out)) if len(self._left_out) else ids

    def ids(self) -> np.ndarray:
        """Return the sorted ids of all images that pass."""
        return self.possible() if self._function is None else self.keep(self.possible())

    def keep(self, ids: np.ndarray) -> np.ndarray:
        """Return those of `ids` that pass. For a function, this reads the metadata of each."""
        ids = _without(ids, self._left_out) if self.pool is None else ids[_is_in(ids, self.pool)]
        return ids if self._function is None else _tested(self.snapshot, ids, self._function)

    def in_snapshot(self, snapshot: Snapshot) -> "Filter":
        """Return this filter for a later snapshot of the same `version`, with no look-up repeated."""
        same = copy(self)
        same.snapshot = snapshot
        return same

    def without_groups(self, name: Hashable, hits: Sequence[Hit]) -> "Filter":
        """Return the filter that also leaves out these hits, and the images with their values of a field."""
        snapshot, narrower = self.snapshot, copy(self)
        values = [hit.metadata[name] for hit in hits if name in hit.metadata]
        left_out = [np.sort(np.array([snapshot.id_of(hit.key) for hit in hits], np.int64))]
        for value in values:
            ids = snapshot.ids_with_field(name, value) if has_exact_hash(name) else snapshot.ids()
            exact = has_exact_hash(name) and has_exact_hash(value)
            left_out.append(
                ids if exact else _tested(snapshot, ids, lambda m: name in m and m[name] in values)
            )
        narrower.pool = _without(self.possible(), _union(left_out))
        narrower.max_count = len(narrower.pool)
        return narrower


class _Found(NamedTuple):
    """The sorted ids of the images that surely pass a condition, and of the others that may."""

    sure: np.ndarray = _NO_IDS
    unsure: np.ndarray = _NO_IDS


@dataclass(frozen=True)
class _Condition:
    """A field passes if the operator holds for any of `operands`, or with `$ne` if it equals none."""

    name: object
    operator: str
    operands: list[Any]

    @cached_property
    def _by_kind(self) -> tuple[set[str | float], list[Any]]:
        """The operands that are text or numbers, which a column holds and a set can find; and the others."""
        plain, others = set[str | float](), []
        for operand in self.operands:
            if type(operand) is str or (type(operand) in (int, float, bool) and abs(operand) < 2**63):
                plain.add(operand)
            else:
                others.append(operand)
        return plain, others

    def holds(self, metadata: Mapping[Any, Any]) -> bool:
        if self.name not in metadata:
            return self.operator == "$ne"
        value = metadata[self.name]
        if self.operator in _RANGES:
            return any(_compare(value, operand) in _RANGES[self.operator] for operand in self.operands)
        values = [value] if self.operator != "$contains" else value if isinstance(value, list) else []
        plain, others = self._by_kind
        equal = any(
            (isinstance(item, str | int | float) and item in plain)
            or any(_equal(item, each) for each in others)
            for item in values
        )
        return equal != (self.operator == "$ne")

    def look_up(self, snapshot: Snapshot) -> _Found:
        if not has_exact_hash(self.name):
            return _Found(unsure=snapshot.ids())
        answers, operands = [], self.operands
        if len(operands) > _MAX_LOOKED_UP and snapshot.header.columns:
            plain, others = self._by_kind
            found = _Found(*snapshot.column(self.name).among(plain))
            # A column has only the start of long text, which many other values may share.
            if len(found.unsure) <= _ENTRIES_PER_LOOKUP * len(plain):
                answers, operands = [found], others
        answers += [_Found(*self._look_up(snapshot, operand)) for operand in operands]
        sure = _union([answer.sure for answer in answers])
        unsure = _without(_union([answer.unsure for answer in answers]), sure)
        if self.operator == "$ne":
            ids = snapshot.ids()
            sure = np.delete(ids, np.searchsorted(ids, np.concatenate([sure, unsure])))
        return _Found(sure, unsure)

    def _look_up(self, snapshot: Snapshot, operand: Any) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(operand, date) and not snapshot.header.columns:
            return _Found()  # Format 1 stored no dates.
        if self.operator == "$contains":
            listed, long_lists = snapshot.column(self.name).containing(operand)
            return (
                (listed, long_lists) if has_exact_hash(operand) else (_NO_IDS, _union([listed, long_lists]))
            )
        if self.operator in _RANGES or isinstance(operand, date):
            if (cell := sort_key_of(operand)) is None:  # A number that cannot be stored, such as a Fraction.
                return _NO_IDS, snapshot.column(self.name).ids
            return snapshot.column(self.name).compare(cell, _RANGES.get(self.operator, (0,)))
        listed = snapshot.ids_with_field(self.name, operand)
        return (listed, _NO_IDS) if has_exact_hash(operand) else (_NO_IDS, listed)


def _parse(where: Mapping[Any, Any]) -> Iterator[_Condition]:
    for name, wanted in where.items():
        has_operators = isinstance(wanted, Mapping) and any(map(_is_operator, wanted))
        if (
            _is_operator(name)
            and not has_operators
            and (name in OPERATORS or isinstance(wanted, list | tuple | Mapping))
        ):
            raise ValueError(
                f"where has no operator {name!r} at its top level: it maps fields to conditions, as in "
                "{'year': {'$gte': 2020}}, and all must hold; use a function for anything else"
            )
        for operator, operand in wanted.items() if has_operators else [("$eq", wanted)]:
            yield _Condition(name, operator, _operands(name, operator, operand))


def _is_operator(name: object) -> bool:
    return isinstance(name, str) and name.startswith("$")


def _operands(name: object, operator: object, operand: Any) -> list[Any]:
    """Check an operator's operand, and return the values that it stands for."""
    if operator not in OPERATORS:
        raise ValueError(
            f"where: {operator!r} on {name!r} is not an operator; the operators are {', '.join(OPERATORS)}"
        )
    if operator == "$in":
        if isinstance(operand, str | bytes | Mapping) or not isinstance(operand, Collection):
            raise TypeError(f"where: $in on {name!r} takes a list, not {type(operand).__name__}")
        return [reading for item in operand for reading in _readings(item)]
    readings = _readings(operand)
    if operator in _RANGES and not isinstance(readings[0], Real | str | date):
        raise TypeError(
            f"where: {operator} on {name!r} takes a number, text, a date or a datetime, "
            f"not {type(operand).__name__}"
        )
    return readings


def _readings(operand: Any) -> list[Any]:
    """Return an operand as a plain value. ISO 8601 text also stands for its date, since JSON has none."""
    if isinstance(operand, np.datetime64) and isinstance(operand.item(), int):
        operand = operand.astype("datetime64[us]")  # Python has no finer times.
    if isinstance(operand, np.generic):
        operand = operand.item()
    if isinstance(operand, str) and (day := _ISO_DATE.match(operand)):
        with suppress(ValueError):
            return [operand, (date if day[0] == operand else datetime).fromisoformat(operand)]
    return [operand]


def _equal(value: Any, operand: Any) -> bool:
    return _compare(value, operand) == 0 if isinstance(operand, date) else bool(value == operand)


def _compare(value: Any, operand: Any) -> int | None:
    """Return the sign of `value - operand`, or None if they are of kinds that have no order together."""
    if not any(isinstance(value, kind) and isinstance(operand, kind) for kind in (Real, str, date)):
        return None
    if isinstance(value, datetime) and isinstance(operand, datetime):
        if value.utcoffset() is None or operand.utcoffset() is None:
            value, operand = value.replace(tzinfo=None), operand.replace(tzinfo=None)
    elif isinstance(value, date):
        value, operand = value.toordinal(), operand.toordinal()
    return -1 if value < operand else 1 if value > operand else 0 if value >= operand else None


def _passing(snapshot: Snapshot, conditions: list[_Condition]) -> np.ndarray:
    answers = [condition.look_up(snapshot) for condition in conditions]
    possible = sorted((_union(list(answer)) for answer in answers), key=len)
    ids = reduce(lambda few, many: few[_is_in(few, many)], possible)
    unsure = ids[_is_in(ids, _union([answer.unsure for answer in answers]))]
    passed = _tested(snapshot, unsure, lambda metadata: all(c.holds(metadata) for c in conditions))
    return _without(ids, _without(unsure, passed))


def _tested(snapshot: Snapshot, ids: np.ndarray, test: Callable[[Mapping[Any, Any]], object]) -> np.ndarray:
    return ids[np.array([bool(test(snapshot.entry(image_id).metadata)) for image_id in ids.tolist()], bool)]


def _is_in(ids: np.ndarray, sorted_ids: np.ndarray) -> np.ndarray:
    if not len(sorted_ids):
        return np.zeros(len(ids), bool)
    return sorted_ids[np.searchsorted(sorted_ids, ids).clip(max=len(sorted_ids) - 1)] == ids


def _without(ids: np.ndarray, sorted_ids: np.ndarray) -> np.ndarray:
    return ids[~_is_in(ids, sorted_ids)] if len(sorted_ids) else ids


def _union(lists: list[np.ndarray]) -> np.ndarray:
    """Join sorted lists of ids into one, in which each id comes once."""
    filled = [ids for ids in lists if len(ids)]
    ids = np.sort(np.concatenate(filled), kind="stable") if len(filled) > 1 else (*filled, _NO_IDS)[0]
    return np.delete(ids, np.flatnonzero(ids[1:] == ids[:-1]))
