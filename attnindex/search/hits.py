"""From scored candidates to the hits that a user gets."""

import numpy as np

from attnindex.regions.packing import box_of
from attnindex.results import Hit
from attnindex.search.scoring import Scores
from attnindex.store import Snapshot


def best_hits(snapshot: Snapshot, scores: Scores, k: int) -> list[Hit]:
    """Return the `k` best images, ties by key."""
    ids, values, boxes = scores
    least = np.partition(values, -k)[-k] if k < len(values) else 0
    hits = []
    for at in np.flatnonzero(values >= least).tolist():
        entry = snapshot.entry(int(ids[at]))
        hits.append(
            Hit(entry.key, float(values[at]), box_of(boxes[at], entry.size), entry.metadata, entry.size)
        )
    return sorted(hits, key=lambda hit: (-hit.score, hit.key))[:k]
