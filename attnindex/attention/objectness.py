"""The default attention map: Itti-Koch says where to look, two border cues how far the object goes.

Refining the map by the colours that it attends gains nothing across sets.
"""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from attnindex.attention.barrier import barrier_distance
from attnindex.attention.feature_maps import halve
from attnindex.jit import kernel

GRID_SIDE = 128  # Regions are found at this size; 160 finds no more of them.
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
    saliency = to_unit(cv2.resize(saliency, (width, height)))
    maps = _combine(barrier_distance(lab, seeds), nearest, typical, saliency, _centre_bias(height, width))
    return Objectness(lab, saliency, tuple(maps[1:]), maps[0])


@lru_cache(maxsize=16)
def _centre_bias(height: int, width: int) -> np.ndarray:
    y, x = (np.linspace(-0.5, 0.5, length, dtype=np.float32) for length in (height, width))
    return np.exp(-CENTRE_BIAS * (y[:, None] ** 2 + x**2))


def to_unit(values: np.ndarray) -> np.ndarray:
    """Scale a non-negative map so that its maximum is 1, unless it is all zero."""
    return values * np.float32(1 / max(float(values.max()), 1e-30))


@kernel
def _highest(values: np.ndarray) -> np.float32:
    """Return the maximum of a map, but never 0, so that it can be divided by."""
    top = np.float32(1e-30)
    for value in values.ravel():
        top = value if value > top else top
    return top


@kernel
def _combine(
    distance: np.ndarray, nearest: np.ndarray, typical: np.ndarray, saliency: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """Return the weights, then the layers of colour barrier, nearest contrast and both cues, each up to 1."""
    height, width = saliency.shape
    out = np.empty((4, height, width), np.float32)
    near, usual = _highest(nearest), _highest(typical)
    for y in range(height):
        for x in range(width):
            colour = np.float32(distance[y, x, 1]) + np.float32(distance[y, x, 2])
            out[1, y, x], out[3, y, x] = (
                colour,
                np.float32(distance[y, x, 0]) + np.float32(CHROMA_WEIGHT) * colour,
            )
        for x in range(width):
            barrier, contrast = out[3, y, x], nearest[y, x] / near + typical[y, x] / usual
            out[0, y, x] = barrier * barrier * np.sqrt(saliency[y, x]) * contrast * centre[y, x]
            out[2, y, x], out[3, y, x] = nearest[y, x], np.sqrt(barrier * contrast)
    for index in range(4):
        top = _highest(out[index])
        for y in range(height):
            for x in range(width):
                out[index, y, x] /= top
    return out


@kernel
def border_contrast(lab: np.ndarray, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's Mahalanobis distance to the nearest border strip, and to a typical one.

    The typical one is the mean of the four scaled distances without the largest, as in Zhang et al.
    """
    height, width, _ = lab.shape
    planes, distances = np.empty((3, height, width), np.float32), np.empty((4, height, width), np.float32)
    for y in range(height):
        for x in range(width):
            planes[0, y, x], planes[1, y, x], planes[2, y, x] = lab[y, x, 0], lab[y, x, 1], lab[y, x, 2]
    down, across = min(depth, height), min(depth, width)
    for strip in range(4):  # Top, bottom, left, right.
        x0, x1 = (width - across) * (strip == 3), across if strip == 2 else width
        y0, y1 = (height - down) * (strip == 1), down if strip == 0 else height
        _mahalanobis(planes, x0, y0, x1, y1, distances[strip])
    tops = _highest(distances[0]), _highest(distances[1]), _highest(distances[2]), _highest(distances[3])
    nearest, typical = np.empty((height, width), np.float32), np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            a, b, c, d = distances[0, y, x], distances[1, y, x], distances[2, y, x], distances[3, y, x]
            nearest[y, x] = min(min(a, b), min(c, d))
            a, b, c, d = a / tops[0], b / tops[1], c / tops[2], d / tops[3]
            typical[y, x] = (a + b + c + d - max(max(a, b), max(c, d))) / np.float32(3)
    return nearest, typical


@kernel
def _mahalanobis(planes: np.ndarray, x0: int, y0: int, x1: int, y1: int, out: np.ndarray) -> None:
    """Write the distance of every pixel to the Gaussian that fits the colours in a box."""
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
    for y in range(height):
        for x in range(width):
            u = (planes[0, y, x] - single(ml)) * single(1 / c00)
            v = (planes[1, y, x] - single(ma) - single(c10) * u) * single(1 / c11)
            w = (planes[2, y, x] - single(mb) - single(c20) * u - single(c21) * v) * single(1 / c22)
            out[y, x] = np.sqrt(u * u + v * v + w * w)
