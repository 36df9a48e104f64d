"""L2 normalisation."""

import numpy as np


def l2_normalise(vectors: np.ndarray, *, floor: float = 1e-9) -> np.ndarray:
    """Scale to length 1 along the last axis. Vectors shorter than `floor`, such as zero, stay short."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), floor)
