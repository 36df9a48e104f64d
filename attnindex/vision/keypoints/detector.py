"""Finding keypoints: peaks of the determinant of the Hessian, over position and scale.

The method is Lindeberg's ("Feature Detection with Automatic Scale Selection"), on a pyramid like that of
Lowe ("Distinctive Image Features from Scale-Invariant Keypoints"). All arithmetic is strict IEEE with no
library function, so every processor finds the same keypoints.
"""

from typing import NamedTuple

import numpy as np

from attnindex.geometry.frozen.maps import BLUR_RADIUS, gaussian_blur
from attnindex.jit import Array1, Array2, Out1, Out2, f32, helper, i64, kernel, popcount, u8, u64

BASE_SIGMA = 1.3  # The blur of the finest level, in pixels.
LEVELS = 3  # For each doubling of the blur, which is an octave.
SCALE_STEPS = 3  # A keypoint's scale is rounded to this fraction of a level.
SMALLEST_OCTAVE = 12  # Pixels on the shorter side; a smaller octave holds nothing but border.
CAMERA_SIGMA = 0.6  # The blur that a picture is taken to have already.
GAMMA = 0.7  # Lifts shadows, so that an underexposed part has keypoints too.
SADDLE_WEIGHT = 0.4  # Saddles, where four patches meet, are found again less often than blobs.
LEAST_RESPONSE = 1e-5  # That of a blob of about three grey levels; weaker peaks are noise.

# The blur of each scale step, in pixels of the picture.
SIGMAS = (BASE_SIGMA * 2 ** (np.arange(96) / (LEVELS * SCALE_STEPS))).astype(f32)

_LEVEL_SIGMAS = BASE_SIGMA * 2 ** (np.arange(LEVELS + 1) / LEVELS)
_TONE = ((np.arange(256) / 255) ** GAMMA).astype(f32)
# Make the responses of all levels comparable. Differences of neighbours add a variance of about 1/4.
_GAINS = ((_LEVEL_SIGMAS**2 + 0.25) ** 2).astype(f32)


def _filters() -> np.ndarray:
    """Return, for each level, the centre and one side of the Gaussian that makes it from the one before."""
    variances = np.diff(_LEVEL_SIGMAS**2, prepend=CAMERA_SIGMA**2)
    taps = np.exp(-(np.arange(BLUR_RADIUS + 1) ** 2) / (2 * variances[:, None]))
    return (taps / (2 * taps.sum(axis=1) - taps[:, 0])[:, None]).astype(f32)


_FILTERS = _filters()


class ScaleSpace(NamedTuple):
    """Ever more blurred copies of a picture, halved in size after each `LEVELS` of them.

    Row `i` of `layout` holds the offset in `pixels`, the height and the width of level `i`.
    """

    pixels: np.ndarray
    layout: np.ndarray


class Peaks(NamedTuple):
    """Candidate keypoints: float32 `x` and `y` in pixels, an index into `SIGMAS`, and a contrast."""

    x: np.ndarray
    y: np.ndarray
    scale: np.ndarray
    contrast: np.ndarray


def detect(grey: np.ndarray) -> tuple[ScaleSpace, Peaks]:
    """Return the scale space of a uint8 picture of at least 2 x 2 pixels, and all of its peaks."""
    layout: list[tuple[int, int, int]] = []
    (height, width), end = grey.shape, 0
    while not layout or min(height, width) >= SMALLEST_OCTAVE:
        layout += [(end + level * height * width, height, width) for level in range(LEVELS)]
        end += LEVELS * height * width
        height, width = (height + 1) // 2, (width + 1) // 2
    # One allocation serves the working copies too: several large ones would each cost their page faults.
    memory = np.empty(end + 5 * grey.size, f32)
    space = ScaleSpace(memory[:end], np.array(layout, i64))
    x, y, level, response = _find_peaks(grey, space.layout, space.pixels, memory[end:]).T
    return space, Peaks(x, y, np.rint(level * SCALE_STEPS).astype(i64).clip(0), np.sqrt(response))


