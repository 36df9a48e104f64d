"""The 42 centre-surround maps of Itti, Koch and Niebur (Özyer, section 3.2.1).

Map `14 * centre + 7 * surround + channel` compares pyramid level `2 + centre` with the level that is
`3 + surround` coarser. The channels are intensity, red-green, blue-yellow and four orientations.
"""

from dataclasses import dataclass

import numpy as np

from attnindex.geometry.frozen.maps import add_resized, pyramid_step
from attnindex.geometry.frozen.pictures import halve
from attnindex.jit import Array2, Array3, Out3, f32, helper, i32, kernel, u8, u64
from attnindex.vision.description import MAP_COUNT
from attnindex.vision.maps import STEPS, TINY, highest

CHANNEL_COUNT = 7
CHANNEL = np.arange(MAP_COUNT) % CHANNEL_COUNT
INTENSITY, COLOUR, ORIENTATION = 0, 1, 2
FEATURE = np.array([INTENSITY, COLOUR, COLOUR, ORIENTATION, ORIENTATION, ORIENTATION, ORIENTATION])[CHANNEL]

# The usual period of 7 is for pictures over twice the working size; here it blurs bars into their neighbours.
GABOR_RADIUS, GABOR_PERIOD, GABOR_SIGMA = 4, 2.8, 2.0
PEAK_FLOOR = 0.1  # Local maxima below this share of the map's maximum are noise, not rivals.


