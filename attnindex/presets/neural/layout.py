"""The neural preset's stored descriptor: the default's, the network's features, and the region's contrast."""

from dataclasses import replace

from attnindex.presets.default import layout as default
from attnindex.vision.descriptors.parts import with_features
from attnindex.vision.descriptors.simhash import SimHash

# A random projection takes features of any width to this many. From DINOv2's 384, that loses no accuracy.
FEATURES = 320
# An element of a unit vector is stored as ZERO_POINT + FEATURE_SCALE times it, so 5.7 standard deviations
# fit.
ZERO_POINT = 128
FEATURE_SCALE = 400

# The default's descriptor has these weights beside the features. The network knows kinds of things, and
# colour tells those of one kind apart.
APPEARANCE_WEIGHT = 0.55
SCENE_APPEARANCE_WEIGHT = 0.2

SIMHASH = SimHash(
    typical=with_features(default.SIMHASH.typical, FEATURES, ZERO_POINT),
    weights=with_features(APPEARANCE_WEIGHT * default.SIMHASH.weights, FEATURES, 255 / FEATURE_SCALE),
    scene_weights=with_features(
        SCENE_APPEARANCE_WEIGHT * default.SIMHASH.scene_weights, FEATURES, 255 / FEATURE_SCALE
    ),
    greys=replace(default.GREYS, weights=with_features(default.GREYS.weights, FEATURES, 1)),
    revision=default.SIMHASH.revision,  # The regions and half of each descriptor are the default's.
)
