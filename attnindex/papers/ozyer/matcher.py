"""How "abir" compares regions: the thesis' ways to make a vector of their features (section 3.6)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from attnindex.papers.distances import distances
from attnindex.papers.ozyer.layout import ENTROPY, HISTOGRAM, MEAN_COLOUR, MEAN_INTENSITY, SKETCH
from attnindex.papers.ozyer.region_growing import repeating, saliency_of
from attnindex.search.batch import Batch
from attnindex.search.matcher import Matcher
from attnindex.search.options import Options
from attnindex.store import Snapshot
from attnindex.vision.attention.feature_maps import FEATURE
from attnindex.vision.description import UNIT

# From a region's row to the weights of its parts.
Weighing = Callable[[np.ndarray], np.ndarray]


def _alone(rows: np.ndarray) -> np.ndarray:
    return np.ones((len(rows), 1))


def _evenly(rows: np.ndarray) -> np.ndarray:
    return np.ones((len(rows), 3))


def _selection(rows: np.ndarray) -> np.ndarray:
    """Algorithm 5: only the part whose kind of feature drew attention to the region."""
    return np.eye(3)[FEATURE[rows["winner"]]]


def _integration(rows: np.ndarray) -> np.ndarray:
    """Algorithm 4: that part counts more, by the region's saliency."""
    return 1 + _selection(rows) * saliency_of(rows["attention"] / UNIT)[:, None]


@dataclass(frozen=True)
class FeatureSpace:
    """Parts of the descriptor, each brought to a length of at most 1, with weights of length 1."""

    parts: tuple[slice, ...]
    weigh: Weighing

    def vectors(self, batch: Batch) -> np.ndarray:
        weights, descriptors = self.weigh(batch.rows), batch.rows["descriptor"]
        weights /= 255 * np.linalg.norm(weights, axis=1, keepdims=True)
        scaled = [
            descriptors[:, part] * (weight / (3**0.5 if part == MEAN_COLOUR else 1))[:, None]
            for part, weight in zip(self.parts, weights.T.astype(np.float32), strict=True)
        ]
        return np.hstack(scaled)

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        # Such vectors are at most the root of 2 apart. A linear map leaves IRM as it is on distances.
        return 1 - 2**0.5 * distances(self.vectors(batch), self.vectors(query)[used])


# The parts stand for the conspicuity maps of intensity, colour and orientation, in this order.
_MEANS, _BINS = (MEAN_INTENSITY, MEAN_COLOUR, ENTROPY), (MEAN_INTENSITY, HISTOGRAM, ENTROPY)

SPACES = {
    "histogram": FeatureSpace((HISTOGRAM,), _alone),
    "colour": FeatureSpace((MEAN_COLOUR,), _alone),
    "intensity": FeatureSpace((MEAN_INTENSITY,), _alone),
    "entropy": FeatureSpace((ENTROPY,), _alone),
    "concatenation": FeatureSpace(_MEANS, _evenly),
    "integration": FeatureSpace(_MEANS, _integration),
    "selection": FeatureSpace(_MEANS, _selection),
    "histogram-integration": FeatureSpace(_BINS, _integration),
    "histogram-selection": FeatureSpace(_BINS, _selection),
}


class AbirMatcher(Matcher):
    sketch, features = SKETCH, tuple(SPACES)
    defaults = Options(attention="itti-koch", significance="av", features="histogram")
    attended_share = 0.0
    temperature = box_temperature = np.inf  # The thesis steers the saliency maps alone.

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> FeatureSpace:
        return SPACES[str(self.options.features)]

    def objects(self, batch: Batch, attention: np.ndarray) -> np.ndarray:
        """End each image's scan path where its first fixation would win again."""
        attention = super().objects(batch, attention)
        order = np.lexsort((-attention, batch.owners))
        path = attention[order]
        attention[order[repeating(path, path[batch.offsets[batch.owners]], batch.positions)]] = 0
        return attention
