"""Large indexes to measure on. They are kept between runs, since they take minutes to make."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from attnindex import Index
from attnindex.registry import load_preset
from attnindex.store import Put
from bench.speed.variations import variation

DESCRIBED = 100_000  # Past this, images are perturbed copies of stored records: good for timing only.
_STEP = 2000


def metadata(number: int) -> dict[str, int]:
    return {"shelf": number % 100, "half": number % 2}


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
    sketch, random = load_preset("default").sketch, np.random.default_rng(numbers.start)
    with index._reading() as (snapshot, _):
        recipe = snapshot.header.recipe
        records = [snapshot.record(snapshot.id_of(str(number % DESCRIBED))) for number in numbers]
    for position, record in enumerate(records):
        regions = record.description.regions.copy()
        factors = 0.75 + random.random(regions["descriptor"].shape, np.float32) / 2
        regions["descriptor"] = np.minimum(regions["descriptor"] * factors, 255)
        description = replace(record.description, regions=regions, code=sketch.encode(regions))
        origin = record.origin._replace(digest=random.bytes(16))
        records[position] = replace(
            record, key=str(numbers[position]), description=description, origin=origin
        )
    index._store.write(Put(recipe, records))
