"""The `where` option: which images a search may return."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from attnindex.store import Snapshot

Where = Mapping[Any, Any] | Callable[[Mapping[Any, Any]], object]

_MISSING = object()


class Filter:
    """The images of a snapshot whose metadata passes `where`.

    Attributes
    ----------
    pool
        Sorted ids that include all that pass, from the store's lists of fields; None if any image may pass.
    most
        No more images than this pass.
    """

    def __init__(self, snapshot: Snapshot, where: Where | None) -> None:
        if not (where is None or isinstance(where, Mapping) or callable(where)):
            raise TypeError(
                f"where takes a dict of metadata values or a function, not {type(where).__name__}"
            )
        self._snapshot, self._where = snapshot, where
        lists = [snapshot.having(*field) for field in where.items()] if isinstance(where, Mapping) else []
        self.pool = reduce(_intersection, sorted(lists, key=len)) if lists else None
        self.most = snapshot.count if self.pool is None else len(self.pool)

    def ids(self) -> np.ndarray:
        """Return the ids of all images that pass."""
        return self.keep(self._snapshot.ids() if self.pool is None else self.pool)

    def keep(self, ids: np.ndarray) -> np.ndarray:
        """Return those of `ids` that pass. This reads the metadata of each."""
        if self._where is None:
            return ids
        return ids[
            np.array([_passes(self._snapshot.entry(i).metadata, self._where) for i in ids.tolist()], bool)
        ]


def _passes(metadata: Mapping[Any, Any], where: Where) -> bool:
    if isinstance(where, Mapping):
        return all(metadata.get(name, _MISSING) == value for name, value in where.items())
    return bool(where(metadata))


def _intersection(few: np.ndarray, many: np.ndarray) -> np.ndarray:
    return few[many[np.searchsorted(many, few).clip(max=len(many) - 1)] == few]
