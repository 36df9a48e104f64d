"""Patches: the changes from one export of a catalogue to the next. docs/format.md describes the file.

The *device* is whoever applies a patch. Images and metadata that it added itself are *local*, and are kept.
"""

import gzip
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from attnindex.errors import DamagedIndexError, StoreError
from attnindex.ingest.pipeline import commit_batches
from attnindex.ingest.report import Progress, ProgressCounter, Report
from attnindex.shipping.merge import check_recipe, keep_better_parts
from attnindex.store import Editions, Entry, Put, Record, Remove, Snapshot, Store, pack_metadata
from attnindex.store.files import canonical_path, scratch_file
from attnindex.store.lmdb.failures import translate_errors
from attnindex.store.metadata import pack, unpack

_MAGIC = b"attnindex patch "  # Patches of every version start with this.
_VERSION_LINE = _MAGIC + b"1\n"
_CHECKSUM_BYTES = 32  # A SHA-256 of the rest of the file follows the version line.
_LENGTH_BYTES = 8  # The compressed content starts with the length of the packed `Patch`.


class PriorImage(NamedTuple):
    """An image as it was before the patch. This tells it from a local image under the same key."""

    digest: bytes
    box: list[int] | None
    fields: list[Any]  # These are the names of its metadata fields.


class Patch(NamedTuple):
    """The editions that a patch leads from and to, and the images that it replaces or removes, by key.

    The `id` is random, so that a change that is reverted and then made again gives a different patch.
    """

    id: bytes
    base: bytes
    edition: bytes
    priors: dict[str, PriorImage]


def prior_image(entry: Entry) -> PriorImage:
    return PriorImage(entry.digest, None if entry.box is None else list(entry.box), list(entry.metadata))


def is_patch(path: str | os.PathLike[str]) -> bool:
    with suppress(OSError):
        if (file := Path(canonical_path(path))).is_file():
            with file.open("rb") as opened:
                return opened.read(len(_MAGIC)) == _MAGIC
    return False


def write_patch(draft: str, target: str, patch: Patch, images: Store) -> None:
    """Write a patch to `draft`. It carries the index `images`, which holds the new and changed images."""
    with scratch_file(target) as copy, translate_errors(target, OSError), _create_private(draft) as file:
        images.copy(copy, target)
        file.write(_VERSION_LINE + bytes(_CHECKSUM_BYTES))
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed, Path(copy).open("rb") as index:
            packed.write(len(head := pack(patch)).to_bytes(_LENGTH_BYTES) + head)
            shutil.copyfileobj(index, packed)
        checksum = _checksum(file)
        file.seek(len(_VERSION_LINE))
        file.write(checksum)


def _create_private(path: str) -> IO[bytes]:
    """Create a file that only its owner can read or write, like an index."""
    return open(path, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600))


def _checksum(file: Any) -> bytes:
    file.seek(len(_VERSION_LINE) + _CHECKSUM_BYTES)
    return hashlib.file_digest(file, "sha256").digest()


def _verify(path: str, file: IO[bytes]) -> None:
    """Raise unless a patch is intact. Leave the file positioned at the start of its content."""
    version_line, checksum = file.read(len(_VERSION_LINE)), file.read(_CHECKSUM_BYTES)
    if version_line != _VERSION_LINE:
        raise StoreError(f"{path}: the patch is damaged, or it needs a later version of attnindex")
    if _checksum(file) != checksum:
        raise DamagedIndexError(f"{path}: the patch is damaged or cut short, so nothing was changed")
    file.seek(len(_VERSION_LINE) + _CHECKSUM_BYTES)


@contextmanager
def _unpacked(path: str, beside: str) -> Iterator[tuple[Patch, Store]]:
    """Yield a verified patch, and its index of images, unpacked to a temporary file next to `beside`."""
    with scratch_file(beside) as copy:
        with translate_errors(beside, OSError), Path(path).open("rb") as file, _create_private(copy) as index:
            _verify(path, file)
            with gzip.GzipFile(fileobj=file) as packed:
                patch = Patch._make(unpack(packed.read(int.from_bytes(packed.read(_LENGTH_BYTES)))))
                shutil.copyfileobj(packed, index)
        with closing(Store(copy, readonly=True)) as images:
            yield patch._replace(priors={key: PriorImage._make(p) for key, p in patch.priors.items()}), images


def apply_patch(
    store: Store, path: str | os.PathLike[str], *, previews: bool, progress: Progress | None
) -> Report:
    """Apply all of a patch in one commit, or none of it. Local images stay, and count as unchanged."""
    name, report = canonical_path(path), Report()
    with _unpacked(name, store.path) as (patch, images), store.transaction(), images.reading() as theirs:
        carried, recipe = theirs.all_keys(), theirs.header.recipe
        removed = sorted(set(patch.priors).difference(carried))
        with store.reading() as ours:
            check_recipe(name, recipe, ours)
            editions = _editions_after(patch, ours.editions(), name, store.path)
            if editions is None:
                return Report(unchanged=carried + removed)
            report.unchanged.extend(key for key in removed if _is_local(ours, key, patch.priors[key]))
        counter = ProgressCounter(progress, len(carried))
        report.removed.extend(store.write(Remove(sorted(set(removed).difference(report.unchanged)))))
        for batch in commit_batches(carried):
            records = []
            with store.reading() as ours:
                for key in batch:
                    record, prior = theirs.record(theirs.id_of(key), preview=previews), patch.priors.get(key)
                    if _is_local(ours, key, prior, prior_image(record.entry())):
                        report.unchanged.append(key)
                    else:
                        records.append(_with_local_fields(keep_better_parts(record, ours), ours, prior))
            report.added.extend(store.write(Put(recipe, records)))
            counter.step(len(batch))
        store.write(editions)
    return report


def _editions_after(patch: Patch, editions: Editions, name: str, index: str) -> Editions | None:
    """Return the editions after the patch, or None if it was applied before. Raise if it does not fit."""
    if patch.id in editions.applied or patch.edition in editions.current:
        return None
    if patch.base in editions.current:
        others = [edition for edition in editions.current if edition != patch.base]
        return Editions(current=[*others, patch.edition], applied=[*editions.applied, patch.id])
    raise StoreError(
        f"{name}: the patch does not follow the export that {index} holds, so nothing was changed; "
        "it is for another catalogue, or out of order"
    )


def _lookup(ours: Snapshot, key: str) -> Entry | None:
    """Return the entry under a key. A damaged one counts as none, so that a patch replaces or removes it."""
    with suppress(DamagedIndexError):
        return ours.lookup(key)
    return None


def _is_local(ours: Snapshot, key: str, *shipped: PriorImage | None) -> bool:
    """Tell whether the image under a key is local: none of those `shipped` has its digest and box."""
    entry = _lookup(ours, key)
    return entry is not None and not any(prior and prior[:2] == prior_image(entry)[:2] for prior in shipped)


def _with_local_fields(record: Record, ours: Snapshot, prior: PriorImage | None) -> Record:
    """Give a record the metadata fields that the device added to the image that the record replaces."""
    stored = entry.metadata if (entry := _lookup(ours, record.key)) else {}
    shipped = prior.fields if prior else []
    metadata = record.entry().metadata
    local = {name: value for name, value in stored.items() if name not in shipped and name not in metadata}
    return replace(record, metadata=pack_metadata(metadata | local))
