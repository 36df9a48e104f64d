"""The baselines of Özyer's thesis, and its own system with regions extracted again for every query.

Each baseline takes pictures at working size. It returns a function that takes the index of a query among
them, and gives the score of every picture.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import spectral_clustering

from attnindex.images import fit
from attnindex.papers.ozyer.layout import RGB_LEVELS
from attnindex.papers.ozyer.region_growing import grow_regions
from attnindex.papers.ozyer.sift_map import sift_map
from attnindex.papers.ozyer.top_down import map_weights, reference_gains
from attnindex.presets.table import load_describer
from attnindex.search.irm import match
from attnindex.vision.attention.itti_koch import attend, normalisation_gains
from attnindex.vision.descriptors.rgb import rgb_histograms
from attnindex.vision.maps import normalise_max
from attnindex.vision.regions.masks import RegionMask, from_mask

ScoreFunction = Callable[[int], np.ndarray]
Regions = tuple[np.ndarray, np.ndarray]  # The histograms' square roots, and the unnormalised significances.

NCUT_SIDE = 24  # Normalised cuts partition a copy of this size.
NCUT_COLOUR_SIGMA = 25.0  # The width of Shi and Malik's affinity in Lab.
NCUT_SPATIAL_SIGMA = 4.0  # Its width in pixels of that copy.
MAX_DISTANCE_RATIO = 0.8  # In Lowe's ratio test, a match must be this much nearer than the next.


def described(pixels: np.ndarray, regions: Sequence[RegionMask]) -> Regions:
    """Describe regions as "abir" does. A picture with none is one region."""
    regions = regions or [RegionMask((0, 0, 1, 1), np.ones((1, 1), np.float32), 1, (0.5, 0.5))]
    return np.sqrt(rgb_histograms(pixels, regions, RGB_LEVELS)), np.array([s.attention for s in regions])


def irm_scores(query: Regions, stored: Sequence[Regions]) -> np.ndarray:
    offsets = np.cumsum([0, *(len(values) for _, values in stored)])
    similarity = -cdist(np.concatenate([roots for roots, _ in stored]), query[0]).astype(np.float32)
    shares = np.concatenate([values / values.sum() for _, values in stored])
    return match(similarity, offsets, shares, query[1] / query[1].sum(), math.inf)[0]


def cut_segments(pixels: np.ndarray, count: int) -> list[RegionMask]:
    """Partition a picture by multiclass normalised cuts. A segment's attention is its area."""
    width, height = fit(pixels.shape[1::-1], NCUT_SIDE)
    lab = cv2.cvtColor(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2Lab)
    places = np.indices((height, width)).reshape(2, -1).T
    points = np.hstack([lab.reshape(-1, 3) / NCUT_COLOUR_SIGMA, places / NCUT_SPATIAL_SIGMA])
    affinity = np.exp(-cdist(points, points, "sqeuclidean")) + 1e-6  # The floor keeps the graph connected.
    labels = spectral_clustering(affinity, n_clusters=count, assign_labels="cluster_qr", random_state=0)
    masks = [(labels == label).reshape(height, width) for label in np.unique(labels)]
    return [from_mask(mask, np.ones(mask.shape, np.float32), mask.mean()) for mask in masks]


def normalised_cuts(pictures: Sequence[np.ndarray], count: int) -> ScoreFunction:
    """Match all segments of each picture, weighted by their area (section 4.2.6)."""
    regions = [described(pixels, cut_segments(pixels, count)) for pixels in pictures]
    return lambda query: irm_scores(regions[query], regions)


def sift_matching(pictures: Sequence[np.ndarray], counts: tuple[int, int] | None = None) -> ScoreFunction:
    """Count keypoints that pass Lowe's test. Reduced SIFT keeps those in `counts` (QR, DR) of the regions."""

    def descriptors(pixels: np.ndarray, count: int | None) -> np.ndarray:
        mask = np.full(pixels.shape[:2], count is None)
        if count:
            for region in grow_regions(load_describer("abir").segment_pixels(pixels).attention, count):
                mask |= region.on_grid(mask.shape) > 0.5
        grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        _, found = cv2.SIFT.create().detectAndCompute(grey, mask.view(np.uint8))
        return np.empty((0, 128)) if found is None else found / np.linalg.norm(found, axis=1, keepdims=True)

    def matches(query: np.ndarray, other: np.ndarray) -> int:
        if len(other) < 2:
            return 0
        squares, rows = 1 - query @ other.T, np.arange(len(query))
        nearest = squares.argmin(axis=1)
        smallest, squares[rows, nearest] = squares[rows, nearest], np.inf
        # Many keypoints that all match the same one count once.
        return len(set(nearest[smallest < MAX_DISTANCE_RATIO**2 * squares.min(axis=1)]))

    query_count, stored_count = counts or (None, None)
    stored = [descriptors(pixels, stored_count) for pixels in pictures]

    def score(query: int) -> np.ndarray:
        own = descriptors(pictures[query], query_count)
        return np.array([matches(own, other) for other in stored])

    return score


def sift_map_regions(pictures: Sequence[np.ndarray], counts: tuple[int, int]) -> ScoreFunction:
    """Let the SIFT map take the place of the saliency map and of every feature map (section 4.4)."""

    def regions(pixels: np.ndarray) -> Regions:
        attention = load_describer("abir").segment_pixels(pixels).attention
        values = normalise_max(
            cv2.resize(sift_map(pixels), attention.saliency.shape[::-1], interpolation=cv2.INTER_AREA)
        )
        stacks = tuple(np.broadcast_to(values, stack.shape) for stack in attention.maps.stacks)
        attention = replace(attention, maps=replace(attention.maps, stacks=stacks), saliency=values)
        return described(pixels, grow_regions(attention, max(counts)))

    found = [regions(pixels) for pixels in pictures]
    queries, stored = ([(roots[:count], values[:count]) for roots, values in found] for count in counts)
    return lambda query: irm_scores(queries[query], stored)


def fresh_regions(pictures: Sequence[np.ndarray], attention: str, count: int) -> ScoreFunction:
    """Grow and describe the regions of every stored picture again for each query, as the thesis does."""
    segmentations = [load_describer("abir").segment_pixels(pixels) for pixels in pictures]
    maps = [segmentation.attention.maps for segmentation in segmentations]
    maxima, local_maxima = np.array([(m.maxima, m.local_maxima) for m in maps]).transpose(1, 0, 2)

    def score(query: int) -> np.ndarray:
        if attention == "top-down-weighting":
            gains = normalisation_gains(maxima, local_maxima) * map_weights(segmentations[query], count)
        else:
            reference = maxima.mean(axis=0) if attention == "bottom-up" else maxima[query]
            gains = reference_gains(reference, maxima, local_maxima)
        stored = [
            described(pixels, grow_regions(attend(own, gain), count))
            for pixels, own, gain in zip(pictures, maps, gains, strict=True)
        ]
        return irm_scores(
            described(pictures[query], grow_regions(segmentations[query].attention, count)), stored
        )

    return score
