"""One consistent view of an index, for reading."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from attnindex.description import Description, Statistics, region_dtype
from attnindex.store import fields
from attnindex.store.blocks import Verified
from attnindex.store.codes import Codes, read_code, read_codes
from attnindex.store.metadata import pack, unpack
from attnindex.store.records import Entry, Header, Record, decode_maps, key_prefix, table_key, whole_key
from attnindex.store.tables import (
    CODES,
    DIGESTS,
    ENTRIES,
    HEADER,
    ID_BYTES,
    KEYS,
    META,
    PREVIEWS,
    REGIONS,
    STATISTICS,
    Tables,
    id_key,
    maps_key,
)

View = TypeVar("View")


@dataclass
class Memory:
    """What the snapshots of one memory map share. It is dropped with the map."""

    cache: dict[Any, Any] = field(default_factory=dict)
    verified: dict[bytes, Verified] = field(default_factory=dict)
    # A version of the file, and views of its blocks by table. One version always lies at the same
    # addresses, so all snapshots of it can use the views.
    blocks: tuple[Hashable, dict[bytes, Any]] | None = None


class Snapshot:
    """The content of an index at one moment.

    Everything returned is a copy, except the blocks of `codes`, which must not outlive the snapshot.

    Attributes
    ----------
    version
        Equal for two snapshots only if their content is.
    cache
        A place for derived things, shared by all snapshots of the open file.
    """

    def __init__(self, tables: Tables, version: Hashable, memory: Memory) -> None:
        self.tables = tables
        self.version = version
        self.cache = memory.cache
        self.header = Header.decode(tables.get(META, HEADER))
        self.count = self.header.count
        self._memory = memory

    @cached_property
    def statistics(self) -> Statistics:
        return Statistics(np.array(unpack(self.tables.get(META, STATISTICS)), np.int64))

    @property
    def codes(self) -> Codes:
        """The ids and codes of all images. It is read once for each version of the file."""
        return self._mapped(CODES, partial(read_codes, self.tables, self.header.code_bytes, self.count))

    def _mapped(self, table: bytes, read: Callable[[Verified], View]) -> View:
        known = self._memory.blocks
        if known is None or known[0] != self.version:
            known = self._memory.blocks = self.version, {}
        if table not in known[1]:
            known[1][table] = read(self._memory.verified.setdefault(table, {}))
        return known[1][table]

    def ids(self) -> np.ndarray:
        """Return the ids of all images, in order, as a read-only array."""
        return self.codes.ids

    def regions(self, ids: Iterable[int] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the regions of these images in one array; image i has `rows[offsets[i]:offsets[i + 1]]`."""
        get, dtype = self.tables.get, region_dtype(self.header.descriptor_bytes)
        numbers = ids.tolist() if isinstance(ids, np.ndarray) else map(int, ids)
        parts = [get(REGIONS, number.to_bytes(ID_BYTES)) for number in numbers]
        offsets = np.cumsum([0, *map(len, parts)], dtype=np.int64) // dtype.itemsize
        return np.frombuffer(bytearray().join(parts), dtype), offsets

    def maps(self, image_id: int) -> dict[str, np.ndarray]:
        return decode_maps(self.tables.get(ENTRIES, maps_key(image_id)))

    def description(self, image_id: int) -> Description:
        code = read_code(self.tables, int(image_id), self.header.code_bytes)
        return Description(self.regions([image_id])[0], self.maps(image_id), code)

    def entry(self, image_id: int) -> Entry:
        return Entry.decode(self.tables.get(ENTRIES, id_key(image_id)))

    def preview(self, image_id: int) -> bytes | None:
        return (
            bytes(self.tables.get(PREVIEWS, id_key(image_id))) if self.entry(image_id).has_preview else None
        )

    def record(self, image_id: int) -> Record:
        """Return all that is stored for an image, in the form in which another index takes it."""
        entry = self.entry(image_id)
        metadata = pack(entry.metadata) if entry.metadata else None
        description, preview = self.description(image_id), self.preview(image_id)
        return Record(entry.key, metadata, entry.size, entry.origin, description, preview)

    def find(self, key: object) -> int | None:
        """Return the id stored under `key`, if there is one."""
        payload = self.tables.find(KEYS, table_key(key)) if isinstance(key, str) else None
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
        for stored, payload in self.tables.scan(KEYS, key_prefix(prefix), skip=offset):
            key = whole_key(stored)
            if key is None:
                key = self.entry(int.from_bytes(payload)).key
            if key.startswith(prefix):
                yield key

    def all_keys(self) -> list[str]:
        keys = list(self.keys())
        if len(keys) != self.count:
            raise self.tables.miscounted(KEYS, len(keys), self.count)
        return keys

    def with_digest(self, digest: bytes) -> Iterator[int]:
        """Yield the ids of the images whose content hash is `digest`."""
        return self._by_digest(digest)

    def _by_digest(self, prefix: bytes) -> Iterator[int]:
        return (int.from_bytes(key[-ID_BYTES:]) for key, _ in self.tables.scan(DIGESTS, prefix))

    def sample(self, n: int) -> np.ndarray:
        """Return the ids of a uniform sample of up to `n` images, whatever the order they were added in."""
        # Digests are random, so the first n are a sample. A leaf page holds at least 16 of them.
        return np.fromiter(islice(self._by_digest(b""), n), np.int64)

    def having(self, name: object, value: object) -> np.ndarray:
        """Return the sorted ids of the images whose metadata has `name == value`, and maybe of others."""
        return fields.ids_having(self.tables, name, value)