@dataclass(frozen=True)
class FeatureMaps:
    """The maps, as a float32 stack of 14 for each centre scale, with what normalisation needs of each."""

    stacks: tuple[np.ndarray, np.ndarray, np.ndarray]
    maxima: np.ndarray
    local_maxima: np.ndarray

    def __getitem__(self, index: int) -> np.ndarray:
        return self.stacks[index // 14][index % 14]


def feature_maps(pixels: np.ndarray, half: np.ndarray | None = None) -> FeatureMaps:
    """Return the maps of an RGB picture, which is level 0 of the pyramid. `half` is `halve(pixels)`."""
    return centre_surround(opponent_channels(halve(pixels) if half is None else half, True))


def centre_surround(channels: np.ndarray) -> FeatureMaps:
    """Return the maps of intensity, red-green and blue-yellow, given as float32 planes at level 2."""
    fine, middle, coarse, found = _centre_surround(channels)
    return FeatureMaps((fine, middle, coarse), *found)


def _gabor_factors() -> np.ndarray:
    """Return the filters as [orientation, along x or y, real or imaginary, tap]; they are separable."""
    taps = np.arange(-GABOR_RADIUS, GABOR_RADIUS + 1)
    envelope = np.exp(-(taps**2) / (2 * GABOR_SIGMA**2))
    envelope /= envelope.sum()
    angles = np.radians([0, 45, 90, 135])
    direction = np.stack([np.sin(angles), np.cos(angles)], axis=1)[..., None]
    wave = np.exp(2j * np.pi / GABOR_PERIOD * direction * taps)
    # Taking the mean out of the waves keeps flat areas silent.
    wave -= (np.abs(direction) > 0.1) * (wave * envelope).sum(axis=-1, keepdims=True)
    # Going through whole numbers drops the last bits, which differ between processors.
    steps = np.rint(np.stack([wave.real, wave.imag], axis=2) * envelope * 2**26).astype(i32)
    return np.ascontiguousarray(steps / 2**26, f32)


_GABOR = _gabor_factors()


@kernel
def opponent_channels(pixels: Array3[u8], step_down: bool) -> Array3[f32]:
    """Return planes of intensity, R - G and B - Y of the broadly tuned colours, on a scale of 0..1.

    With `step_down`, they are those of the picture's next pyramid level.
    """
    height, width, _ = pixels.shape
    out, flat = np.empty((3, height, width), f32), pixels.ravel()
    for c in range(3):
        plane = out[c].ravel()
        for i in range(height * width):
            plane[i] = flat[3 * i + c]
    if step_down:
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
def _centre_surround(channels: Array3[f32]) -> tuple[Array3[f32], Array3[f32], Array3[f32], Array2[f32]]:
    """Return the three stacks of maps, and the `peaks` of all of them."""
    level2 = _with_orientations(channels)
    level3 = _with_orientations(pyramid_step(level2[:3]))
    level4 = _with_orientations(pyramid_step(level3[:3]))
    level5 = _with_orientations(pyramid_step(level4[:3]))
    level6 = _with_orientations(pyramid_step(level5[:3]))
    level7 = _with_orientations(pyramid_step(level6[:3]))
    level8 = _with_orientations(pyramid_step(level7[:3]))
    stacks = (
        _differences(level2, level5, level6),
        _differences(level3, level6, level7),
        _differences(level4, level7, level8),
    )
    found = np.empty((2, MAP_COUNT), f32)
    for index in range(MAP_COUNT):
        found[0, index], found[1, index] = peaks(stacks[index // 14][index % 14])
    return stacks[0], stacks[1], stacks[2], found


@helper
def _with_orientations(channels: Array3[f32]) -> Out3[f32]:
    """Return the three planes, followed by the energy of the first under each Gabor filter."""
    _, height, width = channels.shape
    out = np.empty((CHANNEL_COUNT, height, width), f32)
    source, target = channels.ravel(), out.ravel()
    for i in range(len(source)):
        target[i] = source[i]
    # Rows lie end to end with their margins, so that each filter is one long vectorised loop.
    stride, rows, taps = width + 2 * GABOR_RADIUS, height + 2 * GABOR_RADIUS, 2 * GABOR_RADIUS + 1
    padded = np.zeros(stride * rows + taps, f32)
    for y in range(rows):
        inside = min(max(y - GABOR_RADIUS, 0), height - 1)
        for x in range(stride):
            padded[y * stride + x] = channels[0, inside, min(max(x - GABOR_RADIUS, 0), width - 1)]
    across_re, across_im = np.empty(stride * rows, f32), np.empty(stride * rows, f32)
    energy = np.empty(stride * height, f32)
    for angle in range(4):
        for i in range(stride * rows):
            real = imag = f32(0)
            for tap in range(2 * GABOR_RADIUS + 1):
                real += _GABOR[angle, 0, 0, tap] * padded[i + tap]
                imag += _GABOR[angle, 0, 1, tap] * padded[i + tap]
            across_re[i], across_im[i] = real, imag
        for i in range(stride * height):
            real = imag = f32(0)
            for tap in range(2 * GABOR_RADIUS + 1):
                a, b, at = _GABOR[angle, 1, 0, tap], _GABOR[angle, 1, 1, tap], u64(i + tap * stride)
                real += a * across_re[at] - b * across_im[at]
                imag += a * across_im[at] + b * across_re[at]
            energy[i] = np.sqrt(real * real + imag * imag)
        for y in range(height):
            for x in range(width):
                out[3 + angle, y, x] = energy[u64(y * stride + x)]
    return out


@helper
def _differences(centre: Array3[f32], near: Array3[f32], far: Array3[f32]) -> Out3[f32]:
    """Return |centre - surround| for two surrounds."""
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
    top = highest(values)
    floor, scale, steps, found = f32(PEAK_FLOOR) * top, STEPS / max(top, TINY), 0, 0
    for y in range(1, height - 1):
        above, row, below = values[y - 1], values[y], values[y + 1]
        for x in range(width - 2):
            v = row[x + 1]
            rising = (v > row[x]) & (v >= row[x + 2]) & (v > above[x + 1]) & (v >= below[x + 1])
            peak = rising & (v >= floor) & (v < top)
            steps += int(i32(v * scale)) if peak else 0
            found += int(peak)
    return top, f32(steps / max(found, 1) / scale)
