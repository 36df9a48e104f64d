"""The training examples that a learner is given, and the decision function that it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from attnindex.vision.vectors import l2_normalise

# The relevant images' variances are shrunk toward the collection's, which count as this many marks.
PRIOR_MARKS = 15
VARIANCE_FLOOR = 0.03  # This share of the mean variance is added, so a constant feature gets no extra weight.

# A decision function maps images' unit vectors to about 1 if they are relevant, and -1 if they are not.
Decision = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Examples:
    """One unit vector for each image.

    Attributes
    ----------
    relevant
        The query, followed by the images that are marked relevant.
    irrelevant
        The images that are marked irrelevant.
    unmarked
        A sample of the other images, most of which are not what the user wants.
    """

    relevant: np.ndarray
    irrelevant: np.ndarray
    unmarked: np.ndarray

    def stacked(self) -> np.ndarray:
        return np.concatenate([self.relevant, self.irrelevant, self.unmarked])

    def feature_weights(self) -> np.ndarray:
        """Return feature weights, above 1 where the relevant images agree (Li et al., section 3.3.1)."""
        overall = self.stacked().var(axis=0)
        overall += VARIANCE_FLOOR * overall.mean() + 1e-12
        degrees_of_freedom = len(self.relevant) - 1
        sum_of_squares = self.relevant.var(axis=0) * len(self.relevant)
        within = (sum_of_squares + PRIOR_MARKS * overall) / (degrees_of_freedom + PRIOR_MARKS)
        return np.sqrt(overall / within)

    def weighted(self, weights: np.ndarray) -> Self:
        scaled = {name: l2_normalise(vectors * weights) for name, vectors in vars(self).items()}
        return replace(self, **scaled)
