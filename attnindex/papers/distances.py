"""The Euclidean distance, by which all three papers compare regions."""

import numpy as np

from attnindex.jit import Array2, f32, kernel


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
