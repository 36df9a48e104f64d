"""Reading the colour boxes of AVIF, HEIC and JPEG 2000 files, where their decoders do not report them.

The results have the keys that the `info` of a PIL image would have.
"""

import re
from typing import Any


def code_points(data: bytes) -> dict[str, Any]:
    """Find the CICP code points of an AVIF or HEIC file's first picture, ignoring any embedded video."""
    box = re.search(rb"colrnclx\0(.)\0(.)", box_content(data, rb"iprp(....)ipco"), re.DOTALL)
    if box is None:
        return {}
    return {"nclx_profile": {"color_primaries": ord(box[1]), "transfer_characteristics": ord(box[2])}}


def has_gain_map(data: bytes) -> bool:
    """Whether a HEIC file also holds a tone-mapped version of its picture, which has colours of its own."""
    return b"tmap" in box_content(data, rb"(....)iinf")


def jpeg2000_profile(data: bytes) -> dict[str, Any]:
    """Find the ICC profile in a JPEG 2000 file's header."""
    # Colour methods 2 and 3 are ICC profiles. Three bytes come first: method, precedence and approximation.
    profile = box_content(box_content(data, rb"(....)jp2h"), rb"(....)colr(?=[\2\3])")[3:]
    return {"icc_profile": profile} if profile else {}


def box_content(data: bytes, pattern: bytes) -> bytes:
    """Return the content of the first box whose start matches `pattern`. Group 1 is the box's length."""
    found = re.search(pattern, data, re.DOTALL)
    return data[found.end() : found.start(1) + int.from_bytes(found[1])] if found else b""
