"""The regions, attention maps, pairs and keypoints behind one hit's score."""

import numpy as np

from attnindex.geometry.smoothing import soften
from attnindex.images import decode_preview, fit
from attnindex.matching.verdict import Verdict
from attnindex.results import Explanation, Hit, Pair
from attnindex.search.batch import Batch
from attnindex.search.filters import Filter
from attnindex.search.hits import make_hits
from attnindex.search.lift import rounded
from attnindex.search.scoring import Scorer
from attnindex.search.verification import Verifier
from attnindex.vision.attention.objectness import OBJECTNESS_SIDE
from attnindex.vision.description import UINT16_SCALE
from attnindex.vision.maps import normalise_max
from attnindex.vision.regions.masks import RegionMask
from attnindex.vision.regions.packing import mask_of, region_of

MIN_CREDIT = 1e-9  # A smaller credit is rounding error.


def explain(scorer: Scorer, image_id: int) -> Explanation:
    """Explain the hit that a search gives for one stored image."""
    snapshot, query, ids = scorer.snapshot, scorer.query, np.array([image_id])
    verifier = Verifier(Filter(snapshot, None), query.description.keypoints)
    aligned = verifier.best(ids)
    scores = scorer.lift(scorer.score(ids), aligned, verifier)
    (hit,) = make_hits(snapshot, query, scores, aligned, {0: snapshot.entry(image_id)})
    return explain_hit(scorer, image_id, hit, aligned.get(image_id))


def explain_hit(scorer: Scorer, image_id: int, hit: Hit, verdict: Verdict | None) -> Explanation:
    """Gather what lies behind a hit. The scorer's query has a picture."""
    snapshot, query, ids, size = scorer.snapshot, scorer.query, np.array([image_id]), hit.size
    picture, preview, asked = (
        query.picture,
        snapshot.preview(image_id),
        query.description.regions[scorer.used],
    )
    assert picture
    batch = Batch.load(snapshot, ids)
    comparison = scorer.compare(batch)
    used = np.flatnonzero(comparison.prior)
    rows, credit, similarity = batch.rows[used], comparison.credit[used], comparison.similarity[used]
    return Explanation(
        key=hit.key,
        score=hit.score,
        box=hit.box,
        query_picture=picture,
        stored_picture=None if preview is None else decode_preview(preview, size),
        stored_size=size,
        query_attention=query.segmentation.weights
        if query.segmentation
        else _painted(asked, scorer.significance, query.size),
        stored_attention=_painted(rows, comparison.prior[used], size),
        top_down_attention=_painted(rows, comparison.steered[used], size),
        query_regions=[region_of(row, picture.size) for row in asked],
        stored_regions=[region_of(row, size) for row in rows],
        pairs=[
            Pair(j, i, float(credit[i, j]), float(rounded((1 + similarity[i, j : j + 1]) / 2)[0]))
            for i, j in np.argwhere(credit > MIN_CREDIT).tolist()
        ],
        query_frame=query.frame,
        query_box=hit.query_box,
        verified=hit.verified,
        outline=hit.outline,
        query_outline=hit.query_outline,
        points=_points(verdict, query.size, size),
        confidence=hit.confidence,
        differences=_differences(verdict, size),
    )


def _points(verdict: Verdict | None, query_size: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    """Return the inliers as rows of query x, y and stored x, y."""
    if verdict is None:
        return np.empty((0, 4))
    sides = zip((verdict.query, verdict.stored), verdict.inliers.T, (query_size, size), strict=True)
    return np.hstack([found.in_image(found.positions[rows], full) for found, rows, full in sides])


def _differences(verdict: Verdict | None, size: tuple[int, int]) -> np.ndarray | None:
    """Return a verdict's differences on a grid over the whole stored image."""
    if verdict is None or verdict.differences is None:
        return None
    return RegionMask(verdict.stored.window, verdict.differences, 1, (0, 0)).on_grid(
        fit(size, OBJECTNESS_SIDE)[::-1]
    )


def _painted(rows: np.ndarray, significance: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the map in which each stored region's mask is painted with its significance."""
    shape = fit(size, OBJECTNESS_SIDE)[::-1]
    total = np.zeros(shape, np.float32)
    for row, value in zip(rows, significance.tolist(), strict=True):
        total += value * RegionMask(
            tuple(row["box"] / UINT16_SCALE), mask_of(row).astype(np.float32), 1, (0, 0)
        ).on_grid(shape)
    return normalise_max(soften(total, 2))
