"""A support vector machine with an RBF kernel, trained on a few marks and many unmarked images."""

from dataclasses import dataclass

import numpy as np

from attnindex.feedback.examples import Decision, Examples
from attnindex.jit import Array1, Array2, Out1, f64, kernel

# All unmarked images together weigh as much as one mark, so any number of them may be relevant after all. In
# a small collection, each still weighs no more than one of this many.
MIN_UNMARKED_COUNT = 40

WORKING_SET_SIZE = 512  # This many examples are optimised together, which bounds the memory.
KKT_TOLERANCE = 1e-4  # Training ends when no two examples disagree on the bias by more.


@dataclass(frozen=True)
class SvmSettings:
    """The penalty C on a misclassified mark, and the kernel's gamma."""

    penalty: float
    gamma: float


DEFAULT_SETTINGS = SvmSettings(penalty=3.0, gamma=1.0)  # These measured best overall.


def rbf_kernel(cosines: np.ndarray, gamma: float) -> np.ndarray:
    """Return exp(-gamma * squared distance) for unit vectors with these `cosines`."""
    return np.exp(2 * gamma * (cosines - 1))


def labels_and_weights(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Return the label, 1 or -1, and the sample weight of each of the stacked examples."""
    counts = len(examples.relevant), len(examples.irrelevant), len(examples.unmarked)
    return np.repeat([1, -1, -1], counts), np.repeat([1, 1, 1 / max(counts[2], MIN_UNMARKED_COUNT)], counts)


def train(examples: Examples, settings: SvmSettings) -> Decision:
    """Solve the dual problem by decomposition into working sets, and return the decision function."""
    vectors, (labels, weights) = examples.stacked(), labels_and_weights(examples)
    if labels.min() > 0:  # Every stored image is marked relevant.
        return lambda images: np.ones(len(images))
    # Each dual coefficient lies between 0 and its signed penalty, and together they sum to 0.
    limits = labels * weights * settings.penalty
    lows, highs, coefficients = limits.clip(max=0), limits.clip(0), np.zeros(len(labels))
    residuals = labels.astype(float)  # A residual is the label minus the decision value without the bias.
    rows = np.arange(min(len(labels), WORKING_SET_SIZE))
    while True:
        gram, solved = rbf_kernel(vectors[rows] @ vectors[rows].T, settings.gamma), coefficients[rows]
        _smo(gram, lows[rows], highs[rows], solved, residuals[rows])
        change, coefficients[rows] = solved - coefficients[rows], solved
        changed = change != 0
        residuals -= _decision_values(vectors, vectors[rows[changed]], change[changed], settings.gamma)
        rising = np.where(coefficients < highs, residuals, -np.inf)
        falling = np.where(coefficients > lows, residuals, np.inf)
        if not rising.max() - falling.min() > 2 * KKT_TOLERANCE:
            break
        # The worst violators of the KKT conditions join. Half of the set stays, or the rounds would undo each
        # other's work.
        worst = [np.argsort(values, kind="stable")[: WORKING_SET_SIZE // 4] for values in (-rising, falling)]
        free = (coefficients[rows] > lows[rows]) & (coefficients[rows] < highs[rows])
        queue = np.concatenate([*worst, rows[free], rows[~free]])
        rows = queue[np.sort(np.unique(queue, return_index=True)[1])[:WORKING_SET_SIZE]]
    bias, support = (rising.max() + falling.min()) / 2, coefficients != 0
    vectors, coefficients = vectors[support], coefficients[support]
    return lambda images: _decision_values(images, vectors, coefficients, settings.gamma) + bias


def _decision_values(
    images: np.ndarray, support: np.ndarray, coefficients: np.ndarray, gamma: float
) -> np.ndarray:
    chunks = np.array_split(images, len(images) // WORKING_SET_SIZE + 1)
    return np.concatenate([rbf_kernel(chunk @ support.T, gamma) @ coefficients for chunk in chunks])


@kernel
def _smo(
    gram: Array2[f64], lows: Array1[f64], highs: Array1[f64], coefficients: Out1[f64], residuals: Out1[f64]
) -> None:
    """Run sequential minimal optimisation (SMO), with Fan, Chen and Lin's second-order choice of pairs."""
    while True:
        up, down, top, best, step = -1, -1, -np.inf, 0.0, 0.0
        for i in range(len(gram)):
            if coefficients[i] < highs[i] and residuals[i] > top:
                up, top = i, residuals[i]
        for i in range(len(gram)):
            gap = top - residuals[i]
            if coefficients[i] > lows[i] and gap > KKT_TOLERANCE:
                curvature = max(gram[up, up] + gram[i, i] - 2 * gram[up, i], 1e-12)
                if gap * gap > best * curvature:
                    down, best, step = i, gap * gap / curvature, gap / curvature
        if down < 0:
            return
        room_up, room_down = highs[up] - coefficients[up], coefficients[down] - lows[down]
        step = min(step, min(room_up, room_down))
        coefficients[up] = highs[up] if step == room_up else coefficients[up] + step
        coefficients[down] = lows[down] if step == room_down else coefficients[down] - step
        for i in range(len(gram)):
            residuals[i] -= step * (gram[up, i] - gram[down, i])
