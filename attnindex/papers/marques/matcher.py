"""How "roi" compares regions: by one of its four colour histograms."""

from dataclasses import dataclass

import numpy as np

from attnindex.papers.distances import distances
from attnindex.papers.marques.layout import HISTOGRAMS, SKETCH, USUAL
from attnindex.search.batch import Batch
from attnindex.search.matcher import Matcher
from attnindex.search.options import Options
from attnindex.search.spaces.centred import CentredSpace
from attnindex.store import Snapshot
from attnindex.vision.vectors import unit


@dataclass(frozen=True, eq=False)
class ColourSpace:
    """Directions from `centre`, in one `part` of the descriptor."""

    part: slice
    centre: np.ndarray

    def vectors(self, batch: Batch) -> np.ndarray:
        return unit(batch.rows["descriptor"][:, self.part] - self.centre[self.part])

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        return 1 - distances(self.vectors(batch), self.vectors(query)[used]) ** 2 / 2


class RoiMatcher(Matcher):
    sketch, features = SKETCH, tuple(HISTOGRAMS)
    defaults = Options(features=USUAL)
    attended_share = 0.0  # The paper describes the regions alone.

    def space(self, snapshot: Snapshot, *, boxed: bool = False) -> ColourSpace:
        centre = CentredSpace.of(snapshot, self.options, SKETCH).centre
        return ColourSpace(HISTOGRAMS[str(self.options.features)], centre)
