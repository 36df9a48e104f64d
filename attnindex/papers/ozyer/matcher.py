"""How "abir" compares regions, by the thesis' ways to fuse their features into a vector (section 3.6)."""

from dataclasses import dataclass

import numpy as np

from attnindex.papers.distances import euclidean_distances
from attnindex.papers.ozyer.layout import ENTROPY, HISTOGRAM, MEAN_COLOUR, MEAN_INTENSITY, SIMHASH
from attnindex.papers.ozyer.region_growing import is_past_scan_path, saliency_of
from attnindex.search.batch import Batch
from attnindex.search.matcher import Matcher
from attnindex.search.options import CompareOptions
from attnindex.store import Snapshot
from attnindex.vision.attention.feature_maps import FEATURE_OF_MAP
from attnindex.vision.description import UINT16_SCALE


@dataclass(frozen=True)
class FeatureSpace:
    """Parts of the descriptor, each scaled to a length of at most 1, under weights of length 1.

    Attributes
    ----------
    fusion
        With "concatenation", all parts count alike. With "selection" (Algorithm 5), only the part counts
        whose feature drew attention to the region. With "integration" (Algorithm 4), that part counts more,
        by the region's saliency.
    """

    parts: tuple[slice, ...]
    fusion: str = "concatenation"

    def vectors(self, batch: Batch) -> np.ndarray:
        rows, weights = batch.rows, np.ones((len(batch.rows), len(self.parts)))
        if self.fusion != "concatenation":
            weights = np.eye(3)[FEATURE_OF_MAP[rows["winner"]]]
        if self.fusion == "integration":
            weights = 1 + weights * saliency_of(rows["attention"] / UINT16_SCALE)[:, None]
        weights /= 255 * np.linalg.norm(weights, axis=1, keepdims=True)
        scaled = [
            rows["descriptor"][:, part] * (weight / (3**0.5 if part == MEAN_COLOUR else 1))[:, None]
            for part, weight in zip(self.parts, weights.T.astype(np.float32), strict=True)
        ]
        return np.hstack(scaled)

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        # Such vectors are at most sqrt(2) apart, and IRM ranks alike on any linear function of distance.
        return 1 - 2**0.5 * euclidean_distances(self.vectors(batch), self.vectors(query)[used])


# Three parts stand for the conspicuity maps of intensity, colour and orientation, in this order.
_WITH_MEAN_COLOUR = (MEAN_INTENSITY, MEAN_COLOUR, ENTROPY)
_WITH_HISTOGRAM = (MEAN_INTENSITY, HISTOGRAM, ENTROPY)

SPACES = {
    "histogram": FeatureSpace((HISTOGRAM,)),
    "colour": FeatureSpace((MEAN_COLOUR,)),
    "intensity": FeatureSpace((MEAN_INTENSITY,)),
    "entropy": FeatureSpace((ENTROPY,)),
    "concatenation": FeatureSpace(_WITH_MEAN_COLOUR),
    "integration": FeatureSpace(_WITH_MEAN_COLOUR, "integration"),
    "selection": FeatureSpace(_WITH_MEAN_COLOUR, "selection"),
    "histogram-integration": FeatureSpace(_WITH_HISTOGRAM, "integration"),
    "histogram-selection": FeatureSpace(_WITH_HISTOGRAM, "selection"),
}


class AbirMatcher(Matcher):
    simhash = SIMHASH
    features = tuple(SPACES)
    defaults = CompareOptions(attention="itti-koch", significance="av", features="histogram")
    attended_share = 0.0  # The thesis matches the grown regions alone.
    temperature = np.inf  # The thesis steers only the saliency maps, and never the significances.
    box_temperature = np.inf

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> FeatureSpace:
        return SPACES[str(self.options.features)]

    def objects(self, batch: Batch, attention: np.ndarray) -> np.ndarray:
        """End each image's scan path where its first fixation would win again."""
        attention = super().objects(batch, attention)
        order = np.lexsort((-attention, batch.owners))
        path = attention[order]
        attention[order[is_past_scan_path(path, path[batch.offsets[batch.owners]], batch.positions)]] = 0
        return attention
