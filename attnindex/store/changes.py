"""The changes that can be made to an index, and how each is written to the tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from attnindex.errors import PresetError
from attnindex.store import codes, fields
from attnindex.store.metadata import pack, unpack
from attnindex.store.records import Entry, Origin, Recipe, Record, encode_maps, table_key
from attnindex.store.snapshot import Snapshot
from attnindex.store.tables import (
    DIGESTS,
    ENTRIES,
    HEADER,
    KEYS,
    META,
    PREVIEWS,
    REGIONS,
    STATISTICS,
    id_key,
    maps_key,
)


@dataclass(frozen=True)
class Put:
    """Store records that were described by `recipe`, replacing any under the same keys."""

    recipe: Recipe
    records: Sequence[Record]


@dataclass(frozen=True)
class Remove:
    """Remove those of `keys` that are there."""

    keys: Sequence[str]


@dataclass(frozen=True)
class Move:
    """Follow files to new paths, which become their keys. The moves happen at once, so they may swap."""

    moves: Sequence[tuple[str, Origin]]


Change = Put | Remove | Move


def apply(change: Change, snapshot: Snapshot) -> list[str]:
    """Write `change` to the transaction behind `snapshot`, and return the keys that it took effect on."""
    writer = _Writer(snapshot)
    match change:
        case Put(recipe, records):
            if not recipe.agrees_with(snapshot.header.recipe):
                raise PresetError(
                    f"{snapshot.tables.path}: the index uses {snapshot.header.recipe}, but these images "
                    f"were described with {recipe}; rebuild() changes an index's preset"
                )
            keys = [writer.put(record) for record in records]
        case Remove():
            keys = [key for key in change.keys if writer.remove(key)]
        case Move(moves):
            keys = writer.move(moves)
    if keys:
        writer.finish()
    return keys


class _Writer:
    def __init__(self, snapshot: Snapshot) -> None:
        self._read = snapshot
        self._tables = snapshot.tables
        self._header = snapshot.header
        self._sums = snapshot.statistics.sums

    def put(self, record: Record) -> str:
        old, tables, description = self.remove(record.key), self._tables, record.description
        metadata = unpack(record.metadata) if record.metadata else old.metadata if old else {}
        header, image_id = self._header, self._header.next_id
        sizes = description.regions["descriptor"].shape[1], description.code.nbytes
        if header.code_bytes and sizes != (header.descriptor_bytes, header.code_bytes):
            raise PresetError(f"{tables.path}: the index holds descriptors of another size; rebuild() it")
        self._header = replace(header, descriptor_bytes=sizes[0], code_bytes=sizes[1], next_id=image_id + 1)

        key = id_key(image_id)
        tables.put(KEYS, table_key(record.key), key)
        entry = Entry(record.key, metadata, record.size, *record.origin, record.preview is not None)
        tables.put(ENTRIES, key, entry.encode(), last=True)
        tables.put(REGIONS, key, description.regions.tobytes(), last=True)
        tables.put(ENTRIES, maps_key(image_id), encode_maps(description.maps), last=True)
        if record.preview is not None:
            tables.put(PREVIEWS, key, record.preview, last=True)
        tables.put(DIGESTS, record.origin.digest + key, b"")
        fields.add_fields(tables, metadata, image_id)
        codes.append_code(tables, image_id, description.code)
        self._count(1, description.tally())
        return record.key

    def remove(self, user_key: str) -> Entry | None:
        image_id, tables = self._read.find(user_key), self._tables
        if image_id is None:
            return None
        self._read.header = self._header  # The first add, which sets the sizes, may be in this change.
        entry, key = self._read.entry(image_id), id_key(image_id)
        self._count(-1, self._read.description(image_id).tally())
        tables.delete(KEYS, table_key(user_key))
        for table in (ENTRIES, REGIONS, PREVIEWS):
            tables.delete(table, key)
        tables.delete(ENTRIES, maps_key(image_id))
        tables.delete(DIGESTS, entry.digest + key)
        fields.remove_fields(tables, entry.metadata, image_id)
        codes.remove_code(tables, image_id, self._header.code_bytes)
        return entry

    def move(self, moves: Iterable[tuple[str, Origin]]) -> list[str]:
        lifted = []
        for old_key, origin in moves:
            image_id = self._read.find(old_key)
            # Another process may have removed or replaced the image since the move was planned.
            if image_id is not None and (entry := self._read.entry(image_id)).digest == origin.digest:
                self._tables.delete(KEYS, table_key(old_key))
                lifted.append((image_id, replace(entry, key=str(origin.path), **origin._asdict())))
        for image_id, entry in lifted:
            self.remove(entry.key)
            self._tables.put(KEYS, table_key(entry.key), id_key(image_id))
            self._tables.put(ENTRIES, id_key(image_id), entry.encode())
        return [entry.key for _, entry in lifted]

    def _count(self, sign: int, tally: np.ndarray) -> None:
        self._sums = self._sums + sign * tally if self._header.count else tally
        self._header = replace(self._header, count=self._header.count + sign)

    def finish(self) -> None:
        self._tables.put(META, HEADER, self._header.encode())
        self._tables.put(META, STATISTICS, pack(self._sums.tolist() if self._header.count else []))
