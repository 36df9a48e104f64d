"""Scoring stored images against a query by their regions: similarity, top-down attention, then IRM."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Protocol, Self

import numpy as np

from attnindex.matching.verdict import Verdict
from attnindex.search.batch import Batch
from attnindex.search.budget import Budget
from attnindex.search.candidates import lowest_cost
from attnindex.search.crops import as_crop
from attnindex.search.filters import Filter
from attnindex.search.irm import match
from attnindex.search.lift import lift_of, lifted, rounded
from attnindex.search.matcher import Matcher
from attnindex.search.scan import has_close_matches, scan
from attnindex.search.significance import BOX_ATTENDED_SHARE, BOX_POWER, BOX_SCENE_SHARE, significances
from attnindex.search.spaces.greys import GreyAwareSpace
from attnindex.search.verification import Verifier
from attnindex.store import Snapshot
from attnindex.vision.attention.feature_maps import FEATURE_OF_MAP, ORIENTATION
from attnindex.vision.description import ATTENDED, FIRST_OBJECT, MAX_MAP_VALUE, SCENE, UINT16_SCALE
from attnindex.vision.query import Query

IMAGES_PER_BATCH = 1024  # This many images are compared at once, which bounds the memory of an exact search.
BOX_CHOICE_TEMPERATURE = 0.1  # Picks the matching region under a preset that has no top-down attention.
FEATURELESS_RAMP = 0.001, 0.004  # As its strongest edge rises over this range, a query ceases to be blank.


class Scores(NamedTuple):
    """For each image: its id, its score in 0..1, and where its match is.

    `boxes` has those of all its regions, in multiples of 1 / `UINT16_SCALE`.
    `regions` and `query_regions` are the positions of the two that match.
    """

    ids: np.ndarray
    values: np.ndarray
    boxes: list[np.ndarray]
    regions: np.ndarray
    query_regions: np.ndarray


class Ranker(Protocol):
    """Proposes candidates and scores them: a `Scorer`, or one that feedback steers."""

    matcher: Matcher
    query: Query
    trusts_verdicts: bool  # Whether a verified image is sure to be lifted. Marks may speak against it.

    def candidates(self, allowed: Filter, budget: Budget) -> np.ndarray: ...

    def score(self, ids: np.ndarray) -> Scores: ...

    def lift(self, scores: Scores, aligned: Mapping[int, Verdict], verifier: Verifier) -> Scores: ...


class Comparison(NamedTuple):
    """How the images of a batch match the query.

    Attributes
    ----------
    scores, matches, query_regions
        For each image, its score in 0..1, the row of its matching region, and the query's region for that.
    similarity, credit
        For each stored region and each of the query's regions in use.
    prior, steered
        Each stored region's significance, before and after top-down attention.
    """

    scores: np.ndarray
    matches: np.ndarray
    query_regions: np.ndarray
    similarity: np.ndarray
    credit: np.ndarray
    prior: np.ndarray
    steered: np.ndarray


class Scorer:
    """Compares one query with the images of a snapshot that is not empty. It reads no pixels.

    Attributes
    ----------
    asked
        The query's regions, as a batch of one image.
    used, significance
        The positions of those that take part, and the significance of each.
    """

    trusts_verdicts = True

    def __init__(self, snapshot: Snapshot, matcher: Matcher, query: Query) -> None:
        self.snapshot, self.matcher, self.query = snapshot, matcher, query
        self.space = matcher.space(snapshot, boxed=query.boxed)
        self.scene = matcher.options.focus == "scene"
        self.asked = asked = Batch.of(query.description)
        self._temperature = matcher.box_temperature if query.boxed else matcher.temperature
        self._crops = matcher.crops and not (query.boxed or self.scene)
        self._one_object = query.boxed and matcher.attended_share > 0
        weights = self._significances(asked, matcher.attention(asked), stored=False)
        self.used = np.flatnonzero((weights > 0) | (asked.positions == SCENE) & self._crops)
        self.significance = weights[self.used]
        edges = strongest_edge(query.description.maps)
        self._trust = float(np.interp(edges, FEATURELESS_RAMP, (matcher.featureless_score, 1)))

    def with_fixed_centre(self, weights: np.ndarray | float = 1) -> Self:
        """Return a scorer that centres on a typical descriptor, and so does not depend on the collection.

        `weights` are further factors on the descriptor's elements.
        """
        scorer, space = copy(self), self.space
        assert isinstance(space, GreyAwareSpace)
        centre = self.matcher.simhash.typical.astype(np.float32)
        scorer.space = replace(
            space, full=replace(space.full, centre=centre, weights=space.full.weights * weights)
        )
        return scorer

    def candidates(self, allowed: Filter, budget: Budget) -> np.ndarray:
        """Return the shortlist: the allowed images whose codes match best."""
        centre = self.space.full.centre if isinstance(self.space, GreyAwareSpace) else None
        rotated = self.matcher.simhash.rotate(self.asked.rows["descriptor"], scene=self.scene, centre=centre)
        shares = (BOX_SCENE_SHARE, BOX_ATTENDED_SHARE)
        ids, costs = scan(
            self.snapshot,
            allowed.pool,
            rotated[self.used],
            self.significance,
            num_rescanned=budget.num_rescanned,
            scene=self.scene,
            temperature=self._temperature,
            shares=shares if self._one_object else (0, self.matcher.attended_share),
            power=BOX_POWER if self._one_object else self.matcher.attention_power,
            crop=self._crops,
        )
        size = budget.shortlist if has_close_matches(costs) else budget.wide_shortlist
        return lowest_cost(ids, costs, allowed, size)

    def score(self, ids: np.ndarray) -> Scores:
        return score_in_chunks(self.snapshot, ids, self.compare)

    def lift(self, scores: Scores, aligned: Mapping[int, Verdict], verifier: Verifier) -> Scores:
        """Raise the aligned images' scores, each by its verdict."""
        at, values = np.searchsorted(scores.ids, list(aligned)), scores.values.copy()
        log_odds = np.array([each.log_odds for each in aligned.values()])
        lifts = np.array([lift_of(each, self.snapshot.count) for each in aligned.values()])
        values[at] = lifted(values[at], log_odds, lifts, self.matcher.lift)
        return scores._replace(values=values)

    def compare(self, batch: Batch, attention: np.ndarray | None = None) -> Comparison:
        """Match the query with each image of a batch, whose regions may be given other `attention` values."""
        attention = self._attention(batch) if attention is None else attention
        prior = self._significances(batch, attention, stored=True)
        found = self._by_irm(batch, prior)
        if self._crops:
            self._prefer_crops(batch, attention, found)
        # As in the stored image, the attended region locates the match only if no object can.
        partners = (found.credit[found.matches] * np.where(self.used == ATTENDED, 1e-30, 1)).argmax(axis=1)
        is_itself = batch.rows["descriptor"][batch.offsets[:-1]] == self.asked.rows["descriptor"][SCENE]
        trust = np.where(is_itself.all(axis=1), 1, self._trust)
        return found._replace(scores=trust * (1 + found.scores) / 2, query_regions=self.used[partners])

    def _by_irm(self, batch: Batch, prior: np.ndarray) -> Comparison:
        """Steer attention and pair the regions. The scores are still similarities, in -1..1."""
        similarity = self.space.similarities(batch, self.asked, self.used)
        scores, steered, credit = match(
            similarity, batch.offsets, prior, self.significance, self._temperature
        )
        weights = steered
        if self._temperature == np.inf:
            weights = (credit * np.exp(similarity / BOX_CHOICE_TEMPERATURE)).sum(axis=1)
        return Comparison(
            scores, self.matching_rows(batch, weights), np.empty(0), similarity, credit, prior, steered
        )

    def _prefer_crops(self, batch: Batch, attention: np.ndarray, found: Comparison) -> None:
        """Change, in place, the matches of those images that the query fits better as a tight crop."""
        cropped, rows = as_crop(batch, found.similarity[:, SCENE], attention * (found.prior > 0))
        better = cropped > found.scores
        found.scores[better], found.matches[better] = cropped[better], rows[better]
        outdone = better[batch.owners]
        found.credit[outdone] = found.steered[outdone] = 0
        found.credit[rows[better], SCENE] = found.steered[rows[better]] = 1

    def matching_rows(self, batch: Batch, weights: np.ndarray) -> np.ndarray:
        """Return the row of each image's matching region, given how much each row counts in the match."""
        # The attended region spans all objects, so without a box it locates the match only if no object can.
        if not self.query.boxed:
            weights = np.where(batch.positions >= FIRST_OBJECT, weights, 1e-30 * weights)
        return batch.best(weights)

    def _attention(self, batch: Batch) -> np.ndarray:
        return self.matcher.attention(batch)

    def _object_weights(self, batch: Batch, attention: np.ndarray, *, stored: bool) -> np.ndarray:
        return self.matcher.objects(batch, attention)

    def _significances(self, batch: Batch, attention: np.ndarray, *, stored: bool) -> np.ndarray:
        """Return the significances of `stored` regions, or of the query's, before top-down attention."""
        if self.scene:
            return (batch.positions == SCENE).astype(float)
        values = self._object_weights(batch, attention, stored=stored)
        if not (stored and self._one_object):
            return significances(batch, values**self.matcher.attention_power, self.matcher.attended_share)
        values = significances(batch, values**BOX_POWER, BOX_ATTENDED_SHARE) * (1 - BOX_SCENE_SHARE)
        values[batch.offsets[:-1] + SCENE] = BOX_SCENE_SHARE
        return values


