"""Images and hits as the page gets them. Places are fractions of the image, so they fit any display size."""

from collections.abc import Mapping, Sequence
from typing import Any

from attnindex.display.text import counted, printable
from attnindex.results import Hit
from attnindex.store import Entry
from attnindex.web.parameters import id_of
from attnindex.web.uploads import Upload

Json = dict[str, Any]


def card(key: str, size: tuple[int, int], box: Sequence[float] | None = None) -> Json:
    """Return what it takes to show the image under `key`, and to search with it."""
    id = id_of(key)
    return {
        "id": id,
        "key": printable(key),
        "picture": f"api/preview?id={id}",
        "size": size,
        "box": fractions(box, size),
    }


def entry_card(entry: Entry) -> Json:
    return card(entry.key, entry.size) | {"fields": _fields(entry.metadata), "hasPicture": entry.has_preview}


def hit_card(hit: Hit) -> Json:
    return card(hit.key, hit.size, hit.box) | {"fields": _fields(hit.metadata), "score": hit.score}


def upload_card(id: str, upload: Upload) -> Json:
    return {
        "key": printable(upload.source.name),
        "picture": f"api/uploads/{id}",
        "size": upload.size,
        "hasPicture": True,
    }


def fractions(place: Sequence[float] | None, size: tuple[int, int]) -> list[float] | None:
    """Return a point (x, y) or a box (x0, y0, x1, y1) as fractions of an image of `size`."""
    return None if place is None else [float(value) / size[axis % 2] for axis, value in enumerate(place)]


def _fields(metadata: Mapping[Any, Any]) -> list[tuple[str, str]]:
    return [(printable(_words(name)), printable(_words(value))) for name, value in metadata.items()]


def _words(value: object) -> str:
    """Return a metadata value as a person would write it."""
    match value:
        case None:
            return "none"
        case bool():
            return "yes" if value else "no"
        case bytes():
            return counted(len(value), "byte")
        case Mapping():
            return "(" + ", ".join(f"{_words(name)}: {_words(item)}" for name, item in value.items()) + ")"
        case list() | tuple():
            return ", ".join(map(_words, value))
        case _:
            return str(value)
