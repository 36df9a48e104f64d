"""Describing every image of an index again, into a new file that then takes its place."""

from collections.abc import Iterator
from contextlib import suppress

from attnindex.errors import ImageError
from attnindex.images import Source, read
from attnindex.ingest.jobs import Job, recipe_of
from attnindex.ingest.pipeline import count_workers, ingest
from attnindex.ingest.report import Counter, Progress, Report
from attnindex.presets.preset import Preset
from attnindex.store import Entry, Header, Store, pack_metadata


def rebuild(
    store: Store, preset: Preset, *, previews: bool, workers: int | None, progress: Progress | None
) -> Report:
    report, workers = Report(), count_workers(workers)
    with store.successor(Header(recipe_of(preset), previews)) as successor:
        with store.reading() as snapshot:
            keys = snapshot.all_keys()
        ingest(
            successor,
            _jobs(store, keys),
            preset,
            previews,
            report,
            Counter(progress, len(keys)),
            workers=workers,
        )
        for source, reason in report.failed:
            raise ImageError(f"{source}: {reason}; the index was not rebuilt")
    return report


def _jobs(store: Store, keys: list[str]) -> Iterator[Job]:
    for key in keys:
        with store.reading() as snapshot:
            image_id = snapshot.id_of(key)
            entry, preview = snapshot.entry(image_id), snapshot.preview(image_id)
        source = read_original(entry)
        if source is None and preview is None:
            raise ImageError(
                f"{store.path}: {key!r} has no preview, and no unchanged original to describe; "
                "the index was not rebuilt"
            )
        yield Job(key, pack_metadata(entry.metadata), entry.origin, source, preview, entry.size)


def read_original(entry: Entry) -> Source | None:
    """Return the file of `entry`, if it still is the image that was indexed."""
    with suppress(ImageError):
        if entry.path is not None and (source := read(entry.path)).digest == entry.digest:
            return source
    return None
