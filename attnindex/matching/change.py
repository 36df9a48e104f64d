"""Change detection: a small U-Net that says, for each cell of an overlay, whether the two pictures agree.

A cell is the *same*; *changed*, where the print itself differs, as by another word; or *unrelated*, where
one picture does not show the object, because of a thumb, glare, the background or a failed registration.
The network sees grey pictures alone, since in colour the differences between cameras pass for changes.
`tools/fit.py change` trains its weights.
"""

from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import TypeVar

import numpy as np

from attnindex.geometry.frozen.maps import add_resized
from attnindex.geometry.smoothing import smoothed
from attnindex.jit import Array2, Array3, Out2, Out3, f32, helper, i16, i32, kernel, u64
from attnindex.matching.flow import mean_products
from attnindex.matching.overlay import CELL_SIDE
from attnindex.vision.network.convolution import add_upsampled
from attnindex.vision.network.layers import ACTIVATION_SCALE, Convolution, Layer

# The planes of the result.
SAME = 0
CHANGED = 1
UNRELATED = 2

INPUT_SCALE = 32  # The inputs are in multiples of 1/32 of a standard deviation, and fit a byte.
MIN_DEVIATION = 3.0  # Added to deviations, in grey levels, so that noise on a plain area is not magnified.
GLOBAL_SHARE = 0.04  # This share of the whole picture's variance is added to the local one, likewise.

LAYERS = (
    Layer("stem", size=3, inputs=4, outputs=16, stride=2),
    Layer("quarter", size=3, inputs=16, outputs=32, stride=2),
    Layer("quarter_2", size=3, inputs=32, outputs=32),
    Layer("cells", size=3, inputs=32, outputs=48, stride=2),
    Layer("near", size=3, inputs=48, outputs=48, stride=2),
    Layer("near_2", size=3, inputs=48, outputs=48),
    Layer("far", size=3, inputs=48, outputs=48, stride=2),
    Layer("far_2", size=3, inputs=48, outputs=48),
    Layer("far_3", size=3, inputs=48, outputs=48),
    Layer("near_up", size=3, inputs=48, outputs=48),
    Layer("cells_up", size=3, inputs=48, outputs=32),
    Layer("classes", size=1, inputs=32, outputs=16, relu=False),  # Outputs come in sixteens. Three are used.
)
PACKED_DTYPE = np.dtype([(layer.name, layer.packed_dtype) for layer in LAYERS])

Map = TypeVar("Map")


def forward(inputs: Map, layers: Mapping[str, Callable[[Map], Map]], add: Callable[[Map, Map], Map]) -> Map:
    """Run the U-Net, in our kernels or in the trainer's. `add` sums a map and one of half its size."""
    cells = layers["cells"](layers["quarter_2"](layers["quarter"](layers["stem"](inputs))))
    near = layers["near_2"](layers["near"](cells))
    far = layers["far_3"](layers["far_2"](layers["far"](near)))
    return layers["classes"](layers["cells_up"](add(cells, layers["near_up"](add(near, far)))))


@cache
def _convolutions() -> dict[str, Convolution]:
    with (files(__package__) / "change.npz").open("rb") as file, np.load(file) as saved:
        return {layer.name: Convolution(layer, *saved["layers"][layer.name].item()) for layer in LAYERS}


def detect_change(inputs: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Return the planes `SAME`, `CHANGED` and `UNRELATED`: each cell's probabilities, or zeros if unseen."""
    logits = forward(inputs, _convolutions(), add_upsampled)
    return _softmax(logits, seen)


@kernel
def network_inputs(stored: Array2[f32], query: Array2[f32], seen: Array2[f32]) -> Array3[i16]:
    """Return four channels: each picture after local contrast normalisation, and after a global one."""
    out = np.empty((*stored.shape, 4), i16)
    ours, theirs = _normalised(stored, seen), _normalised(query, seen)
    line, target = np.empty(stored.shape[1], f32), out.ravel()
    for y in range(len(stored)):
        if y % CELL_SIDE == 0:
            for x in range(len(line)):
                line[x] = seen[y // CELL_SIDE, x // CELL_SIDE]
        for x in range(len(line)):
            at = u64(4 * (y * len(line) + x))
            target[at], target[at + u64(1)] = _level(ours[0, y, x]), _level(theirs[0, y, x] * line[x])
            target[at + u64(2)], target[at + u64(3)] = (
                _level(ours[1, y, x]),
                _level(theirs[1, y, x] * line[x]),
            )
    return out


@helper
def _level(value: f32) -> i32:
    return i32(np.rint(min(max(value * f32(INPUT_SCALE), f32(-127)), f32(127))))


@helper
def local_moments(grey: Array2[f32]) -> tuple[Out2[f32], Out2[f32]]:
    """Return the mean of each cell's pixels, and the mean of their squares."""
    return mean_products(grey, np.ones(grey.shape, f32), CELL_SIDE), mean_products(grey, grey, CELL_SIDE)


@helper
def _normalised(grey: Array2[f32], seen: Array2[f32]) -> Out3[f32]:
    """Return a picture in standard deviations about the local mean, and about that of all the seen cells."""
    means, squares = local_moments(grey)
    count, total, energy = 1e-6, 0.0, 0.0
    for y in range(seen.shape[0]):
        for x in range(seen.shape[1]):
            count, total = count + seen[y, x], total + seen[y, x] * means[y, x]
            energy += seen[y, x] * squares[y, x]
    mean, variance = f32(total / count), f32(max(energy / count - (total / count) ** 2, 0.0))
    means, gains = smoothed(means, 1), smoothed(squares, 1)
    for y in range(seen.shape[0]):
        for x in range(seen.shape[1]):
            local = max(gains[y, x] - means[y, x] * means[y, x], f32(0))
            gains[y, x] = f32(1) / np.sqrt(local + f32(GLOBAL_SHARE) * variance + f32(MIN_DEVIATION**2))
    out, gain = np.zeros((2, *grey.shape), f32), f32(1) / np.sqrt(variance + f32(MIN_DEVIATION**2))
    add_resized(means, out[0])
    add_resized(gains, out[1])
    for y in range(grey.shape[0]):
        for x in range(grey.shape[1]):
            out[0, y, x] = (grey[y, x] - out[0, y, x]) * out[1, y, x]
            out[1, y, x] = (grey[y, x] - mean) * gain
    return out


@kernel
def _softmax(logits: Array3[i16], seen: Array2[f32]) -> Array3[f32]:
    out = np.empty((3, *seen.shape), f32)
    for y in range(seen.shape[0]):
        for x in range(seen.shape[1]):
            highest, total = max(logits[y, x, 0], max(logits[y, x, 1], logits[y, x, 2])), f32(0)
            for plane in range(3):
                out[plane, y, x] = np.exp((f32(logits[y, x, plane]) - f32(highest)) / f32(ACTIVATION_SCALE))
                total += out[plane, y, x]
            for plane in range(3):
                out[plane, y, x] *= seen[y, x] / total
    return out
