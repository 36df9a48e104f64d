"""Scoring stored images against a query by their regions: similarity, top-down attention, then IRM."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from attnindex.description import FIRST_OBJECT, SCENE
from attnindex.query import Query
from attnindex.search.batch import Batch
from attnindex.search.candidates import cheapest
from attnindex.search.crops import as_crop
from attnindex.search.filters import Filter
from attnindex.search.irm import match
from attnindex.search.matcher import Matcher
from attnindex.search.scan import scan
from attnindex.search.significance import BOX_ATTENDED_SHARE, BOX_POWER, BOX_SCENE_SHARE, significances
from attnindex.store import Snapshot

CHUNK = 1024  # Images compared at once, which bounds the memory of an exact search.
BOX_CHOICE_TEMPERATURE = 0.1  # Picks the matching region under a preset that has no top-down attention.


class Scores(NamedTuple):
    """For each image: its id, its score in 0..1, and the box of its match in multiples of 1 / `UNIT`."""

    ids: np.ndarray
    values: np.ndarray
    boxes: np.ndarray


class Ranker(Protocol):
    """Proposes candidates and scores them: a `Scorer`, or one that feedback steers."""

    def candidates(self, allowed: Filter, size: int) -> np.ndarray: ...

    def score(self, ids: np.ndarray) -> Scores: ...


class Comparison(NamedTuple):
    """How the images of a batch match the query.

    Attributes
    ----------
    scores, matches
        For each image, its score in 0..1 and the row of its matching region.
    similarity, credit
        For each stored region and each of the query's regions in use.
    prior, steered
        Each stored region's significance, before and after top-down attention.
    """

    scores: np.ndarray
    matches: np.ndarray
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

    def candidates(self, allowed: Filter, size: int) -> np.ndarray:
        """Return the ids of about `size` allowed images whose codes match best."""
        ids, costs = scan(
            self.snapshot,
            self.matcher.sketch.rotate(self.asked.rows["descriptor"], scene=self.scene)[self.used],
            self.significance,
            scene=self.scene,
            temperature=self._temperature,
            shares=(BOX_SCENE_SHARE, BOX_ATTENDED_SHARE)
            if self._one_object
            else (0, self.matcher.attended_share),
            power=BOX_POWER if self._one_object else 1,
            crop=self._crops,
        )
        return cheapest(ids, costs, allowed, size)

    def score(self, ids: np.ndarray) -> Scores:
        return score_in_chunks(self.snapshot, ids, lambda batch: self.compare(batch)[:2])

    def compare(self, batch: Batch, attention: np.ndarray | None = None) -> Comparison:
        """Match the query with each image of a batch, whose regions may be given other `attention` values."""
        attention = self._attention(batch) if attention is None else attention
        prior = self._significances(batch, attention, stored=True)
        similarity = self.space.similarities(batch, self.asked, self.used)
        closeness, steered, credit = match(
            similarity, batch.offsets, prior, self.significance, self._temperature
        )
        if self._temperature < np.inf:
            matches = self.matching_rows(batch, steered)
        else:
            matches = self.matching_rows(
                batch, (credit * np.exp(similarity / BOX_CHOICE_TEMPERATURE)).sum(axis=1)
            )
        if self._crops:
            cropped, rows = as_crop(batch, similarity[:, SCENE], attention * (prior > 0))
            better = cropped > closeness
            closeness[better], matches[better] = cropped[better], rows[better]
            outdone = better[batch.owners]
            credit[outdone] = steered[outdone] = 0
            credit[rows[better], SCENE] = steered[rows[better]] = 1
        return Comparison((1 + closeness) / 2, matches, similarity, credit, prior, steered)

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
            return significances(batch, values, self.matcher.attended_share)
        values = significances(batch, values**BOX_POWER, BOX_ATTENDED_SHARE) * (1 - BOX_SCENE_SHARE)
        values[batch.offsets[:-1] + SCENE] = BOX_SCENE_SHARE
        return values


def score_in_chunks(
    snapshot: Snapshot, ids: np.ndarray, compare: Callable[[Batch], tuple[np.ndarray, np.ndarray]]
) -> Scores:
    """Load and score these images. `compare` returns the score and the matching row of each in a batch."""
    values, boxes = np.empty(len(ids)), np.empty((len(ids), 4), np.uint16)
    for start in range(0, len(ids), CHUNK):
        chunk = slice(start, start + CHUNK)
        batch = Batch.load(snapshot, ids[chunk])
        values[chunk], rows = compare(batch)
        boxes[chunk] = batch.rows["box"][rows]
    return Scores(ids, rounded(values), boxes)


def rounded(scores: np.ndarray) -> np.ndarray:
    """Drop the digits that are rounding error, so that an image's score against itself is 1."""
    return scores.clip(0, 1).round(6)
