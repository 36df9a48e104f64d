"""The four ways to cluster (Marques et al., section 4.2.2), and the choice of how many groups.

Each takes points in random order and a count of at most the distinct ones, and returns a label for each.
"""

from collections.abc import Callable

import numpy as np

from attnindex.grouping.ward import ward_labels
from attnindex.vision.kmeans import fit_centres, nearest, refine_centres, squared_distances

FITTED = 20_000  # Centres are fitted to this many points, and the others join the nearest.
PAIRED = 2_000  # Points for the steps that compare all pairs: subtractive seeding and the silhouette.
LINKED = 10_000  # The most points for hierarchical clustering, whose time is quadratic.
RESTARTS, RESTART_WORK = 10, 2_000_000  # k-means starts anew, less often past this many distances.

FUZZINESS = 1.2  # In many dimensions the usual 2 draws all centres to the middle.
FUZZY_STEPS, FUZZY_TOLERANCE = 50, 1e-3
RADIUS, SQUASH = 1.3, 1.25  # Chiu's r_a for unit vectors, and r_b / r_a.

COUNTS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 18, 21, 25, 30, 36, 44, 54, 64)  # Tried, given no count.
FEW = 12  # Past this, no more than the root of twice the points are tried, so that groups stay a summary.
GROUP_COST = 0.001  # Of silhouette, which alone favours a group for every few near copies.
FAINT = 0.15  # Below this silhouette the points form no clear groups, and the count goes by their number.
ALIKE = 0.02  # Points with less variance than this are one group.


def kmeans(points: np.ndarray, count: int) -> np.ndarray:
    return nearest(points, _centres(points[:FITTED], count))


def fuzzy(points: np.ndarray, count: int) -> np.ndarray:
    """Fuzzy c-means (Bezdek), started from k-means. A point goes where its membership is highest."""
    fitted = points[:FITTED]
    centres = _centres(fitted, count)
    for _ in range(FUZZY_STEPS):
        weights = memberships(fitted, centres) ** FUZZINESS
        before, centres = centres, weights.T @ fitted / weights.sum(axis=0)[:, None]
        if abs(centres - before).max() < FUZZY_TOLERANCE:
            break
    return nearest(points, centres)


def memberships(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return how much each point belongs to each centre. Rows sum to 1."""
    squares = squared_distances(points, centres) + 1e-6
    closeness = (squares.min(axis=1, keepdims=True) / squares) ** (1 / (FUZZINESS - 1)) + 1e-12
    return closeness / closeness.sum(axis=1, keepdims=True)


def hierarchical(points: np.ndarray, count: int) -> np.ndarray:
    """Agglomerative clustering with Ward's linkage."""
    return ward_labels(points, [count])[0]


def subtractive(points: np.ndarray, count: int) -> np.ndarray:
    """k-means, started from the peaks of density that subtractive clustering (Chiu) finds."""
    fitted = points[:FITTED]
    distinct, first, copies = np.unique(fitted, axis=0, return_index=True, return_counts=True)
    sample = np.argsort(first)[:PAIRED]
    return nearest(points, refine_centres(fitted, density_peaks(distinct[sample], copies[sample], count)))


def density_peaks(points: np.ndarray, copies: np.ndarray, count: int) -> np.ndarray:
    """Return the densest point, then the densest once that one's share is subtracted, and so on."""
    exponents = -4 / RADIUS**2 * squared_distances(points, points)
    potential, peaks = np.exp(exponents) @ copies, []
    for _ in range(count):
        peaks.append(peak := potential.argmax())
        potential -= max(potential[peak], 0) * np.exp(exponents[peak] / SQUASH**2)
        potential[peak] = -np.inf
    return points[peaks]


METHODS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "kmeans": kmeans,
    "fuzzy": fuzzy,
    "hierarchical": hierarchical,
    "subtractive": subtractive,
}


def distinct_count(points: np.ndarray) -> int:
    return len(np.unique(points[:FITTED], axis=0))


def natural_count(points: np.ndarray) -> int:
    """Return the number of groups at which a sample's silhouette is highest, if any is clear."""
    sample = points[:PAIRED]
    if sample.var(axis=0).sum() < ALIKE:
        return 1
    most = min(distinct_count(sample), len(sample) - 1, max((2 * len(points)) ** 0.5, FEW))
    counts = [count for count in COUNTS if count <= most]
    if not counts:
        return len(sample)
    # One tree gives every count, where k-means would need a run for each.
    distances = np.sqrt(squared_distances(sample, sample))
    silhouettes = [silhouette(distances, labels) for labels in ward_labels(sample, counts)]
    if max(silhouettes) < FAINT:
        return min(max(round((len(points) / 2) ** 0.5), 2), counts[-1])
    return counts[np.argmax(silhouettes - GROUP_COST * np.array(counts))]


def silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    """Return how much nearer points are to their own group than to the next, in -1..1 (Rousseeuw)."""
    sizes, own = np.bincount(labels), (np.arange(len(labels)), labels)
    means = distances @ np.eye(len(sizes), dtype=distances.dtype)[labels] / sizes
    others = sizes[labels] - 1  # A point is not compared with itself, and counts as 0 if it is alone.
    within = means[own] * sizes[labels] / others.clip(1)
    means[own] = np.inf
    between = means.min(axis=1)
    return float(np.mean((others > 0) * (between - within) / np.maximum(between, within).clip(1e-30)))


def _centres(points: np.ndarray, count: int) -> np.ndarray:
    return fit_centres(points, count, starts=min(max(RESTART_WORK // (len(points) * count), 1), RESTARTS))
