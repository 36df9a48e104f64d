"""How the default preset compares regions."""

from dataclasses import replace

import numpy as np

from attnindex.presets.default.layout import GREYS, PARTS, SKETCH, part_weights
from attnindex.search.matcher import Matcher
from attnindex.search.spaces.centred import CentredSpace
from attnindex.search.spaces.greys import GreyAwareSpace
from attnindex.store import Snapshot

# On the weights that the stored codes were made with. Texture tells an object from its look-alikes.
OBJECT_WEIGHTS = part_weights(colour=1, grid=1, rings=0.85, texture=1.15, tint=1, aspect=1)


class DefaultMatcher(Matcher):
    sketch, shortlist, crops, featureless_score = SKETCH, 200, True, 0.5
    # Among thousands of other photos, the leading object says more than the blend of all that is attended.
    attended_share, attention_power = 0.35, 1.6
    colours = slice(PARTS["colour"])

    def centre(self, snapshot: Snapshot) -> np.ndarray:
        return CentredSpace.of(snapshot, self.options, SKETCH).centre

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> GreyAwareSpace:
        space = CentredSpace.of(snapshot, self.options, SKETCH)
        if self.options.focus == "object":
            space = replace(space, weights=space.weights * OBJECT_WEIGHTS)
        return GreyAwareSpace(space, GREYS)
