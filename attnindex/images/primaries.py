"""The primaries of RGB colour spaces, and linear light converted from any of them to sRGB's."""

from typing import TypeAlias

import numpy as np

#: The x and y of white, red, green and blue.
Chromaticities: TypeAlias = tuple[float, ...]
#: By their numbers in ITU-T H.273: sRGB, BT.2020 and Display P3.
PRIMARIES: dict[int, Chromaticities] = {
    1: (0.3127, 0.3290, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060),
    9: (0.3127, 0.3290, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    12: (0.3127, 0.3290, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
}
SRGB = PRIMARIES[1]
# From XYZ to the responses in which Bradford's method makes one white look like another.
_BRADFORD = np.array([(0.8951, 0.2664, -0.1614), (-0.7502, 1.7135, 0.0367), (0.0389, -0.0685, 1.0296)])


def is_gamut(points: Chromaticities) -> bool:
    """Whether red, green and blue span a triangle with white inside it."""
    try:
        return bool((_shares_of_white(points) > 0).all())
    except ValueError:  # Also NumPy's error for three colours on a line.
        return False


def in_srgb_primaries(light: np.ndarray, points: Chromaticities) -> np.ndarray:
    """Convert linear light (3 x height x width), so that white stays white."""
    if points == SRGB:
        return light
    return np.einsum("ij,jyx->iyx", np.linalg.solve(_responses(SRGB), _responses(points)), light)


def _responses(points: Chromaticities) -> np.ndarray:
    """Return the matrix from linear RGB to Bradford's responses, as shares of those to white."""
    matrix = _BRADFORD @ (_xyz(points)[:, 1:] * _shares_of_white(points))
    return matrix / matrix.sum(axis=1, keepdims=True)


def _shares_of_white(points: Chromaticities) -> np.ndarray:
    """Return how much of red, green and blue add up to white."""
    xyz = _xyz(points)
    return np.linalg.solve(xyz[:, 1:], xyz[:, 0])


def _xyz(points: Chromaticities) -> np.ndarray:
    """Return white, red, green and blue as columns of x, y and z."""
    x, y = np.reshape(points, (4, 2)).T
    return np.array([x, y, 1 - x - y])
