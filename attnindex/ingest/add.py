"""Adding the images that the caller passes: `Index.add` and `Index.add_many`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sized
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from attnindex.errors import DamagedIndexError, ImageError
from attnindex.images import (
    Box,
    ImageInput,
    Source,
    absolute_path,
    check_box,
    decode,
    displayed_size,
    encode_preview,
    read,
)
from attnindex.ingest.describing import DescriptionJob, origin_of, recipe_of
from attnindex.ingest.disks import DiskProbe
from attnindex.ingest.pipeline import count_workers, ingest
from attnindex.ingest.report import Failure, Progress, ProgressCounter, Report, failure
from attnindex.ingest.spelling import listed_path
from attnindex.store import Put, Record, Store, check_key, pack_metadata
from attnindex.vision.describer import Describer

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
    key, packed, source, box = _read_item(key, image, metadata, box)
    picture = decode(source, describer.side)
    description = describer.describe([picture])[0] if box is None else describer.describe_box(source, box)
    record = Record(
        key=key,
        metadata=packed,
        size=picture.size,
        origin=origin_of(source),
        description=description,
        preview=encode_preview(picture, box) if previews else None,
        box=box,
    )
    store.write(Put(recipe_of(describer), [record]))
    return key


def _read_item(
    key: str | None, image: ImageInput, metadata: Metadata = None, box: Iterable[float] | None = None
) -> tuple[str, bytes | None, Source, Box | None]:
    """Check the arguments. Return the key or its default, the packed metadata, the content and the box."""
    key = None if key is None else check_key(key)
    packed = pack_metadata(metadata)
    source = read(image)
    if source.path and (listed := listed_path(source.path)) != source.path:
        source = replace(source, path=listed)
    pixel_box = None if box is None else check_box(box, displayed_size(source))
    if key is None:
        key = source.path or source.digest.hex()
        if pixel_box:  # The box is part of the key, so that one photo's objects do not replace each other.
            key += "#" + ",".join(map(str, pixel_box))
    return key, packed, source, pixel_box


def add_many(
    store: Store,
    describer: Describer,
    previews: bool,
    images: Iterable[Item] | Mapping[str, ImageInput],
    workers: int | None,
    executor: Executor | None,
    progress: Progress | None,
) -> Report:
    """Describe and store many images, skipping those that are already stored as they are."""
    one_array = isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] <= 4
    if one_array or isinstance(images, str | bytes | bytearray | os.PathLike) or hasattr(images, "read"):
        raise TypeError("add_many takes a collection of images; use add for one image, and sync for a folder")
    report = Report()
    counter = ProgressCounter(progress, len(images) if isinstance(images, Sized) else None)
    jobs = _jobs(store, iter(images.items() if isinstance(images, Mapping) else images), report, counter)
    ingest(
        store, jobs, describer, previews, report, counter, workers=count_workers(workers), executor=executor
    )
    return report


def _jobs(
    store: Store, items: Iterator[Any], report: Report, counter: ProgressCounter
) -> Iterator[DescriptionJob]:
    """Yield a job for each item that must be described, and report the others as failed or unchanged.

    Images are read here and not by the workers. The caller may reuse a buffer or close a file as soon as the
    next item is requested, and a remote worker may not see these paths.
    """
    seen: dict[str, int] = {}  # This has a hash of the first item under each key.
    disks = DiskProbe()
    for position, item in enumerate(items):
        parts = item if isinstance(item, tuple) else (None, item)
        try:
            if len(parts) not in (2, 3, 4):
                raise TypeError("an item is an image, or a tuple (key, image[, metadata[, box]])")
            key, packed, source, box = _read_item(*parts)
        except (ImageError, TypeError, ValueError) as error:
            report.failed.append(failure(_item_name(parts, position), error))
        else:
            job = DescriptionJob(
                key=key, metadata=packed, origin=origin_of(source, disks), source=source, box=box
            )
            is_first, content = key not in seen, hash((source.digest, box, packed))
            if seen.setdefault(key, content) != content:
                reason = f"an earlier item has the key {key!r}, and is kept; give each image a key of its own"
                report.failed.append(Failure(_item_name(parts, position), reason))
            elif is_first and not _is_stored(store, job):
                yield job
                continue
            else:
                report.unchanged.append(key)
        counter.step()


def _item_name(parts: tuple[Any, ...], position: int) -> str:
    """Name a failed item by its path, or else its key, or else its position."""
    key, image = (*parts, None, None)[:2]
    if isinstance(image, str | os.PathLike):
        return absolute_path(image)
    return key if isinstance(key, str) else f"<item {position}>"


def _is_stored(store: Store, job: DescriptionJob) -> bool:
    """Tell whether running the job would change nothing."""
    with store.reading() as snapshot:
        try:
            image_id = snapshot.find(job.key)
            # The whole record is read and so verified, which lets adding a damaged image again repair it.
            entry = None if image_id is None else snapshot.record(image_id).entry()
        except DamagedIndexError:
            return False
    return (
        entry is not None
        and (entry.digest, entry.path, entry.box) == (job.origin.digest, job.origin.path, job.box)
        and not entry.from_preview
        and (job.metadata is None or job.metadata == pack_metadata(entry.metadata))
    )
