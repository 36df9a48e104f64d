"""A keypoint's signature: 64 bits that change little between two views of one point.

They are the signs of a small fixed network's outputs. Its 31,000 weights were learnt once, by
`tools/fit.py signatures`, and are part of the file format. Nothing is learnt from a user's collection.
The highest `WORD_BITS` bits are the steadiest, and serve as the point's visual word in the inverted file.
"""

from functools import cache
from importlib.resources import files

import numpy as np

from attnindex.jit import Array1, Array2, helper, i16, i32, kernel, u8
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


def sign(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the descriptors' uint64 signatures, and how far each bit of their words is from flipping.

    The margins are in units of the usual difference between two views, with the highest bit's first.
    """
    net = _network()
    outputs = forward(descriptors, net["hidden"], net["hidden_bias"], net["output"], net["output_bias"])
    signatures = np.packbits(outputs > 0, axis=1).view(">u8").ravel().astype(np.uint64)
    return signatures, abs(outputs[:, :WORD_BITS]) / net["noise"][:WORD_BITS]


@kernel
def forward(
    descriptors: Array2[u8],
    hidden: Array2[i16],
    hidden_bias: Array1[i32],
    output: Array2[i16],
    output_bias: Array1[i32],
) -> Array2[i32]:
    """Run the network in integers, which unlike BLAS gives the same bits on every processor."""
    out = np.empty((len(descriptors), BITS), i32)
    plain, mirrored, units = np.empty(LENGTH, i16), np.empty(LENGTH, i16), np.empty((2, HIDDEN), i16)
    for point in range(len(descriptors)):
        for i in range(LENGTH):
            plain[i], mirrored[i] = descriptors[point, i], descriptors[point, MIRRORED_ORDER[i]]
        for unit in range(HIDDEN):
            a = max(_dot(plain, hidden, unit, LENGTH) + hidden_bias[unit], 0) >> HIDDEN_SHIFT
            b = max(_dot(mirrored, hidden, unit, LENGTH) + hidden_bias[unit], 0) >> HIDDEN_SHIFT
            units[0, unit], units[1, unit] = a + b, a - b
        for bit in range(BITS):
            out[point, bit] = _dot(units[bit % 2], output, bit, HIDDEN) + output_bias[bit]
    return out


@helper
def _dot(values: Array1[i16], weights: Array2[i16], row: int, length: int) -> i32:
    total = i32(0)
    for i in range(length):
        total = i32(total + i32(values[i]) * i32(weights[row, i]))
    return total
