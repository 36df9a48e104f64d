"""MobileNetV4-Conv-S up to its last feature map, quantised to 16-bit weights and activations.

The architecture is from Qin et al., "MobileNetV4: Universal Models for the Mobile Ecosystem". Layers are
named as in timm.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from attnindex.jit import i16, u8
from attnindex.vision.network.convolution import add_saturating, apply_lookup_table
from attnindex.vision.network.imagenet import normalised
from attnindex.vision.network.layers import ACTIVATION_SCALE, Convolution, Layer

OUTPUT_STRIDE = 32  # The last feature map has one cell for each 32 x 32 pixels.
OUTPUT_CHANNELS = 960
RESIDUAL_SCALE = 64  # The outputs of bottlenecks are added up and reach about 350, so they need more range.
BATCH_NORM_EPSILON = 1e-5


def tensor_names(layer: Layer) -> tuple[str, str]:
    """Return the names of a layer's convolution and of its normalisation in a checkpoint."""
    if not layer.name:
        return "conv_stem", "bn1"
    return f"blocks.{layer.name}.conv", f"blocks.{layer.name}.{'bn1' if layer.name[-1].isdigit() else 'bn'}"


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

PACKED_DTYPE = np.dtype([(tensor_names(layer)[0], layer.packed_dtype) for layer in LAYERS])
# This table gives the first layer's input for each value of red, green and blue.
_INPUT_TABLE = np.rint(normalised(np.arange(256, dtype=u8)[:, None]) * ACTIVATION_SCALE).astype(i16)


def fold_batch_norm(tensor: Callable[[str], np.ndarray], layer: Layer) -> tuple[np.ndarray, np.ndarray]:
    """Fold a layer's batch normalisation into its convolution, and return the float64 weights and biases."""
    convolution, normalisation = tensor_names(layer)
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
        packed[tensor_names(layer)[0]] = layer.quantise(*fold_batch_norm(tensor, layer), input_scale)
    return packed.tobytes()


class MobileNet:
    """The network, ready to run. Threads may share it."""

    def __init__(self, packed: bytes) -> None:
        saved = zip(LAYERS, np.frombuffer(packed, PACKED_DTYPE)[0].item(), strict=True)
        self._convolutions = {layer: Convolution(layer, *parameters) for layer, parameters in saved}

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Return the last feature map of RGB pixels, as int16 multiples of 1 / `ACTIVATION_SCALE`."""
        values = apply_lookup_table(pixels, _INPUT_TABLE)
        for block in BLOCKS:
            shortcut = values
            for layer in block.layers:
                values = self._convolutions[layer](values)
            if block.residual:
                values = add_saturating(values, shortcut)
        return values
