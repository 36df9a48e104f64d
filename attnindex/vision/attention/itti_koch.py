"""Conspicuity, saliency and the scan path of the Itti-Koch model (Özyer, sections 3.2.2 to 3.2.4)."""

from dataclasses import dataclass

import numpy as np

from attnindex.geometry.frozen.maps import add_resized
from attnindex.jit import Array1, Array2, Array3, Out2, f32, f64, helper, i64, kernel
from attnindex.vision.attention.feature_maps import CHANNEL_COUNT, FEATURE_OF_MAP, FeatureMaps, peaks
from attnindex.vision.description import MAP_COUNT

MIN_CONTRAST = 2e-3  # Contrast below half a grey level is rounding error, and is not stretched to full range.
# Inhibition of return covers a disc whose radius is this share of the longer side, as in Itti et al.
FOCUS_RADIUS = 1 / 12


@dataclass(frozen=True)
class Attention:
    """The result of the Itti-Koch model for one picture.

    Attributes
    ----------
    gains
        The factor by which each of the feature `maps` was multiplied before they were summed.
    conspicuity, saliency
        The conspicuity maps of intensity, colour and orientation, and their mean.
    """

    maps: FeatureMaps
    gains: np.ndarray
    conspicuity: np.ndarray
    saliency: np.ndarray

    def responses_at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the 42 responses and the winning map at each (x, y) in 0..1 (eq. 3.22 to 3.24)."""
        fine, middle, coarse = self.maps.stacks
        return _responses_at(points, fine, middle, coarse, self.conspicuity, self.gains)


def normalisation_gains(maxima: np.ndarray, local_maxima: np.ndarray) -> np.ndarray:
    """Return the factor by which Itti's operator N(.) multiplies each map.

    N(.) scales a map to 0..1, and then multiplies it by (1 - m)², where m is its mean local maximum.
    """
    scale = 1 / np.maximum(maxima, MIN_CONTRAST)
    return np.square((maxima - local_maxima) * scale) * scale


def attend(maps: FeatureMaps, gains: np.ndarray | None = None) -> Attention:
    """Combine the feature maps by across-scale addition, at the size of the finest (eq. 3.5 to 3.8).

    `gains` replaces N(.) on the 42 maps. The bottom-up and top-down variants differ only in their gains.
    """
    if gains is None:
        gains = normalisation_gains(maps.maxima, maps.local_maxima)
    gains = gains.astype(f32, copy=False)
    conspicuity, saliency = _combine(*maps.stacks, gains)
    return Attention(maps, gains, conspicuity, saliency)


def fixations(saliency: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` rows of (x, y) in 0..1, chosen by winner-take-all with inhibition of return."""
    remaining, points = saliency.copy(), list[tuple[float, float]]()
    height, width = remaining.shape
    radius = max(round(FOCUS_RADIUS * max(height, width)), 1)
    while len(points) < count and remaining.max() > MIN_CONTRAST:
        y, x = divmod(int(remaining.argmax()), width)
        points.append(((x + 0.5) / width, (y + 0.5) / height))
        remaining[(np.arange(height)[:, None] - y) ** 2 + (np.arange(width) - x) ** 2 <= radius**2] = 0
    return np.reshape(points, (-1, 2))


@helper
def _add_scaled(values: Array2[f32], gain: f32, out: Out2[f32]) -> None:
    source, target = values.ravel(), out.ravel()
    for i in range(len(source)):
        target[i] += gain * source[i]


@helper
def _add_normalised(values: Array2[f32], out: Out2[f32]) -> None:
    """Add N(.) of a map to `out`. It promotes a map with a lone peak, and suppresses one with many."""
    maximum, local_mean = peaks(values)
    scale = f32(1) / max(maximum, f32(MIN_CONTRAST))
    lead = (maximum - local_mean) * scale
    _add_scaled(values, lead * lead * scale, out)


@kernel
def _combine(
    fine: Array3[f32], middle: Array3[f32], coarse: Array3[f32], gains: Array1[f32]
) -> tuple[Array3[f32], Array2[f32]]:
    """Return the conspicuity maps and the saliency map."""
    _, height, width = fine.shape
    # The sums are of intensity, colour, each of the four orientations, and all orientations together.
    sums = np.zeros((7, height, width), f32)
    for scale in range(3):
        stack = (fine, middle, coarse)[scale]
        # The finest maps need no resizing. The others are summed first, so that fewer are resized.
        mixed = np.zeros((6, stack.shape[1], stack.shape[2]), f32) if scale else sums
        for index in range(len(stack)):
            channel = index % CHANNEL_COUNT
            _add_scaled(stack[index], gains[scale * len(stack) + index], mixed[channel - (channel > 1)])
        for target in range(6 if scale else 0):
            add_resized(mixed[target], sums[target])
    for angle in range(4):
        _add_normalised(sums[2 + angle], sums[6])
    conspicuity, saliency = np.zeros((3, height, width), f32), np.zeros((height, width), f32)
    for feature in range(3):
        _add_normalised(sums[6 if feature == 2 else feature], conspicuity[feature])
        _add_scaled(conspicuity[feature], f32(1 / 3), saliency)
    return conspicuity, saliency


@helper
def _sample_nearest(stack: Array3[f32], index: int, x: float, y: float) -> f32:
    _, height, width = stack.shape
    return stack[index, min(int(y * height), height - 1), min(int(x * width), width - 1)]


@kernel
def _responses_at(
    points: Array2[f64],
    fine: Array3[f32],
    middle: Array3[f32],
    coarse: Array3[f32],
    conspicuity: Array3[f32],
    gains: Array1[f32],
) -> tuple[Array2[f32], Array1[i64]]:
    """Sample every map at each point. The winner is the strongest map of the most conspicuous feature."""
    responses, winners = np.empty((len(points), MAP_COUNT), f32), np.zeros(len(points), i64)
    for point in range(len(points)):
        x, y, feature, best = points[point, 0], points[point, 1], 0, f32(-1)
        for other in range(1, 3):
            if _sample_nearest(conspicuity, other, x, y) > _sample_nearest(conspicuity, feature, x, y):
                feature = other
        for index in range(MAP_COUNT):
            response = responses[point, index] = _sample_nearest(
                (fine, middle, coarse)[index // 14], index % 14, x, y
            )
            if FEATURE_OF_MAP[index] == feature and response * gains[index] > best:
                winners[point], best = index, response * gains[index]
    return responses, winners
