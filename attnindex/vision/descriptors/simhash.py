"""The binary code that a query scans: the SimHash of each region's descriptor.

Its bits are the signs of a fixed, orthogonal random projection. The Hamming distance between two codes
estimates the angle between their vectors (Charikar, "Similarity Estimation Techniques from Rounding
Algorithms"). Nothing here is learnt from the collection, so a code never has to be recomputed.
"""

import hashlib
from dataclasses import dataclass
from functools import cache

import numpy as np

from attnindex.vision.description import FIRST_OBJECT, SCENE, UINT16_SCALE
from attnindex.vision.vectors import l2_normalise

WORDS_PER_REGION = 3  # Each word holds 64 bits. With three, a row of the scan and its id take 256 bytes.
MAX_CODED_REGIONS = FIRST_OBJECT + 8  # A code holds the scene, the attended region and up to 8 objects.
CODE_WORDS = MAX_CODED_REGIONS * WORDS_PER_REGION + 1  # The last word holds the objects' attention.
# In format 1, rounding may have given either sign to a projection below this share of the vector's length.
SIGN_TOLERANCE = 1e-4

# Vectors and the rotation are rounded to multiples of these steps. Their product is then exact in float64, in
# whatever order a BLAS adds, so every machine gets the same signs. A kernel would do that too, but `check`
# must not load the compiler.
VECTOR_STEP = 2.0**-14
ROTATION_STEP = 2.0**-22


def pack_nibbles(numbers: np.ndarray) -> np.ndarray:
    """Pack rows of 4-bit values into half as many bytes. The first half of a row takes the low nibbles."""
    low, high = np.split(numbers, 2, axis=-1)
    return low | high << 4


def unpack_nibbles(descriptors: np.ndarray) -> np.ndarray:
    return np.concatenate([descriptors & 15, descriptors >> 4], axis=-1)


@dataclass(frozen=True, eq=False)
class GreyWeighting:
    """How to recognise a greyscale photo, and leave colour out when it is compared.

    Attributes
    ----------
    hues
        The chromatic bins of a descriptor. A photo is grey if those of its scene are all 0.
    weights
        A factor for each element of the descriptor, which removes the colour.
    """

    hues: slice
    weights: np.ndarray

    def is_grey(self, scenes: np.ndarray) -> np.ndarray:
        return np.logical_not(scenes[..., self.hues].any(axis=-1))


@dataclass(frozen=True, eq=False)
class SimHash:
    """How a preset's descriptors are centred, weighted and hashed into a binary code.

    Attributes
    ----------
    typical
        A descriptor near the mean of most collections. Centring on it makes the bits most informative.
    weights, scene_weights
        The factor on each element of a descriptor, for objects and for whole scenes.
    greys
        If given, the colour of a greyscale photo is left out.
    revision
        Raised whenever an image would get descriptors or a code that older ones cannot be compared with.
    packed
        Whether each byte of a descriptor holds two 4-bit elements.
    """

    typical: np.ndarray
    weights: np.ndarray
    scene_weights: np.ndarray
    greys: GreyWeighting | None = None
    revision: int = 1
    packed: bool = False

    @property
    def descriptor_bytes(self) -> int:
        return len(self.typical) // (2 if self.packed else 1)

    def numbers(self, descriptors: np.ndarray) -> np.ndarray:
        """Return the elements of stored descriptors as uint8, unpacking them if they are `packed`."""
        return unpack_nibbles(descriptors) if self.packed else descriptors

    def rotate(
        self, descriptors: np.ndarray, *, scene: bool = True, centre: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the random projections of an image's descriptors. With `scene`, the first is the scene's.

        Stored codes are centred on `typical`. A query may instead pass the `centre` that scoring uses.
        """
        numbers = self.numbers(descriptors)
        centred = numbers - (self.typical if centre is None else centre)
        vectors = centred * self.weights
        if scene:
            vectors[SCENE] = centred[SCENE] * self.scene_weights
        if self.greys and self.greys.is_grey(numbers[SCENE]):
            vectors *= self.greys.weights
        fixed_point = np.rint(vectors / VECTOR_STEP)
        return (fixed_point @ rotation(numbers.shape[1], 64 * WORDS_PER_REGION)).astype(
            np.float32
        ) * VECTOR_STEP

    def encode(self, regions: np.ndarray) -> np.ndarray:
        """Return the code of an image's region rows, as uint8."""
        regions = regions[:MAX_CODED_REGIONS]
        code = np.zeros(CODE_WORDS * 8, np.uint8)
        signs = np.packbits(self.rotate(regions["descriptor"]) > 0)
        code[: len(signs)] = signs
        attention = regions["attention"][FIRST_OBJECT:]
        code[-8:][: len(attention)] = np.ceil(np.sqrt(attention / UINT16_SCALE) * 255)
        return code

    def is_code_of(self, code: np.ndarray, regions: np.ndarray) -> bool:
        """Return whether `code` is what `encode` gives, apart from bits that rounding error could flip."""
        differing = np.unpackbits(code ^ self.encode(regions))
        if differing.any():
            unsure = (
                abs(l2_normalise(self.rotate(regions["descriptor"][:MAX_CODED_REGIONS]))).ravel()
                < SIGN_TOLERANCE
            )
            differing[np.flatnonzero(unsure)] = 0
        return not differing.any()


@cache
def rotation(width: int, columns: int) -> np.ndarray:
    """Return a random (width, columns) matrix with orthonormal rows or columns, the same on every machine."""
    shape = max(width, columns), min(width, columns)
    noise = np.frombuffer(hashlib.shake_128(b"attnindex").digest(shape[0] * shape[1]), np.int8) + 0.5
    basis, triangle = np.linalg.qr(noise.reshape(shape))
    basis *= np.sign(np.diag(triangle))  # This makes the factorisation unique.
    return (
        np.rint(np.ascontiguousarray(basis if width > columns else basis.T) / ROTATION_STEP) * ROTATION_STEP
    )
