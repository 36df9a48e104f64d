"""Finding every stored object in one picture: printed things by keypoints, and the rest by regions."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from attnindex.geometry.windows import WHOLE, Window, box_of_window, fraction_inside, pixels_of, window_of
from attnindex.images import Box, Picture, Source, check_box, decode
from attnindex.matching.refinement import refined
from attnindex.matching.verdict import Verdict
from attnindex.presets.table import load_matcher
from attnindex.results import Explanation, Hit
from attnindex.search.appearances import (
    MAX_HIT_OVERLAP,
    Appearance,
    AppearanceSearch,
    best_at_each_place,
    one_for_each_place,
    unscored_hit,
)
from attnindex.search.batch import Batch
from attnindex.search.budget import DEFAULT_OPTIONS
from attnindex.search.explain import explain, explain_hit
from attnindex.search.filters import Filter
from attnindex.search.identification import Identification
from attnindex.search.lift import rounded
from attnindex.search.options import Selection
from attnindex.search.scoring import Scorer, shortlist
from attnindex.search.verification import Verifier
from attnindex.store import Snapshot
from attnindex.vision.describer import Describer, with_context
from attnindex.vision.description import ATTENDED, FIRST_OBJECT
from attnindex.vision.keypoints.extraction import DETECTION_EXTRACTION
from attnindex.vision.query import Query
from attnindex.vision.regions.packing import box_of
from attnindex.vision.regions.suppression import non_max_suppression

CORNER_SHARE = 0.6  # Small regions are also looked for in each corner, this share of the picture wide.
MIN_OBJECTNESS = 0.02  # Fainter regions are skipped.
MAX_REGION_IOU = 0.8  # Non-maximum suppression drops a region that overlaps a better one by more.
MIN_REGION_SIDE = 8  # A region has at least this many pixels on its shorter side.


class Detection:
    """The search of one picture for the objects of the `allowed` images.

    A hit scores what a query scores that has the hit's place as its box, unless it is that of `identify`.
    """

    def __init__(
        self, allowed: Filter, describer: Describer, source: Source, group_by: Hashable | None
    ) -> None:
        self._allowed, self._snapshot, self._describer = allowed, allowed.snapshot, describer
        self._source, self._group_by, self._picture = (
            source,
            group_by,
            decode(source, DETECTION_EXTRACTION.side),
        )
        self._matcher = load_matcher(describer.name)

    def find(self, wanted: Selection) -> list[Hit]:
        """Return a hit for each appearance of an object, the best first."""
        if not self._allowed.max_count:
            return []
        found = self._appearances()
        likely = [hit for hit in self._identified(found) if hit.confidence >= wanted.lowest_confidence]
        found = [each for each in found if each.hit.confidence >= wanted.lowest_confidence]
        hits = [*map(self._finished, best_at_each_place(found)), *likely]
        if not wanted.lowest_confidence:
            hits += self._by_regions(list(hits))
        # A verified hit beats a likely one, and that beats any look-alike.
        ranks = [2 * hit.verified + (hit in likely) + hit.score for hit in hits]
        hits = [hits[at] for at in one_for_each_place(hits, ranks)]
        hits = [hit for hit in hits if wanted.admits(hit)]
        hits.sort(key=lambda hit: (-hit.score, hit.key, hit.query_box))
        return hits if wanted.group_by is None else wanted.first_of_each_group(hits)

    def explain(self, image_id: int, place: Iterable[float]) -> Explanation:
        """Explain the hit that `find` gives for one image at this place, or would if it scored enough."""
        query_box, key = check_box(place, self._picture.size), self._snapshot.entry(image_id).key
        found = self._appearances([image_id])
        if any((hit.key, hit.query_box) == (key, query_box) for hit in self._identified(found)):
            return explain(self._whole_scorer, self._allowed, image_id, self._group_by)
        scorer = self._scorer(query_box)
        for each in sorted(found, key=lambda each: -each.verdict.log_odds):
            if each.image_id == image_id and (hit := self._finished(each)).query_box == query_box:
                return explain_hit(scorer, image_id, hit, each.verdict)
        scores = scorer.score(np.array([image_id]))
        hit = self._look_alike(image_id, scores.values[0], scores.boxes[0][scores.regions[0]], query_box)
        return explain_hit(scorer, image_id, hit, None)

    def _appearances(self, also: Sequence[int] = ()) -> list[Appearance]:
        if not self._snapshot.header.with_keypoints:
            return []
        attention = self._describer.segment(self._picture).weights
        return AppearanceSearch(self._allowed, self._picture, attention, self._group_by).find(also)

    def _finished(self, found: Appearance) -> Hit:
        """Return an appearance's hit, refined on the pixels and scored."""
        (_, image_id, verdict, verifier), snapshot = found, self._snapshot
        hit = unscored_hit(snapshot, image_id, snapshot.entry(image_id), refined(verdict), self._picture.size)
        return replace(hit, score=lifted_score(self._scorer(hit.query_box), image_id, verdict, verifier))

    def _identified(self, found: Sequence[Appearance]) -> list[Hit]:
        """Return any hit of `identify` if nothing `found` is verified, as in a photo of one plain thing."""
        if not self._snapshot.header.with_keypoints or any(each.hit.verified for each in found):
            return []
        hit = Identification(self._whole_scorer, self._allowed, self._group_by).answer().hit
        return [hit] if hit else []

    @cached_property
    def _whole_scorer(self) -> Scorer:
        return Scorer(self._snapshot, self._matcher, self._describer.query(self._source))

    def _scorer(self, query_box: Box) -> Scorer:
        return scorer_of_part(self._snapshot, self._describer, self._picture, query_box)

    def _by_regions(self, known: list[Hit]) -> Iterator[Hit]:
        """Search for each likely object of the picture, unless it is one of the `known` hits."""
        allowed, matcher = self._allowed, self._matcher
        budget = DEFAULT_OPTIONS.budget(self._snapshot.count, allowed.max_count, 1, matcher.shortlist)
        for window, objectness in _proposals(self._describer, self._picture):
            query_box = pixels_of(window, self._picture.size)
            if any(fraction_inside(query_box, hit.query_box) > MAX_HIT_OVERLAP for hit in known):
                continue
            scorer = self._scorer(query_box)
            ids = shortlist(scorer, allowed, budget)
            if not len(ids):
                return
            batch = Batch.load(self._snapshot, ids)
            comparison = scorer.compare(batch)
            rows, scores = batch.rows[comparison.matches], rounded(comparison.scores)
            # Only a stored image's main object is looked for, and not its parts or its surroundings.
            scores *= batch.positions[comparison.matches] <= FIRST_OBJECT
            scores *= matcher.share_colours(rows, scorer.query.description.regions[ATTENDED])
            for at in np.flatnonzero(
                scores >= max(scores.max(), matcher.min_detect_score(allowed.max_count, objectness))
            ):
                yield self._look_alike(int(ids[at]), scores[at], rows["box"][at], query_box)

    def _look_alike(self, image_id: int, score: float, region: np.ndarray, query_box: Box) -> Hit:
        entry = self._snapshot.entry(image_id)
        box = entry.box or box_of(region, entry.size)
        return Hit(entry.key, float(score), box, entry.metadata, entry.size, query_box)


