"""How "bof" compares regions: as bags of visual words (section 3.2), learnt from the collection."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import xxhash

from attnindex.papers.distances import unit_cosines
from attnindex.papers.li.layout import SIFT_LENGTH, SIMHASH, unpack_features
from attnindex.search.batch import Batch
from attnindex.search.matcher import Matcher
from attnindex.search.options import CompareOptions
from attnindex.store import Snapshot
from attnindex.vision.description import Description
from attnindex.vision.kmeans import nearest_centres, refine_centres
from attnindex.vision.vectors import l2_normalise

VOCABULARY_SIZE = 256  # A visual word then fits a byte.
SAMPLE_IMAGES = 128  # The vocabulary is learnt from this many images.
MAX_SAMPLED_FEATURES = 12_000  # It is learnt from at most this many of their features.
KMEANS_ITERATIONS = 8  # The words hardly improve after that.
PRIOR_REGIONS = 30  # The mean histogram is shrunk toward zero, as if this many empty regions were stored.
MAX_CACHED_IMAGES = 50_000  # An image's visual words are cached, which takes about 400 bytes.


class Codebook:
    """The space of the preset "bof": square roots of word histograms, centred on the collection's mean."""

    def __init__(self, sample: Batch) -> None:
        features = [sample.maps(image)["features"] for image in range(len(sample))]
        self.words = _learn_vocabulary(unpack_features(np.concatenate(features)))
        self._cached_words: dict[bytes, np.ndarray] = {}
        self._centre = self._root_histograms(sample).sum(axis=0) / (len(sample.rows) + PRIOR_REGIONS)

    def vectors(self, batch: Batch) -> np.ndarray:
        return l2_normalise(self._root_histograms(batch) - self._centre)

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        return unit_cosines(self.vectors(batch), self.vectors(query)[used])

    def _root_histograms(self, batch: Batch) -> np.ndarray:
        counts = np.concatenate(
            [self._word_histograms(batch.maps(image)) for image in range(len(batch))], dtype=np.float32
        )
        counts[:, -1] = ~counts.any(axis=1)  # One more word stands for a region with no features.
        return l2_normalise(np.sqrt(counts))

    def _word_histograms(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return each region's histogram of visual words, given an image's stored arrays."""
        digest = xxhash.xxh3_128_digest(arrays["features"].tobytes())
        words = self._cached_words.get(digest)
        if words is None:
            if len(self._cached_words) >= MAX_CACHED_IMAGES:
                self._cached_words.clear()
            features = unpack_features(arrays["features"])
            words = self._cached_words[digest] = nearest_centres(features, self.words).astype(np.uint8)
        membership, bins = arrays["membership"], len(self.words) + 1
        cells = words + bins * np.arange(len(membership))[:, None]
        return np.bincount(cells.ravel(), membership.ravel(), bins * len(membership)).reshape(-1, bins)


def _learn_vocabulary(features: np.ndarray) -> np.ndarray:
    """Return up to `VOCABULARY_SIZE` k-means centres, and at least one."""
    if not len(features):
        return np.zeros((1, SIFT_LENGTH), np.float32)
    shuffled = np.random.default_rng(0).permutation(np.unique(features, axis=0))[:MAX_SAMPLED_FEATURES]
    if len(shuffled) <= VOCABULARY_SIZE:
        return shuffled
    # Centres in multiples of 1/8 have exact products with features in float32, in any order of summing.
    return (refine_centres(shuffled, shuffled[:VOCABULARY_SIZE], KMEANS_ITERATIONS) * 8).round() / 8


class BofMatcher(Matcher):
    simhash = SIMHASH
    shortlist = 2000  # The codes hold mean features, which say little about the histograms that are scored.
    defaults = CompareOptions(significance="ap")

    def with_regions(self, description: Description, rows: np.ndarray) -> Description:
        maps = {**description.maps, "membership": description.maps["membership"][rows]}
        return replace(super().with_regions(description, rows), maps=maps)

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> Codebook:
        """Return the codebook. It is learnt again if the sample changes, which is rare in a large index."""
        sample = Batch.load(snapshot, snapshot.sample(SAMPLE_IMAGES))
        basis = xxhash.xxh3_128_digest(sample.rows.tobytes())
        return snapshot.derived("codebook", lambda: Codebook(sample), basis=basis)
