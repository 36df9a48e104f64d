"""How "bof" compares regions: as bags of visual words (section 3.2), learnt from the collection."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import xxhash

from attnindex.papers.distances import distances
from attnindex.papers.li.layout import LENGTH, SKETCH, unpacked
from attnindex.search.batch import Batch
from attnindex.search.derived import derived
from attnindex.search.matcher import Matcher
from attnindex.search.options import Options
from attnindex.store import Snapshot
from attnindex.vision.description import Description
from attnindex.vision.kmeans import nearest, refine_centres
from attnindex.vision.vectors import unit

WORDS = 256
SAMPLE, SAMPLED_FEATURES = 128, 12_000  # Images and features from which the words are learnt.
STEPS = 8  # Of k-means; the words hardly improve after that.
PRIOR_REGIONS = 30  # The mean bag starts at zero, as if this many empty ones were stored.
REMEMBERED = 50_000  # Images whose words are kept, at about 400 bytes each.


class Codebook:
    """The space of the preset "bof": square roots of word counts, about their mean in the collection."""

    def __init__(self, sample: Batch) -> None:
        features = [sample.maps(image)["features"] for image in range(len(sample))]
        self.words = learn_words(unpacked(np.concatenate(features)))
        self._known: dict[bytes, np.ndarray] = {}
        self._centre = self._roots(sample).sum(axis=0) / (len(sample.rows) + PRIOR_REGIONS)

    def vectors(self, batch: Batch) -> np.ndarray:
        return unit(self._roots(batch) - self._centre)

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        return 1 - distances(self.vectors(batch), self.vectors(query)[used]) ** 2 / 2

    def _roots(self, batch: Batch) -> np.ndarray:
        counts = np.concatenate(
            [self._bags(batch.maps(image)) for image in range(len(batch))], dtype=np.float32
        )
        counts[:, -1] = ~counts.any(axis=1)  # One more word, for regions with no features.
        return unit(np.sqrt(counts))

    def _bags(self, kept: Mapping[str, np.ndarray]) -> np.ndarray:
        digest = xxhash.xxh3_128_digest(kept["features"].tobytes())
        words = self._known.get(digest)
        if words is None:
            if len(self._known) >= REMEMBERED:
                self._known.clear()
            words = self._known[digest] = nearest(unpacked(kept["features"]), self.words).astype(np.uint8)
        return bags(words, kept["membership"], len(self.words) + 1)


def bags(words: np.ndarray, membership: np.ndarray, count: int) -> np.ndarray:
    """Return how much of each of `count` words each region holds."""
    cells = words + count * np.arange(len(membership))[:, None]
    return np.bincount(cells.ravel(), membership.ravel(), count * len(membership)).reshape(-1, count)


def learn_words(features: np.ndarray) -> np.ndarray:
    """Return up to `WORDS` k-means centres, and at least one."""
    if not len(features):
        return np.zeros((1, LENGTH), np.float32)
    shuffled = np.random.default_rng(0).permutation(np.unique(features, axis=0))[:SAMPLED_FEATURES]
    if len(shuffled) <= WORDS:
        return shuffled
    # On a grid of eighths, products with features are exact in float32, whatever sums them.
    return (refine_centres(shuffled, shuffled[:WORDS], STEPS) * 8).round() / 8


class BofMatcher(Matcher):
    sketch, shortlist = SKETCH, 2000
    defaults = Options(significance="ap")

    def with_regions(self, description: Description, rows: np.ndarray) -> Description:
        maps = {**description.maps, "membership": description.maps["membership"][rows]}
        return replace(super().with_regions(description, rows), maps=maps)

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> Codebook:
        """Return the codebook, learnt again only if the sample has changed: rarely, in a large index."""
        sample = Batch.load(snapshot, snapshot.sample(SAMPLE))
        basis = xxhash.xxh3_128_digest(sample.rows.tobytes())
        return derived(snapshot, "codebook", lambda: Codebook(sample), basis=basis)
