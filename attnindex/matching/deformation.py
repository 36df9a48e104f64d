"""Guided matching: how an object's surface departs from the plane of its homography.

A homography fits the middle of a label on a bottle, or one half of a folded banknote. The rest is modelled as
a cubic polynomial displacement, which a Kalman filter grows outward from the inliers: each match that falls
within the filter's uncertainty is taken in, and narrows the search for its neighbours.
"""

import numpy as np

from attnindex.geometry.homography import MIN_PROJECTIVE_DEPTH, project_point
from attnindex.jit import Array1, Array2, Array3, Out1, f32, f64, helper, kernel, popcount, u64
from attnindex.matching import packed
from attnindex.matching.alignment import MAX_MATCH_DISTANCE
from attnindex.matching.packed import COSINE, SINE, SIZE, X, Y
from attnindex.vision.keypoints.record import HEADER_HEIGHT, HEADER_WIDTH

# Lengths are in units of half the stored window's mean side.
MAX_DISPLACEMENT = 0.4  # A match that lies further from where the homography puts it is no candidate.
POSITION_NOISE = 1.0  # The deviation of a keypoint's position, in pixels of the picture that it was found in,
NOISE_PER_SCALE = 0.2  # plus this share of its scale.
MODEL_NOISE = 0.008  # What a cubic polynomial cannot follow.
MAX_INNOVATION = 7.0  # A match is taken if its squared error is below this many times the expected variance.
# Each round takes the matches whose predicted displacement has at most this deviation. The first takes those
# that lie this near the homography.
ROUND_DEVIATIONS = np.array([0.025, 0.015, 0.025, 0.04])
# The prior deviations of the coefficients of 1, x, y, x², xy, y², x³, x²y, xy² and y³.
PRIOR_DEVIATIONS = np.array([0.03, 0.04, 0.04, 0.05, 0.04, 0.05, 0.03, 0.01, 0.01, 0.03])
MAX_CANDIDATES = 1024

_TERMS = len(PRIOR_DEVIATIONS)

# The columns of a candidate match.
_POSITION = 0  # Two columns: its place in the stored window, about the centre.
_SHIFT = 2  # Two columns: its displacement.
_VARIANCE = 4
_KEYPOINT = 5  # The stored keypoint.


@kernel
def fit_deformation(
    query: Array1[u64], stored: Array1[u64], backward: Array1[f64], rows: int, columns: int
) -> tuple[Array3[f32], int]:
    """Return the displacement at the corners of a grid over the stored window, and the number of matches.

    `backward` is the homography from the query to the stored picture. The result has two planes, across and
    down, in cells of the grid. The query shows a stored point where the homography takes it once displaced.
    """
    width, height = packed.header(stored, HEADER_WIDTH), packed.header(stored, HEADER_HEIGHT)
    unit = np.sqrt(width * height) / 2
    candidates = _candidates(query, stored, backward, unit)
    taken, count = np.zeros(len(packed.signatures(stored)), np.bool_), 0
    mean, covariance = np.zeros((2, _TERMS)), np.zeros((_TERMS, _TERMS))
    terms, gain = np.empty(_TERMS), np.empty(_TERMS)
    for i in range(_TERMS):
        covariance[i, i] = PRIOR_DEVIATIONS[i] ** 2
    for step in range(len(ROUND_DEVIATIONS)):
        for match in candidates:
            keypoint, dx, dy = int(match[_KEYPOINT]), match[_SHIFT], match[_SHIFT + 1]
            limit = ROUND_DEVIATIONS[step] ** 2
            if taken[keypoint] or (not step and dx * dx + dy * dy > limit + 2 * match[_VARIANCE]):
                continue
            _monomials(match[_POSITION], match[_POSITION + 1], terms)
            variance = 0.0
            for i in range(_TERMS):
                gain[i] = _dot(covariance[i], terms)
                variance += gain[i] * terms[i]
            dx, dy, total = dx - _dot(mean[0], terms), dy - _dot(mean[1], terms), variance + match[_VARIANCE]
            if step and (variance > limit or dx * dx + dy * dy > MAX_INNOVATION * total):
                continue
            taken[keypoint], count = True, count + 1
            for i in range(_TERMS):
                mean[0, i] += gain[i] * dx / total
                mean[1, i] += gain[i] * dy / total
                for j in range(_TERMS):
                    covariance[i, j] -= gain[i] * gain[j] / total
    flow = np.empty((2, rows + 1, columns + 1), f32)
    for row in range(rows + 1):
        for column in range(columns + 1):
            _monomials((column / columns - 0.5) * width / unit, (row / rows - 0.5) * height / unit, terms)
            flow[0, row, column] = _dot(mean[0], terms) * unit * columns / width
            flow[1, row, column] = _dot(mean[1], terms) * unit * rows / height
    return flow, count


