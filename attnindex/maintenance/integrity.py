"""Checking an index's integrity, and restoring a backup."""

import os
from contextlib import closing

import numpy as np

from attnindex.errors import DamagedIndexError, StoreError
from attnindex.presets.table import simhash_of
from attnindex.store import Snapshot, Store, check_store
from attnindex.store.files import may_be_index
from attnindex.store.overwriting import check_index_output


def check_file(path: str | os.PathLike[str]) -> list[str]:
    """Return the problems of the index at `path`, even one that will not open. A sound one has none."""
    with closing(Store(path, readonly=True)) as store:
        return check_index(store)


def restore(backup: str | os.PathLike[str], path: str | os.PathLike[str]) -> None:
    """Make the index at `path` a copy of `backup`, which must pass `check_file`.

    This is safe while the index is in use: it waits for a writer, reads that are under way end on the old
    content, and every open `Index` then sees the new. The old index may be damaged or missing. Its
    permissions stay.
    """
    check_index_output(path)
    with closing(Store(backup, readonly=True)) as store:
        for problem in check_index(store):
            raise DamagedIndexError(f"{problem}; nothing was restored")
        if not may_be_index(path):
            raise StoreError(f"{os.fsdecode(path)}: not an attnindex file, so it is not replaced")
        store.backup(path, overwrite=True)


def check_index(store: Store) -> list[str]:
    """Check the store's structure and checksums, and then that each image's code matches its regions."""
    if problems := check_store(store):
        return problems
    try:
        with store.reading() as snapshot:
            if not (wrong := _ids_with_wrong_codes(snapshot)):
                return []
            return [
                f"{store.path}: the index is damaged: the codes of {len(wrong):,} of its images do not "
                f"follow from their regions (the first is {snapshot.entry(wrong[0]).key!r})"
            ]
    except StoreError as error:
        return [str(error)]


def _ids_with_wrong_codes(snapshot: Snapshot) -> list[int]:
    if (simhash := simhash_of(snapshot.header)) is None:  # This version cannot make the preset's codes.
        return []
    return [
        int(row[0])  # A row is an image's id, followed by its code.
        for block in snapshot.codes.blocks
        for row in block
        if not simhash.is_code_of(row[1:].view(np.uint8), snapshot.regions([int(row[0])])[0])
    ]
