"""A sample of the collection, which stands in for the unmarked images and gives the PCA whitening."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.feedback.bags import Bags
from attnindex.search.batch import Batch
from attnindex.search.matcher import Space
from attnindex.search.scoring import Scorer
from attnindex.search.spaces.sphere import Sphere
from attnindex.vision.description import SCENE
from attnindex.vision.vectors import l2_normalise

SAMPLE_IMAGES = 256  # The covariance of regions is estimated from this many images.
SHRINKAGE = 3.0  # Whitening adds this many times the mean variance to each variance.
SHRINKAGE_PER_DIMENSION = 1.0  # It adds this much more for each dimension per sampled image.


@dataclass(frozen=True, eq=False)
class CollectionSample:
    """A sample of the collection, and the change of coordinates that makes every preset's space alike.

    Attributes
    ----------
    whitening
        The matrix that rotates onto the principal axes, and damps the few along which regions vary most.
    """

    ids: np.ndarray
    bags: Bags
    space: Space
    sphere: Sphere
    whitening: np.ndarray

    @classmethod
    def of(cls, scorer: Scorer) -> Self:
        options = scorer.matcher.options
        return scorer.snapshot.derived(
            ("collection sample", options.focus, options.features),
            lambda: cls._learn(scorer),
        )

    @classmethod
    def _learn(cls, scorer: Scorer) -> Self:
        ids = scorer.snapshot.sample(SAMPLE_IMAGES)
        batch = Batch.load(scorer.snapshot, ids)
        prior = (batch.positions == SCENE).astype(float) if scorer.scene else scorer.matcher.prior(batch)
        space = scorer.matcher.space(scorer.snapshot)
        vectors = space.vectors(batch)
        sphere = Sphere.around(vectors[prior > 0])
        vectors = sphere.place(vectors)
        significant = vectors[prior > 0].astype(float)
        variances, axes = np.linalg.eigh(significant.T @ significant)
        shrinkage = SHRINKAGE + SHRINKAGE_PER_DIMENSION * len(variances) / len(ids)
        whitening = axes / np.sqrt(variances / variances.mean() + shrinkage)
        return cls(ids, Bags(vectors, batch.offsets, prior), space=space, sphere=sphere, whitening=whitening)

    def bags_of(self, batch: Batch, prior: np.ndarray) -> Bags:
        return Bags(self.sphere.place(self.space.vectors(batch)), batch.offsets, prior)

    def whiten(self, pooled: np.ndarray) -> np.ndarray:
        return l2_normalise(pooled @ self.whitening)
