"""How the mobile preset describes an image."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from attnindex.presets.default.describer import DefaultDescriber
from attnindex.presets.mobile.features import region_features, whitened
from attnindex.presets.mobile.layout import APPEARANCE_STEPS, FEATURE_STEP, TOP
from attnindex.presets.mobile.weights import MODEL, packed_network
from attnindex.vision.description import SCENE
from attnindex.vision.descriptors.parts import HUES
from attnindex.vision.descriptors.sketch import Sketch, pack_numbers
from attnindex.vision.network.mobilenet import MobileNet
from attnindex.vision.regions.percept import Percept

_loaded = lru_cache(maxsize=1)(MobileNet)  # A worker process gets a new describer with each task.


class MobileDescriber(DefaultDescriber):
    """`model` is what `packed_network` takes."""

    model = MODEL
    carried: bytes

    def __init__(self, name: str, sketch: Sketch, keypoints: bool, model: object) -> None:
        super().__init__(name, sketch, keypoints)
        self.carried = packed_network(model)

    def descriptors(self, percepts: Sequence[Percept]) -> list[np.ndarray]:
        network, described = _loaded(self.carried), []
        for percept, appearance in zip(percepts, super().descriptors(percepts), strict=True):
            vectors, standing_out = region_features(network, percept)
            described.append(encode(appearance, whitened(vectors), standing_out))
        return described


def encode(appearance: np.ndarray, features: np.ndarray, standing_out: np.ndarray) -> np.ndarray:
    """Return an image's descriptors from the default's, unit `features`, and how much regions stand out."""
    coarse, hues = appearance / APPEARANCE_STEPS, appearance[SCENE, HUES]
    if hues.any():  # A trace of colour must not round to a grey photo.
        coarse[SCENE, hues.argmax()] = max(coarse[SCENE, hues.argmax()], 1)
    parts = coarse, features / FEATURE_STEP + TOP / 2, np.maximum(TOP * standing_out, 1)
    return pack_numbers(np.rint(np.column_stack(parts)).clip(0, TOP).astype(np.uint8))
