"""A keypoint's dominant orientations, and its SIFT descriptor.

The descriptor is Lowe's, with the RootSIFT normalisation of Arandjelović and Zisserman ("Three Things
Everyone Should Know to Improve Object Retrieval"). A gradient's vote for a bin is its projection on the bin's
direction, minus a constant. That needs no arctangent, and it vectorises.
"""

import numpy as np

from attnindex.geometry.frozen.maps import gather_bilinear
from attnindex.jit import Array1, Array2, Out1, Out2, f32, helper, i64, kernel, u8, u32, u64
from attnindex.vision.keypoints.detector import LEVELS_PER_OCTAVE, SIGMAS, STEPS_PER_LEVEL, parabola_peak

ANGLE_STEPS = 256  # A full turn has this many steps.
_RADIANS = np.arange(ANGLE_STEPS) * (2 * np.pi / ANGLE_STEPS)
COSINES = np.round(np.cos(_RADIANS), 7).astype(f32)
SINES = np.round(np.sin(_RADIANS), 7).astype(f32)

# Orientation assignment builds a histogram of the gradients in a round Gaussian window.
_ORIENTATION_BINS = 32
_ORIENTATION_SAMPLES = 11  # The window is this many gradients wide.
_ORIENTATION_SPACING = 0.8  # The distance between those gradients, in units of the keypoint's sigma.
_MIN_VOTE_COSINE = 0.85  # A gradient votes only for the directions with which its cosine is higher.
MIN_SECOND_PEAK_RATIO = 0.75  # A peak with this share of the highest one's votes is a second orientation.
_BIN_COSINES = COSINES[:: ANGLE_STEPS // _ORIENTATION_BINS].copy()
_BIN_SINES = SINES[:: ANGLE_STEPS // _ORIENTATION_BINS].copy()
_SQUARED_RADII = np.square(np.indices((_ORIENTATION_SAMPLES,) * 2) - _ORIENTATION_SAMPLES // 2).sum(axis=0)
_ORIENTATION_WINDOW = (np.exp(-_SQUARED_RADII / (2 * 2.2**2)) * (_SQUARED_RADII <= 27)).astype(f32)
_ROW_INSETS = (_ORIENTATION_WINDOW > 0).argmax(axis=1)  # The window skips these samples at each row's ends.

# The descriptor has 4 x 4 spatial cells, each with a histogram of 8 directions.
SIFT_CELLS = 4
SIFT_BINS = 8
SIFT_LENGTH = SIFT_CELLS * SIFT_CELLS * SIFT_BINS
PATCH_SPAN = 15  # The side of the described square, in units of the keypoint's sigma.
PATCH_SAMPLES = 16  # The number of gradients along that side.
_MAGNITUDE_KNEE = 0.01  # Stronger gradients count by their square root, so no hard edge drowns the rest.
_BYTE_SCALE = 600  # A unit descriptor is multiplied by this. Few of its elements then exceed 255.
_BATCH_POINTS = 16  # This many keypoints are described side by side, so that every loop vectorises.

# Spatial pooling gives each sample a weight in each cell. Along one side, these are triangles that overlap by
# half, so a sample falls in two adjacent cells at most.
_SAMPLE_POSITIONS = (np.arange(PATCH_SAMPLES) + 0.5) / PATCH_SAMPLES * (SIFT_CELLS + 0.5) - 0.75
POOLING = np.maximum(1 - abs(_SAMPLE_POSITIONS - np.arange(SIFT_CELLS)[:, None]), 0).astype(f32)
_CELL_SAMPLES = 8  # A cell's triangle covers at most this many samples.
_FIRST_SAMPLE_OF_CELL = np.minimum((POOLING > 0).argmax(axis=1), PATCH_SAMPLES - _CELL_SAMPLES)
_FIRST_CELL_OF_SAMPLE = np.minimum((POOLING > 0).argmax(axis=0), SIFT_CELLS - 2)


def _grid(side: int) -> np.ndarray:
    """Return the x and the y of each sample of a square, row by row, relative to its centre."""
    return np.indices((side, side), f32)[::-1].reshape(2, -1) - f32((side - 1) / 2)


# Central differences need one more sample on every side.
_ORIENTATION_GRID = _grid(_ORIENTATION_SAMPLES + 2)
_PATCH_GRID = _grid(PATCH_SAMPLES + 2)


@helper
def _sample_patch(
    pixels: Array1[f32],
    layout: Array2[i64],
    level: int,
    centre: tuple[f32, f32],
    step: tuple[f32, f32],
    grid: Array2[f32],
    scratch: tuple[Out1[u32], Out1[f32], Out1[f32], Out1[f32], Out2[f32]],
    patch: Out1[f32],
    stride: int,
) -> None:
    """Sample one level of the scale space bilinearly, on a rotated and scaled `grid` around `centre`.

    `step` is the offset from one sample to the next in its row. Sample `i` is written to `patch[i * stride]`.
    """
    level = min(max(level, 0), len(layout) - 1)
    shrink, (starts, across, down, samples, spare) = f32(1) / f32(1 << level // LEVELS_PER_OCTAVE), scratch
    x, y, step_x, step_y = centre[0] * shrink, centre[1] * shrink, step[0] * shrink, step[1] * shrink
    width = np.int32(layout[level, 2])
    right, bottom = f32(layout[level, 2]) - f32(1.01), f32(layout[level, 1]) - f32(1.01)
    for i in range(len(starts)):
        at_x = min(max(x + grid[0, i] * step_x - grid[1, i] * step_y, f32(0)), right)
        at_y = min(max(y + grid[0, i] * step_y + grid[1, i] * step_x, f32(0)), bottom)
        left, top = np.int32(at_x), np.int32(at_y)
        starts[i], across[i], down[i] = top * width + left, at_x - f32(left), at_y - f32(top)
    gather_bilinear(pixels[layout[level, 0] :], int(width), starts, across, down, spare, samples)
    for i in range(len(starts)):
        patch[u64(i * stride)] = samples[i]


@helper
def _scratch(count: int) -> tuple[Out1[u32], Out1[f32], Out1[f32], Out1[f32], Out2[f32]]:
    return (
        np.empty(count, u32),
        np.empty(count, f32),
        np.empty(count, f32),
        np.empty(count, f32),
        np.empty((2, 2 * count), f32),
    )


@kernel
def dominant_orientations(
    pixels: Array1[f32], layout: Array2[i64], x: Array1[f32], y: Array1[f32], scale: Array1[i64]
) -> Array2[i64]:
    """Return each keypoint's dominant orientation in `ANGLE_STEPS`, and its second orientation or -1."""
    side = _ORIENTATION_SAMPLES + 2
    out, patch = np.empty((len(x), 2), i64), np.empty(side * side, f32)
    votes, scratch = np.empty(_ORIENTATION_BINS, f32), _scratch(side * side)
    for point in range(len(x)):
        level, step = (scale[point] + 1) // STEPS_PER_LEVEL, SIGMAS[scale[point]] * f32(_ORIENTATION_SPACING)
        _sample_patch(
            pixels, layout, level, (x[point], y[point]), (step, f32(0)), _ORIENTATION_GRID, scratch, patch, 1
        )
        for b in range(_ORIENTATION_BINS):
            votes[b] = 0
        for j in range(_ORIENTATION_SAMPLES):
            for i in range(_ROW_INSETS[j], _ORIENTATION_SAMPLES - _ROW_INSETS[j]):
                at = j * side + i
                dx = (patch[at + side + 2] - patch[at + side]) * _ORIENTATION_WINDOW[j, i]
                dy = (patch[at + 2 * side + 1] - patch[at + 1]) * _ORIENTATION_WINDOW[j, i]
                threshold = np.sqrt(dx * dx + dy * dy) * f32(_MIN_VOTE_COSINE)
                for b in range(_ORIENTATION_BINS):
                    vote = dx * _BIN_COSINES[b] + dy * _BIN_SINES[b] - threshold
                    votes[b] += vote if vote > 0 else f32(0)
        first, second, first_votes, second_votes = 0, -1, f32(0), f32(0)
        for b in range(_ORIENTATION_BINS):
            before, after = votes[(b - 1) % _ORIENTATION_BINS], votes[(b + 1) % _ORIENTATION_BINS]
            if votes[b] > before and votes[b] >= after and votes[b] > second_votes:
                peak = (f32(b) + parabola_peak(before, votes[b], after)) * f32(
                    ANGLE_STEPS // _ORIENTATION_BINS
                )
                second, second_votes = int(peak + f32(ANGLE_STEPS + 0.5)) % ANGLE_STEPS, votes[b]
                if second_votes > first_votes:
                    first, second, first_votes, second_votes = second, first, second_votes, first_votes
        out[point, 0] = first
        out[point, 1] = second if second_votes > f32(MIN_SECOND_PEAK_RATIO) * first_votes else -1
    return out


@kernel
def sift_descriptors(
    pixels: Array1[f32],
    layout: Array2[i64],
    x: Array1[f32],
    y: Array1[f32],
    scale: Array1[i64],
    angle: Array1[i64],
) -> Array2[u8]:
    """Return each keypoint's descriptor in its rotated frame, ordered by cell row, column and direction."""
    out, scratch = np.empty((len(x), SIFT_LENGTH), u8), _scratch(_PATCH_GRID.shape[1])
    patches = np.zeros(_PATCH_GRID.shape[1] * _BATCH_POINTS, f32)
    for first in range(0, len(x), _BATCH_POINTS):
        points = range(first, min(first + _BATCH_POINTS, len(x)))
        for point in points:
            # Sampling one level finer than the keypoint's own makes descriptors more distinctive.
            level = (scale[point] + 1) // STEPS_PER_LEVEL - 1
            length = SIGMAS[scale[point]] * f32(PATCH_SPAN / PATCH_SAMPLES)
            step = length * COSINES[angle[point]], length * SINES[angle[point]]
            _sample_patch(
                pixels,
                layout,
                level,
                (x[point], y[point]),
                step,
                _PATCH_GRID,
                scratch,
                patches[point - first :],
                _BATCH_POINTS,
            )
        descriptors = _pool_gradients(patches, len(points))
        for point in points:
            for i in range(SIFT_LENGTH):
                out[point, i] = np.int32(descriptors[i, point - first])
    return out


@helper
def _pool_gradients(patches: Array1[f32], count: int) -> Array2[f32]:
    """Return the descriptors of `count` interleaved patches, one in each column.

    Sample `i` of patch `p` is `patches[i * _BATCH_POINTS + p]`.
    """
    line, inner = (PATCH_SAMPLES + 2) * _BATCH_POINTS, PATCH_SAMPLES * _BATCH_POINTS
    dx, dy, thresholds = np.empty(inner, f32), np.empty(inner, f32), np.empty(inner, f32)
    # Each row of samples is added to the rows of cells whose triangles cover it.
    bands = np.zeros((SIFT_BINS, SIFT_CELLS, inner), f32)
    for j in range(PATCH_SAMPLES):
        left, right = patches[(j + 1) * line :], patches[(j + 1) * line + 2 * _BATCH_POINTS :]
        above, below = patches[j * line + _BATCH_POINTS :], patches[(j + 2) * line + _BATCH_POINTS :]
        for i in range(inner):
            u, v = right[i] - left[i], below[i] - above[i]
            magnitude = np.sqrt(u * u + v * v)
            damping = f32(1) / np.sqrt(magnitude + f32(_MAGNITUDE_KNEE))
            dx[i], dy[i] = u * damping, v * damping
            thresholds[i] = magnitude * damping * COSINES[ANGLE_STEPS // SIFT_BINS]
        row = _FIRST_CELL_OF_SAMPLE[j]
        upper, lower = POOLING[row, j], POOLING[row + 1, j]
        for b in range(SIFT_BINS):
            cosine, sine = COSINES[b * (ANGLE_STEPS // SIFT_BINS)], SINES[b * (ANGLE_STEPS // SIFT_BINS)]
            for i in range(inner):
                vote = dx[i] * cosine + dy[i] * sine - thresholds[i]
                vote = vote if vote > 0 else f32(0)
                bands[b, row, i] += upper * vote
                bands[b, row + 1, i] += lower * vote
    sums, totals = np.zeros((SIFT_LENGTH, _BATCH_POINTS), f32), np.full(_BATCH_POINTS, 1e-12, f32)
    for b in range(SIFT_BINS):
        for row in range(SIFT_CELLS):
            for column in range(SIFT_CELLS):
                at = u64((row * SIFT_CELLS + column) * SIFT_BINS + b)
                start = u64(_FIRST_SAMPLE_OF_CELL[column])
                for p in range(count):
                    pooled = f32(0)
                    for i in range(_CELL_SAMPLES):
                        sample = start + u64(i)
                        pooled += (
                            POOLING[column, sample] * bands[b, row, sample * u64(_BATCH_POINTS) + u64(p)]
                        )
                    sums[at, p] = pooled
                    totals[p] += pooled
    for i in range(SIFT_LENGTH):
        for p in range(count):
            sums[i, p] = min(np.sqrt(sums[i, p] / totals[p]) * f32(_BYTE_SCALE) + f32(0.5), f32(255))
    return sums
