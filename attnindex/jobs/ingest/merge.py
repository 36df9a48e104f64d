"""Copying the images of another index, without describing them again."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from attnindex.errors import DamagedIndexError, PresetError
from attnindex.jobs.ingest.pipeline import COMMIT_IMAGES
from attnindex.jobs.ingest.report import Counter, Progress, Report, left_out
from attnindex.store import Put, Record, Snapshot, Store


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
        images = snapshot.inventory()
    if Path(store.path).samefile(other.path):
        raise ValueError(f"{store.path}: an index cannot be merged with itself")

    report, counter = Report(), Counter(progress, len(images))
    for start in range(0, len(images), COMMIT_IMAGES):
        batch, records = images[start : start + COMMIT_IMAGES], []
        # The read ends before the write begins, or two indexes merging each other could deadlock.
        with other.reading() as snapshot:
            check_recipe(snapshot)
            for key, image_id in batch:
                try:
                    records += _read(snapshot, key, image_id, previews=previews)
                except DamagedIndexError as error:
                    report.failed.append(left_out(key, image_id, error))
        with store.reading() as snapshot:
            records = [_completed(record, snapshot) for record in records]
        report.added.extend(store.write(Put(recipe, records)))
        for _ in batch:
            counter.step()
    return report


def _read(theirs: Snapshot, key: str | None, image_id: int, *, previews: bool) -> list[Record]:
    """Return the record of an image, without its preview if that is damaged; or none if it is gone by now."""
    found: int | None = image_id
    if key is not None:
        with suppress(DamagedIndexError):
            found = theirs.find(key)  # The image may have been replaced since it was listed.
    if found is None:
        return []
    with suppress(DamagedIndexError):
        return [theirs.record(found, preview=previews)]
    return [theirs.record(found, preview=False)]


def _completed(record: Record, ours: Snapshot) -> Record:
    """If a record replaces the same image, keep the preview and the better description that are stored."""
    with suppress(DamagedIndexError):
        image_id = ours.find(record.key)
        if image_id is not None and (entry := ours.entry(image_id)).digest == record.origin.digest:
            record = replace(record, preview=record.preview or ours.preview(image_id))
            description = ours.description(image_id)
            stored = description.keypoints is not None, not entry.from_preview
            offered = record.description.keypoints is not None, not record.from_preview
            if entry.box == record.box and stored > offered:
                record = replace(record, description=description, from_preview=entry.from_preview)
    return record
