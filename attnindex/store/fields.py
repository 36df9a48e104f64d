"""The table that finds images by their metadata: for each field and value, lists of ids.

These are plain records, not LMDB's sorted duplicates, which would carry no checksum and which crash the
compacting copy of lmdb 3.0.
"""

import numbers
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from xxhash import xxh3_64_digest

from attnindex.store.metadata import TEXT_ERRORS
from attnindex.store.tables import ID_BYTES, Table, Tables, id_key

_SPAN = 512  # Consecutive ids that share a list. A full list is 1 KB, which is quick to rewrite.
_OFFSET = np.dtype("<u2")


def list_keys(metadata: Mapping[Any, Any], image_id: int) -> set[bytes]:
    """Return the keys of the lists in which an image belongs."""
    first = id_key(image_id - image_id % _SPAN)
    return {_hash(name, value) + first for name, value in metadata.items()}


def list_item(image_id: int) -> bytes:
    return (image_id % _SPAN).to_bytes(_OFFSET.itemsize, "little")


def add_fields(tables: Tables, metadata: Mapping[Any, Any], image_id: int) -> None:
    for key in list_keys(metadata, image_id):
        others = bytes(tables.find(Table.FIELDS, key) or b"")
        at = _OFFSET.itemsize * int(np.searchsorted(np.frombuffer(others, _OFFSET), image_id % _SPAN))
        tables.put(Table.FIELDS, key, others[:at] + list_item(image_id) + others[at:])


def remove_fields(tables: Tables, metadata: Mapping[Any, Any] | None, image_id: int) -> None:
    """Take an image off its lists. If its `metadata` is not known, every list is searched for it."""
    first = id_key(image_id - image_id % _SPAN)
    for key in tables.keys_ending(Table.FIELDS, first) if metadata is None else list_keys(metadata, image_id):
        offsets = np.frombuffer(bytes(tables.get(Table.FIELDS, key)), _OFFSET)
        if rest := offsets[offsets != image_id % _SPAN].tobytes():
            tables.put(Table.FIELDS, key, rest)
        else:
            tables.delete(Table.FIELDS, key)


def ids_having(tables: Tables, name: object, value: object) -> np.ndarray:
    prefix = _hash(name, value)
    records = list(tables.scan(Table.FIELDS, prefix))
    firsts = np.array([int.from_bytes(key[-ID_BYTES:]) for key, _ in records], np.int64)
    lengths = [len(payload) // _OFFSET.itemsize for _, payload in records]
    return np.repeat(firsts, lengths) + np.frombuffer(b"".join(payload for _, payload in records), _OFFSET)


def value_hash(value: object) -> bytes:
    return xxh3_64_digest(_canonical(value))


def hashes_alone(value: object) -> bool:
    """Tell whether no unequal value has the canonical form of `value`, from which its hash is made."""
    if isinstance(value, int | float):
        return abs(value) < 2**53  # Larger integers are rounded.
    return value is None or isinstance(value, str | bytes)


def _hash(name: object, value: object) -> bytes:
    """Hash one top-level field. Fields that Python holds equal hash alike; a few others do too."""
    return xxh3_64_digest(value_hash(name) + _canonical(value))


def _canonical(value: Any) -> bytes:
    if isinstance(value, str):
        return b"s" + value.encode(errors=TEXT_ERRORS)
    if isinstance(value, bytes | bytearray):
        return b"b" + value
    if isinstance(value, numbers.Number | np.bool_):
        try:
            number = complex(value).real  # type: ignore[arg-type]
        except OverflowError:
            return b"o"
        # Adding zero turns -0.0 into 0.0. NaN has many encodings, and equals nothing.
        return b"n" + struct.pack("<d", number + 0.0) if number == number else b"o"
    return b"z" if value is None else b"o"
