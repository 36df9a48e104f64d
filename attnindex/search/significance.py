"""How much each region counts in a match (Özyer, eq. 3.41 to 3.46)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.description import ATTENDED, FIRST_OBJECT, UNIT
from attnindex.search.batch import Batch
from attnindex.search.matcher import Matching, Space
from attnindex.store import Snapshot

CLUSTERS = 30  # The thesis' choice of k.
SAMPLE = 1000  # Images from which picture frequencies are counted; a smaller collection is counted whole.

# When the user points at one object, any stored region may be it, however little it stands out.
BOX_POWER = 0.5  # On the attention values of stored objects.
BOX_ATTENDED_SHARE, BOX_SCENE_SHARE = 0.2, 0.02  # The scene is the object in a tightly cropped photo.


@dataclass(frozen=True, eq=False)
class Rarity:
    """Clusters of stored regions, with the inverse picture frequency of each (eq. 3.42)."""

    space: Space
    centroids: np.ndarray
    ipf: np.ndarray

    @classmethod
    def learn(cls, snapshot: Snapshot, matching: Matching, space: Space) -> Self:
        from sklearn.cluster import KMeans

        batch = Batch.load(snapshot, snapshot.sample(SAMPLE))
        objects = strongest(batch, matching.value(batch), None, matching)
        regions = significances(batch, objects, matching.attended_share) > 0
        vectors = space.vectors(batch)[regions]
        count = min(CLUSTERS, len(np.unique(vectors.round(4), axis=0)))
        model = KMeans(count, n_init=1, max_iter=30, random_state=0).fit(vectors)
        holds = np.zeros((len(batch), count), bool)
        holds[batch.owners[regions], model.labels_] = True
        return cls(space, model.cluster_centers_, np.log(len(batch) / holds.sum(axis=0).clip(1)) + 1)

    def of(self, batch: Batch) -> np.ndarray:
        """Return the inverse picture frequency of each region's nearest cluster."""
        closeness = self.space.vectors(batch) @ self.centroids.T - np.square(self.centroids).sum(axis=1) / 2
        return self.ipf[closeness.argmax(axis=1)]


def criterion(name: str | None, batch: Batch, attention: np.ndarray, images: int) -> np.ndarray:
    """Return each region's attention value, area or region frequency; 0 where it is not attended."""
    if name in ("av", "av-ipf"):
        return attention
    area = batch.rows["area"] / UNIT * (attention > 0)
    # Eq. 3.43 is log(area * N) + 1, which is negative for small regions. This form agrees for large ones.
    return area if name == "ap" else np.log1p(np.e * area * images)


def strongest(batch: Batch, attention: np.ndarray, count: int | None, matching: Matching) -> np.ndarray:
    """Return `attention` for the `count` most attended objects of each image, and 0 for other rows.

    With no count, they are those before the preset's fixations repeat.
    """
    attention = attention * (batch.positions >= FIRST_OBJECT)
    if count is not None:
        order = np.lexsort((-attention, batch.owners))
        attention[order[batch.positions >= count]] = 0
    elif matching.repeating:
        order = np.lexsort((-attention, batch.owners))
        path = attention[order]
        attention[order[matching.repeating(path, path[batch.offsets[batch.owners]], batch.positions)]] = 0
    return attention


def significances(batch: Batch, objects: np.ndarray, attended_share: float) -> np.ndarray:
    """Return values that sum to 1 for each image: a share for the attended region, the rest by `objects`.

    In an image with no attended object, the attended region takes it all.
    """
    values = batch.shares(objects) * (1 - attended_share)
    starts = batch.offsets[:-1]
    values[starts + ATTENDED] = np.where(np.add.reduceat(objects, starts) > 0, attended_share, 1)
    return values
