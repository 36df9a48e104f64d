"""Agglomerative clustering with Ward's linkage, by nearest-neighbour chains (Murtagh), in linear memory."""

from collections.abc import Sequence

import numpy as np

from attnindex.jit import Array1, Out2, f32, f64, i64, kernel


def ward_labels(points: np.ndarray, counts: Sequence[int]) -> list[np.ndarray]:
    """Return, for each count of clusters, each point's label. Labels start at 0."""
    parents, costs = _nearest_neighbour_chain(points.astype(f32, order="C"))
    # Cutting the dendrogram by the order of merges, not at a cost, gives the exact count despite ties.
    order, cuts = np.argsort(costs, kind="stable"), []
    for count in counts:
        roots, merged = np.arange(len(points)), order[: len(points) - count]
        roots[merged] = parents[merged]
        while (roots != roots[roots]).any():
            roots = roots[roots]
        cuts.append(np.unique(roots, return_inverse=True)[1])
    return cuts


@kernel(reorder=True)
def _nearest_neighbour_chain(centres: Out2[f32]) -> tuple[Array1[i64], Array1[f64]]:
    """Merge all points into one cluster, overwriting `centres`. A cluster is known by the row of a member.

    Return for each row the row into which its cluster was merged, and the cost. The cost of the last row left
    is infinite.
    """
    count, width = centres.shape
    parents, costs, sizes = np.zeros(count, i64), np.full(count, np.inf), np.full(count, 1.0)
    chain, length = np.zeros(count, i64), 1  # Row 0 is never merged away, and starts each chain.
    remaining = count
    while remaining > 1:
        last, previous = chain[length - 1], chain[max(length - 2, 0)]
        best, best_cost = -1, np.inf
        for other in range(count):
            if sizes[other] > 0 and other != last:
                distance = f32(0)
                for i in range(width):
                    step = centres[last, i] - centres[other, i]
                    distance += step * step
                cost = distance * (sizes[last] * sizes[other] / (sizes[last] + sizes[other]))
                if cost < best_cost or (cost == best_cost and other == previous):
                    best, best_cost = other, cost
        # The chain grows until its last two clusters are each other's nearest. Rounding could instead lead
        # back to an earlier link. That ends the chain too, or it would loop for ever.
        in_chain = False
        for link in range(length):
            in_chain |= chain[link] == best
        if not in_chain:
            chain[length] = best
            length += 1
            continue
        kept, absorbed = min(last, previous), max(last, previous)
        share = f32(sizes[absorbed] / (sizes[kept] + sizes[absorbed]))
        for i in range(width):
            centres[kept, i] += share * (centres[absorbed, i] - centres[kept, i])
        parents[absorbed], costs[absorbed] = kept, best_cost
        sizes[kept] += sizes[absorbed]
        sizes[absorbed], length, remaining = 0, max(length - 2, 1), remaining - 1
    return parents, costs
