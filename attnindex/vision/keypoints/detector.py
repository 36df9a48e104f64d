"""The keypoint detector, which finds maxima of the determinant of the Hessian in a Gaussian scale space.

The method is Lindeberg's ("Feature Detection with Automatic Scale Selection"), on a pyramid like Lowe's
("Distinctive Image Features from Scale-Invariant Keypoints"). All arithmetic is strict IEEE with no library
function, so every processor finds the same keypoints.
"""

from typing import NamedTuple

import numpy as np

from attnindex.geometry.frozen.maps import BLUR_RADIUS, gaussian_blur
from attnindex.jit import Array1, Array2, Out1, Out2, f32, helper, i64, kernel, popcount, u8, u64

BASE_SIGMA = 1.3  # The blur of the finest level, in pixels.
CAMERA_SIGMA = 0.6  # The blur that the input picture is assumed to have already.
LEVELS_PER_OCTAVE = 3  # An octave doubles the blur.
STEPS_PER_LEVEL = 3  # A keypoint's scale is rounded to a third of a level.
MIN_OCTAVE_SIDE = 12  # An octave with fewer pixels on its shorter side holds nothing but border.
GAMMA = 0.7  # Gamma correction brightens the shadows, so that an underexposed part has keypoints too.
SADDLE_WEIGHT = 0.4  # Saddles, where four patches meet, are less repeatable than blobs.
MIN_RESPONSE = 1e-5  # A blob of about three grey levels gives this response. Weaker peaks are noise.

# The blur of each scale step, in pixels of the picture.
SIGMAS = (BASE_SIGMA * 2 ** (np.arange(96) / (LEVELS_PER_OCTAVE * STEPS_PER_LEVEL))).astype(f32)

_GAMMA_TABLE = ((np.arange(256) / 255) ** GAMMA).astype(f32)
_LEVEL_SIGMAS = BASE_SIGMA * 2 ** (np.arange(LEVELS_PER_OCTAVE + 1) / LEVELS_PER_OCTAVE)
# Scale normalisation makes all levels' responses comparable. Finite differences add a variance of about 1/4.
_SCALE_NORMALISATION = ((_LEVEL_SIGMAS**2 + 0.25) ** 2).astype(f32)

# Each level has a Gaussian filter that makes it from the level before. Only the centre and one side are kept.
_ADDED_VARIANCES = np.diff(_LEVEL_SIGMAS**2, prepend=CAMERA_SIGMA**2)
_TAPS = np.exp(-(np.arange(BLUR_RADIUS + 1) ** 2) / (2 * _ADDED_VARIANCES[:, None]))
_FILTERS = (_TAPS / (2 * _TAPS.sum(axis=1) - _TAPS[:, 0])[:, None]).astype(f32)


class ScaleSpace(NamedTuple):
    """A Gaussian pyramid: ever more blurred copies of a picture, which are halved in size after each octave.

    Row `i` of `layout` holds the offset in `pixels`, the height and the width of level `i`.
    """

    pixels: np.ndarray
    layout: np.ndarray


class Peaks(NamedTuple):
    """Candidate keypoints. `x` and `y` are float32 pixels, and `scale` is an index into `SIGMAS`."""

    x: np.ndarray
    y: np.ndarray
    scale: np.ndarray
    contrast: np.ndarray


def detect(grey: np.ndarray) -> tuple[ScaleSpace, Peaks]:
    """Return the scale space of a uint8 picture of at least 2 x 2 pixels, and all of its peaks."""
    layout: list[tuple[int, int, int]] = []
    (height, width), end = grey.shape, 0
    while not layout or min(height, width) >= MIN_OCTAVE_SIDE:
        layout += [(end + level * height * width, height, width) for level in range(LEVELS_PER_OCTAVE)]
        end += LEVELS_PER_OCTAVE * height * width
        height, width = (height + 1) // 2, (width + 1) // 2
    # One allocation also holds the scratch space, since several large ones would each cost page faults.
    memory = np.empty(end + 5 * grey.size, f32)
    space = ScaleSpace(memory[:end], np.array(layout, i64))
    x, y, level, response = _find_peaks(grey, space.layout, space.pixels, memory[end:]).T
    return space, Peaks(
        x, y, np.rint(level * STEPS_PER_LEVEL).astype(i64).clip(0), contrast=np.sqrt(response)
    )


