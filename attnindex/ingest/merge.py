"""Copying the images of another index, without describing them again."""

from dataclasses import replace
from pathlib import Path

from attnindex.errors import PresetError
from attnindex.ingest.pipeline import COMMIT_IMAGES
from attnindex.ingest.report import Counter, Progress, Report
from attnindex.store import Put, Snapshot, Store


def merge(store: Store, other: Store, *, previews: bool, progress: Progress | None) -> Report:
    with store.reading() as snapshot:
        recipe = snapshot.header.recipe

    def check_recipe(theirs: Snapshot) -> None:
        if not theirs.header.recipe.agrees_with(recipe):
            raise PresetError(
                f"{other.path} uses {theirs.header.recipe}, but {store.path} uses {recipe}; "
                "rebuild() one of them before merging"
            )

    with other.reading() as snapshot:
        check_recipe(snapshot)
        keys = snapshot.all_keys()
    if Path(store.path).samefile(other.path):
        raise ValueError(f"{store.path}: an index cannot be merged with itself")

    report, counter = Report(), Counter(progress, len(keys))
    for start in range(0, len(keys), COMMIT_IMAGES):
        batch = keys[start : start + COMMIT_IMAGES]
        # The read ends before the write begins, or two indexes merging each other could deadlock.
        with other.reading() as snapshot:
            check_recipe(snapshot)
            records = [snapshot.record(found) for found in map(snapshot.find, batch) if found is not None]
        if not previews:
            records = [replace(record, preview=None) for record in records]
        report.added.extend(store.write(Put(recipe, records)))
        for _ in batch:
            counter.step()
    return report
