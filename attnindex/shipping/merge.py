"""`Index.merge`: copying the images of another index, without describing them again."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from attnindex.errors import DamagedIndexError, PresetError
from attnindex.ingest.pipeline import commit_batches
from attnindex.ingest.report import Progress, ProgressCounter, Report, damage_failure
from attnindex.store import Editions, Put, Recipe, Record, Snapshot, Store


def merge(store: Store, other: Store, *, previews: bool, progress: Progress | None) -> Report:
    with other.reading() as snapshot:
        recipe, images, editions = snapshot.header.recipe, snapshot.inventory(), snapshot.editions()
    with store.reading() as snapshot:
        check_recipe(other.path, recipe, snapshot)
    if Path(store.path).samefile(other.path):
        raise ValueError(f"{store.path}: an index cannot be merged with itself")

    report, counter = Report(), ProgressCounter(progress, len(images))
    for batch in commit_batches(images):
        records = []
        # The read ends before the write begins, or two indexes merging each other could deadlock.
        with other.reading() as snapshot:
            recipe = snapshot.header.recipe
            for key, image_id in batch:
                try:
                    records += _read_record(snapshot, key, image_id, previews=previews)
                except DamagedIndexError as error:
                    report.failed.append(damage_failure(key, image_id, error))
        with store.reading() as snapshot:
            check_recipe(other.path, recipe, snapshot)
            records = [keep_better_parts(record, snapshot) for record in records]
        report.added.extend(store.write(Put(recipe, records)))
        counter.step(len(batch))
    if editions.current:  # The other index is an export, so its patches now apply to this one too.
        with store.transaction():
            with store.reading() as snapshot:
                ours = snapshot.editions()
            store.write(
                Editions(
                    current=sorted({*ours.current, *editions.current}),
                    applied=sorted({*ours.applied, *editions.applied}),
                )
            )
    return report


def check_recipe(path: str, recipe: Recipe, ours: Snapshot) -> None:
    """Raise unless the images of the file at `path` were described in the same way as ours."""
    if not recipe.agrees_with(ours.header.recipe):
        raise PresetError(
            f"{path} uses {recipe}, but {ours.tables.path} uses {ours.header.recipe}; "
            "rebuild() one of them before merging"
        )


def _read_record(theirs: Snapshot, key: str | None, image_id: int, *, previews: bool) -> list[Record]:
    """Return an image's record, without a damaged preview or detail picture; or none if it is now gone."""
    found: int | None = image_id
    if key is not None:
        with suppress(DamagedIndexError):
            found = theirs.find(key)  # The image may have been replaced since it was listed.
    return [] if found is None else [theirs.intact_record(found, preview=previews)]


def keep_better_parts(record: Record, ours: Snapshot) -> Record:
    """If a record replaces the same image, keep the stored preview and description where better."""
    with suppress(DamagedIndexError):
        if (entry := ours.lookup(record.key)) and entry.digest == record.origin.digest:
            kept = ours.intact_record(ours.id_of(record.key))
            record = replace(record, preview=record.preview or kept.preview)
            if kept.box == record.box and _description_rank(kept) > _description_rank(record):
                record = replace(record, description=kept.description, from_preview=kept.from_preview)
    return record


def _description_rank(record: Record) -> tuple[bool, bool, bool]:
    """Rank descriptions by keypoints, then by being made from the original, then by a detail picture."""
    return record.description.keypoints is not None, not record.from_preview, bool(record.description.detail)
