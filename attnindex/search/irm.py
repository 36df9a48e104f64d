"""Integrated Region Matching (Li, Wang and Wiederhold), steered by top-down attention."""

import numpy as np

from attnindex.jit import Array1, Array2, Out1, Out2, f32, f64, helper, i64, kernel


@helper
def irm(similarity: Array2[f32], stored: Out1[f64], query: Out1[f64], credit: Out2[f64]) -> float:
    """Return the credit-weighted similarity of two images, and write each pair's `credit`.

    The most similar pair that both have significance left takes as much as it can, until none is left.
    So the rows of `credit` sum to `stored`, and its columns to `query`, both of which are used up.
    """
    rows, columns = similarity.shape
    total = 0.0
    for _ in range(rows + columns - 1):
        best, row, column = -np.inf, -1, -1
        for i in range(rows):
            if stored[i] > 0:
                for j in range(columns):
                    if query[j] > 0 and similarity[i, j] > best:
                        best, row, column = similarity[i, j], i, j
        if row < 0:
            break
        share = credit[row, column] = min(stored[row], query[column])
        stored[row] -= share
        query[column] -= share
        total += share * best
    return total


@helper
def top_down(
    similarity: Array2[f32],
    stored: Array1[f64],
    query: Array1[f64],
    temperature: float,
    steered: Out1[f64],
    wanted: Out1[f64],
) -> None:
    """Write the significances of both images after each has turned to what resembles the other.

    A region's significance is multiplied by the mean of exp(similarity / temperature) over the other
    image's regions. Both sides are treated alike, so an image matches itself fully.
    """
    rows, columns = similarity.shape
    for j in range(columns):
        wanted[j] = 0
    total = 0.0
    for i in range(rows):
        steered[i] = 0
        if stored[i] > 0:
            for j in range(columns):
                joint = stored[i] * query[j] * np.exp(f32((similarity[i, j] - 1) / temperature))
                steered[i] += joint
                wanted[j] += joint
            total += steered[i]
    for i in range(rows):
        steered[i] /= total
    for j in range(columns):
        wanted[j] /= total


@kernel
def match(
    similarity: Array2[f32], offsets: Array1[i64], stored: Array1[f64], query: Array1[f64], temperature: float
) -> tuple[Array1[f64], Array1[f64], Array2[f64]]:
    """Match a query with many images; return their similarities, top-down significances and credits."""
    scores, steered = np.empty(len(offsets) - 1), np.empty(len(stored))
    credit = np.zeros(similarity.shape)
    left, wanted = np.empty(len(stored)), np.empty(len(query))
    for image in range(len(scores)):
        start, stop = offsets[image], offsets[image + 1]
        pairs = similarity[start:stop]
        top_down(pairs, stored[start:stop], query, temperature, steered[start:stop], wanted)
        for row in range(start, stop):
            left[row] = steered[row]
        scores[image] = irm(pairs, left[start:stop], wanted, credit[start:stop])
    return scores, steered, credit
