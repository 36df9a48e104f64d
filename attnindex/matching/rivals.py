"""The last word on stored pictures that lie on one place of the query, some of which may be rivals.

Rivals are pictures whose print differs, such as two editions of a card. One picture leads each place, and the
others are compared with it. Where it has a rival, the query must agree with it on the cells in which the two
differ. A rival that agrees better there takes the lead. Pictures that show the same thing share one fate.
"""

import math
from collections.abc import Callable, Hashable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from attnindex.matching.confidence import log_odds_of
from attnindex.matching.differences import Difference, StoredPair, contest_features, mask_on_second
from attnindex.matching.verdict import Judge, Rival, Verdict
from attnindex.matching.weights import fitted, sigmoid
from attnindex.vision.keypoints.detail import Detail

MIN_CONTESTED_LOG_ODDS = -2.2  # A less likely picture leads no place, and needs no contest of its own.
# Two alignments are on one place if one has this share of its inliers in the other's box.
MIN_SHARED_INLIERS = 0.5
MIN_CONTENDER_INLIERS = 0.2  # A contender has this share of the inliers of the picture that it faces.
MAX_SCREENED = 8  # If none of this many strongest contenders is a leader's rival, the rest are not tried.
NUM_ALWAYS_SCREENED = 4  # After this many contenders, a leader is compared only with those
MIN_LATE_INLIERS = 0.5  # that have this share of its inliers. Weaker ones all but never change its verdict.
MAX_LEADERS = 3  # The lead changes hands less often than this.
RIVALRY_RAMP = (-1.0, 0.5), (0, 1)  # Over these log-odds of showing two things, pictures become rivals.
MAX_CACHED_PAIRS = 256  # Each takes up to 50 KB.


@dataclass(eq=False)
class Contender:
    """One alignment of the stored picture `name`. Its detail and its group are fetched when they are needed.

    Pictures of one group, other than None, are known to show one thing. `is_source` says whether the
    picture was stored from the very file that is the query.
    """

    name: Hashable
    aligned: Verdict
    judge: Judge
    fetch_detail: Callable[[], Detail | None]
    fetch_group: Callable[[], Hashable]
    is_source: Callable[[], bool] = lambda: False

    @cached_property
    def checked(self) -> Verdict:
        """The verdict from this picture and the query alone."""
        detail = self.fetch_detail() if self.judge.needs_detail_check(self.aligned) else None
        if not detail:
            return self.aligned
        verdict = self.judge.with_detail(self.aligned, detail)
        # Print that is too fine to be read leaves a doubt, but not about a file and itself.
        if verdict.is_in_place and self.is_source():
            return replace(verdict, log_odds=self.judge.log_odds_upper_bound(self.aligned))
        return verdict

    @cached_property
    def points(self) -> np.ndarray:
        return self.aligned.query.positions[self.aligned.inliers[:, 0]]

    @cached_property
    def box(self) -> list[float]:
        return [*self.points.min(axis=0).tolist(), *self.points.max(axis=0).tolist()]

    def holds(self, other: "Contender") -> float:
        """Return the share of the other's inliers that lie in the box of this one's."""
        (x0, y0, x1, y1), theirs, (x, y) = self.box, other.box, other.points.T
        if theirs[0] > x1 or theirs[1] > y1 or theirs[2] < x0 or theirs[3] < y0:
            return 0.0
        return np.count_nonzero((x >= x0) & (x <= x1) & (y >= y0) & (y <= y1)) / len(x)

    def faces(self, other: "Contender") -> bool:
        """Whether another picture's alignment is on this one's place, and strong enough to have a say."""
        strong = other.aligned.inlier_score >= MIN_CONTENDER_INLIERS * self.aligned.inlier_score
        return (
            strong
            and other.name != self.name
            and (self.holds(other) >= MIN_SHARED_INLIERS or other.holds(self) >= MIN_SHARED_INLIERS)
        )

    def may_lead(self) -> bool:
        possible = self.judge.log_odds_upper_bound(self.aligned) >= MIN_CONTESTED_LOG_ODDS
        return (
            possible and self.checked.log_odds >= MIN_CONTESTED_LOG_ODDS and self.checked.overlay is not None
        )


class Contest(NamedTuple):
    """The confidences of a leader and of its rival, by what the query shows where those two `differ`."""

    leader: float
    rival: float
    differ: Difference


@dataclass
class _Place:
    """A leader, its contest with each rival, and the `total` of their confidences."""

    leader: Contender
    contests: dict[Contender, Contest] = field(default_factory=dict)

    @property
    def confidence(self) -> float:
        return min([self.leader.checked.confidence, *(contest.leader for contest in self.contests.values())])

    @property
    def total(self) -> float:
        return self.confidence + sum(_rivalry(each.differ) * each.rival for each in self.contests.values())


def _rivalry(difference: Difference | None) -> float:
    return float(np.interp(difference.log_odds, *RIVALRY_RAMP)) if difference else 0.0


def _exclusive(chances: np.ndarray) -> np.ndarray:
    """Return the chances of two pictures, given that not both are right. What exceeds 1 is that both are."""
    both = max(chances.sum() - 1, 0)
    return np.asarray((chances - both) / (1 - both + 1e-9))


