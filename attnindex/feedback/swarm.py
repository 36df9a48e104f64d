"""Choosing the SVM's settings and samples by particle swarm optimisation (Li et al., section 3.3)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from attnindex.feedback.examples import Examples
from attnindex.feedback.svm import DEFAULT_SETTINGS, SvmSettings, labels_and_weights, rbf_kernel

# With four coordinates and a flat optimum, more particles or iterations find nothing better.
PARTICLES = 8
ITERATIONS = 4
# These are the constriction values of Clerc and Kennedy.
INERTIA = 0.73
ACCELERATION = 1.5

# A particle has four coordinates in -1..1. Two scale the settings, and two drop the least consistent marks.
MAX_PENALTY_FACTOR = 4.0
MAX_GAMMA_FACTOR = 2.5
MAX_DROPPED_SHARE = 0.35  # This limit holds for each kind of mark.

# The cost function takes cubic time, so it sees a limited number of examples.
MAX_EVALUATED_MARKS = 40  # This limit holds for each kind of mark.
MAX_EVALUATED_UNMARKED = 50
RANKING_SOFTNESS = 0.5  # The width of the sigmoid that counts a pair as misordered, in standard deviations.
# Few marks are weak evidence, so a full step away from the default settings must save this much error.
REGULARISATION = 0.02


def minimise(cost: Callable[[np.ndarray], float], dimensions: int) -> np.ndarray:
    """Return the best position in -1..1 that a seeded swarm finds. One particle starts at the origin."""
    random = np.random.default_rng(0)
    positions = random.uniform(-1, 1, (PARTICLES, dimensions))
    positions[0] = 0
    velocities = np.zeros_like(positions)
    best, best_costs = positions.copy(), np.array([cost(position) for position in positions])
    for _ in range(ITERATIONS):
        cognitive, social = ACCELERATION * random.random((2, *positions.shape))
        velocities = (
            INERTIA * velocities
            + cognitive * (best - positions)
            + social * (best[best_costs.argmin()] - positions)
        )
        positions = (positions + velocities).clip(-1, 1)
        costs = np.array([cost(position) for position in positions])
        best[costs < best_costs] = positions[costs < best_costs]
        best_costs = np.minimum(best_costs, costs)
    return best[best_costs.argmin()]


def tune_svm(examples: Examples) -> tuple[Examples, SvmSettings]:
    """Return the marks and the settings that give the lowest leave-one-out ranking error."""
    if len(examples.relevant) < 2 or not len(examples.irrelevant) + len(examples.unmarked):
        return examples, DEFAULT_SETTINGS  # There is nothing to leave out, or nothing to rank it against.
    examples = _sort_by_consistency(examples)
    evaluated = Examples(
        relevant=_subsample(examples.relevant),
        irrelevant=_subsample(examples.irrelevant),
        unmarked=examples.unmarked[:MAX_EVALUATED_UNMARKED],
    )
    vectors, (labels, weights) = evaluated.stacked(), labels_and_weights(evaluated)
    cosines = vectors @ vectors.T
    positives, marks = len(evaluated.relevant), len(evaluated.relevant) + len(evaluated.irrelevant)

    def cost(position: np.ndarray) -> float:
        settings, kept = _decode(position, evaluated)
        penalties = settings.penalty * weights
        penalties[kept[0] : positives] = penalties[positives + kept[1] : marks] = 1e-9
        values = leave_one_out_values(rbf_kernel(cosines, settings.gamma), labels, penalties)
        margins = (values[:positives, None] - values[positives:]) / (RANKING_SOFTNESS * values.std() + 1e-9)
        error = np.average((1 - np.tanh(margins)).mean(axis=0) / 2, weights=weights[positives:])
        squared_step = np.square(position[:2]).sum() + np.square(position[2:].clip(0)).sum()
        return error + REGULARISATION * squared_step

    settings, kept = _decode(minimise(cost, 4), examples)
    relevant, irrelevant = examples.relevant[: kept[0]], examples.irrelevant[: kept[1]]
    return replace(examples, relevant=relevant, irrelevant=irrelevant), settings


def leave_one_out_values(kernel: np.ndarray, labels: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return each example's decision value under a least-squares SVM that is trained on all the others.

    One matrix inverse gives all of them, whereas the usual SVM would need a fit for each.
    """
    inverse = np.linalg.inv(kernel + np.diag(1 / penalties))
    return labels - inverse @ labels / inverse.diagonal()


def _decode(position: np.ndarray, examples: Examples) -> tuple[SvmSettings, list[int]]:
    """Return a particle's settings, and how many relevant and irrelevant examples it keeps."""
    settings = SvmSettings(
        penalty=DEFAULT_SETTINGS.penalty * MAX_PENALTY_FACTOR ** position[0],
        gamma=DEFAULT_SETTINGS.gamma * MAX_GAMMA_FACTOR ** position[1],
    )
    counts = np.array([len(examples.relevant), len(examples.irrelevant)])
    return settings, (counts - (counts * MAX_DROPPED_SHARE * position[2:].clip(0)).astype(int)).tolist()


def _sort_by_consistency(examples: Examples) -> Examples:
    """Sort the marks of each kind so that the least consistent come last. The query stays first."""
    relevant, irrelevant, total = examples.relevant, examples.irrelevant, examples.relevant.sum(axis=0)
    agreement = relevant @ total
    agreement[0] = np.inf
    return replace(
        examples,
        relevant=relevant[np.argsort(-agreement, kind="stable")],
        irrelevant=irrelevant[np.argsort(irrelevant @ total, kind="stable")],
    )


def _subsample(vectors: np.ndarray) -> np.ndarray:
    return vectors[:: len(vectors) // (MAX_EVALUATED_MARKS + 1) + 1]
