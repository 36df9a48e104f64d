"""A support vector machine with a Gaussian kernel, on few marks and many unmarked images."""

from dataclasses import dataclass

import numpy as np

from attnindex.feedback.examples import Decision, Examples

# All unmarked images together count as one mark, so any number of them may be relevant after all.
FEWEST_UNMARKED = 40  # In a smaller collection, each still counts as one of this many.


@dataclass(frozen=True)
class Settings:
    """The penalty C on a misjudged mark, and the kernel's gamma. The defaults measured best overall."""

    penalty: float = 3.0
    gamma: float = 1.0


def gaussian(cosines: np.ndarray, gamma: float) -> np.ndarray:
    """Return exp(-gamma * squared distance) of unit vectors."""
    return np.exp(2 * gamma * (cosines - 1))


def labels_and_weights(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Return 1 or -1 for each of the stacked examples, and how much each counts."""
    counts = len(examples.right), len(examples.wrong), len(examples.unmarked)
    return np.repeat([1, -1, -1], counts), np.repeat([1, 1, 1 / max(counts[2], FEWEST_UNMARKED)], counts)


def train(examples: Examples, settings: Settings) -> Decision:
    from sklearn.svm import SVC

    vectors, (labels, weights) = examples.stacked(), labels_and_weights(examples)
    if labels.min() > 0:  # Every stored image is marked relevant.
        return lambda images: np.ones(len(images))
    # Without a seed, SVC draws one from NumPy's global generator.
    machine = SVC(C=settings.penalty, kernel="precomputed", tol=1e-5, random_state=0)
    machine.fit(gaussian(vectors @ vectors.T, settings.gamma), labels, weights)
    support, coefficients, bias = vectors[machine.support_], machine.dual_coef_[0], machine.intercept_[0]
    return lambda images: gaussian(images @ support.T, settings.gamma) @ coefficients + bias
