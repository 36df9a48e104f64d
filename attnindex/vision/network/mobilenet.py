"""MobileNetV4-Conv-S up to its last feature map, quantised to 16-bit weights and activations.

The architecture is from Qin et al., "MobileNetV4: Universal Models for the Mobile Ecosystem". Layers are
named as in timm.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from attnindex.jit import as_panels, f32, i16, u8
from attnindex.vision.network.convolution import (
    MAX_INT16,
    add_saturating,
    apply_lookup_table,
    convolve,
    convolve_depthwise,
)
from attnindex.vision.network.imagenet import normalised

OUTPUT_STRIDE = 32  # The last feature map has one cell for each 32 x 32 pixels.
OUTPUT_CHANNELS = 960
ACTIVATION_SCALE = 256  # At this fixed-point scale, activations saturate at 128. Photos reach about 50.
RESIDUAL_SCALE = 64  # The outputs of bottlenecks are added up and reach about 350, so they need more range.
# An output's absolute weights sum to at most this. After rounding the sum is still below 2**16, so no int32
# overflows.
MAX_WEIGHT_SUM = 65_000
BATCH_NORM_EPSILON = 1e-5


class Layer(NamedTuple):
    """A convolution with its batch normalisation. A depthwise one has one input channel for each output."""

    name: str
    size: int
    inputs: int
    outputs: int
    stride: int = 1
    relu: bool = True
    scale: int = ACTIVATION_SCALE  # The fixed-point scale of its outputs.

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
    """A sequence of layers. A `residual` block adds its input to their output."""

    layers: tuple[Layer, ...]
    residual: bool = False


def _bottleneck(
    name: str, *, channels: tuple[int, int, int], start_size: int = 0, middle_size: int = 0, stride: int = 1
) -> Block:
    """Return a universal inverted bottleneck with these input, expanded and output `channels`.

    Its two depthwise convolutions have these kernel sizes. One of size 0 is left out.
    """
    inputs, expanded, outputs = channels
    layers = (
        Layer(f"{name}.dw_start", start_size, inputs=1, outputs=inputs, relu=False),
        Layer(f"{name}.pw_exp", 1, inputs=inputs, outputs=expanded),
        Layer(f"{name}.dw_mid", middle_size, inputs=1, outputs=expanded, stride=stride),
        Layer(f"{name}.pw_proj", 1, inputs=expanded, outputs=outputs, relu=False, scale=RESIDUAL_SCALE),
    )
    return Block(tuple(layer for layer in layers if layer.size), residual=stride == 1)


BLOCKS = (
    Block((Layer("", size=3, inputs=3, outputs=32, stride=2),)),
    Block((Layer("0.0", size=3, inputs=32, outputs=32, stride=2), Layer("0.1", 1, inputs=32, outputs=32))),
    Block((Layer("1.0", size=3, inputs=32, outputs=96, stride=2), Layer("1.1", 1, inputs=96, outputs=64))),
    _bottleneck("2.0", channels=(64, 192, 96), start_size=5, middle_size=5, stride=2),
    *(_bottleneck(f"2.{number}", channels=(96, 192, 96), middle_size=3) for number in range(1, 5)),
    _bottleneck("2.5", channels=(96, 384, 96), start_size=3),
    _bottleneck("3.0", channels=(96, 576, 128), start_size=3, middle_size=3, stride=2),
    _bottleneck("3.1", channels=(128, 512, 128), start_size=5, middle_size=5),
    _bottleneck("3.2", channels=(128, 512, 128), middle_size=5),
    _bottleneck("3.3", channels=(128, 384, 128), middle_size=5),
    _bottleneck("3.4", channels=(128, 512, 128), middle_size=3),
    _bottleneck("3.5", channels=(128, 512, 128), middle_size=3),
    Block((Layer("4.0", size=1, inputs=128, outputs=OUTPUT_CHANNELS),)),
)
LAYERS = tuple(layer for block in BLOCKS for layer in block.layers)

# For each layer, the packed network holds the outputs' gains, then their biases, and then the weights.
PACKED_DTYPE = np.dtype(
    [
        (layer.tensors[0], [("scaling", "<f4", (2, layer.outputs)), ("weights", "<i2", layer.shape)])
        for layer in LAYERS
    ]
)
# This table gives the first layer's input for each value of red, green and blue.
_INPUT_TABLE = np.rint(normalised(np.arange(256, dtype=u8)[:, None]) * ACTIVATION_SCALE).astype(i16)


def fold_batch_norm(tensor: Callable[[str], np.ndarray], layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """Fold a layer's batch normalisation into its convolution, and return the float64 weights and biases."""
    convolution, normalisation = layer.tensors
    gain, bias, mean, variance = (
        tensor(f"{normalisation}.{part}").astype(float)
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    gain = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
    return tensor(f"{convolution}.weight").transpose(2, 3, 1, 0) * gain, bias - mean * gain


def quantise(tensor: Callable[[str], np.ndarray]) -> bytes:
    """Return the packed network, the same on every machine. `tensor` reads a checkpoint's tensors."""
    packed = np.zeros((), PACKED_DTYPE)
    for layer, input_scale in zip(
        LAYERS, [ACTIVATION_SCALE, *(layer.scale for layer in LAYERS)], strict=False
    ):
        weights, bias = fold_batch_norm(tensor, layer)
        outputs = abs(weights).reshape(-1, layer.outputs).T
        step = np.array(
            [max(math.fsum(each) / MAX_WEIGHT_SUM, each.max() / MAX_INT16, 1e-30) for each in outputs]
        )
        packed[layer.tensors[0]] = (
            (step * (layer.scale / input_scale), bias * layer.scale),
            np.rint(weights / step),
        )
    return packed.tobytes()


class MobileNet:
    """The network, ready to run. Threads may share it."""

    def __init__(self, packed: bytes) -> None:
        self._parameters = {}
        for layer, (scaling, weights) in zip(
            LAYERS, np.frombuffer(packed, PACKED_DTYPE)[0].item(), strict=True
        ):
            laid_out = weights[:, :, 0].astype(i16) if layer.depthwise else as_panels(weights)
            self._parameters[layer] = laid_out, scaling.astype(f32)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Return the last feature map of RGB pixels, as int16 multiples of 1 / `ACTIVATION_SCALE`."""
        values = apply_lookup_table(pixels, _INPUT_TABLE)
        for block in BLOCKS:
            shortcut = values
            for layer in block.layers:
                weights, scaling = self._parameters[layer]
                if layer.depthwise:
                    values = convolve_depthwise(values, weights, scaling, layer.stride, layer.relu)
                else:
                    values = convolve(values, weights, scaling, layer.size, layer.stride, layer.relu)
            if block.residual:
                values = add_saturating(values, shortcut)
        return values
