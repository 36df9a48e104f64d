"""Writing images to the tables, and keeping the tables that follow from them in step."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from attnindex.errors import DamagedIndexError, PresetError
from attnindex.store import codes, postings
from attnindex.store.columns import COLUMNS
from attnindex.store.fields import FIELDS
from attnindex.store.listing import Listing
from attnindex.store.metadata import pack, pack_metadata, unpack
from attnindex.store.records import Entry, Folders, Origin, Record, encode_maps, table_key
from attnindex.store.snapshot import Snapshot
from attnindex.store.tables import Meta, Table, id_key, maps_key

_MAX_HOMES = 4  # A library is synced within a few moves of its index, or never.


class Writer:
    """Makes one change in a write transaction. The tables agree again after `finish`.

    It keeps the snapshot's `header` current, and reads through the snapshot what it has just written. It adds
    the ids of the images that it deletes to `removed`, since their postings are dropped once for a commit.
    """

    def __init__(self, snapshot: Snapshot, removed: set[int]) -> None:
        self._read, self._removed = snapshot, removed
        self._tables = snapshot.tables
        self._before = snapshot.header
        # The statistics. None if they must be summed again, as when a damaged image's share is unknown.
        self._sums = snapshot.statistics.sums if snapshot.statistics.count else None
        self._terms: dict[int, np.ndarray] = {}  # Of the images that this change adds.
        self._has_paths = self._lists_damaged = False
        if not snapshot.header.columns:
            self._list_again(COLUMNS)

    def put(self, record: Record) -> str:
        """Store a record under its key, in place of any image that is there."""
        old_metadata = self.remove(record.key)
        if record.metadata is None and old_metadata:
            record = replace(record, metadata=pack(old_metadata))
        self._tables.put(Table.KEYS, table_key(record.key), id_key(self.insert(record)))
        return record.key

    def remove(self, key: str) -> Mapping[Any, Any] | None:
        """Remove the image under `key`, even a damaged one. Return its metadata, or None if there is none."""
        image_id = self._find(key)
        if image_id is None:
            return None
        self.unlink(key)
        return self._delete(image_id)

    def update(self, key: str, packed: bytes) -> bool:
        image_id = self._read.find(key)
        if image_id is not None:
            entry = self._read.entry(image_id)
            metadata = entry.metadata | unpack(packed)
            pack_metadata(metadata)  # Raises if the two together are past the limit.
            self._rewrite(image_id, entry, replace(entry, metadata=metadata))
        return image_id is not None

    def insert(self, record: Record) -> int:
        """Store a record under a new id, to which no key leads yet."""
        tables, header, description = self._tables, self._read.header, record.description
        sizes = description.regions["descriptor"].shape[1], description.code.nbytes
        if header.code_bytes and sizes != (header.descriptor_bytes, header.code_bytes):
            raise PresetError(f"{tables.path}: the index holds descriptors of another size; rebuild() it")
        image_id, key, entry = header.next_id, id_key(header.next_id), record.entry()
        header = replace(header, descriptor_bytes=sizes[0], code_bytes=sizes[1], next_id=image_id + 1)
        self._read.header = header

        tables.put(Table.ENTRIES, key, entry.encode(), last=True)
        tables.put(Table.REGIONS, key, description.regions.tobytes(), last=True)
        tables.put(Table.ENTRIES, maps_key(image_id), encode_maps(description.maps), last=True)
        if description.keypoints is not None:
            tables.put(Table.KEYPOINTS, key, description.keypoints.encode(), last=True)
            self._terms[image_id] = postings.terms_of(description.keypoints)
        if description.detail is not None:
            tables.put(Table.DETAILS, key, description.detail, last=True)
        if record.preview is not None:
            tables.put(Table.PREVIEWS, key, record.preview, last=True)
        tables.put(Table.DIGESTS, entry.digest + key, b"")
        self._list(Listing.add, entry.metadata, image_id)
        codes.append_code(tables, image_id, description.code)
        self._count(1, description.tally())
        self._has_paths |= entry.path is not None
        return image_id

    def unlink(self, key: str) -> None:
        """Take an image's key away. It must then be deleted, or be given one by `link`."""
        self._tables.delete(Table.KEYS, table_key(key))

    def link(self, image_id: int, key: str, origin: Origin) -> None:
        """Give a key and an origin to an image that has no key. `Move` says what happens if it is taken."""
        entry, resident_id = self._read.entry(image_id), self._find(key)
        resident = None if resident_id is None else self._read.sound_entry(resident_id)
        if resident_id is not None and resident and resident.digest == origin.digest:
            image_id, entry, inherited = resident_id, resident, self._delete(image_id)
        else:
            inherited = self.remove(key) or {}
        self._tables.put(Table.KEYS, table_key(key), id_key(image_id))
        gained = {name: value for name, value in inherited.items() if name not in entry.metadata}
        metadata = entry.metadata | gained
        origin = origin._replace(digest=entry.digest)  # It is part of a key in DIGESTS.
        self._rewrite(image_id, entry, replace(entry, key=key, metadata=metadata, **origin._asdict()))
        self._has_paths = True

    def remember(
        self, synced: Sequence[str] = (), homes: Sequence[str] = (), forget: Sequence[str] = ()
    ) -> None:
        old = self._read.folders()
        new = Folders(
            sorted({*old.synced, *synced}.difference(forget)),
            [*(home for home in old.homes if home not in homes), *homes][-_MAX_HOMES:],
        )
        if new != old:
            self._tables.put(Table.META, Meta.FOLDERS, pack(new._asdict()))

    def finish(self) -> None:
        if self._lists_damaged:
            self._list_again(FIELDS, COLUMNS)
        tables, header = self._tables, self._read.header
        if self._has_paths:
            self.remember(homes=[str(Path(tables.path).parent)])
        if header is self._before:
            return
        with_keypoints = tables.size(Table.KEYPOINTS)
        if with_keypoints or self._before.with_keypoints:
            postings.add_postings(tables, range(self._before.next_id, header.next_id), self._terms)
        sums = self._sum_again() if self._sums is None else self._sums
        tables.put(Table.META, Meta.HEADER, replace(header, with_keypoints=with_keypoints).encode())
        tables.put(Table.META, Meta.STATISTICS, pack(sums.tolist() if header.count else []))

    def _find(self, key: str) -> int | None:
        """Return the id under `key`. If a damaged record of KEYS is in the way, the entries tell."""
        try:
            return self._read.find(key)
        except DamagedIndexError:
            return next((image_id for image_id, entry in self._read.entries() if entry.key == key), None)

    def _delete(self, image_id: int) -> Mapping[Any, Any]:
        """Delete an image that has no key, and return its metadata. None of its records need be sound."""
        tables, key, entry = self._tables, id_key(image_id), self._read.sound_entry(image_id)
        try:
            self._count(-1, self._read.tally(image_id))
        except DamagedIndexError:
            self._count(-1, None)
        for table in (Table.ENTRIES, Table.REGIONS, Table.KEYPOINTS, Table.DETAILS, Table.PREVIEWS):
            tables.delete(table, key)
        tables.delete(Table.ENTRIES, maps_key(image_id))
        for digest_key in [entry.digest + key] if entry else tables.keys_ending(Table.DIGESTS, key):
            tables.delete(Table.DIGESTS, digest_key)
        self._list(Listing.remove, entry.metadata if entry else None, image_id)
        codes.remove_code(tables, image_id, self._read.header.code_bytes)
        self._terms.pop(image_id, None)
        self._removed.add(image_id)
        return entry.metadata if entry else {}

    def _rewrite(self, image_id: int, old: Entry, new: Entry) -> None:
        self._tables.put(Table.ENTRIES, id_key(image_id), new.encode())
        if pack(old.metadata) != pack(new.metadata):
            self._list(Listing.remove, old.metadata, image_id)
            self._list(Listing.add, new.metadata, image_id)

    def _list(self, change: Callable[..., None], metadata: Mapping[Any, Any] | None, image_id: int) -> None:
        try:
            for listing in (FIELDS, COLUMNS):
                change(listing, self._tables, metadata, image_id)
        except DamagedIndexError:
            self._lists_damaged = True

    def _list_again(self, *listings: Listing) -> None:
        """Make tables of metadata anew from the entries, after damage, or as a format 1 file needs."""
        for listing in listings:
            for key in self._tables.keys_ending(listing.table, b""):
                self._tables.delete(listing.table, key)
            images = ((image_id, entry.metadata) for image_id, entry in self._read.entries())
            for key, rows in sorted(listing.records(images).items()):
                self._tables.put(listing.table, key, bytes(rows))
        self._read.header = replace(self._read.header, columns=True)

    def _count(self, sign: int, tally: np.ndarray | None) -> None:
        header = self._read.header
        if not header.count:
            self._sums = tally
        else:
            self._sums = None if self._sums is None or tally is None else self._sums + sign * tally
        self._read.header = replace(header, count=header.count + sign)

    def _sum_again(self) -> np.ndarray:
        """Return the statistics of all images that can be read."""
        sums = None
        for image_id in self._read.stored_ids():
            with suppress(DamagedIndexError):
                tally = self._read.tally(image_id)
                sums = tally if sums is None else sums + tally
        return np.empty(0, np.int64) if sums is None else sums
