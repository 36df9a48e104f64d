"""The features that the neural preset needs from a network, and an application's function as that network.

An index records a network as `NAME@FINGERPRINT`. The name says where to find it again. The fingerprint
identifies it, wherever it is.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from attnindex.errors import PresetError
from attnindex.vision.fingerprints import FINGERPRINT_BITS

FUNCTION_PREFIX = "function "  # The recorded name of an application's function starts with this.


class Features(NamedTuple):
    """A network's output for one picture: an (h, w, d) grid of patch features, and d global features."""

    grid: np.ndarray
    summary: np.ndarray


@dataclass(frozen=True)
class UserFunction:
    """An application's function from an RGB array to a grid, or to a grid and a summary.

    `function` is None if the index was opened without it. Only describing then fails.
    """

    name: str
    fingerprint: str
    function: Callable[[np.ndarray], Any] | None = None

    @classmethod
    def of(cls, function: Callable[[np.ndarray], Any]) -> Self:
        """Fingerprint `function` by its output on a test card, since its name does not identify it."""
        name = FUNCTION_PREFIX + getattr(function, "__qualname__", type(function).__qualname__)
        return cls(name, _fingerprint(_checked(function(_test_card()), name)), function)

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[Features]:
        if self.function is None:
            raise PresetError(
                f"the index was made with an application's {self.name}, which a file cannot hold; "
                "pass it again, as in Index.open(path, model=function)"
            )
        # The function gets a copy, because preprocessing often works in place.
        return [_checked(self.function(pixels.copy()), self.name) for pixels in pictures]


def _checked(output: Any, name: str) -> Features:
    """Validate what an application's function returned, and copy it."""
    paired = isinstance(output, tuple) and len(output) == 2
    expected = f"the {name} must return an (h, w, d) grid of numbers, or a tuple of that and d numbers"
    try:
        grid = np.asarray(output[0] if paired else output, np.float32)
        summary = np.asarray(output[1], np.float32) if paired else None
    except (TypeError, ValueError) as error:
        raise PresetError(f"{expected}: {error}") from error
    if grid.ndim != 3 or not grid.size:
        raise PresetError(f"{expected}, but the grid's shape is {grid.shape}")
    if summary is not None and summary.shape != grid.shape[2:]:
        raise PresetError(f"{expected}, but their shapes are {grid.shape} and {summary.shape}")
    if not (np.isfinite(grid).all() and (summary is None or np.isfinite(summary).all())):
        raise PresetError(f"the {name} returned NaN or infinity")
    # Runtimes may hand out a buffer that their next call overwrites.
    return Features(grid.copy(), grid.mean(axis=(0, 1)) if summary is None else summary.copy())


def _noise(seed: str, *shape: int) -> np.ndarray:
    """Return random bytes that, unlike NumPy's, are the same in every version."""
    data = hashlib.shake_128(seed.encode()).digest(int(np.prod(shape)))
    return np.frombuffer(data, np.uint8).reshape(shape)


def _test_card() -> np.ndarray:
    """Return coloured blocks of three sizes, laid over each other."""
    layers = [
        (_noise("card", 240 // side, 320 // side, 3) // share).repeat(side, axis=0).repeat(side, axis=1)
        for side, share in ((80, 2), (16, 4), (4, 4))
    ]
    return layers[0] + layers[1] + layers[2]


def _fingerprint(features: Features) -> str:
    """Return a SimHash of the features. Rounding on another machine flips almost none of its bits."""
    mean = features.grid.mean(axis=(0, 1))
    # The three parts get equal weight, so that a large constant offset cannot hide a difference.
    parts = [part.ravel() for part in (features.grid - mean, mean, features.summary)]
    vector = np.concatenate([part / max(float(np.linalg.norm(part)), 1e-30) for part in parts])
    signs = [
        (_noise(f"{features.grid.shape} {bit}", len(vector)) - np.float32(127.5)) @ vector > 0
        for bit in range(FINGERPRINT_BITS)
    ]
    return np.packbits(signs).tobytes().hex()
