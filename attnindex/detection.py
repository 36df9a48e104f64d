"""Finding every stored object in one picture: printed things by keypoints, and the rest by regions."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from attnindex.geometry.windows import (
    WHOLE,
    Window,
    box_of_window,
    cells_of,
    fraction_inside,
    pixels_of,
    window_of,
)
from attnindex.images import Box, Picture, Source, check_box, decode
from attnindex.matching.verdict import Verdict
from attnindex.presets.table import load_matcher
from attnindex.results import Explanation, Hit
from attnindex.search.batch import Batch
from attnindex.search.budget import DEFAULT_OPTIONS
from attnindex.search.explain import explain_hit
from attnindex.search.filters import Filter
from attnindex.search.hits import aligned_hit
from attnindex.search.lift import rounded
from attnindex.search.options import CompareOptions, Selection
from attnindex.search.scoring import Scorer, shortlist
from attnindex.search.verification import Verifier
from attnindex.store import Snapshot
from attnindex.vision.describer import Describer, with_context
from attnindex.vision.description import ATTENDED, FIRST_OBJECT
from attnindex.vision.keypoints.extraction import DETECTION_EXTRACTION, find_keypoints
from attnindex.vision.keypoints.record import Keypoints
from attnindex.vision.keypoints.transforms import mirrored
from attnindex.vision.query import Query
from attnindex.vision.regions.packing import box_of
from attnindex.vision.regions.suppression import non_max_suppression

NUM_ALIGNED = 100  # The best candidates by votes, which are aligned with the picture.
MAX_APPEARANCES = 16  # This many hypotheses are refined for each of them.
MIN_PROBABLE_CONFIDENCE = 0.1  # An alignment of this confidence gives a hit, though not a verified one,
MIN_PROBABLE_SHARE = 0.1  # if it rests on this share of the stored picture. Any two texts share some letters.

CORNER_SHARE = 0.6  # Small regions are also looked for in each corner, this share of the picture wide.
MIN_OBJECTNESS = 0.02  # Fainter regions are skipped.
MAX_REGION_IOU = 0.8  # Non-maximum suppression drops a region that overlaps a better one by more.
MIN_REGION_SIDE = 8  # A region has at least this many pixels on its shorter side.
MAX_HIT_OVERLAP = 0.6  # Two hits that share more than this of the smaller box are one appearance.


class _Appearance(NamedTuple):
    """A probable alignment, and the hit that it places, which has no score yet."""

    hit: Hit
    image_id: int
    verdict: Verdict


class Detection:
    """The search of one picture for the objects of the `allowed` images.

    A hit scores what a query scores that has the hit's place as its box.
    """

    def __init__(
        self, allowed: Filter, describer: Describer, source: Source, group_by: Hashable | None
    ) -> None:
        self._allowed, self._snapshot, self._describer = allowed, allowed.snapshot, describer
        self._picture, self._matcher = (
            decode(source, DETECTION_EXTRACTION.side),
            load_matcher(describer.name, CompareOptions()),
        )
        self._verifiers: list[Verifier] = []
        if self._snapshot.header.with_keypoints:
            found, margins = detection_keypoints(describer, self._picture)
            # A front camera gives the mirrored picture.
            self._verifiers = [
                Verifier(allowed, each, margins, tries=MAX_APPEARANCES, group_by=group_by)
                for each in (found, mirrored(found))
            ]

    def find(self, wanted: Selection) -> list[Hit]:
        """Return a hit for each appearance of an object, the best first."""
        if not self._allowed.max_count:
            return []
        found = [each for v in self._verifiers for each in self._appearances(v, v.candidates(NUM_ALIGNED))]
        found = [each for each in found if each.hit.confidence >= wanted.lowest_confidence]
        kept = _one_for_each_place([each.hit for each in found], [each.verdict.log_odds for each in found])
        hits = [self._scored(found[at], self._scorer(found[at].hit.query_box)) for at in kept]
        if not wanted.lowest_confidence:
            hits += self._by_regions(list(hits))
            # Any verified hit beats any look-alike.
            hits = [hits[at] for at in _one_for_each_place(hits, [hit.verified + hit.score for hit in hits])]
        hits = [hit for hit in hits if wanted.admits(hit)]
        hits.sort(key=lambda hit: (-hit.score, hit.key, hit.query_box))
        return hits if wanted.group_by is None else wanted.first_of_each_group(hits)

    def explain(self, image_id: int, place: Iterable[float]) -> Explanation:
        """Explain the hit that `find` gives for one image at this place, or would if it scored enough."""
        ids, query_box = np.array([image_id]), check_box(place, self._picture.size)
        scorer = self._scorer(query_box)
        for verifier in self._verifiers:  # The other candidates may be its rivals.
            verifier.aligning(verifier.candidates(NUM_ALIGNED))
        found = [
            each
            for v in self._verifiers
            for each in self._appearances(v, ids)
            if each.hit.query_box == query_box
        ]
        if best := max(found, key=lambda each: each.verdict.log_odds, default=None):
            return explain_hit(scorer, image_id, self._scored(best, scorer), best.verdict)
        scores = scorer.score(ids)
        hit = self._look_alike(image_id, scores.values[0], scores.boxes[0][scores.regions[0]], query_box)
        return explain_hit(scorer, image_id, hit, None)

    def _appearances(self, verifier: Verifier, ids: np.ndarray) -> Iterator[_Appearance]:
        for image_id, verdict in verifier.verdicts(ids):
            if verdict.confidence >= MIN_PROBABLE_CONFIDENCE:
                entry, regions = self._snapshot.entry(image_id), self._snapshot.regions([image_id])[0]["box"]
                hit = aligned_hit(entry, regions, verdict, 0, self._picture.size, query_boxed=False)
                if (
                    hit.verified
                    or entry.box
                    or fraction_inside((0, 0, *entry.size), hit.box) >= MIN_PROBABLE_SHARE
                ):
                    yield _Appearance(hit, image_id, verdict)

    def _scored(self, found: _Appearance, scorer: Scorer) -> Hit:
        return replace(
            found.hit, score=lifted_score(scorer, found.image_id, found.verdict, self._verifiers[0])
        )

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


def detection_keypoints(describer: Describer, picture: Picture) -> tuple[Keypoints, np.ndarray]:
    """Return the keypoints of a picture that may hold many objects, and their margins."""
    small, attention = (
        picture.reduced(DETECTION_EXTRACTION.side // 2).pixels,
        describer.segment(picture).weights,
    )
    return find_keypoints(picture, small, attention, DETECTION_EXTRACTION)


def scorer_of_part(snapshot: Snapshot, describer: Describer, picture: Picture, box: Box) -> Scorer:
    """Describe the regions of one part of a picture, as if a user had boxed it."""
    frame = with_context(box, picture.size)
    seen = _cropped(picture, window_of(frame, (0, 0, *picture.size)))
    segmentation = describer.segment(seen).within(window_of(box, frame))
    query = Query(
        describer.describe_regions([segmentation])[0], picture.size, frame, box, None, seen, segmentation
    )
    return Scorer(snapshot, load_matcher(describer.name, CompareOptions()), query)


def lifted_score(scorer: Scorer, image_id: int, verdict: Verdict, verifier: Verifier) -> float:
    """Return one image's score by its regions, as its verdict raises it."""
    return float(scorer.lift(scorer.score(np.array([image_id])), {image_id: verdict}, verifier).values[0])


def _one_for_each_place(hits: list[Hit], ranks: list[float]) -> list[int]:
    """Return the positions of the hits that rank highest at their places."""
    order = sorted(range(len(hits)), key=lambda at: (hits[at].key, hits[at].query_box))  # Ties go by key.
    boxes = np.reshape([hits[at].query_box for at in order], (-1, 4))
    return [
        order[at]
        for at in non_max_suppression(
            boxes, np.take(ranks, order), len(hits), MAX_HIT_OVERLAP, of_smaller=True
        )
    ]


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
        for region in describer.objects(describer.segment(_cropped(picture, tile))):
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


def _cropped(picture: Picture, window: Window) -> Picture:
    x0, y0, x1, y1 = pixels_of(window, picture.size)
    return Picture(
        np.ascontiguousarray(picture.pixels[cells_of(window, picture.pixels.shape)]), (x1 - x0, y1 - y0)
    )
