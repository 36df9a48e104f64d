"""`Index.rebuild`: describing every image again, into a new file that then takes its place."""

from collections.abc import Iterator

from attnindex.errors import DamagedIndexError, ImageError
from attnindex.ingest.describing import DescriptionJob, job_for, read_original, recipe_of
from attnindex.ingest.pipeline import count_workers, ingest
from attnindex.ingest.report import Failure, Progress, ProgressCounter, Report, damage_failure
from attnindex.store import Header, Put, Record, RememberFolders, Snapshot, Store
from attnindex.vision.describer import Describer


def rebuild(
    store: Store, describer: Describer, *, previews: bool, workers: int | None, progress: Progress | None
) -> Report:
    report, workers, recipe = Report(), count_workers(workers), recipe_of(describer)
    damaged: list[Record | Failure] = []  # These images are kept as they are, or else left out.

    def jobs() -> Iterator[DescriptionJob]:
        work: DescriptionJob | Record | Failure
        for key, image_id in images:
            with store.reading() as snapshot:
                try:
                    work = _job_or_record(
                        snapshot, image_id, can_keep=snapshot.header.recipe.agrees_with(recipe)
                    )
                except DamagedIndexError as error:
                    work = damage_failure(key, image_id, error)
            if isinstance(work, DescriptionJob):
                yield work
            else:
                damaged.append(work)
                counter.step()

    with store.successor(Header(recipe, previews, network=describer.network_weights)) as successor:
        with store.reading() as snapshot:
            images, folders, editions = snapshot.inventory(), snapshot.folders(), snapshot.editions()
        counter = ProgressCounter(progress, len(images))
        successor.write(RememberFolders(synced=folders.synced, homes=folders.homes))
        if editions.current:
            successor.write(editions)
        # Previews are allowed here, because each job says whether its own image may have one.
        ingest(successor, jobs(), describer, previews=True, report=report, counter=counter, workers=workers)
        for source, reason in report.failed:
            raise ImageError(f"{source}: {reason}; the index was not rebuilt")
        kept = [record for record in damaged if isinstance(record, Record)]
        report.unchanged.extend(successor.write(Put(recipe, kept)))
    report.failed.extend(failure for failure in damaged if isinstance(failure, Failure))
    return report


def _job_or_record(snapshot: Snapshot, image_id: int, *, can_keep: bool) -> DescriptionJob | Record:
    """Return the job that describes an image again.

    An image with no original and a damaged preview cannot be described. If the preset stays the same
    (`can_keep`), its stored record is returned instead.
    """
    entry, preview = snapshot.entry(image_id), None
    source = read_original(entry)
    try:
        preview = snapshot.preview(image_id)
    except DamagedIndexError:
        if source is None and can_keep:
            return snapshot.intact_record(image_id)
        if source is None:
            raise
    if source is None and preview is None:
        raise ImageError(
            f"{snapshot.tables.path}: {entry.key!r} has no preview, and no unchanged original to describe; "
            "the index was not rebuilt"
        )
    return job_for(entry, source, preview)
