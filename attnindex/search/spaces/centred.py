"""Cosine similarity about the collection's mean: what most images share says little about any one.

The variances are left alone: whitening by them loses up to 0.07 mAP.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.jit import Array1, Array2, f32, kernel, u8
from attnindex.search.batch import Batch
from attnindex.search.options import Options
from attnindex.store import Snapshot
from attnindex.vision.description import ATTENDED, SCENE
from attnindex.vision.descriptors.sketch import Sketch
from attnindex.vision.vectors import unit

PRIOR_IMAGES = 10  # The mean starts at the typical descriptor, as if this many such images were stored.


@dataclass(frozen=True, eq=False)
class CentredSpace:
    """A region's vector is `(descriptor - centre) * weights`, scaled to length 1."""

    centre: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, snapshot: Snapshot, options: Options, sketch: Sketch) -> Self:
        region, weights = (
            (SCENE, sketch.scene_weights) if options.focus == "scene" else (ATTENDED, sketch.weights)
        )
        trust = snapshot.count / (snapshot.count + PRIOR_IMAGES)
        centre = trust * snapshot.statistics.mean(region) + (1 - trust) * sketch.typical
        return cls(centre.astype(f32), weights)

    def vectors(self, batch: Batch) -> np.ndarray:
        return unit((batch.rows["descriptor"] - self.centre) * self.weights)

    def similarities(self, batch: Batch, query: Batch, used: np.ndarray) -> np.ndarray:
        return self.cosines(batch.rows, self.vectors(query)[used])

    def cosines(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return _cosines(rows.view(u8).reshape(len(rows), -1), self.centre, self.weights, vectors)


@kernel(reorder=True)
def _cosines(
    packed: Array2[u8], centre: Array1[f32], weights: Array1[f32], queries: Array2[f32]
) -> Array2[f32]:
    """Compare the descriptor that ends each packed row with unit `queries`.

    Unlike a matrix product, this gives a row the same bits wherever it lies, so equal images tie.
    """
    width = len(centre)
    padded = width + -width % 32  # The last few numbers of a loop would otherwise cost as much as the rest.
    out, vector = np.empty((len(packed), len(queries)), f32), np.zeros(padded, f32)
    wide = np.zeros((len(queries), padded), f32)
    for column in range(len(queries)):
        for i in range(width):
            wide[column, i] = queries[column, i]
    for row in range(len(packed)):
        descriptor, energy = packed[row, packed.shape[1] - width :], f32(1e-18)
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
