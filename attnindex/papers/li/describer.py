"""How "bof" describes an image: by SIFT features, where Li et al. use SURF, which no OpenCV wheel has."""

from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from attnindex.papers.li.layout import LENGTH, unpacked
from attnindex.papers.li.saliency import li_attention, regions_by_area
from attnindex.vision.describer import Describer
from attnindex.vision.description import ATTENDED
from attnindex.vision.regions.percept import Percept

CONTRAST = 0.01  # A quarter of the usual threshold, so that plain objects have features too.
ATTENDED_FEATURES, OTHER_FEATURES = 160, 64  # The strongest are kept; the others are for focus="scene".
REACH = 9  # Pixels across which a region is widened, since its outline makes features on both sides.
LEVELS = 48  # A unit RootSIFT vector times this fits 4 bits a number.

# Features are found once, and serve both the descriptors and the kept arrays of a percept.
_FOUND: WeakKeyDictionary[Percept, Mapping[str, np.ndarray]] = WeakKeyDictionary()


def local_features(percept: Percept) -> Mapping[str, np.ndarray]:
    """Return the packed `features`, and their uint8 `membership` of each segment, a row for each."""
    if percept not in _FOUND:
        _FOUND[percept] = _find(percept)
    return _FOUND[percept]


def _find(percept: Percept) -> Mapping[str, np.ndarray]:
    grey = cv2.cvtColor(percept.pixels, cv2.COLOR_RGB2GRAY)
    points, vectors = cv2.SIFT.create(contrastThreshold=CONTRAST).detectAndCompute(grey, None)
    vectors = vectors if points else np.empty((0, LENGTH), np.float32)
    x, y, response = np.array([(*p.pt, p.response) for p in points]).reshape(-1, 3).T
    at = y.astype(int).clip(0, len(grey) - 1), x.astype(int).clip(0, grey.shape[1] - 1)
    grids = (cv2.dilate(s.on_grid(grey.shape), np.ones((REACH, REACH), np.uint8)) for s in percept.segments)
    membership = np.array([grid[at] for grid in grids])
    merits = response * membership[ATTENDED:].max(axis=0), response * membership[0]
    counts = ATTENDED_FEATURES, OTHER_FEATURES
    kept = np.union1d(
        *(
            np.argsort(-m, kind="stable")[: min(n, np.count_nonzero(m))]
            for m, n in zip(merits, counts, strict=True)
        )
    )
    roots = np.sqrt(vectors[kept] / np.maximum(vectors[kept].sum(axis=1, keepdims=True), 1))
    levels = (roots * LEVELS + 0.5).clip(max=15).astype(np.uint8)
    return {
        "features": levels[:, : LENGTH // 2] << 4 | levels[:, LENGTH // 2 :],
        "membership": (membership[:, kept] * 255 + 0.5).astype(np.uint8),
    }


def mean_features(percept: Percept) -> np.ndarray:
    """Return each segment's mean feature in sixteenths, as uint8; zero if it has none."""
    found = local_features(percept)
    membership = found["membership"].astype(np.float32)
    means = membership @ unpacked(found["features"]) / membership.sum(axis=1, keepdims=True).clip(1)
    return (16 * means + 0.5).astype(np.uint8)


class BofDescriber(Describer):
    def perceive(self, pixels: np.ndarray) -> Percept:
        attention = li_attention(pixels)
        return Percept.of(pixels, attention, attention.saliency, regions_by_area(attention.saliency))

    def descriptors(self, percepts: Sequence[Percept]) -> list[np.ndarray]:
        return [mean_features(percept) for percept in percepts]

    def extra_maps(self, percept: Percept) -> Mapping[str, np.ndarray]:
        return local_features(percept)
