"""The Euclidean distance, by which all three papers compare regions."""

import numpy as np

from attnindex.jit import kernel


@kernel
def distances(vectors: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return Euclidean distances. Unlike with a matrix product, equal vectors are exactly 0 apart."""
    out = np.empty((len(vectors), len(queries)), np.float32)
    for row in range(len(vectors)):
        for column in range(len(queries)):
            total = np.float32(0)
            for i in range(vectors.shape[1]):
                step = vectors[row, i] - queries[column, i]
                total += step * step
            out[row, column] = np.sqrt(total)
    return out
