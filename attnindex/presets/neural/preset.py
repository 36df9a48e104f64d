"""The neural preset: the default's regions, described by a network's features beside their appearance."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from attnindex.descriptors.appearance import describe_appearance
from attnindex.descriptors.sketch import Sketch
from attnindex.presets.default import preset as default
from attnindex.presets.neural.dinov2 import Dinov2
from attnindex.presets.neural.network import FUNCTION, AbsentFunction, Network, OwnFunction
from attnindex.presets.neural.pooling import POOLED, SCALE, ZERO, pool
from attnindex.presets.preset import Preset
from attnindex.regions.percept import Percept
from attnindex.search.batch import Batch
from attnindex.search.matcher import Options, Query
from attnindex.search.spaces.centred import CentredSpace
from attnindex.search.spaces.greys import GreyAwareSpace
from attnindex.store import Snapshot, split_model

DEFAULT_MODEL = "facebook/dinov2-small"
BATCH = 4  # A tenth faster than single pictures on a CPU; larger batches gain nothing more.

# The weight of the default's descriptor. The network knows kinds of things, and colour tells them apart.
APPEARANCE, SCENE_APPEARANCE = 0.55, 0.2
BOX_FEATURES = 0.6  # The network sees a box enlarged, unlike stored objects, so its features count less.
STANDING_OUT_POWER = 4  # On how much a region stands out to the network, as a factor on its attention.


def _joined(appearance: np.ndarray, features: float) -> np.ndarray:
    """Lay out a value for each number of a descriptor. The last is how much the region stands out."""
    return np.concatenate([appearance, np.full(POOLED, features), [0]], dtype=np.float32)


GREYS = replace(default.GREYS, weights=_joined(default.GREYS.weights, 1))
SKETCH = Sketch(
    _joined(default.SKETCH.typical, ZERO),
    weights=_joined(APPEARANCE * default.SKETCH.weights, 255 / SCALE),
    scene_weights=_joined(SCENE_APPEARANCE * default.SKETCH.scene_weights, 255 / SCALE),
    greys=GREYS,
)
_BOX_WEIGHTS = _joined(np.ones_like(default.SKETCH.weights), BOX_FEATURES)


def _descriptors(network: Network, percepts: Sequence[Percept]) -> list[np.ndarray]:
    seen = network([percept.pixels for percept in percepts])
    return [
        np.column_stack(
            [describe_appearance(percept.pixels, percept.segments), *pool(features, percept.segments)]
        )
        for percept, features in zip(percepts, seen, strict=True)
    ]


def _space(snapshot: Snapshot, options: Options, query: Query | None) -> GreyAwareSpace:
    space = CentredSpace.of(snapshot, options, SKETCH)
    if query is not None and query.boxed:
        space = replace(space, weights=space.weights * _BOX_WEIGHTS)
    return GreyAwareSpace(space, GREYS)


def _standing_out(batch: Batch) -> np.ndarray:
    return (batch.rows["descriptor"][:, -1] / 255) ** STANDING_OUT_POWER


def _attend(snapshot: Snapshot, query: Query, batch: Batch) -> np.ndarray:
    return default.MATCHING.attend(snapshot, query, batch) * _standing_out(batch)


def _value(batch: Batch) -> np.ndarray:
    return default.MATCHING.value(batch) * _standing_out(batch)


MATCHING = replace(default.MATCHING, sketch=SKETCH, space=_space, attend=_attend, value=_value, shortlist=600)


def load(model: object = DEFAULT_MODEL) -> Preset:
    """Return the preset for a model's name or folder, a function, or a model as an index records it."""
    network = _network(model)
    # The revision is the default's too, since its regions and half of each descriptor are.
    return replace(
        default.load(),
        name="neural",
        descriptors=partial(_descriptors, network),
        matching=MATCHING,
        model=f"{network.name}@{network.fingerprint}",
        batch=BATCH,
    )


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
