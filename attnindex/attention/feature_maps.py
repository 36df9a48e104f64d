"""The 42 centre-surround maps of Itti, Koch and Niebur (Özyer, section 3.2.1).

Map `14 * centre + 7 * surround + channel` compares pyramid level `2 + centre` with the level that is
`3 + surround` coarser. The channels are intensity, red-green, blue-yellow and four orientations.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from attnindex.description import MAP_COUNT
from attnindex.jit import kernel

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

    stacks: tuple[np.ndarray, ...]
    maxima: np.ndarray
    local_maxima: np.ndarray

    @classmethod
    def measure(cls, stacks: tuple[np.ndarray, ...]) -> "FeatureMaps":
        maxima, local_maxima = np.concatenate([peaks(stack) for stack in stacks], axis=1)
        return cls(stacks, maxima, local_maxima)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.stacks[index // 14][index % 14]

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return all 42 responses at each (x, y), given as fractions of the picture."""
        x, y = np.minimum(points, 0.9999).T
        picks = [s[:, (y * s.shape[1]).astype(int), (x * s.shape[2]).astype(int)] for s in self.stacks]
        return np.concatenate(picks).T


def feature_maps(pixels: np.ndarray) -> FeatureMaps:
    """Return the maps of an RGB picture, which is level 0 of the pyramid."""
    return centre_surround(opponent_channels(cv2.pyrDown(halve(pixels))))


