"""The 42 centre-surround feature maps of Itti, Koch and Niebur (Özyer, section 3.2.1).

Map `14 * centre + 7 * surround + channel` compares level `2 + centre` of a Gaussian pyramid with the level
that is `3 + surround` coarser. The channels are intensity, red-green, blue-yellow and four orientations.
"""

from dataclasses import dataclass

import numpy as np

from attnindex.geometry.frozen.maps import add_resized, pyramid_step
from attnindex.geometry.frozen.pictures import halve
from attnindex.jit import Array2, Array3, Out3, f32, helper, i32, kernel, u8, u64
from attnindex.vision.description import MAP_COUNT
from attnindex.vision.maps import MIN_DIVISOR, SUM_SCALE, map_maximum

CHANNEL_COUNT = 7

# The channels belong to three features, each of which gets one conspicuity map.
INTENSITY = 0
COLOUR = 1
ORIENTATION = 2
FEATURE_OF_MAP = np.repeat([INTENSITY, COLOUR, ORIENTATION], [1, 2, 4])[np.arange(MAP_COUNT) % CHANNEL_COUNT]

GABOR_SIGMA = 2.0  # The standard deviation of a Gabor filter's envelope, in pixels.
GABOR_RADIUS = 4  # The filters are cut off at two standard deviations.
# The usual period of 7 pixels suits pictures of over twice our working size. Here it would blur neighbouring
# bars into each other.
GABOR_PERIOD = 2.8
MIN_PEAK_RATIO = 0.1  # A local maximum below this share of the map's maximum is noise, not a competing peak.


