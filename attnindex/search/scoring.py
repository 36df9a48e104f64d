"""Scoring stored images against a query by their regions: similarity, top-down attention, then IRM."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from attnindex.matching.verdict import Verdict
from attnindex.search.batch import Batch
from attnindex.search.candidates import cheapest
from attnindex.search.crops import as_crop
from attnindex.search.filters import Filter
from attnindex.search.irm import match
from attnindex.search.matcher import Matcher
from attnindex.search.scan import has_close_matches, scan
from attnindex.search.significance import BOX_ATTENDED_SHARE, BOX_POWER, BOX_SCENE_SHARE, significances
from attnindex.search.spaces.greys import GreyAwareSpace
from attnindex.search.verification import Verifier
from attnindex.store import Snapshot
from attnindex.vision.attention.feature_maps import FEATURE_OF_MAP, ORIENTATION
from attnindex.vision.description import ATTENDED, FIRST_OBJECT, MAX_MAP_VALUE, SCENE, UINT16_SCALE
from attnindex.vision.query import Query

CHUNK = 1024  # Images compared at once, which bounds the memory of an exact search.
AMPLE_SHARE = 0.02  # A shortlist of this share of the images holds the best ones, even if none is close.
BOX_CHOICE_TEMPERATURE = 0.1  # Picks the matching region under a preset that has no top-down attention.
MOST_LIFTED = 0.999  # The image itself scores 1, and so stays ahead of other views of its object.
# A query is featureless if no edge in its orientation maps reaches the first, and not if one tops the second.
FEATURELESS = 0.001, 0.004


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

    def candidates(self, allowed: Filter, size: int) -> np.ndarray: ...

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
        edges = structure(query.description.maps)
        self._trust = float(np.interp(edges, FEATURELESS, (matcher.featureless_score, 1)))

    def candidates(self, allowed: Filter, size: int) -> np.ndarray:
        """Return about `size` allowed images whose codes match best, or twice that if those rank poorly."""
        centre = self.space.full.centre if isinstance(self.space, GreyAwareSpace) else None
        rotated = self.matcher.simhash.rotate(self.asked.rows["descriptor"], scene=self.scene, centre=centre)
        shares = (BOX_SCENE_SHARE, BOX_ATTENDED_SHARE)
        ids, costs = scan(
            self.snapshot,
            allowed.pool,
            rotated[self.used],
            self.significance,
            scene=self.scene,
            temperature=self._temperature,
            shares=shares if self._one_object else (0, self.matcher.attended_share),
            power=BOX_POWER if self._one_object else self.matcher.attention_power,
            crop=self._crops,
        )
        ample = size >= AMPLE_SHARE * len(ids)
        return cheapest(ids, costs, allowed, size if ample or has_close_matches(costs) else 2 * size)

    def score(self, ids: np.ndarray) -> Scores:
        return score_in_chunks(self.snapshot, ids, self.compare)

    def lift(self, scores: Scores, aligned: Mapping[int, Verdict], verifier: Verifier) -> Scores:
        """Raise the aligned images' scores, each by its verdict."""
        at, values = np.searchsorted(scores.ids, list(aligned)), scores.values.copy()
        values[at] = lifted(
            values[at], self.matcher.lift * np.array(list(map(verifier.lift, aligned.values())))
        )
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


def score_in_chunks(snapshot: Snapshot, ids: np.ndarray, compare: Callable[[Batch], Comparison]) -> Scores:
    """Load these images a batch at a time, and score them."""
    scores = Scores(ids, np.empty(len(ids)), [], *np.empty((2, len(ids)), int))
    for start in range(0, len(ids), CHUNK):
        chunk = slice(start, start + CHUNK)
        batch = Batch.load(snapshot, ids[chunk])
        comparison = compare(batch)
        scores.values[chunk] = rounded(comparison.scores)
        scores.query_regions[chunk] = comparison.query_regions
        scores.regions[chunk], boxes = batch.positions[comparison.matches], batch.rows["box"].copy()
        scores.boxes.extend(boxes[first:last] for first, last in pairwise(batch.offsets.tolist()))
    return scores


def structure(maps: Mapping[str, np.ndarray]) -> float:
    """Return the strength of an image's strongest edge, given its stored maps."""
    return float(maps["maxima"][FEATURE_OF_MAP == ORIENTATION].max()) * (MAX_MAP_VALUE / UINT16_SCALE)


def lifted(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Move scores by these shares of the way to `MOST_LIFTED`."""
    return rounded(scores + (MOST_LIFTED - scores).clip(0) * shares)


def rounded(scores: np.ndarray) -> np.ndarray:
    """Drop the digits that are rounding error, so that an image's score against itself is 1."""
    return scores.clip(0, 1).round(6)
