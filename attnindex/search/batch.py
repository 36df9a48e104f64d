"""The regions of several images, side by side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from attnindex.store import Snapshot
from attnindex.vision.description import Description


@dataclass(frozen=True, eq=False)
class Batch:
    """Image `i` owns `rows[offsets[i]:offsets[i + 1]]`, and `maps(i)` fetches its per-image arrays."""

    rows: np.ndarray
    offsets: np.ndarray
    maps: Callable[[int], Mapping[str, np.ndarray]]

    @classmethod
    def load(cls, snapshot: Snapshot, ids: np.ndarray) -> Self:
        rows, offsets = snapshot.regions(ids)
        return cls(rows, offsets, lambda image: snapshot.maps(int(ids[image])))

    @classmethod
    def of(cls, description: Description) -> Self:
        return cls(description.regions, np.array([0, len(description.regions)]), lambda _: description.maps)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def owners(self) -> np.ndarray:
        """The image of each row."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    @cached_property
    def positions(self) -> np.ndarray:
        """The place of each row within its image: `SCENE`, `ATTENDED`, or from `FIRST_OBJECT` on."""
        return np.arange(len(self.rows)) - self.offsets[self.owners]

    def shares(self, values: np.ndarray) -> np.ndarray:
        """Scale one value a row so that each image's sum to 1, unless they are all 0."""
        totals = np.add.reduceat(values, self.offsets[:-1])
        return values / np.where(totals > 0, totals, 1)[self.owners]

    def best(self, values: np.ndarray) -> np.ndarray:
        """Return the first row of each image at which its values are highest."""
        starts = self.offsets[:-1]
        highest = values == np.maximum.reduceat(values, starts)[self.owners]
        return np.minimum.reduceat(np.where(highest, np.arange(len(values)), len(values)), starts)
