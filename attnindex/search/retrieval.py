"""The stages of a search, from a described query to its hits.

There is no query expansion: it would gain at most 0.03 mAP, and make a score depend on the other hits.
"""

from collections.abc import Mapping

import numpy as np

from attnindex.matching.verdict import Verdict
from attnindex.results import Hit
from attnindex.search.candidates import find_candidates, leaders
from attnindex.search.filters import Filter
from attnindex.search.hits import Selection, make_hits
from attnindex.search.matcher import Matcher
from attnindex.search.scoring import Ranker, Scores
from attnindex.search.verification import QUICK, Verifier

SHORTLIST_PER_HIT = 8  # A long list of hits needs a longer shortlist than the preset's.
LEAST_CHECKED, CHECKED_PER_HIT = 32, 3  # The likeliest images by keypoints, which are aligned with the query.
MOST_SIBLINGS = 128  # If most of those align and none is verified, so many are: siblings may hide the object.
FEW = 20  # A search for at most so many hits first takes a quick look, and stops if that verifies one.
IMAGES_PER_GROUP = 2  # With `group_by`, a pass takes this many times more hits.


class Search:
    """One query among the `allowed` images. With `exact`, all of them are scored and verified."""

    def __init__(self, ranker: Ranker, allowed: Filter, *, exact: bool = False) -> None:
        self._ranker, self._allowed, self._exact = ranker, allowed, exact
        self._query, self._snapshot = ranker.query, allowed.snapshot
        self.verifier = Verifier(allowed, self._query.description.keypoints, self._query.margins)

    def find(self, wanted: Selection) -> list[Hit]:
        if wanted.group_by is None:
            return self._best(self._allowed, wanted, wanted.k)
        allowed, count, chosen = self._allowed, wanted.k * IMAGES_PER_GROUP, list[Hit]()
        while allowed.most:
            hits = self._best(allowed, wanted, count)
            chosen = wanted.first_of_each_group([*chosen, *hits])
            if len(chosen) >= wanted.k or len(hits) < count:
                break
            # A few groups took all the places.
            allowed = allowed.without_groups(wanted.group_by, wanted.first_of_each_group(hits))
        return sorted(chosen, key=lambda hit: (-hit.score, hit.key))[: wanted.k]

    def _best(self, allowed: Filter, wanted: Selection, count: int) -> list[Hit]:
        ids, aligned = self._candidates(allowed, count)
        scores = self._ranker.score(ids)
        scores, aligned = self._verification(scores, aligned, count)
        return self._selection(scores, aligned, wanted, count)

    def _candidates(self, allowed: Filter, count: int) -> tuple[np.ndarray, dict[int, Verdict]]:
        """Return the sorted ids that regions or keypoints propose, and the verdicts on the latter."""
        aligned = self._by_votes(allowed, count)
        # One region's code says less than several do, and one region is quicker to score.
        size = shortlist_size(self._ranker.matcher, count) * (2 if self._query.boxed else 1)
        by_regions = find_candidates(allowed, allowed.most if self._exact else size, self._ranker.candidates)
        return np.union1d(by_regions, np.array(list(aligned), np.int64)), aligned

    def _by_votes(self, allowed: Filter, count: int) -> dict[int, Verdict]:
        """Judge the images that the keypoints propose."""
        verifier, aligned = self.verifier, dict[int, Verdict]()
        checked = allowed.most if self._exact else max(LEAST_CHECKED, CHECKED_PER_HIT * count)
        if count <= FEW:
            aligned = verifier.best(verifier.likeliest(checked, QUICK, allowed))
        for reach in checked, max(checked, MOST_SIBLINGS):
            if _any_verified(aligned):
                break
            aligned |= verifier.best(verifier.likeliest(reach, among=allowed))
            if 2 * len(aligned) < reach:
                break
        return aligned

    def _verification(
        self, scores: Scores, aligned: dict[int, Verdict], count: int
    ) -> tuple[Scores, dict[int, Verdict]]:
        """Judge the best images by regions too, and raise the scores by all verdicts."""
        # A verdict only raises a score, so once the best by regions have had theirs, every hit has.
        leading = self.verifier.best(scores.ids[leaders(scores.values, count)])
        # More are judged if many images show the object and compete for the places, or if none surely does.
        if 3 * len(leading) >= count or not _any_verified(aligned | leading):
            leading = self.verifier.best(scores.ids[leaders(scores.values, CHECKED_PER_HIT * count)])
        aligned = aligned | leading
        return self._ranker.lift(scores, aligned, self.verifier), aligned

    def _selection(
        self, scores: Scores, aligned: Mapping[int, Verdict], wanted: Selection, count: int
    ) -> list[Hit]:
        """Return the `count` best of the images that are as sure as is `wanted`. Ties go by key."""
        passing = scores.values >= (wanted.min_score or 0)
        if wanted.verified:
            passing &= np.isin(
                scores.ids, [image_id for image_id, verdict in aligned.items() if verdict.verified]
            )
        best = np.flatnonzero(passing)[leaders(scores.values[passing], count)].tolist()
        entries = {at: self._snapshot.entry(int(scores.ids[at])) for at in best}
        best.sort(key=lambda at: (-scores.values[at], entries[at].key))
        return list(
            make_hits(self.verifier, self._query, scores, aligned, {at: entries[at] for at in best[:count]})
        )


def _any_verified(aligned: Mapping[int, Verdict]) -> bool:
    return any(verdict.verified for verdict in aligned.values())


def shortlist_size(matcher: Matcher, k: int) -> int:
    return max(matcher.shortlist, SHORTLIST_PER_HIT * k)
