"""The regions, attention maps, pairs and keypoints behind one hit's score."""

from collections.abc import Hashable
from typing import cast

import numpy as np

from attnindex.geometry.smoothing import soften
from attnindex.images import decode_preview, fit
from attnindex.matching.change import CHANGED
from attnindex.matching.verdict import Verdict
from attnindex.results import Explanation, Hit, Pair
from attnindex.search.batch import Batch
from attnindex.search.filters import Filter
from attnindex.search.hits import make_hits
from attnindex.search.lift import rounded
from attnindex.search.retrieval import Search
from attnindex.search.scoring import Scorer
from attnindex.vision.attention.objectness import OBJECTNESS_SIDE
from attnindex.vision.description import UINT16_SCALE
from attnindex.vision.maps import normalise_max
from attnindex.vision.regions.masks import RegionMask
from attnindex.vision.regions.packing import mask_of, region_of

MIN_CREDIT = 1e-9  # A smaller credit is rounding error.


def explain(scorer: Scorer, allowed: Filter, image_id: int, group_by: Hashable | None) -> Explanation:
    """Explain the hit that a search among the `allowed` images gives for one stored image."""
    snapshot, search = scorer.snapshot, Search(scorer, allowed, group_by=group_by)
    verdict = search.verdict_on(image_id)
    aligned = {image_id: verdict} if verdict else {}
    scores = scorer.lift(scorer.score(np.array([image_id])), aligned, search.verifier)
    (hit,) = make_hits(snapshot, scorer.query, scores, aligned, {0: snapshot.entry(image_id)})
    return explain_hit(scorer, image_id, hit, verdict)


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
    change, rival = (verdict.change, verdict.rival) if verdict else (None, None)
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
        differences=_on_image(verdict, None if change is None else change[CHANGED], size),
        rival=snapshot.entry(cast(int, rival.name)).key if rival else None,
        contested=_on_image(
            verdict, normalise_max(rival.mask) if rival and rival.mask is not None else None, size
        ),
    )


def _points(verdict: Verdict | None, query_size: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    """Return the inliers as rows of query x, y and stored x, y."""
    if verdict is None:
        return np.empty((0, 4))
    sides = zip((verdict.query, verdict.stored), verdict.inliers.T, (query_size, size), strict=True)
    return np.hstack([found.in_image(found.positions[rows], full) for found, rows, full in sides])


def _on_image(verdict: Verdict | None, cells: np.ndarray | None, size: tuple[int, int]) -> np.ndarray | None:
    """Return a map over a verdict's stored window on a grid over the whole stored image."""
    if verdict is None or cells is None:
        return None
    return RegionMask(verdict.stored.window, cells, 1, (0, 0)).on_grid(fit(size, OBJECTNESS_SIDE)[::-1])


def _painted(rows: np.ndarray, significance: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Return the map in which each stored region's mask is painted with its significance."""
    shape = fit(size, OBJECTNESS_SIDE)[::-1]
    total = np.zeros(shape, np.float32)
    for row, value in zip(rows, significance.tolist(), strict=True):
        total += value * RegionMask(
            tuple(row["box"] / UINT16_SCALE), mask_of(row).astype(np.float32), 1, (0, 0)
        ).on_grid(shape)
    return normalise_max(soften(total, 2))
