"""How "roi" compares regions: by one of its four colour histograms."""

from dataclasses import dataclass

import numpy as np

from attnindex.papers.distances import unit_cosines
from attnindex.papers.marques.layout import DEFAULT_HISTOGRAM, HISTOGRAMS, SIMHASH
from attnindex.search.batch import Batch
from attnindex.search.matcher import Matcher
from attnindex.search.options import CompareOptions
from attnindex.search.spaces.centred import CentredSpace
from attnindex.store import Snapshot
from attnindex.vision.vectors import l2_normalise


@dataclass(frozen=True, eq=False)
class HistogramSpace:
    """Compares one `part` of the descriptor, by the cosine about `centre`."""

    part: slice
    centre: np.ndarray

    def vectors(self, batch: Batch) -> np.ndarray:
        return l2_normalise(batch.rows["descriptor"][:, self.part] - self.centre[self.part])

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        return unit_cosines(self.vectors(batch), self.vectors(query)[used])


class RoiMatcher(Matcher):
    simhash = SIMHASH
    features = tuple(HISTOGRAMS)
    defaults = CompareOptions(features=DEFAULT_HISTOGRAM)
    attended_share = 0.0  # The paper describes the regions alone.

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> HistogramSpace:
        centre = CentredSpace.of(snapshot, self.options, SIMHASH).centre
        return HistogramSpace(HISTOGRAMS[str(self.options.features)], centre)
