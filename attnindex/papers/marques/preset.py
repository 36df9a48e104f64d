"""The preset "roi": the regions and colour histograms of Marques, Mayron, Borba and Gamba."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from attnindex.attention.feature_maps import feature_maps
from attnindex.attention.itti_koch import attend
from attnindex.descriptors.appearance import quantise
from attnindex.descriptors.rgb import rgb_histograms
from attnindex.descriptors.sketch import Sketch
from attnindex.papers.marques.hmmd import hmmd_histograms
from attnindex.papers.marques.matcher import HISTOGRAMS, ColourSpace
from attnindex.papers.marques.seeded_regions import seeded_regions
from attnindex.papers.marques.stentiford import stentiford
from attnindex.papers.ozyer.top_down import attend_by_responses, stored_attention
from attnindex.presets.preset import Preset
from attnindex.regions.percept import Percept
from attnindex.search.matcher import Matching, Options, Query
from attnindex.search.spaces.centred import CentredSpace
from attnindex.store import Snapshot

USUAL = "hmmd256"  # The paper's best, and the one that the codes stand for.
OUTSIDE = 0.05  # The weight of Stentiford's map outside the regions, where a user may yet put a box.

_BINS = np.array([part.stop - part.start for part in HISTOGRAMS.values()])
_CODED = np.repeat([name == USUAL for name in HISTOGRAMS], _BINS).astype(np.float32)
# A region fills few bins, so the mean over many regions is about 0.4 of an even histogram.
SKETCH = Sketch(np.repeat(0.4 * 255 / _BINS**0.5, _BINS).astype(np.float32), _CODED, _CODED)


def perceive(pixels: np.ndarray) -> Percept:
    attention, novelty = attend(feature_maps(pixels)), stentiford(pixels)
    objects = seeded_regions(attention.saliency, novelty)
    weights = np.maximum.reduce([OUTSIDE * novelty**2, *(s.on_grid(novelty.shape) for s in objects)])
    return Percept.of(pixels, attention, weights, objects)


def _histograms(percept: Percept) -> np.ndarray:
    seen = percept.pixels, percept.segments
    parts = (
        hmmd_histograms(*seen, 256),
        hmmd_histograms(*seen, 32),
        rgb_histograms(*seen, 6),
        rgb_histograms(*seen, 3),
    )
    return np.hstack([quantise(part) for part in parts])


def _descriptors(percepts: Sequence[Percept]) -> list[np.ndarray]:
    return [_histograms(percept) for percept in percepts]


def _space(snapshot: Snapshot, options: Options, _: Query | None) -> ColourSpace:
    return ColourSpace(
        HISTOGRAMS[options.features or USUAL], CentredSpace.of(snapshot, options, SKETCH).centre
    )


MATCHING = Matching(
    SKETCH,
    _space,
    attend_by_responses,
    stored_attention,
    attended_share=0,  # The paper describes the regions alone.
    temperature=0.18,
    box_temperature=0.07,
    defaults=Options(significance="av", features=USUAL),
    features=tuple(HISTOGRAMS),
    unsketched=tuple(name for name in HISTOGRAMS if name != USUAL),
)


@cache
def load() -> Preset:
    return Preset("roi", 1, perceive, _descriptors, MATCHING)
