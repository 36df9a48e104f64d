"""One answer to "what is this?", read from the verdicts and scores of a search.

A verified hit is sure. Any other thing gets a fitted chance from its verdict and its look. A score would not
do for that, since it is centred on the collection's mean, and so moves with what else is stored.
`tools/fit.py chances` writes chances.json, which has a network for each preset.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from attnindex.matching.verdict import MIN_GEOMETRY_LOG_ODDS, Verdict
from attnindex.matching.weights import Network, read_networks, sigmoid
from attnindex.results import Answer, Status
from attnindex.search.batch import Batch
from attnindex.search.candidates import top_k_mask
from attnindex.search.filters import Filter
from attnindex.search.hits import make_hits
from attnindex.search.options import group_of
from attnindex.search.retrieval import Search
from attnindex.search.scoring import Scorer
from attnindex.store import Entry
from attnindex.vision.description import ATTENDED

NUM_RANKED = 8  # Unless it is sure, the search verifies enough images to rank this many.
MIN_THINGS = 5  # At least this many of the best things are weighed against each other.
MIN_LIKELY_CHANCE = 0.75  # A thing with this chance is likely.
MIN_AMBIGUOUS_CHANCE = 0.5  # Several things that share this chance make the answer ambiguous,
MIN_TIED_SHARE = 0.2  # if each has this share of the first one's.
MIN_CANDIDATE_CHANCE = 0.02  # A thing with less is not listed.

CHANCE_FEATURES = (
    "similarity",  # The best score of its images by regions, about a centre that is fixed.
    "margin",  # Its lead in that over the next thing.
    "support",  # The logarithm of the number of its images that score about as well.
    "colour",  # Its similarity by colour alone, which tells two things of one kind apart,
    "form",  # and by all else.
    "prototype",  # The cosine of the query's nearest region with the mean of its images' matching regions.
    "coherence",  # That mean's length, which is less where the images differ from each other.
    "log_odds",  # Its best verdict,
    "geometry",  # and how far that one's alignment is from chance.
    "log_odds_margin",  # Its lead in log-odds over the next thing.
    "other_geometry",  # The best alignment of any other thing.
    "has_rival",
    "images",  # The logarithm of the number of images searched. Among more, a stranger finds a closer match.
)
MAX_MARGIN = 0.15  # A larger lead says no more. A thing that is stored alone has this one.
SUPPORT_TEMPERATURE = 0.03  # An image that scores this much less counts for 1 / e.
LOG_ODDS_RANGE = -8.0, 2.0  # An image with no alignment has the lowest.
GEOMETRY_RANGE = MIN_GEOMETRY_LOG_ODDS, 8.0
MAX_COUNTED_IMAGES = 5000  # The fit has seen no larger index.


class Thing(NamedTuple):
    """The images of one `group`, or one image with none: their `positions` in the scores, the best first."""

    group: Hashable
    positions: list[int]
    verdict: Verdict | None


class Identification:
    """The `things` that a query may show, of at least one `allowed` image. Verified ones come first."""

    def __init__(self, scorer: Scorer, allowed: Filter, group_by: Hashable | None) -> None:
        self._scorer, self._allowed, self._snapshot = scorer, allowed, allowed.snapshot
        search = Search(scorer, allowed, group_by=group_by)
        self._scores, self._verdicts = search.examine(NUM_RANKED, until_sure=True)
        self._entries: dict[int, Entry] = {}
        count = NUM_RANKED
        self.things = self._grouped(count, group_by)
        while len(self.things) < MIN_THINGS and count < len(self._scores.ids):
            self.things = self._grouped(count := 2 * count, group_by)

    def answer(self) -> Answer:
        """Return the answer, with its candidates in the order of their chances."""
        if not self.things:
            return Answer()
        if (best := self.things[0].verdict) and best.verified:
            chances, status = _by_verdicts(self.things)
        else:
            network = saved_chances()[self._snapshot.header.recipe.preset]
            chances = shared_chances(network(self.features()))
            status = status_of(chances)
        order = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances >= MIN_CANDIDATE_CHANCE)]
        entries = {at: self._entries[at] for at in (self.things[each].positions[0] for each in order)}
        hits = make_hits(self._snapshot, self._scorer.query, self._scores, self._verdicts, entries)
        return Answer(status, list(hits), (np.floor(chances[order] * 1e6) / 1e6).tolist())

    def features(self) -> np.ndarray:
        """Return a row of `CHANCE_FEATURES` for each thing."""
        positions = [each.positions for each in self.things]
        batch = Batch.load(self._snapshot, self._scores.ids[np.concatenate(positions)])
        is_colour = np.zeros(len(self._scorer.matcher.simhash.typical), np.float32)
        is_colour[self._scorer.matcher.colours] = 1
        scorers = [self._scorer.with_fixed_centre(weights) for weights in (1, is_colour, 1 - is_colour)]
        comparisons = [each.compare(batch) for each in scorers]
        scores = [each.scores for each in comparisons]
        starts = np.cumsum([0, *map(len, positions)])[:-1]
        similarity, colour, form = np.maximum.reduceat(scores, starts, axis=1)
        views = np.split(scores[0], starts[1:])
        verdicts = [each.verdict for each in self.things]
        log_odds = np.clip([each.log_odds if each else -np.inf for each in verdicts], *LOG_ODDS_RANGE)
        geometry = np.clip([each.geometry if each else -np.inf for each in verdicts], *GEOMETRY_RANGE)
        columns = [
            similarity,
            (similarity - _best_of_others(similarity, -np.inf)).clip(-MAX_MARGIN, MAX_MARGIN),
            [np.logaddexp.reduce((each - each.max()) / SUPPORT_TEMPERATURE) for each in views],
            colour,
            form,
            *_by_prototypes(scorers[0], batch, comparisons[0].matches, starts),
            log_odds,
            geometry,
            log_odds - _best_of_others(log_odds, LOG_ODDS_RANGE[0]),
            _best_of_others(geometry, GEOMETRY_RANGE[0]),
            [bool(each and each.rival) for each in verdicts],
            [math.log(min(self._allowed.max_count, MAX_COUNTED_IMAGES))] * len(verdicts),
        ]
        return np.array(columns, float).T

    def _grouped(self, count: int, group_by: Hashable | None) -> list[Thing]:
        """Return the things of the `count` best images, and of all that have a verdict."""
        ids, values = self._scores.ids, self._scores.values
        chosen = np.flatnonzero(top_k_mask(values, count) | np.isin(ids, list(self._verdicts))).tolist()
        self._entries |= {at: self._snapshot.entry(int(ids[at])) for at in chosen if at not in self._entries}
        verdicts = {at: self._verdicts[ids[at]] for at in chosen if ids[at] in self._verdicts}
        chosen.sort(
            key=lambda at: (
                not (at in verdicts and verdicts[at].verified),
                -values[at],
                self._entries[at].key,
            )
        )
        groups = defaultdict(list)
        for at in chosen:
            group = group_of(self._entries[at].metadata, group_by)
            groups[group, None if group else at].append(at)
        return [
            Thing(
                group, positions, max(filter(None, map(verdicts.get, positions)), key=_log_odds, default=None)
            )
            for (group, _), positions in groups.items()
        ]


def shared_chances(log_odds: np.ndarray) -> np.ndarray:
    """Return the chances of things of which at most one is right, given the `log_odds` of each."""
    chances = sigmoid(log_odds)
    return np.asarray(chances / max(chances.sum(), 1))


def status_of(chances: np.ndarray) -> Status:
    """Return the status of an answer that has no verified hit."""
    if chances.max() >= MIN_LIKELY_CHANCE:
        return "likely"
    possible = chances[chances >= MIN_TIED_SHARE * chances.max()]
    return "ambiguous" if len(possible) > 1 and possible.sum() >= MIN_AMBIGUOUS_CHANCE else "unknown"


@cache
def saved_chances() -> dict[str, Network]:
    """Return each preset's network, from `CHANCE_FEATURES` to log-odds."""
    return read_networks(files(__package__) / "chances.json", defaultdict(lambda: CHANCE_FEATURES))


