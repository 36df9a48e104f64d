"""Comparing photos of which one is grey: it says nothing of its object's colour."""

from dataclasses import dataclass, replace

import numpy as np

from attnindex.descriptors.sketch import Greys
from attnindex.search.batch import Batch
from attnindex.search.spaces.centred import CentredSpace

DISCOUNT = 0.8  # Without colour, wrong images look more alike too; they must not crowd out colour ones.


@dataclass(frozen=True, eq=False)
class GreyAwareSpace:
    """The space `full`, but blind to colour for a pair with a grey photo."""

    full: CentredSpace
    greys: Greys

    def vectors(self, batch: Batch) -> np.ndarray:
        return self.full.vectors(batch)

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        blind = replace(self.full, weights=self.full.weights * self.greys.weights)
        if self._grey(query)[0]:
            return blind.similarities(batch, query, used)
        result = self.full.similarities(batch, query, used)
        rows = np.flatnonzero(self._grey(batch)[batch.owners])
        if len(rows):
            result[rows] = DISCOUNT * blind.cosines(batch.rows[rows], blind.vectors(query)[used])
        return result

    def _grey(self, batch: Batch) -> np.ndarray:
        return self.greys.among(batch.rows["descriptor"][batch.offsets[:-1]])
