"""The four clustering methods (Marques et al., section 4.2.2), and the choice of the number of clusters.

Each method takes points in random order, and a count of clusters that is at most the number of distinct
points. It returns a label for each point.
"""

from collections.abc import Callable

import numpy as np

from attnindex.grouping.ward import ward_labels
from attnindex.vision.kmeans import fit_centres, nearest_centres, refine_centres, squared_distances

MAX_FITTED_POINTS = 20_000  # Centres are fitted to this many points, and the others join the nearest.
MAX_PAIRWISE_POINTS = 2_000  # Subtractive seeding and the silhouette compare all pairs, so they use a sample.
MAX_HIERARCHICAL_POINTS = 10_000  # Hierarchical clustering takes quadratic time.
MAX_RESTARTS = 10  # k-means keeps the best of up to this many runs.
MAX_RESTART_DISTANCES = 2_000_000  # There are fewer runs if runs x points x clusters would exceed this.

FUZZIFIER = 1.2  # In many dimensions, the usual m = 2 of fuzzy c-means draws all centres to the middle.
MAX_FUZZY_ITERATIONS = 50
FUZZY_TOLERANCE = 1e-3  # Iteration stops when no coordinate of a centre moves by more.
DENSITY_RADIUS = 1.3  # This is Chiu's r_a, chosen for unit vectors.
SQUASH_FACTOR = 1.25  # This is Chiu's r_b / r_a.

# These numbers of clusters are tried when the user gives none.
CANDIDATE_COUNTS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 18, 21, 25, 30, 36, 44, 54, 64)
# Counts above this are tried only up to sqrt(2 x points), so that the groups remain a summary.
MAX_ALWAYS_TRIED_COUNT = 12
# Each cluster costs this much silhouette, which by itself favours a cluster for every few near copies.
CLUSTER_PENALTY = 0.001
MIN_SILHOUETTE = 0.15  # Below this there are no clear clusters, and their count is sqrt(points / 2).
MIN_VARIANCE = 0.02  # Points with less total variance are one cluster.


def kmeans(points: np.ndarray, count: int) -> np.ndarray:
    return nearest_centres(points, _kmeans_centres(points[:MAX_FITTED_POINTS], count))


def fuzzy(points: np.ndarray, count: int) -> np.ndarray:
    """Cluster by fuzzy c-means (Bezdek), started from k-means. A point takes its highest membership."""
    fitted = points[:MAX_FITTED_POINTS]
    centres = _kmeans_centres(fitted, count)
    for _ in range(MAX_FUZZY_ITERATIONS):
        weights = memberships(fitted, centres) ** FUZZIFIER
        previous, centres = centres, weights.T @ fitted / weights.sum(axis=0)[:, None]
        if abs(centres - previous).max() < FUZZY_TOLERANCE:
            break
    return nearest_centres(points, centres)


def memberships(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return how much each point belongs to each centre. Rows sum to 1."""
    squares = squared_distances(points, centres) + 1e-6
    closeness = (squares.min(axis=1, keepdims=True) / squares) ** (1 / (FUZZIFIER - 1)) + 1e-12
    return closeness / closeness.sum(axis=1, keepdims=True)


def hierarchical(points: np.ndarray, count: int) -> np.ndarray:
    """Cluster agglomeratively, with Ward's linkage."""
    return ward_labels(points, [count])[0]


def subtractive(points: np.ndarray, count: int) -> np.ndarray:
    """Cluster by k-means, started from the density peaks that subtractive clustering (Chiu) finds."""
    fitted = points[:MAX_FITTED_POINTS]
    distinct, first, copies = np.unique(fitted, axis=0, return_index=True, return_counts=True)
    sample = np.argsort(first)[:MAX_PAIRWISE_POINTS]
    peaks = density_peaks(distinct[sample], copies[sample], count)
    return nearest_centres(points, refine_centres(fitted, peaks))


def density_peaks(points: np.ndarray, copies: np.ndarray, count: int) -> np.ndarray:
    """Return `count` centres. Each is the densest point after subtracting the earlier centres' density."""
    exponents = -4 / DENSITY_RADIUS**2 * squared_distances(points, points)
    potential, peaks = np.exp(exponents) @ copies, []
    for _ in range(count):
        peaks.append(peak := potential.argmax())
        potential -= max(potential[peak], 0) * np.exp(exponents[peak] / SQUASH_FACTOR**2)
        potential[peak] = -np.inf
    return points[peaks]


METHODS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "kmeans": kmeans,
    "fuzzy": fuzzy,
    "hierarchical": hierarchical,
    "subtractive": subtractive,
}


def distinct_count(points: np.ndarray) -> int:
    return len(np.unique(points[:MAX_FITTED_POINTS], axis=0))


def choose_cluster_count(points: np.ndarray) -> int:
    """Return the number of clusters with the best silhouette on a sample, if any silhouette is clear."""
    sample = points[:MAX_PAIRWISE_POINTS]
    if sample.var(axis=0).sum() < MIN_VARIANCE:
        return 1
    max_summary_count = max((2 * len(points)) ** 0.5, MAX_ALWAYS_TRIED_COUNT)
    max_count = min(distinct_count(sample), len(sample) - 1, max_summary_count)
    counts = [count for count in CANDIDATE_COUNTS if count <= max_count]
    if not counts:
        return len(sample)
    # One dendrogram gives every count, whereas k-means would need a run for each.
    distances = np.sqrt(squared_distances(sample, sample))
    silhouettes = [silhouette(distances, labels) for labels in ward_labels(sample, counts)]
    if max(silhouettes) < MIN_SILHOUETTE:
        return min(max(round((len(points) / 2) ** 0.5), 2), counts[-1])
    return counts[np.argmax(silhouettes - CLUSTER_PENALTY * np.array(counts))]


def silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    """Return the mean silhouette (Rousseeuw) in -1..1: how much nearer points are to their own cluster."""
    sizes, own = np.bincount(labels), (np.arange(len(labels)), labels)
    means = distances @ np.eye(len(sizes), dtype=distances.dtype)[labels] / sizes
    others = sizes[labels] - 1  # A point is not compared with itself, and counts as 0 if it is alone.
    within = means[own] * sizes[labels] / others.clip(1)
    means[own] = np.inf
    between = means.min(axis=1)
    return float(np.mean((others > 0) * (between - within) / np.maximum(between, within).clip(1e-30)))


def _kmeans_centres(points: np.ndarray, count: int) -> np.ndarray:
    starts = min(max(MAX_RESTART_DISTANCES // (len(points) * count), 1), MAX_RESTARTS)
    return fit_centres(points, count, starts=starts)
