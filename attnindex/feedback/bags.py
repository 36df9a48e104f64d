"""Images as bags of region vectors, and top-down attention that makes one vector of each."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.jit import Array1, Array2, f32, f64, i64, kernel
from attnindex.vision.vectors import unit

PASSES = 3  # Of choosing the wanted regions; they hardly change after the second.

# How far attention turns away from what the irrelevant images show; more if nothing else is marked.
REPULSION, LONE_REPULSION = 0.25, 0.7


@dataclass(frozen=True, eq=False)
class Bags:
    """Image `i` owns the unit `vectors[offsets[i]:offsets[i + 1]]`, whose significances are `prior`."""

    vectors: np.ndarray
    offsets: np.ndarray
    prior: np.ndarray

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __add__(self, other: Self) -> Self:
        return type(self)(
            np.concatenate([self.vectors, other.vectors]),
            np.concatenate([self.offsets[:-1], other.offsets + self.offsets[-1]]),
            np.concatenate([self.prior, other.prior]),
        )

    def attend(self, targets: np.ndarray, temperature: float) -> tuple[np.ndarray, np.ndarray]:
        """Turn to the regions that are like a target: one for all images, or one for each.

        Return each region's new significance, and each image's unit mean vector under them.
        """
        targets = np.atleast_2d(targets).astype(f32)
        significance, sums = _attend(self.vectors, self.offsets, self.prior, targets, temperature)
        return significance, unit(sums)


def wanted_targets(bags: Bags, right: int, temperature: float) -> tuple[np.ndarray, np.ndarray]:
    """Find what the first `right` images share and the others lack; return it, and each image's target.

    A relevant image is steered by the other relevant ones only, or it would confirm its own first guess.
    """
    targets = np.zeros((len(bags), bags.vectors.shape[1]))
    for _ in range(PASSES):
        pooled = bags.attend(targets, temperature)[1]
        total = pooled[:right].sum(axis=0)
        away = pooled[right:].sum(axis=0) / max(len(bags) - right, 1)
        targets[:] = shared = unit(total / right - REPULSION * away)
        if right > 1:
            targets[:right] = unit((total - pooled[:right]) / (right - 1) - REPULSION * away)
        else:
            targets[0] = -LONE_REPULSION * away
    return shared, targets


@kernel(reorder=True)
def _attend(
    vectors: Array2[f32], offsets: Array1[i64], prior: Array1[f64], targets: Array2[f32], temperature: float
) -> tuple[Array1[f64], Array2[f64]]:
    width = vectors.shape[1]
    significance, sums = np.zeros(len(prior)), np.zeros((len(offsets) - 1, width))
    for image in range(len(sums)):
        target, out, total = targets[min(image, len(targets) - 1)], sums[image], 0.0
        for row in range(offsets[image], offsets[image + 1]):
            vector, similarity = vectors[row], f32(0)
            for i in range(width):
                similarity += vector[i] * target[i]
            significance[row] = prior[row] * np.exp((similarity - 1) / temperature)
            total += significance[row]
        for row in range(offsets[image], offsets[image + 1]):
            vector, share = vectors[row], significance[row] / total
            significance[row] = share
            for i in range(width):
                out[i] += share * vector[i]
    return significance, sums
