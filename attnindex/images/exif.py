"""The few EXIF tags that matter here. Pillow's `getexif` is avoided: it warns of damage in any other."""

import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_MAKE, _SETTINGS, _MAKER_NOTE = 0x010F, 0x8769, 0x927C
_SHORT = 3  # The type of a 16-bit value.


def exif_tags(info: Mapping[Any, Any]) -> dict[int, int]:
    """Return the tags in the `info` of a PIL image, each with its number or offset, up to any damage."""
    tags: dict[int, int] = {}

    def read(start: int) -> None:
        (count,) = struct.unpack_from(order + "H", block, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", block, entry)
            tags.setdefault(
                tag, *struct.unpack_from(order + ("H" if kind == _SHORT else "I"), block, entry + 8)
            )

    with suppress(struct.error, TypeError, ValueError):
        block = info.get("exif") or b""
        if not block and (text := info.get("Raw profile type exif") or info.get("Raw profile type APP1")):
            block = bytes.fromhex("".join(text.split()[2:]))  # In a PNG: a name, a length, then hex digits.
        block = block.removeprefix(b"Exif\0\0")
        order = "<" if block.startswith(b"II") else ">"
        read(*struct.unpack_from(order + "I", block, 4))
        if _SETTINGS in tags:
            read(tags[_SETTINGS])
    return tags


def camera_signs(info: Mapping[Any, Any]) -> int:
    """Count the maker's name and the maker's notes, which editors and messengers drop, the notes first."""
    return len(exif_tags(info).keys() & {_MAKE, _MAKER_NOTE})
