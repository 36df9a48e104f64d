"""Choosing the regions that are worth grouping: those that stand out, and those that recur."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from attnindex.jit import Array1, Array2, f32, f64, i64, kernel
from attnindex.search.batch import Batch
from attnindex.search.matcher import Matcher, Space
from attnindex.search.spaces.sphere import Sphere
from attnindex.store import Snapshot
from attnindex.vision.description import ATTENDED, UNIT
from attnindex.vision.regions.suppression import suppress
from attnindex.vision.vectors import unit

CHUNK = 512  # Images handled at once. The first chunk is the sample in which regions may recur.
AXES = 64  # Principal axes kept; more gave no purer groups.
FAINTEST = 0.01  # Of an image's highest attention; a fainter region is no candidate.
BLEND = 3.0  # Weight of the attended region's vector in that of an object with the same box: it is steadier.

NEIGHBOURS = 5  # A region's support is its mean similarity to the closest regions of this many images.
SUPPORT_WEIGHT = 7.0  # Its merit is attention * exp(SUPPORT_WEIGHT * support).
LEAST_MERIT, LEAST_ATTENTION = 0.3, 0.5  # A region is kept with either share of its image's best.
OVERLAP = 0.5  # Two boxes that share more than this of the smaller show the same object.


@dataclass(frozen=True, eq=False)
class Regions:
    """For each chosen region, its image's place among the ids, its stored box, and a short vector."""

    owners: np.ndarray
    boxes: np.ndarray
    points: np.ndarray


@dataclass(frozen=True, eq=False)
class _Candidates:
    """Image `i` owns `offsets[i]:offsets[i + 1]`. `attention` is relative to its highest."""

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
        attention[attended[highest == 0]] = 1  # With no object, all that is attended stands for one.
        attention /= np.where(highest > 0, highest, 1)[batch.owners]
        rows = np.flatnonzero(attention >= FAINTEST)
        owners, boxes, vectors = batch.owners[rows], batch.rows["box"], space.vectors(batch)
        blend = BLEND * _iou(boxes[rows] / UNIT, boxes[attended[owners]] / UNIT) ** 2
        share = (blend / (1 + blend)).astype(f32)[:, None]
        blended = (1 - share) * vectors[rows] + share * vectors[attended[owners]]
        offsets = np.searchsorted(owners, np.arange(len(batch) + 1))
        return cls(offsets, owners, boxes[rows], attention[rows], blended)


def choose_regions(snapshot: Snapshot, matcher: Matcher, space: Space, ids: np.ndarray) -> Regions:
    """Return at least one region of each of these images, which come in random order."""
    sample = _Candidates.of(Batch.load(snapshot, ids[:CHUNK]), matcher, space)
    sphere = Sphere.around(sample.vectors)
    placed = sphere.place(sample.vectors)
    axes = np.linalg.eigh((placed.T @ placed).astype(float))[1][:, -AXES:].astype(f32)
    reference, parts = unit(placed @ axes), []
    for start in range(0, len(ids), CHUNK):
        found = _Candidates.of(Batch.load(snapshot, ids[start : start + CHUNK]), matcher, space)
        points, owners = unit(sphere.place(found.vectors) @ axes), start + found.owners
        merit = found.attention * np.exp(
            SUPPORT_WEIGHT * support(points @ reference.T, sample.offsets, owners)
        )
        kept = _distinct(found.offsets, found.boxes / UNIT, merit, found.attention)
        parts.append((owners[kept], found.boxes[kept], points[kept]))
    return Regions(*map(np.concatenate, zip(*parts, strict=True)))


def _iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    both = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0).prod(axis=1)
    return both / ((a[:, 2:] - a[:, :2]).prod(axis=1) + (b[:, 2:] - b[:, :2]).prod(axis=1) - both + 1e-12)


@kernel
def support(similarity: Array2[f32], offsets: Array1[i64], owners: Array1[i64]) -> Array1[f64]:
    """Return each row's mean similarity to its `NEIGHBOURS` closest images, other than its owner.

    Image `i` has the columns `offsets[i]:offsets[i + 1]`. A similarity below 0, or a missing one, is 0.
    """
    out, closest = np.zeros(len(similarity)), np.empty(NEIGHBOURS, f32)
    for row in range(len(similarity)):
        values = similarity[row]
        for place in range(NEIGHBOURS):
            closest[place] = 0
        for image in range(len(offsets) - 1):
            best = f32(0)
            for column in range(offsets[image], offsets[image + 1]):
                best = max(best, values[column])
            if best > closest[NEIGHBOURS - 1] and image != owners[row]:
                for place in range(NEIGHBOURS):
                    closest[place], best = max(closest[place], best), min(closest[place], best)
        for place in range(NEIGHBOURS):
            out[row] += closest[place] / NEIGHBOURS
    return out


def _distinct(offsets: np.ndarray, boxes: np.ndarray, merit: np.ndarray, attention: np.ndarray) -> np.ndarray:
    """Return, in order, the rows that are neither weak nor on the same object as a better one."""
    kept = []
    for rows in np.split(np.arange(len(merit)), offsets[1:-1]):
        rows = rows[(merit[rows] >= LEAST_MERIT * merit[rows].max()) | (attention[rows] >= LEAST_ATTENTION)]
        kept.append(rows[suppress(boxes[rows], merit[rows], len(rows), OVERLAP, of_smaller=True)])
    return np.sort(np.concatenate(kept))
