"""The default preset: whole objects by attention and border cues, described by colour, shape and texture."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from attnindex.attention.feature_maps import feature_maps
from attnindex.attention.itti_koch import attend
from attnindex.attention.objectness import objectness
from attnindex.descriptors.appearance import TYPICAL, describe_appearance, part_weights
from attnindex.descriptors.hsv import HUE_BINS
from attnindex.descriptors.sketch import Greys, Sketch
from attnindex.papers.ozyer.top_down import attend_by_responses, stored_attention
from attnindex.presets.preset import Preset
from attnindex.regions.objects import find_objects
from attnindex.regions.percept import Percept
from attnindex.search.matcher import Matching, Options, Query
from attnindex.search.spaces.centred import CentredSpace
from attnindex.search.spaces.greys import GreyAwareSpace
from attnindex.store import Snapshot

OBJECTS = 8  # With the scene and the attended region, an image's rows then fill one page of the store.

# A trace of the colour histogram stays, so that its grey bins tell black from white.
GREYS = Greys(slice(HUE_BINS), part_weights(colour=0.1, grid=1, rings=1, texture=1, tint=0, aspect=1))
# Shape and texture vary less between images than colour does, so they need more weight to be heard.
SKETCH = Sketch(
    TYPICAL,
    weights=part_weights(colour=1, grid=1.9, rings=1.2, texture=1.45, tint=1, aspect=0.22),
    scene_weights=part_weights(colour=1, grid=1.3, rings=1.2, texture=1.9, tint=1.3, aspect=0),
    greys=GREYS,
)


def perceive(pixels: np.ndarray) -> Percept:
    attention = attend(feature_maps(pixels))
    maps = objectness(pixels, attention.saliency)
    return Percept.of(pixels, attention, maps.weights, find_objects(maps, OBJECTS))


def _descriptors(percepts: Sequence[Percept]) -> list[np.ndarray]:
    return [describe_appearance(percept.pixels, percept.segments) for percept in percepts]


def _space(snapshot: Snapshot, options: Options, _: Query | None) -> GreyAwareSpace:
    return GreyAwareSpace(CentredSpace.of(snapshot, options, SKETCH), GREYS)


MATCHING = Matching(
    SKETCH,
    _space,
    attend_by_responses,
    stored_attention,
    attended_share=0.5,
    temperature=0.18,  # Gentle: in a whole photo, scraps of background match each other too.
    box_temperature=0.07,
    crops=True,
    shortlist=200,
)


@cache
def load() -> Preset:
    return Preset("default", 1, perceive, _descriptors, MATCHING)
