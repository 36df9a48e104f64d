"""What a learner is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from attnindex.vision.vectors import unit

PRIOR_MARKS = 15  # A feature is taken to vary as in the collection, with the weight of this many marks.
NOISE = 0.03  # Of the mean variance; keeps a feature that nothing varies in from any weight.

# From the unit vectors of images to values that are about 1 for relevant ones and -1 for irrelevant ones.
Decision = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Examples:
    """One unit vector for each image.

    Attributes
    ----------
    right, wrong
        The query followed by the relevant images, and the irrelevant ones.
    unmarked
        A sample of the other images, most of which are not what the user wants.
    """

    right: np.ndarray
    wrong: np.ndarray
    unmarked: np.ndarray

    def stacked(self) -> np.ndarray:
        return np.concatenate([self.right, self.wrong, self.unmarked])

    def feature_weights(self) -> np.ndarray:
        """Return more than 1 for features on which the relevant images agree (Li et al., section 3.3.1)."""
        overall = self.stacked().var(axis=0)
        overall += NOISE * overall.mean() + 1e-12
        freedom = len(self.right) - 1
        within = (self.right.var(axis=0) * len(self.right) + PRIOR_MARKS * overall) / (freedom + PRIOR_MARKS)
        return np.sqrt(overall / within)

    def weighted(self, weights: np.ndarray) -> Self:
        return replace(self, **{name: unit(vectors * weights) for name, vectors in vars(self).items()})