@helper
def _monomials(x: float, y: float, out: Out1[f64]) -> None:
    out[0], out[1], out[2], out[3], out[4], out[5] = 1.0, x, y, x * x, x * y, y * y
    out[6], out[7], out[8], out[9] = x * x * x, x * x * y, x * y * y, y * y * y


@helper
def _dot(a: Array1[f64], b: Array1[f64]) -> float:
    total = 0.0
    for i in range(_TERMS):
        total += a[i] * b[i]
    return total


@helper
def _candidates(query: Array1[u64], stored: Array1[u64], backward: Array1[f64], unit: float) -> Array2[f64]:
    """List the matches that agree roughly with the homography in position, scale and orientation."""
    out, count = np.empty((MAX_CANDIDATES, 6)), 0
    ours, theirs = packed.signatures(query), packed.signatures(stored)
    seen, points = packed.points(query), packed.points(stored)
    width, height = packed.header(stored, HEADER_WIDTH), packed.header(stored, HEADER_HEIGHT)
    for i in range(len(ours)):
        x, y, depth = project_point(backward, f64(seen[i, X]), f64(seen[i, Y]))
        margin = MAX_DISPLACEMENT * unit
        if depth < MIN_PROJECTIVE_DEPTH or not (
            -margin < x < width + margin and -margin < y < height + margin
        ):
            continue
        nearest = u64(64)
        for j in range(len(theirs)):  # This loop vectorises, and rules most keypoints out.
            nearest = min(nearest, popcount(ours[i] ^ theirs[j]))
        if nearest > MAX_MATCH_DISTANCE:
            continue
        # The keypoint's orientation, one pixel long, as the stored picture would have it.
        tip_x, tip_y, _ = project_point(
            backward, f64(seen[i, X] + seen[i, COSINE]), f64(seen[i, Y] + seen[i, SINE])
        )
        zoom = np.sqrt((tip_x - x) ** 2 + (tip_y - y) ** 2)
        for j in range(len(theirs)):
            if popcount(ours[i] ^ theirs[j]) > MAX_MATCH_DISTANCE or count == len(out):
                continue
            size, dx, dy = points[j, SIZE], x - points[j, X], y - points[j, Y]
            along = (tip_x - x) * points[j, COSINE] + (tip_y - y) * points[j, SINE]
            if along > 0.7 * zoom and 0.5 < zoom * seen[i, SIZE] / size < 2 and dx * dx + dy * dy < margin**2:
                noise = (POSITION_NOISE * max(zoom, 1.0) + NOISE_PER_SCALE * size) / unit
                row = out[count]
                row[_POSITION], row[_POSITION + 1] = (
                    (points[j, X] - width / 2) / unit,
                    (points[j, Y] - height / 2) / unit,
                )
                row[_SHIFT], row[_SHIFT + 1] = dx / unit, dy / unit
                row[_VARIANCE], row[_KEYPOINT] = noise * noise + MODEL_NOISE**2, j
                count += 1
    return out[:count]
