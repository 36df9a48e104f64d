"""The parts of the appearance descriptor, and its typical value. Released indexes depend on every number."""

import numpy as np

# The bytes of each part. `hsv.py` makes "colour", `shape.py` "grid" and "rings", and `texture.py` "texture"
# and "tint". "aspect" holds the aspect ratio of the region's box.
PARTS = {"colour": 126, "grid": 64, "rings": 24, "texture": 60, "tint": 40, "aspect": 5}
CHROMATIC = slice(120)  # This selects the colour histogram without its grey bins.

# `TYPICAL` is roughly the mean descriptor of everyday photos: warm hues and sky blue are common, the middle
# of a box holds more edges than its corners, and texture patterns grow busier with their radius.
_HUES = [24, 27, 26, 22, 13, 7, 4, 3, 3, 3, 4, 8, 11, 8, 4, 2, 2, 2, 4, 11]
_PATTERNS = [
    [67, 34, 30, 40, 27, 14, 9, 9, 3, 29],
    [60, 37, 29, 35, 28, 16, 12, 12, 7, 39],
    [50, 36, 29, 30, 26, 19, 18, 22, 14, 49],
    *[[85, 41, 35, 36, 28, 17, 14, 14, 8, 39]] * 2,
]
TYPICAL = np.concatenate(
    [
        np.outer(_HUES, [1.15, 1.05, 1.1, 1.1, 0.7, 0.9]).ravel(),
        [13, 25, 31, 38, 41, 24],
        np.outer([25, 29, 30, 36, 30, 35, 25, 29], [1.1, 0.97, 0.97, 0.97] * 2).ravel(),
        np.outer([30, 50, 61, 54], [0.82, 1.12, 1.04, 1.04, 1.12, 0.82]).ravel(),
        np.repeat(_PATTERNS, 2, axis=0).ravel(),
        [4, 53, 173, 90, 15],
    ],
    dtype=np.float32,
)


def part_weights(**weights: float) -> np.ndarray:
    """Return a weight for each element of the descriptor, given one for each of its parts."""
    return np.repeat([weights[name] for name in PARTS], list(PARTS.values())).astype(np.float32)


def with_features(appearance: np.ndarray, count: int, value: float) -> np.ndarray:
    """Extend one value for each element of this descriptor to the descriptor of a preset with a network.

    That has `count` features, which get `value`, and then the region's contrast, which gets 0.
    """
    return np.concatenate([appearance, np.full(count, value), [0]], dtype=np.float32)
