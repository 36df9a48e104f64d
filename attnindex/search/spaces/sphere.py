"""Bringing any preset's region vectors to one form, so that one set of constants serves them all."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.vision.vectors import l2_normalise

EXTRA_COORDINATE = 0.3  # With this constant coordinate, scaling to length 1 keeps a vector's length.
MIN_SPREAD = 0.05  # Regions that differ by less are copies, and their noise is not stretched.


@dataclass(frozen=True, eq=False)
class Sphere:
    """Directions from the `centre` of a sample, from which its vectors are about `spread` away."""

    centre: np.ndarray
    spread: float

    @classmethod
    def around(cls, sample: np.ndarray) -> Self:
        return cls(sample.mean(axis=0), max(float(sample.var(axis=0).sum()) ** 0.5, MIN_SPREAD))

    def place(self, vectors: np.ndarray) -> np.ndarray:
        """Return float32 unit vectors, one number longer. Unrelated ones have a cosine near 0."""
        lifted = np.empty((len(vectors), len(self.centre) + 1), np.float32)
        np.subtract(vectors, self.centre, out=lifted[:, :-1])
        lifted[:, -1] = EXTRA_COORDINATE * self.spread
        return l2_normalise(lifted)
