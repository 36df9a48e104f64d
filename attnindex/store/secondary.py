"""Secondary indexes on metadata. A record's key is a hash and a range of ids, and its rows are in id order.

They use plain records, and not LMDB's sorted duplicates (`MDB_DUPSORT`), which could carry no checksum.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from attnindex.store.tables import ID_BYTES, Tables, id_key

Metadata = Mapping[Any, Any]


class SecondaryIndex(NamedTuple):
    """A secondary index in `table`. Each record covers `span` ids, and a `row` holds an `offset` among them.

    `rows_of` takes an image's metadata and offset, and yields the hash and the bytes of each of its rows.
    """

    table: bytes
    span: int
    row: np.dtype
    rows_of: Callable[[Metadata, int], Iterable[tuple[bytes, bytes]]]

    def records(self, images: Iterable[tuple[int, Metadata]]) -> dict[bytes, bytearray]:
        """Build the records for some images, which are given as their ids and metadata, in id order."""
        records: dict[bytes, bytearray] = defaultdict(bytearray)
        for image_id, metadata in images:
            for prefix, row in self.rows_of(metadata, offset := image_id % self.span):
                records[prefix + id_key(image_id - offset)] += row
        return records

    def add(self, tables: Tables, metadata: Metadata, image_id: int) -> None:
        for key, rows in self.records([(image_id, metadata)]).items():
            others = bytes(tables.find(self.table, key) or b"")
            offsets = np.frombuffer(others, self.row)["offset"]
            at = self.row.itemsize * int(np.searchsorted(offsets, image_id % self.span))
            tables.put(self.table, key, others[:at] + rows + others[at:])

    def remove(self, tables: Tables, metadata: Metadata | None, image_id: int) -> None:
        """Remove an image's rows. If its `metadata` is unknown, every record of its id range is searched."""
        offset = image_id % self.span
        if metadata is None:
            keys = tables.keys_ending(self.table, id_key(image_id - offset))
        else:
            keys = list(self.records([(image_id, metadata)]))
        for key in keys:
            rows = np.frombuffer(bytes(tables.get(self.table, key)), self.row)
            if rest := rows[rows["offset"] != offset].tobytes():
                tables.put(self.table, key, rest)
            else:
                tables.delete(self.table, key)

    def decode(
        self, records: Iterable[tuple[bytes, bytes | bytearray | memoryview]]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the image ids and the rows that these records hold."""
        found = list(records)
        rows = np.frombuffer(b"".join(payload for _, payload in found), self.row)
        first_ids = np.array([int.from_bytes(key[-ID_BYTES:]) for key, _ in found], np.int64)
        lengths = [len(payload) // self.row.itemsize for _, payload in found]
        return np.repeat(first_ids, lengths) + rows["offset"], rows
