"""The stages of a search, from a described query to its hits.

There is no query expansion. It gains at most 0.03 mAP, and makes a score depend on the other hits.
"""

import operator

from attnindex.feedback.marks import Marks
from attnindex.presets.default.matcher import DefaultMatcher
from attnindex.query import Options, Query
from attnindex.results import Hit
from attnindex.search.candidates import find_candidates
from attnindex.search.filters import Filter, Where
from attnindex.search.hits import best_hits
from attnindex.search.matcher import Matcher
from attnindex.search.scoring import Ranker, Scorer
from attnindex.store import Snapshot

SHORTLIST_PER_HIT = 8  # A long list of hits needs a longer shortlist than the preset's.


def find(
    snapshot: Snapshot,
    matcher: Matcher,
    query: Query,
    k: int,
    *,
    where: Where | None = None,
    exact: bool = False,
    marks: Marks | None = None,
) -> list[Hit]:
    """Return the `k` best hits among the images that pass `where`."""
    if operator.index(k) < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    allowed = Filter(snapshot, where)
    if not snapshot.count:
        return []
    # One region's code says less than several do, and one region is quicker to score.
    size = shortlist_size(matcher, k) * (2 if query.boxed else 1)

    ranker = _with_feedback(make_scorer(snapshot, matcher, query), marks)
    ids = allowed.ids() if exact else find_candidates(allowed, size, [ranker.candidates])
    scores = ranker.score(ids)
    return best_hits(snapshot, scores, k)


def shortlist_size(matcher: Matcher, k: int) -> int:
    return max(matcher.shortlist, SHORTLIST_PER_HIT * k)


def make_scorer(snapshot: Snapshot, matcher: Matcher, query: Query) -> Scorer:
    if matcher.options.has_variants:
        from attnindex.papers.ozyer.variants import VariantScorer

        return VariantScorer(snapshot, matcher, query)
    return Scorer(snapshot, matcher, query)


def _with_feedback(scorer: Scorer, marks: Marks | None) -> Ranker:
    if marks is not None:
        from attnindex.feedback.reranking import FeedbackRanker

        return FeedbackRanker(scorer, marks)
    return scorer


def load_matcher(preset: str, options: Options) -> Matcher:
    """Return how a preset compares regions under `options`; refuse those that it cannot serve."""
    matcher = _matcher(preset, options)
    if options.has_variants:
        from attnindex.papers.ozyer.variants import check_variants

        check_variants(options, preset, matcher.features)
    return matcher


def _matcher(name: str, options: Options) -> Matcher:
    if name == "neural":
        from attnindex.presets.neural.matcher import NeuralMatcher

        return NeuralMatcher(options)
    if name == "abir":
        from attnindex.papers.ozyer.matcher import AbirMatcher

        return AbirMatcher(options)
    if name == "roi":
        from attnindex.papers.marques.matcher import RoiMatcher

        return RoiMatcher(options)
    if name == "bof":
        from attnindex.papers.li.matcher import BofMatcher

        return BofMatcher(options)
    return DefaultMatcher(options)
