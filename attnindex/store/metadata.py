"""Users' metadata: what is accepted, and how it is encoded."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

import msgpack

MAX_METADATA_BYTES = 2**20
MAX_METADATA_DEPTH = 32

_SMALLEST, _LARGEST = -(2**63), 2**64 - 1  # What a MessagePack integer holds.

# File names that are not UTF-8 reach Python as text with lone surrogates.
TEXT_ERRORS = "surrogatepass"

_DATE, _DATETIME = 1, 2  # MessagePack extension types, which hold ISO 8601 text.


def _pack_time(value: date) -> msgpack.ExtType:
    return msgpack.ExtType(_DATETIME if isinstance(value, datetime) else _DATE, value.isoformat().encode())


def _unpack_time(code: int, text: bytes) -> date:
    return (datetime if code == _DATETIME else date).fromisoformat(text.decode())


def pack(value: object) -> bytes:
    return msgpack.packb(value, default=_pack_time, unicode_errors=TEXT_ERRORS)


def unpack(data: bytes | memoryview) -> Any:
    return msgpack.unpackb(data, ext_hook=_unpack_time, unicode_errors=TEXT_ERRORS, strict_map_key=False)


def pack_metadata(metadata: Mapping[Any, Any] | None) -> bytes | None:
    """Encode `metadata`, refusing whatever would not come back as it went in."""
    if metadata is None:
        return None
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}")
    fields = dict(metadata)
    # The walk stops at the limit, so that a huge or endless structure is refused before it is encoded.
    if _measure(fields, 1, MAX_METADATA_BYTES) < 0 or len(data := pack(fields)) > MAX_METADATA_BYTES:
        raise ValueError(f"metadata is limited to {MAX_METADATA_BYTES:,} bytes")
    return data


def _measure(value: Any, depth: int, room: int) -> int:
    """Check the types in `value`, and return `room` less a lower bound on its encoded size."""
    kind = type(value)
    if kind is dict or kind is list:
        if depth > MAX_METADATA_DEPTH:
            raise ValueError(f"metadata is limited to {MAX_METADATA_DEPTH} levels of nesting")
        for item in value:
            room = _measure(item, depth + 1, room)
            if kind is dict:
                room = _measure(value[item], depth + 1, room)
            if room < 0:
                break
    elif kind is str or kind is bytes:
        room -= len(value)
    elif kind is int:
        if not _SMALLEST <= value <= _LARGEST:
            raise ValueError("an integer in metadata must fit in 64 bits; store a larger one as text")
    elif not (value is None or kind in (bool, float, date, datetime)):
        raise TypeError(
            f"metadata holds a {kind.__name__}, which would not come back as one; "
            "use plain dict, list, str, bytes, int, float, bool, None, date and datetime"
        )
    return room - 1
