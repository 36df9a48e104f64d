"""From scored and verified candidates to the hits that a user gets."""

import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from attnindex.geometry.windows import box_of_window, fraction_inside, window_of
from attnindex.matching.crop_search import CropSearch
from attnindex.matching.outlines import box_around, outlines
from attnindex.matching.verdict import Verdict
from attnindex.results import Hit
from attnindex.search.scoring import Scores
from attnindex.search.verification import Verifier
from attnindex.store import Entry
from attnindex.vision.description import UINT16_SCALE
from attnindex.vision.query import Query
from attnindex.vision.regions.packing import box_of

PLACING_LIFT = 0.5  # An alignment that lifts a score this much says where the match is, verified or not,
# unless it only confirms the matching region: that holds more than this share of the alignment's box, and
# covers less than this share of its picture.
CONFIRMED = 0.6


@dataclass(frozen=True)
class Selection:
    """Which hits are wanted; see `Index.query`."""

    k: int
    verified: bool = False
    min_score: float | None = None
    group_by: Hashable | None = None

    def __post_init__(self) -> None:
        if operator.index(self.k) < 1:
            raise ValueError(f"k must be at least 1, not {self.k}")
        if not (self.min_score is None or isinstance(self.min_score, Real)):
            raise TypeError(f"min_score takes a number, not {type(self.min_score).__name__}")
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise ValueError(f"min_score must be between 0 and 1, as scores are, not {self.min_score}")
        name = self.group_by
        if isinstance(name, tuple) or not isinstance(name, Hashable) or callable(name):
            raise TypeError(f"group_by takes the name of one metadata field, not {type(name).__name__}")

    def group_of(self, hit: Hit) -> Hashable:
        """Return what a group's hits have in common. An image without the field is a group by itself."""
        grouped = self.group_by is not None and self.group_by in hit.metadata
        return (True, _hashable(hit.metadata[self.group_by])) if grouped else (False, hit.key)

    def first_of_each_group(self, hits: Iterable[Hit]) -> list[Hit]:
        firsts: dict[Hashable, Hit] = {}
        for hit in hits:
            firsts.setdefault(self.group_of(hit), hit)
        return list(firsts.values())


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _hashable(item)) for name, item in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def make_hits(
    verifier: Verifier,
    query: Query,
    scores: Scores,
    aligned: Mapping[int, Verdict],
    entries: Mapping[int, Entry],
) -> Iterator[Hit]:
    """Yield the hits for these positions of `scores`: placed by geometry, as a crop, or else by regions."""
    keypoints = query.description.keypoints
    crops = keypoints and CropSearch(keypoints, query.size)
    for at, entry in entries.items():
        image_id, score = int(scores.ids[at]), float(scores.values[at])
        matching = scores.boxes[at][scores.regions[at]]
        region, verdict = box_of(matching, entry.size), aligned.get(image_id)
        if verdict and (verdict.verified or verifier.lift(verdict) >= PLACING_LIFT):
            hit = aligned_hit(entry, scores.boxes[at], verdict, score, query.size, query_boxed=query.boxed)
            confirms = (
                fraction_inside(hit.box, region) > CONFIRMED > fraction_inside((0, 0, *entry.size), region)
            )
            if hit.verified or not confirms:
                yield hit
                continue
        may_hold_crop = crops and not entry.box and crops.may_be_in(entry.size)
        stored = verifier.snapshot.keypoints(image_id) if may_hold_crop else None
        if keypoints and crops and stored and (window := crops.find(stored, entry.size)):
            boxes = np.array([window, keypoints.window]).clip(0, 1) * UINT16_SCALE
        else:
            asked = query.description.regions["box"][scores.query_regions[at]] / UINT16_SCALE
            frame = window_of(query.frame, (0, 0, *query.size))
            boxes = np.array([matching, np.multiply(box_of_window(asked, frame), UINT16_SCALE)])
        box, query_box = entry.box or box_of(boxes[0], entry.size), query.box or box_of(boxes[1], query.size)
        confidence = verdict.confidence if verdict else 0.0
        yield Hit(entry.key, score, box, entry.metadata, entry.size, query_box, confidence=confidence)


def aligned_hit(
    entry: Entry,
    regions: np.ndarray,
    verdict: Verdict,
    score: float,
    query_size: tuple[int, int],
    *,
    query_boxed: bool,
) -> Hit:
    """Return the hit that an alignment places, given the boxes of its `regions`."""
    outline, query_outline = outlines(
        verdict, regions, (entry.size, query_size), (bool(entry.box), query_boxed)
    )
    box, query_box = entry.box or box_around(outline, entry.size), box_around(query_outline, query_size)
    hit = Hit(entry.key, score, box, entry.metadata, entry.size, query_box, confidence=verdict.confidence)
    if not verdict.verified:
        return hit
    return replace(hit, verified=True, outline=outline, query_outline=query_outline)
