"""The mobile preset's stored descriptor: the default's, the network's features, and the region's contrast.

Each element takes four bits, so that an image's ten rows still fill one page of the store. Released indexes
depend on every number here, and on `projection.npz`.
"""

from dataclasses import replace

from attnindex.presets.default import layout as default
from attnindex.vision.descriptors.parts import with_features
from attnindex.vision.descriptors.simhash import SimHash

MAX_NIBBLE = 15
# This many features fit the page while the rows still differ in size from the default's. `repair` tells
# presets apart by that size.
FEATURES = 316

# These quantisation steps divide the default's bytes. Each is about the step at which its part loses least.
APPEARANCE_STEPS = default.part_weights(colour=11, grid=6, rings=7, texture=7, tint=9, aspect=17)
FEATURE_STEP = 0.021  # This is the step for a unit vector of features, whose 0 is stored as `MAX_NIBBLE` / 2.

# The default's descriptor has these weights beside the features. The network knows kinds of things, and
# colour tells those of one kind apart.
APPEARANCE_WEIGHT = 0.42
SCENE_APPEARANCE_WEIGHT = 0.2
# Shape and texture count less than under the default preset, since the network sees them too.
_PART_WEIGHTS = default.part_weights(colour=1, grid=1.4, rings=0.9, texture=1.2, tint=1, aspect=0.22)

SIMHASH = SimHash(
    typical=with_features(default.TYPICAL / APPEARANCE_STEPS, FEATURES, MAX_NIBBLE / 2),
    weights=with_features(APPEARANCE_WEIGHT * _PART_WEIGHTS * APPEARANCE_STEPS, FEATURES, 255 * FEATURE_STEP),
    scene_weights=with_features(
        SCENE_APPEARANCE_WEIGHT * default.SIMHASH.scene_weights * APPEARANCE_STEPS,
        FEATURES,
        255 * FEATURE_STEP,
    ),
    greys=replace(default.GREYS, weights=with_features(default.GREYS.weights, FEATURES, 1)),
    revision=default.SIMHASH.revision,  # The regions and half of each descriptor are the default's.
    packed=True,
)
