"""Copying the images of another index, without describing them again."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from attnindex.errors import DamagedIndexError, PresetError
from attnindex.ingest.pipeline import COMMIT_IMAGES
from attnindex.ingest.report import Counter, Progress, Report, left_out
from attnindex.store import Editions, Put, Recipe, Record, Snapshot, Store


def merge(store: Store, other: Store, *, previews: bool, progress: Progress | None) -> Report:
    with other.reading() as snapshot:
        recipe, images, editions = snapshot.header.recipe, snapshot.inventory(), snapshot.editions()
    with store.reading() as snapshot:
        check_recipe(other.path, recipe, snapshot)
    if Path(store.path).samefile(other.path):
        raise ValueError(f"{store.path}: an index cannot be merged with itself")

    report, counter = Report(), Counter(progress, len(images))
    for start in range(0, len(images), COMMIT_IMAGES):
        batch, records = images[start : start + COMMIT_IMAGES], []
        # The read ends before the write begins, or two indexes merging each other could deadlock.
        with other.reading() as snapshot:
            recipe = snapshot.header.recipe
            for key, image_id in batch:
                try:
                    records += _read(snapshot, key, image_id, previews=previews)
                except DamagedIndexError as error:
                    report.failed.append(left_out(key, image_id, error))
        with store.reading() as snapshot:
            check_recipe(other.path, recipe, snapshot)
            records = [completed(record, snapshot) for record in records]
        report.added.extend(store.write(Put(recipe, records)))
        for _ in batch:
            counter.step()
    if editions.current:  # It is an export, whose patches now fit this index too.
        with store.transaction():
            with store.reading() as snapshot:
                ours = snapshot.editions()
            store.write(Editions(*(sorted({*a, *b}) for a, b in zip(ours, editions, strict=True))))
    return report


def check_recipe(path: str, recipe: Recipe, ours: Snapshot) -> None:
    if not recipe.agrees_with(ours.header.recipe):
        raise PresetError(
            f"{path} uses {recipe}, but {ours.tables.path} uses {ours.header.recipe}; "
            "rebuild() one of them before merging"
        )


def _read(theirs: Snapshot, key: str | None, image_id: int, *, previews: bool) -> list[Record]:
    """Return the record of an image, without any picture that is damaged; or none if it is gone by now."""
    found: int | None = image_id
    if key is not None:
        with suppress(DamagedIndexError):
            found = theirs.find(key)  # The image may have been replaced since it was listed.
    return [] if found is None else [theirs.sound_record(found, preview=previews)]


def completed(record: Record, ours: Snapshot) -> Record:
    """If a record replaces the same image, keep the preview and the better description that are stored."""
    with suppress(DamagedIndexError):
        image_id = ours.find(record.key)
        if image_id is not None and (entry := ours.entry(image_id)).digest == record.origin.digest:
            kept = ours.sound_record(image_id)
            record, description = replace(record, preview=record.preview or kept.preview), kept.description
            stored = description.keypoints is not None, not entry.from_preview, bool(description.detail)
            new = record.description
            offered = new.keypoints is not None, not record.from_preview, bool(new.detail)
            if entry.box == record.box and stored > offered:
                record = replace(record, description=description, from_preview=entry.from_preview)
    return record
