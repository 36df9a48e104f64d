"""How the mobile preset describes an image."""

from functools import lru_cache

import numpy as np

from attnindex.presets.default.describer import DefaultDescriber
from attnindex.presets.mobile.features import region_features, whitened
from attnindex.presets.mobile.layout import APPEARANCE_STEPS, FEATURE_STEP, MAX_NIBBLE
from attnindex.presets.mobile.weights import MODEL, packed_network
from attnindex.vision.description import SCENE
from attnindex.vision.descriptors.parts import CHROMATIC
from attnindex.vision.descriptors.simhash import SimHash, pack_nibbles
from attnindex.vision.network.mobilenet import MobileNet
from attnindex.vision.regions.segmentation import Segmentation

# A worker process gets a new describer with each task, so the loaded network is cached outside it.
_load_network = lru_cache(maxsize=1)(MobileNet)


class MobileDescriber(DefaultDescriber):
    """Adds MobileNet's features to the default's descriptors. `model` is what `packed_network` takes."""

    model = MODEL
    network_weights: bytes

    def __init__(self, name: str, simhash: SimHash, keypoints: bool, model: object) -> None:
        super().__init__(name, simhash, keypoints)
        self.network_weights = packed_network(model)

    def descriptors(self, segmentation: Segmentation) -> np.ndarray:
        vectors, contrasts = region_features(_load_network(self.network_weights), segmentation)
        return pack_descriptors(super().descriptors(segmentation), whitened(vectors), contrasts)


def pack_descriptors(appearance: np.ndarray, features: np.ndarray, contrasts: np.ndarray) -> np.ndarray:
    """Pack an image's default descriptors, unit `features` and region contrasts into 4-bit elements."""
    coarse, hues = appearance / APPEARANCE_STEPS, appearance[SCENE, CHROMATIC]
    if hues.any():  # A trace of colour must not round to a grey photo.
        coarse[SCENE, hues.argmax()] = max(coarse[SCENE, hues.argmax()], 1)
    parts = coarse, features / FEATURE_STEP + MAX_NIBBLE / 2, np.maximum(MAX_NIBBLE * contrasts, 1)
    return pack_nibbles(np.rint(np.column_stack(parts)).clip(0, MAX_NIBBLE).astype(np.uint8))