@dataclass(frozen=True)
class FeatureMaps:
    """The feature maps of one picture.

    Attributes
    ----------
    stacks
        A float32 stack of 14 maps for each of the three centre scales, the finest first.
    maxima, local_maxima
        Each map's maximum and the mean of its other local maxima, which the normalisation N(.) needs.
    """

    stacks: tuple[np.ndarray, np.ndarray, np.ndarray]
    maxima: np.ndarray
    local_maxima: np.ndarray

    def __getitem__(self, index: int) -> np.ndarray:
        return self.stacks[index // 14][index % 14]


def feature_maps(pixels: np.ndarray, half: np.ndarray | None = None) -> FeatureMaps:
    """Return the feature maps of an RGB picture (level 0). Pass `halve(pixels)` as `half` if it is known."""
    return centre_surround(opponent_channels(halve(pixels) if half is None else half, True))


def centre_surround(channels: np.ndarray) -> FeatureMaps:
    """Return the feature maps, given float32 planes of intensity, red-green and blue-yellow at level 2."""
    stacks = _centre_surround(channels)
    maxima, local_maxima = np.hstack([stack_peaks(stack) for stack in stacks])
    return FeatureMaps(stacks, maxima, local_maxima)


def _gabor_factors() -> np.ndarray:
    """Return the separable Gabor filters, indexed by [orientation, x or y, real or imaginary, tap]."""
    taps = np.arange(-GABOR_RADIUS, GABOR_RADIUS + 1)
    envelope = np.exp(-(taps**2) / (2 * GABOR_SIGMA**2))
    envelope /= envelope.sum()
    angles = np.radians([0, 45, 90, 135])
    direction = np.stack([np.sin(angles), np.cos(angles)], axis=1)[..., None]
    wave = np.exp(2j * np.pi / GABOR_PERIOD * direction * taps)
    # Removing the DC component makes the response to a flat area zero.
    wave -= (np.abs(direction) > 0.1) * (wave * envelope).sum(axis=-1, keepdims=True)
    # Rounding to fixed point drops the last bits, which differ between processors.
    steps = np.rint(np.stack([wave.real, wave.imag], axis=2) * envelope * 2**26).astype(i32)
    return np.ascontiguousarray(steps / 2**26, f32)


GABOR_FILTERS = _gabor_factors()


@kernel
def opponent_channels(pixels: Array3[u8], downsample: bool) -> Array3[f32]:
    """Return planes of intensity and of the opponent colours R - G and B - Y, on a scale of 0..1.

    The colours are Itti's broadly tuned ones. With `downsample`, the planes are those of the picture's next
    pyramid level.
    """
    height, width, _ = pixels.shape
    out, flat = np.empty((3, height, width), f32), pixels.ravel()
    for c in range(3):
        plane = out[c].ravel()
        for i in range(height * width):
            plane[i] = flat[3 * i + c]
    if downsample:
        out = pyramid_step(out)
    first, second, third = out[0].ravel(), out[1].ravel(), out[2].ravel()
    zero, half, level = f32(0), f32(0.5), f32(1 / 255)
    for i in range(len(first)):
        r, g, b = np.floor(first[i] + half), np.floor(second[i] + half), np.floor(third[i] + half)
        first[i] = (r + g + b) * f32(1 / 765)
        second[i] = (max(r - (g + b) * half, zero) - max(g - (r + b) * half, zero)) * level
        third[i] = (max(b - (r + g) * half, zero) - max(min(r, g) - b, zero)) * level
    return out


@kernel
def _centre_surround(channels: Array3[f32]) -> tuple[Array3[f32], Array3[f32], Array3[f32]]:
    """Return the stack of feature maps for each centre scale."""
    level2 = _with_orientations(channels)
    level3 = _with_orientations(pyramid_step(level2[:3]))
    level4 = _with_orientations(pyramid_step(level3[:3]))
    level5 = _with_orientations(pyramid_step(level4[:3]))
    level6 = _with_orientations(pyramid_step(level5[:3]))
    level7 = _with_orientations(pyramid_step(level6[:3]))
    level8 = _with_orientations(pyramid_step(level7[:3]))
    return (
        _differences(level2, level5, level6),
        _differences(level3, level6, level7),
        _differences(level4, level7, level8),
    )


@helper
def _with_orientations(channels: Array3[f32]) -> Out3[f32]:
    """Return the three planes, followed by the Gabor energy of the intensity plane at each orientation."""
    _, height, width = channels.shape
    out = np.empty((CHANNEL_COUNT, height, width), f32)
    source, target = channels.ravel(), out.ravel()
    for i in range(len(source)):
        target[i] = source[i]
    # The padded rows are flattened, so that each filter pass is one long vectorised loop.
    stride, rows, taps = width + 2 * GABOR_RADIUS, height + 2 * GABOR_RADIUS, 2 * GABOR_RADIUS + 1
    padded = np.zeros(stride * rows + taps, f32)
    for y in range(rows):
        source_row = min(max(y - GABOR_RADIUS, 0), height - 1)
        for x in range(stride):
            padded[y * stride + x] = channels[0, source_row, min(max(x - GABOR_RADIUS, 0), width - 1)]
    horizontal_re, horizontal_im = np.empty(stride * rows, f32), np.empty(stride * rows, f32)
    energy = np.empty(stride * height, f32)
    for angle in range(4):
        for i in range(stride * rows):
            real = imag = f32(0)
            for tap in range(2 * GABOR_RADIUS + 1):
                real += GABOR_FILTERS[angle, 0, 0, tap] * padded[i + tap]
                imag += GABOR_FILTERS[angle, 0, 1, tap] * padded[i + tap]
            horizontal_re[i], horizontal_im[i] = real, imag
        for i in range(stride * height):
            real = imag = f32(0)
            for tap in range(2 * GABOR_RADIUS + 1):
                a, b = GABOR_FILTERS[angle, 1, 0, tap], GABOR_FILTERS[angle, 1, 1, tap]
                at = u64(i + tap * stride)
                real += a * horizontal_re[at] - b * horizontal_im[at]
                imag += a * horizontal_im[at] + b * horizontal_re[at]
            energy[i] = np.sqrt(real * real + imag * imag)
        for y in range(height):
            for x in range(width):
                out[3 + angle, y, x] = energy[u64(y * stride + x)]
    return out


@helper
def _differences(centre: Array3[f32], near: Array3[f32], far: Array3[f32]) -> Out3[f32]:
    """Return |centre - surround| for each channel, against the `near` surround and then the `far` one."""
    _, height, width = centre.shape
    out = np.zeros((2 * CHANNEL_COUNT, height, width), f32)
    for index in range(2 * CHANNEL_COUNT):
        channel = index % CHANNEL_COUNT
        add_resized(near[channel] if index < CHANNEL_COUNT else far[channel], out[index])
        own, other = centre[channel].ravel(), out[index].ravel()
        for i in range(len(own)):
            other[i] = abs(own[i] - other[i])
    return out


@helper
def peaks(values: Array2[f32]) -> tuple[f32, f32]:
    """Return the maximum of a non-negative map, and the mean of its other local maxima."""
    height, width = values.shape
    maximum = map_maximum(values)
    threshold, scale = f32(MIN_PEAK_RATIO) * maximum, SUM_SCALE / max(maximum, MIN_DIVISOR)
    fixed_sum, count = 0, 0
    for y in range(1, height - 1):
        above, row, below = values[y - 1], values[y], values[y + 1]
        for x in range(width - 2):
            v = row[x + 1]
            rising = (v > row[x]) & (v >= row[x + 2]) & (v > above[x + 1]) & (v >= below[x + 1])
            is_peak = rising & (v >= threshold) & (v < maximum)
            fixed_sum += int(i32(v * scale)) if is_peak else 0
            count += int(is_peak)
    return maximum, f32(fixed_sum / max(count, 1) / scale)


@kernel
def stack_peaks(stack: Array3[f32]) -> Array2[f32]:
    """Return the `peaks` of each map of a stack: a row of maxima, and a row of mean local maxima."""
    out = np.empty((2, len(stack)), f32)
    for index in range(len(stack)):
        out[0, index], out[1, index] = peaks(stack[index])
    return out
