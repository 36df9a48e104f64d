"""Images as bags of region vectors (multiple-instance learning), and attention pooling of each bag."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.jit import Array1, Array2, f32, f64, i64, kernel
from attnindex.vision.vectors import l2_normalise

TARGET_ITERATIONS = 3  # The wanted regions hardly change after the second iteration.
IRRELEVANT_WEIGHT = 0.25  # Attention turns away from the mean of the irrelevant images by this weight.
LONE_IRRELEVANT_WEIGHT = 0.7  # It turns further if no image is marked relevant.


@dataclass(frozen=True, eq=False)
class Bags:
    """The regions of several images, as unit `vectors` with a `prior` significance each.

    Image `i` owns the rows `offsets[i]:offsets[i + 1]`.
    """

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
        """Weight the regions by a softmax of their similarity to a target: one for all images, or one each.

        Return each region's new significance, and each image's weighted mean as a unit vector.
        """
        targets = np.atleast_2d(targets).astype(f32)
        significance, sums = _softmax_pool(self.vectors, self.offsets, self.prior, targets, temperature)
        return significance, l2_normalise(sums)


def attention_targets(bags: Bags, relevant: int, temperature: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the direction that only the first `relevant` images share, and a target for each image.

    A relevant image's target leaves that image out, or it would confirm its own first guess.
    """
    targets = np.zeros((len(bags), bags.vectors.shape[1]))
    for _ in range(TARGET_ITERATIONS):
        pooled = bags.attend(targets, temperature)[1]
        total = pooled[:relevant].sum(axis=0)
        away = pooled[relevant:].sum(axis=0) / max(len(bags) - relevant, 1)
        targets[:] = shared = l2_normalise(total / relevant - IRRELEVANT_WEIGHT * away)
        if relevant > 1:
            others = (total - pooled[:relevant]) / (relevant - 1)
            targets[:relevant] = l2_normalise(others - IRRELEVANT_WEIGHT * away)
        else:
            targets[0] = -LONE_IRRELEVANT_WEIGHT * away
    return shared, targets


@kernel(reorder=True)
def _softmax_pool(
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
