"""Choosing the scorer for a query: the usual one, or one of the thesis' variants."""

from attnindex.papers.ozyer.variants import VariantScorer
from attnindex.search.matcher import Matcher
from attnindex.search.scoring import Scorer
from attnindex.store import Snapshot
from attnindex.vision.query import Query


def make_scorer(snapshot: Snapshot, matcher: Matcher, query: Query) -> Scorer:
    return (VariantScorer if matcher.options.has_variants else Scorer)(snapshot, matcher, query)
