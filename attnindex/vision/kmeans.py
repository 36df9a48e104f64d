"""Deterministic k-means. scikit-learn's is not used, because it hangs in a forked child."""

import math

import numpy as np

POINTS_PER_CHUNK = 2048  # Points are assigned to centres in chunks, which bounds the memory.
# Iteration stops when the centres' squared movement is below this share of the points' mean variance.
RELATIVE_TOLERANCE = 1e-4


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the squared Euclidean distance from each of `points` to each of `others`."""
    squares = np.square(points).sum(axis=1)[:, None] - 2 * (points @ others.T)
    return np.maximum(squares + np.square(others).sum(axis=1), 0)


def nearest_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of each point's nearest centre."""
    offsets = np.square(centres).sum(axis=1) / 2
    chunks = np.array_split(points, len(points) // POINTS_PER_CHUNK + 1)
    return np.concatenate([(chunk @ centres.T - offsets).argmax(axis=1) for chunk in chunks])


def fit_centres(points: np.ndarray, count: int, *, starts: int = 1, max_iterations: int = 300) -> np.ndarray:
    """Return `count` centres, the best of several `starts`. At least `count` points must be distinct."""
    random = np.random.default_rng(0)
    tries = (
        refine_centres(points, _kmeans_plus_plus(points, count, random), max_iterations)
        for _ in range(starts)
    )
    return min(tries, key=lambda centres: np.square(points - centres[nearest_centres(points, centres)]).sum())


def refine_centres(points: np.ndarray, centres: np.ndarray, max_iterations: int = 300) -> np.ndarray:
    """Run Lloyd's algorithm from these `centres`, for at most `max_iterations`."""
    tolerance, columns = RELATIVE_TOLERANCE * points.var(axis=0).mean(), points.T.astype(float, order="C")
    for _ in range(max_iterations):
        labels = nearest_centres(points, centres)
        sizes = np.bincount(labels, minlength=len(centres))
        sums = np.transpose([np.bincount(labels, column, len(centres)) for column in columns])
        previous, centres = centres, (sums / sizes.clip(1)[:, None]).astype(points.dtype)
        if len(empty := np.flatnonzero(sizes == 0)):  # Empty clusters restart at the points that fit worst.
            errors = np.square(points - centres[labels]).sum(axis=1)
            centres[empty] = points[np.argsort(-errors, kind="stable")[: len(empty)]]
        if np.square(centres - previous).sum() <= tolerance:
            break
    return centres


def _kmeans_plus_plus(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Return seeds by greedy k-means++ (Arthur and Vassilvitskii), which keeps the best of a few draws."""
    squared_norms = np.square(points).sum(axis=1)
    min_distances, seeds = np.full(len(points), np.inf, points.dtype), []
    candidates = random.integers(len(points), size=1)
    for _ in range(count):
        trial_distances = (
            squared_norms + squared_norms[candidates, None] - 2 * (points[candidates] @ points.T)
        ).clip(0, min_distances)
        best = trial_distances.sum(axis=1).argmin()
        seeds.append(candidates[best])
        min_distances = trial_distances[best]
        sums = min_distances.cumsum(dtype=float)
        candidates = np.searchsorted(sums, sums[-1] * random.random(2 + int(math.log(count))))
    return points[seeds]