def shortlist(ranker: Ranker, allowed: Filter, budget: Budget) -> np.ndarray:
    """Return the ids that a ranker proposes, or all that are allowed if they fit the shortlist."""
    return allowed.ids() if allowed.max_count <= budget.shortlist else ranker.candidates(allowed, budget)


def score_in_chunks(snapshot: Snapshot, ids: np.ndarray, compare: Callable[[Batch], Comparison]) -> Scores:
    """Load these images a batch at a time, and score them."""
    scores = Scores(
        ids,
        np.empty(len(ids)),
        boxes=[],
        regions=np.empty(len(ids), int),
        query_regions=np.empty(len(ids), int),
    )
    for start in range(0, len(ids), IMAGES_PER_BATCH):
        chunk = slice(start, start + IMAGES_PER_BATCH)
        batch = Batch.load(snapshot, ids[chunk])
        comparison = compare(batch)
        scores.values[chunk] = rounded(comparison.scores)
        scores.query_regions[chunk] = comparison.query_regions
        scores.regions[chunk], boxes = batch.positions[comparison.matches], batch.rows["box"].copy()
        scores.boxes.extend(boxes[first:last] for first, last in pairwise(batch.offsets.tolist()))
    return scores


def strongest_edge(maps: Mapping[str, np.ndarray]) -> float:
    """Return the strength of an image's strongest edge, given its stored maps."""
    return float(maps["maxima"][FEATURE_OF_MAP == ORIENTATION].max()) * (MAX_MAP_VALUE / UINT16_SCALE)
