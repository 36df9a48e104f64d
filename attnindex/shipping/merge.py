"""`Index.merge` of another index: copying its images without describing them again."""

from contextlib import suppress
from pathlib import Path

from attnindex.errors import DamagedIndexError, PresetError
from attnindex.ingest.pipeline import commit_batches
from attnindex.ingest.report import Progress, ProgressCounter, Report, damage_failure
from attnindex.shipping.catalogues import (
    UNORDERED,
    Catalogue,
    exported_catalogue,
    intact_catalogues,
    write_catalogues,
)
from attnindex.shipping.parts import keep_better_parts
from attnindex.shipping.updating import DeviceUpdate
from attnindex.store import Put, Recipe, Record, Snapshot, Store


def merge(store: Store, other: Store, *, previews: bool, progress: Progress | None) -> Report:
    if Path(store.path).samefile(other.path):
        raise ValueError(f"{store.path}: an index cannot be merged with itself")
    with other.reading() as theirs:
        with store.reading() as ours:
            check_recipe(other.path, theirs.header.recipe, ours)
        if exported := exported_catalogue(theirs):
            return _apply_export(store, theirs, exported, previews=previews, progress=progress)
        images, catalogues = theirs.inventory(), intact_catalogues(theirs)
    report = _copy_images(store, other, images, previews=previews, progress=progress)
    if catalogues:
        _inherit(store, catalogues)
    return report


def check_recipe(path: str, recipe: Recipe, ours: Snapshot) -> None:
    """Raise unless the images of the file at `path` were described in the same way as ours."""
    if not recipe.agrees_with(ours.header.recipe):
        raise PresetError(
            f"{path} uses {recipe}, but {ours.tables.path} uses {ours.header.recipe}; "
            "rebuild() one of them before merging"
        )


def _apply_export(
    store: Store, theirs: Snapshot, exported: Catalogue, *, previews: bool, progress: Progress | None
) -> Report:
    """Bring a device to the release of a whole export in one commit, unless it holds a later one."""
    release = exported.release
    with store.transaction():
        with store.reading() as ours:
            catalogues = intact_catalogues(ours)
        held = next((each for each in catalogues if each.has_id(release.catalogue)), None)
        if held is None:
            catalogues.append(held := Catalogue(release, images={}, former_ids=[]))
        elif held.release.order > release.order or (release.order == UNORDERED and held.release != release):
            return Report(unchanged=theirs.all_keys())
        held.former_ids = held.former_ids + exported.former_ids
        held.advance(release, catalogues)
        for each in catalogues:
            # A release with no id that loses images to this one is outdated, and its patches with it.
            if each is not held and each.release.order == UNORDERED and each.images.keys() & exported.images:
                each.release = each.release._replace(edition=b"")
        update = DeviceUpdate(store, catalogues, held)
        update.remove(held.images.keys() - exported.images)
        update.receive(theirs, previews=previews, progress=progress)
        held.is_complete = not update.report.failed
        write_catalogues(store, catalogues)
    return update.report


def _copy_images(
    store: Store,
    other: Store,
    images: list[tuple[str | None, int]],
    *,
    previews: bool,
    progress: Progress | None,
) -> Report:
    """Copy these images of an index that is no export. They replace any under the same keys."""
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
    return report


def _read_record(theirs: Snapshot, key: str | None, image_id: int, *, previews: bool) -> list[Record]:
    """Return an image's record, without a damaged preview or detail picture; or none if it is now gone."""
    found: int | None = image_id
    if key is not None:
        with suppress(DamagedIndexError):
            found = theirs.find(key)  # The image may have been replaced since it was listed.
    return [] if found is None else [theirs.intact_record(found, preview=previews)]


def _inherit(store: Store, theirs: list[Catalogue]) -> None:
    """Take on the catalogues of a device whose images were copied, so that its patches apply here too."""
    with store.transaction():
        with store.reading() as snapshot:
            ours = intact_catalogues(snapshot)
        kept = [each for each in ours if not any(other.has_id(each.release.catalogue) for other in theirs)]
        for each in kept:
            for key in (key for other in theirs for key in other.images):
                each.images.pop(key, None)
        write_catalogues(store, kept + theirs)
