"""Reading the few EXIF tags that we need. Pillow's `getexif` would warn about damage in any other tag."""

import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

_EXIF_IFD = 0x8769  # The offset of the directory that holds the camera's settings.
_SHORT = 3  # The field type of a 16-bit value.


def exif_tags(info: Mapping[Any, Any]) -> dict[int, int]:
    """Return the EXIF tags in the `info` of a PIL image, each with its value or offset. Stop at damage."""
    tags: dict[int, int] = {}

    def read_ifd(start: int) -> None:
        (count,) = struct.unpack_from(order + "H", block, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", block, entry)
            tags.setdefault(
                tag, *struct.unpack_from(order + ("H" if kind == _SHORT else "I"), block, entry + 8)
            )

    with suppress(struct.error, TypeError, ValueError):
        block = info.get("exif") or b""
        if not block and (text := info.get("Raw profile type exif") or info.get("Raw profile type APP1")):
            # A PNG's raw profile is a name, a length, and then hex digits.
            block = bytes.fromhex("".join(text.split()[2:]))
        block = block.removeprefix(b"Exif\0\0")
        order = "<" if block.startswith(b"II") else ">"
        read_ifd(*struct.unpack_from(order + "I", block, 4))
        if _EXIF_IFD in tags:
            read_ifd(tags[_EXIF_IFD])
    return tags
