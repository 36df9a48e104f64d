"""`Index.rebuild`: describing every image again, into a new file that then takes its place."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from attnindex.errors import DamagedIndexError, ImageError
from attnindex.images import Source, blank_preview
from attnindex.ingest.describing import DescriptionJob, job_for, read_original, recipe_of
from attnindex.ingest.pipeline import commit_batches, count_workers, ingest
from attnindex.ingest.report import Failure, Progress, ProgressCounter, Report, damage_failure
from attnindex.presets.table import simhash_of
from attnindex.store import Entry, Header, Put, Record, RememberFolders, SetMeta, Snapshot, Store
from attnindex.store.codes import read_code
from attnindex.vision.describer import Describer
from attnindex.vision.description import Description

_UNDESCRIBED = "it is damaged, and only its key and metadata were kept; add it again"


def rebuild(
    store: Store, describer: Describer, *, previews: bool, workers: int | None, progress: Progress | None
) -> Report:
    report, workers, recipe = Report(), count_workers(workers), recipe_of(describer)
    kept: list[int] = []  # The ids of the images whose stored description is the best that can be had.
    undescribed: list[Entry] = []
    losses: list[Failure] = []

    def jobs() -> Iterator[DescriptionJob]:
        for key, image_id in images:
            job = None
            with store.reading() as snapshot:
                try:
                    entry = snapshot.entry(image_id)
                except DamagedIndexError as error:
                    losses.append(damage_failure(key, image_id, error))
                else:
                    source = read_original(entry)
                    if source is None and _can_keep(snapshot, image_id, describer):
                        kept.append(image_id)
                    elif not (job := _job(snapshot, image_id, entry, source)):
                        undescribed.append(entry)
            if job:
                yield job
            else:
                counter.step()

    with store.successor(Header(recipe, previews, network=describer.network_weights)) as successor:
        with store.reading() as snapshot:
            images, folders, shipping = snapshot.inventory(), snapshot.folders(), snapshot.shipping_records()
        counter = ProgressCounter(progress, len(images))
        successor.write(RememberFolders(synced=folders.synced, homes=folders.homes))
        successor.write(SetMeta(shipping))
        # Previews are allowed here, because each job says whether its own image may have one.
        ingest(successor, jobs(), describer, previews=True, report=report, counter=counter, workers=workers)
        for source, reason in report.failed:
            raise ImageError(f"{source}: {reason}; the index was not rebuilt")
        for batch in commit_batches(kept):
            with store.reading() as snapshot:
                records = [_stored_record(snapshot, image_id) for image_id in batch]
            report.unchanged.extend(successor.write(Put(recipe, records)))
        for entries in commit_batches(undescribed):
            keys = successor.write(Put(recipe, [_placeholder(entry, describer) for entry in entries]))
            losses += [Failure(key, _UNDESCRIBED) for key in keys]
    report.failed.extend(losses)
    return report


def _can_keep(snapshot: Snapshot, image_id: int, describer: Describer) -> bool:
    """Tell whether an image's description is intact, and no worse than one from its preview would be."""
    if not snapshot.header.recipe.agrees_with(recipe_of(describer)):
        return False
    try:
        record = _stored_record(snapshot, image_id)
    except DamagedIndexError:
        return False
    return not (describer.keypoints and record.description.keypoints is None and record.preview)


def _stored_record(snapshot: Snapshot, image_id: int) -> Record:
    """Return an image's record without any damaged picture. Its code is made anew, as it may be wrong."""
    regions, header, detail = snapshot.regions([image_id])[0], snapshot.header, None
    simhash = simhash_of(header)
    code = simhash.encode(regions) if simhash else read_code(snapshot.tables, image_id, header.code_bytes)
    with suppress(DamagedIndexError):
        detail = snapshot.detail_or_preview(image_id)
    description = Description(regions, snapshot.maps(image_id), code, snapshot.keypoints(image_id), detail)
    return Record.of(snapshot.entry(image_id), description, _intact_preview(snapshot, image_id))


def _intact_preview(snapshot: Snapshot, image_id: int) -> bytes | None:
    with suppress(DamagedIndexError):
        return snapshot.preview(image_id)
    return None


def _job(snapshot: Snapshot, image_id: int, entry: Entry, source: Source | None) -> DescriptionJob | None:
    """Return the job that describes an image again, or None if damage has left nothing to describe."""
    job = job_for(entry, source, _intact_preview(snapshot, image_id))
    if source:
        return job
    if job.preview:
        with suppress(DamagedIndexError):
            return replace(
                job, keypoints=snapshot.keypoints(image_id), detail=snapshot.detail_or_preview(image_id)
            )
        return job
    try:
        snapshot.preview(image_id)
        _stored_record(snapshot, image_id)
    except DamagedIndexError:
        return None
    raise ImageError(
        f"{snapshot.tables.path}: {entry.key!r} has no preview, and no unchanged original to describe; "
        "the index was not rebuilt"
    )


def _placeholder(entry: Entry, describer: Describer) -> Record:
    """Describe an image as a blank. Like one from a preview, `sync` and `add_many` will describe it again."""
    (description,) = describer.describe([blank_preview(entry.size)])
    return replace(Record.of(entry, description, preview=None), from_preview=True)
