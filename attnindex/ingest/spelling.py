"""One spelling for each path, on file systems that ignore letter case or Unicode's normal forms.

A file's path is its key, so `photos/a.jpg` and `Photos/A.JPG` must not give two entries. The spelling that
counts is the one that the folders list. This holds on Windows and macOS, and for FAT or SMB drives on Linux.
"""

import os
import unicodedata
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from attnindex.images import absolute_path

_CACHED_LISTINGS = 32  # This is enough for all the folders on the way to a file.


def folded(path: str) -> str:
    """Return a form that is equal for any two spellings that some file system takes for the same."""
    return unicodedata.normalize("NFD", path).casefold()


def listed_path(path: str | os.PathLike[str]) -> str:
    """Return the `absolute_path`, with each part that exists spelt as its folder lists it."""
    anchor, *names = Path(absolute_path(path)).parts
    spelt = anchor.upper() if anchor[1:2] == ":" else anchor  # Windows lists a drive's letter as a capital.
    for name in names:
        spelt = os.path.join(spelt, _listed_name(spelt, name))  # noqa: PTH118 (pathlib is slow)
    return spelt


def forget_listings() -> None:
    """Drop the cached listings. On FAT, a rename need not change the time by which they are renewed."""
    _listing.cache_clear()


def _listed_name(folder: str, name: str) -> str:
    with suppress(OSError, ValueError):
        if _has_other_spellings(folder, name):
            listed = _listing(folder, Path(folder).stat().st_mtime_ns).get(folded(name), [name])
            return name if name in listed else listed[0]
    return name


def _has_other_spellings(folder: str, name: str) -> bool:
    """Return whether another spelling leads to the same file. On most of Linux, this spares the listing."""

    def signature(spelling: str) -> tuple[int, int]:
        status = os.lstat(os.path.join(folder, spelling))  # noqa: PTH118
        return status.st_size, status.st_mtime_ns  # Some drivers give each spelling an inode of its own.

    # Only ASCII is swapped if there is any, since file systems disagree about letters such as "ß".
    swapped = "".join(letter.swapcase() if letter.isascii() else letter for letter in name)
    others = {swapped if swapped != name else name.swapcase()}
    others |= {unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)}
    for other in others - {name}:
        with suppress(FileNotFoundError):
            if signature(other) == signature(name):
                return True
    return False


@lru_cache(_CACHED_LISTINGS)
def _listing(folder: str, _mtime_ns: int) -> dict[str, list[str]]:
    """Return a folder's names by their folded forms."""
    names: dict[str, list[str]] = {}
    for name in os.listdir(folder):  # noqa: PTH208
        names.setdefault(folded(name), []).append(name)
    return names
