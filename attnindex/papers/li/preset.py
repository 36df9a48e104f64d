"""The preset "bof": the attention, regions and bag of local features of Li, Long and Dong."""

from collections.abc import Mapping, Sequence

import numpy as np

from attnindex.papers.li.layout import SKETCH
from attnindex.papers.li.local_features import local_features, mean_features
from attnindex.papers.li.regions_by_area import regions_by_area
from attnindex.papers.li.saliency import li_attention
from attnindex.presets.preset import Preset
from attnindex.regions.percept import Percept


class BofPreset(Preset):
    name, sketch = "bof", SKETCH

    def perceive(self, pixels: np.ndarray) -> Percept:
        attention = li_attention(pixels)
        return Percept.of(pixels, attention, attention.saliency, regions_by_area(attention.saliency))

    def descriptors(self, percepts: Sequence[Percept]) -> list[np.ndarray]:
        return [mean_features(percept) for percept in percepts]

    def extra_maps(self, percept: Percept) -> Mapping[str, np.ndarray]:
        return local_features(percept)
