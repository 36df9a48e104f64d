"""A query's options: how it is compared, and which hits are wanted."""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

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

    def __post_init__(self) -> None:
        if operator.index(self.k) < 1:
            raise ValueError(f"k must be at least 1, not {self.k}")
        if not (self.min_score is None or isinstance(self.min_score, Real)):
            raise TypeError(f"min_score takes a number, not {type(self.min_score).__name__}")
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise ValueError(f"min_score must be between 0 and 1, as scores are, not {self.min_score}")
        name = self.group_by
        if isinstance(name, tuple) or not isinstance(name, Hashable) or callable(name):
            raise TypeError(f"group_by takes the name of one metadata field, not {type(name).__name__}")

    def group_of(self, hit: Hit) -> Hashable:
        """Return what a group's hits have in common. An image without the field is a group by itself."""
        grouped = self.group_by is not None and self.group_by in hit.metadata
        return (True, _hashable(hit.metadata[self.group_by])) if grouped else (False, hit.key)

    def first_of_each_group(self, hits: Iterable[Hit]) -> list[Hit]:
        firsts: dict[Hashable, Hit] = {}
        for hit in hits:
            firsts.setdefault(self.group_of(hit), hit)
        return list(firsts.values())


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _hashable(item)) for name, item in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value