@kernel
def _find_peaks(grey: Array2[u8], layout: Array2[i64], pixels: Out1[f32], spare: Out1[f32]) -> Array2[f32]:
    """Fill the scale space, and return a row (x, y, fractional level, response) for each peak."""
    size = grey.size
    extra, flat = spare[:size], grey.ravel()  # The level after an octave's last, from which the next starts.
    for i in range(size):
        extra[i] = _TONE[flat[i]]
    found, count = np.empty((size // 8 + 1, 4), f32), 0
    for first in range(0, len(layout), LEVELS):
        height, width = layout[first, 1], layout[first, 2]
        area, finer_width = height * width, layout[max(first - 1, 0), 2]
        for level in range(LEVELS + 1):
            blurred = pixels[layout[first, 0] + level * area :] if level < LEVELS else extra
            if level or not first:
                source = pixels[layout[first, 0] + (level - 1) * area :] if level else extra
                gaussian_blur(source, height, width, _FILTERS[level], blurred)
            else:
                for y in range(height):
                    row, finer = blurred[y * width :], extra[2 * y * finer_width :]
                    for x in range(width):
                        row[x] = finer[2 * x]
            hessian(blurred, height, width, _GAINS[level], spare[(1 + level) * size :])
            if level:
                # An octave's first level is compared with the last of the one before, which is still there.
                below = spare[(level - 1 if level > 1 else LEVELS) * size :]
                zoom = 1 if level > 1 else 2 if first else 0
                here, above = spare[level * size :], spare[(1 + level) * size :]
                start = count
                count = _maxima(below, zoom, finer_width, here, above, height, width, found, count)
                for row_index in range(start, count):
                    found[row_index, 0] *= f32(1 << first // LEVELS)
                    found[row_index, 1] *= f32(1 << first // LEVELS)
                    found[row_index, 2] += f32(first + level - 1)
    return found[:count]


@helper
def hessian(level: Array1[f32], height: int, width: int, gain: f32, out: Out1[f32]) -> None:
    """Write how much each pixel is a blob or a saddle. The outermost pixels are left undefined."""
    above, row, below, inner = level, level[width:], level[2 * width :], out[width + 1 :]
    for i in range((height - 2) * width - 2):
        twice = row[i + 1] + row[i + 1]
        xx, yy = row[i] + row[i + 2] - twice, above[i + 1] + below[i + 1] - twice
        xy = ((above[i] - above[i + 2]) - (below[i] - below[i + 2])) * f32(0.25)
        determinant = (xx * yy - xy * xy) * gain
        inner[i] = determinant if determinant > 0 else determinant * f32(-SADDLE_WEIGHT)


@helper
def _maxima(
    below: Array1[f32],
    zoom: int,
    finer_width: int,
    here: Array1[f32],
    above: Array1[f32],
    height: int,
    width: int,
    found: Out2[f32],
    count: int,
) -> int:
    """Append the responses of `here` that top their 26 neighbours to the `count` rows of `found`.

    `below` is `zoom` times as large; 0 says that there is no finer level. Parabolas refine each peak.
    """
    flags, stride = np.zeros(width + 8, u8), finer_width if zoom == 2 else width
    eights = flags[: (width + 7) // 8 * 8].view(np.uint64)
    places = np.empty(len(eights), i64)
    for y in range(2, height - 2):
        a, b, c = here[(y - 1) * width + 1 :], here[y * width + 1 :], here[(y + 1) * width + 1 :]
        coarser, finer = above[y * width + 1 :], (below if zoom == 1 else here)[y * width + 1 :]
        for x in range(width - 4):  # This loop vectorises, and leaves few pixels for the next.
            v = b[x + 1]
            earlier = (v > a[x]) & (v > a[x + 1]) & (v > a[x + 2]) & (v > b[x]) & (v > coarser[x + 1])
            later = (v >= b[x + 2]) & (v >= c[x]) & (v >= c[x + 1]) & (v >= c[x + 2])
            flags[x] = earlier & later & (v >= finer[x + 1]) & (v > f32(LEAST_RESPONSE))
        flagged = 0
        for eight in range(len(eights)):  # Those with any flag are listed first, which takes no branch.
            places[flagged] = eight
            flagged += eights[eight] != 0
        for eight in places[:flagged]:
            left = eights[eight]
            while left and count < len(found):
                x = 8 * eight + int(i64(popcount(~left & (left - u64(1))))) // 8
                left &= left - u64(1)
                v, higher, lower = b[x + 1], f32(0), f32(0)
                for j in range(-1, 2):
                    for i in range(-1, 2):
                        higher = max(higher, above[(y + j) * width + x + 2 + i])
                        if zoom:
                            lower = max(lower, below[(y * zoom + j) * stride + (x + 2) * zoom + i])
                if v > higher and v >= lower:
                    found[count, 0] = f32(x + 2) + vertex(b[x], v, b[x + 2])
                    found[count, 1] = f32(y) + vertex(a[x + 1], v, c[x + 1])
                    found[count, 2] = vertex(lower, v, higher) if zoom else f32(0)
                    found[count, 3] = v
                    count += 1
    return count


@helper
def vertex(before: f32, peak: f32, after: f32) -> f32:
    """Return where the parabola through three values peaks, within half a step of the middle one."""
    return f32(0.5) * (after - before) / ((peak - before) + (peak - after))
