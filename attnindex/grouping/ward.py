"""Agglomerative clustering with Ward's linkage, by nearest-neighbour chains (Murtagh), in linear memory."""

from collections.abc import Sequence

import numpy as np

from attnindex.jit import Array1, Out2, f32, f64, i64, kernel


def ward_labels(points: np.ndarray, counts: Sequence[int]) -> list[np.ndarray]:
    """Return, for each count of groups, a label from 0 for each point."""
    joins, costs = _merge(points.astype(f32, order="C"))
    # Cutting by the order of merges, not by their cost, gives the count even where costs tie.
    order, cuts = np.argsort(costs, kind="stable"), []
    for count in counts:
        roots, merged = np.arange(len(points)), order[: len(points) - count]
        roots[merged] = joins[merged]
        while (roots != roots[roots]).any():
            roots = roots[roots]
        cuts.append(np.unique(roots, return_inverse=True)[1])
    return cuts


@kernel(reorder=True)
def _merge(centres: Out2[f32]) -> tuple[Array1[i64], Array1[f64]]:
    """Merge all points into one group, using `centres` up. A group goes by the row of one of its points.

    Return for each row the row that its group was merged into, and the cost; for the last, infinity.
    """
    count, width = centres.shape
    joins, costs, sizes = np.zeros(count, i64), np.full(count, np.inf), np.full(count, 1.0)
    chain, length, left = np.zeros(count, i64), 1, count  # Row 0 is never merged away, and starts each chain.
    while left > 1:
        last, before = chain[length - 1], chain[max(length - 2, 0)]
        best, least = -1, np.inf
        for other in range(count):
            if sizes[other] > 0 and other != last:
                distance = f32(0)
                for i in range(width):
                    step = centres[last, i] - centres[other, i]
                    distance += step * step
                cost = distance * (sizes[last] * sizes[other] / (sizes[last] + sizes[other]))
                if cost < least or (cost == least and other == before):
                    best, least = other, cost
        # The chain grows until its last two groups are each other's nearest. Rounding could instead lead
        # back to an earlier link; that ends the chain too, or it would go round for ever.
        known = False
        for place in range(length):
            known |= chain[place] == best
        if not known:
            chain[length] = best
            length += 1
            continue
        kept, gone = min(last, before), max(last, before)
        share = f32(sizes[gone] / (sizes[kept] + sizes[gone]))
        for i in range(width):
            centres[kept, i] += share * (centres[gone, i] - centres[kept, i])
        joins[gone], costs[gone] = kept, least
        sizes[kept] += sizes[gone]
        sizes[gone], length, left = 0, max(length - 2, 1), left - 1
    return joins, costs
