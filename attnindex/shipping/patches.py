"""Patches: what leads from one export of a catalogue to the next. docs/format.md describes the file."""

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
from attnindex.ingest.pipeline import COMMIT_IMAGES
from attnindex.ingest.report import Counter, Progress, Report
from attnindex.shipping.merge import check_recipe, completed
from attnindex.store import Editions, Entry, Put, Record, Remove, Snapshot, Store, pack_metadata
from attnindex.store.files import resolved, scratch
from attnindex.store.lmdb.failures import translated
from attnindex.store.metadata import pack, unpack

_NAME = b"attnindex patch "
_STAMP = _NAME + b"1\n"
_CHECKSUM_BYTES, _LENGTH_BYTES = 32, 8


class Prior(NamedTuple):
    """What an image was before the patch, by which it is told from one that the device put under its key."""

    digest: bytes
    box: list[int] | None
    fields: list[Any]  # The names in its metadata.


class Patch(NamedTuple):
    """The editions that a patch leads from and to, and the images that it replaces or removes, by key.

    Its `id` is random. If a change is taken back and made again, that tells the new patch from the old one.
    """

    id: bytes
    base: bytes
    edition: bytes
    priors: dict[str, Prior]


def prior_of(entry: Entry) -> Prior:
    return Prior(entry.digest, None if entry.box is None else list(entry.box), list(entry.metadata))


def is_patch(path: str | os.PathLike[str]) -> bool:
    with suppress(OSError):
        if (file := Path(resolved(path))).is_file():
            with file.open("rb") as opened:
                return opened.read(len(_NAME)) == _NAME
    return False


def write_patch(draft: str, target: str, patch: Patch, images: Store) -> None:
    """Write a patch that carries the index `images`, with its new and changed ones."""
    with scratch(target) as copy, translated(target, OSError), _private(draft) as file:
        images.copy(copy, target)
        file.write(_STAMP + bytes(_CHECKSUM_BYTES))
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed, Path(copy).open("rb") as index:
            packed.write(len(head := pack(patch)).to_bytes(_LENGTH_BYTES) + head)
            shutil.copyfileobj(index, packed)
        checksum = _checksum(file)
        file.seek(len(_STAMP))
        file.write(checksum)


def _private(path: str) -> IO[bytes]:
    """Create a file that is its owner's alone, as an index is."""
    return open(path, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600))


def _checksum(file: Any) -> bytes:
    file.seek(len(_STAMP) + _CHECKSUM_BYTES)
    return hashlib.file_digest(file, "sha256").digest()


def _verify(path: str, file: IO[bytes]) -> None:
    """Raise unless a patch is whole. Leave the file at the start of its content."""
    stamp, checksum = file.read(len(_STAMP)), file.read(_CHECKSUM_BYTES)
    if stamp != _STAMP:
        raise StoreError(f"{path}: the patch is damaged, or it needs a later version of attnindex")
    if _checksum(file) != checksum:
        raise DamagedIndexError(f"{path}: the patch is damaged or cut short, so nothing was changed")
    file.seek(len(_STAMP) + _CHECKSUM_BYTES)


@contextmanager
def _unpacked(path: str, beside: str) -> Iterator[tuple[Patch, Store]]:
    with scratch(beside) as copy:
        with translated(beside, OSError), Path(path).open("rb") as file, _private(copy) as index:
            _verify(path, file)
            with gzip.GzipFile(fileobj=file) as packed:
                *names, priors = unpack(packed.read(int.from_bytes(packed.read(_LENGTH_BYTES))))
                shutil.copyfileobj(packed, index)
        with closing(Store(copy, readonly=True)) as images:
            yield Patch._make([*names, {key: Prior(*prior) for key, prior in priors.items()}]), images


def apply_patch(
    store: Store, path: str | os.PathLike[str], *, previews: bool, progress: Progress | None
) -> Report:
    """Apply all of a patch in one commit, or none of it. What the device has put under a key stays."""
    name, report = resolved(path), Report()
    with _unpacked(name, store.path) as (patch, images), store.transaction(), images.reading() as theirs:
        carried, recipe = theirs.all_keys(), theirs.header.recipe
        removed = sorted(set(patch.priors).difference(carried))
        with store.reading() as ours:
            check_recipe(name, recipe, ours)
            editions = _editions_after(patch, ours.editions(), name, store.path)
            if editions is None:
                return Report(unchanged=carried + removed)
            report.unchanged.extend(key for key in removed if _is_own(ours, key, patch.priors[key]))
        counter = Counter(progress, len(carried))
        report.removed.extend(store.write(Remove(sorted(set(removed).difference(report.unchanged)))))
        for start in range(0, len(carried), COMMIT_IMAGES):
            batch, records = carried[start : start + COMMIT_IMAGES], []
            with store.reading() as ours:
                for key in batch:
                    record, prior = theirs.record(theirs.id_of(key), preview=previews), patch.priors.get(key)
                    if _is_own(ours, key, prior, prior_of(record.entry())):
                        report.unchanged.append(key)
                    else:
                        records.append(_with_own_fields(completed(record, ours), ours, prior))
            report.added.extend(store.write(Put(recipe, records)))
            for _ in batch:
                counter.step()
        store.write(editions)
    return report


def _editions_after(patch: Patch, editions: Editions, name: str, index: str) -> Editions | None:
    """Return an index's editions after the patch, or None if it has been applied. Raise if it cannot be."""
    current, applied = editions
    if patch.id in applied or patch.edition in current:
        return None
    if patch.base in current:
        others = [edition for edition in current if edition != patch.base]
        return Editions([*others, patch.edition], [*applied, patch.id])
    raise StoreError(
        f"{name}: the patch does not follow the export that {index} holds, so nothing was changed; "
        "it is for another catalogue, or out of order"
    )


def _lookup(ours: Snapshot, key: str) -> Entry | None:
    """Return the entry under a key. A damaged one counts as none, so that a patch mends or removes it."""
    with suppress(DamagedIndexError):
        return ours.lookup(key)
    return None


def _is_own(ours: Snapshot, key: str, *shipped: Prior | None) -> bool:
    """Tell whether the device has an image of its own under a key, and not one of those `shipped`."""
    entry = _lookup(ours, key)
    return entry is not None and not any(prior and prior[:2] == prior_of(entry)[:2] for prior in shipped)


def _with_own_fields(record: Record, ours: Snapshot, prior: Prior | None) -> Record:
    """Give a record the fields of metadata that the device added to the image that it replaces."""
    entry, shipped = _lookup(ours, record.key), prior.fields if prior else []
    stored, metadata = entry.metadata if entry else {}, record.entry().metadata
    own = {name: value for name, value in stored.items() if name not in shipped and name not in metadata}
    return replace(record, metadata=pack_metadata(metadata | own))
