"""The thesis' options, which every preset offers: other attention, significance and counts of regions."""

from collections.abc import Callable
from functools import partial

import numpy as np

from attnindex.papers.ozyer.top_down import attend_by_maps, attend_by_responses, map_gains
from attnindex.search.batch import Batch
from attnindex.search.budget import Budget
from attnindex.search.candidates import lowest_cost
from attnindex.search.filters import Filter
from attnindex.search.matcher import Matcher
from attnindex.search.scoring import Scorer, score_in_chunks
from attnindex.store import Snapshot
from attnindex.vision.description import FIRST_OBJECT, UINT16_SCALE
from attnindex.vision.kmeans import fit_centres, nearest_centres
from attnindex.vision.query import Query

IPF_CLUSTERS = 30  # This is the thesis' choice of k for the inverse picture frequency (IPF).
IPF_SAMPLE_IMAGES = 1000  # Picture frequencies are counted in this many images, or in all if there are fewer.


class VariantScorer(Scorer):
    """The scorer for a query that uses any of the thesis' options."""

    def candidates(self, allowed: Filter, budget: Budget) -> np.ndarray:
        """If the codes do not cover the chosen features, score every image under its stored attention."""
        if self.matcher.coded:
            return super().candidates(allowed, budget)
        ids = allowed.possible()
        scores = score_in_chunks(
            self.snapshot, ids, lambda batch: self.compare(batch, self.matcher.attention(batch))
        )
        return lowest_cost(ids, -scores.values, allowed, budget.shortlist)

    def _attention(self, batch: Batch) -> np.ndarray:
        options = self.matcher.options
        if options.attention in (None, "itti-koch"):  # This is the map that the regions came from.
            return super()._attention(batch)
        gains = partial(map_gains, self.snapshot.statistics, options, self.query.segmentation)
        if "levels" in self.query.description.maps:  # The preset stores its feature maps.
            return attend_by_maps(batch, gains, options.stored_regions)
        return attend_by_responses(batch, super()._attention(batch), gains)

    def _object_weights(self, batch: Batch, attention: np.ndarray, *, stored: bool) -> np.ndarray:
        snapshot, matcher, options = self.snapshot, self.matcher, self.matcher.options
        count = options.stored_regions if stored else options.query_regions
        if count is None:
            objects = matcher.objects(batch, attention)
        else:
            objects = keep_most_attended(batch, attention, count)
        values = significance_criterion(options.significance, batch, objects, snapshot.count)
        if options.significance in ("rf-ipf", "av-ipf"):
            ipf = snapshot.derived(("ipf", options.features), lambda: _learn_ipf(snapshot, matcher))
            values = values * ipf(batch)
        return values


def _learn_ipf(snapshot: Snapshot, matcher: Matcher) -> Callable[[Batch], np.ndarray]:
    """Cluster the stored regions. Return a function from regions to their clusters' IPF (eq. 3.42)."""
    sample = Batch.load(snapshot, snapshot.sample(IPF_SAMPLE_IMAGES))
    space, significant = matcher.space(snapshot), matcher.prior(sample) > 0
    vectors = space.vectors(sample)[significant]
    count = min(IPF_CLUSTERS, len(np.unique(vectors.round(4), axis=0)))
    centroids = fit_centres(vectors, count, max_iterations=30)
    occurs = np.zeros((len(sample), count), bool)
    occurs[sample.owners[significant], nearest_centres(vectors, centroids)] = True
    ipf = np.log(len(sample) / occurs.sum(axis=0).clip(1)) + 1
    return lambda batch: ipf[nearest_centres(space.vectors(batch), centroids)]


def significance_criterion(name: str | None, batch: Batch, attention: np.ndarray, images: int) -> np.ndarray:
    """Return each region's attention value, area or region frequency, or 0 if it is not attended."""
    if name in (None, "av", "av-ipf"):
        return attention
    area = batch.rows["area"] / UINT16_SCALE * (attention > 0)
    # Eq. 3.43 is log(area * N) + 1, which is negative for small regions. This form agrees for large ones.
    return area if name == "ap" else np.log1p(np.e * area * images)


def keep_most_attended(batch: Batch, attention: np.ndarray, count: int) -> np.ndarray:
    """Return `attention` for the `count` most attended objects of each image, and 0 for other rows."""
    attention = attention * (batch.positions >= FIRST_OBJECT)
    attention[np.lexsort((-attention, batch.owners))[batch.positions >= count]] = 0
    return attention


def make_scorer(snapshot: Snapshot, matcher: Matcher, query: Query) -> Scorer:
    """Return the scorer that a query's options call for."""
    return (VariantScorer if matcher.options.has_variants else Scorer)(snapshot, matcher, query)
