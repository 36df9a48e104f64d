"""What an index remembers of the exports that it has received. docs/format.md describes the record.

A *catalogue* is a series of exports, and a *release* is one of them, whole or as a patch. The *device* is the
index that receives them. It keeps a hash of each picture and field as it was shipped, and so can tell the
catalogue's changes from its own. Hashes are kept, and not values, so that what it removes is erased.
"""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from attnindex.errors import DamagedIndexError
from attnindex.store import Entry, SetMeta, Snapshot, Store
from attnindex.store.metadata import pack, unpack
from attnindex.store.tables import Meta, Table, id_key, maps_key

ID_BYTES = 16  # The length of a catalogue's id, an edition, and the hash of a key, a picture or a filter.
_FIELD_HASH_BYTES = 8  # A field's hash is compared only with those of the same image.
UNORDERED = 0  # The order of an export of format 3 or a patch of version 1, which recorded none.


def hash_of(value: object, length: int = ID_BYTES) -> bytes:
    return hashlib.sha256(pack(value)).digest()[:length]


def field_hash(name_or_value: object) -> bytes:
    return hash_of(name_or_value, _FIELD_HASH_BYTES)


def field_hashes(metadata: Mapping[Any, Any]) -> dict[bytes, bytes]:
    return {field_hash(name): field_hash(value) for name, value in metadata.items()}


def picture_hash(digest: bytes, box: Iterable[int] | None) -> bytes:
    return hash_of([digest, box])


class Shipped(NamedTuple):
    """The hashes of an image as a catalogue has it. It is `shadowed` if the device had its key first."""

    picture: bytes
    fields: dict[bytes, bytes]
    shadowed: bool = False

    @classmethod
    def of(cls, entry: Entry) -> "Shipped":
        return cls(picture_hash(entry.digest, entry.box), field_hashes(entry.metadata))


Manifest = dict[bytes, Shipped]  # A catalogue's images, by the hashes of their keys.


def manifest_of(entries: Iterable[Entry]) -> Manifest:
    return {hash_of(entry.key): Shipped.of(entry) for entry in entries}


def decode_manifest(unpacked: Mapping[bytes, list[Any]]) -> Manifest:
    return {key: Shipped(*image) for key, image in unpacked.items()}


def edition_of(manifest: Manifest) -> bytes:
    """Hash a catalogue's keys, pictures and fields. Previews and descriptions follow from those."""
    return hash_of(sorted((key, each.picture, sorted(each.fields.items())) for key, each in manifest.items()))


class Release(NamedTuple):
    """One export of a catalogue.

    Attributes
    ----------
    catalogue
        The catalogue's random id.
    order
        The time of the export in nanoseconds, raised if need be above that of the release before it.
    edition
        The hash of its content, by which a patch names the release that it follows.
    filter
        The hash of its `where`, or None if it has none.
    """

    catalogue: bytes
    order: int
    edition: bytes
    filter: bytes | None = None


@dataclass(eq=False)
class Catalogue:
    """The latest release of a catalogue that an index holds.

    Attributes
    ----------
    images
        What it shipped, but for the keys that another catalogue has shipped since.
    former_ids
        The ids under which earlier releases came, so that those are still known to be outdated.
    is_complete
        False if `images` is not known in full: format 3 did not record it.
    """

    release: Release
    images: Manifest
    former_ids: list[bytes]
    is_complete: bool = True

    def has_id(self, catalogue: bytes) -> bool:
        return catalogue == self.release.catalogue or catalogue in self.former_ids

    def advance(self, release: Release, catalogues: list["Catalogue"]) -> None:
        """Go on to a release. Any of `catalogues` that is at its content is this one under another id."""
        ids, order = {*self.former_ids, self.release.catalogue}, release.order
        for twin in [each for each in catalogues if each is not self and each.images]:
            if (twin.release.edition, twin.release.filter) == (release.edition, release.filter):
                ids, order = ids | {*twin.former_ids, twin.release.catalogue}, max(order, twin.release.order)
                self.images |= twin.images
                catalogues.remove(twin)
        self.release, self.former_ids = release._replace(order=order), sorted(ids - {release.catalogue})


def read_catalogues(snapshot: Snapshot) -> list[Catalogue]:
    """Return the catalogues that an index holds. Raise if that record is damaged."""
    if (payload := snapshot.meta(Meta.CATALOGUES)) is None:
        return _format_3_catalogues(snapshot)
    return [
        Catalogue(Release(*release), decode_manifest(images), former_ids, is_complete)
        for release, images, former_ids, is_complete in unpack(payload)
    ]


def intact_catalogues(snapshot: Snapshot) -> list[Catalogue]:
    """As `read_catalogues`, but a damaged record counts as empty, so that a whole export can replace it."""
    with suppress(DamagedIndexError):
        return read_catalogues(snapshot)
    return []


def write_catalogues(store: Store, catalogues: list[Catalogue]) -> None:
    rows = [[each.release, each.images, each.former_ids, each.is_complete] for each in catalogues]
    store.write(SetMeta({Meta.CATALOGUES: pack(rows), Meta.EDITIONS: None}))


def exported_catalogue(snapshot: Snapshot) -> Catalogue | None:
    """Return the catalogue of an index that is an export: it holds one release, and nothing else."""
    sized = [each for each in read_catalogues(snapshot) if len(each.images) == snapshot.count]
    manifest = manifest_of(map(snapshot.entry, snapshot.ids().tolist())) if sized else {}
    return next((each for each in sized if each.is_complete and each.images == manifest), None)


def _format_3_catalogues(snapshot: Snapshot) -> list[Catalogue]:
    """Convert the record `editions`. Only an index that still equals an edition shows what that shipped."""
    if (payload := snapshot.meta(Meta.EDITIONS)) is None:
        return []
    editions, present, catalogues = unpack(payload), None, []
    with suppress(DamagedIndexError):
        present = _format_3_edition(snapshot)
    for edition in editions["current"]:
        images = manifest_of(entry for _, entry in snapshot.entries()) if edition == present else {}
        release = Release(catalogue=edition, order=UNORDERED, edition=edition)
        catalogues.append(Catalogue(release, images, editions["applied"], is_complete=edition == present))
    return catalogues


def _format_3_edition(snapshot: Snapshot) -> bytes:
    def fingerprint(image_id: int) -> bytes:
        key = id_key(image_id)
        places = [(Table.ENTRIES, key), (Table.REGIONS, key), (Table.ENTRIES, maps_key(image_id))]
        places += [(table, key) for table in (Table.KEYPOINTS, Table.DETAILS, Table.PREVIEWS)]
        return hash_of([snapshot.tables.find(*place) for place in places])

    return hashlib.sha256(b"".join(sorted(map(fingerprint, snapshot.stored_ids())))).digest()[:ID_BYTES]
