"""One picture's keypoints against an index: the images that they vote for, and the verdict on each."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from attnindex.matching.thumbnails import QUERY_ATTENTION, STORED_ATTENTION
from attnindex.matching.verdict import (
    MAX_ALIGNMENTS,
    MIN_GEOMETRY_LOG_ODDS,
    MIN_VERIFIED_LOG_ODDS,
    Judge,
    Verdict,
)
from attnindex.search.candidates import cheapest, find_candidates, leaders
from attnindex.search.filters import Filter
from attnindex.search.votes import Voters
from attnindex.vision.keypoints.record import Keypoints


class Effort(NamedTuple):
    """How hard candidates are looked for.

    Attributes
    ----------
    lists, postings
        The lists that each keypoint reads. They grow with the index, so at most `postings` over its size.
    nearest
        The postings in them that it votes for.
    least_guessed, most_guessed
        The images with the most votes, whose voters are checked for agreement in geometry: one in `GUESSED`.
    least_guess
        The agreement that a candidate needs.
    """

    lists: float
    postings: int
    nearest: int
    least_guessed: int
    most_guessed: int
    least_guess: float


QUICK = Effort(1.5, 700_000, 64, 48, 150, 1.5)  # Finds an easy view of an object.
THOROUGH = Effort(10, 2_500_000, 256, 400, 2000, 0.0)  # A hard one may rank thousandth by its few votes.
GUESSED, VOTE_WEIGHT = 50, 2.0  # Candidates rank by their agreement, plus their votes times the latter.
NEAREST_PER_CANDIDATE = 2  # A long list of candidates needs more votes than an `Effort` gives.
CHUNK = 128  # Images whose keypoints are read at once. So many stay in the processor's cache.

# A verdict's lift is the product of three ramps, tuned for ranking. The first rises with its `geometry`.
# Chance gives more alignments among more images, so past `USUAL_COUNT` those odds fall as the index grows.
# Where the detail agrees it is no chance, so the `log_odds` stand in if they are higher.
BY_GEOMETRY, USUAL_COUNT = ((MIN_GEOMETRY_LOG_ODDS, -2.5), (0, 1)), 5000
BY_ATTENTION = (0, 0.8), (0, 1)  # That of its inliers, which is low on a shared background.
BY_LOG_ODDS = (-9, -6, -4, -2, 0, 1, 5), (0.03, 0.1, 0.25, 0.46, 0.85, 0.95, 1)


def most_lift(log_odds: np.ndarray | float) -> np.ndarray:
    """Return the lift of verdicts with these log-odds, if nothing else holds it back."""
    return np.asarray(np.interp(log_odds, *BY_LOG_ODDS))


class Verifier:
    """Votes are counted once, and each image is aligned and judged once, however often they are asked for."""

    def __init__(
        self,
        allowed: Filter,
        keypoints: Keypoints | None,
        margins: np.ndarray | None = None,
        tries: int = MAX_ALIGNMENTS,
    ) -> None:
        self.snapshot = allowed.snapshot
        self._keypoints = keypoints if self.snapshot.header.with_keypoints else None
        self._judge = Judge(self._keypoints, tries) if self._keypoints else None
        self._voters = Voters(self._keypoints.signatures, margins) if self._keypoints else None
        self._allowed, self._counted = allowed, dict[tuple[Effort, Filter], tuple[np.ndarray, np.ndarray]]()
        self._growth = math.log(max(self.snapshot.count / USUAL_COUNT, 1))
        self._aligned, self._judged = dict[int, list[Verdict]](), dict[int, list[Verdict]]()

    def top_candidates(
        self, count: int, effort: Effort = THOROUGH, among: Filter | None = None
    ) -> np.ndarray:
        """Return the ids of about `count` allowed images that are worth aligning, or of all that have votes.

        `among` may allow fewer images still.
        """

        def source(allowed: Filter, count: int) -> np.ndarray:
            asked = effort._replace(nearest=max(effort.nearest, NEAREST_PER_CANDIDATE * count)), allowed
            if asked not in self._counted:
                self._counted[asked] = self._costs(*asked)
            return cheapest(*self._counted[asked], allowed, count)

        return find_candidates(among or self._allowed, count, source)

    def _costs(self, effort: Effort, allowed: Filter) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids of the candidates, and a cost that is lower for a likelier one."""
        if self._voters is None or self._judge is None:
            return np.empty(0, np.int64), np.empty(0)
        size = self.snapshot.count
        votes = self._voters.count(allowed, min(effort.lists, effort.postings / size), effort.nearest)
        guessed = leaders(votes.totals, min(max(size // GUESSED, effort.least_guessed), effort.most_guessed))
        at, hypothesis_scores = np.flatnonzero(guessed), np.zeros(len(votes.ids))
        voters, counts = votes.voters_of(votes.ids[at])
        for chunk in (slice(start, start + CHUNK) for start in range(0, len(at), CHUNK)):
            stored = self.snapshot.packed_keypoints(votes.ids[at[chunk]])
            hypothesis_scores[at[chunk]] = self._judge.hypothesis_scores(stored, voters[chunk], counts[chunk])
        kept = hypothesis_scores >= effort.least_guess
        return votes.ids[kept], -(hypothesis_scores + VOTE_WEIGHT * votes.totals)[kept]

    def log_odds_upper_bounds(self, ids: np.ndarray) -> np.ndarray:
        """Align these images, and return the highest log-odds that each may get: -inf with no alignment."""
        if self._judge is None:
            return np.full(len(ids), -np.inf)
        new = [image_id for image_id in ids.tolist() if image_id not in self._aligned]
        for chunk in (new[start : start + CHUNK] for start in range(0, len(new), CHUNK)):
            found = self._judge.align(self.snapshot.packed_keypoints(chunk))
            self._aligned.update(zip(chunk, found, strict=True))
        return np.array(
            [self._judge.log_odds_upper_bound(self._aligned[image_id]) for image_id in ids.tolist()]
        )

    def aligning(self, ids: np.ndarray) -> np.ndarray:
        """Return those of these images that have any alignment."""
        return ids[self.log_odds_upper_bounds(ids) > -np.inf]

    def verdicts(self, ids: np.ndarray) -> list[tuple[int, Verdict]]:
        """Return the id and the verdict of each alignment of these images."""
        aligned = self.aligning(ids).tolist()
        return [(image_id, verdict) for image_id in aligned for verdict in self._with_detail(image_id)]

    def verifies_any(self, ids: np.ndarray) -> bool:
        """Whether one of these images is verified. The likeliest are tried first."""
        log_odds_upper_bounds = self.log_odds_upper_bounds(ids)
        top_candidates = ids[
            np.argsort(-log_odds_upper_bounds)[
                : np.count_nonzero(log_odds_upper_bounds >= MIN_VERIFIED_LOG_ODDS)
            ]
        ].tolist()
        return any(verdict.verified for image_id in top_candidates for verdict in self._with_detail(image_id))

    def _with_detail(self, image_id: int) -> list[Verdict]:
        assert self._judge
        if image_id not in self._judged:
            detail = partial(self.snapshot.detail_or_preview, image_id)
            self._judged[image_id] = self._judge.check_detail(self._aligned[image_id], detail)
        return self._judged[image_id]

    def best(self, ids: np.ndarray) -> dict[int, Verdict]:
        """Return the best verdict on each of these images that has one, by id."""
        return dict(
            sorted(
                self.verdicts(ids),
                key=lambda found: (found[1].verified, self.lift(found[1]), found[1].log_odds),
            )
        )

    def lift(self, verdict: Verdict) -> float:
        """Return how much a verdict raises the score that an image has by its regions, in 0..1."""
        lift = float(most_lift(verdict.log_odds))
        if verdict.verified:
            return lift
        attention = verdict.measures[[QUERY_ATTENTION, STORED_ATTENTION]].max()
        no_chance = max(verdict.geometry - self._growth, verdict.log_odds)
        return lift * float(np.interp(no_chance, *BY_GEOMETRY) * np.interp(attention, *BY_ATTENTION))
