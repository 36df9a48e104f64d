"""MobileNetV4-Conv-S up to its last feature map, with 16-bit weights and activations.

Qin et al., "MobileNetV4: Universal Models for the Mobile Ecosystem". Layers are named as in timm.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from attnindex.jit import as_panels, f32, i16, u8
from attnindex.vision.network.convolution import HIGHEST, add, convolve, convolve_depthwise, look_up
from attnindex.vision.network.imagenet import normalised

STRIDE, CHANNELS = 32, 960  # The last map has a cell of this many features for each 32 x 32 pixels.
ONE = 256  # Activations are whole multiples of 1 / ONE, and so end at 128. Photos take them to about 50.
WIDE_ONE = 64  # The same for what bottlenecks pass on and add up, which photos take to about 350.
WEIGHT_SUM = 65_000  # Of an output's absolute weights. Rounding keeps it below 2**16, so no int32 overflows.
EPSILON = 1e-5  # Batch normalisation adds this to the variance.


class Layer(NamedTuple):
    """A convolution with its batch normalisation. A depthwise one has one input for each output."""

    name: str
    size: int
    inputs: int
    outputs: int
    stride: int = 1
    relu: bool = True
    one: int = ONE  # Of its outputs.

    @property
    def depthwise(self) -> bool:
        return self.inputs == 1

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.size, self.size, self.inputs, self.outputs

    @property
    def tensors(self) -> tuple[str, str]:
        """The names of its convolution and of its normalisation in a checkpoint."""
        if not self.name:
            return "conv_stem", "bn1"
        return f"blocks.{self.name}.conv", f"blocks.{self.name}.{'bn1' if self.name[-1].isdigit() else 'bn'}"


class Block(NamedTuple):
    """Layers in a row. A `residual` block adds its input to their output."""

    layers: tuple[Layer, ...]
    residual: bool = False


def _bottleneck(
    name: str, inputs: int, before: int, wide: int, within: int, outputs: int, stride: int = 1
) -> Block:
    """Return a universal inverted bottleneck, with depthwise layers of these sizes `before` and `within`."""
    layers = (
        Layer(f"{name}.dw_start", before, 1, inputs, relu=False),
        Layer(f"{name}.pw_exp", 1, inputs, wide),
        Layer(f"{name}.dw_mid", within, 1, wide, stride),
        Layer(f"{name}.pw_proj", 1, wide, outputs, relu=False, one=WIDE_ONE),
    )
    return Block(tuple(layer for layer in layers if layer.size), residual=stride == 1)


BLOCKS = (
    Block((Layer("", 3, 3, 32, stride=2),)),
    Block((Layer("0.0", 3, 32, 32, stride=2), Layer("0.1", 1, 32, 32))),
    Block((Layer("1.0", 3, 32, 96, stride=2), Layer("1.1", 1, 96, 64))),
    _bottleneck("2.0", 64, 5, 192, 5, 96, stride=2),
    *(_bottleneck(f"2.{number}", 96, 0, 192, 3, 96) for number in range(1, 5)),
    _bottleneck("2.5", 96, 3, 384, 0, 96),
    _bottleneck("3.0", 96, 3, 576, 3, 128, stride=2),
    _bottleneck("3.1", 128, 5, 512, 5, 128),
    _bottleneck("3.2", 128, 0, 512, 5, 128),
    _bottleneck("3.3", 128, 0, 384, 5, 128),
    _bottleneck("3.4", 128, 0, 512, 3, 128),
    _bottleneck("3.5", 128, 0, 512, 3, 128),
    Block((Layer("4.0", 1, 128, CHANNELS),)),
)
LAYERS = tuple(layer for block in BLOCKS for layer in block.layers)

# The packed network: for each layer, the gain and then the bias of each output, and the weights.
PACKED = np.dtype(
    [
        (layer.tensors[0], [("scaling", "<f4", (2, layer.outputs)), ("weights", "<i2", layer.shape)])
        for layer in LAYERS
    ]
)
# What each level of red, green and blue is to the first layer.
_LEVELS = np.rint(normalised(np.arange(256, dtype=u8)[:, None]) * ONE).astype(i16)


def folded(tensor: Callable[[str], np.ndarray], layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """Return a layer's float64 weights, in its `shape`, and biases, with the normalisation folded in."""
    convolution, normalisation = layer.tensors
    gain, bias, mean, variance = (
        tensor(f"{normalisation}.{part}").astype(float)
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    gain = gain / np.sqrt(variance + EPSILON)
    return tensor(f"{convolution}.weight").transpose(2, 3, 1, 0) * gain, bias - mean * gain


def quantise(tensor: Callable[[str], np.ndarray]) -> bytes:
    """Return the packed network, the same on every machine, given each `tensor` of a checkpoint by name."""
    packed = np.zeros((), PACKED)
    for layer, input_one in zip(LAYERS, [ONE, *(layer.one for layer in LAYERS)], strict=False):
        weights, bias = folded(tensor, layer)
        outputs = abs(weights).reshape(-1, layer.outputs).T
        step = np.array([max(math.fsum(each) / WEIGHT_SUM, each.max() / HIGHEST, 1e-30) for each in outputs])
        packed[layer.tensors[0]] = (step * (layer.one / input_one), bias * layer.one), np.rint(weights / step)
    return packed.tobytes()


class MobileNet:
    """The network, ready to run. Threads may share it."""

    def __init__(self, packed: bytes) -> None:
        self._parameters = {}
        for layer, (scaling, weights) in zip(LAYERS, np.frombuffer(packed, PACKED)[0].item(), strict=True):
            laid_out = weights[:, :, 0].astype(i16) if layer.depthwise else as_panels(weights)
            self._parameters[layer] = laid_out, scaling.astype(f32)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Return the last feature map of RGB pixels, as int16 multiples of 1 / `ONE`."""
        values = look_up(pixels, _LEVELS)
        for block in BLOCKS:
            entering = values
            for layer in block.layers:
                weights, scaling = self._parameters[layer]
                if layer.depthwise:
                    values = convolve_depthwise(values, weights, scaling, layer.stride, layer.relu)
                else:
                    values = convolve(values, weights, scaling, layer.size, layer.stride, layer.relu)
            if block.residual:
                values = add(values, entering)
        return values
