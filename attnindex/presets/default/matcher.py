"""How the default preset compares regions, as do those that add a network's features to its descriptors."""

from dataclasses import replace

import numpy as np

from attnindex.presets.default.layout import SKETCH
from attnindex.search.matcher import Matcher
from attnindex.search.spaces.centred import CentredSpace
from attnindex.search.spaces.greys import GreyAwareSpace
from attnindex.store import Snapshot
from attnindex.vision.descriptors.parts import PARTS, part_weights

# On the weights that the stored codes were made with. Texture tells an object from its look-alikes.
OBJECT_WEIGHTS = part_weights(colour=1, grid=1, rings=0.85, texture=1.15, tint=1, aspect=1)


class AppearanceMatcher(Matcher):
    crops, featureless_score = True, 0.5
    colours = slice(PARTS["colour"])

    def emphasis(self, *, boxed: bool) -> np.ndarray | int:
        """Return the factors on the sketch's weights for this kind of query."""
        return 1

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> GreyAwareSpace:
        space = CentredSpace.of(snapshot, self.options, self.sketch)
        assert self.sketch.greys
        return GreyAwareSpace(
            replace(space, weights=space.weights * self.emphasis(boxed=boxed)), self.sketch.greys
        )


class DefaultMatcher(AppearanceMatcher):
    sketch, shortlist = SKETCH, 200
    # Among thousands of other photos, the leading object says more than the blend of all that is attended.
    attended_share, attention_power = 0.35, 1.6

    def emphasis(self, *, boxed: bool) -> np.ndarray | int:
        return OBJECT_WEIGHTS if self.options.focus == "object" else 1
