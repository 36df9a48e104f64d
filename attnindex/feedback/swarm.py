"""Choosing the SVM's settings and samples by particle swarm optimisation (Li et al., section 3.3)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from attnindex.feedback.examples import Examples
from attnindex.feedback.svm import Settings, gaussian, labels_and_weights

PARTICLES, STEPS = 8, 4  # With four coordinates and a flat optimum, more found nothing better.
INERTIA, PULL = 0.73, 1.5  # The constriction values of Clerc and Kennedy.

# A particle lies in -1..1. Its coordinates scale the penalty and gamma, and drop marks of each kind.
PENALTY_REACH, GAMMA_REACH, MOST_DROPPED = 4.0, 2.5, 0.35

JUDGED_MARKS, JUDGED_UNMARKED = 40, 50  # Of each kind, the most that the fitness sees: its cost is cubic.
SOFTNESS = 0.5  # Of the step by which a pair counts as misordered, in standard deviations of the values.
CAUTION = 0.02  # The error that a full step from the usual settings must save: few marks are weak evidence.


def minimise(cost: Callable[[np.ndarray], float], dimensions: int) -> np.ndarray:
    """Return the best place in -1..1 that a seeded swarm finds. One particle starts at the origin."""
    random = np.random.default_rng(0)
    places = random.uniform(-1, 1, (PARTICLES, dimensions))
    places[0] = 0
    speeds = np.zeros_like(places)
    best, least = places.copy(), np.array([cost(place) for place in places])
    for _ in range(STEPS):
        own, social = PULL * random.random((2, *places.shape))
        speeds = INERTIA * speeds + own * (best - places) + social * (best[least.argmin()] - places)
        places = (places + speeds).clip(-1, 1)
        costs = np.array([cost(place) for place in places])
        best[costs < least] = places[costs < least]
        least = np.minimum(least, costs)
    return best[least.argmin()]


def choose(examples: Examples) -> tuple[Examples, Settings]:
    """Return the marks to train on and the settings with which left-out marks are ranked best."""
    if len(examples.right) < 2 or not len(examples.wrong) + len(examples.unmarked):
        return examples, Settings()  # There is nothing to leave out, or nothing to rank it against.
    examples = _doubtful_last(examples)
    judged = Examples(_thinned(examples.right), _thinned(examples.wrong), examples.unmarked[:JUDGED_UNMARKED])
    vectors, (labels, weights) = judged.stacked(), labels_and_weights(judged)
    cosines, right, marks = vectors @ vectors.T, len(judged.right), len(judged.right) + len(judged.wrong)

    def cost(place: np.ndarray) -> float:
        settings, kept = _decode(place, judged)
        penalties = settings.penalty * weights
        penalties[kept[0] : right] = penalties[right + kept[1] : marks] = 1e-9
        values = left_out_values(gaussian(cosines, settings.gamma), labels, penalties)
        margins = (values[:right, None] - values[right:]) / (SOFTNESS * values.std() + 1e-9)
        error = np.average((1 - np.tanh(margins)).mean(axis=0) / 2, weights=weights[right:])
        return error + CAUTION * (np.square(place[:2]).sum() + np.square(place[2:].clip(0)).sum())

    settings, kept = _decode(minimise(cost, 4), examples)
    return replace(examples, right=examples.right[: kept[0]], wrong=examples.wrong[: kept[1]]), settings


def left_out_values(kernel: np.ndarray, labels: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return the value of each example under a least-squares SVM trained on all the others.

    This form of the machine gives them all from one inverse, where the usual one needs a fit for each.
    """
    inverse = np.linalg.inv(kernel + np.diag(1 / penalties))
    return labels - inverse @ labels / inverse.diagonal()


def _decode(place: np.ndarray, examples: Examples) -> tuple[Settings, list[int]]:
    """Return a particle's settings, and how many relevant and irrelevant examples it keeps."""
    usual = Settings()
    settings = Settings(usual.penalty * PENALTY_REACH ** place[0], usual.gamma * GAMMA_REACH ** place[1])
    counts = np.array([len(examples.right), len(examples.wrong)])
    return settings, (counts - (counts * MOST_DROPPED * place[2:].clip(0)).astype(int)).tolist()


def _doubtful_last(examples: Examples) -> Examples:
    """Order the marks of each kind by how well they agree with the relevant ones. The query stays first."""
    right, wrong, total = examples.right, examples.wrong, examples.right.sum(axis=0)
    agreement = right @ total
    agreement[0] = np.inf
    return replace(
        examples,
        right=right[np.argsort(-agreement, kind="stable")],
        wrong=wrong[np.argsort(wrong @ total, kind="stable")],
    )


def _thinned(vectors: np.ndarray) -> np.ndarray:
    return vectors[:: len(vectors) // (JUDGED_MARKS + 1) + 1]
