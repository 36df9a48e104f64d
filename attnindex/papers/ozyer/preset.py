"""The preset after Özyer, "Attention-based Image Retrieval": Itti-Koch regions, colour histograms and IRM."""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from attnindex.attention.feature_maps import feature_maps
from attnindex.attention.itti_koch import attend
from attnindex.descriptors.sketch import Sketch
from attnindex.papers.ozyer.basic_features import BINS, HISTOGRAM, LEVELS, WIDTH, describe_basics
from attnindex.papers.ozyer.coarse_maps import coarsen
from attnindex.papers.ozyer.matcher import SPACES, FeatureSpace
from attnindex.papers.ozyer.region_growing import grow_regions, repeating
from attnindex.papers.ozyer.revisiting import attend_by_maps, keep_maps
from attnindex.papers.ozyer.top_down import stored_attention
from attnindex.presets.preset import Preset
from attnindex.regions.percept import Percept
from attnindex.search.matcher import Matching, Options, Query
from attnindex.store import Snapshot

REGIONS = 16  # More than a query uses, so that attention which is steered elsewhere finds a region there.


def _sketch() -> Sketch:
    """Sketch the histogram, about that of everyday photos: mostly greys, and few vivid colours."""
    chroma = np.ptp(np.indices((LEVELS,) * 3), axis=0).ravel()
    typical, weights = np.zeros((2, WIDTH), np.float32)
    typical[HISTOGRAM], weights[HISTOGRAM] = np.array([55, 12, 2, 1, 0])[chroma], np.ones(BINS)
    return Sketch(typical, weights, weights)


def perceive(pixels: np.ndarray) -> Percept:
    attention = attend(coarsen(feature_maps(pixels)))
    weights = cv2.resize(attention.saliency, None, fx=4, fy=4)  # Fine enough to follow a user's box.
    return Percept.of(pixels, attention, weights, grow_regions(attention, REGIONS))


def _descriptors(percepts: Sequence[Percept]) -> list[np.ndarray]:
    return [describe_basics(percept.pixels, percept.segments) for percept in percepts]


def _space(_snapshot: Snapshot, options: Options, _query: Query | None) -> FeatureSpace:
    return SPACES[options.features or "histogram"]


MATCHING = Matching(
    _sketch(),
    _space,
    attend_by_maps,
    stored_attention,
    attended_share=0.0,
    temperature=math.inf,  # The thesis steers the saliency maps alone.
    box_temperature=math.inf,
    defaults=Options(attention="itti-koch", significance="av", features="histogram"),
    features=tuple(SPACES),
    unsketched=tuple(name for name in SPACES if name != "histogram"),
    repeating=repeating,
)


@cache
def load() -> Preset:
    return Preset("abir", 1, perceive, _descriptors, MATCHING, keep_maps)
