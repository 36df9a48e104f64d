"""Checking an index: the store's own checks, and then that each code follows from its image's regions."""

import os
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from attnindex.errors import StoreError
from attnindex.registry import SKETCHES
from attnindex.store import Snapshot, Store, check_store


def check_file(path: str | os.PathLike[str]) -> list[str]:
    """Return the problems of the index at `path`, even one that will not open; none if it is sound."""
    with closing(Store(path, readonly=True)) as store:
        return check_index(store)


def check_index(store: Store) -> list[str]:
    if problems := check_store(store):
        return problems
    try:
        with store.reading() as snapshot:
            if not (wrong := list(_wrongly_coded(snapshot))):
                return []
            return [
                f"{store.path}: the index is damaged: the codes of {len(wrong):,} of its images do not "
                f"follow from their regions (the first is {snapshot.entry(wrong[0]).key!r})"
            ]
    except StoreError as error:
        return [str(error)]


def _wrongly_coded(snapshot: Snapshot) -> Iterator[int]:
    header = snapshot.header
    sketch = SKETCHES.get(header.recipe.preset)
    if not sketch or (sketch.revision, len(sketch.typical)) != (
        header.recipe.revision,
        header.descriptor_bytes,
    ):
        return  # Another version described these images, so their codes cannot be made here.
    for block in snapshot.codes.blocks:
        for row in block:
            if not sketch.is_code_of(row[1:].view(np.uint8), snapshot.regions([int(row[0])])[0]):
                yield int(row[0])
