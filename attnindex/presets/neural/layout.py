"""The stored descriptor: the default's, the network's pooled features, and how much the region stands out."""

from dataclasses import replace

import numpy as np

from attnindex.presets.default import layout as default
from attnindex.vision.descriptors.sketch import Sketch

# Features of any width are turned into this many numbers. From DINOv2's 384, that lost no accuracy.
POOLED = 320
ZERO, SCALE = 128, 400  # A number of a unit vector is stored as ZERO + SCALE times it: 5.7 deviations fit.

# The weight of the default's descriptor. The network knows kinds of things, and colour tells them apart.
APPEARANCE, SCENE_APPEARANCE = 0.55, 0.2
BOX_FEATURES = 0.6  # The network sees a box enlarged, unlike stored objects, so its features count less.


def _joined(appearance: np.ndarray, features: float) -> np.ndarray:
    """Lay out a value for each number of a descriptor. The last is how much the region stands out."""
    return np.concatenate([appearance, np.full(POOLED, features), [0]], dtype=np.float32)


GREYS = replace(default.GREYS, weights=_joined(default.GREYS.weights, 1))
SKETCH = Sketch(
    _joined(default.SKETCH.typical, ZERO),
    weights=_joined(APPEARANCE * default.SKETCH.weights, 255 / SCALE),
    scene_weights=_joined(SCENE_APPEARANCE * default.SKETCH.scene_weights, 255 / SCALE),
    greys=GREYS,
    revision=default.SKETCH.revision,  # The regions and half of each descriptor are the default's.
)
BOX_WEIGHTS = _joined(np.ones_like(default.SKETCH.weights), BOX_FEATURES)
