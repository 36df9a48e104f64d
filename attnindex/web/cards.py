"""Images and hits as JSON for the page. Coordinates are fractions of the image, to fit any display size."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from attnindex.display.text import counted, printable
from attnindex.results import Hit, Member
from attnindex.store import Entry
from attnindex.web.parameters import id_of
from attnindex.web.uploads import Upload

MIN_WHOLE_FRACTION = 0.95  # A box that covers this fraction of its image counts as the whole image.

Json = dict[str, Any]


def entry_card(entry: Entry) -> Json:
    """Return a stored image's card. It has no `searchBox`, since a search by key already uses its box."""
    return _card(entry.key, entry.size) | {
        "box": fractions(entry.box, entry.size),
        "fields": _fields(entry.metadata),
        "hasPicture": entry.has_preview,
        "bytes": entry.nbytes if entry.path else None,  # Without a path, this may be an array's size.
    }


def region_card(region: Hit | Member) -> Json:
    """Return a region's card. A click searches for the region, unless that is nearly the whole image."""
    (x0, y0, x1, y1), (width, height) = region.box, region.size
    box = fractions(region.box, region.size)
    is_whole = (x1 - x0) * (y1 - y0) >= MIN_WHOLE_FRACTION * width * height
    return _card(region.key, region.size) | {"box": box, "searchBox": None if is_whole else box}


def hit_card(hit: Hit, query_size: tuple[int, int]) -> Json:
    return region_card(hit) | {
        "fields": _fields(hit.metadata),
        "score": hit.score,
        "verified": hit.verified,
        "confidence": hit.confidence,
        "outline": corners(hit.outline, hit.size),
        "inQuery": {
            "box": fractions(hit.query_box, query_size),
            "outline": corners(hit.query_outline, query_size),
        },
    }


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


def corners(outline: Iterable[Sequence[float]] | None, size: tuple[int, int]) -> list | None:
    """Return an outline's corners as fractions. They may lie outside the image."""
    return None if outline is None else [fractions(corner, size) for corner in outline]


def _card(key: str, size: tuple[int, int]) -> Json:
    id = id_of(key)
    return {"id": id, "key": printable(key), "picture": f"api/preview?id={id}", "size": size}


def _fields(metadata: Mapping[Any, Any]) -> list[tuple[str, str]]:
    return [(printable(_plain_text(name)), printable(_plain_text(value))) for name, value in metadata.items()]


def _plain_text(value: object) -> str:
    """Return a metadata value as a person would write it."""
    match value:
        case None:
            return "none"
        case bool():
            return "yes" if value else "no"
        case datetime():
            return value.isoformat(" ", "seconds")
        case bytes():
            return counted(len(value), "byte")
        case Mapping():
            fields = (f"{_plain_text(name)}: {_plain_text(item)}" for name, item in value.items())
            return f"({', '.join(fields)})"
        case list() | tuple():
            return ", ".join(map(_plain_text, value))
        case _:
            return str(value)
