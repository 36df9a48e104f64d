"""Attention-based image search in one file.

>>> index = attnindex.Index.open("photos.attn")
>>> index.add("cat.jpg")
>>> hits = index.query("kitten.jpg", k=5)
"""

from typing import TYPE_CHECKING

from attnindex.errors import DamagedIndexError, Error, ImageError, PresetError, StoreError

if TYPE_CHECKING:
    from attnindex.index import Index
    from attnindex.jobs.ingest.repair import repair
    from attnindex.jobs.ingest.report import Failure, Report
    from attnindex.jobs.inspection import find_regions, saliency_map
    from attnindex.jobs.integrity import check_file, restore
    from attnindex.jobs.locating import locate
    from attnindex.jobs.tracking.tracker import Tracker
    from attnindex.results import Hit, Track
    from attnindex.store import Entry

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
    "Track",
    "Tracker",
    "check_file",
    "find_regions",
    "locate",
    "repair",
    "restore",
    "saliency_map",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # Type checkers would accept any misspelt name of a module that has this.

    def __getattr__(name: str) -> object:
        """Import each name on first use, so that importing the package loads neither NumPy nor numba."""
        match name:
            case "Index":
                import attnindex.index as home
            case "repair":
                import attnindex.jobs.ingest.repair as home
            case "Failure" | "Report":
                import attnindex.jobs.ingest.report as home
            case "find_regions" | "saliency_map":
                import attnindex.jobs.inspection as home
            case "check_file" | "restore":
                import attnindex.jobs.integrity as home
            case "locate":
                import attnindex.jobs.locating as home
            case "Tracker":
                import attnindex.jobs.tracking.tracker as home
            case "Hit" | "Track":
                import attnindex.results as home
            case "Entry":
                import attnindex.store as home
            case _:
                raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(home, name)
