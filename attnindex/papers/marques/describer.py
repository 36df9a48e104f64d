"""The preset "roi": the regions and colour histograms of Marques, Mayron, Borba and Gamba."""

import numpy as np

from attnindex.papers.marques.hmmd import hmmd_histograms
from attnindex.papers.marques.seeded_regions import seeded_regions
from attnindex.papers.marques.stentiford import stentiford
from attnindex.vision.attention.feature_maps import feature_maps
from attnindex.vision.attention.itti_koch import attend
from attnindex.vision.describer import Describer
from attnindex.vision.descriptors.appearance import hellinger_bytes
from attnindex.vision.descriptors.rgb import rgb_histograms
from attnindex.vision.regions.segmentation import Segmentation

OUTSIDE_WEIGHT = 0.05  # Stentiford's map keeps this weight outside the regions, where a user may put a box.


class RoiDescriber(Describer):
    def segment_pixels(self, pixels: np.ndarray) -> Segmentation:
        attention, novelty = attend(feature_maps(pixels)), stentiford(pixels)
        objects = seeded_regions(attention.saliency, novelty)
        weights = np.maximum.reduce(
            [OUTSIDE_WEIGHT * novelty**2, *(s.on_grid(novelty.shape) for s in objects)]
        )
        return Segmentation.of(pixels, attention, weights, objects)

    def descriptors(self, segmentation: Segmentation) -> np.ndarray:
        """Return each region's four histograms, in the order of `layout.HISTOGRAMS`."""
        histograms = (
            hmmd_histograms(segmentation.pixels, segmentation.regions, cells=256),
            hmmd_histograms(segmentation.pixels, segmentation.regions, cells=32),
            rgb_histograms(segmentation.pixels, segmentation.regions, levels=6),
            rgb_histograms(segmentation.pixels, segmentation.regions, levels=3),
        )
        return np.hstack([hellinger_bytes(part) for part in histograms])
