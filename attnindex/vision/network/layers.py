"""One quantised convolution: its shape, its 16-bit weights, and running it."""

import math
from typing import NamedTuple

import numpy as np

from attnindex.jit import as_panels, f32, i16
from attnindex.vision.network.convolution import MAX_INT16, convolve, convolve_depthwise

ACTIVATION_SCALE = 256  # At this fixed-point scale, activations saturate at 128. Photos reach about 50.
# An output's absolute weights sum to at most this, and after rounding to below 2**16, so no int32 overflows.
MAX_WEIGHT_SUM = 65_000


class Layer(NamedTuple):
    """A convolution. A depthwise one has one input channel for each output."""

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
    def packed_dtype(self) -> list[tuple[str, str, tuple[int, ...]]]:
        """How it is saved: the outputs' gains, then their biases, and then the weights."""
        return [("scaling", "<f4", (2, self.outputs)), ("weights", "<i2", self.shape)]

    def quantise(
        self, weights: np.ndarray, bias: np.ndarray, input_scale: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the packed form of float weights of its `shape`, for inputs of this fixed-point scale."""
        outputs = abs(weights).reshape(-1, self.outputs).T
        step = np.array(
            [max(math.fsum(each) / MAX_WEIGHT_SUM, each.max() / MAX_INT16, 1e-30) for each in outputs]
        )
        return np.array([step * (self.scale / input_scale), bias * self.scale]), np.rint(weights / step)


class Convolution:
    """A layer with its packed weights, ready to run. Threads may share it."""

    def __init__(self, layer: Layer, scaling: np.ndarray, weights: np.ndarray) -> None:
        self._layer, self._scaling = layer, scaling.astype(f32)
        self._weights = weights[:, :, 0].astype(i16) if layer.depthwise else as_panels(weights)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        layer = self._layer
        if layer.depthwise:
            return convolve_depthwise(values, self._weights, self._scaling, layer.stride, layer.relu)
        return convolve(values, self._weights, self._scaling, layer.size, layer.stride, layer.relu)
