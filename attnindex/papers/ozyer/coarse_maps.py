"""The 42 feature maps at pyramid level 4, where Itti and Koch add them up, in a form that can be stored."""

import numpy as np

from attnindex.geometry.frozen.maps import average_map
from attnindex.vision.attention.feature_maps import CHANNEL_COUNT, FeatureMaps, stack_peaks
from attnindex.vision.attention.itti_koch import normalisation_gains
from attnindex.vision.description import MAX_MAP_VALUE, UINT16_SCALE

MAXIMUM_STEP = MAX_MAP_VALUE / UINT16_SCALE  # A map's maximum is stored as a multiple of this.


def coarsen(maps: FeatureMaps) -> FeatureMaps:
    """Return the maps at the size of the coarsest, rounded so that storing them loses nothing more."""
    size = maps.stacks[-1].shape[:0:-1]
    stack = np.stack([average_map(m, size) for s in maps.stacks for m in s])
    maxima = stack.max(axis=(1, 2))
    rounded = _to_bytes(stack, maxima) * (np.round(maxima / MAXIMUM_STEP) * MAXIMUM_STEP / 255)[:, None, None]
    maxima, local_maxima = stack_peaks(rounded)
    return FeatureMaps((rounded[:14], rounded[14:28], rounded[28:]), maxima, local_maxima)


def encode_maps(maps: FeatureMaps) -> np.ndarray:
    """Return coarse maps as one uint8 stack, in which 255 is each map's maximum."""
    return _to_bytes(np.concatenate(maps.stacks), maps.maxima)


def conspicuities(levels: np.ndarray, maxima: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the conspicuity maps, as `attend` gives them, of many images' encoded maps of one shape."""
    count, _, height, width = levels.shape
    factors = (gains * maxima / 255).astype(np.float32).reshape(count, -1, CHANNEL_COUNT)
    sums = np.einsum("isc,iscyx->icyx", factors, levels.reshape(*factors.shape, height, width))
    orientations = normalise(sums[:, 3:].reshape(-1, height, width)).reshape(count, -1, height, width)
    features = np.stack([sums[:, 0], sums[:, 1] + sums[:, 2], orientations.sum(axis=1)], axis=1)
    return normalise(features.reshape(-1, height, width)).reshape(features.shape)


def normalise(stack: np.ndarray) -> np.ndarray:
    """Apply Itti's normalisation N(.) to each map of a stack."""
    return stack * normalisation_gains(*stack_peaks(stack))[:, None, None]


def _to_bytes(stack: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    return (stack * (255 / np.maximum(maxima, MAXIMUM_STEP / 2))[:, None, None] + 0.5).astype(np.uint8)
