"""Large indexes to measure on. They are kept between runs, since they take minutes to make."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from attnindex import Index
from attnindex.presets.default.layout import SKETCH
from attnindex.store import Put, Record, Snapshot
from bench.speed.variations import variation

DESCRIBED = 100_000  # Past this, images are perturbed copies of stored records: good for timing only.
_STEP = 2000


def metadata(number: int) -> dict[str, int]:
    return {"shelf": number % 100, "half": number % 2, "year": 1976 + number % 50}


def collection(work: Path, photos: Sequence[np.ndarray], size: int) -> Path:
    """Return the path of an index of `size` synthetic images, without previews."""
    path = work / f"{size}.attn"
    if size > DESCRIBED and not path.exists():
        with Index.open(collection(work, photos, DESCRIBED), readonly=True) as described:
            described.backup(path)
    with Index.open(path, previews=False) as index:
        numbers = range(len(index), min(size, DESCRIBED))
        index.add_many((str(number), variation(photos, number), metadata(number)) for number in numbers)
        while len(index) < size:
            _copy_records(index, range(len(index), min(len(index) + _STEP, size)))
    return path


def _copy_records(index: Index, numbers: range) -> None:
    random = np.random.default_rng(numbers.start)
    with index._store.reading() as snapshot:
        change = Put(snapshot.header.recipe, [_perturbed(snapshot, number, random) for number in numbers])
    index._store.write(change)


def _perturbed(snapshot: Snapshot, number: int, random: np.random.Generator) -> Record:
    """Return a described image's record with noise on its descriptors, and one signature bit in 8 flipped."""
    record = snapshot.record(snapshot.id_of(str(number % DESCRIBED)))
    regions, keypoints = record.description.regions.copy(), record.description.keypoints
    factors = 0.75 + random.random(regions["descriptor"].shape, np.float32) / 2
    regions["descriptor"] = np.minimum(regions["descriptor"] * factors, 255)
    flips = np.bitwise_and.reduce(random.bit_generator.random_raw((3, len(keypoints.signatures))))
    keypoints = replace(keypoints, signatures=keypoints.signatures ^ flips)
    description = replace(
        record.description, regions=regions, code=SKETCH.encode(regions), keypoints=keypoints
    )
    origin = record.origin._replace(digest=random.bytes(16))
    return replace(record, key=str(number), description=description, origin=origin)
