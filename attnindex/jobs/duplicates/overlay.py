"""How a copy lies on its original: by a turn, a scale and a shift alone. Points are complex numbers."""

from typing import NamedTuple, Self

import numpy as np

from attnindex.matching.verdict import Verdict
from attnindex.vision.keypoints.values import Keypoints

OUTLIER = 3.0  # Times the median error; matches that are farther off are left out of the second fit.

_GRID = (np.mgrid[:24, :24].reshape(2, -1).T + 0.5) / 24


class Overlay(NamedTuple):
    """Takes a second picture's full-size pixel z, or if `mirrored` its conjugate, to `turn * z + shift`."""

    turn: complex
    shift: complex
    mirrored: bool

    def forward(self, points: np.ndarray) -> np.ndarray:
        return self.turn * (points.conj() if self.mirrored else points) + self.shift

    def inverse(self) -> Self:
        turn, shift = 1 / self.turn, -self.shift / self.turn
        if self.mirrored:
            turn, shift = turn.conjugate(), shift.conjugate()
        return self._replace(turn=turn, shift=shift)


def fit_overlay(
    alignment: Verdict, size: tuple[int, int], second_size: tuple[int, int]
) -> tuple[Overlay, float]:
    """Fit an overlay to the inliers of an alignment whose query is the first picture.

    Also returns the median error, in pixels of the picture whose keypoints are the coarser.
    """
    query, stored = alignment.query, alignment.stored
    mirrored = query.window[0] > query.window[2]  # Mirroring swaps the window's edges.
    first = _points(query.positions[alignment.inliers[:, 0]], query, size)
    second = _points(stored.positions[alignment.inliers[:, 1]], stored, second_size)
    second, kept = second.conj() if mirrored else second, np.ones(len(first), bool)
    for _ in range(2):
        a, b = first[kept] - first[kept].mean(), second[kept] - second[kept].mean()
        turn = complex((a * b.conj()).sum() / (b * b.conj()).sum())
        shift = complex(first[kept].mean() - turn * second[kept].mean())
        errors = abs(turn * second + shift - first)
        median = float(np.median(errors))
        kept = errors <= OUTLIER * median + 1e-6
    pixel = max(_pixel(query, size), abs(turn) * _pixel(stored, second_size))
    return Overlay(turn, shift, mirrored), median / pixel


def covered(
    keypoints: Keypoints, size: tuple[int, int], overlay: Overlay, other_size: tuple[int, int]
) -> np.ndarray:
    """Return which points of a grid over the keypoints' window the `overlay` takes into the other picture."""
    points = overlay.forward(_points(_GRID, keypoints, size))
    return (abs(points.real / other_size[0] - 0.5) <= 0.5) & (abs(points.imag / other_size[1] - 0.5) <= 0.5)


def _points(positions: np.ndarray, keypoints: Keypoints, size: tuple[int, int]) -> np.ndarray:
    x, y = keypoints.in_image(positions, size).T
    return x + 1j * y


def _pixel(keypoints: Keypoints, size: tuple[int, int]) -> float:
    """Return the full-size pixels in one of those in which the keypoints were found."""
    return (keypoints.window[3] - keypoints.window[1]) * size[1] / keypoints.size[1]
