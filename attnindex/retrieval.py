"""The way of a query, from its description to its hits."""

import operator
from collections.abc import Mapping

from attnindex.feedback.marks import Marks
from attnindex.results import Hit
from attnindex.search.candidates import Where, shortlist
from attnindex.search.matcher import Matching, Options, Query
from attnindex.search.scoring import Search, rank
from attnindex.store import Snapshot

__all__ = ["Marks", "Options", "find"]

SHORTLIST_PER_HIT = 8  # A long list of hits needs a longer shortlist than the preset's.


def shortlist_size(matching: Matching, k: int) -> int:
    return max(matching.shortlist, SHORTLIST_PER_HIT * k)


def find(
    snapshot: Snapshot,
    matching: Matching,
    query: Query,
    k: int,
    *,
    where: Where | None,
    exact: bool,
    marks: Marks | None = None,
) -> list[Hit]:
    """Return the `k` best hits among the images that pass `where`."""
    if operator.index(k) < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    if not (where is None or isinstance(where, Mapping) or callable(where)):
        raise TypeError(f"where takes a dict of metadata values or a function, not {type(where).__name__}")
    if not snapshot.count:
        return []
    search = Search(snapshot, matching, query)
    size = None if exact else shortlist_size(matching, k)
    if size and query.boxed:
        size *= 2  # One region's code says less than several do, and one region is quicker to rank.
    if marks is not None:
        from attnindex.feedback.reranking import Round  # A plain first query should not wait for this.

        learnt = Round(search, marks)
        # Marks reach new images through the codes. Features that have none are ranked in full.
        coded = query.options.features not in matching.unsketched
        size = size + len(marks.ids) if size and coded else None
        return learnt.rank(shortlist(snapshot, where, size, learnt.scan), k)
    return rank(snapshot, shortlist(snapshot, where, size, search.scan), search.judge, k)
