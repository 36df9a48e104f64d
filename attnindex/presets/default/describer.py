"""How the default preset describes an image."""

import numpy as np

from attnindex.geometry.frozen.pictures import halve
from attnindex.vision.attention.feature_maps import feature_maps
from attnindex.vision.attention.itti_koch import attend
from attnindex.vision.attention.objectness import objectness
from attnindex.vision.describer import WORKING_SIDE, Describer
from attnindex.vision.descriptors.appearance import describe_appearance
from attnindex.vision.regions.objects import find_objects
from attnindex.vision.regions.segmentation import Segmentation

MAX_OBJECTS = 8  # With the scene and the attended region, an image's rows then fill one page of the store.


class DefaultDescriber(Describer):
    side = 2 * WORKING_SIDE  # Keypoints are found at a larger size than regions.

    def segment_pixels(self, pixels: np.ndarray) -> Segmentation:
        half = halve(pixels)
        attention = attend(feature_maps(pixels, half))
        maps = objectness(pixels, attention.saliency, half)
        return Segmentation.of(pixels, attention, maps.weights, find_objects(maps, MAX_OBJECTS), half)

    def descriptors(self, segmentation: Segmentation) -> np.ndarray:
        return describe_appearance(segmentation.pixels, segmentation.regions, segmentation.half)
