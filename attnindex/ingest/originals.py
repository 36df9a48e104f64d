"""The files from which stored images were added."""

from contextlib import suppress

from attnindex.errors import ImageError
from attnindex.images import Source, read
from attnindex.store import Entry


def read_original(entry: Entry) -> Source | None:
    """Return the file of `entry`, if it still is the image that was indexed."""
    with suppress(ImageError):
        if entry.path is not None and (source := read(entry.path)).digest == entry.digest:
            return source
    return None
