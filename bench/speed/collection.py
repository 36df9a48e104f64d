"""Large indexes to measure on. They are kept between runs, since they take minutes to make."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from attnindex import Index
from attnindex.presets.default.layout import SIMHASH
from attnindex.store import Put, Record
from bench.speed.variations import variation

DESCRIBED = 100_000  # Past this, images are perturbed copies of stored records.
_STEP = 2000


def metadata(number: int) -> dict[str, int]:
    return {"shelf": number % 100, "half": number % 2, "year": 1976 + number % 50}


def collection(work: Path, photos: Sequence[np.ndarray], size: int, described: int = DESCRIBED) -> Path:
    """Return the path of an index of `size` synthetic images with no previews, so many `described`."""
    path = work / (f"{size}.attn" if size <= described else f"{size}-from-{described}.attn")
    if size > described and not path.exists():
        with Index.open(collection(work, photos, described), readonly=True) as originals:
            originals.backup(path)
    with Index.open(path, previews=False) as index:
        numbers = range(len(index), min(size, described))
        index.add_many((str(number), variation(photos, number), metadata(number)) for number in numbers)
        while len(index) < size:
            numbers = range(len(index), min(len(index) + _STEP, size))
            sources = [(number - described) * described // (size - described) for number in numbers]
            index._store.write(perturbed_copies(index, sources, numbers))
    return path


def perturbed_copies(index: Index, sources: Sequence[int], numbers: range) -> Put:
    """Return the change that stores a copy of each of the `sources`, under one of the `numbers`."""
    random = np.random.default_rng(numbers.start)
    with index._store.reading() as snapshot:
        originals = {source: snapshot.record(snapshot.id_of(str(source))) for source in set(sources)}
        pairs = zip(sources, numbers, strict=True)
        return Put(snapshot.header.recipe, [_perturbed(originals[source], n, random) for source, n in pairs])


def _perturbed(record: Record, number: int, random: np.random.Generator) -> Record:
    """Return a record with noise on its descriptors, and one signature bit in 8 flipped."""
    regions, keypoints = record.description.regions.copy(), record.description.keypoints
    factors = 0.75 + random.random(regions["descriptor"].shape, np.float32) / 2
    regions["descriptor"] = np.minimum(regions["descriptor"] * factors, 255)
    flips = np.bitwise_and.reduce(random.bit_generator.random_raw((3, len(keypoints.signatures))))
    keypoints = replace(keypoints, signatures=keypoints.signatures ^ flips)
    description = replace(
        record.description, regions=regions, code=SIMHASH.encode(regions), keypoints=keypoints
    )
    origin = record.origin._replace(digest=number.to_bytes(16))  # In order, which is quicker to store.
    return replace(record, key=str(number), description=description, origin=origin)