def _by_verdicts(things: Sequence[Thing]) -> tuple[np.ndarray, Status]:
    """Return the chances and the status, where the first thing is verified.

    Things that `group_by` parts may have pictures that cannot be told apart. They share their confidence.
    """
    first, chances = things[0], np.array([each.verdict.confidence if each.verdict else 0 for each in things])
    assert first.verdict
    tied = [
        at
        for at, (group, _, verdict) in enumerate(things)
        if first.group and group and verdict and verdict.verified and verdict.shares_place_with(first.verdict)
    ]
    chances[tied] /= len(tied)
    return chances, "ambiguous" if len(tied) > 1 else "sure"


def _by_prototypes(
    scorer: Scorer, batch: Batch, matches: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `prototype` and `coherence` for the things whose images begin at these `starts` of a batch.

    A mean keeps what a thing's photos share, and loses the pose and the light of each.
    """
    groups = np.split(scorer.space.vectors(batch)[matches], starts[1:])
    means = np.array([each.mean(axis=0) for each in groups])
    lengths, regions = np.linalg.norm(means, axis=1), scorer.space.vectors(scorer.asked)[ATTENDED:]
    return (means @ regions.T).max(axis=1) / (lengths + 1e-6), lengths


def _best_of_others(values: np.ndarray, lowest: float) -> np.ndarray:
    second, first = np.sort(np.append(values, lowest))[-2:]
    return np.array([second if value == first else first for value in values])


def _log_odds(verdict: Verdict) -> float:
    return verdict.log_odds
