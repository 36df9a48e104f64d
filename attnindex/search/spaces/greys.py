"""Comparing photos of which one is grey: it says nothing of its object's colour."""

from dataclasses import dataclass, replace

import numpy as np

from attnindex.description import SCENE
from attnindex.descriptors.sketch import Greys
from attnindex.search.batch import Batch
from attnindex.search.spaces.centred import CentredSpace

DISCOUNT = 0.8  # Without colour, wrong images look more alike too; they must not crowd out colour ones.
# Regions follow colour, so a grey copy has others than its original, and is known by its whole scene.
# As the scenes' similarity goes over the first range, all pairs move this share of the way to 1.
COPY = (0.96, 0.99), (0.0, 0.8)


@dataclass(frozen=True, eq=False)
class GreyAwareSpace:
    """The space `full`, but blind to colour for a pair with a grey photo."""

    full: CentredSpace
    greys: Greys

    def vectors(self, batch: Batch) -> np.ndarray:
        return self.full.vectors(batch)

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        blind = replace(self.full, weights=self.full.weights * self.greys.weights)
        grey_query = self._grey(query)[0]
        result = (blind if grey_query else self.full).similarities(batch, query, used)
        mixed = self._grey(batch) != grey_query
        if mixed.any():
            rows, vectors = mixed[batch.owners], blind.vectors(query)
            pairs = result[rows] if grey_query else DISCOUNT * blind.cosines(batch.rows[rows], vectors[used])
            scenes = blind.cosines(batch.rows[batch.offsets[:-1] + SCENE], vectors[[SCENE]])
            result[rows] = pairs + (1 - pairs) * np.interp(scenes, *COPY)[batch.owners[rows]]
        return result

    def _grey(self, batch: Batch) -> np.ndarray:
        return self.greys.among(batch.rows["descriptor"][batch.offsets[:-1]])
