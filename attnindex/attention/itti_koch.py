"""Conspicuity, saliency and the scan path of the Itti-Koch model (Özyer, sections 3.2.2 to 3.2.4)."""

from dataclasses import dataclass

import cv2
import numpy as np

from attnindex.attention.feature_maps import FEATURE, FeatureMaps, add_across_scales, peaks

SILENCE = 2e-3  # Half a grey level: weaker contrast is rounding, and is not stretched to full range.
FOCUS_RADIUS = 1 / 12  # Of the picture's longer side; the size of the inhibited disc, as in Itti et al.


@dataclass(frozen=True)
class Attention:
    """A saliency map, the three conspicuity maps that it is the mean of, and where those came from."""

    maps: FeatureMaps
    gains: np.ndarray
    conspicuity: np.ndarray
    saliency: np.ndarray

    def winners(self, points: np.ndarray, responses: np.ndarray) -> np.ndarray:
        """Trace points, whose `responses` are `maps.at(points)`, to their winning maps (eq. 3.22 to 3.24)."""
        _, height, width = self.conspicuity.shape
        x, y = np.minimum(points, 0.9999).T
        feature = self.conspicuity[:, (y * height).astype(int), (x * width).astype(int)].argmax(axis=0)
        return np.where(feature[:, None] == FEATURE, responses * self.gains, -1).argmax(axis=1)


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
    return ((maxima - local_maxima) * scale) ** 2 * scale


def normalise(stack: np.ndarray) -> np.ndarray:
    """Apply N(.) to each map of a stack: promote one with a lone peak, suppress one with many."""
    return stack * normalisation_gains(*peaks(stack))[:, None, None]


def attend(maps: FeatureMaps, gains: np.ndarray | None = None) -> Attention:
    """Combine feature maps, at the size of the finest (eq. 3.5 to 3.8).

    `gains` replaces N(.) on the 42 maps; the bottom-up and top-down variants differ only in it.
    """
    if gains is None:
        gains = normalisation_gains(maps.maxima, maps.local_maxima)
    sums = np.zeros((6, *maps.stacks[0].shape[1:]), np.float32)
    for stack, part in zip(maps.stacks, gains.astype(np.float32).reshape(3, -1), strict=True):
        add_across_scales(stack, part, sums)
    sums[2] = normalise(sums[2:]).sum(axis=0)
    conspicuity = normalise(sums[:3])
    return Attention(maps, gains, conspicuity, conspicuity.sum(axis=0) / 3)


def fixations(attention: Attention, count: int) -> list[Fixation]:
    """Return up to `count` winners of winner-take-all, inhibiting the return to each in turn."""
    remaining = attention.saliency.copy()
    height, width = remaining.shape
    radius = max(round(FOCUS_RADIUS * max(height, width)), 1)
    stops: list[tuple[float, float, float]] = []
    while len(stops) < count:
        _, value, _, (x, y) = cv2.minMaxLoc(remaining)
        if value <= SILENCE:
            break
        stops.append(((x + 0.5) / width, (y + 0.5) / height, value))
        cv2.circle(remaining, (x, y), radius, 0, cv2.FILLED)
    points = np.array(stops).reshape(-1, 3)[:, :2]
    winners = attention.winners(points, attention.maps.at(points))
    return [Fixation(*stop, int(winner)) for stop, winner in zip(stops, winners, strict=True)]
