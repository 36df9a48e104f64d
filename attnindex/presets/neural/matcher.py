"""How the neural preset compares regions."""

import numpy as np

from attnindex.presets.default.matcher import AppearanceMatcher
from attnindex.presets.neural.layout import BOX_WEIGHTS, SKETCH
from attnindex.search.batch import Batch
from attnindex.vision.network.pooling import STANDING_OUT_POWER


class NeuralMatcher(AppearanceMatcher):
    sketch, lift = SKETCH, 0.5

    def emphasis(self, *, boxed: bool) -> np.ndarray | int:
        return BOX_WEIGHTS if boxed else 1

    def attention(self, batch: Batch) -> np.ndarray:
        return super().attention(batch) * (batch.rows["descriptor"][:, -1] / 255) ** STANDING_OUT_POWER
