"""Patches: the changes from one export of a catalogue to the next. docs/format.md describes the file."""

import gzip
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from attnindex.errors import DamagedIndexError, StoreError
from attnindex.ingest.report import Progress, Report
from attnindex.shipping.catalogues import (
    UNORDERED,
    Catalogue,
    Manifest,
    Release,
    Shipped,
    decode_manifest,
    field_hash,
    hash_of,
    intact_catalogues,
    picture_hash,
    write_catalogues,
)
from attnindex.shipping.merge import check_recipe
from attnindex.shipping.updating import DeviceUpdate, FieldChanges
from attnindex.store import Snapshot, Store
from attnindex.store.files import canonical_path, scratch_file
from attnindex.store.lmdb.failures import translate_errors
from attnindex.store.metadata import pack, unpack

_MAGIC = b"attnindex patch "  # Patches of every version start with this.
_VERSION_LINE = _MAGIC + b"2\n"
_VERSION_1_LINE = _MAGIC + b"1\n"
_CHECKSUM_BYTES = 32  # A SHA-256 of the rest of the file follows the version line.
_LENGTH_BYTES = 8  # The compressed content starts with the length of the packed `Patch`.


class Patch(NamedTuple):
    """What a patch holds besides its index of new pictures.

    Attributes
    ----------
    release, bases
        The release that it leads to, and the editions by which a device may know the one that it follows.
    removed, fields
        The keys that the catalogue no longer has, and the changes to images whose pictures are as before.
    base_images
        What the release that it follows shipped, if that is of format 3 and so did not record it.
    """

    release: Release
    bases: list[bytes]
    removed: list[str]
    fields: dict[str, FieldChanges]
    base_images: Manifest


def _decode(head: bytes) -> Patch:
    release, bases, removed, fields, base_images = unpack(head)
    changes = {key: FieldChanges(*each) for key, each in fields.items()}
    return Patch(Release(*release), bases, removed, changes, decode_manifest(base_images))


def _decode_version_1(head: bytes, images: Snapshot) -> Patch:
    """Convert a patch that names the earlier fields of the images that it changes, but not their values."""
    patch_id, base, edition, priors = unpack(head)
    return Patch(
        release=Release(catalogue=patch_id, order=UNORDERED, edition=edition),
        bases=[base],
        removed=[key for key in priors if images.find(key) is None],
        fields={},
        base_images={
            hash_of(key): Shipped(picture_hash(digest, box), dict.fromkeys(map(field_hash, names), b""))
            for key, (digest, box, names) in priors.items()
        },
    )


def is_patch(path: str | os.PathLike[str]) -> bool:
    with suppress(OSError):
        if (file := Path(canonical_path(path))).is_file():
            with file.open("rb") as opened:
                return opened.read(len(_MAGIC)) == _MAGIC
    return False


def write_patch(draft: str, target: str, patch: Patch, images: Store) -> None:
    """Write a patch to `draft`. It carries the index `images`, which holds the new and changed pictures."""
    with scratch_file(target) as copy, translate_errors(target, OSError), _create_private(draft) as file:
        images.copy(copy, target)
        file.write(_VERSION_LINE + bytes(_CHECKSUM_BYTES))
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed, Path(copy).open("rb") as index:
            packed.write(len(head := pack(patch)).to_bytes(_LENGTH_BYTES) + head)
            shutil.copyfileobj(index, packed)
        checksum = _checksum(file, _VERSION_LINE)
        file.seek(len(_VERSION_LINE))
        file.write(checksum)


def _create_private(path: str) -> IO[bytes]:
    """Create a file that only its owner can read or write, like an index."""
    return open(path, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600))


def _checksum(file: Any, version_line: bytes) -> bytes:
    """Hash a patch's version line, which version 1 left out, and its content."""
    file.seek(len(_VERSION_LINE) + _CHECKSUM_BYTES)
    start = hashlib.sha256(b"" if version_line == _VERSION_1_LINE else version_line)
    return hashlib.file_digest(file, lambda: start).digest()


def _verify(path: str, file: IO[bytes]) -> bytes:
    """Return an intact patch's version line, and leave the file at the start of its content. Or raise."""
    version_line, checksum = file.read(len(_VERSION_LINE)), file.read(_CHECKSUM_BYTES)
    if version_line not in (_VERSION_LINE, _VERSION_1_LINE):
        raise StoreError(f"{path}: the patch is damaged, or it needs a later version of attnindex")
    if _checksum(file, version_line) != checksum:
        raise DamagedIndexError(f"{path}: the patch is damaged or cut short, so nothing was changed")
    file.seek(len(_VERSION_LINE) + _CHECKSUM_BYTES)
    return version_line


@contextmanager
def _unpacked(path: str, beside: str) -> Iterator[tuple[Patch, Snapshot]]:
    """Yield a verified patch, and its index of images, unpacked to a temporary file next to `beside`."""
    with scratch_file(beside) as copy:
        with translate_errors(beside, OSError), Path(path).open("rb") as file, _create_private(copy) as index:
            version_line = _verify(path, file)
            with gzip.GzipFile(fileobj=file) as packed:
                head = packed.read(int.from_bytes(packed.read(_LENGTH_BYTES)))
                shutil.copyfileobj(packed, index)
        with closing(Store(copy, readonly=True)) as store, store.reading() as images:
            yield _decode(head) if version_line == _VERSION_LINE else _decode_version_1(head, images), images


def apply_patch(
    store: Store, path: str | os.PathLike[str], *, previews: bool, progress: Progress | None
) -> Report:
    """Apply all of a patch in one commit, or none of it. One that is outdated does nothing."""
    name = canonical_path(path)
    with _unpacked(name, store.path) as (patch, theirs), store.transaction():
        with store.reading() as ours:
            check_recipe(name, theirs.header.recipe, ours)
            catalogues = intact_catalogues(ours)
        release, report = patch.release, Report(unchanged=[*theirs.all_keys(), *patch.fields, *patch.removed])
        if any(each.has_id(release.catalogue) and each.release.order >= release.order for each in catalogues):
            return report
        held = _holding(catalogues, patch.bases, release) or _holding(catalogues, [release.edition], release)
        if held is None:
            raise StoreError(
                f"{name}: the patch does not follow the export that {store.path} holds, so nothing was "
                "changed; it is for another catalogue, or out of order"
            )
        if held.release.order > release.order:
            return report
        follows = held.release.edition in patch.bases
        held.advance(release, catalogues)
        if follows:  # Otherwise the device has this content already, by another way.
            _complete(held, patch, catalogues)
            update = DeviceUpdate(store, catalogues, held)
            update.remove(list(map(hash_of, patch.removed)))
            update.change_fields(patch.fields)
            update.receive(theirs, previews=previews, progress=progress)
            report = update.report
        write_catalogues(store, catalogues)
    return report


def _holding(catalogues: list[Catalogue], editions: list[bytes], release: Release) -> Catalogue | None:
    """Return a catalogue that is at one of these editions, preferably the one that `release` belongs to."""
    found = [each for each in catalogues if each.release.edition in editions]
    return max(found, key=lambda each: each.has_id(release.catalogue), default=None)


def _complete(held: Catalogue, patch: Patch, catalogues: list[Catalogue]) -> None:
    """Fill in what a device that comes from format 3 does not know of the images that were shipped to it."""
    if not held.is_complete:
        for key_hash, shipped in patch.base_images.items():
            if not any(key_hash in each.images for each in catalogues):
                held.images[key_hash] = shipped
        held.is_complete = patch.release.order != UNORDERED and bool(patch.base_images)
