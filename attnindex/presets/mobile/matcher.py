"""How the mobile preset compares regions. Nothing that is stored depends on these numbers."""

import numpy as np

from attnindex.presets.default.matcher import AppearanceMatcher
from attnindex.presets.mobile.layout import SKETCH, TOP, joined
from attnindex.search.batch import Batch
from attnindex.vision.descriptors.parts import TYPICAL
from attnindex.vision.network.pooling import STANDING_OUT_POWER

# A box is cut from its surroundings and scaled, unlike stored objects, so the network's features count less.
BOX_WEIGHTS = joined(np.ones_like(TYPICAL), 0.7)


class MobileMatcher(AppearanceMatcher):
    sketch, shortlist = SKETCH, 300
    attended_share = 0.35  # As under the default preset, the leading object says more than the blend.
    lift = 0.6  # With less, prints are lost to their siblings; with more, objects to shared backgrounds.
    # Whitened features score lower than the default's, and strangers more so than other views of an object.
    sure, sure_per_decade, sure_per_faintness = 0.765, 0.006, 0.02

    def emphasis(self, *, boxed: bool) -> np.ndarray | int:
        return BOX_WEIGHTS if boxed else 1

    def attention(self, batch: Batch) -> np.ndarray:
        standing_out = self.sketch.numbers(batch.rows["descriptor"][:, -1:])[:, -1] / TOP
        return super().attention(batch) * standing_out**STANDING_OUT_POWER
