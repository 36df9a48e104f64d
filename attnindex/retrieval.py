"""The stages of a search, from a described query to its hits.

There is no query expansion: it would gain at most 0.03 mAP, and make a score depend on the other hits.
"""

import numpy as np

from attnindex.feedback.marks import Marks
from attnindex.presets.default.matcher import DefaultMatcher
from attnindex.query import Options, Query
from attnindex.results import Hit
from attnindex.search.candidates import find_candidates
from attnindex.search.filters import Filter, Where
from attnindex.search.hits import Selection, best_hits
from attnindex.search.matcher import Matcher
from attnindex.search.scoring import Ranker, Scorer
from attnindex.search.verification import Alignment, verify
from attnindex.search.votes import Votes
from attnindex.store import Snapshot

SHORTLIST_PER_HIT = 8  # A long list of hits needs a longer shortlist than the preset's.
LEAST_CHECKED, CHECKED_PER_HIT = 32, 3  # The images with the most votes, which are aligned with the query.
# If none of those is verified, more are aligned, since a hard view of an object gets few votes. That helps
# less in a large index, so their number is `DEEP_IMAGES` over its size, from `LEAST_DEEP` to `MOST_DEEP`.
DEEP_IMAGES, LEAST_DEEP, MOST_DEEP = 1_500_000, 40, 300
IMAGES_PER_GROUP = 4  # With `group_by`, a search takes this many times more hits until it has enough groups.


def find(
    snapshot: Snapshot,
    matcher: Matcher,
    query: Query,
    wanted: Selection,
    *,
    where: Where | None = None,
    without: str | None = None,
    exact: bool = False,
    marks: Marks | None = None,
) -> list[Hit]:
    """Return the `wanted` hits among the images that pass `where`, leaving out the key `without`."""
    allowed = Filter(snapshot, where, without)
    if not allowed.most:
        return []
    ranker = _with_feedback(make_scorer(snapshot, matcher, query), marks)
    count = wanted.k * (1 if wanted.group_by is None else IMAGES_PER_GROUP)
    while True:
        # One region's code says less than several do, and one region is quicker to score.
        size = snapshot.count if exact else shortlist_size(matcher, count) * (2 if query.boxed else 1)

        by_keypoints, aligned = _recognise(snapshot, query, allowed, snapshot.count if exact else count)
        by_regions = find_candidates(allowed, size, ranker.candidates)
        scores = ranker.score(np.union1d(by_regions, np.array(list(aligned), np.int64)))
        # Alignment only raises scores, so once the best by regions have been through it, every hit has.
        # Where many images show the object, more of them compete for the places.
        crowded = sum(found.verified for found in aligned.values()) > count
        leading = scores.best(count * (CHECKED_PER_HIT if crowded else 1))
        aligned |= verify(snapshot, query, np.setdiff1d(leading, by_keypoints))
        hits = best_hits(snapshot, query, ranker.lift(scores, aligned.values()), aligned, wanted, count)

        chosen = wanted.first_of_each_group(hits)
        if len(chosen) >= wanted.k or len(hits) < count:
            return chosen[: wanted.k]
        count *= IMAGES_PER_GROUP  # A few groups took all the places.


def _recognise(
    snapshot: Snapshot, query: Query, allowed: Filter, count: int
) -> tuple[np.ndarray, dict[int, Alignment]]:
    """Return the ids of the images that the keypoints vote for, and the alignments of those that have one."""
    votes = Votes(snapshot, query.description.keypoints, query.margins)
    first = find_candidates(allowed, max(LEAST_CHECKED, CHECKED_PER_HIT * count), votes.best)
    aligned = verify(snapshot, query, first)
    if any(found.verified for found in aligned.values()):
        return first, aligned
    deep = min(max(DEEP_IMAGES // snapshot.count, LEAST_DEEP), MOST_DEEP)
    more = np.setdiff1d(find_candidates(allowed, deep, votes.best), first)
    return np.union1d(first, more), aligned | verify(snapshot, query, more)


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
