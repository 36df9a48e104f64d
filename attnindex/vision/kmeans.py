"""Seeded k-means. scikit-learn's is not used, because it hangs in a forked child."""

import math

import numpy as np

CHUNK = 2048  # Points whose distances to all centres are held at once.
TOLERANCE = 1e-4  # Of the points' mean variance. When the centres move less, they have settled.


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    squares = np.square(points).sum(axis=1)[:, None] - 2 * (points @ others.T)
    return np.maximum(squares + np.square(others).sum(axis=1), 0)


def nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the position of each point's nearest centre."""
    offsets = np.square(centres).sum(axis=1) / 2
    chunks = np.array_split(points, len(points) // CHUNK + 1)
    return np.concatenate([(chunk @ centres.T - offsets).argmax(axis=1) for chunk in chunks])


def fit_centres(points: np.ndarray, count: int, *, starts: int = 1, steps: int = 300) -> np.ndarray:
    """Return `count` centres, the best of several `starts`. There must be as many distinct points."""
    random = np.random.default_rng(0)
    tries = (refine_centres(points, _spread_seeds(points, count, random), steps) for _ in range(starts))
    return min(tries, key=lambda centres: np.square(points - centres[nearest(points, centres)]).sum())


def refine_centres(points: np.ndarray, centres: np.ndarray, steps: int = 300) -> np.ndarray:
    """Move each centre to the mean of the points nearest to it, up to `steps` times (Lloyd)."""
    settled, columns = TOLERANCE * points.var(axis=0).mean(), points.T.astype(float, order="C")
    for _ in range(steps):
        labels = nearest(points, centres)
        sizes = np.bincount(labels, minlength=len(centres))
        sums = np.transpose([np.bincount(labels, column, len(centres)) for column in columns])
        before, centres = centres, (sums / sizes.clip(1)[:, None]).astype(points.dtype)
        if len(empty := np.flatnonzero(sizes == 0)):  # These start again at the points that fit worst.
            misfits = np.square(points - centres[labels]).sum(axis=1)
            centres[empty] = points[np.argsort(-misfits, kind="stable")[: len(empty)]]
        if np.square(centres - before).sum() <= settled:
            break
    return centres


def _spread_seeds(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii): each seed is the best of a few far from the others."""
    lengths, gaps, seeds = np.square(points).sum(axis=1), np.full(len(points), np.inf, points.dtype), []
    drawn = random.integers(len(points), size=1)
    for _ in range(count):
        options = (lengths + lengths[drawn, None] - 2 * (points[drawn] @ points.T)).clip(0, gaps)
        best = options.sum(axis=1).argmin()
        seeds.append(drawn[best])
        gaps = options[best]
        sums = gaps.cumsum(dtype=float)
        drawn = np.searchsorted(sums, sums[-1] * random.random(2 + int(math.log(count))))
    return points[seeds]
