"""Conspicuity, saliency and the scan path of the Itti-Koch model (Özyer, sections 3.2.2 to 3.2.4)."""

from dataclasses import dataclass

import numpy as np

from attnindex.geometry.frozen.maps import add_resized
from attnindex.jit import Array1, Array2, Array3, Out2, f32, f64, helper, i64, kernel
from attnindex.vision.attention.feature_maps import CHANNEL_COUNT, FEATURE, FeatureMaps, peaks
from attnindex.vision.description import MAP_COUNT

SILENCE = 2e-3  # Half a grey level: weaker contrast is rounding, and is not stretched to full range.
FOCUS_RADIUS = 1 / 12  # Of the picture's longer side; the size of the inhibited disc, as in Itti et al.


@dataclass(frozen=True)
class Attention:
    """A saliency map, the three conspicuity maps that it is the mean of, and where those came from."""

    maps: FeatureMaps
    gains: np.ndarray
    conspicuity: np.ndarray
    saliency: np.ndarray

    def trace(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the 42 responses and the winning map (eq. 3.22 to 3.24) at each fractional (x, y)."""
        return _trace(points, *self.maps.stacks, self.conspicuity, self.gains.astype(f32, copy=False))


@dataclass(frozen=True)
class Fixation:
    """One stop of the scan path; `x` and `y` are fractions of the picture."""

    x: float
    y: float
    saliency: float
    winner: int


def normalisation_gains(maxima: np.ndarray, local_maxima: np.ndarray) -> np.ndarray:
    """Return the factor by which N(.) multiplies each map: to the range 0..1, then by (1 - m)²."""
    scale = 1 / np.maximum(maxima, SILENCE)
    return np.square((maxima - local_maxima) * scale) * scale


def attend(maps: FeatureMaps, gains: np.ndarray | None = None) -> Attention:
    """Combine feature maps, at the size of the finest (eq. 3.5 to 3.8).

    `gains` replaces N(.) on the 42 maps; the bottom-up and top-down variants differ only in it.
    """
    if gains is None:
        gains = normalisation_gains(maps.maxima, maps.local_maxima)
    return Attention(maps, gains, *_combine(*maps.stacks, gains.astype(f32, copy=False)))


def fixations(attention: Attention, count: int) -> list[Fixation]:
    """Return up to `count` winners of winner-take-all, inhibiting the return to each in turn."""
    remaining = attention.saliency.copy()
    height, width = remaining.shape
    radius, (down, across) = max(round(FOCUS_RADIUS * max(height, width)), 1), np.indices((height, width))
    stops: list[tuple[float, float, float]] = []
    while len(stops) < count:
        y, x = divmod(int(remaining.argmax()), width)
        if remaining[y, x] <= SILENCE:
            break
        stops.append(((x + 0.5) / width, (y + 0.5) / height, float(remaining[y, x])))
        remaining[(down - y) ** 2 + (across - x) ** 2 <= radius**2] = 0
    _, winners = attention.trace(np.array(stops).reshape(-1, 3)[:, :2])
    return [Fixation(*stop, int(winner)) for stop, winner in zip(stops, winners, strict=True)]


@helper
def _add_scaled(values: Array2[f32], gain: f32, out: Out2[f32]) -> None:
    source, target = values.ravel(), out.ravel()
    for i in range(len(source)):
        target[i] += gain * source[i]


@helper
def add_normalised(values: Array2[f32], out: Out2[f32]) -> None:
    """Add N(.) of a map to `out`. It promotes a map with a lone peak, and suppresses one with many."""
    top, others = peaks(values)
    scale = f32(1) / max(top, f32(SILENCE))
    lead = (top - others) * scale
    _add_scaled(values, lead * lead * scale, out)


@kernel
def _combine(
    fine: Array3[f32], middle: Array3[f32], coarse: Array3[f32], gains: Array1[f32]
) -> tuple[Array3[f32], Array2[f32]]:
    """Return the conspicuity maps and the saliency map."""
    _, height, width = fine.shape
    sums = np.zeros((7, height, width), f32)  # Intensity, colour, four orientations, and these together.
    for scale in range(3):
        stack = (fine, middle, coarse)[scale]
        # The finest maps need no resizing. The others are mixed first, so that fewer are resized.
        mixed = np.zeros((6, stack.shape[1], stack.shape[2]), f32) if scale else sums
        for index in range(len(stack)):
            channel = index % CHANNEL_COUNT
            _add_scaled(stack[index], gains[scale * len(stack) + index], mixed[channel - (channel > 1)])
        for target in range(6 if scale else 0):
            add_resized(mixed[target], sums[target])
    for angle in range(4):
        add_normalised(sums[2 + angle], sums[6])
    conspicuity, saliency = np.zeros((3, height, width), f32), np.zeros((height, width), f32)
    for feature in range(3):
        add_normalised(sums[6 if feature == 2 else feature], conspicuity[feature])
        _add_scaled(conspicuity[feature], f32(1 / 3), saliency)
    return conspicuity, saliency


@helper
def _at(stack: Array3[f32], index: int, x: float, y: float) -> f32:
    _, height, width = stack.shape
    return stack[index, min(int(y * height), height - 1), min(int(x * width), width - 1)]


@kernel
def _trace(
    points: Array2[f64],
    fine: Array3[f32],
    middle: Array3[f32],
    coarse: Array3[f32],
    conspicuity: Array3[f32],
    gains: Array1[f32],
) -> tuple[Array2[f32], Array1[i64]]:
    responses, winners = np.empty((len(points), MAP_COUNT), f32), np.zeros(len(points), i64)
    for point in range(len(points)):
        x, y, feature, best = points[point, 0], points[point, 1], 0, f32(-1)
        for other in range(1, 3):
            if _at(conspicuity, other, x, y) > _at(conspicuity, feature, x, y):
                feature = other
        for index in range(MAP_COUNT):
            response = responses[point, index] = _at((fine, middle, coarse)[index // 14], index % 14, x, y)
            if FEATURE[index] == feature and response * gains[index] > best:
                winners[point], best = index, response * gains[index]
    return responses, winners
