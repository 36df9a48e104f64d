"""Comparing a grey photo with a colour one, by shape and texture alone."""

from dataclasses import dataclass, replace

import numpy as np

from attnindex.search.batch import Batch
from attnindex.search.spaces.centred import CentredSpace
from attnindex.vision.description import SCENE
from attnindex.vision.descriptors.simhash import GreyWeighting

# With colour left out, unrelated regions look more alike. So that grey photos do not crowd out the colour
# ones, their similarities to a colour query are multiplied by this.
GREY_DISCOUNT = 0.8

# Regions are found largely by colour, so a grey copy of a photo gets other regions than the photo, and only
# their whole scenes match. As the scenes' similarity rises from 0.96 to 0.99, the similarity of every pair
# of regions is therefore moved from 0% to 80% of the way to 1.
COPY_BOOST_RAMP = (0.96, 0.99), (0.0, 0.8)


@dataclass(frozen=True, eq=False)
class GreyAwareSpace:
    """The space `full`, but with colour left out where the query or the stored photo is grey."""

    full: CentredSpace
    greys: GreyWeighting

    def vectors(self, batch: Batch) -> np.ndarray:
        return self.full.vectors(batch)

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        colourless = replace(self.full, weights=self.full.weights * self.greys.weights)
        grey_query = self._grey(query)[0]
        result = (colourless if grey_query else self.full).similarities(batch, query, used)
        mixed = self._grey(batch) != grey_query  # Grey where the query is not, or the reverse.
        if mixed.any():
            rows, vectors = mixed[batch.owners], colourless.vectors(query)
            pairs = (
                result[rows]
                if grey_query
                else GREY_DISCOUNT * colourless.cosines(batch.rows[rows], vectors[used])
            )
            scenes = colourless.cosines(batch.rows[batch.offsets[:-1] + SCENE], vectors[[SCENE]])
            boosts = np.interp(scenes, *COPY_BOOST_RAMP)[batch.owners[rows]]
            result[rows] = pairs + (1 - pairs) * boosts
        return result

    def _grey(self, batch: Batch) -> np.ndarray:
        return self.greys.is_grey(self.full.numbers(batch.rows[batch.offsets[:-1]]))
