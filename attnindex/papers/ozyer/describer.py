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
from attnindex.vision.regions.percept import Percept
from attnindex.vision.regions.segment import Segment

MAX_REGIONS = 16  # A query uses fewer, so attention that is steered elsewhere still finds a region there.


class AbirDescriber(Describer):
    def perceive(self, pixels: np.ndarray) -> Percept:
        attention = attend(coarsen(feature_maps(pixels)))
        height, width = attention.saliency.shape
        # The map is enlarged four times, so that it can follow a user's box.
        weights = resize_map(attention.saliency, (4 * width, 4 * height))
        return Percept.of(pixels, attention, weights, grow_regions(attention, MAX_REGIONS))

    def descriptors(self, percept: Percept) -> np.ndarray:
        return basic_features(percept.pixels, percept.segments)

    def extra_maps(self, percept: Percept) -> Mapping[str, np.ndarray]:
        """Return the coarse feature maps, and the mask of each object on their grid."""
        levels = encode_maps(percept.attention.maps)
        masks = np.array([s.on_grid(levels.shape[1:]) > 0.5 for s in percept.segments[FIRST_OBJECT:]], bool)
        return {"levels": levels, "masks": np.packbits(masks)}

    def objects(self, percept: Percept) -> Sequence[Segment]:
        """Return the objects on the scan path, which ends where its first fixation would win again."""
        objects = super().objects(percept)
        path = np.array([segment.attention for segment in objects])
        return objects[: int(np.count_nonzero(~is_past_scan_path(path, path[:1], np.arange(len(path)))))]


def basic_features(pixels: np.ndarray, segments: Sequence[Segment]) -> np.ndarray:
    """Return a uint8 row for each region: its histogram's square roots, and then eq. 3.31 in 0..255."""
    rows = np.empty((len(segments), DESCRIPTOR_BYTES), np.uint8)
    rows[:, HISTOGRAM] = hellinger_bytes(rgb_histograms(pixels, segments, RGB_LEVELS))
    for row, segment in zip(rows, segments, strict=True):
        cells = cells_of(segment.box, pixels.shape)
        weights = segment.on_grid(pixels.shape)[cells].ravel()
        mean = weights @ pixels[cells].reshape(-1, 3) / max(weights.sum(dtype=float), 1e-30)
        row[MEAN_COLOUR], row[MEAN_INTENSITY] = mean.round(), mean.mean().round()
    red, green, blue = pixels.astype(np.uint16).transpose(2, 0, 1)
    shares = region_histograms((red + green + blue) // 3, segments, 256)
    bits = -(shares * np.log2(np.maximum(shares, 1e-30))).sum(axis=1, keepdims=True)
    rows[:, ENTROPY] = (bits * (255 / 8)).round()
    return rows
