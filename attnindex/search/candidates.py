"""Choosing the images that are worth scoring in full."""

from collections.abc import Callable

import numpy as np

from attnindex.search.filters import Filter

# Given a filter and the size of the shortlist, returns the ids of some likely matches that pass the filter.
CandidateSource = Callable[[Filter, int], np.ndarray]


def find_candidates(allowed: Filter, size: int, source: CandidateSource) -> np.ndarray:
    """Return the ids that a source proposes, or all that are allowed if they fit the shortlist."""
    return allowed.ids() if allowed.most <= size else source(allowed, size)


def cheapest(ids: np.ndarray, costs: np.ndarray, allowed: Filter, size: int) -> np.ndarray:
    """Return at least `size` of `ids` with the lowest `costs`, or all if fewer pass the filter.

    Images that tie with the last are taken too, so the choice does not depend on the order of adds.
    """
    # Metadata is read for the cheapest images first, in growing rounds, until enough have passed.
    found, reach, floor = np.empty(0, np.int64), size, -np.inf
    while len(found) < size and floor < np.inf:
        ceiling = np.partition(costs, reach - 1)[reach - 1] if reach < len(costs) else np.inf
        found = np.concatenate([found, allowed.keep(ids[(costs > floor) & (costs <= ceiling)])])
        floor, reach = ceiling, 2 * reach
    return found


def leaders(values: np.ndarray, count: int) -> np.ndarray:
    """Return which are the `count` highest values, or tie with the last of them."""
    return values >= (np.partition(values, -count)[-count] if count < len(values) else 0)
