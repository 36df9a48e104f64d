"""Attention-based image search in one file.

>>> index = attnindex.Index.open("photos.attn")
>>> index.add("cat.jpg")
>>> hits = index.query("kitten.jpg", k=5)
"""

from typing import TYPE_CHECKING

from attnindex.errors import DamagedIndexError, Error, ImageError, PresetError, StoreError

if TYPE_CHECKING:
    from attnindex.index import Index
    from attnindex.ingest.report import Failure, Report
    from attnindex.inspection import find_regions, saliency_map
    from attnindex.maintenance.integrity import check_file, restore
    from attnindex.maintenance.repair import repair
    from attnindex.papers.ozyer.locating import locate
    from attnindex.quality.audit import Finding
    from attnindex.quality.evaluation import Evaluation
    from attnindex.results import Answer, Hit, Track
    from attnindex.store import Entry
    from attnindex.tracking.tracker import Tracker

__all__ = [
    "Answer",
    "DamagedIndexError",
    "Entry",
    "Error",
    "Evaluation",
    "Failure",
    "Finding",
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
                import attnindex.maintenance.repair as home
            case "Failure" | "Report":
                import attnindex.ingest.report as home
            case "find_regions" | "saliency_map":
                import attnindex.inspection as home
            case "check_file" | "restore":
                import attnindex.maintenance.integrity as home
            case "locate":
                import attnindex.papers.ozyer.locating as home
            case "Finding":
                import attnindex.quality.audit as home
            case "Evaluation":
                import attnindex.quality.evaluation as home
            case "Tracker":
                import attnindex.tracking.tracker as home
            case "Answer" | "Hit" | "Track":
                import attnindex.results as home
            case "Entry":
                import attnindex.store as home
            case _:
                raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(home, name)
