"""Attention-based image search in one file.

>>> index = attnindex.Index.open("photos.attn")
>>> index.add("cat.jpg")
>>> hits = index.query("kitten.jpg", k=5)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from attnindex.errors import DamagedIndexError, Error, ImageError, PresetError, StoreError

if TYPE_CHECKING:
    from attnindex.index import Index
    from attnindex.ingest.report import Failure, Report
    from attnindex.inspection import find_regions, saliency_map
    from attnindex.locating import locate
    from attnindex.results import Hit
    from attnindex.store import Entry, check_file

# Each name is imported on first use, so that importing the package loads neither NumPy nor numba.
_HOMES = {
    "Entry": "store",
    "Failure": "ingest.report",
    "Hit": "results",
    "Index": "index",
    "Report": "ingest.report",
    "check_file": "store",
    "find_regions": "inspection",
    "locate": "locating",
    "saliency_map": "inspection",
}

__all__ = [
    "DamagedIndexError",
    "Entry",
    "Error",
    "Failure",
    "Hit",
    "ImageError",
    "Index",
    "PresetError",
    "Report",
    "StoreError",
    "check_file",
    "find_regions",
    "locate",
    "saliency_map",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # Type checkers would accept any misspelt name of a module that has this.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
