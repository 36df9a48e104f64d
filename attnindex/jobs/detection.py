"""Finding every stored object in one picture: printed things by keypoints, and the rest by regions."""

from collections.abc import Iterator

import numpy as np

from attnindex.images import Box, Picture, Source, decode
from attnindex.images.windows import WHOLE, Window, cells_of, placed, share_inside, window_of
from attnindex.jobs.searching import make_scorer
from attnindex.matching.agreement import STORED_ATTENTION
from attnindex.presets.table import load_matcher
from attnindex.results import Hit
from attnindex.search.batch import Batch
from attnindex.search.candidates import find_candidates
from attnindex.search.filters import Filter
from attnindex.search.hits import Selection, aligned_hit
from attnindex.search.options import Options
from attnindex.search.scoring import lifted, rounded
from attnindex.search.verification import Verifier
from attnindex.store import Snapshot
from attnindex.vision.describer import Describer, surroundings
from attnindex.vision.description import ATTENDED, FIRST_OBJECT
from attnindex.vision.keypoints.edits import mirrored
from attnindex.vision.keypoints.extraction import DETECTION, find_keypoints
from attnindex.vision.query import Query
from attnindex.vision.regions.packing import box_of
from attnindex.vision.regions.suppression import suppress

CHECKED = 200  # The stored images with the most votes, which are aligned with the picture.
TRIES = 16  # For each of them, so also the most appearances of one object.
LEAST_ATTENTION = 0.2  # An alignment with less of a stored image's usual attention is of its background.
ALIGNED_SCORE = 0.75  # Stands for the regions' score in that of a verified hit.

TILE = 0.6  # Regions are also looked for in each corner, this share of the picture wide, to find small ones.
LEAST_OBJECTNESS, SAME_REGION = 0.02, 0.8  # Fainter regions are skipped, as are those that overlap this much.
SMALLEST = 8  # Pixels on a region's shorter side.
SAME_PLACE = 0.6  # Of the smaller box. Two hits that share more are one appearance.


def detect(
    snapshot: Snapshot, describer: Describer, source: Source, wanted: Selection, allowed: Filter
) -> list[Hit]:
    """Return a hit for each appearance of an `allowed` image's object, the best first."""
    picture = decode(source, DETECTION.side)
    if not allowed.most:
        return []
    hits = list(_by_keypoints(snapshot, picture, allowed)) if snapshot.header.with_keypoints else []
    hits = _one_for_each_place(hits)
    if not wanted.verified:
        hits = _one_for_each_place([*hits, *_by_regions(snapshot, describer, picture, allowed, hits)])
    hits = [hit for hit in hits if hit.score >= (wanted.min_score or 0)]
    hits.sort(key=lambda hit: (-hit.score, hit.key, hit.query_box))
    return hits if wanted.group_by is None else wanted.first_of_each_group(hits)


def _one_for_each_place(hits: list[Hit]) -> list[Hit]:
    hits = sorted(hits, key=lambda hit: (hit.key, hit.query_box))  # Ties do not depend on the order of adds.
    boxes = np.reshape([hit.query_box for hit in hits], (-1, 4))
    ranks = np.array([hit.verified + hit.score for hit in hits])  # Any verified hit beats any look-alike.
    return [hits[at] for at in suppress(boxes, ranks, len(hits), SAME_PLACE, of_smaller=True)]


def _by_keypoints(snapshot: Snapshot, picture: Picture, allowed: Filter) -> Iterator[Hit]:
    """Yield the verified alignments, also with the mirrored picture, as a front camera gives it."""
    unattended = np.zeros((1, 1), np.float32)  # Any part of the picture may be an object.
    found, margins = find_keypoints(
        picture, picture.reduced(DETECTION.side // 2).pixels, unattended, DETECTION
    )
    for keypoints in found, mirrored(found):
        verifier = Verifier(allowed, keypoints, margins, TRIES)
        for image_id, verdict in verifier.verdicts(verifier.most_voted(CHECKED)):
            if verdict.verified and verdict.measures[STORED_ATTENTION] >= LEAST_ATTENTION:
                score = float(lifted(np.array(ALIGNED_SCORE), np.array(verifier.lift(verdict))))
                entry, regions = snapshot.entry(image_id), snapshot.regions([image_id])[0]["box"]
                yield aligned_hit(entry, regions, verdict, score, picture.size, query_boxed=False)


def _by_regions(
    snapshot: Snapshot, describer: Describer, picture: Picture, allowed: Filter, known: list[Hit]
) -> Iterator[Hit]:
    """Search for each region as if a user had boxed it, unless it is one of the `known` hits."""
    matcher, size = load_matcher(describer.name, Options()), picture.pixels.shape[1::-1]
    for window, objectness in _proposals(describer, picture):
        query_box = _pixels(window, picture.size)
        if any(share_inside(query_box, hit.query_box) > SAME_PLACE for hit in known):
            continue
        box = _pixels(window, size)
        frame = surroundings(box, (size[0], size[1]))
        percept = describer.look(_cropped(picture, frame)).within(window_of(box, frame))
        query = Query(describer.describe_regions([percept])[0], (size[0], size[1]), frame, box)
        scorer = make_scorer(snapshot, matcher, query)
        ids = find_candidates(allowed, matcher.shortlist, scorer.candidates)
        if not len(ids):
            return
        batch = Batch.load(snapshot, ids)
        comparison = scorer.compare(batch)
        rows, scores = batch.rows[comparison.matches], rounded(comparison.scores)
        # Only a stored image's main object is looked for, and not its parts or its surroundings.
        scores *= batch.positions[comparison.matches] <= FIRST_OBJECT
        scores *= matcher.share_colours(rows, query.description.regions[ATTENDED])
        for at in np.flatnonzero(scores >= max(scores.max(), matcher.sure_score(allowed.most, objectness))):
            entry = snapshot.entry(int(ids[at]))
            stored_box = entry.box or box_of(rows["box"][at], entry.size)
            yield Hit(entry.key, float(scores[at]), stored_box, entry.metadata, entry.size, query_box)


def _proposals(describer: Describer, picture: Picture) -> list[tuple[Window, float]]:
    """Return the windows of the picture's likely objects, each with the chance that it is one."""
    size, found = picture.pixels.shape[1::-1], []
    for tile in [WHOLE, *((x, y, x + TILE, y + TILE) for x in (0, 1 - TILE) for y in (0, 1 - TILE))]:
        for segment in describer.objects(describer.look(_cropped(picture, _pixels(tile, size)))):
            edges = zip(segment.box, tile, strict=True)
            cut_off = any(min(edge, 1 - edge) < 0.01 and 0 < border < 1 for edge, border in edges)
            x0, y0, x1, y1 = _pixels(window := placed(segment.box, tile), size)
            if segment.attention >= LEAST_OBJECTNESS and not cut_off and min(x1 - x0, y1 - y0) >= SMALLEST:
                found.append((window, segment.attention))
    windows = np.reshape([window for window, _ in found], (-1, 4))
    chances = np.array([chance for _, chance in found])
    return [found[at] for at in suppress(windows, chances, len(found), SAME_REGION)]


def _pixels(window: Window, size: tuple[int, ...]) -> Box:
    rows, columns = cells_of(window, size[::-1])
    return columns.start, rows.start, columns.stop, rows.stop


def _cropped(picture: Picture, box: Box) -> Picture:
    x0, y0, x1, y1 = box
    return Picture(np.ascontiguousarray(picture.pixels[y0:y1, x0:x1]), (x1 - x0, y1 - y0))
