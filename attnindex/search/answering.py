"""The way of a query, from its description to its hits."""

import operator
from collections.abc import Mapping

from attnindex.results import Hit
from attnindex.search.query import Matching, Options, Query
from attnindex.search.ranking import Search, rank
from attnindex.search.shortlist import Where, shortlist
from attnindex.store import Snapshot

__all__ = ["Options", "find"]

SHORTLIST = 500  # Images ranked in full, at least; and this many for each hit that is asked for:
SHORTLIST_PER_HIT = 4


def find(
    snapshot: Snapshot, matching: Matching, query: Query, k: int, *, where: Where | None, exact: bool
) -> list[Hit]:
    """Return the `k` best hits among the images that pass `where`."""
    if operator.index(k) < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    if not (where is None or isinstance(where, Mapping) or callable(where)):
        raise TypeError(f"where takes a dict of metadata values or a function, not {type(where).__name__}")
    if not snapshot.count:
        return []
    search = Search(snapshot, matching, query)
    size = None if exact else max(SHORTLIST, SHORTLIST_PER_HIT * k)
    return rank(snapshot, shortlist(snapshot, where, size, search.scan), search.judge, k)
