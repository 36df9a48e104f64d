"""Searching through the search layer's own entry, with a budget so small that a few images exceed it."""

from attnindex.images import read
from attnindex.presets.default.matcher import DefaultMatcher
from attnindex.presets.table import load_describer
from attnindex.search.budget import SearchOptions
from attnindex.search.filters import Filter
from attnindex.search.options import CompareOptions, Selection
from attnindex.search.retrieval import Search
from attnindex.search.scoring import Scorer
from attnindex.search.stored_query import stored_query
from tests.support.storage import reading

NARROW = SearchOptions(min_aligned=3, shortlist_per_hit=1, wide_shortlist_factor=1)


class NarrowMatcher(DefaultMatcher):
    shortlist = 1


def narrow_search(index, asked, k, *, where=None, scorer=Scorer, **selection):
    """As `Index.query`, or `Index.similar` for a key, with a shortlist of only `k` images."""
    matcher, key = NarrowMatcher(CompareOptions()), asked if isinstance(asked, str) else None
    with reading(index) as snapshot:
        if key:
            query = stored_query(snapshot, matcher, snapshot.id_of(key), None, None)
        else:
            query = load_describer("default").query(read(asked))
        search = Search(scorer(snapshot, matcher, query), Filter(snapshot, where, key), options=NARROW)
        return search.find(Selection(k, **selection))
