"""The work that is spread over workers: from an image's bytes to the record that is stored."""

from collections.abc import Sequence
from dataclasses import dataclass

from attnindex.errors import ImageError
from attnindex.images import Source, decode, decode_preview, encode_preview
from attnindex.ingest.report import Failure, failure
from attnindex.presets.preset import Preset
from attnindex.store import Origin, Recipe, Record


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


def describe_jobs(preset: Preset, previews: bool, jobs: Sequence[Job]) -> list[Record | Failure]:
    """Do for several images what `add_one` does before it writes. This runs in the workers."""
    results: list[Record | Failure] = []
    decoded = []
    for job in jobs:
        try:
            picture = (
                decode(job.source, preset.side)
                if job.source
                else decode_preview(job.preview or b"", job.size)
            )
        except ImageError as error:
            results.append(failure(job.origin.path or job.key, error))
        else:
            decoded.append((job, picture))
    descriptions = preset.describe([picture for _, picture in decoded]) if decoded else []
    for (job, picture), description in zip(decoded, descriptions, strict=True):
        preview = job.preview or (encode_preview(picture) if previews else None)
        results.append(Record(job.key, job.metadata, picture.size, job.origin, description, preview))
    return results
