"""How regions are compared under the default preset, and under those that add a network's features."""

from dataclasses import replace

import numpy as np

from attnindex.presets.default.layout import SIMHASH
from attnindex.search.batch import Batch
from attnindex.search.matcher import Matcher
from attnindex.search.spaces.centred import CentredSpace
from attnindex.search.spaces.greys import GreyAwareSpace
from attnindex.store import Snapshot
from attnindex.vision.descriptors.parts import PARTS, part_weights

# Under a network, a region's attention is multiplied by its contrast with the border, to this power.
REGION_CONTRAST_POWER = 4


class AppearanceMatcher(Matcher):
    """Compares descriptors that start with the default preset's, by their centred cosine."""

    crops = True
    featureless_score = 0.5
    colours = slice(PARTS["colour"])

    # These are factors on the weights with which the stored codes were made.
    object_weights: np.ndarray | int = 1  # They apply unless the focus is "scene".
    box_weights: np.ndarray | int = 1  # They apply to a query with a box.

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> GreyAwareSpace:
        space = CentredSpace.of(snapshot, self.options, self.simhash)
        weights = space.weights * (self.object_weights if self.options.focus == "object" else 1)
        weights = weights * (self.box_weights if boxed else 1)
        assert self.simhash.greys
        return GreyAwareSpace(replace(space, weights=weights), self.simhash.greys)


class DefaultMatcher(AppearanceMatcher):
    simhash = SIMHASH
    shortlist = 200
    # Among thousands of other photos, the leading object says more than the blend of all that is attended.
    attended_share = 0.35
    attention_power = 1.6
    # Texture tells an object from its look-alikes.
    object_weights = part_weights(colour=1, grid=1, rings=0.85, texture=1.15, tint=1, aspect=1)


class NetworkMatcher(AppearanceMatcher):
    """Compares descriptors whose last element is the region's contrast with the border, under a network."""

    def attention(self, batch: Batch) -> np.ndarray:
        last = self.simhash.numbers(batch.rows["descriptor"][:, -1:])[:, -1]
        contrast = last / (15 if self.simhash.packed else 255)
        return super().attention(batch) * contrast**REGION_CONTRAST_POWER