def scorer_of_part(snapshot: Snapshot, describer: Describer, picture: Picture, box: Box) -> Scorer:
    """Describe the regions of one part of a picture, as if a user had boxed it."""
    frame = with_context(box, picture.size)
    seen = picture.part(window_of(frame, (0, 0, *picture.size)))
    segmentation = describer.segment(seen).within(window_of(box, frame))
    query = Query(
        describer.describe_regions([segmentation])[0], picture.size, frame, box, None, seen, segmentation
    )
    return Scorer(snapshot, load_matcher(describer.name), query)


def lifted_score(scorer: Scorer, image_id: int, verdict: Verdict, verifier: Verifier) -> float:
    """Return one image's score by its regions, as its verdict raises it."""
    return float(scorer.lift(scorer.score(np.array([image_id])), {image_id: verdict}, verifier).values[0])


def _proposals(describer: Describer, picture: Picture) -> list[tuple[Window, float]]:
    """Return the windows of the picture's likely objects, each with the chance that it is one."""
    size, found = picture.pixels.shape[1::-1], []
    for tile in [
        WHOLE,
        *(
            (x, y, x + CORNER_SHARE, y + CORNER_SHARE)
            for x in (0, 1 - CORNER_SHARE)
            for y in (0, 1 - CORNER_SHARE)
        ),
    ]:
        for region in describer.objects(describer.segment(picture.part(tile))):
            edges = zip(region.box, tile, strict=True)
            cut_off = any(min(edge, 1 - edge) < 0.01 and 0 < border < 1 for edge, border in edges)
            x0, y0, x1, y1 = pixels_of(window := box_of_window(region.box, tile), size)
            if (
                region.attention >= MIN_OBJECTNESS
                and not cut_off
                and min(x1 - x0, y1 - y0) >= MIN_REGION_SIDE
            ):
                found.append((window, region.attention))
    windows = np.reshape([window for window, _ in found], (-1, 4))
    chances = np.array([chance for _, chance in found])
    return [found[at] for at in non_max_suppression(windows, chances, len(found), MAX_REGION_IOU)]
