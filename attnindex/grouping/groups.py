"""Clustering the regions of an index into the groups that `Index.cluster` returns."""

import operator

import numpy as np

from attnindex.grouping.methods import (
    MAX_HIERARCHICAL_POINTS,
    MAX_PAIRWISE_POINTS,
    METHODS,
    choose_cluster_count,
    distinct_count,
)
from attnindex.grouping.selection import ChosenRegions, choose_regions
from attnindex.results import Group, Member
from attnindex.search.matcher import Matcher
from attnindex.store import Snapshot
from attnindex.vision.regions.packing import box_of
from attnindex.vision.vectors import l2_normalise

# Points are rounded to multiples of 1 / 256, so that any two are either equal or distinguishable in float32.
ROUNDING_SCALE = 256
# A region whose cosine to its group's centre is below this share of the group's median is an outlier. It is
# dropped unless it is the best region of its image.
MIN_RELATIVE_FIT = 0.8


def group_regions(snapshot: Snapshot, matcher: Matcher, n: int | None, method: str) -> list[Group]:
    """Return `n` groups, the largest first, or fewer if there are not that many distinct regions."""
    if n is not None and operator.index(n) < 1:
        raise ValueError(f"n must be at least 1, not {n}")
    if method not in tuple(METHODS):
        raise ValueError(f"method={method!r}: it takes one of {', '.join(map(repr, METHODS))}")
    _check_size(snapshot.count, n, method)  # Every image has a region, so this can refuse before any is read.
    if not snapshot.count:
        return []
    ids = snapshot.sample(snapshot.count)
    regions = choose_regions(snapshot, matcher, matcher.space(snapshot), ids)
    _check_size(len(regions.points), n, method)
    points = (regions.points * ROUNDING_SCALE).round() / ROUNDING_SCALE
    count = min(choose_cluster_count(points) if n is None else operator.index(n), distinct_count(points))
    labels = METHODS[method](points, count) if count > 1 else np.zeros(len(points), int)
    images = [(entry.key, entry.size) for entry in map(snapshot.entry, ids.tolist())]
    groups = []
    for rows, fits in _without_outliers(regions, labels):
        owners = (images[owner] for owner in regions.owners[rows].tolist())
        members = [
            Member(key, box_of(box, size), size)
            for (key, size), box in zip(owners, regions.boxes[rows], strict=True)
        ]
        order = sorted(zip((-fits).round(5).tolist(), members, strict=True), key=lambda p: (p[0], p[1].key))
        groups.append(Group([member for _, member in order]))
    return sorted(groups, key=lambda g: (-len(g.members), g.representative.key, g.representative.box))


def _check_size(regions: int, n: int | None, method: str) -> None:
    if method == "hierarchical" and regions > MAX_HIERARCHICAL_POINTS:
        raise ValueError(
            f'method="hierarchical" compares all pairs, and takes at most {MAX_HIERARCHICAL_POINTS:,} '
            f'regions; this index has {regions:,} or more. Use method="kmeans"'
        )
    if n is not None and min(n, regions) > MAX_PAIRWISE_POINTS:
        raise ValueError(f"n={n}: at most {MAX_PAIRWISE_POINTS:,} groups can be made")


def _without_outliers(regions: ChosenRegions, labels: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each group's rows without outliers, and their cosines to its centre. No image is lost."""
    parts = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    fits, kept = np.empty(len(labels)), np.empty(len(labels), bool)
    for rows in parts:
        points = regions.points[rows]
        fits[rows] = (points * l2_normalise(points.mean(axis=0))).sum(axis=1)
        median = np.median(fits[rows])
        kept[rows] = fits[rows] >= min(MIN_RELATIVE_FIT * median, median)
    best = np.full(regions.owners[-1] + 1, -np.inf)
    np.maximum.at(best, regions.owners, fits)
    kept |= fits == best[regions.owners]
    return [(rows[kept[rows]], fits[rows[kept[rows]]]) for rows in parts]
