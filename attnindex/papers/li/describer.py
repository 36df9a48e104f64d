"""How "bof" describes an image. It uses SIFT features, because no OpenCV wheel has Li et al.'s SURF."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from attnindex.papers.li.layout import SIFT_LENGTH, unpack_features
from attnindex.papers.li.saliency import li_attention, regions_by_area
from attnindex.vision.describer import Describer
from attnindex.vision.description import ATTENDED, SCENE
from attnindex.vision.regions.segmentation import Segmentation

SIFT_CONTRAST_THRESHOLD = 0.01  # This is a quarter of the usual one, so that plain objects have features too.
MAX_ATTENDED_FEATURES = 160  # The strongest features in the attended regions are kept.
MAX_SCENE_FEATURES = 64  # So are the strongest of the whole picture, for focus="scene".
# A region is dilated by a square of this side, since its outline has features on both sides.
DILATION_SIDE = 9
NIBBLE_SCALE = 48  # A unit RootSIFT vector times this fits 4 bits an element.

# A segmentation's features are extracted once, for both its descriptors and its stored arrays.
_FEATURE_CACHE: WeakKeyDictionary[Segmentation, Mapping[str, np.ndarray]] = WeakKeyDictionary()


def _extract_features(segmentation: Segmentation) -> Mapping[str, np.ndarray]:
    """Return the packed `features`, and their uint8 `membership`, which has a row for each region."""
    grey = cv2.cvtColor(segmentation.pixels, cv2.COLOR_RGB2GRAY)
    points, vectors = cv2.SIFT.create(contrastThreshold=SIFT_CONTRAST_THRESHOLD).detectAndCompute(grey, None)
    vectors = vectors if points else np.empty((0, SIFT_LENGTH), np.float32)
    x, y, response = np.array([(*p.pt, p.response) for p in points]).reshape(-1, 3).T
    at = y.astype(int).clip(0, len(grey) - 1), x.astype(int).clip(0, grey.shape[1] - 1)
    grids = (
        cv2.dilate(s.on_grid(grey.shape), np.ones((DILATION_SIDE, DILATION_SIDE), np.uint8))
        for s in segmentation.regions
    )
    membership = np.array([grid[at] for grid in grids])
    kept = np.union1d(
        _strongest(response * membership[ATTENDED:].max(axis=0), MAX_ATTENDED_FEATURES),
        _strongest(response * membership[SCENE], MAX_SCENE_FEATURES),
    )
    roots = np.sqrt(vectors[kept] / np.maximum(vectors[kept].sum(axis=1, keepdims=True), 1))
    levels = (roots * NIBBLE_SCALE + 0.5).clip(max=15).astype(np.uint8)
    return {
        "features": levels[:, : SIFT_LENGTH // 2] << 4 | levels[:, SIFT_LENGTH // 2 :],
        "membership": (membership[:, kept] * 255 + 0.5).astype(np.uint8),
    }


def _strongest(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of up to `count` of the highest scores that are not 0."""
    return np.argsort(-scores, kind="stable")[: min(count, np.count_nonzero(scores))]


class BofDescriber(Describer):
    def segment_pixels(self, pixels: np.ndarray) -> Segmentation:
        attention = li_attention(pixels)
        return Segmentation.of(pixels, attention, attention.saliency, regions_by_area(attention.saliency))

    def descriptors(self, segmentation: Segmentation) -> np.ndarray:
        """Return each region's mean feature times 16. It is zero for a region with no features."""
        found = self.extra_maps(segmentation)
        membership = found["membership"].astype(np.float32)
        totals = membership.sum(axis=1, keepdims=True).clip(1)
        means = membership @ unpack_features(found["features"]) / totals
        return (16 * means + 0.5).astype(np.uint8)

    def extra_maps(self, segmentation: Segmentation) -> Mapping[str, np.ndarray]:
        if segmentation not in _FEATURE_CACHE:
            _FEATURE_CACHE[segmentation] = _extract_features(segmentation)
        return _FEATURE_CACHE[segmentation]
