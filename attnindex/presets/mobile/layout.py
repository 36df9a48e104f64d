"""The stored descriptor: the default's, the network's features, and how much the region stands out.

Each number takes four bits, so that an image's ten rows still fill one page of the store. Released indexes
depend on every number here, and on `projection.npz`.
"""

from dataclasses import replace

import numpy as np

from attnindex.presets.default import layout as default
from attnindex.vision.descriptors.sketch import Sketch

TOP = 15  # The highest number.
FEATURES = 316  # As many as fit, with rows of another size than the default's, which `repair` goes by.

# The default's bytes are divided by these. Each is about the step at which its part loses least.
APPEARANCE_STEPS = default.part_weights(colour=11, grid=6, rings=7, texture=7, tint=9, aspect=17)
FEATURE_STEP = 0.021  # The same for a unit vector of features, whose 0 lies at `TOP` / 2.

# The weight of the default's descriptor. The network knows kinds of things, and colour tells them apart.
APPEARANCE, SCENE_APPEARANCE = 0.42, 0.2
# Within it, shape and texture count less than they do alone, since the network sees them too.
_PARTS = default.part_weights(colour=1, grid=1.4, rings=0.9, texture=1.2, tint=1, aspect=0.22)


def joined(appearance: np.ndarray, features: float) -> np.ndarray:
    """Lay out a value for each number of a descriptor. The last, how much the region stands out, gets 0."""
    return np.concatenate([appearance, np.full(FEATURES, features), [0]], dtype=np.float32)


SKETCH = Sketch(
    joined(default.TYPICAL / APPEARANCE_STEPS, TOP / 2),
    weights=joined(APPEARANCE * _PARTS * APPEARANCE_STEPS, 255 * FEATURE_STEP),
    scene_weights=joined(
        SCENE_APPEARANCE * default.SKETCH.scene_weights * APPEARANCE_STEPS, 255 * FEATURE_STEP
    ),
    greys=replace(default.GREYS, weights=joined(default.GREYS.weights, 1)),
    revision=default.SKETCH.revision,  # The regions and half of each descriptor are the default's.
    packed=True,
)
