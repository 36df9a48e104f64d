"""How the mobile preset compares regions. Nothing that is stored depends on these numbers."""

import numpy as np

from attnindex.presets.default.matcher import NetworkMatcher
from attnindex.presets.mobile.layout import FEATURES, SIMHASH
from attnindex.vision.descriptors.parts import TYPICAL, with_features


class MobileMatcher(NetworkMatcher):
    simhash = SIMHASH
    shortlist = 300
    attended_share = 0.35  # As under the default preset, the leading object says more than the blend.
    # With a lower lift, prints lose to their siblings. With a higher one, objects lose to shared backgrounds.
    lift = 0.6
    # Whitened features score lower than the default's, and unrelated images more so than views of one object.
    detect_score = 0.765
    detect_score_per_decade = 0.006
    detect_score_per_faintness = 0.02
    # A box is cropped and scaled, unlike stored objects, so the network's features count less.
    box_weights = with_features(np.ones_like(TYPICAL), FEATURES, 0.7)
