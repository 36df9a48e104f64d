"""The compact code that a query scans: the signs of each region's descriptor, after a fixed rotation.

The share of signs on which two vectors agree estimates the angle between them (Charikar, "Similarity
Estimation Techniques from Rounding Algorithms"). Nothing here is learnt from the collection, so a
code never has to be made again.
"""

import hashlib
from dataclasses import dataclass
from functools import cache

import numpy as np

from attnindex.vision.description import FIRST_OBJECT, SCENE, UNIT
from attnindex.vision.vectors import unit

WORDS = 3  # Of 64 signs, for each region. A row of the scan, with its id, is then 256 bytes.
SLOTS = FIRST_OBJECT + 8  # Regions in a code; one more word holds the attention of its 8 objects.
CODE_WORDS = SLOTS * WORDS + 1
ROUNDING = 1e-4  # Of a rotated vector's length: a number this near 0 may have either sign in format 1.

# Vectors and the rotation are rounded to multiples of these. Their product is then exact in float64, in
# whatever order a BLAS adds, so every machine gets the same signs. (No kernel: `check` loads no compiler.)
VECTOR_STEP, ROTATION_STEP = 2.0**-14, 2.0**-22


def pack_numbers(numbers: np.ndarray) -> np.ndarray:
    """Return rows of uint8 numbers below 16 in half the bytes. The first half of a row takes the low bits."""
    low, high = np.split(numbers, 2, axis=-1)
    return low | high << 4


def unpack_numbers(descriptors: np.ndarray) -> np.ndarray:
    return np.concatenate([descriptors & 15, descriptors >> 4], axis=-1)


@dataclass(frozen=True, eq=False)
class Greys:
    """A photo is grey if the `hues` bins of its scene are all 0; `weights` then leave its colour out."""

    hues: slice
    weights: np.ndarray

    def is_grey(self, scenes: np.ndarray) -> np.ndarray:
        return np.logical_not(scenes[..., self.hues].any(axis=-1))


@dataclass(frozen=True, eq=False)
class Sketch:
    """How a preset's descriptors become signs.

    Attributes
    ----------
    typical
        A descriptor near the middle of most collections. Signs say most about directions from there.
    weights, scene_weights
        What each number of a descriptor is multiplied by.
    greys
        If given, the colour of a grey photo is left out.
    revision
        Raised whenever an image would get descriptors or a code that older ones cannot be compared with.
    packed
        Whether each byte of a descriptor holds two of its numbers.
    """

    typical: np.ndarray
    weights: np.ndarray
    scene_weights: np.ndarray
    greys: Greys | None = None
    revision: int = 1
    packed: bool = False

    @property
    def descriptor_bytes(self) -> int:
        return len(self.typical) // (2 if self.packed else 1)

    def numbers(self, descriptors: np.ndarray) -> np.ndarray:
        """Return the uint8 numbers of stored descriptors."""
        return unpack_numbers(descriptors) if self.packed else descriptors

    def rotate(
        self, descriptors: np.ndarray, *, scene: bool = True, centre: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the rotated vectors of an image's regions. The first is weighted as a `scene`, or not.

        Codes are taken about `typical`. A query's may be taken about the `centre` that scoring uses.
        """
        numbers = self.numbers(descriptors)
        centred = numbers - (self.typical if centre is None else centre)
        vectors = centred * self.weights
        if scene:
            vectors[SCENE] = centred[SCENE] * self.scene_weights
        if self.greys and self.greys.is_grey(numbers[SCENE]):
            vectors *= self.greys.weights
        steps = np.rint(vectors / VECTOR_STEP)
        return (steps @ rotation(numbers.shape[1], 64 * WORDS)).astype(np.float32) * VECTOR_STEP

    def encode(self, regions: np.ndarray) -> np.ndarray:
        """Return the code of an image's region rows, as uint8."""
        regions = regions[:SLOTS]
        code = np.zeros(CODE_WORDS * 8, np.uint8)
        signs = np.packbits(self.rotate(regions["descriptor"]) > 0)
        code[: len(signs)] = signs
        attention = regions["attention"][FIRST_OBJECT:]
        code[-8:][: len(attention)] = np.ceil(np.sqrt(attention / UNIT) * 255)
        return code

    def is_code_of(self, code: np.ndarray, regions: np.ndarray) -> bool:
        """Tell whether `code` is what `encode` gives, but for signs that rounding decides."""
        differing = np.unpackbits(code ^ self.encode(regions))
        if differing.any():
            unsure = abs(unit(self.rotate(regions["descriptor"][:SLOTS]))).ravel() < ROUNDING
            differing[np.flatnonzero(unsure)] = 0
        return not differing.any()


@cache
def rotation(width: int, columns: int) -> np.ndarray:
    """Return a (width, columns) matrix with orthonormal rows or columns, the same on every machine."""
    shape = max(width, columns), min(width, columns)
    noise = np.frombuffer(hashlib.shake_128(b"attnindex").digest(shape[0] * shape[1]), np.int8) + 0.5
    basis, triangle = np.linalg.qr(noise.reshape(shape))
    basis *= np.sign(np.diag(triangle))  # This makes the factorisation unique.
    return (
        np.rint(np.ascontiguousarray(basis if width > columns else basis.T) / ROTATION_STEP) * ROTATION_STEP
    )
