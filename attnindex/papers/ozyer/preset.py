"""How "abir" describes an image: regions grown from Itti-Koch fixations, and the thesis' basic features."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from attnindex.attention.feature_maps import feature_maps
from attnindex.attention.itti_koch import attend
from attnindex.description import FIRST_OBJECT
from attnindex.papers.ozyer.basic_features import describe_basics
from attnindex.papers.ozyer.coarse_maps import coarsen, encode_maps
from attnindex.papers.ozyer.layout import SKETCH
from attnindex.papers.ozyer.region_growing import grow_regions, repeating
from attnindex.presets.preset import Preset
from attnindex.regions.percept import Percept
from attnindex.regions.segment import Segment

REGIONS = 16  # More than a query uses, so that attention which is steered elsewhere finds a region there.


class AbirPreset(Preset):
    name, sketch = "abir", SKETCH

    def perceive(self, pixels: np.ndarray) -> Percept:
        attention = attend(coarsen(feature_maps(pixels)))
        weights = cv2.resize(attention.saliency, None, fx=4, fy=4)  # Fine enough to follow a user's box.
        return Percept.of(pixels, attention, weights, grow_regions(attention, REGIONS))

    def descriptors(self, percepts: Sequence[Percept]) -> list[np.ndarray]:
        return [describe_basics(percept.pixels, percept.segments) for percept in percepts]

    def extra_maps(self, percept: Percept) -> Mapping[str, np.ndarray]:
        """Return the coarse feature maps, and the mask of each object on their grid."""
        levels = encode_maps(percept.attention.maps)
        masks = np.array([s.on_grid(levels.shape[1:]) > 0.5 for s in percept.segments[FIRST_OBJECT:]], bool)
        return {"levels": levels, "masks": np.packbits(masks)}

    def objects(self, percept: Percept) -> Sequence[Segment]:
        """End the scan path where its first fixation would win again."""
        objects = super().objects(percept)
        path = np.array([segment.attention for segment in objects])
        return objects[: int(np.count_nonzero(~repeating(path, path[:1], np.arange(len(path)))))]
