"""A sample of the collection: it stands for the unmarked images, and gives the spread of their regions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.feedback.bags import Bags
from attnindex.search.batch import Batch
from attnindex.search.derived import derived
from attnindex.search.matcher import Space
from attnindex.search.scoring import Scorer
from attnindex.search.spaces.sphere import Sphere
from attnindex.vision.description import SCENE
from attnindex.vision.vectors import unit

SAMPLE = 256  # Images from which the spread of regions is learnt.

# Whitening adds this many mean variances to each one; more in a sample that is small for its width.
SHRINKAGE, SHRINKAGE_PER_WIDTH = 3.0, 1.0


@dataclass(frozen=True, eq=False)
class CollectionSample:
    """A sample of the collection, and the change of coordinates that makes every preset's space alike.

    Attributes
    ----------
    whitening
        Turns to the principal axes, and damps the few along which most regions differ.
    """

    ids: np.ndarray
    bags: Bags
    space: Space
    sphere: Sphere
    whitening: np.ndarray

    @classmethod
    def of(cls, scorer: Scorer) -> Self:
        options = scorer.matcher.options
        return derived(
            scorer.snapshot,
            ("collection sample", options.focus, options.features),
            lambda: cls._learn(scorer),
        )

    @classmethod
    def _learn(cls, scorer: Scorer) -> Self:
        ids = scorer.snapshot.sample(SAMPLE)
        batch = Batch.load(scorer.snapshot, ids)
        prior = (batch.positions == SCENE).astype(float) if scorer.scene else scorer.matcher.prior(batch)
        space = scorer.matcher.space(scorer.snapshot)
        vectors = space.vectors(batch)
        sphere = Sphere.around(vectors[prior > 0])
        vectors = sphere.place(vectors)
        seen = vectors[prior > 0].astype(float)
        variances, axes = np.linalg.eigh(seen.T @ seen)
        shrinkage = SHRINKAGE + SHRINKAGE_PER_WIDTH * len(variances) / len(ids)
        whitening = axes / np.sqrt(variances / variances.mean() + shrinkage)
        return cls(ids, Bags(vectors, batch.offsets, prior), space, sphere, whitening)

    def bags_of(self, batch: Batch, prior: np.ndarray) -> Bags:
        return Bags(self.sphere.place(self.space.vectors(batch)), batch.offsets, prior)

    def whiten(self, pooled: np.ndarray) -> np.ndarray:
        return unit(pooled @ self.whitening)
