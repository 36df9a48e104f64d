"""From an image's file or bytes to the record that is stored. Bulk operations run this in workers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from attnindex.errors import ImageError
from attnindex.images import (
    Box,
    Picture,
    Source,
    check_box,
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

_ASPECT_RATIO_TOLERANCE = 0.01  # Resizing changes a picture's aspect ratio by less than this fraction.


@dataclass(frozen=True)
class DescriptionJob:
    """One image to describe. It carries its key and packed metadata, so results cannot be mixed up.

    Attributes
    ----------
    size
        For an image that is described again, its stored size, to which `box` refers.
    preview
        The stored one, which a rebuild passes on. It is used if there is no `source`.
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
    decoded: list[tuple[DescriptionJob, Picture, Box | None, Description | None]] = []
    for job in jobs:
        try:
            if job.source:
                picture = decode(job.source, describer.side)
            else:
                picture = decode_preview(job.preview or b"", job.size)
            box, description = (
                _describe_box(describer, job, job.box, picture.size) if job.box else (None, None)
            )
            decoded.append((job, picture, box, description))
        except ImageError as error:
            results.append(failure(job.origin.path or job.key, error))
    whole_pictures = [picture for _, picture, box, _ in decoded if box is None]
    descriptions = iter(describer.describe(whole_pictures) if whole_pictures else [])
    return results + [
        Record(
            key=job.key,
            metadata=job.metadata,
            size=picture.size,
            origin=job.origin,
            description=box_description or next(descriptions),
            preview=job.preview or (encode_preview(picture) if previews and job.allow_preview else None),
            box=box,
            from_preview=job.source is None,
        )
        for job, picture, box, box_description in decoded
    ]


def _describe_box(
    describer: Describer, job: DescriptionJob, box: Box, size: tuple[int, int]
) -> tuple[Box, Description]:
    """Return a job's box in its image, which now has `size`, and the description of what is in the box."""
    if job.source is None:
        preview = read(job.preview or b"")
        return box, describer.describe_box(preview, _scale_box(box, size, displayed_size(preview)))
    same_aspect = math.isclose(job.size[0] * size[1], job.size[1] * size[0], rel_tol=_ASPECT_RATIO_TOLERANCE)
    if same_aspect and job.size not in (size, (0, 0)):
        box = _scale_box(box, job.size, size)  # The file was resized.
    try:
        box = check_box(box, size)
    except ValueError as error:
        raise ImageError(str(error)) from error
    return box, describer.describe_box(job.source, box)


def _scale_box(box: Box, old: tuple[int, int], new: tuple[int, int]) -> Box:
    """Scale a box from an `old` image size to a `new` one, rounding outward to at least two pixels a side."""
    x0, y0 = (max(min(start * n // o, n - 2), 0) for start, o, n in zip(box[:2], old, new, strict=True))
    x1, y1 = (-(-stop * n // o) for stop, o, n in zip(box[2:], old, new, strict=True))
    return x0, y0, min(max(x1, x0 + 2), new[0]), min(max(y1, y0 + 2), new[1])
