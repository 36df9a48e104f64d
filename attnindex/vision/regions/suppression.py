"""Non-maximum suppression: keeping one box of each group that overlaps."""

import numpy as np

from attnindex.jit import Array1, Array2, bool_, f64, i64, kernel


def suppress(
    boxes: np.ndarray, scores: np.ndarray, count: int, overlap: float, *, of_smaller: bool = False
) -> np.ndarray:
    """Return the positions of up to `count` (x0, y0, x1, y1) boxes, the highest score first.

    A box is dropped if its intersection with a kept one is more than `overlap` of their union or, with
    `of_smaller`, of the smaller box, which also drops the parts of an object. Of equal scores the first wins.
    """
    count = min(count, len(scores))
    return best_boxes(np.asarray(boxes, f64), np.asarray(scores, f64), count, overlap, of_smaller)


@kernel
def best_boxes(
    boxes: Array2[f64], scores: Array1[f64], count: int, overlap: float, of_smaller: bool
) -> Array1[i64]:
    """As `suppress`, for float64 arrays. Kernels call this."""
    gone, kept = np.zeros(len(scores), bool_), np.empty(count, i64)
    for found in range(count):
        best = -1
        for index in range(len(scores)):
            if not gone[index] and (best < 0 or scores[index] > scores[best]):
                best = index
        if best < 0:
            return kept[:found]
        kept[found], gone[best], a = best, True, boxes[best]
        for index in range(len(scores)):
            b = boxes[index]
            both = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
            first, second = (a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1])
            if both > overlap * (min(first, second) if of_smaller else first + second - both):
                gone[index] = True
    return kept
