"""Users' metadata: what is accepted, and how it is encoded."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

import msgpack

MAX_METADATA_BYTES = 2**20
MAX_METADATA_DEPTH = 32

_MSGPACK_INTEGERS = range(-(2**63), 2**64)  # The integers that MessagePack can hold.

# File names that are not UTF-8 reach Python as text with lone surrogates.
TEXT_ERRORS = "surrogatepass"

_DATE_EXTENSION = 1  # Our two MessagePack extension types both hold ISO 8601 text.
_DATETIME_EXTENSION = 2


def _pack_time(value: date) -> msgpack.ExtType:
    return msgpack.ExtType(
        _DATETIME_EXTENSION if isinstance(value, datetime) else _DATE_EXTENSION, value.isoformat().encode()
    )


def _unpack_time(code: int, text: bytes) -> date:
    return (datetime if code == _DATETIME_EXTENSION else date).fromisoformat(text.decode())


def pack(value: object) -> bytes:
    return msgpack.packb(value, default=_pack_time, unicode_errors=TEXT_ERRORS)


def unpack(data: bytes | memoryview) -> Any:
    return msgpack.unpackb(data, ext_hook=_unpack_time, unicode_errors=TEXT_ERRORS, strict_map_key=False)


def pack_metadata(metadata: Mapping[Any, Any] | None) -> bytes | None:
    """Encode `metadata`, refusing any value that would not be decoded to an equal one of the same type."""
    if metadata is None:
        return None
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}")
    fields = dict(metadata)
    # Validation stops at the size limit, so a huge or cyclic structure is refused before it is encoded.
    if _validate(fields, 1, MAX_METADATA_BYTES) < 0 or len(data := pack(fields)) > MAX_METADATA_BYTES:
        raise ValueError(f"metadata is limited to {MAX_METADATA_BYTES:,} bytes")
    return data


def _validate(value: Any, depth: int, budget: int) -> int:
    """Check the types in `value`, and return the byte `budget` minus a lower bound on its encoded size."""
    kind = type(value)
    if kind is dict or kind is list:
        if depth > MAX_METADATA_DEPTH:
            raise ValueError(f"metadata is limited to {MAX_METADATA_DEPTH} levels of nesting")
        for item in value:
            budget = _validate(item, depth + 1, budget)
            if kind is dict:
                budget = _validate(value[item], depth + 1, budget)
            if budget < 0:
                break
    elif kind is str or kind is bytes:
        budget -= len(value)
    elif kind is int:
        if value not in _MSGPACK_INTEGERS:
            raise ValueError("an integer in metadata must fit in 64 bits; store a larger one as text")
    elif not (value is None or kind in (bool, float, date, datetime)):
        raise TypeError(
            f"metadata holds a {kind.__name__}, which would not come back as one; "
            "use plain dict, list, str, bytes, int, float, bool, None, date and datetime"
        )
    return budget - 1
