"""The thesis' options, which every preset offers: other attention, significance and counts of regions."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from attnindex.papers.ozyer.top_down import attend_by_maps, attend_by_responses, map_gains
from attnindex.search.batch import Batch
from attnindex.search.candidates import cheapest
from attnindex.search.derived import derived
from attnindex.search.filters import Filter
from attnindex.search.matcher import Matcher, Space
from attnindex.search.scoring import Scorer, score_in_chunks
from attnindex.store import Snapshot
from attnindex.vision.description import FIRST_OBJECT, UNIT
from attnindex.vision.kmeans import fit_centres, nearest

CLUSTERS = 30  # The thesis' choice of k.
SAMPLE = 1000  # Images from which picture frequencies are counted; a smaller collection is counted whole.


class VariantScorer(Scorer):
    def candidates(self, allowed: Filter, size: int) -> np.ndarray:
        """Where the codes do not stand for the features, compare the regions, as attended when stored."""
        if self.matcher.coded:
            return super().candidates(allowed, size)
        ids = allowed.possible()
        scores = score_in_chunks(
            self.snapshot, ids, lambda batch: self.compare(batch, self.matcher.attention(batch))
        )
        return cheapest(ids, -scores.values, allowed, size)

    def _attention(self, batch: Batch) -> np.ndarray:
        options = self.matcher.options
        if options.attention in (None, "itti-koch"):  # This is the map that the regions came from.
            return super()._attention(batch)
        gains = partial(map_gains, self.snapshot.statistics, options, self.query.percept)
        if "levels" in self.query.description.maps:  # The preset stores its feature maps.
            return attend_by_maps(batch, gains, options.stored_regions)
        return attend_by_responses(batch, super()._attention(batch), gains)

    def _object_weights(self, batch: Batch, attention: np.ndarray, *, stored: bool) -> np.ndarray:
        snapshot, matcher, options = self.snapshot, self.matcher, self.matcher.options
        count = options.stored_regions if stored else options.query_regions
        objects = matcher.objects(batch, attention) if count is None else strongest(batch, attention, count)
        values = criterion(options.significance, batch, objects, snapshot.count)
        if options.significance in ("rf-ipf", "av-ipf"):
            rarity = derived(snapshot, ("rarity", options.features), lambda: Rarity.learn(snapshot, matcher))
            values = values * rarity.of(batch)
        return values


@dataclass(frozen=True, eq=False)
class Rarity:
    """Clusters of stored regions, with the inverse picture frequency of each (eq. 3.42)."""

    space: Space
    centroids: np.ndarray
    ipf: np.ndarray

    @classmethod
    def learn(cls, snapshot: Snapshot, matcher: Matcher) -> Self:
        batch = Batch.load(snapshot, snapshot.sample(SAMPLE))
        space, regions = matcher.space(snapshot), matcher.prior(batch) > 0
        vectors = space.vectors(batch)[regions]
        count = min(CLUSTERS, len(np.unique(vectors.round(4), axis=0)))
        centroids = fit_centres(vectors, count, steps=30)
        holds = np.zeros((len(batch), count), bool)
        holds[batch.owners[regions], nearest(vectors, centroids)] = True
        return cls(space, centroids, np.log(len(batch) / holds.sum(axis=0).clip(1)) + 1)

    def of(self, batch: Batch) -> np.ndarray:
        """Return the inverse picture frequency of each region's nearest cluster."""
        return self.ipf[nearest(self.space.vectors(batch), self.centroids)]


def criterion(name: str | None, batch: Batch, attention: np.ndarray, images: int) -> np.ndarray:
    """Return each region's attention value, area or region frequency; 0 where it is not attended."""
    if name in (None, "av", "av-ipf"):
        return attention
    area = batch.rows["area"] / UNIT * (attention > 0)
    # Eq. 3.43 is log(area * N) + 1, which is negative for small regions. This form agrees for large ones.
    return area if name == "ap" else np.log1p(np.e * area * images)


def strongest(batch: Batch, attention: np.ndarray, count: int) -> np.ndarray:
    """Return `attention` for the `count` most attended objects of each image, and 0 for other rows."""
    attention = attention * (batch.positions >= FIRST_OBJECT)
    attention[np.lexsort((-attention, batch.owners))[batch.positions >= count]] = 0
    return attention
