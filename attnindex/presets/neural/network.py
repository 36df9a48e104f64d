"""What the neural preset asks of a network, and an application's own function in that role.

An index records a network as `NAME@FINGERPRINT`. The name says where to find it again; the fingerprint
says which it is, wherever it lies.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from attnindex.errors import PresetError
from attnindex.vision.fingerprints import FINGERPRINT_BITS

FUNCTION = "function "  # Starts the recorded name of an application's function.


class Features(NamedTuple):
    """A picture as a network sees it: an (h, w, d) grid of patches, and d numbers for all of it."""

    grid: np.ndarray
    summary: np.ndarray


class Network(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str: ...

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[Features]:
        """Return the features of each RGB picture."""


@dataclass(frozen=True)
class OwnFunction:
    """An application's function from an RGB array to a grid, or to a grid and a summary."""

    name: str
    fingerprint: str
    function: Callable[[np.ndarray], Any]

    @classmethod
    def of(cls, function: Callable[[np.ndarray], Any]) -> Self:
        """Call `function` on a test card: its name does not say what it computes, but its answer does."""
        name = FUNCTION + getattr(function, "__qualname__", type(function).__qualname__)
        return cls(name, _fingerprint(_checked(function(_test_card()), name)), function)

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[Features]:
        # The function gets a copy, because preprocessing often works in place.
        return [_checked(self.function(pixels.copy()), self.name) for pixels in pictures]


@dataclass(frozen=True)
class AbsentFunction:
    """The function that made an index, when it was opened without it. Only describing fails."""

    name: str
    fingerprint: str

    def __call__(self, pictures: Sequence[np.ndarray]) -> list[Features]:
        raise PresetError(
            f"the index was made with an application's {self.name}, which a file cannot hold; "
            "pass it again, as in Index.open(path, model=function)"
        )


def _checked(answer: Any, name: str) -> Features:
    paired = isinstance(answer, tuple) and len(answer) == 2
    wanted = f"the {name} must return an (h, w, d) grid of numbers, or a tuple of that and d numbers"
    try:
        grid = np.asarray(answer[0] if paired else answer, np.float32)
        summary = np.asarray(answer[1], np.float32) if paired else None
    except (TypeError, ValueError) as error:
        raise PresetError(f"{wanted}: {error}") from error
    if grid.ndim != 3 or not grid.size:
        raise PresetError(f"{wanted}, but the grid's shape is {grid.shape}")
    if summary is not None and summary.shape != grid.shape[2:]:
        raise PresetError(f"{wanted}, but their shapes are {grid.shape} and {summary.shape}")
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
    """Return signs of random projections. Rounding on another machine flips next to none of them."""
    mean = features.grid.mean(axis=(0, 1))
    # The three parts count alike, so that a large constant offset cannot hide a difference.
    parts = [part.ravel() for part in (features.grid - mean, mean, features.summary)]
    vector = np.concatenate([part / max(float(np.linalg.norm(part)), 1e-30) for part in parts])
    signs = [
        (_noise(f"{features.grid.shape} {bit}", len(vector)) - np.float32(127.5)) @ vector > 0
        for bit in range(FINGERPRINT_BITS)
    ]
    return np.packbits(signs).tobytes().hex()
