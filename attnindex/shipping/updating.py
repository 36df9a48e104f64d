"""Bringing a device to a catalogue's next release: a three-way merge of each picture and each field.

A whole export and a patch both end here. What the catalogue has changed since its last release is changed on
the device, and all else stays as the device has it. The device's own pictures are never replaced or removed.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from attnindex.errors import DamagedIndexError
from attnindex.ingest.pipeline import commit_batches
from attnindex.ingest.report import Failure, Progress, ProgressCounter, Report
from attnindex.shipping.catalogues import Catalogue, Shipped, field_hash, field_hashes, hash_of, picture_hash
from attnindex.shipping.parts import has_same_parts, keep_better_parts
from attnindex.store import Entry, Put, Record, Remove, Snapshot, Store, Update, pack_metadata
from attnindex.store.metadata import pack

_UNKNOWN_OWNER = (
    "the image that is here stays, as it may be this index's own; "
    "to take the catalogue's, remove it and merge the export again"
)


class FieldChanges(NamedTuple):
    """The fields of an image that have new `values`, and the hashes of the names that it no longer has."""

    values: dict[Any, Any]
    dropped: list[bytes]

    @classmethod
    def between(cls, old: Mapping[bytes, bytes], new: Mapping[Any, Any]) -> "FieldChanges":
        """Compare the hashes of an image's `old` fields with its `new` metadata."""
        values = {
            name: value for name, value in new.items() if old.get(field_hash(name)) != field_hash(value)
        }
        return cls(values, sorted(old.keys() - map(field_hash, new)))

    def applied_to(self, metadata: Mapping[Any, Any]) -> dict[Any, Any]:
        kept = {name: value for name, value in metadata.items() if field_hash(name) not in self.dropped}
        return kept | self.values

    def applied_to_hashes(self, fields: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
        kept = {name: value for name, value in fields.items() if name not in self.dropped}
        return kept | field_hashes(self.values)


class DeviceUpdate:
    """One update of `store`, in a transaction that the caller holds and that also stores `catalogues`.

    `catalogue` is the one of them that is updated, and already has its new release. A key belongs to the
    catalogue that shipped it last.
    """

    def __init__(self, store: Store, catalogues: list[Catalogue], catalogue: Catalogue) -> None:
        self._store, self._catalogues, self._catalogue = store, catalogues, catalogue
        self.report = Report()

    def remove(self, key_hashes: Collection[bytes]) -> None:
        """Remove the images that the catalogue no longer has."""
        images, keys = self._catalogue.images, list[str]()
        gone = {key_hash: images.pop(key_hash) for key_hash in key_hashes if key_hash in images}
        with self._store.reading() as ours:
            for key, _ in ours.inventory() if gone else []:
                if key is not None and (shipped := gone.get(hash_of(key))):
                    entry = _intact_entry(ours, key)
                    is_own = entry and picture_hash(entry.digest, entry.box) != shipped.picture
                    (self.report.unchanged if is_own else keys).append(key)
        self.report.removed.extend(self._store.write(Remove(keys)))

    def change_fields(self, changes: Mapping[str, FieldChanges]) -> None:
        """Change the metadata of images whose pictures the release does not carry."""
        for key, fields in changes.items():
            owner, old = self._last_shipped(key)
            if old is None or self._is_newer(owner):
                self.report.unchanged.append(key)
                continue
            with self._store.reading() as ours:
                entry = _intact_entry(ours, key)
            new = old._replace(fields=fields.applied_to_hashes(old.fields))
            self._take_over(key, owner, new)
            self._set_fields(key, entry, new, fields)

    def receive(self, theirs: Snapshot, *, previews: bool, progress: Progress | None) -> None:
        """Merge the images that the release carries whole."""
        counter = ProgressCounter(progress, theirs.count)
        for batch in commit_batches(theirs.all_keys()):
            received = (self._receive(theirs.record(theirs.id_of(key), preview=previews)) for key in batch)
            records = [record for record in received if record]
            self.report.added.extend(self._store.write(Put(theirs.header.recipe, records)))
            counter.step(len(batch))

    def _receive(self, record: Record) -> Record | None:
        """Return the record to store for a shipped one, or None if the device's picture, or none, stays."""
        key, shipped = record.key, record.entry()
        (owner, old), new = self._last_shipped(key), Shipped.of(shipped)
        if self._is_newer(owner):
            self.report.unchanged.append(key)
            return None
        fields = FieldChanges.between(old.fields if old else {}, shipped.metadata)
        with self._store.reading() as ours:
            entry = _intact_entry(ours, key)
            if entry is None:  # An image that the device removed comes back only with a new picture.
                is_wanted = old is None or old.picture != new.picture or _is_damaged(ours, key)
            elif (picture := picture_hash(entry.digest, entry.box)) == new.picture:
                record = keep_better_parts(record, ours)
                is_wanted = not has_same_parts(record, ours)
            elif old:
                is_wanted = picture == old.picture
            elif entry.path is None and not all(each.is_complete for each in self._catalogues):
                self.report.failed.append(Failure(key, _UNKNOWN_OWNER))
                return None
            else:
                is_wanted, new = False, new._replace(shadowed=True)
        if old and old.shadowed and (old.picture == new.picture or not is_wanted):
            new = new._replace(shadowed=True)
        self._take_over(key, owner, new)
        if not is_wanted:
            self._set_fields(key, entry, new, fields)
            return None
        metadata = fields.applied_to(entry.metadata) if entry else shipped.metadata
        return replace(record, metadata=pack_metadata(metadata))

    def _set_fields(self, key: str, entry: Entry | None, shipped: Shipped, fields: FieldChanges) -> None:
        """Change an entry's fields, unless it is another thing that only has the same key."""
        if entry and not (shipped.shadowed and picture_hash(entry.digest, entry.box) != shipped.picture):
            metadata = pack(fields.applied_to(entry.metadata))
            if metadata != pack(entry.metadata):
                self.report.added.extend(self._store.write(Update(key, metadata, keep_others=False)))
                return
        self.report.unchanged.append(key)

    def _last_shipped(self, key: str) -> tuple[Catalogue, Shipped | None]:
        """Return the catalogue that a key belongs to, and what it shipped under it."""
        key_hash = hash_of(key)
        owner = next((each for each in self._catalogues if key_hash in each.images), self._catalogue)
        return owner, owner.images.get(key_hash)

    def _is_newer(self, owner: Catalogue) -> bool:
        return owner.release.order > self._catalogue.release.order

    def _take_over(self, key: str, owner: Catalogue, shipped: Shipped) -> None:
        owner.images.pop(key_hash := hash_of(key), None)
        self._catalogue.images[key_hash] = shipped


def _intact_entry(ours: Snapshot, key: str) -> Entry | None:
    with suppress(DamagedIndexError):
        return ours.lookup(key)
    return None


def _is_damaged(ours: Snapshot, key: str) -> bool:
    try:
        ours.lookup(key)
    except DamagedIndexError:
        return True
    return False
