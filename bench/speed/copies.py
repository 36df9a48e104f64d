"""How long `duplicates` takes on a collection, beside hashing its images and comparing all pairs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from attnindex import Index
from bench.accuracy.duplicates import hash_groups, phashes
from bench.speed.timing import report, seconds
from bench.speed.variations import variation


def against_phash(path: Path, photos: Sequence[np.ndarray]) -> None:
    """As the index has described its images already, pHash gets its hashes for free."""
    with Index.open(path, readonly=True) as index:
        size, ours = len(index), seconds(lambda: index.duplicates(workers=1))
    hashes = phashes(Image.fromarray(variation(photos, number)) for number in range(size))
    report(f"duplicates of {size:,}", ours, "all pairs of pHashes", seconds(hash_groups, hashes), "s")