@kernel
def _find_peaks(grey: Array2[u8], layout: Array2[i64], pixels: Out1[f32], scratch: Out1[f32]) -> Array2[f32]:
    """Fill the scale space, and return a row (x, y, fractional level, response) for each peak."""
    size = grey.size
    # `extra` holds the level after an octave's last, which is downsampled to start the next octave.
    extra, flat = scratch[:size], grey.ravel()
    for i in range(size):
        extra[i] = _GAMMA_TABLE[flat[i]]
    found, count = np.empty((size // 8 + 1, 4), f32), 0
    for first in range(0, len(layout), LEVELS_PER_OCTAVE):
        height, width = layout[first, 1], layout[first, 2]
        area, finer_width = height * width, layout[max(first - 1, 0), 2]
        for level in range(LEVELS_PER_OCTAVE + 1):
            blurred = pixels[layout[first, 0] + level * area :] if level < LEVELS_PER_OCTAVE else extra
            if level or not first:
                source = pixels[layout[first, 0] + (level - 1) * area :] if level else extra
                gaussian_blur(source, height, width, _FILTERS[level], blurred)
            else:
                for y in range(height):
                    row, finer = blurred[y * width :], extra[2 * y * finer_width :]
                    for x in range(width):
                        row[x] = finer[2 * x]
            _hessian_response(
                blurred, height, width, _SCALE_NORMALISATION[level], scratch[(1 + level) * size :]
            )
            if level:
                # An octave's first level is compared with the last level of the octave before, whose
                # responses are still in `scratch`.
                below = scratch[(level - 1 if level > 1 else LEVELS_PER_OCTAVE) * size :]
                zoom = 1 if level > 1 else 2 if first else 0
                here, above = scratch[level * size :], scratch[(1 + level) * size :]
                start = count
                count = _local_maxima(below, zoom, finer_width, here, above, height, width, found, count)
                for row_index in range(start, count):
                    found[row_index, 0] *= f32(1 << first // LEVELS_PER_OCTAVE)
                    found[row_index, 1] *= f32(1 << first // LEVELS_PER_OCTAVE)
                    found[row_index, 2] += f32(first + level - 1)
    return found[:count]


@helper
def _hessian_response(level: Array1[f32], height: int, width: int, gain: f32, out: Out1[f32]) -> None:
    """Write each pixel's blob or saddle response. The outermost pixels are left undefined."""
    above, row, below, inner = level, level[width:], level[2 * width :], out[width + 1 :]
    for i in range((height - 2) * width - 2):
        twice = row[i + 1] + row[i + 1]
        xx, yy = row[i] + row[i + 2] - twice, above[i + 1] + below[i + 1] - twice
        xy = ((above[i] - above[i + 2]) - (below[i] - below[i + 2])) * f32(0.25)
        determinant = (xx * yy - xy * xy) * gain
        inner[i] = determinant if determinant > 0 else determinant * f32(-SADDLE_WEIGHT)


@helper
def _local_maxima(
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
    """Append the local maxima of `here` to the `count` rows of `found`, and return the new count.

    This is non-maximum suppression over the 26 neighbours in position and scale, with subpixel refinement by
    parabolas. `below` is `zoom` times as large as `here`. A `zoom` of 0 means that there is no finer level.
    """
    flags, stride = np.zeros(width + 8, u8), finer_width if zoom == 2 else width
    flag_words = flags[: (width + 7) // 8 * 8].view(np.uint64)
    flagged_words = np.empty(len(flag_words), i64)
    for y in range(2, height - 2):
        a, b, c = here[(y - 1) * width + 1 :], here[y * width + 1 :], here[(y + 1) * width + 1 :]
        coarser, finer = above[y * width + 1 :], (below if zoom == 1 else here)[y * width + 1 :]
        for x in range(width - 4):  # This loop vectorises, and leaves few candidates for the full test.
            v = b[x + 1]
            earlier = (v > a[x]) & (v > a[x + 1]) & (v > a[x + 2]) & (v > b[x]) & (v > coarser[x + 1])
            later = (v >= b[x + 2]) & (v >= c[x]) & (v >= c[x + 1]) & (v >= c[x + 2])
            flags[x] = earlier & later & (v >= finer[x + 1]) & (v > f32(MIN_RESPONSE))
        flagged = 0
        # The words that hold any flag are listed first, without branching.
        for word in range(len(flag_words)):
            flagged_words[flagged] = word
            flagged += flag_words[word] != 0
        for word in flagged_words[:flagged]:
            remaining = flag_words[word]
            while remaining and count < len(found):
                x = 8 * word + int(i64(popcount(~remaining & (remaining - u64(1))))) // 8
                remaining &= remaining - u64(1)
                v, higher, lower = b[x + 1], f32(0), f32(0)
                for j in range(-1, 2):
                    for i in range(-1, 2):
                        higher = max(higher, above[(y + j) * width + x + 2 + i])
                        if zoom:
                            lower = max(lower, below[(y * zoom + j) * stride + (x + 2) * zoom + i])
                if v > higher and v >= lower:
                    found[count, 0] = f32(x + 2) + parabola_peak(b[x], v, b[x + 2])
                    found[count, 1] = f32(y) + parabola_peak(a[x + 1], v, c[x + 1])
                    found[count, 2] = parabola_peak(lower, v, higher) if zoom else f32(0)
                    found[count, 3] = v
                    count += 1
    return count


@helper
def parabola_peak(before: f32, peak: f32, after: f32) -> f32:
    """Return where the parabola through three values peaks, within half a step of the middle one."""
    return f32(0.5) * (after - before) / ((peak - before) + (peak - after))
