"""Converting sRGB to 8-bit CIELAB (L times 2.55, a and b plus 128), with the same rounding as OpenCV."""

import numpy as np

from attnindex.jit import Array3, Out3, helper, u8

# The conversion has three fixed-point steps. The first is a table that undoes the sRGB gamma.
_LINEAR_ONE = 8 * 255
_SRGB = np.arange(256) / 255
_DECODED = np.where(_SRGB <= 0.04045, _SRGB / 12.92, ((_SRGB + 0.055) / 1.055) ** 2.4)
_LINEAR = np.rint(_LINEAR_ONE * _DECODED).astype(np.uint16)

# The second is the matrix from linear RGB to XYZ, divided by the D65 white point.
_MATRIX_BITS = 12
_XYZ = [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
_MATRIX = np.rint(np.divide(_XYZ, [[0.950456], [1.0], [1.088754]]) * 2**_MATRIX_BITS).astype(np.int64)

# The third is a table of CIELAB's f(t), which is the cube root except near black.
_ROOT_BITS = 15
_T = np.arange(_LINEAR_ONE + 1) / _LINEAR_ONE
_F = np.where(_T < 216 / 24389, _T * 841 / 108 + 16 / 116, np.cbrt(_T))
_ROOT = np.rint(_F * 2**_ROOT_BITS).astype(np.int32)

_L_SCALE = round(116 * 2.55)  # L is 116 f(Y) - 16.
_L_OFFSET = round(16 * 2.55 * 2**_ROOT_BITS)


@helper
def _cube_root(axis: int, r: int, g: int, b: int) -> int:
    """Return f(t) in fixed point, where t is the X, Y or Z of linear R, G and B, relative to white."""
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
            fx, fy, fz = _cube_root(0, r, g, b), _cube_root(1, r, g, b), _cube_root(2, r, g, b)
            out[0, y, x] = (_L_SCALE * fy - _L_OFFSET + half) >> _ROOT_BITS
            out[1, y, x] = 128 + ((500 * (fx - fy) + half) >> _ROOT_BITS)
            out[2, y, x] = 128 + ((200 * (fy - fz) + half) >> _ROOT_BITS)
    return out
