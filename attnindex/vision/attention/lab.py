"""From sRGB to CIELAB in bytes: L times 2.55, and a and b plus 128. The rounding is OpenCV's."""

import numpy as np

from attnindex.jit import Array3, Out3, helper, u8

_LINEAR_ONE, _MATRIX_BITS, _ROOT_BITS = 8 * 255, 12, 15  # The precisions of the three steps.

_LEVELS, _LIGHT = np.arange(256) / 255, np.arange(_LINEAR_ONE + 1) / _LINEAR_ONE
_DECODED = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
_LINEAR = np.rint(_LINEAR_ONE * _DECODED).astype(np.uint16)
_XYZ = [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
_MATRIX = np.rint(np.divide(_XYZ, [[0.950456], [1.0], [1.088754]]) * 2**_MATRIX_BITS).astype(np.int64)
_ROOTS = np.where(_LIGHT < 216 / 24389, _LIGHT * 841 / 108 + 16 / 116, np.cbrt(_LIGHT))
_ROOT = np.rint(_ROOTS * 2**_ROOT_BITS).astype(np.int32)
_L_SCALE, _L_SHIFT = round(116 * 2.55), round(16 * 2.55 * 2**_ROOT_BITS)


@helper
def _root(axis: int, r: int, g: int, b: int) -> int:
    """Return the cube root of X, Y or Z, as a share of the white point's, from linear R, G and B."""
    light = _MATRIX[axis, 0] * r + _MATRIX[axis, 1] * g + _MATRIX[axis, 2] * b
    return int(_ROOT[(light + (1 << _MATRIX_BITS - 1)) >> _MATRIX_BITS])


@helper
def lab_planes(pixels: Array3[u8]) -> Out3[u8]:
    """Return the L, a and b planes of an RGB picture."""
    height, width, _ = pixels.shape
    out, half = np.empty((3, height, width), u8), 1 << _ROOT_BITS - 1
    for y in range(height):
        for x in range(width):
            r, g, b = _LINEAR[pixels[y, x, 0]], _LINEAR[pixels[y, x, 1]], _LINEAR[pixels[y, x, 2]]
            fx, fy, fz = _root(0, r, g, b), _root(1, r, g, b), _root(2, r, g, b)
            out[0, y, x] = (_L_SCALE * fy - _L_SHIFT + half) >> _ROOT_BITS
            out[1, y, x] = 128 + ((500 * (fx - fy) + half) >> _ROOT_BITS)
            out[2, y, x] = 128 + ((200 * (fy - fz) + half) >> _ROOT_BITS)
    return out
