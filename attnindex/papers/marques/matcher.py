"""The four colour histograms of Marques et al., of which a query or a grouping compares one."""

from dataclasses import dataclass

import numpy as np

from attnindex.papers.ozyer.matcher import distances
from attnindex.search.batch import Batch
from attnindex.search.spaces.sphere import unit

HISTOGRAMS = {
    "hmmd256": slice(0, 256),
    "hmmd32": slice(256, 288),
    "rgb216": slice(288, 504),
    "rgb27": slice(504, 531),
}


@dataclass(frozen=True, eq=False)
class ColourSpace:
    """Directions from `centre`, in one `part` of the descriptor."""

    part: slice
    centre: np.ndarray

    def vectors(self, batch: Batch) -> np.ndarray:
        return unit(batch.rows["descriptor"][:, self.part] - self.centre[self.part])

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        return 1 - distances(self.vectors(batch), self.vectors(query)[used]) ** 2 / 2
