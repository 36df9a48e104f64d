"""Scaling vectors to unit length."""

import numpy as np


def unit(vectors: np.ndarray, *, floor: float = 1e-9) -> np.ndarray:
    """Scale along the last axis to length 1. Vectors shorter than `floor`, such as zero, stay short."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), floor)
