"""Choosing the regions to cluster: those that are salient, and those that recur in other images."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.jit import Array1, Array2, f32, f64, i64, kernel
from attnindex.search.batch import Batch
from attnindex.search.matcher import Matcher, Space
from attnindex.search.spaces.sphere import Sphere
from attnindex.store import Snapshot
from attnindex.vision.description import ATTENDED, UINT16_SCALE
from attnindex.vision.regions.suppression import non_max_suppression
from attnindex.vision.vectors import l2_normalise

IMAGES_PER_CHUNK = 512  # The first chunk is also the sample in which a region's neighbours are looked for.
PCA_DIMENSIONS = 64  # More dimensions give no purer groups.
MIN_CANDIDATE_ATTENTION = 0.01  # A candidate needs this share of its image's highest attention.
# The attended region's vector is more stable than an object's. It is blended into the object's with this
# weight, times the squared IoU of their boxes.
ATTENDED_BLEND_WEIGHT = 3.0

SUPPORT_NEIGHBOURS = 5  # A region's support is its mean similarity to the nearest regions of 5 other images.
SUPPORT_WEIGHT = 7.0  # Its score is attention * exp(SUPPORT_WEIGHT * support).
MIN_RELATIVE_SCORE = 0.3  # A region is kept if it has this share of its image's best score.
MIN_RELATIVE_ATTENTION = 0.5  # It is also kept if it has this share of its image's highest attention.
MAX_OVERLAP = 0.5  # Two boxes that share more of the smaller one's area show the same object.


@dataclass(frozen=True, eq=False)
class ChosenRegions:
    """For each chosen region, the index of its image among the ids, its stored box, and its PCA vector."""

    owners: np.ndarray
    boxes: np.ndarray
    points: np.ndarray


@dataclass(frozen=True, eq=False)
class _Candidates:
    """The candidate regions of a batch of images.

    Image `i` owns the rows `offsets[i]:offsets[i + 1]`. `attention` is relative to the image's highest.
    """

    offsets: np.ndarray
    owners: np.ndarray
    boxes: np.ndarray
    attention: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, batch: Batch, matcher: Matcher, space: Space) -> Self:
        attention = matcher.objects(batch, matcher.attention(batch))
        highest = np.maximum.reduceat(attention, batch.offsets[:-1])
        attended = batch.offsets[:-1] + ATTENDED
        # In an image with no object, the attended region takes its place.
        attention[attended[highest == 0]] = 1
        attention /= np.where(highest > 0, highest, 1)[batch.owners]
        rows = np.flatnonzero(attention >= MIN_CANDIDATE_ATTENTION)
        owners, boxes, vectors = batch.owners[rows], batch.rows["box"], space.vectors(batch)
        overlaps = _iou(boxes[rows] / UINT16_SCALE, boxes[attended[owners]] / UINT16_SCALE)
        blend = ATTENDED_BLEND_WEIGHT * overlaps**2
        share = (blend / (1 + blend)).astype(f32)[:, None]
        blended = (1 - share) * vectors[rows] + share * vectors[attended[owners]]
        offsets = np.searchsorted(owners, np.arange(len(batch) + 1))
        return cls(offsets, owners, boxes=boxes[rows], attention=attention[rows], vectors=blended)


def choose_regions(snapshot: Snapshot, matcher: Matcher, space: Space, ids: np.ndarray) -> ChosenRegions:
    """Return at least one region of each of these images. The `ids` must be in random order."""
    sample = _Candidates.of(Batch.load(snapshot, ids[:IMAGES_PER_CHUNK]), matcher, space)
    sphere = Sphere.around(sample.vectors)
    placed = sphere.place(sample.vectors)
    axes = np.linalg.eigh((placed.T @ placed).astype(float))[1][:, -PCA_DIMENSIONS:].astype(f32)
    reference, parts = l2_normalise(placed @ axes), []
    for start in range(0, len(ids), IMAGES_PER_CHUNK):
        found = _Candidates.of(Batch.load(snapshot, ids[start : start + IMAGES_PER_CHUNK]), matcher, space)
        points, owners = l2_normalise(sphere.place(found.vectors) @ axes), start + found.owners
        supports = support(points @ reference.T, sample.offsets, owners)
        scores = found.attention * np.exp(SUPPORT_WEIGHT * supports)
        kept = strong_distinct_rows(found.offsets, found.boxes / UINT16_SCALE, scores, found.attention)
        parts.append((owners[kept], found.boxes[kept], points[kept]))
    return ChosenRegions(*map(np.concatenate, zip(*parts, strict=True)))


def _iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    intersection = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0).prod(axis=1)
    union = (a[:, 2:] - a[:, :2]).prod(axis=1) + (b[:, 2:] - b[:, :2]).prod(axis=1) - intersection
    return intersection / (union + 1e-12)


@kernel
def support(similarity: Array2[f32], offsets: Array1[i64], owners: Array1[i64]) -> Array1[f64]:
    """Return each row's mean similarity to its `SUPPORT_NEIGHBOURS` nearest images, other than its owner.

    Image `i` has the columns `offsets[i]:offsets[i + 1]`. A negative or missing similarity counts as 0.
    """
    out, nearest = np.zeros(len(similarity)), np.zeros((len(similarity), SUPPORT_NEIGHBOURS), f32)
    for row in range(len(similarity)):
        values, closest = similarity[row], nearest[row]
        for image in range(len(offsets) - 1):
            best = f32(0)
            for column in range(offsets[image], offsets[image + 1]):
                best = max(best, values[column])
            if best > closest[SUPPORT_NEIGHBOURS - 1] and image != owners[row]:
                for rank in range(SUPPORT_NEIGHBOURS):
                    closest[rank], best = max(closest[rank], best), min(closest[rank], best)
        for rank in range(SUPPORT_NEIGHBOURS):
            out[row] += closest[rank] / SUPPORT_NEIGHBOURS
    return out


def strong_distinct_rows(
    offsets: np.ndarray, boxes: np.ndarray, scores: np.ndarray, attention: np.ndarray
) -> np.ndarray:
    """Return the sorted rows that pass the thresholds and non-maximum suppression within their image."""
    kept = []
    for rows in np.split(np.arange(len(scores)), offsets[1:-1]):
        scores_well = scores[rows] >= MIN_RELATIVE_SCORE * scores[rows].max()
        rows = rows[scores_well | (attention[rows] >= MIN_RELATIVE_ATTENTION)]
        distinct = non_max_suppression(boxes[rows], scores[rows], len(rows), MAX_OVERLAP, of_smaller=True)
        kept.append(rows[distinct])
    return np.sort(np.concatenate(kept))
