"""The preset "bof": the attention, regions and bag of local features of Li, Long and Dong."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from attnindex.descriptors.sketch import Sketch
from attnindex.papers.li.codebook import codebook
from attnindex.papers.li.local_features import TYPICAL, local_features, mean_features
from attnindex.papers.li.regions_by_area import regions_by_area
from attnindex.papers.li.saliency import li_attention
from attnindex.papers.ozyer.top_down import attend_by_responses, stored_attention
from attnindex.presets.preset import Preset
from attnindex.regions.percept import Percept
from attnindex.search.matcher import Matching, Options

# The codebook changes with the collection, so the codes are made of each region's mean feature.
_EVEN = np.ones_like(TYPICAL)
SKETCH = Sketch(TYPICAL, _EVEN, _EVEN)


def perceive(pixels: np.ndarray) -> Percept:
    attention = li_attention(pixels)
    return Percept.of(pixels, attention, attention.saliency, regions_by_area(attention.saliency))


def _descriptors(percepts: Sequence[Percept]) -> list[np.ndarray]:
    return [mean_features(percept) for percept in percepts]


MATCHING = Matching(
    SKETCH,
    codebook,
    attend_by_responses,
    stored_attention,
    attended_share=0.5,
    temperature=0.18,
    box_temperature=0.07,
    defaults=Options(significance="ap"),
    shortlist=2000,
)


@cache
def load() -> Preset:
    return Preset("bof", 1, perceive, _descriptors, MATCHING, keep=local_features)
