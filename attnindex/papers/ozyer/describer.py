"""How "abir" describes an image, by the thesis' features of regions grown from Itti-Koch fixations."""

from collections.abc import Mapping, Sequence

import numpy as np

from attnindex.geometry.frozen.maps import resize_map
from attnindex.geometry.windows import cells_of
from attnindex.papers.ozyer.coarse_maps import coarsen, encode_maps
from attnindex.papers.ozyer.layout import (
    DESCRIPTOR_BYTES,
    ENTROPY,
    HISTOGRAM,
    MEAN_COLOUR,
    MEAN_INTENSITY,
    RGB_LEVELS,
)
from attnindex.papers.ozyer.region_growing import grow_regions, is_past_scan_path
from attnindex.vision.attention.feature_maps import feature_maps
from attnindex.vision.attention.itti_koch import attend
from attnindex.vision.describer import Describer
from attnindex.vision.description import FIRST_OBJECT
from attnindex.vision.descriptors.appearance import hellinger_bytes
from attnindex.vision.descriptors.rgb import region_histograms, rgb_histograms
from attnindex.vision.regions.masks import RegionMask
from attnindex.vision.regions.segmentation import Segmentation

MAX_REGIONS = 16  # A query uses fewer, so attention that is steered elsewhere still finds a region there.


class AbirDescriber(Describer):
    def segment_pixels(self, pixels: np.ndarray) -> Segmentation:
        attention = attend(coarsen(feature_maps(pixels)))
        height, width = attention.saliency.shape
        # The map is enlarged four times, so that it can follow a user's box.
        weights = resize_map(attention.saliency, (4 * width, 4 * height))
        return Segmentation.of(pixels, attention, weights, grow_regions(attention, MAX_REGIONS))

    def descriptors(self, segmentation: Segmentation) -> np.ndarray:
        return basic_features(segmentation.pixels, segmentation.regions)

    def extra_maps(self, segmentation: Segmentation) -> Mapping[str, np.ndarray]:
        """Return the coarse feature maps, and the mask of each object on their grid."""
        levels = encode_maps(segmentation.attention.maps)
        masks = np.array(
            [s.on_grid(levels.shape[1:]) > 0.5 for s in segmentation.regions[FIRST_OBJECT:]], bool
        )
        return {"levels": levels, "masks": np.packbits(masks)}

    def objects(self, segmentation: Segmentation) -> Sequence[RegionMask]:
        """Return the objects on the scan path, which ends where its first fixation would win again."""
        objects = super().objects(segmentation)
        path = np.array([region.attention for region in objects])
        return objects[: int(np.count_nonzero(~is_past_scan_path(path, path[:1], np.arange(len(path)))))]


def basic_features(pixels: np.ndarray, regions: Sequence[RegionMask]) -> np.ndarray:
    """Return a uint8 row for each region: its histogram's square roots, and then eq. 3.31 in 0..255."""
    rows = np.empty((len(regions), DESCRIPTOR_BYTES), np.uint8)
    rows[:, HISTOGRAM] = hellinger_bytes(rgb_histograms(pixels, regions, RGB_LEVELS))
    for row, region in zip(rows, regions, strict=True):
        cells = cells_of(region.box, pixels.shape)
        weights = region.on_grid(pixels.shape)[cells].ravel()
        mean = weights @ pixels[cells].reshape(-1, 3) / max(weights.sum(dtype=float), 1e-30)
        row[MEAN_COLOUR], row[MEAN_INTENSITY] = mean.round(), mean.mean().round()
    red, green, blue = pixels.astype(np.uint16).transpose(2, 0, 1)
    shares = region_histograms((red + green + blue) // 3, regions, 256)
    bits = -(shares * np.log2(np.maximum(shares, 1e-30))).sum(axis=1, keepdims=True)
    rows[:, ENTROPY] = (bits * (255 / 8)).round()
    return rows
