"""How the neural preset compares regions."""

import numpy as np

from attnindex.presets.default.matcher import NetworkMatcher
from attnindex.presets.neural.layout import FEATURES, SIMHASH
from attnindex.vision.descriptors.parts import TYPICAL, with_features


class NeuralMatcher(NetworkMatcher):
    simhash = SIMHASH
    lift = 0.5  # Its regions rank better than the default's, so an alignment needs to add less.
    # The network sees a box enlarged, unlike stored objects, so its features count less.
    box_weights = with_features(np.ones_like(TYPICAL), FEATURES, 0.6)
