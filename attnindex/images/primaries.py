"""The primaries of RGB colour spaces, and the conversion of linear light from them to sRGB's."""

from typing import TypeAlias

import numpy as np

#: The CIE x and y of the white point, red, green and blue.
Chromaticities: TypeAlias = tuple[float, ...]
#: The primaries of sRGB, BT.2020 and Display P3, by their code points in ITU-T H.273.
PRIMARIES: dict[int, Chromaticities] = {
    1: (0.3127, 0.3290, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060),
    9: (0.3127, 0.3290, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    12: (0.3127, 0.3290, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
}
SRGB = PRIMARIES[1]
# The matrix of Bradford's chromatic adaptation, from XYZ to cone responses.
_BRADFORD = np.array([(0.8951, 0.2664, -0.1614), (-0.7502, 1.7135, 0.0367), (0.0389, -0.0685, 1.0296)])


def is_gamut(points: Chromaticities) -> bool:
    """Whether red, green and blue span a triangle with white inside it."""
    try:
        return bool((_white_weights(points) > 0).all())
    except ValueError:  # NumPy raises a subclass of this for three collinear colours.
        return False


def in_srgb_primaries(light: np.ndarray, points: Chromaticities) -> np.ndarray:
    """Convert linear light (3 x height x width) to sRGB's primaries, adapting the white point."""
    if points == SRGB:
        return light
    return np.einsum("ij,jyx->iyx", np.linalg.solve(_cone_responses(SRGB), _cone_responses(points)), light)


def _cone_responses(points: Chromaticities) -> np.ndarray:
    """Return the matrix from linear RGB to Bradford's cone responses, relative to those of white."""
    matrix = _BRADFORD @ (_xyz(points)[:, 1:] * _white_weights(points))
    return matrix / matrix.sum(axis=1, keepdims=True)


def _white_weights(points: Chromaticities) -> np.ndarray:
    """Return how much of red, green and blue add up to white."""
    xyz = _xyz(points)
    return np.linalg.solve(xyz[:, 1:], xyz[:, 0])


def _xyz(points: Chromaticities) -> np.ndarray:
    """Return white, red, green and blue as columns of x, y and z."""
    x, y = np.reshape(points, (4, 2)).T
    return np.array([x, y, 1 - x - y])
