"""How the neural preset describes an image."""

import os
from collections.abc import Sequence

import numpy as np

from attnindex.presets.default.describer import DefaultDescriber
from attnindex.presets.neural.dinov2 import Dinov2
from attnindex.presets.neural.features import region_features
from attnindex.presets.neural.network import FUNCTION, AbsentFunction, Network, OwnFunction
from attnindex.vision.descriptors.sketch import Sketch
from attnindex.vision.fingerprints import split_model
from attnindex.vision.regions.percept import Percept

DEFAULT_MODEL = "facebook/dinov2-small"
BATCH = 4  # A tenth faster than single pictures on a CPU; larger batches gain nothing more.


class NeuralDescriber(DefaultDescriber):
    """`model` is a model's name or folder, a function, or a model as an index records it."""

    batch = BATCH

    def __init__(self, name: str, sketch: Sketch, keypoints: bool, model: object) -> None:
        super().__init__(name, sketch, keypoints)
        self._network = _network(DEFAULT_MODEL if model is None else model)
        self.model = f"{self._network.name}@{self._network.fingerprint}"

    def descriptors(self, percepts: Sequence[Percept]) -> list[np.ndarray]:
        features = self._network([percept.pixels for percept in percepts])
        parts = zip(percepts, super().descriptors(percepts), features, strict=True)
        return [
            np.column_stack([usual, *region_features(seen, percept.segments)])
            for percept, usual, seen in parts
        ]


def _network(model: object) -> Network:
    if isinstance(model, str):
        name, fingerprint = split_model(model)
        if fingerprint is not None:
            return (AbsentFunction if name.startswith(FUNCTION) else Dinov2)(name, fingerprint)
    if isinstance(model, str | os.PathLike):
        return Dinov2.find(model)
    if callable(model):
        return OwnFunction.of(model)
    raise TypeError(f"model takes a name, a folder or a function, not {type(model).__name__}")
