"""The four stages of a search: propose candidates, align them, verify the leading ones, and rank.

There is no query expansion: it would gain at most 0.03 mAP, and make a score depend on the other hits.
"""

from collections.abc import Hashable, Mapping

import numpy as np

from attnindex.matching.confidence import MIN_VERIFIED_CONFIDENCE, MIN_VERIFIED_LOG_ODDS
from attnindex.matching.verdict import Verdict
from attnindex.matching.weights import sigmoid
from attnindex.results import Hit
from attnindex.search.budget import DEFAULT_OPTIONS, Budget, SearchOptions
from attnindex.search.candidates import top_k_mask
from attnindex.search.filters import Filter
from attnindex.search.hits import make_hits
from attnindex.search.lift import MIN_VERIFIED_SCORE, lifted, max_lift
from attnindex.search.options import Selection
from attnindex.search.scoring import Ranker, Scores, shortlist
from attnindex.search.verification import Verifier


class Search:
    """One query among the `allowed` images. With `exact`, all of them are scored and aligned.

    Images that share the field `group_by` show one thing.
    """

    def __init__(
        self,
        ranker: Ranker,
        allowed: Filter,
        *,
        group_by: Hashable | None = None,
        exact: bool = False,
        options: SearchOptions = DEFAULT_OPTIONS,
    ) -> None:
        self._ranker, self._allowed, self._exact, self._options = ranker, allowed, exact, options
        query = ranker.query
        self.verifier = Verifier(
            allowed, query.description.keypoints, query.margins, group_by=group_by, source=query.source
        )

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

    def examine(self, k: int, *, until_sure: bool = False) -> tuple[Scores, dict[int, Verdict]]:
        """Return the scores, and the verdicts that bear on the best `k` images or on a verified one.

        With `until_sure`, a verified image spares the checks of all but the images of other groups.
        """
        budget = self._budget(self._allowed, k, until_verified=True)
        scores, voted = self._propose(self._allowed, budget)
        upper_bounds = self._align(scores, voted, budget)
        if until_sure and (sure := self._verify_groups(scores, upper_bounds, budget)):
            return sure
        return self._verify(scores, upper_bounds, Selection(k), budget)[:2]

    def verdict_on(self, image_id: int) -> Verdict | None:
        """Return the verdict that a search for ten hits gives one image, among the rivals that it finds."""
        budget = self._budget(self._allowed, 10)
        self._align(*self._propose(self._allowed, budget), budget)
        return self.verifier.explained(image_id)

    def _budget(self, allowed: Filter, k: int, *, until_verified: bool = False) -> Budget:
        size, matcher, boxed = allowed.snapshot.count, self._ranker.matcher, self._ranker.query.boxed
        return self._options.budget(
            size,
            allowed.max_count,
            k,
            matcher.shortlist,
            boxed=boxed,
            exact=self._exact,
            until_verified=until_verified,
        )

    def _find(self, allowed: Filter, wanted: Selection, k: int) -> list[Hit]:
        wants_one = k == 1 and wanted.lowest_confidence >= MIN_VERIFIED_CONFIDENCE
        until_verified = wants_one and not (wanted.min_score or self._exact)
        budget = self._budget(allowed, k, until_verified=until_verified)
        scores, voted = self._propose(allowed, budget)
        upper_bounds = self._align(scores, voted, budget)
        scores, verdicts, leading = self._verify(scores, upper_bounds, wanted, budget)
        return self._rank(scores, verdicts, leading, k)

    def _propose(self, allowed: Filter, budget: Budget) -> tuple[Scores, np.ndarray]:
        """Return the candidates with their scores by regions, and the ids of those that votes proposed."""
        voted = np.empty(0, np.int64)
        for vote_pass in budget.vote_passes:
            voted = np.union1d(
                voted, self.verifier.aligning(self.verifier.top_candidates(vote_pass, allowed))
            )
            # The last pass needs no answer, which would cost a detail check.
            if vote_pass is not budget.vote_passes[-1] and self.verifier.verifies_any(voted):
                break
        if budget.until_verified and self._ranker.trusts_verdicts and self.verifier.verifies_any(voted):
            return self._ranker.score(voted), voted
        return self._ranker.score(np.union1d(shortlist(self._ranker, allowed, budget), voted)), voted

    def _align(self, scores: Scores, voted: np.ndarray, budget: Budget) -> np.ndarray:
        """Align the voted images and the best by regions. Return an upper bound on each one's log-odds."""
        chosen = top_k_mask(scores.values, budget.num_aligned_by_regions) | np.isin(scores.ids, voted)
        upper_bounds = np.full(len(scores.ids), -np.inf)
        upper_bounds[chosen] = self.verifier.log_odds_upper_bounds(scores.ids[chosen])
        return upper_bounds

    def _verify(
        self, scores: Scores, upper_bounds: np.ndarray, wanted: Selection, budget: Budget
    ) -> tuple[Scores, dict[int, Verdict], np.ndarray]:
        """Raise the aligned images' scores by their verdicts, as far as that bears on the hits.

        Comparing detail is the most expensive step. So each image is taken at the best score that it may get,
        and only those that then lead are checked, until all the leaders have been. Returns the scores, the
        verdicts, and which images lead: the best that pass `wanted`, and their ties.
        """
        verdicts, spare_checks = dict[int, Verdict](), budget.num_spare_checks
        unchecked, confidences = upper_bounds > -np.inf, sigmoid(upper_bounds)
        best_case = lifted(scores.values, upper_bounds, max_lift(upper_bounds), self._ranker.matcher.lift)
        while True:
            values = np.where(unchecked, best_case, scores.values)
            passing = (values >= (wanted.min_score or 0)) & (confidences >= wanted.lowest_confidence)
            is_full = np.count_nonzero(passing & ~unchecked & (values >= MIN_VERIFIED_SCORE)) >= budget.k
            if is_full and spare_checks <= 0:
                passing &= ~unchecked
            leading = passing & top_k_mask(np.where(passing, values, -1), budget.k)
            if not (due := unchecked & leading).any():
                return scores, verdicts, leading
            found = self.verifier.best(scores.ids[due])
            confidences[due] = [found[image_id].confidence for image_id in scores.ids[due].tolist()]
            scores, unchecked = self._ranker.lift(scores, found, self.verifier), unchecked & ~due
            verdicts, spare_checks = verdicts | found, spare_checks - int(is_full) * len(found)

    def _verify_groups(
        self, scores: Scores, upper_bounds: np.ndarray, budget: Budget
    ) -> tuple[Scores, dict[int, Verdict]] | None:
        """Verify one image for each group in view, or one that has no group. Return None if none is."""
        verdicts, groups, one = dict[int, Verdict](), set[Hashable](), budget._replace(k=1)
        is_open = upper_bounds >= MIN_VERIFIED_LOG_ODDS
        while is_open.any() and None not in groups and len(groups) < budget.k:
            bounds = np.where(is_open, upper_bounds, -np.inf)
            scores, found, _ = self._verify(scores, bounds, Selection(1, verified=True), one)
            verdicts |= found
            groups |= {self.verifier.group(image_id) for image_id in found if found[image_id].verified}
            is_open[is_open] = [
                image_id not in found and self.verifier.group(image_id) not in groups
                for image_id in scores.ids[is_open].tolist()
            ]
        return (scores, verdicts) if groups else None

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
