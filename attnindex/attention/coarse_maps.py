"""The 42 feature maps at pyramid level 4, where Itti and Koch add them up, in a form that can be stored."""

import cv2
import numpy as np

from attnindex.attention.feature_maps import FeatureMaps
from attnindex.description import MAP_RANGE, UNIT

STEP = MAP_RANGE / UNIT  # Of a stored maximum.


def coarsen(maps: FeatureMaps) -> FeatureMaps:
    """Return the maps at the size of the coarsest, rounded so that storing them loses nothing more."""
    size = maps.stacks[-1].shape[:0:-1]
    stack = np.stack([cv2.resize(m, size, interpolation=cv2.INTER_AREA) for s in maps.stacks for m in s])
    maxima = stack.max(axis=(1, 2))
    return FeatureMaps.measure(_stacks(_levels(stack, maxima), np.round(maxima / STEP) * STEP))


def encode_maps(maps: FeatureMaps) -> np.ndarray:
    """Return coarse maps as one uint8 stack, in which 255 is each map's maximum."""
    return _levels(np.concatenate(maps.stacks), maps.maxima)


def restore_maps(levels: np.ndarray, maxima: np.ndarray, local_maxima: np.ndarray) -> FeatureMaps:
    """Undo `encode_maps`."""
    return FeatureMaps(_stacks(levels, maxima), maxima, local_maxima)


def _levels(stack: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    return (stack * (255 / np.maximum(maxima, STEP / 2))[:, None, None] + 0.5).astype(np.uint8)


def _stacks(levels: np.ndarray, maxima: np.ndarray) -> tuple[np.ndarray, ...]:
    values = levels * (maxima / 255).astype(np.float32)[:, None, None]
    return tuple(values.reshape(3, -1, *levels.shape[1:]))
