"""Greedy non-maximum suppression (NMS) of boxes."""

import numpy as np

from attnindex.jit import Array1, Array2, bool_, f64, i64, kernel


def non_max_suppression(
    boxes: np.ndarray, scores: np.ndarray, count: int, overlap: float, *, of_smaller: bool = False
) -> np.ndarray:
    """Return the indices of up to `count` (x0, y0, x1, y1) boxes, the highest score first.

    A box is dropped if its intersection with a kept box is more than `overlap` of their union (IoU). With
    `of_smaller`, the intersection is divided by the smaller box's area instead, which also drops the parts of
    an object. Among equal scores, the first box wins.
    """
    return _greedy_nms(
        np.asarray(boxes, f64), np.asarray(scores, f64), min(count, len(scores)), overlap, of_smaller
    )


@kernel
def _greedy_nms(
    boxes: Array2[f64], scores: Array1[f64], count: int, overlap: float, of_smaller: bool
) -> Array1[i64]:
    suppressed, kept = np.zeros(len(scores), bool_), np.empty(count, i64)
    for found in range(count):
        best = -1
        for index in range(len(scores)):
            if not suppressed[index] and (best < 0 or scores[index] > scores[best]):
                best = index
        if best < 0:
            return kept[:found]
        kept[found], suppressed[best], a = best, True, boxes[best]
        for index in range(len(scores)):
            b = boxes[index]
            intersection = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(
                min(a[3], b[3]) - max(a[1], b[1]), 0
            )
            area_a, area_b = (a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1])
            if intersection > overlap * (
                min(area_a, area_b) if of_smaller else area_a + area_b - intersection
            ):
                suppressed[index] = True
    return kept
