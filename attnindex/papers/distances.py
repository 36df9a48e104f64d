"""The Euclidean distance, by which all three papers compare regions."""

import numpy as np

from attnindex.jit import Array2, f32, kernel


def unit_cosines(vectors: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return all pairs' cosines for unit vectors, by their distances, so that equal ones get exactly 1."""
    return 1 - euclidean_distances(vectors, queries) ** 2 / 2


@kernel(reorder=True)
def euclidean_distances(vectors: Array2[f32], queries: Array2[f32]) -> Array2[f32]:
    """Return all pairs' distances. Unlike a matrix product, this puts equal vectors exactly 0 apart."""
    out = np.empty((len(vectors), len(queries)), f32)
    for row in range(len(vectors)):
        for column in range(len(queries)):
            total = f32(0)
            for i in range(vectors.shape[1]):
                step = vectors[row, i] - queries[column, i]
                total += step * step
            out[row, column] = np.sqrt(total)
    return out
