"""Choosing the images that are ranked in full: by metadata, and by the cost from the scan."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from attnindex.store import Snapshot

Where = Mapping[Any, Any] | Callable[[Mapping[Any, Any]], object]
Scan = Callable[[], tuple[np.ndarray, np.ndarray]]

_MISSING = object()


def shortlist(snapshot: Snapshot, where: Where | None, size: int | None, scan: Scan) -> np.ndarray:
    """Return the ids of the `size` cheapest images that pass `where`, or of all of them if it is None.

    Images that tie with the last are taken too, so the choice does not depend on the order of adds.
    """
    pool = None
    if isinstance(where, Mapping) and where:
        pool = reduce(_common, sorted((snapshot.having(*field) for field in where.items()), key=len))
    passes = _test(snapshot, where)
    if size is None or (snapshot.count if pool is None else len(pool)) <= size:
        return passes(snapshot.ids() if pool is None else pool)
    ids, costs = scan()
    if pool is not None:
        ids, costs = pool, costs[np.searchsorted(ids, pool)]
    # Metadata is read for the cheapest images first, in growing rounds, until enough have passed.
    found, reach, floor = np.empty(0, np.int64), size, -np.inf
    while len(found) < size and floor < np.inf:
        ceiling = np.partition(costs, reach - 1)[reach - 1] if reach < len(costs) else np.inf
        found = np.concatenate([found, passes(ids[(costs > floor) & (costs <= ceiling)])])
        floor, reach = ceiling, 2 * reach
    return found


def _common(few: np.ndarray, many: np.ndarray) -> np.ndarray:
    return few[many[np.searchsorted(many, few).clip(max=len(many) - 1)] == few]


def _test(snapshot: Snapshot, where: Where | None) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function that keeps the ids whose metadata passes `where`."""
    if where is None:
        return lambda ids: ids

    def holds(metadata: Mapping[Any, Any]) -> bool:
        if isinstance(where, Mapping):
            return all(metadata.get(name, _MISSING) == value for name, value in where.items())
        return bool(where(metadata))

    return lambda ids: ids[np.array([holds(snapshot.entry(i).metadata) for i in ids.tolist()], bool)]
