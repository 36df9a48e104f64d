"""Choosing the images that are worth scoring in full."""

import numpy as np

from attnindex.search.filters import Filter


def lowest_cost(ids: np.ndarray, costs: np.ndarray, allowed: Filter, size: int) -> np.ndarray:
    """Return at least `size` of `ids` with the lowest `costs`, or all if fewer pass the filter.

    Images that tie with the last are taken too, so the choice does not depend on the order of adds.
    """
    # Metadata is read in order of cost, in growing rounds, until enough have passed.
    found, reach, floor = np.empty(0, np.int64), size, -np.inf
    while len(found) < size and floor < np.inf:
        ceiling = np.partition(costs, reach - 1)[reach - 1] if reach < len(costs) else np.inf
        found = np.concatenate([found, allowed.keep(ids[(costs > floor) & (costs <= ceiling)])])
        floor, reach = ceiling, 2 * reach
    return found


def top_k_mask(values: np.ndarray, count: int) -> np.ndarray:
    """Return which are the `count` highest values, or tie with the last of them."""
    return values >= (np.partition(values, -count)[-count] if count < len(values) else 0)