def halve(pixels: np.ndarray) -> np.ndarray:
    """Average blocks of 2 x 2, which on colour pictures is five times as fast as a Gaussian step."""
    return cv2.resize(pixels, (-(-pixels.shape[1] // 2), -(-pixels.shape[0] // 2)))


def centre_surround(channels: np.ndarray) -> FeatureMaps:
    """Return the maps of intensity, red-green and blue-yellow, given as (h, w, 3) float32 at level 2."""
    levels = [_add_orientations(channels, _GABOR)]
    for _ in range(6):
        channels = cv2.pyrDown(channels)
        levels.append(_add_orientations(channels, _GABOR))
    return FeatureMaps.measure(tuple(_differences(levels[c], levels[c + 3], levels[c + 4]) for c in range(3)))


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
    return np.ascontiguousarray(np.stack([wave.real, wave.imag], axis=2) * envelope, dtype=np.float32)


_GABOR = _gabor_factors()


@kernel
def opponent_channels(pixels: np.ndarray) -> np.ndarray:
    """Return intensity, R - G and B - Y of the broadly tuned colours, on a scale of 0..1."""
    height, width, _ = pixels.shape
    out = np.empty((height, width, 3), np.float32)
    for y in range(height):
        for x in range(width):
            r, g, b = pixels[y, x, 0] / 255, pixels[y, x, 1] / 255, pixels[y, x, 2] / 255
            out[y, x, 0] = (r + g + b) / 3
            out[y, x, 1] = max(r - (g + b) / 2, 0.0) - max(g - (r + b) / 2, 0.0)
            out[y, x, 2] = max(b - (r + g) / 2, 0.0) - max(min(r, g) - b, 0.0)
    return out


@kernel
def _add_orientations(channels: np.ndarray, gabor: np.ndarray) -> np.ndarray:
    height, width, _ = channels.shape
    out = np.empty((CHANNEL_COUNT, height, width), np.float32)
    # Rows lie end to end with their margins, so that each tap is one long vectorised loop.
    stride, rows = width + 2 * GABOR_RADIUS, height + 2 * GABOR_RADIUS
    padded = np.zeros(stride * rows + 2 * GABOR_RADIUS, np.float32)
    for y in range(rows):
        inside = min(max(y - GABOR_RADIUS, 0), height - 1)
        for x in range(stride):
            padded[y * stride + x] = channels[inside, min(max(x - GABOR_RADIUS, 0), width - 1), 0]
    for c in range(3):
        for y in range(height):
            for x in range(width):
                out[c, y, x] = channels[y, x, c]
    for angle in range(4):
        across_re, across_im = np.zeros(stride * rows, np.float32), np.zeros(stride * rows, np.float32)
        real, imag = np.zeros(stride * height, np.float32), np.zeros(stride * height, np.float32)
        for tap in range(2 * GABOR_RADIUS + 1):
            a, b, shifted = gabor[angle, 0, 0, tap], gabor[angle, 0, 1, tap], padded[tap:]
            for i in range(stride * rows):
                across_re[i] += a * shifted[i]
                across_im[i] += b * shifted[i]
        for tap in range(2 * GABOR_RADIUS + 1):
            a, b = gabor[angle, 1, 0, tap], gabor[angle, 1, 1, tap]
            re, im = across_re[tap * stride :], across_im[tap * stride :]
            for i in range(stride * height):
                real[i] += a * re[i] - b * im[i]
                imag[i] += a * im[i] + b * re[i]
        for y in range(height):
            re, im, row = real[y * stride :], imag[y * stride :], out[3 + angle, y]
            for x in range(width):
                row[x] = np.sqrt(re[x] * re[x] + im[x] * im[x])
    return out


@kernel
def _add_enlarged(small: np.ndarray, large: np.ndarray) -> None:
    """Add one map to a larger one, enlarging it bilinearly."""
    (rows, columns), (height, width) = small.shape, large.shape
    wide = np.empty((rows, width), np.float32)
    for x in range(width):
        at = max((x + 0.5) * columns / width - 0.5, 0.0)
        left = int(at)
        right, share = np.uint64(left + (left < columns - 1)), np.float32(at - left)
        for y in range(rows):
            wide[y, x] = small[y, np.uint64(left)] * (np.float32(1) - share) + share * small[y, right]
    for y in range(height):
        at = max((y + 0.5) * rows / height - 0.5, 0.0)
        top = int(at)
        below, share = top + (top < rows - 1), np.float32(at - top)
        for x in range(width):
            large[y, x] += wide[top, x] + share * (wide[below, x] - wide[top, x])


@kernel
def _differences(centre: np.ndarray, near: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Return |centre - surround| for two surrounds."""
    _, height, width = centre.shape
    out = np.zeros((2 * CHANNEL_COUNT, height, width), np.float32)
    for index in range(2 * CHANNEL_COUNT):
        channel = index % CHANNEL_COUNT
        _add_enlarged(near[channel] if index < CHANNEL_COUNT else far[channel], out[index])
        for y in range(height):
            for x in range(width):
                out[index, y, x] = abs(centre[channel, y, x] - out[index, y, x])
    return out


@kernel
def add_across_scales(stack: np.ndarray, gains: np.ndarray, sums: np.ndarray) -> None:
    """Add one centre scale's maps, times their `gains`, to the sums of intensity, colour, 4 orientations."""
    _, height, width = stack.shape
    mixed = np.zeros((len(sums), height, width), np.float32)
    for index in range(2 * CHANNEL_COUNT):
        channel, gain = index % CHANNEL_COUNT, np.float32(gains[index])
        target = channel - (channel > 1)
        for y in range(height):
            for x in range(width):
                mixed[target, y, x] += gain * stack[index, y, x]
    for target in range(len(sums)):
        _add_enlarged(mixed[target], sums[target])


@kernel
def peaks(stack: np.ndarray) -> np.ndarray:
    """Return the maximum of each non-negative map, and the mean of its other local maxima."""
    count, height, width = stack.shape
    out = np.empty((2, count), np.float32)
    for index in range(count):
        top = np.float32(0)
        for value in stack[index].ravel():
            top = value if value > top else top
        floor, total, found = np.float32(PEAK_FLOOR) * top, np.float32(0), np.float32(0)
        for y in range(1, height - 1):
            above, row, below = stack[index, y - 1], stack[index, y], stack[index, y + 1]
            for x in range(width - 2):
                v = row[x + 1]
                rising = (v > row[x]) & (v >= row[x + 2]) & (v > above[x + 1]) & (v >= below[x + 1])
                peak = np.float32(rising & (v >= floor) & (v < top))
                total += peak * v
                found += peak
        out[0, index] = top
        out[1, index] = total / max(found, np.float32(1))
    return out
