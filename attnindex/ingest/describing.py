"""From an image's file or bytes to the record that is stored. Bulk operations run this in workers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from attnindex.errors import ImageError
from attnindex.images import (
    Box,
    Picture,
    Source,
    decode,
    decode_preview,
    displayed_size,
    encode_preview,
    read,
)
from attnindex.ingest.disks import DiskProbe
from attnindex.ingest.report import Failure, failure
from attnindex.store import Entry, Origin, Recipe, Record, pack_metadata
from attnindex.vision.describer import Describer
from attnindex.vision.description import Description
from attnindex.vision.keypoints.record import Keypoints


@dataclass(frozen=True)
class DescriptionJob:
    """One image to describe. It carries its key and packed metadata, so results cannot be mixed up.

    Attributes
    ----------
    preview, size
        The stored ones, which a rebuild passes on. They are used if there is no `source`.
    keypoints, detail
        Stored ones that are kept, since they are finer than the preview's.
    allow_preview
        False for an image that was stored without a preview, which then gets none.
    """

    key: str
    metadata: bytes | None
    origin: Origin
    source: Source | None
    preview: bytes | None = None
    size: tuple[int, int] = (0, 0)
    box: Box | None = None
    allow_preview: bool = True
    keypoints: Keypoints | None = None
    detail: bytes | None = None


def job_for(entry: Entry, source: Source | None, preview: bytes | None) -> DescriptionJob:
    """Return the job that describes a stored image again."""
    return DescriptionJob(
        key=entry.key,
        metadata=pack_metadata(entry.metadata),
        origin=entry.origin,
        source=source,
        preview=preview,
        size=entry.size,
        box=entry.box,
        allow_preview=entry.has_preview,
    )


def recipe_of(describer: Describer) -> Recipe:
    return Recipe(describer.name, describer.revision, describer.model)


def origin_of(source: Source, disks: DiskProbe | None = None) -> Origin:
    """Return the origin of an image that was just read. A file that has changed since gets no stamp."""
    stamp = None
    if source.path is not None:
        with suppress(OSError):
            status = Path(source.path).stat()
            if (status.st_size, status.st_mtime_ns) == (source.nbytes, source.mtime_ns):
                stamp = (disks or DiskProbe()).stamp(source.path, status)
    return Origin(source.path, source.nbytes, source.mtime_ns, source.digest, stamp)


def read_original(entry: Entry) -> Source | None:
    """Read the file that `entry` was added from, if it is still there and has the same content."""
    with suppress(ImageError):
        if entry.path is not None and (source := read(entry.path)).digest == entry.digest:
            return source
    return None


def describe_jobs(
    describer: Describer, previews: bool, jobs: Sequence[DescriptionJob]
) -> list[Record | Failure]:
    """Do for several images what `add_one` does before it writes. Whole images are described as one batch."""
    results: list[Record | Failure] = []
    decoded: list[tuple[DescriptionJob, Picture, Description | None]] = []
    for job in jobs:
        try:
            if job.source:
                picture = decode(job.source, describer.side)
            else:
                picture = decode_preview(job.preview or b"", job.size)
            decoded.append((job, picture, _describe_box(describer, job, job.box) if job.box else None))
        except ImageError as error:
            results.append(failure(job.origin.path or job.key, error))
    whole_pictures = [picture for job, picture, _ in decoded if job.box is None]
    descriptions = iter(describer.describe(whole_pictures) if whole_pictures else [])
    for job, picture, box_description in decoded:
        description, preview = box_description or next(descriptions), job.preview
        if description.keypoints is not None and job.keypoints is not None:
            description = replace(description, keypoints=job.keypoints, detail=job.detail)
        if job.source and previews and job.allow_preview:
            preview = encode_preview(picture, job.box)
        record = Record(
            key=job.key,
            metadata=job.metadata,
            size=picture.size,
            origin=job.origin,
            description=description,
            preview=preview,
            box=job.box,
            from_preview=job.source is None,
        )
        results.append(record)
    return results


def _describe_box(describer: Describer, job: DescriptionJob, box: Box) -> Description:
    if job.source:
        return describer.describe_box(job.source, box)
    preview = read(job.preview or b"")
    return describer.describe_box(preview, _scale_box(box, job.size, displayed_size(preview)))


def _scale_box(box: Box, old: tuple[int, int], new: tuple[int, int]) -> Box:
    """Scale a box from an `old` image size to a `new` one, rounding outward to at least two pixels a side."""
    x0, y0 = (max(min(start * n // o, n - 2), 0) for start, o, n in zip(box[:2], old, new, strict=True))
    x1, y1 = (-(-stop * n // o) for stop, o, n in zip(box[2:], old, new, strict=True))
    return x0, y0, min(max(x1, x0 + 2), new[0]), min(max(y1, y0 + 2), new[1])
