"""The work that is spread over workers: from an image's bytes to the record that is stored."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from attnindex.errors import ImageError
from attnindex.images import (
    Box,
    Grade,
    Picture,
    Source,
    check_box,
    decode,
    decode_preview,
    displayed_size,
    encode_preview,
    read,
)
from attnindex.ingest.disks import Disks
from attnindex.ingest.report import Failure, failure
from attnindex.store import Entry, Origin, Recipe, Record, pack_metadata
from attnindex.vision.describer import Describer
from attnindex.vision.description import Description
from attnindex.vision.grading import graded

_SAME_SHAPE = 0.01  # Resizing changes the ratio of a picture's sides by less than this.


@dataclass(frozen=True)
class Job:
    """One image to describe. Its key and packed metadata travel with it, so they cannot go astray.

    An image that is described again has its stored `size`, to which its `box` refers. A rebuild also
    passes on the stored `preview` and `grade`, which stand in for a missing `source`. An image that was
    stored without a preview has `may_preview` false, and gets none.
    """

    key: str
    metadata: bytes | None
    origin: Origin
    source: Source | None
    preview: bytes | None = None
    size: tuple[int, int] = (0, 0)
    box: Box | None = None
    grade: Grade | None = None
    may_preview: bool = True


def job_for(entry: Entry, source: Source | None, preview: bytes | None) -> Job:
    """Return the job that describes a stored image again."""
    image = entry.origin, source, preview, entry.size, entry.box, entry.grade
    return Job(entry.key, pack_metadata(entry.metadata), *image, may_preview=entry.has_preview)


def recipe_of(describer: Describer) -> Recipe:
    return Recipe(describer.name, describer.revision, describer.model)


def origin_of(source: Source, disks: Disks | None = None) -> Origin:
    """Return the origin of an image that was just read. A file that has changed since gets no stamp."""
    stamp = None
    if source.path is not None:
        with suppress(OSError):
            status = Path(source.path).stat()
            if (status.st_size, status.st_mtime_ns) == (source.nbytes, source.mtime_ns):
                stamp = (disks or Disks()).stamp(source.path, status)
    return Origin(source.path, source.nbytes, source.mtime_ns, source.digest, stamp)


def describe_jobs(describer: Describer, previews: bool, jobs: Sequence[Job]) -> list[Record | Failure]:
    """Do for several images what `add_one` does before it writes. This runs in the workers."""
    results: list[Record | Failure] = []
    decoded: list[tuple[Job, Picture, Box | None, Description | None]] = []
    for job in jobs:
        try:
            if job.source:
                picture = decode(job.source, describer.side)
            else:
                picture = decode_preview(job.preview or b"", job.size)
            box, description = (
                _describe_box(describer, job, job.box, picture.size) if job.box else (None, None)
            )
        except ImageError as error:
            results.append(failure(job.origin.path or job.key, error))
        else:
            decoded.append((job, picture, box, description))
    whole = [picture for _, picture, box, _ in decoded if box is None]
    descriptions = iter(describer.describe(whole) if whole else [])
    for job, picture, box, description in decoded:
        preview = job.preview or (encode_preview(picture) if previews and job.may_preview else None)
        image = picture.size, job.origin, description or next(descriptions), preview
        grade = graded(picture) if job.source else job.grade
        results.append(Record(job.key, job.metadata, *image, box, job.source is None, grade))
    return results


def _describe_box(describer: Describer, job: Job, box: Box, size: tuple[int, int]) -> tuple[Box, Description]:
    """Return a job's box in its image, which now has `size`, and the description of what is in it."""
    if job.source is None:
        preview = read(job.preview or b"")
        return box, describer.describe_box(preview, _scaled(box, size, displayed_size(preview)))
    same_shape = math.isclose(job.size[0] * size[1], job.size[1] * size[0], rel_tol=_SAME_SHAPE)
    if same_shape and job.size not in (size, (0, 0)):
        box = _scaled(box, job.size, size)  # The file was resized.
    try:
        box = check_box(box, size)
    except ValueError as error:
        raise ImageError(str(error)) from error
    return box, describer.describe_box(job.source, box)


def _scaled(box: Box, old: tuple[int, int], new: tuple[int, int]) -> Box:
    """Return the pixels that a box touches when its image is resized, if possible at least two a side."""
    x0, y0 = (max(min(start * n // o, n - 2), 0) for start, o, n in zip(box[:2], old, new, strict=True))
    x1, y1 = (-(-stop * n // o) for stop, o, n in zip(box[2:], old, new, strict=True))
    return x0, y0, min(max(x1, x0 + 2), new[0]), min(max(y1, y0 + 2), new[1])
