"""The colour boxes of AVIF, HEIC and JPEG 2000 files, where their decoders do not report them.

Colours are returned as the `info` of a PIL image would hold them.
"""

import re
from typing import Any


def code_points(data: bytes) -> dict[str, Any]:
    """Find the code points of an AVIF or HEIC file's first picture, and not those of a clip in it."""
    box = re.search(rb"colrnclx\0(.)\0(.)", _content(data, rb"iprp(....)ipco"), re.DOTALL)
    if box is None:
        return {}
    return {"nclx_profile": {"color_primaries": ord(box[1]), "transfer_characteristics": ord(box[2])}}


def has_gain_map(data: bytes) -> bool:
    """Whether a HEIC file also holds a tone-mapped version of its picture, which has colours of its own."""
    return b"tmap" in _content(data, rb"(....)iinf")


def jpeg2000_profile(data: bytes) -> dict[str, Any]:
    """Find the ICC profile in a JPEG 2000 file's header."""
    # Methods 2 and 3 are profiles. The method, a precedence and an accuracy come first.
    profile = _content(_content(data, rb"(....)jp2h"), rb"(....)colr(?=[\2\3])")[3:]
    return {"icc_profile": profile} if profile else {}


def _content(data: bytes, pattern: bytes) -> bytes:
    """Return the content of the first box that starts as `pattern`, whose group is the box's length."""
    found = re.search(pattern, data, re.DOTALL)
    return data[found.end() : found.start(1) + int.from_bytes(found[1])] if found else b""
