"""The quality of rankings and boxes on a labelled folder."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from attnindex import Hit, Index
from tools.datasets.labelled import Box, Label, Labelled, iou

FOUND_HITS = 5  # Boxes are judged in the first hits, which are the ones that a user looks at.
FOUND_IOU = 0.3


class Quality(NamedTuple):
    """Average precision, precision in the first five, and area under the ROC curve."""

    ap: float
    p5: float
    auc: float


class Result(NamedTuple):
    """Means over all queries. `found` is the share of relevant first hits whose box is on the object."""

    map: float
    p5: float
    auc: float
    found: float | None


def quality(relevant: Sequence[bool]) -> Quality:
    """Judge a full ranking from the relevance of each place. It needs both kinds of image."""
    hit = np.asarray(relevant, bool)
    so_far = np.cumsum(hit)
    precision = so_far / np.arange(1, len(hit) + 1)
    return Quality(
        float(precision[hit].mean()), float(hit[:5].mean()), float(so_far[~hit].mean() / hit.sum())
    )


def matched(boxes: Sequence[Box], labels: Sequence[Label]) -> int:
    """Return how many labelled boxes are found, each by a box of its own."""
    left, hits = list(boxes), 0
    for _, truth in labels:
        overlaps = [iou(box, truth) for box in left]
        if max(overlaps, default=0) >= FOUND_IOU:
            del left[np.argmax(overlaps)]
            hits += 1
    return hits


def evaluate(data: Labelled, search: Callable[[str], Sequence[Hit]]) -> Result:
    """Measure `search`, which takes the key of a query image and returns all hits."""
    if not data.queries:
        raise ValueError(
            f"{data.name}: no two images share a label; measure it with bench.accuracy.recognition"
        )
    qualities, found = [], []
    for key in data.queries:
        hits = search(key)
        qualities.append(ranking_quality(data, key, [hit.key for hit in hits]))
        found += located(data, key, hits)
    return Result(*np.mean(qualities, axis=0).tolist(), float(np.mean(found)) if found else None)


def measure(data: Labelled, index: Index, **options: Any) -> Result:
    """Measure an index of the folder. The options are those of `Index.query`."""
    return evaluate(
        data, lambda key: index.query(data.path(key), len(data.labels), **data.hint(key), **options)
    )


def ranking_quality(
    data: Labelled, query: str, ranking: Iterable[str], *, without: Iterable[str] = ()
) -> Quality:
    """Judge a ranking, leaving out the query and `without`. Missing images rank last, at their worst."""
    left_out, holding = {query, *without}, data.holding(data.wanted(query))
    ranked = [key for key in ranking if key not in left_out]
    missing = data.labels.keys() - left_out - set(ranked)
    return quality([key in holding for key in ranked] + sorted(key in holding for key in missing))


def located(data: Labelled, query: str, hits: Iterable[Hit]) -> list[bool]:
    """For each first hit that has a labelled box of the wanted object, say whether its box is on one."""
    verdicts = []
    for hit in [hit for hit in hits if hit.key != query][:FOUND_HITS]:
        boxes = [box for name, box in data.labels[hit.key] if box and name == data.wanted(query)]
        if boxes:
            verdicts.append(any(iou(hit.box, box) >= FOUND_IOU for box in boxes))
    return verdicts
