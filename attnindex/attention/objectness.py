"""The default attention map: Itti-Koch says where to look, two border cues how far the object goes."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from attnindex.attention.barrier import barrier_distance
from attnindex.attention.feature_maps import halve
from attnindex.jit import kernel

GRID_SIDE = 128  # Regions are found at this size; 160 found no more of them.
CHROMA_WEIGHT = 4.0  # Shadows and highlights change lightness far more than they change colour.
STRIP = 12  # The border strips that stand for the background are 1/12 of the longer side deep.
NOISE = (60.0, 10.0, 10.0)  # Variance added to a strip's L, a and b, so that a flat one tolerates noise.
CENTRE_BIAS = 3.0  # Photographers centre their subject: a corner keeps exp(-3/2) of the weight.
FOREIGN = 0.5  # A border pixel this unlike the rest of the border is an object cut by the frame.


@dataclass(frozen=True)
class Objectness:
    """Maps on one grid, all but `lab` float32 in 0..1.

    Attributes
    ----------
    weights
        How much each pixel is attended.
    layers
        Maps in which objects stand out as plateaus, each by a different cue.
    """

    lab: np.ndarray
    saliency: np.ndarray
    layers: tuple[np.ndarray, ...]
    weights: np.ndarray


def objectness(pixels: np.ndarray, saliency: np.ndarray) -> Objectness:
    """Join the Itti-Koch `saliency` of an RGB picture at working size with the border cues."""
    width, height = (max(round(side * GRID_SIDE / max(pixels.shape[:2])), 1) for side in pixels.shape[1::-1])
    lab = cv2.cvtColor(cv2.resize(halve(pixels), (width, height)), cv2.COLOR_RGB2Lab)
    nearest, typical = border_contrast(lab, max(height, width) // STRIP + 1)
    seeds = typical < FOREIGN
    seeds[1:-1, 1:-1] = False
    light, a, b = cv2.split(barrier_distance(lab, seeds))
    colour = np.add(a, b, dtype=np.float32)
    barrier = to_unit(light + CHROMA_WEIGHT * colour)
    saliency = to_unit(cv2.resize(saliency, (width, height)))
    nearest = to_unit(nearest)
    contrast = nearest + to_unit(typical)
    weights = barrier * barrier * np.sqrt(saliency) * contrast * _centre_bias(height, width)
    layers = to_unit(colour), nearest, to_unit(np.sqrt(barrier * contrast))
    return Objectness(lab, saliency, layers, to_unit(weights))


@lru_cache(maxsize=16)
def _centre_bias(height: int, width: int) -> np.ndarray:
    y, x = (np.linspace(-0.5, 0.5, length, dtype=np.float32) for length in (height, width))
    return np.exp(-CENTRE_BIAS * (y[:, None] ** 2 + x**2))


def to_unit(values: np.ndarray) -> np.ndarray:
    """Scale a non-negative map so that its maximum is 1, unless it is all zero."""
    return values * np.float32(1 / max(float(values.max()), 1e-30))


def border_contrast(lab: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's Mahalanobis distance to the nearest border strip, and to a typical one.

    The typical one is the mean of the four scaled distances without the largest, as in Zhang et al.
    """
    planes = np.ascontiguousarray(lab.transpose(2, 0, 1), dtype=np.float32)
    height, width, _ = lab.shape
    down, across = min(depth, height), min(depth, width)
    strips = (
        (0, 0, width, down),
        (0, height - down, width, height),
        (0, 0, across, height),
        (width - across, 0, width, height),
    )
    distances = np.stack([_mahalanobis(planes, *strip) for strip in strips])
    nearest = distances.min(axis=0)
    distances /= np.maximum(distances.max(axis=(1, 2), keepdims=True), 1e-6)
    return nearest, (distances.sum(axis=0) - distances.max(axis=0)) / 3


@kernel
def _mahalanobis(planes: np.ndarray, x0: int, y0: int, x1: int, y1: int) -> np.ndarray:
    """Return the distance of every pixel to the Gaussian that fits the colours in a box."""
    _, height, width = planes.shape
    ml = ma = mb = ll = la = lb = aa = ab = bb = 0.0
    share = 1 / ((x1 - x0) * (y1 - y0))
    for y in range(y0, y1):
        for x in range(x0, x1):
            u, v, w = planes[0, y, x], planes[1, y, x], planes[2, y, x]
            ml, ma, mb = ml + u, ma + v, mb + w
            ll, la, lb, aa, ab, bb = ll + u * u, la + u * v, lb + u * w, aa + v * v, ab + v * w, bb + w * w
    ml, ma, mb = ml * share, ma * share, mb * share
    # The Cholesky factor of the covariance, which whitens by forward substitution.
    c00 = np.sqrt(ll * share - ml * ml + NOISE[0])
    c10, c20 = (la * share - ml * ma) / c00, (lb * share - ml * mb) / c00
    c11 = np.sqrt(aa * share - ma * ma + NOISE[1] - c10 * c10)
    c21 = (ab * share - ma * mb - c20 * c10) / c11
    c22 = np.sqrt(bb * share - mb * mb + NOISE[2] - c20 * c20 - c21 * c21)
    single = np.float32
    out = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            u = (planes[0, y, x] - single(ml)) * single(1 / c00)
            v = (planes[1, y, x] - single(ma) - single(c10) * u) * single(1 / c11)
            w = (planes[2, y, x] - single(mb) - single(c20) * u - single(c21) * v) * single(1 / c22)
            out[y, x] = np.sqrt(u * u + v * v + w * w)
    return out
