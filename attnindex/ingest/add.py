"""Adding images that the caller names."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from concurrent.futures import Executor
from typing import Any, TypeAlias

import numpy as np

from attnindex.errors import DamagedIndexError, ImageError
from attnindex.images import (
    Box,
    ImageInput,
    Source,
    absolute,
    check_box,
    decode,
    displayed_size,
    encode_preview,
    read,
)
from attnindex.ingest.describing import Job, origin_of, recipe_of
from attnindex.ingest.pipeline import count_workers, ingest
from attnindex.ingest.report import Counter, Progress, Report, failure
from attnindex.store import Put, Record, Store, check_key, pack_metadata
from attnindex.vision.describer import Describer
from attnindex.vision.grading import graded

Metadata: TypeAlias = Mapping[Any, Any] | None
Item: TypeAlias = (
    ImageInput
    | tuple[str | None, ImageInput]
    | tuple[str | None, ImageInput, Metadata]
    | tuple[str | None, ImageInput, Metadata, Iterable[float] | None]
)


def add_one(
    store: Store,
    describer: Describer,
    previews: bool,
    image: ImageInput,
    key: str | None,
    metadata: Metadata,
    box: Iterable[float] | None,
) -> str:
    """Describe and store one image, and return its key."""
    key, packed, source, box = _read(key, image, metadata, box)
    picture = decode(source, describer.side)
    description = describer.describe([picture])[0] if box is None else describer.describe_box(source, box)
    preview = encode_preview(picture) if previews else None
    record = Record(
        key, packed, picture.size, origin_of(source), description, preview, box, grade=graded(picture)
    )
    store.write(Put(recipe_of(describer), [record]))
    return key


def _read(
    key: str | None, image: ImageInput, metadata: Metadata = None, box: Iterable[float] | None = None
) -> tuple[str, bytes | None, Source, Box | None]:
    """Check the arguments; return the key or its default, the packed metadata, the content and the box."""
    key, packed = None if key is None else check_key(key), pack_metadata(metadata)
    source = read(image)
    checked = None if box is None else check_box(box, displayed_size(source))
    if key is None:
        key = source.path or source.digest.hex()
        if checked:  # So that the objects of one photo do not replace each other.
            key += "#" + ",".join(map(str, checked))
    return key, packed, source, checked


def add_many(
    store: Store,
    describer: Describer,
    previews: bool,
    images: Iterable[Item] | Mapping[str, ImageInput],
    workers: int | None,
    executor: Executor | None,
    progress: Progress | None,
) -> Report:
    one_array = isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] <= 4
    if one_array or isinstance(images, str | bytes | bytearray | os.PathLike) or hasattr(images, "read"):
        raise TypeError("add_many takes a collection of images; use add for one image, and sync for a folder")
    report = Report()
    counter = Counter(progress, len(images) if isinstance(images, Sized) else None)
    items = iter(images.items() if isinstance(images, Mapping) else images)
    jobs = _jobs(store, items, report, counter)
    ingest(
        store, jobs, describer, previews, report, counter, workers=count_workers(workers), executor=executor
    )
    return report


def _jobs(store: Store, items: Iterator[Any], report: Report, counter: Counter) -> Iterator[Job]:
    # Images are read here, not by the workers: the caller may reuse a buffer or close a file once the next
    # item is asked for, and a remote worker may not see these paths.
    queued = set()
    for position, item in enumerate(items):
        parts = item if isinstance(item, tuple) else (None, item)
        try:
            if len(parts) not in (2, 3, 4):
                raise TypeError("an item is an image, or a tuple (key, image[, metadata[, box]])")
            key, packed, source, box = _read(*parts)
        except (ImageError, TypeError, ValueError) as error:
            report.failed.append(failure(_name(parts, position), error))
        else:
            job = Job(key, packed, origin_of(source), source, box=box)
            if job.key in queued or not _is_stored(store, job):
                queued.add(job.key)
                yield job
                continue
            report.unchanged.append(job.key)
        counter.step()


def _name(parts: tuple[Any, ...], position: int) -> str:
    key, image = (*parts, None, None)[:2]
    if isinstance(image, str | os.PathLike):
        return absolute(image)
    return key if isinstance(key, str) else f"<item {position}>"


def _is_stored(store: Store, job: Job) -> bool:
    with store.reading() as snapshot:
        try:
            image_id = snapshot.find(job.key)
            # The whole record is read, so that adding a damaged image again mends it.
            entry = None if image_id is None else snapshot.record(image_id).entry()
        except DamagedIndexError:
            return False
    return (
        entry is not None
        and (entry.digest, entry.path, entry.box) == (job.origin.digest, job.origin.path, job.box)
        and not entry.from_preview
        and (job.metadata is None or job.metadata == pack_metadata(entry.metadata))
    )
