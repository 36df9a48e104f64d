"""A keypoint's signature: 64 bits that change little between two views of one point.

They are the signs of a small fixed network's outputs. Its 31,000 weights were learnt once, by
`tools/fit.py signatures`, and are part of the file format. Nothing is learnt from a user's collection.
The highest `WORD_BITS` bits are the steadiest, and serve as the point's visual word in the inverted file.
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
from attnindex.vision.keypoints.gradients import BINS, CELLS, LENGTH

BITS, WORD_BITS = 64, 16
HIDDEN = 192
HIDDEN_SHIFT = 6  # A hidden unit's sum loses this many bits, so that it fits 16.

# The descriptor of the same point in the mirrored picture has its numbers in this order.
MIRRORED_ORDER = np.arange(LENGTH).reshape(CELLS, CELLS, BINS)[::-1, :, -np.arange(BINS)].ravel()
# The network sees both orders. Bits take the sum and the difference in turn, so mirroring flips these alone.
MIRRORED_BITS = np.uint64(0x5555_5555_5555_5555)


@cache
def _network() -> dict[str, np.ndarray]:
    with (files(__package__) / "signatures.npz").open("rb") as file, np.load(file) as arrays:
        return dict(arrays)


@cache
def _panels() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the weights of the hidden units, the even bits and the odd bits, laid out for `forward`."""
    net = _network()
    return as_panels(net["hidden"].T), as_panels(net["output"][::2].T), as_panels(net["output"][1::2].T)


def sign(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the descriptors' uint64 signatures, and how far each bit of their words is from flipping.

    The margins are in units of the usual difference between two views, with the highest bit's first.
    """
    net = _network()
    outputs = forward(descriptors, *_panels(), net["hidden_bias"], net["output_bias"])
    signatures = np.packbits(outputs > 0, axis=1).view(">u8").ravel().astype(np.uint64)
    return signatures, abs(outputs[:, :WORD_BITS]) / net["noise"][:WORD_BITS]


@kernel
def forward(
    descriptors: Array2[u8],
    hidden: Array4[i16],
    of_sums: Array4[i16],
    of_differences: Array4[i16],
    hidden_bias: Array1[i32],
    output_bias: Array1[i32],
) -> Array2[i32]:
    """Run the network in integers, which unlike BLAS gives the same bits on every processor."""
    out = np.empty((len(descriptors), BITS), i32)
    plain, mirrored = np.zeros((STRIP_ROWS, LENGTH), i16), np.zeros((STRIP_ROWS, LENGTH), i16)
    from_plain, from_mirrored = np.empty((STRIP_ROWS, HIDDEN), i32), np.empty((STRIP_ROWS, HIDDEN), i32)
    sums, differences = np.empty((STRIP_ROWS, HIDDEN), i16), np.empty((STRIP_ROWS, HIDDEN), i16)
    even, odd = np.empty((STRIP_ROWS, BITS // 2), i32), np.empty((STRIP_ROWS, BITS // 2), i32)
    for first in range(0, len(descriptors), STRIP_ROWS):
        count = min(STRIP_ROWS, len(descriptors) - first)
        for row in range(count):
            point = u64(first + row)
            for i in range(LENGTH):
                plain[row, i] = descriptors[point, i]
                mirrored[row, i] = descriptors[point, u64(MIRRORED_ORDER[i])]
        multiply_strip(plain, hidden, from_plain)
        multiply_strip(mirrored, hidden, from_mirrored)
        for row in range(STRIP_ROWS):
            for unit in range(HIDDEN):
                a = max(i32(from_plain[row, unit] + hidden_bias[unit]), i32(0)) >> HIDDEN_SHIFT
                b = max(i32(from_mirrored[row, unit] + hidden_bias[unit]), i32(0)) >> HIDDEN_SHIFT
                sums[row, unit], differences[row, unit] = a + b, a - b
        multiply_strip(sums, of_sums, even)
        multiply_strip(differences, of_differences, odd)
        for row in range(count):
            for pair in range(BITS // 2):
                out[first + row, 2 * pair] = even[row, pair] + output_bias[2 * pair]
                out[first + row, 2 * pair + 1] = odd[row, pair] + output_bias[2 * pair + 1]
    return out
