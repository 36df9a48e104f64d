"""Writing images to the tables, and keeping the derived tables consistent with them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from attnindex.errors import DamagedIndexError, PresetError
from attnindex.store import codes
from attnindex.store.columns import COLUMNS
from attnindex.store.fields import FIELDS, has_exact_hash
from attnindex.store.metadata import pack, pack_metadata, unpack
from attnindex.store.records import Entry, Folders, Origin, Record, encode_maps, table_key
from attnindex.store.secondary import SecondaryIndex
from attnindex.store.segment_merges import add_postings
from attnindex.store.snapshot import Snapshot
from attnindex.store.tables import Meta, Table, id_key, maps_key

_MAX_HOMES = 4  # A library is synced within a few moves of its index, or never, so older homes are of no use.


class Writer:
    """Applies one change in a write transaction. The tables are consistent again after `finish`.

    It keeps the snapshot's `header` current, and reads its own writes through the snapshot. It adds the ids
    of the images that it deletes to `removed`, because their postings are dropped only once for each commit.
    """

    def __init__(self, snapshot: Snapshot, removed: set[int]) -> None:
        self._snapshot, self._removed = snapshot, removed
        self._tables = snapshot.tables
        self._old_header = snapshot.header
        # This is None if the statistics must be recomputed, as after deleting a damaged image.
        self._statistics = snapshot.statistics.sums if snapshot.statistics.count else None
        self._has_paths = self._indexes_damaged = False
        if not snapshot.header.columns:
            self._rebuild_indexes(COLUMNS)

    def put(self, record: Record) -> str:
        """Store a record under its key, replacing any image that is there."""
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

    def update(self, key: str, packed: bytes, *, keep_others: bool) -> bool:
        image_id = self._snapshot.find(key)
        if image_id is not None:
            entry = self._snapshot.entry(image_id)
            metadata = (entry.metadata if keep_others else {}) | unpack(packed)
            pack_metadata(metadata)  # This raises if the merged metadata is past the size limit.
            self._rewrite(image_id, entry, replace(entry, metadata=metadata))
        return image_id is not None

    def insert(self, record: Record) -> int:
        """Store a record under a new id, and return the id. No key refers to it yet."""
        tables, header, description = self._tables, self._snapshot.header, record.description
        sizes = description.regions["descriptor"].shape[1], description.code.nbytes
        if header.code_bytes and sizes != (header.descriptor_bytes, header.code_bytes):
            raise PresetError(f"{tables.path}: the index holds descriptors of another size; rebuild() it")
        image_id, key, entry = header.next_id, id_key(header.next_id), record.entry()
        self._snapshot.header = replace(
            header, descriptor_bytes=sizes[0], code_bytes=sizes[1], next_id=image_id + 1
        )

        tables.put(Table.ENTRIES, key, entry.encode(), last=True)
        tables.put(Table.REGIONS, key, description.regions.tobytes(), last=True)
        tables.put(Table.ENTRIES, maps_key(image_id), encode_maps(description.maps), last=True)
        if description.keypoints is not None:
            tables.put(Table.KEYPOINTS, key, description.keypoints.encode(), last=True)
        if description.detail is not None:
            tables.put(Table.DETAILS, key, description.detail, last=True)
        if record.preview is not None:
            tables.put(Table.PREVIEWS, key, record.preview, last=True)
        tables.put(Table.DIGESTS, entry.digest + key, b"")
        self._update_indexes(SecondaryIndex.add, entry.metadata, image_id)
        codes.append_code(tables, image_id, description.code)
        self._update_totals(1, description.tally())
        self._has_paths |= entry.path is not None
        return image_id

    def unlink(self, key: str) -> None:
        """Remove an image's key. The image must then be deleted, or be given a key by `link`."""
        self._tables.delete(Table.KEYS, table_key(key))

    def link(self, image_id: int, key: str, origin: Origin) -> None:
        """Give a key and an origin to an image that has no key. See `Move` for a key that is taken."""
        entry, resident_id = self._snapshot.entry(image_id), self._find(key)
        resident = None if resident_id is None else self._snapshot.intact_entry(resident_id)
        if resident_id is not None and resident and resident.digest == origin.digest:
            inherited = self._delete(image_id)
            image_id, entry = resident_id, resident
        else:
            inherited = self.remove(key) or {}
        self._tables.put(Table.KEYS, table_key(key), id_key(image_id))
        gained = {name: value for name, value in inherited.items() if name not in entry.metadata}
        metadata = entry.metadata | gained
        origin = origin._replace(digest=entry.digest)  # The digest is part of a key in DIGESTS, so it stays.
        self._rewrite(image_id, entry, replace(entry, key=key, metadata=metadata, **origin._asdict()))
        self._has_paths = True

    def remember(
        self, synced: Sequence[str] = (), homes: Sequence[str] = (), forget: Sequence[str] = ()
    ) -> None:
        old = self._snapshot.folders()
        new = Folders(
            synced=sorted({*old.synced, *synced}.difference(forget)),
            homes=[*(home for home in old.homes if home not in homes), *homes][-_MAX_HOMES:],
        )
        if new != old:
            self._tables.put(Table.META, Meta.FOLDERS, pack(new._asdict()))

    def finish(self) -> None:
        if self._indexes_damaged:
            self._rebuild_indexes(FIELDS, COLUMNS)
        tables, header = self._tables, self._snapshot.header
        if self._has_paths:
            self.remember(homes=[str(Path(tables.path).parent)])
        if header is self._old_header:
            return
        with_keypoints = tables.size(Table.KEYPOINTS)
        if with_keypoints or self._old_header.with_keypoints:
            add_postings(tables, range(self._old_header.next_id, header.next_id))
        sums = self._recompute_statistics() if self._statistics is None else self._statistics
        tables.put(Table.META, Meta.HEADER, replace(header, with_keypoints=with_keypoints).encode())
        tables.put(Table.META, Meta.STATISTICS, pack(sums.tolist() if header.count else []))

    def _find(self, key: str) -> int | None:
        """Return the id under `key`. If a record of KEYS is damaged, search the entries instead."""
        try:
            return self._snapshot.find(key)
        except DamagedIndexError:
            return next((image_id for image_id, entry in self._snapshot.entries() if entry.key == key), None)

    def _delete(self, image_id: int) -> Mapping[Any, Any]:
        """Delete an image that has no key, and return its metadata. Any of its records may be damaged."""
        tables, key, entry = self._tables, id_key(image_id), self._snapshot.intact_entry(image_id)
        try:
            self._update_totals(-1, self._snapshot.statistics_of(image_id))
        except DamagedIndexError:
            self._update_totals(-1, None)
        for table in (Table.ENTRIES, Table.REGIONS, Table.KEYPOINTS, Table.DETAILS, Table.PREVIEWS):
            tables.delete(table, key)
        tables.delete(Table.ENTRIES, maps_key(image_id))
        for digest_key in [entry.digest + key] if entry else tables.keys_ending(Table.DIGESTS, key):
            tables.delete(Table.DIGESTS, digest_key)
        self._update_indexes(SecondaryIndex.remove, entry.metadata if entry else None, image_id)
        codes.remove_code(tables, image_id, self._snapshot.header.code_bytes)
        self._removed.add(image_id)
        return entry.metadata if entry else {}

    def _rewrite(self, image_id: int, old: Entry, new: Entry) -> None:
        self._tables.put(Table.ENTRIES, id_key(image_id), new.encode())
        # The rows of an unchanged field stay, unless its name may share a hash with another's.
        names = old.metadata.keys() & new.metadata.keys()
        same = {name for name in names if pack(old.metadata[name]) == pack(new.metadata[name])}
        if not all(map(has_exact_hash, [*old.metadata, *new.metadata])):
            same.clear()
        for change, entry in (SecondaryIndex.remove, old), (SecondaryIndex.add, new):
            changed = {name: value for name, value in entry.metadata.items() if name not in same}
            self._update_indexes(change, changed, image_id)

    def _update_indexes(
        self, change: Callable[..., None], metadata: Mapping[Any, Any] | None, image_id: int
    ) -> None:
        """Add or remove an image in the secondary indexes. If they are damaged, `finish` rebuilds them."""
        try:
            for secondary in (FIELDS, COLUMNS):
                change(secondary, self._tables, metadata, image_id)
        except DamagedIndexError:
            self._indexes_damaged = True

    def _rebuild_indexes(self, *secondaries: SecondaryIndex) -> None:
        """Rebuild secondary indexes from the entries, after damage or for the upgrade from format 1."""
        for secondary in secondaries:
            for key in self._tables.keys_ending(secondary.table, b""):
                self._tables.delete(secondary.table, key)
            images = ((image_id, entry.metadata) for image_id, entry in self._snapshot.entries())
            for key, rows in sorted(secondary.records(images).items()):
                self._tables.put(secondary.table, key, bytes(rows))
        self._snapshot.header = replace(self._snapshot.header, columns=True)

    def _update_totals(self, sign: int, contribution: np.ndarray | None) -> None:
        """Add an image to the count and the statistics (`sign` 1), or subtract it (-1)."""
        header = self._snapshot.header
        if not header.count:
            self._statistics = contribution
        else:
            self._statistics = (
                None
                if self._statistics is None or contribution is None
                else self._statistics + sign * contribution
            )
        self._snapshot.header = replace(header, count=header.count + sign)

    def _recompute_statistics(self) -> np.ndarray:
        """Recompute the statistics from all images that can be read."""
        sums = None
        for image_id in self._snapshot.stored_ids():
            with suppress(DamagedIndexError):
                contribution = self._snapshot.statistics_of(image_id)
                sums = contribution if sums is None else sums + contribution
        return np.empty(0, np.int64) if sums is None else sums
