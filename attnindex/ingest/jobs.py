"""The work that is spread over workers: from an image's bytes to the record that is stored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from attnindex.errors import ImageError
from attnindex.images import Picture, Source, decode, decode_preview, encode_preview
from attnindex.ingest.report import Failure, failure
from attnindex.store import Origin, Recipe, Record

if TYPE_CHECKING:
    from attnindex.presets import Preset


@dataclass(frozen=True)
class Job:
    """One image to describe. Its key and packed metadata travel with it, so they cannot go astray.

    A rebuild passes on the stored `preview` and `size`; the preview stands in for a missing `source`.
    """

    key: str
    metadata: bytes | None
    origin: Origin
    source: Source | None
    preview: bytes | None = None
    size: tuple[int, int] = (0, 0)


def recipe_of(preset: Preset) -> Recipe:
    return Recipe(preset.name, preset.revision, preset.model)


def origin_of(source: Source) -> Origin:
    return Origin(source.path, source.nbytes, source.mtime_ns, source.digest)


@dataclass(frozen=True)
class Describer:
    """A picklable function from jobs to records."""

    preset: Preset
    previews: bool

    def __call__(self, jobs: Sequence[Job]) -> list[Record | Failure]:
        failures: list[Record | Failure] = []
        decoded = []
        for job in jobs:
            try:
                decoded.append((job, self.decode(job)))
            except ImageError as error:
                failures.append(failure(job.origin.path or job.key, error))
        return failures + list(self.describe(decoded)) if decoded else failures

    def decode(self, job: Job) -> Picture:
        if job.source is not None:
            return decode(job.source, self.preset.side)
        assert job.preview is not None
        return decode_preview(job.preview, job.size)

    def describe(self, decoded: Sequence[tuple[Job, Picture]]) -> list[Record]:
        descriptions = self.preset.describe([picture for _, picture in decoded])
        records = []
        for (job, picture), description in zip(decoded, descriptions, strict=True):
            preview = job.preview or (encode_preview(picture) if self.previews else None)
            records.append(Record(job.key, job.metadata, picture.size, job.origin, description, preview))
        return records
