"""From scored and verified candidates to the hits that a user gets."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from attnindex.geometry.windows import box_of_window, fraction_inside, window_of
from attnindex.matching.crop_search import CropSearch
from attnindex.matching.outlines import box_around, outlines
from attnindex.matching.refinement import refined
from attnindex.matching.verdict import Verdict
from attnindex.results import Hit
from attnindex.search.lift import lift_of
from attnindex.search.scoring import Scores
from attnindex.store import Entry, Snapshot
from attnindex.vision.description import SCENE, UINT16_SCALE
from attnindex.vision.query import Query
from attnindex.vision.regions.packing import box_of

MIN_PLACING_LIFT = 0.5  # An alignment that lifts a score this much says where the match is, verified or not,
# unless it only confirms the matching region: that holds more than this share of the alignment's box, and
# covers less than this share of its picture.
CONFIRMING_SHARE = 0.6


def make_hits(
    snapshot: Snapshot,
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
        is_scene = scores.regions[at] == scores.query_regions[at] == SCENE  # Only a sure part says more.
        if verdict and (
            verdict.verified or (not is_scene and lift_of(verdict, snapshot.count) >= MIN_PLACING_LIFT)
        ):
            hit = aligned_hit(
                entry, scores.boxes[at], refined(verdict), score, query.size, query_boxed=query.boxed
            )
            confirms = (
                fraction_inside(hit.box, region)
                > CONFIRMING_SHARE
                > fraction_inside((0, 0, *entry.size), region)
            )
            if hit.verified or not confirms:
                yield hit
                continue
        may_hold_crop = crops and not entry.box and crops.may_be_in(entry.size)
        stored = snapshot.keypoints(image_id) if may_hold_crop else None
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
