"""The default attention map: Itti-Koch says where to look, two border cues how far the object goes.

Refining the map by the colours that it attends gains nothing across sets.
"""

import math
from dataclasses import dataclass

import numpy as np

from attnindex.geometry.frozen.maps import add_resized
from attnindex.geometry.frozen.pictures import halve, resize_picture
from attnindex.jit import Array2, Array3, Out2, bool_, f32, helper, i64, kernel, u8, u64
from attnindex.vision.attention.barrier import barrier_distance
from attnindex.vision.attention.lab import lab_planes
from attnindex.vision.maps import TINY, highest, scale_to_unit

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
    lab
        The planes L, a and b, as uint8.
    weights
        How much each pixel is attended.
    layers
        Maps in which objects stand out as plateaus, each by a different cue.
    """

    lab: np.ndarray
    saliency: np.ndarray
    layers: np.ndarray
    weights: np.ndarray


def objectness(pixels: np.ndarray, saliency: np.ndarray, half: np.ndarray | None = None) -> Objectness:
    """Join the Itti-Koch `saliency` of an RGB picture with the border cues. `half` is `halve(pixels)`."""
    width, height = (max(round(side * GRID_SIDE / max(pixels.shape[:2])), 1) for side in pixels.shape[1::-1])
    small = resize_picture(halve(pixels) if half is None else half, (width, height))
    lab, distance, contrasts = border_cues(small)
    maps = _combine(distance, contrasts, saliency)
    return Objectness(lab, maps[4], maps[1:4], maps[0])


@kernel
def _combine(distance: Array3[u8], contrasts: Array3[f32], saliency: Array2[f32]) -> Array3[f32]:
    """Return five maps, each up to 1: weights; colour barrier, nearest contrast, both cues; saliency."""
    _, height, width = distance.shape
    out, centre = np.zeros((5, height, width), f32), np.empty((2, max(height, width)), f32)
    add_resized(saliency, out[4])
    scale_to_unit(out[4])
    for axis in range(2):
        length = width if axis else height
        for i in range(length):
            offset = i / max(length - 1, 1) - 0.5
            centre[axis, i] = math.exp(-CENTRE_BIAS * offset * offset)
    near, usual = max(highest(contrasts[0]), TINY), max(highest(contrasts[1]), TINY)
    for y in range(height):
        for x in range(width):
            colour = out[1, y, x] = f32(distance[1, y, x]) + f32(distance[2, y, x])
            out[3, y, x] = f32(distance[0, y, x]) + f32(CHROMA_WEIGHT) * colour
        for x in range(width):
            barrier, contrast = out[3, y, x], contrasts[0, y, x] / near + contrasts[1, y, x] / usual
            out[0, y, x] = barrier * barrier * np.sqrt(out[4, y, x]) * contrast * centre[0, y] * centre[1, x]
            out[2, y, x], out[3, y, x] = contrasts[0, y, x], np.sqrt(barrier * contrast)
    for index in range(4):
        scale_to_unit(out[index])
    return out


@kernel
def border_cues(pixels: Array3[u8]) -> tuple[Array3[u8], Array3[u8], Array3[f32]]:
    """Return an RGB picture's Lab planes, their barrier distances to the border, and two contrasts.

    These are the Mahalanobis distance to the nearest of the four border strips, and to a typical one:
    the mean of the scaled distances without the largest, as in Zhang et al.
    """
    height, width, _ = pixels.shape
    lab, distances = lab_planes(pixels), np.empty((4, height, width), f32)
    depth = max(height, width) // STRIP + 1
    down, across, tops = min(depth, height), min(depth, width), np.empty(4, f32)
    for strip in range(4):  # Top, bottom, left, right.
        x0, x1 = (width - across) * (strip == 3), across if strip == 2 else width
        y0, y1 = (height - down) * (strip == 1), down if strip == 0 else height
        _mahalanobis(lab, x0, y0, x1, y1, distances[strip])
        tops[strip] = max(highest(distances[strip]), TINY)
    contrasts, seeds = np.empty((2, height, width), f32), np.empty((height, width), bool_)
    for y in range(height):
        for x in range(width):
            a, b, c, d = distances[0, y, x], distances[1, y, x], distances[2, y, x], distances[3, y, x]
            contrasts[0, y, x] = min(min(a, b), min(c, d))
            a, b, c, d = a / tops[0], b / tops[1], c / tops[2], d / tops[3]
            typical = contrasts[1, y, x] = (a + b + c + d - max(max(a, b), max(c, d))) / f32(3)
            on_border = (y == 0) | (y == height - 1) | (x == 0) | (x == width - 1)
            seeds[y, x] = on_border & (typical < f32(FOREIGN))
    return lab, barrier_distance(lab, seeds), contrasts


@helper
def _mahalanobis(planes: Array3[u8], x0: int, y0: int, x1: int, y1: int, out: Out2[f32]) -> None:
    """Write the distance of every pixel to the Gaussian that fits the colours in a box."""
    _, height, width = planes.shape
    ml = ma = mb = ll = la = lb = aa = ab = bb = i64(0)  # The sums of L, a and b, and of their products.
    share = 1 / ((x1 - x0) * (y1 - y0))
    for y in range(y0, y1):
        for x in range(x0, x1):
            u, v, w = i64(planes[0, y, u64(x)]), i64(planes[1, y, u64(x)]), i64(planes[2, y, u64(x)])
            ml, ma, mb = ml + u, ma + v, mb + w
            ll, la, lb, aa, ab, bb = ll + u * u, la + u * v, lb + u * w, aa + v * v, ab + v * w, bb + w * w
    mean_l, mean_a, mean_b = ml * share, ma * share, mb * share
    # The Cholesky factor of the covariance, which whitens by forward substitution.
    c00 = math.sqrt(ll * share - mean_l * mean_l + NOISE[0])
    c10, c20 = (la * share - mean_l * mean_a) / c00, (lb * share - mean_l * mean_b) / c00
    c11 = math.sqrt(aa * share - mean_a * mean_a + NOISE[1] - c10 * c10)
    c21 = (ab * share - mean_a * mean_b - c20 * c10) / c11
    c22 = math.sqrt(bb * share - mean_b * mean_b + NOISE[2] - c20 * c20 - c21 * c21)
    for y in range(height):
        for x in range(width):
            p = (f32(planes[0, y, x]) - f32(mean_l)) * f32(1 / c00)
            q = (f32(planes[1, y, x]) - f32(mean_a) - f32(c10) * p) * f32(1 / c11)
            r = (f32(planes[2, y, x]) - f32(mean_b) - f32(c20) * p - f32(c21) * q) * f32(1 / c22)
            out[y, x] = np.sqrt(p * p + q * q + r * r)
