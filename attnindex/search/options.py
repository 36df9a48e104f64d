"""A query's options: how it is compared, and which hits are wanted."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

from attnindex.matching.confidence import MIN_VERIFIED_CONFIDENCE

if TYPE_CHECKING:  # The command line's help imports this module, and loads no NumPy.
    from attnindex.results import Hit


@dataclass(frozen=True)
class CompareOptions:
    """How to compare; see `Index.query`. All but `focus` are variants, read only under `papers/`."""

    focus: str = "object"
    attention: str | None = None
    significance: str | None = None
    features: str | None = None
    query_regions: int | None = None
    stored_regions: int | None = None

    def __post_init__(self) -> None:
        if self.focus not in ("object", "scene"):
            raise ValueError(f"focus={self.focus!r}: it takes one of 'object', 'scene'")

    @property
    def has_variants(self) -> bool:
        return self != CompareOptions(self.focus)


@dataclass(frozen=True)
class Selection:
    """Which hits are wanted; see `Index.query`."""

    k: int
    verified: bool = False
    min_score: float | None = None
    group_by: Hashable | None = None
    min_confidence: float | None = None

    def __post_init__(self) -> None:
        if operator.index(self.k) < 1:
            raise ValueError(f"k must be at least 1, not {self.k}")
        check_flag("verified", self.verified, "; for a higher chance than its own, pass min_confidence")
        for option, value in ("min_score", self.min_score), ("min_confidence", self.min_confidence):
            if isinstance(value, bool) or not (value is None or isinstance(value, Real)):
                raise TypeError(f"{option} takes a number, not {type(value).__name__}")
            if value is not None and not 0 <= value <= 1:
                raise ValueError(f"{option} must be between 0 and 1, not {value}")
        check_field_name(self.group_by)

    @property
    def lowest_confidence(self) -> float:
        return max(self.min_confidence or 0, MIN_VERIFIED_CONFIDENCE * self.verified)

    def admits(self, hit: Hit) -> bool:
        return hit.score >= (self.min_score or 0) and hit.confidence >= self.lowest_confidence

    def first_of_each_group(self, hits: Iterable[Hit]) -> list[Hit]:
        firsts: dict[Hashable, Hit] = {}
        for hit in hits:
            firsts.setdefault(thing_of(hit.key, hit.metadata, self.group_by), hit)
        return list(firsts.values())


def check_flag(name: str, value: object, advice: str = "") -> None:
    """Refuse anything but a bool, of Python or of NumPy."""
    if type(value).__name__ != "bool":
        raise TypeError(f"{name} takes True or False, not {value!r}{advice}")


def check_field_name(group_by: object) -> None:
    """Refuse a `group_by` that cannot name one metadata field."""
    if isinstance(group_by, tuple) or not isinstance(group_by, Hashable) or callable(group_by):
        raise TypeError(f"group_by takes the name of one metadata field, not {type(group_by).__name__}")


def group_of(metadata: Mapping[Any, Any], name: Hashable | None) -> Hashable:
    """Return what the images with this value of the field `name` have in common; None without the field."""
    return (_hashable(metadata[name]),) if name is not None and name in metadata else None


def thing_of(key: str, metadata: Mapping[Any, Any], group_by: Hashable | None) -> Hashable:
    """Return what the images of one thing have in common. An image with no group is a thing by itself."""
    return group_of(metadata, group_by) or key


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _hashable(item)) for name, item in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
