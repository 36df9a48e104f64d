"""Keys and metadata as text that is safe to show."""

import json
import math
import re
from collections.abc import Hashable, Mapping
from datetime import date
from pathlib import PurePath
from typing import Any

MAX_LABEL_LENGTH = 28  # A longer label would cover too much of its picture.
# These say what each value of `match` promises in `duplicates`.
MATCHES = {
    "copy": "The first of each group holds all that the others hold, so deleting those loses nothing.",
    "edit": "Versions may have a watermark, a filter or metadata of their own. Look before you delete.",
    "shot": "Other shots of a scene count too, the sharpest first. Look before you delete.",
}
# Control characters would drive a terminal, and surrogates (a file name's stray bytes) cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return `text` on one line, with backslash escapes for what cannot be shown."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shortened(text: str, length: int) -> str:
    """Return `text` printable and cut to `length`. The end is kept, since it says most about a path."""
    text = printable(text)
    return text if len(text) <= length else "…" + text[1 - length :]


def jsonable(value: Any) -> Any:
    """Return `value` as strict JSON can hold it: bytes as hex, dates in ISO 8601, and the rest as text."""
    if isinstance(value, Mapping):
        return {str(jsonable(name)): jsonable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, date):
        return value.isoformat()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(value)


def metadata_text(metadata: Mapping[str, Any] | None) -> str:
    """Return metadata as printable JSON, or nothing if there is none."""
    return printable(json.dumps(jsonable(metadata), ensure_ascii=False)) if metadata else ""


def counted(count: int, noun: str) -> str:
    """Return "1 image" or "2,000 images"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def file_size(nbytes: int) -> str:
    """Return "830 KB" or "2.4 MB"."""
    return f"{math.ceil(nbytes / 1e3)} KB" if nbytes <= 999_000 else f"{nbytes / 1e6:,.1f} MB"


def label(key: str, metadata: Mapping[Any, Any], field: Hashable | None = None) -> str:
    """Return an image's short label: this metadata field if it has it, or else its key or file name."""
    if field is not None and field in metadata:
        return shortened(str(jsonable(metadata[field])), MAX_LABEL_LENGTH)
    return shortened(PurePath(key).name if PurePath(key).is_absolute() else key, MAX_LABEL_LENGTH)
