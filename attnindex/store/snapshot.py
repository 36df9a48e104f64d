"""A consistent, read-only view of an index."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar, cast

import numpy as np

from attnindex.errors import DamagedIndexError, ImageError
from attnindex.store.blocks import Verified
from attnindex.store.codes import Codes, read_code, read_codes
from attnindex.store.columns import COLUMNS, Column
from attnindex.store.fields import FIELDS, field_hash, value_hash
from attnindex.store.metadata import unpack
from attnindex.store.postings import LocatedSegment, read_segments
from attnindex.store.records import (
    Entry,
    Folders,
    Header,
    Record,
    decode_maps,
    decode_table_key,
    key_prefix,
    table_key,
)
from attnindex.store.tables import ID_BYTES, Meta, Table, Tables, id_key, maps_key
from attnindex.vision.description import Description, Statistics, region_dtype
from attnindex.vision.keypoints.detail import finest_detail, is_coarse
from attnindex.vision.keypoints.record import Keypoints

Result = TypeVar("Result")


@dataclass
class SharedCaches:
    """The caches that the snapshots of one open file share."""

    derived: dict[Any, Any] = field(default_factory=dict)
    verified: dict[bytes, Verified] = field(default_factory=dict)
    # A version of the file, with whichever of its codes, postings and columns have been read. A version
    # always has the same addresses, so all of its snapshots can use these views. They go with the map.
    blocks: tuple[Hashable, dict[Hashable, Any]] | None = None


class Snapshot:
    """The content of an index at one moment.

    It returns copies, except for the blocks of `codes` and `postings`, which must not outlive it.

    Attributes
    ----------
    version
        Two snapshots have equal versions only if they have equal content.
    cache
        A dictionary for derived data, shared by all snapshots of the open file.
    """

    def __init__(self, tables: Tables, version: Hashable, caches: SharedCaches) -> None:
        self.tables = tables
        self.version = version
        self.cache = caches.derived
        self.header = Header.decode(tables.get(Table.META, Meta.HEADER))
        self.count = self.header.count
        self._caches = caches

    def close(self) -> None:
        """End the read. A snapshot that is kept, as by a tracker, must not keep the file mapped."""
        self.tables.close()
        del self._caches

    @cached_property
    def statistics(self) -> Statistics:
        return Statistics(np.array(unpack(self.tables.get(Table.META, Meta.STATISTICS)), np.int64))

    @property
    def codes(self) -> Codes:
        """The ids and codes of all images, which are read once for each version of the file."""
        verified = self._caches.verified.setdefault(Table.CODES, {})
        return self._cached_read(
            Table.CODES, lambda: read_codes(self.tables, self.header.code_bytes, self.count, verified)
        )

    @property
    def postings(self) -> list[LocatedSegment]:
        """The segments of the inverted file, which are located once for each version of the file."""
        verified = self._caches.verified.setdefault(Table.POSTINGS, {})
        return self._cached_read(
            Table.POSTINGS, lambda: read_segments(self.tables, self.header.next_id, self.ids(), verified)
        )

    def column(self, name: object) -> Column:
        """Return the values of one metadata field. Format 1 has no columns, so there the entries are read."""
        prefix = value_hash(name)

        def read() -> Column:
            if self.header.columns:
                return Column.of(self.tables.scan(Table.COLUMNS, prefix))
            images = ((image_id, self.entry(image_id).metadata) for image_id in self.ids().tolist())
            values = ((image_id, {name: metadata[name]}) for image_id, metadata in images if name in metadata)
            return Column.of(COLUMNS.records(values).items())

        return self._cached_read((Table.COLUMNS, prefix), read)

    def derived(self, name: Hashable, build: Callable[[], Result], *, basis: Hashable = None) -> Result:
        """Return what `build` learns from the collection. It is never stored, so it cannot go stale.

        `build` is called again only when `basis`, or else the content, has changed.
        """
        basis = self.version if basis is None else basis
        known = self.cache.get(name)
        if known is None or known[0] != basis:
            known = self.cache[name] = basis, build()
        return cast(Result, known[1])

    def _cached_read(self, name: Hashable, read: Callable[[], Result]) -> Result:
        """Return the result of `read`, which is cached under `name` for this version of the file."""
        cached = self._caches.blocks
        if cached is None or cached[0] != self.version:
            cached = self._caches.blocks = self.version, {}
        if name not in cached[1]:
            cached[1][name] = read()
        return cached[1][name]

    def ids(self) -> np.ndarray:
        """Return the ids of all images, in order, as a read-only array."""
        return self.codes.ids

    def stored_ids(self) -> list[int]:
        """Return the ids that have an entry, intact or not. Unlike `ids`, this works with damaged codes."""
        return [int.from_bytes(key) for key, _ in self.tables.cursor(Table.ENTRIES) if len(key) == ID_BYTES]

    def regions(self, ids: Sequence[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the regions of these images in one array; image i has `rows[offsets[i]:offsets[i + 1]]`."""
        dtype = region_dtype(self.header.descriptor_bytes)
        payloads = self.tables.by_ids(self.tables.get, Table.REGIONS, np.asarray(ids, np.int64))
        offsets = np.cumsum([0, *map(len, payloads)], dtype=np.intp) // dtype.itemsize
        return np.frombuffer(bytearray().join(payloads), dtype), offsets

    def maps(self, image_id: int) -> dict[str, np.ndarray]:
        return decode_maps(self.tables.get(Table.ENTRIES, maps_key(image_id)))

    def packed_keypoints(self, ids: Sequence[int] | np.ndarray) -> list[bytes]:
        """Return the encoded keypoints of these images, with b"" for an image that has none."""
        if not self.header.with_keypoints:
            return [b""] * len(ids)
        payloads = self.tables.by_ids(self.tables.find, Table.KEYPOINTS, np.asarray(ids, np.int64))
        return [bytes(payload or b"") for payload in payloads]

    def keypoints(self, image_id: int) -> Keypoints | None:
        (payload,) = self.packed_keypoints([image_id])
        return Keypoints.decode(payload) if payload else None

    def detail(self, image_id: int) -> bytes | None:
        """Return an image's encoded detail picture, if it has one."""
        payload = self.tables.find(Table.DETAILS, id_key(image_id))
        return None if payload is None else bytes(payload)

    def detail_or_preview(self, image_id: int) -> bytes | None:
        """As `detail`, but an image from format 2 or 3 gets a finer one from any intact preview."""
        detail = self.detail(image_id)
        if (detail is None or is_coarse(detail)) and (keypoints := self.keypoints(image_id)):
            with suppress(DamagedIndexError, ImageError):  # A browser may have no Pillow to decode it.
                if preview := self.preview(image_id):
                    return finest_detail(detail, preview, keypoints.window)
        return detail

    def network(self) -> bytes | None:
        """Return the network that the file carries, if its preset has one."""
        return self.meta(Meta.NETWORK)

    def meta(self, name: bytes) -> bytes | None:
        """Return the payload of an optional record of the table `meta`."""
        payload = self.tables.find(Table.META, name)
        return None if payload is None else bytes(payload)

    def statistics_of(self, image_id: int) -> np.ndarray:
        """Return an image's contribution to the dataset statistics."""
        return Description(self.regions([image_id])[0], self.maps(image_id), np.empty(0)).tally()

    def description(self, image_id: int, *, detail: bool = True) -> Description:
        return Description(
            code=read_code(self.tables, int(image_id), self.header.code_bytes),
            regions=self.regions([image_id])[0],
            maps=self.maps(image_id),
            keypoints=self.keypoints(image_id),
            detail=self.detail_or_preview(image_id) if detail else None,
        )

    def entry(self, image_id: int) -> Entry:
        return Entry.decode(self.tables.get(Table.ENTRIES, id_key(image_id)))

    def intact_entry(self, image_id: int) -> Entry | None:
        """Return an image's entry, or None if it is damaged."""
        try:
            return self.entry(image_id)
        except DamagedIndexError:
            return None

    def entries(self) -> Iterator[tuple[int, Entry]]:
        """Yield the id and entry of every image, in id order. Damaged entries are skipped."""
        for key, value in self.tables.cursor(Table.ENTRIES):
            if len(key) == ID_BYTES:  # The longer keys are those of maps.
                try:
                    yield int.from_bytes(key), Entry.decode(self.tables.verify(Table.ENTRIES, key, value))
                except DamagedIndexError:
                    continue

    def folders(self) -> Folders:
        """Return the remembered folders. They are only hints, so a damaged record counts as empty."""
        with suppress(DamagedIndexError):
            return Folders(**unpack(self.tables.get(Table.META, Meta.FOLDERS)))
        return Folders([], [])

    def shipping_records(self) -> dict[bytes, bytes | None]:
        """Return the intact records of exports that were made or received, to copy to a new file."""
        records = {}
        for name in Meta.EDITIONS, Meta.CATALOGUES, Meta.EXPORTS:
            with suppress(DamagedIndexError):
                records[name] = self.meta(name)
        return records

    def preview(self, image_id: int) -> bytes | None:
        if not self.entry(image_id).has_preview:
            return None
        return bytes(self.tables.get(Table.PREVIEWS, id_key(image_id)))

    def record(self, image_id: int, *, preview: bool = True, detail: bool = True) -> Record:
        """Return everything that is stored for an image, in the form in which another index can store it."""
        entry, description = self.entry(image_id), self.description(image_id, detail=detail)
        return Record.of(entry, description, self.preview(image_id) if preview else None)

    def intact_record(self, image_id: int, *, preview: bool = True) -> Record:
        """As `record`, but leave out the preview or the detail picture if it is damaged."""
        for with_preview, detail in ((preview, True), (False, True), (preview, False)):
            with suppress(DamagedIndexError):
                return self.record(image_id, preview=with_preview, detail=detail)
        return self.record(image_id, preview=False, detail=False)

    def find(self, key: object) -> int | None:
        """Return the id stored under `key`, if there is one."""
        payload = self.tables.find(Table.KEYS, table_key(key)) if isinstance(key, str) else None
        return None if payload is None else int.from_bytes(payload)

    def id_of(self, key: str) -> int:
        image_id = self.find(key)
        if image_id is None:
            raise KeyError(key)
        return image_id

    def lookup(self, key: str) -> Entry | None:
        image_id = self.find(key)
        return None if image_id is None else self.entry(image_id)

    def keys(self, prefix: str = "", *, offset: int = 0) -> Iterator[str]:
        """Yield the keys that start with `prefix`, in sorted order."""
        for stored, payload in self.tables.scan(Table.KEYS, key_prefix(prefix), skip=offset):
            key = decode_table_key(stored)
            if key is None:
                key = self.entry(int.from_bytes(payload)).key
            if key.startswith(prefix):
                yield key

    def all_keys(self) -> list[str]:
        keys = list(self.keys())
        if len(keys) != self.count:
            raise self.tables.count_error(Table.KEYS, len(keys), self.count)
        return keys

    def keys_of(self, ids: np.ndarray) -> list[str]:
        """Return the keys of these images, in the order of `keys`."""
        return sorted((self.entry(image_id).key for image_id in ids.tolist()), key=table_key)

    def inventory(self) -> list[tuple[str | None, int]]:
        """Return the key and id of every image, sorted by key, even if some records are damaged.

        A key is stored both in `keys` and in the entry. It is None only if neither record can be read.
        """
        keys: dict[int, str | None] = dict.fromkeys(self.stored_ids())
        for key, value in self.tables.cursor(Table.KEYS):
            with suppress(DamagedIndexError):
                keys[int.from_bytes(self.tables.verify(Table.KEYS, key, value))] = decode_table_key(key)
        keys.update((image_id, entry.key) for image_id, entry in self.entries())
        return sorted(((key, image_id) for image_id, key in keys.items()), key=lambda image: image[0] or "")

    def sample(self, n: int) -> np.ndarray:
        """Return the ids of a uniform sample of up to `n` images. It is independent of the order of adds."""
        # Digests are uniformly distributed, so the first n in the table are a random sample.
        ids = (int.from_bytes(key[-ID_BYTES:]) for key, _ in self.tables.scan(Table.DIGESTS))
        return np.fromiter(islice(ids, n), np.int64)

    def with_digest(self, digest: bytes) -> np.ndarray:
        """Return the sorted ids of the images that have this content."""
        return np.array(
            [int.from_bytes(key[-ID_BYTES:]) for key, _ in self.tables.scan(Table.DIGESTS, digest)], np.int64
        )

    def ids_with_field(self, name: object, value: object) -> np.ndarray:
        """Return the sorted ids of the images whose field `name` equals `value`, plus hash collisions."""
        return FIELDS.decode(self.tables.scan(Table.FIELDS, field_hash(name, value)))[0]
