"""The stages of a search, from a described query to its hits.

There is no query expansion: it would gain at most 0.03 mAP, and make a score depend on the other hits.
"""

from collections.abc import Mapping

import numpy as np

from attnindex.matching.verdict import MIN_VERIFIED_LOG_ODDS, Verdict
from attnindex.results import Hit
from attnindex.search.candidates import find_candidates, leaders
from attnindex.search.filters import Filter
from attnindex.search.hits import Selection, make_hits
from attnindex.search.matcher import Matcher
from attnindex.search.scoring import Ranker, Scorer, Scores, lifted
from attnindex.search.verification import QUICK, Verifier, most_lift

SHORTLIST_PER_HIT = 8  # A long list of hits needs a longer shortlist than the preset's.
LEAST_CHECKED, CHECKED_PER_HIT = 32, 3  # The likeliest images by keypoints, which are aligned with the query.
MOST_CHECKED = 128  # If most of those align and none is verified, so many are: siblings may hide the object.
IMAGES_PER_PLACE = 750  # Among so many more images, a view of the object ranks one place lower by regions.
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
        voted = self._by_votes(allowed, count)
        if self._is_settled(voted, wanted, count):
            scores, aligned = self._ranker.score(voted), np.ones(len(voted), bool)
        else:
            scores = self._ranker.score(np.union1d(self._by_regions(allowed, count), voted))
            aligned = self._worth_aligning(scores, voted, count)
        return self._selection(*self._verification(scores, aligned, wanted, count), count)

    def _is_settled(self, voted: np.ndarray, wanted: Selection, count: int) -> bool:
        """Whether one verified hit is all that is wanted, and the keypoints have it, so no code need be read.

        For more hits, stopping here would lose the weak views that only regions propose.
        """
        plain = isinstance(self._ranker, Scorer) and not (self._exact or wanted.min_score)
        return plain and wanted.verified and count == 1 and self.verifier.verifies_any(voted)

    def _by_votes(self, allowed: Filter, count: int) -> np.ndarray:
        """Return the sorted ids of the images that the keypoints propose, and that align with the query."""
        verifier, aligned = self.verifier, np.empty(0, np.int64)
        checked = allowed.most if self._exact else max(LEAST_CHECKED, CHECKED_PER_HIT * count)
        if count <= FEW:
            aligned = verifier.aligning(verifier.top_candidates(checked, QUICK, allowed))
        for reach in checked, max(checked, MOST_CHECKED):
            if verifier.verifies_any(aligned):
                break
            aligned = np.union1d(aligned, verifier.aligning(verifier.top_candidates(reach, among=allowed)))
            if 2 * len(aligned) < reach:
                break
        return np.sort(aligned)

    def _by_regions(self, allowed: Filter, count: int) -> np.ndarray:
        # One region's code says less than several do, and one region is quicker to score.
        size = shortlist_size(self._ranker.matcher, count) * (2 if self._query.boxed else 1)
        return find_candidates(allowed, allowed.most if self._exact else size, self._ranker.candidates)

    def _worth_aligning(self, scores: Scores, voted: np.ndarray, count: int) -> np.ndarray:
        """Return which of the scored images are aligned: the `voted` ones, and the best by regions."""
        leading = self.verifier.aligning(scores.ids[leaders(scores.values, count)])
        # More are if many images show the object and compete for the places, or if none surely does.
        wider = 3 * len(leading) >= count or not self.verifier.verifies_any(np.union1d(voted, leading))
        for_size = min(self._allowed.most // IMAGES_PER_PLACE, MOST_CHECKED)
        reach = max(CHECKED_PER_HIT * count if wider else count, for_size)
        return leaders(scores.values, reach) | np.isin(scores.ids, voted)

    def _verification(
        self, scores: Scores, aligned: np.ndarray, wanted: Selection, count: int
    ) -> tuple[Scores, dict[int, Verdict], np.ndarray]:
        """Raise the scores of the `aligned` images by their verdicts, as far as it bears on the hits.

        Comparing detail is the dearest step. So each image is taken at the best score that it may get, and
        only those that then lead are judged, until all the leaders have been. Returns the scores, the
        verdicts, and which images lead: the `count` best that are as sure as is `wanted`, and their ties.
        """
        log_odds, verdicts = np.full(len(aligned), -np.inf), dict[int, Verdict]()
        log_odds[aligned] = self.verifier.log_odds_upper_bounds(scores.ids[aligned])
        waiting, may_be_verified = log_odds > -np.inf, log_odds >= MIN_VERIFIED_LOG_ODDS
        log_odds_upper_bounds = lifted(scores.values, self._ranker.matcher.lift * most_lift(log_odds))
        while True:
            values = np.where(waiting, log_odds_upper_bounds, scores.values)
            passing = (values >= (wanted.min_score or 0)) & (may_be_verified | (not wanted.verified))
            leading = passing & leaders(np.where(passing, values, -1), count)
            if not (due := waiting & leading).any():
                return scores, verdicts, leading
            found = self.verifier.best(scores.ids[due])
            may_be_verified[due] = [found[image_id].verified for image_id in scores.ids[due].tolist()]
            scores, waiting = self._ranker.lift(scores, found, self.verifier), waiting & ~due
            verdicts |= found

    def _selection(
        self, scores: Scores, verdicts: Mapping[int, Verdict], leading: np.ndarray, count: int
    ) -> list[Hit]:
        """Return the hits for the `count` best of the `leading` images. Ties go by key."""
        best = np.flatnonzero(leading).tolist()
        entries = {at: self._snapshot.entry(int(scores.ids[at])) for at in best}
        best.sort(key=lambda at: (-scores.values[at], entries[at].key))
        return list(
            make_hits(self.verifier, self._query, scores, verdicts, {at: entries[at] for at in best[:count]})
        )


def shortlist_size(matcher: Matcher, k: int) -> int:
    return max(matcher.shortlist, SHORTLIST_PER_HIT * k)
