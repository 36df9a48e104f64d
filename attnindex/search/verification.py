"""One picture's keypoints against an index: the images that they vote for, and the verdict on each."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from attnindex.geometry.windows import Window, fraction_inside, window_around
from attnindex.images import Source
from attnindex.matching.confidence import MIN_VERIFIED_LOG_ODDS
from attnindex.matching.rivals import Contender, Rivals
from attnindex.matching.verdict import MAX_ALIGNMENTS, Judge, Verdict
from attnindex.search.budget import DEFAULT_OPTIONS, VotePass
from attnindex.search.candidates import lowest_cost, top_k_mask
from attnindex.search.filters import Filter
from attnindex.search.lift import lift_of
from attnindex.search.options import group_of
from attnindex.search.votes import MultiProbe
from attnindex.store import Snapshot
from attnindex.vision.keypoints.detail import Detail, decode_detail
from attnindex.vision.keypoints.record import Keypoints

VOTE_WEIGHT = 2.0  # Candidates rank by their best hypothesis' score, plus this many times their votes.
MIN_TAKEN_SHARE = 0.8  # An alignment lies in a window that holds this share of the box of its inliers.
IMAGES_PER_READ = 128  # The keypoints of this many images stay in the processor's cache.


class Verifier:
    """Aligns and judges each image once, however often it is asked for.

    A verdict allows for the rivals among the images that have been aligned. Images that share the field
    `group_by` are no rivals. `source` is the image that the keypoints are of.
    """

    def __init__(
        self,
        allowed: Filter,
        keypoints: Keypoints | None,
        margins: np.ndarray | None = None,
        *,
        tries: int = MAX_ALIGNMENTS,
        group_by: Hashable | None = None,
        source: Source | None = None,
    ) -> None:
        self.snapshot, self._allowed, self._source = allowed.snapshot, allowed, source
        keypoints = keypoints if self.snapshot.header.with_keypoints else None
        self._judge = Judge(keypoints, tries) if keypoints else None
        self._probing = MultiProbe(keypoints, margins) if keypoints else None
        self._group_by, self._aligned = group_by, dict[int, list[Contender]]()
        self._rivals = Rivals(self.snapshot.derived("stored pairs", dict))

    def candidates(self, count: int) -> np.ndarray:
        """Return the ids of about `count` allowed images that a thorough pass finds worth aligning."""
        return self.top_candidates(DEFAULT_OPTIONS.thorough_pass(self.snapshot.count, count), self._allowed)

    def top_candidates(self, vote_pass: VotePass, allowed: Filter) -> np.ndarray:
        """Return the ids of the `allowed` images that a pass over the inverted file finds worth aligning."""
        if allowed.max_count <= vote_pass.num_aligned:
            return allowed.ids()
        if not (self._probing and self._judge):
            return np.empty(0, np.int64)
        votes = self._probing.vote(allowed, vote_pass.num_probes, vote_pass.num_votes)
        leading, scores = (
            np.flatnonzero(top_k_mask(votes.totals, vote_pass.num_hypotheses)),
            np.zeros(len(votes.ids)),
        )
        voters, counts = votes.voters_of(votes.ids[leading])
        for start in range(0, len(leading), IMAGES_PER_READ):
            chunk = slice(start, start + IMAGES_PER_READ)
            stored = self.snapshot.packed_keypoints(votes.ids[leading[chunk]])
            scores[leading[chunk]] = self._judge.hypothesis_scores(stored, voters[chunk], counts[chunk])
        kept, costs = scores >= vote_pass.min_hypothesis_score, -(scores + VOTE_WEIGHT * votes.totals)
        return lowest_cost(votes.ids[kept], costs[kept], allowed, vote_pass.num_aligned)

    def log_odds_upper_bounds(self, ids: np.ndarray) -> np.ndarray:
        """Align these images, and return the highest log-odds that each may get: -inf with no alignment."""
        if self._judge is None:
            return np.full(len(ids), -np.inf)
        new = [image_id for image_id in ids.tolist() if image_id not in self._aligned]
        for chunk in (new[start : start + IMAGES_PER_READ] for start in range(0, len(new), IMAGES_PER_READ)):
            found = self._judge.align(self.snapshot.packed_keypoints(chunk))
            for image_id, verdicts in zip(chunk, found, strict=True):
                self._aligned[image_id] = self._contenders(image_id, verdicts) if verdicts else []
        self._rivals.add([each for image_id in new for each in self._aligned[image_id]])
        bound = self._judge.log_odds_upper_bound
        return np.array(
            [max((bound(each.aligned) for each in self._aligned[at]), default=-np.inf) for at in ids.tolist()]
        )

    def aligning(self, ids: np.ndarray) -> np.ndarray:
        """Return those of these images that have any alignment."""
        return ids[self.log_odds_upper_bounds(ids) > -np.inf]

    def verdicts(self, ids: np.ndarray, taken: Sequence[Window] = ()) -> list[tuple[int, Verdict]]:
        """Return the id and the verdict of each alignment of these images.

        An alignment that lies in a `taken` window of the query is left out, unless it may be verified.
        """

        def is_open(each: Contender) -> bool:
            if not taken or each.judge.log_odds_upper_bound(each.aligned) >= MIN_VERIFIED_LOG_ODDS:
                return True
            place = window_around(each.aligned.query.in_image(each.points, (1, 1)))
            return all(fraction_inside(place, window) < MIN_TAKEN_SHARE for window in taken)

        return [
            (image_id, self._rivals.settled(each))
            for image_id in self.aligning(ids).tolist()
            for each in filter(is_open, self._aligned[image_id])
        ]

    def verifies_any(self, ids: np.ndarray) -> bool:
        """Whether one of these images is verified. Those with the highest upper bounds are tried first."""
        bounds = self.log_odds_upper_bounds(ids)
        possible = ids[np.argsort(-bounds)[: np.count_nonzero(bounds >= MIN_VERIFIED_LOG_ODDS)]].tolist()
        return any(self._rivals.settled(each).verified for at in possible for each in self._aligned[at])

    def best(self, ids: np.ndarray) -> dict[int, Verdict]:
        """Return the best verdict on each of these images that has one, by id."""
        return {image_id: self._best_of(image_id)[1] for image_id in self.aligning(ids).tolist()}

    def group(self, image_id: int) -> Hashable:
        """Return the group of an image that has an alignment, or None."""
        return self._aligned[image_id][0].fetch_group()

    def explained(self, image_id: int) -> Verdict | None:
        """Return one image's best verdict, with its rival even if it was too unlikely for a contest."""
        if not len(self.aligning(np.array([image_id]))):
            return None
        contender, verdict = self._best_of(image_id)
        return verdict if verdict.rival else replace(verdict, rival=self._rivals.leading_rival(contender))

    def _best_of(self, image_id: int) -> tuple[Contender, Verdict]:
        def rank(found: tuple[Contender, Verdict]) -> tuple[bool, float, float]:
            return found[1].verified, lift_of(found[1], self.snapshot.count), found[1].log_odds

        return max(((each, self._rivals.settled(each)) for each in self._aligned[image_id]), key=rank)

    def _contenders(self, image_id: int, verdicts: list[Verdict]) -> list[Contender]:
        assert self._judge
        detail = cache(partial(_detail_of, self.snapshot, image_id))
        group = cache(partial(_group_of, self.snapshot, image_id, self._group_by))
        is_source = partial(_is_source, self.snapshot, image_id, self._source)
        return [Contender(image_id, verdict, self._judge, detail, group, is_source) for verdict in verdicts]


def _detail_of(snapshot: Snapshot, image_id: int) -> Detail | None:
    data = snapshot.detail_or_preview(image_id)
    return decode_detail(data) if data else None


def _is_source(snapshot: Snapshot, image_id: int, source: Source | None) -> bool:
    return source is not None and snapshot.entry(image_id).digest == source.digest


def _group_of(snapshot: Snapshot, image_id: int, name: Hashable | None) -> Hashable:
    return None if name is None else group_of(snapshot.entry(image_id).metadata, name)
