"""Cosine similarity about the collection's mean: what most images share says little about any one.

The variances are left alone: whitening by them loses up to 0.07 mAP.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.jit import Array1, Array2, f32, kernel, u8
from attnindex.search.batch import Batch
from attnindex.search.options import CompareOptions
from attnindex.store import Snapshot
from attnindex.vision.description import ATTENDED, SCENE
from attnindex.vision.descriptors.simhash import SimHash, unpack_nibbles
from attnindex.vision.vectors import l2_normalise

PRIOR_IMAGES = 10  # The mean starts at the typical descriptor, as if this many such images were stored.
MEAN_SAMPLE_SIZE = 256  # This many images give the mean of packed descriptors, to 1/16 of their spread.


@dataclass(frozen=True, eq=False)
class CentredSpace:
    """A region's vector is `(numbers - centre) * weights`, scaled to length 1.

    The numbers are the bytes of its descriptor, or their halves if that is `packed`.
    """

    centre: np.ndarray
    weights: np.ndarray
    packed: bool = False

    @classmethod
    def of(cls, snapshot: Snapshot, options: CompareOptions, simhash: SimHash) -> Self:
        region, weights = (
            (SCENE, simhash.scene_weights) if options.focus == "scene" else (ATTENDED, simhash.weights)
        )
        trust = snapshot.count / (snapshot.count + PRIOR_IMAGES)
        centre = trust * _mean(snapshot, region, simhash) + (1 - trust) * simhash.typical
        return cls(centre.astype(f32), weights, simhash.packed)

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        return unpack_nibbles(rows["descriptor"]) if self.packed else rows["descriptor"]

    def vectors(self, batch: Batch) -> np.ndarray:
        return l2_normalise((self.numbers(batch.rows) - self.centre) * self.weights)

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        return self.cosines(batch.rows, self.vectors(query)[used])

    def cosines(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        # Plain descriptors go in as whole rows, which are contiguous and so need no copy.
        table = self.numbers(rows) if self.packed else rows.view(u8).reshape(len(rows), -1)
        return _cosines(table, self.centre, self.weights, vectors)


def _mean(snapshot: Snapshot, region: int, simhash: SimHash) -> np.ndarray:
    """Return the mean numbers of the collection's `SCENE` or `ATTENDED` regions."""
    if not simhash.packed:
        return snapshot.statistics.mean(region)

    def of_sample() -> np.ndarray:  # The statistics sum whole bytes, which mixes the two numbers of each.
        rows, offsets = snapshot.regions(snapshot.sample(MEAN_SAMPLE_SIZE))
        return simhash.numbers(rows["descriptor"][offsets[:-1] + region]).mean(axis=0)

    return snapshot.derived(("mean", region), of_sample)


@kernel(reorder=True)
def _cosines(
    table: Array2[u8], centre: Array1[f32], weights: Array1[f32], queries: Array2[f32]
) -> Array2[f32]:
    """Compare the numbers that end each row of `table` with unit `queries`.

    Unlike a matrix product, this gives a row the same bits wherever it lies, so equal images tie.
    """
    width = len(centre)
    padded = width + -width % 32  # The last few numbers of a loop would otherwise cost as much as the rest.
    out, vector = np.empty((len(table), len(queries)), f32), np.zeros(padded, f32)
    wide = np.zeros((len(queries), padded), f32)
    for column in range(len(queries)):
        for i in range(width):
            wide[column, i] = queries[column, i]
    for row in range(len(table)):
        descriptor, energy = table[row, table.shape[1] - width :], f32(1e-18)
        for i in range(width):
            vector[i] = (f32(descriptor[i]) - centre[i]) * weights[i]
        for i in range(padded):
            energy += vector[i] * vector[i]
        scale = f32(1) / np.sqrt(energy)
        for column in range(len(queries)):
            product = f32(0)
            for i in range(padded):
                product += vector[i] * wide[column, i]
            out[row, column] = product * scale
    return out
