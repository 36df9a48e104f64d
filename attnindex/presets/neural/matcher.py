"""How the neural preset compares regions."""

from dataclasses import replace

import numpy as np

from attnindex.presets.default.layout import PARTS
from attnindex.presets.neural.layout import BOX_WEIGHTS, GREYS, SKETCH
from attnindex.search.batch import Batch
from attnindex.search.matcher import Matcher
from attnindex.search.spaces.centred import CentredSpace
from attnindex.search.spaces.greys import GreyAwareSpace
from attnindex.store import Snapshot

STANDING_OUT_POWER = 4  # On how much a region stands out to the network, as a factor on its attention.


class NeuralMatcher(Matcher):
    sketch, crops, featureless_score = SKETCH, True, 0.5
    lift = 0.5
    colours = slice(PARTS["colour"])

    def centre(self, snapshot: Snapshot) -> np.ndarray:
        return CentredSpace.of(snapshot, self.options, SKETCH).centre

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> GreyAwareSpace:
        space = CentredSpace.of(snapshot, self.options, SKETCH)
        return GreyAwareSpace(replace(space, weights=space.weights * BOX_WEIGHTS) if boxed else space, GREYS)

    def attention(self, batch: Batch) -> np.ndarray:
        return super().attention(batch) * (batch.rows["descriptor"][:, -1] / 255) ** STANDING_OUT_POWER
