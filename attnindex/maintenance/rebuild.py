"""Describing every image of an index again, into a new file that then takes its place."""

from collections.abc import Iterator

from attnindex.errors import DamagedIndexError, ImageError
from attnindex.ingest.describing import Job, job_for, recipe_of
from attnindex.ingest.originals import read_original
from attnindex.ingest.pipeline import count_workers, ingest
from attnindex.ingest.report import Counter, Failure, Progress, Report, left_out
from attnindex.store import Header, Put, Record, Remember, Snapshot, Store
from attnindex.vision.describer import Describer


def rebuild(
    store: Store, describer: Describer, *, previews: bool, workers: int | None, progress: Progress | None
) -> Report:
    report, workers, recipe = Report(), count_workers(workers), recipe_of(describer)
    damaged: list[Failure] = []
    kept: list[Record] = []

    def jobs() -> Iterator[Job]:
        work: Job | Record | Failure
        for key, image_id in images:
            with store.reading() as snapshot:
                try:
                    work = _work(snapshot, image_id, can_keep=snapshot.header.recipe.agrees_with(recipe))
                except DamagedIndexError as error:
                    work = left_out(key, image_id, error)
            if isinstance(work, Job):
                yield work
                continue
            if isinstance(work, Record):
                kept.append(work)
            else:
                damaged.append(work)
            counter.step()

    with store.successor(Header(recipe, previews, network=describer.carried)) as successor:
        with store.reading() as snapshot:
            images, folders, editions = snapshot.inventory(), snapshot.folders(), snapshot.editions()
        counter = Counter(progress, len(images))
        successor.write(Remember(*folders))
        if editions.current:
            successor.write(editions)
        # Each job says whether its image had a preview.
        ingest(successor, jobs(), describer, True, report, counter, workers=workers)
        for source, reason in report.failed:
            raise ImageError(f"{source}: {reason}; the index was not rebuilt")
        report.unchanged.extend(successor.write(Put(recipe, kept)))
    report.failed.extend(damaged)
    return report


def _work(snapshot: Snapshot, image_id: int, *, can_keep: bool) -> Job | Record:
    """Return the job for an image; or its record as it is, if only a damaged preview is left to describe."""
    entry, preview = snapshot.entry(image_id), None
    source = read_original(entry)
    try:
        preview = snapshot.preview(image_id)
    except DamagedIndexError:
        if source is None and can_keep:
            return snapshot.sound_record(image_id)
        if source is None:
            raise
    if source is None and preview is None:
        raise ImageError(
            f"{snapshot.tables.path}: {entry.key!r} has no preview, and no unchanged original to describe; "
            "the index was not rebuilt"
        )
    return job_for(entry, source, preview)
