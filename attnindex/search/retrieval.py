"""The four stages of a search: propose candidates, align them, verify the leading ones, and rank.

There is no query expansion: it would gain at most 0.03 mAP, and make a score depend on the other hits.
"""

from collections.abc import Mapping

import numpy as np

from attnindex.matching.verdict import MIN_VERIFIED_LOG_ODDS, Verdict
from attnindex.results import Hit
from attnindex.search.budget import DEFAULT_OPTIONS, Budget, SearchOptions
from attnindex.search.candidates import top_k_mask
from attnindex.search.filters import Filter
from attnindex.search.hits import make_hits
from attnindex.search.lift import lifted, max_lift
from attnindex.search.options import Selection
from attnindex.search.scoring import Ranker, Scores, shortlist
from attnindex.search.verification import Verifier


class Search:
    """One query among the `allowed` images. With `exact`, all of them are scored and aligned."""

    def __init__(
        self,
        ranker: Ranker,
        allowed: Filter,
        *,
        exact: bool = False,
        options: SearchOptions = DEFAULT_OPTIONS,
    ) -> None:
        self._ranker, self._allowed, self._exact, self._options = ranker, allowed, exact, options
        self.verifier = Verifier(allowed, ranker.query.description.keypoints, ranker.query.margins)

    def find(self, wanted: Selection) -> list[Hit]:
        """Return the `wanted` hits, best first."""
        if wanted.group_by is None:
            return self._find(self._allowed, wanted, wanted.k)
        allowed, chosen = self._allowed, list[Hit]()
        k = wanted.k * self._options.hits_per_group
        while allowed.max_count:
            hits = self._find(allowed, wanted, k)
            chosen = wanted.first_of_each_group([*chosen, *hits])
            if len(chosen) >= wanted.k or len(hits) < k:
                break
            # A few groups took all the places.
            allowed = allowed.without_groups(wanted.group_by, wanted.first_of_each_group(hits))
        return sorted(chosen, key=lambda hit: (-hit.score, hit.key))[: wanted.k]

    def _find(self, allowed: Filter, wanted: Selection, k: int) -> list[Hit]:
        ranker = self._ranker
        budget = self._options.budget(
            allowed.snapshot.count,
            allowed.max_count,
            k,
            ranker.matcher.shortlist,
            boxed=ranker.query.boxed,
            exact=self._exact,
        )
        scores, voted = self._propose(allowed, wanted, budget)
        upper_bounds = self._align(scores, voted, budget)
        scores, verdicts, leading = self._verify(scores, upper_bounds, wanted, k)
        return self._rank(scores, verdicts, leading, k)

    def _propose(self, allowed: Filter, wanted: Selection, budget: Budget) -> tuple[Scores, np.ndarray]:
        """Return the candidates with their scores by regions, and the ids of those that votes proposed."""
        voted = np.empty(0, np.int64)
        for vote_pass in budget.vote_passes:
            voted = np.union1d(
                voted, self.verifier.aligning(self.verifier.top_candidates(vote_pass, allowed))
            )
            # The last pass needs no answer, which would cost a detail check.
            if vote_pass is not budget.vote_passes[-1] and self.verifier.verifies_any(voted):
                break
        # One verified hit needs no scan of the codes. More would lose the weak views that only regions find.
        wants_one = budget.k == 1 and wanted.verified and not (wanted.min_score or budget.exact)
        if wants_one and self._ranker.trusts_verdicts and self.verifier.verifies_any(voted):
            return self._ranker.score(voted), voted
        return self._ranker.score(np.union1d(shortlist(self._ranker, allowed, budget), voted)), voted

    def _align(self, scores: Scores, voted: np.ndarray, budget: Budget) -> np.ndarray:
        """Align the voted images and the best by regions. Return an upper bound on each one's log-odds."""
        chosen = top_k_mask(scores.values, budget.num_aligned_by_regions) | np.isin(scores.ids, voted)
        upper_bounds = np.full(len(scores.ids), -np.inf)
        upper_bounds[chosen] = self.verifier.log_odds_upper_bounds(scores.ids[chosen])
        return upper_bounds

    def _verify(
        self, scores: Scores, upper_bounds: np.ndarray, wanted: Selection, k: int
    ) -> tuple[Scores, dict[int, Verdict], np.ndarray]:
        """Raise the aligned images' scores by their verdicts, as far as that bears on the hits.

        Comparing detail is the most expensive step. So each image is taken at the best score that it may get,
        and only those that then lead are checked, until all the leaders have been. Returns the scores, the
        verdicts, and which images lead: the `k` best that pass `wanted`, and their ties.
        """
        verdicts = dict[int, Verdict]()
        unchecked, may_be_verified = upper_bounds > -np.inf, upper_bounds >= MIN_VERIFIED_LOG_ODDS
        best_case = lifted(scores.values, self._ranker.matcher.lift * max_lift(upper_bounds))
        while True:
            values = np.where(unchecked, best_case, scores.values)
            passing = (values >= (wanted.min_score or 0)) & (may_be_verified | (not wanted.verified))
            leading = passing & top_k_mask(np.where(passing, values, -1), k)
            if not (due := unchecked & leading).any():
                return scores, verdicts, leading
            found = self.verifier.best(scores.ids[due])
            may_be_verified[due] = [found[image_id].verified for image_id in scores.ids[due].tolist()]
            scores, unchecked = self._ranker.lift(scores, found, self.verifier), unchecked & ~due
            verdicts |= found

    def _rank(
        self, scores: Scores, verdicts: Mapping[int, Verdict], leading: np.ndarray, k: int
    ) -> list[Hit]:
        """Return the hits for the `k` best of the `leading` images. Ties go by key."""
        snapshot = self._allowed.snapshot
        entries = {at: snapshot.entry(int(scores.ids[at])) for at in np.flatnonzero(leading).tolist()}
        best = sorted(entries, key=lambda at: (-scores.values[at], entries[at].key))[:k]
        return list(
            make_hits(snapshot, self._ranker.query, scores, verdicts, {at: entries[at] for at in best})
        )
