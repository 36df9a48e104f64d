"""The hash index on metadata, which serves equality filters. It lists the ids for each field and value."""

import numbers
import struct
from typing import Any

import numpy as np
from xxhash import xxh3_64_digest

from attnindex.store.metadata import TEXT_ERRORS
from attnindex.store.secondary import Metadata, SecondaryIndex
from attnindex.store.tables import Table


def _rows_of(metadata: Metadata, offset: int) -> list[tuple[bytes, bytes]]:
    hashes = {field_hash(name, value) for name, value in metadata.items()}
    return [(prefix, offset.to_bytes(2, "little")) for prefix in hashes]


# A full list of 512 ids is 1 KB, which is quick to rewrite.
FIELDS = SecondaryIndex(Table.FIELDS, span=512, row=np.dtype([("offset", "<u2")]), rows_of=_rows_of)


def value_hash(value: object) -> bytes:
    return xxh3_64_digest(_canonical(value))


def has_exact_hash(value: object) -> bool:
    """Return whether only values equal to `value` have its canonical form, from which its hash is made."""
    if isinstance(value, int | float):
        return abs(value) < 2**53  # Larger integers are rounded to a float.
    return value is None or isinstance(value, str | bytes)


def field_hash(name: object, value: object) -> bytes:
    """Hash one top-level field. Fields that are equal in Python have the same hash, as do a few others."""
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
