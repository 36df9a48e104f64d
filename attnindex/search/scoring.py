"""One query against one snapshot: from stored regions to scores, boxes and hits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from attnindex.description import FIRST_OBJECT, SCENE
from attnindex.regions.packing import box_of
from attnindex.results import Hit
from attnindex.search.batch import Batch
from attnindex.search.crops import as_crop
from attnindex.search.derived import derived
from attnindex.search.irm import match
from attnindex.search.matcher import Matching, Query
from attnindex.search.scan import scan
from attnindex.search.significance import (
    BOX_ATTENDED_SHARE,
    BOX_POWER,
    BOX_SCENE_SHARE,
    Rarity,
    criterion,
    significances,
    strongest,
)
from attnindex.store import Snapshot

CHUNK = 1024  # Images compared at once, which bounds the memory of an exact search.
SHARPNESS = 0.1  # Stands for the temperature in placing the match, under a preset that scores with none.


@dataclass(frozen=True, eq=False)
class Comparison:
    """How the images of a batch match the query.

    Attributes
    ----------
    similarity, credit
        For each stored region and each of the query's regions in use.
    prior, steered
        Each stored region's significance, before and after top-down attention.
    scores, matches
        For each image, its score in 0..1 and the row that is where the match is.
    """

    similarity: np.ndarray
    credit: np.ndarray
    prior: np.ndarray
    steered: np.ndarray
    scores: np.ndarray
    matches: np.ndarray


class Search:
    """A query, made ready to be compared with the images of a snapshot that is not empty.

    Attributes
    ----------
    used, significance
        Which of the query's regions take part, and how much.
    """

    def __init__(self, snapshot: Snapshot, matching: Matching, query: Query) -> None:
        self.snapshot, self.matching, self.query = snapshot, matching, query
        self.space = matching.space(snapshot, query.options, query)
        self._scene = query.options.focus == "scene"
        batch = query.batch
        weights = self._significances(batch, matching.value(batch), query.options.query_regions, boxed=False)
        self._crops = matching.crops and not (query.boxed or self._scene)
        self.used = np.flatnonzero((weights > 0) | (batch.positions == SCENE) & self._crops)
        self.significance = weights[self.used]

    def scan(self) -> tuple[np.ndarray, np.ndarray]:
        """Return every image's id and its cost by the codes."""
        if self.query.options.features in self.matching.unsketched:
            return self._scan_regions()
        matching, boxed = self.matching, self.query.boxed
        pointed = boxed and matching.attended_share > 0
        return scan(
            self.snapshot,
            matching.sketch.rotate(self.query.description.regions["descriptor"], scene=self._scene)[
                self.used
            ],
            self.significance,
            scene=self._scene,
            temperature=matching.box_temperature if boxed else matching.temperature,
            shares=(BOX_SCENE_SHARE, BOX_ATTENDED_SHARE) if pointed else (0, matching.attended_share),
            power=BOX_POWER if pointed else 1,
            crop=self._crops,
        )

    def _scan_regions(self) -> tuple[np.ndarray, np.ndarray]:
        """Take costs from the regions themselves, as they were attended when described."""
        ids = self.snapshot.ids()
        batches = (Batch.load(self.snapshot, ids[at : at + CHUNK]) for at in range(0, len(ids), CHUNK))
        return ids, -np.concatenate([self._compare(b, self.matching.value(b)).scores for b in batches])

    def compare(self, batch: Batch) -> Comparison:
        return self._compare(batch, self.matching.attend(self.snapshot, self.query, batch))

    def _compare(self, batch: Batch, attention: np.ndarray) -> Comparison:
        matching, query = self.matching, self.query
        prior = self._significances(batch, attention, query.options.stored_regions, boxed=query.boxed)
        similarity = self.space.similarities(batch, query.batch, self.used)
        temperature = matching.box_temperature if query.boxed else matching.temperature
        closeness, steered, credit = match(similarity, batch.offsets, prior, self.significance, temperature)
        located = steered if temperature < np.inf else (credit * np.exp(similarity / SHARPNESS)).sum(axis=1)
        matches = self.matches(batch, located)
        if self._crops:
            cropped, rows = as_crop(batch, similarity[:, SCENE], attention * (prior > 0))
            better = cropped > closeness
            closeness[better], matches[better] = cropped[better], rows[better]
            outdone = better[batch.owners]
            credit[outdone] = steered[outdone] = 0
            credit[rows[better], SCENE] = steered[rows[better]] = 1
        return Comparison(similarity, credit, prior, steered, (1 + closeness) / 2, matches)

    def matches(self, batch: Batch, weights: np.ndarray) -> np.ndarray:
        """Return the row that is where each image's match is, given how much each row counts in it."""
        # The attended region spans all objects, so without a box it locates the match only if no object can.
        if not self.query.boxed:
            weights = np.where(batch.positions >= FIRST_OBJECT, weights, 1e-30 * weights)
        return batch.best(weights)

    def judge(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        comparison = self.compare(batch)
        return comparison.scores, comparison.matches

    def _significances(
        self, batch: Batch, attention: np.ndarray, count: int | None, *, boxed: bool
    ) -> np.ndarray:
        if self._scene:
            return (batch.positions == SCENE).astype(float)
        options, share = self.query.options, self.matching.attended_share
        values = criterion(
            options.significance,
            batch,
            strongest(batch, attention, count, self.matching),
            self.snapshot.count,
        )
        if options.significance in ("rf-ipf", "av-ipf"):
            values = values * self._rarity().of(batch)
        if not (boxed and share):
            return significances(batch, values, share)
        values = significances(batch, values**BOX_POWER, BOX_ATTENDED_SHARE) * (1 - BOX_SCENE_SHARE)
        values[batch.offsets[:-1] + SCENE] = BOX_SCENE_SHARE
        return values

    def _rarity(self) -> Rarity:
        snapshot, options = self.snapshot, self.query.options
        return derived(
            snapshot,
            ("rarity", options.features),
            lambda: Rarity.learn(snapshot, self.matching, self.matching.space(snapshot, options, None)),
        )


Judge = Callable[[Batch], tuple[np.ndarray, np.ndarray]]


def rank(snapshot: Snapshot, ids: np.ndarray, judge: Judge, k: int) -> list[Hit]:
    """Return the best `k` of these images, ties by key. `judge` gives their scores and matching rows."""
    if not len(ids):
        return []
    score_parts, box_parts = [], []
    for start in range(0, len(ids), CHUNK):
        batch = Batch.load(snapshot, ids[start : start + CHUNK])
        scores, matches = judge(batch)
        score_parts.append(rounded(scores))
        box_parts.append(batch.rows["box"][matches])
    scores, boxes = np.concatenate(score_parts), np.concatenate(box_parts)
    least = np.partition(scores, -k)[-k] if k < len(scores) else 0
    hits = []
    for index in np.flatnonzero(scores >= least).tolist():
        entry = snapshot.entry(int(ids[index]))
        hits.append(
            Hit(entry.key, float(scores[index]), box_of(boxes[index], entry.size), entry.metadata, entry.size)
        )
    return sorted(hits, key=lambda hit: (-hit.score, hit.key))[:k]


def rounded(scores: np.ndarray) -> np.ndarray:
    """Drop the digits that are rounding error, so that an image's score against itself is 1."""
    return scores.clip(0, 1).round(6)
