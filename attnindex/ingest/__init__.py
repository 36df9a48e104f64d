"""Getting images into an index: one, many, a folder, another index, or its own again."""

from attnindex.ingest.adding import Item, add_many, add_one
from attnindex.ingest.describing import Describer, recipe_of
from attnindex.ingest.merging import merge
from attnindex.ingest.rebuilding import rebuild
from attnindex.ingest.report import Failure, Progress, Report
from attnindex.ingest.syncing import sync
from attnindex.ingest.walking import walk

__all__ = [
    "Describer",
    "Failure",
    "Item",
    "Progress",
    "Report",
    "add_many",
    "add_one",
    "merge",
    "rebuild",
    "recipe_of",
    "sync",
    "walk",
]
