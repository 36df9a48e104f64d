"""Setting up a search: the ranker that a query's options and marks call for."""

from attnindex.jobs.feedback.marks import Marks
from attnindex.jobs.feedback.reranking import FeedbackRanker
from attnindex.results import Hit
from attnindex.search.filters import Filter
from attnindex.search.hits import Selection
from attnindex.search.matcher import Matcher
from attnindex.search.retrieval import Search
from attnindex.search.scoring import Scorer
from attnindex.store import Snapshot
from attnindex.vision.query import Query


def find(
    allowed: Filter,
    matcher: Matcher,
    query: Query,
    wanted: Selection,
    *,
    exact: bool = False,
    marks: Marks | None = None,
) -> list[Hit]:
    """Return the `wanted` hits among the `allowed` images."""
    if not allowed.most:
        return []
    scorer = make_scorer(allowed.snapshot, matcher, query)
    return Search(FeedbackRanker(scorer, marks) if marks else scorer, allowed, exact=exact).find(wanted)


def make_scorer(snapshot: Snapshot, matcher: Matcher, query: Query) -> Scorer:
    if matcher.options.has_variants:
        from attnindex.papers.ozyer.variants import VariantScorer

        return VariantScorer(snapshot, matcher, query)
    return Scorer(snapshot, matcher, query)
