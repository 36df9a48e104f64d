"""How the neural preset describes an image."""

import os
from collections.abc import Sequence

import numpy as np

from attnindex.presets.default.describer import DefaultDescriber
from attnindex.presets.neural.dinov2 import Dinov2
from attnindex.presets.neural.features import region_features
from attnindex.presets.neural.network import FUNCTION_PREFIX, UserFunction
from attnindex.vision.descriptors.simhash import SimHash
from attnindex.vision.fingerprints import split_model
from attnindex.vision.regions.segmentation import Segmentation

DEFAULT_MODEL = "facebook/dinov2-small"


class NeuralDescriber(DefaultDescriber):
    """Adds a network's features to the default's descriptors.

    `model` is a model's name or folder, a function, or a model as an index records it.
    """

    batch = 4  # On a CPU, this is a tenth faster than single pictures. Larger batches gain nothing more.

    def __init__(self, name: str, simhash: SimHash, keypoints: bool, model: object) -> None:
        super().__init__(name, simhash, keypoints)
        self._backbone = _load_backbone(DEFAULT_MODEL if model is None else model)
        self.model = f"{self._backbone.name}@{self._backbone.fingerprint}"

    def batch_descriptors(self, segmentations: Sequence[Segmentation]) -> list[np.ndarray]:
        """Append the network's features to each picture's default `descriptors`."""
        outputs = self._backbone([segmentation.pixels for segmentation in segmentations])
        return [
            np.column_stack(
                [self.descriptors(segmentation), *region_features(features, segmentation.regions)]
            )
            for segmentation, features in zip(segmentations, outputs, strict=True)
        ]


def _load_backbone(model: object) -> Dinov2 | UserFunction:
    if isinstance(model, str):
        name, fingerprint = split_model(model)
        if fingerprint is not None:
            return (UserFunction if name.startswith(FUNCTION_PREFIX) else Dinov2)(name, fingerprint)
    if isinstance(model, str | os.PathLike):
        return Dinov2.find(model)
    if callable(model):
        return UserFunction.of(model)
    raise TypeError(f"model takes a name, a folder or a function, not {type(model).__name__}")
