"""A keypoint's signature: a learnt 64-bit binary descriptor, which is compared by Hamming distance.

The bits are the signs of the outputs of a small, fixed network that reads the SIFT descriptor. Its 31,000
weights were learnt once, by `tools/fit.py signatures`, and are part of the file format. Nothing is learnt
from a user's collection. The highest `WORD_BITS` bits are the most stable, and serve as the keypoint's visual
word in the inverted file.
"""

from functools import cache
from importlib.resources import files

import numpy as np

from attnindex.jit import (
    STRIP_ROWS,
    Array1,
    Array2,
    Array4,
    as_panels,
    i16,
    i32,
    kernel,
    multiply_strip,
    u8,
    u64,
)
from attnindex.vision.keypoints.sift import SIFT_BINS, SIFT_CELLS, SIFT_LENGTH

SIGNATURE_BITS = 64
WORD_BITS = 16
HIDDEN_UNITS = 192
HIDDEN_SHIFT = 6  # A hidden unit's sum is shifted right by this many bits, so that it fits an int16.

# This permutation turns a descriptor into that of the same point in the mirrored picture. The network sees
# both. Even outputs read the sum of the two hidden layers and odd outputs their difference, so mirroring
# flips exactly the bits of `MIRRORED_BITS`.
MIRRORED_ORDER = (
    np.arange(SIFT_LENGTH).reshape(SIFT_CELLS, SIFT_CELLS, SIFT_BINS)[::-1, :, -np.arange(SIFT_BINS)].ravel()
)
MIRRORED_BITS = np.uint64(0x5555_5555_5555_5555)


@cache
def _weights() -> dict[str, np.ndarray]:
    """Load the network, and lay its matrices out for `multiply_strip`."""
    with (files(__package__) / "signatures.npz").open("rb") as file, np.load(file) as arrays:
        matrices = {"hidden": arrays["hidden"], "even": arrays["output"][::2], "odd": arrays["output"][1::2]}
        return dict(arrays) | {name: as_panels(matrix.T) for name, matrix in matrices.items()}


def binarise(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the descriptors' uint64 signatures, and how far each bit of their words is from flipping.

    These margins are in units of the usual difference between two views. The highest bit's comes first.
    """
    net = _weights()
    outputs = _forward(
        descriptors, net["hidden"], net["even"], net["odd"], net["hidden_bias"], net["output_bias"]
    )
    signatures = np.packbits(outputs > 0, axis=1).view(">u8").ravel().astype(np.uint64)
    return signatures, abs(outputs[:, :WORD_BITS]) / net["noise"][:WORD_BITS]


@kernel
def _forward(
    descriptors: Array2[u8],
    hidden_weights: Array4[i16],
    even_weights: Array4[i16],
    odd_weights: Array4[i16],
    hidden_bias: Array1[i32],
    output_bias: Array1[i32],
) -> Array2[i32]:
    """Run the network in integers, which unlike BLAS gives the same bits on every processor."""
    out = np.empty((len(descriptors), SIGNATURE_BITS), i32)
    plain, mirrored = np.zeros((STRIP_ROWS, SIFT_LENGTH), i16), np.zeros((STRIP_ROWS, SIFT_LENGTH), i16)
    layer_shape, output_shape = (STRIP_ROWS, HIDDEN_UNITS), (STRIP_ROWS, SIGNATURE_BITS // 2)
    from_plain, from_mirrored = np.empty(layer_shape, i32), np.empty(layer_shape, i32)
    sums, differences = np.empty(layer_shape, i16), np.empty(layer_shape, i16)
    even, odd = np.empty(output_shape, i32), np.empty(output_shape, i32)
    for first in range(0, len(descriptors), STRIP_ROWS):
        count = min(STRIP_ROWS, len(descriptors) - first)
        for row in range(count):
            point = u64(first + row)
            for i in range(SIFT_LENGTH):
                plain[row, i] = descriptors[point, i]
                mirrored[row, i] = descriptors[point, u64(MIRRORED_ORDER[i])]
        multiply_strip(plain, hidden_weights, from_plain)
        multiply_strip(mirrored, hidden_weights, from_mirrored)
        for row in range(STRIP_ROWS):
            for unit in range(HIDDEN_UNITS):
                a = max(i32(from_plain[row, unit] + hidden_bias[unit]), i32(0)) >> HIDDEN_SHIFT
                b = max(i32(from_mirrored[row, unit] + hidden_bias[unit]), i32(0)) >> HIDDEN_SHIFT
                sums[row, unit], differences[row, unit] = a + b, a - b
        multiply_strip(sums, even_weights, even)
        multiply_strip(differences, odd_weights, odd)
        for row in range(count):
            for pair in range(SIGNATURE_BITS // 2):
                out[first + row, 2 * pair] = even[row, pair] + output_bias[2 * pair]
                out[first + row, 2 * pair + 1] = odd[row, pair] + output_bias[2 * pair + 1]
    return out