class Rivals:
    """Settles one query's verdicts. `pairs` keeps what is learnt of stored pictures, for other queries."""

    def __init__(self, pairs: MutableMapping[Hashable, StoredPair]) -> None:
        self._pairs = pairs
        self._contenders: list[Contender] = []
        self._contests: dict[tuple[Contender, Contender], Contest | None] = {}
        self._places: dict[Contender, _Place] = {}

    def add(self, contenders: Sequence[Contender]) -> None:
        """Let more alignments have a say."""
        if new := [each for each in contenders if each.judge.needs_detail_check(each.aligned)]:
            # Ties go by content, so that nothing depends on the order of adds.
            self._contenders = sorted(
                [*self._contenders, *new], key=lambda each: (-each.aligned.inlier_score, each.aligned.payload)
            )
            self._places.clear()

    def settled(self, contender: Contender) -> Verdict:
        """Return a contender's verdict, with a confidence that allows for its rivals."""
        verdict = contender.checked
        if verdict.log_odds < MIN_CONTESTED_LOG_ODDS or verdict.overlay is None:
            # It is too unlikely to be worth a contest, and gets a share of what the leader leaves.
            led = self._led_place(contender)
            left = (1 - min(led.total, 1)) / len(list(self._around(contender))) if led else 1
            return (
                verdict
                if verdict.confidence <= left
                else replace(verdict, max_confidence=math.floor(left * 1e6) / 1e6)
            )
        first = next(
            each
            for each in self._around(contender)
            if each is contender or (each.may_lead() and self._comparable(each, contender))
        )
        place = self._place_of(first)
        leader, scale = place.leader, max(place.total, 1)
        if contest := place.contests.get(contender):
            return _after(
                verdict, contest.rival / scale ** _rivalry(contest.differ), _rival(contender, leader, contest)
            )
        if contest := self._contest(leader, contender):  # It was not among the screened.
            return _after(
                verdict,
                min(contest.rival, 1 - _rivalry(contest.differ) * min(place.total, 1)),
                _rival(contender, leader, contest),
            )
        if not place.contests:
            return verdict
        closest = min(
            place.contests, key=lambda each: (place.contests[each].leader, -place.contests[each].rival)
        )
        rival = Rival(closest.name, place.contests[closest].differ.mask if contender is leader else None)
        return _after(verdict, place.contests[closest].leader / scale, rival)

    def leading_rival(self, contender: Contender) -> Rival | None:
        """Return the leader of a contender's place, if that is its rival, however unlikely the contender."""
        led = self._led_place(contender) if contender.checked.overlay else None
        contest = led and self._contest(led.leader, contender)
        return _rival(contender, led.leader, contest) if led and contest else None

    def _led_place(self, contender: Contender) -> _Place | None:
        """Return the outcome on a contender's place, if one of the strongest there may lead it."""
        first = next(filter(Contender.may_lead, islice(self._around(contender), MAX_SCREENED)), None)
        return self._place_of(first) if first else None

    def _around(self, contender: Contender) -> Iterator[Contender]:
        """Yield the contenders on a contender's place, the strongest first."""
        return (each for each in self._contenders if each is contender or contender.faces(each))

    def _place_of(self, first: Contender) -> _Place:
        """Return the outcome on the place that `first` leads at the start."""
        if first not in self._places:
            leaders = [first]
            while True:
                place = self._challenged(leaders[-1])
                best = max(place.contests, key=lambda each: place.contests[each].rival, default=None)
                if best is None or best in leaders or len(leaders) == MAX_LEADERS:
                    break
                if place.contests[best].rival <= place.contests[best].leader or not best.may_lead():
                    break
                leaders.append(best)
            self._places[first] = place
        return self._places[first]

    def _challenged(self, leader: Contender) -> _Place:
        place, tried = _Place(leader), 0
        for each in self._around(leader):
            if each is leader or _same_group(leader, each):
                continue
            is_weak = each.aligned.inlier_score < MIN_LATE_INLIERS * leader.aligned.inlier_score
            if (tried >= NUM_ALWAYS_SCREENED and is_weak) or (tried == MAX_SCREENED and not place.contests):
                break
            tried += 1
            if contest := self._contest(leader, each):
                place.contests[each] = contest
        return place

    def _contest(self, leader: Contender, other: Contender) -> Contest | None:
        """Return the contest of two contenders, or None if they are no rivals."""
        if other is leader or _same_group(leader, other):
            return None
        if (leader, other) not in self._contests:
            contest, differ = None, self._difference(leader, other)
            if differ and (rivalry := _rivalry(differ)):
                verdicts = leader.checked, other.checked
                chances = _exclusive(sigmoid(fitted("contest")(contest_features(*verdicts, differ))))
                ours, theirs = (
                    min(verdict.confidence, rivalry * chance + (1 - rivalry) * verdict.confidence)
                    for verdict, chance in zip(verdicts, chances.tolist(), strict=True)
                )
                contest = Contest(leader=ours, rival=theirs, differ=differ)
            self._contests[leader, other] = contest
        return self._contests[leader, other]

    def _comparable(self, first: Contender, second: Contender) -> bool:
        return _same_group(first, second) or self._difference(first, second) is not None

    def _difference(self, first: Contender, second: Contender) -> Difference | None:
        def details() -> tuple[Detail | None, Detail | None]:
            return first.fetch_detail(), second.fetch_detail()

        if (pair := self._pairs.get((first.name, second.name))) is None:
            if len(self._pairs) >= MAX_CACHED_PAIRS:
                self._pairs.clear()
            pair = self._pairs[first.name, second.name] = StoredPair(first.aligned, second.aligned)
        return pair.difference(first.aligned, second.aligned, details)


def _same_group(first: Contender, second: Contender) -> bool:
    return (group := first.fetch_group()) is not None and group == second.fetch_group()


def _rival(loser: Contender, leader: Contender, contest: Contest) -> Rival:
    return Rival(leader.name, mask_on_second(loser.checked, contest.differ))


def _after(verdict: Verdict, confidence: float, rival: Rival) -> Verdict:
    log_odds = min(log_odds_of(confidence), verdict.log_odds)
    return replace(verdict, log_odds=log_odds, rival=rival)
