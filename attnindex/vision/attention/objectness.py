"""The default attention map. Itti-Koch saliency locates an object, and two border cues give its extent.

Both cues assume that the picture's border is mostly background. One is the minimum barrier distance to the
border, and the other is the colour contrast with it. Refining the map by the colours that it attends gains
nothing across data sets.
"""

import math
from dataclasses import dataclass

import numpy as np

from attnindex.geometry.frozen.maps import add_resized
from attnindex.geometry.frozen.pictures import halve, resize_picture
from attnindex.jit import Array2, Array3, Out2, bool_, f32, helper, i64, kernel, u8, u64
from attnindex.vision.attention.barrier import barrier_distance
from attnindex.vision.attention.lab import lab_planes
from attnindex.vision.maps import MIN_DIVISOR, map_maximum, normalise_max_in_place

OBJECTNESS_SIDE = 128  # The longer side of the maps in which regions are found. A side of 160 finds no more.
CHROMA_WEIGHT = 4.0  # Colour outweighs lightness, which shadows and highlights change far more.
BORDER_STRIP_DIVISOR = 12  # The border strips that model the background are 1/12 of the longer side deep.
NOISE_VARIANCE = (60.0, 10.0, 10.0)  # This is added to a strip's L, a and b, so a flat one tolerates noise.
CENTRE_BIAS = 3.0  # Photographers centre their subject, so a corner keeps only exp(-3/2) of its weight.
# A border pixel with more contrast to the rest of the border belongs to an object that the frame cuts off. It
# is not a seed of the barrier distance.
MAX_SEED_CONTRAST = 0.5


@dataclass(frozen=True)
class Objectness:
    """Maps of one size. All but `lab` are float32 in 0..1.

    Attributes
    ----------
    lab
        The planes L, a and b, as uint8.
    saliency
        The Itti-Koch saliency.
    layers
        Three maps in which objects stand out as plateaus: the colour barrier distance, the contrast with the
        most similar border strip, and the geometric mean of both cues.
    weights
        The final attention map.
    """

    lab: np.ndarray
    saliency: np.ndarray
    layers: np.ndarray
    weights: np.ndarray


def objectness(pixels: np.ndarray, saliency: np.ndarray, half: np.ndarray | None = None) -> Objectness:
    """Combine an RGB picture's Itti-Koch `saliency` with the border cues. `half` is `halve(pixels)`."""
    width, height = (
        max(round(side * OBJECTNESS_SIDE / max(pixels.shape[:2])), 1) for side in pixels.shape[1::-1]
    )
    small = resize_picture(halve(pixels) if half is None else half, (width, height))
    lab, distance, contrasts = border_cues(small)
    maps = _combine(distance, contrasts, saliency)
    return Objectness(lab=lab, saliency=maps[4], layers=maps[1:4], weights=maps[0])


@kernel
def _combine(distance: Array3[u8], contrasts: Array3[f32], saliency: Array2[f32]) -> Array3[f32]:
    """Return the `weights`, the three `layers` and the `saliency` of `Objectness`, as one stack."""
    _, height, width = distance.shape
    out, centre_prior = np.zeros((5, height, width), f32), np.empty((2, max(height, width)), f32)
    add_resized(saliency, out[4])
    normalise_max_in_place(out[4])
    for axis in range(2):
        length = width if axis else height
        for i in range(length):
            offset = i / max(length - 1, 1) - 0.5
            centre_prior[axis, i] = math.exp(-CENTRE_BIAS * offset * offset)
    max_nearest = max(map_maximum(contrasts[0]), MIN_DIVISOR)
    max_typical = max(map_maximum(contrasts[1]), MIN_DIVISOR)
    for y in range(height):
        for x in range(width):
            colour = out[1, y, x] = f32(distance[1, y, x]) + f32(distance[2, y, x])
            out[3, y, x] = f32(distance[0, y, x]) + f32(CHROMA_WEIGHT) * colour
        for x in range(width):
            barrier = out[3, y, x]
            contrast = contrasts[0, y, x] / max_nearest + contrasts[1, y, x] / max_typical
            out[0, y, x] = (
                barrier * barrier * np.sqrt(out[4, y, x]) * contrast * centre_prior[0, y] * centre_prior[1, x]
            )
            out[2, y, x], out[3, y, x] = contrasts[0, y, x], np.sqrt(barrier * contrast)
    for index in range(4):
        normalise_max_in_place(out[index])
    return out


@kernel
def border_cues(pixels: Array3[u8]) -> tuple[Array3[u8], Array3[u8], Array3[f32]]:
    """Return an RGB picture's Lab planes, their barrier distances to the border, and two contrast maps.

    The first contrast is the Mahalanobis distance to the most similar of the four border strips. The second
    is that to a typical strip: the mean of the normalised distances without the largest, as in Zhang et al.
    """
    height, width, _ = pixels.shape
    lab, distances = lab_planes(pixels), np.empty((4, height, width), f32)
    depth = max(height, width) // BORDER_STRIP_DIVISOR + 1
    strip_height, strip_width, maxima = min(depth, height), min(depth, width), np.empty(4, f32)
    for strip in range(4):  # The strips are the top, bottom, left and right.
        x0, x1 = (width - strip_width) * (strip == 3), strip_width if strip == 2 else width
        y0, y1 = (height - strip_height) * (strip == 1), strip_height if strip == 0 else height
        _mahalanobis(lab, x0, y0, x1, y1, distances[strip])
        maxima[strip] = max(map_maximum(distances[strip]), MIN_DIVISOR)
    contrasts, seeds = np.empty((2, height, width), f32), np.empty((height, width), bool_)
    for y in range(height):
        for x in range(width):
            a, b, c, d = distances[0, y, x], distances[1, y, x], distances[2, y, x], distances[3, y, x]
            contrasts[0, y, x] = min(min(a, b), min(c, d))
            a, b, c, d = a / maxima[0], b / maxima[1], c / maxima[2], d / maxima[3]
            typical = contrasts[1, y, x] = (a + b + c + d - max(max(a, b), max(c, d))) / f32(3)
            on_border = (y == 0) | (y == height - 1) | (x == 0) | (x == width - 1)
            seeds[y, x] = on_border & (typical < f32(MAX_SEED_CONTRAST))
    return lab, barrier_distance(lab, seeds), contrasts


@helper
def _mahalanobis(planes: Array3[u8], x0: int, y0: int, x1: int, y1: int, out: Out2[f32]) -> None:
    """Fit a Gaussian to the colours in a box, and write every pixel's Mahalanobis distance to it."""
    _, height, width = planes.shape
    ml = ma = mb = ll = la = lb = aa = ab = bb = i64(0)  # These sum L, a and b, and their products.
    per_pixel = 1 / ((x1 - x0) * (y1 - y0))
    for y in range(y0, y1):
        for x in range(x0, x1):
            u, v, w = i64(planes[0, y, u64(x)]), i64(planes[1, y, u64(x)]), i64(planes[2, y, u64(x)])
            ml, ma, mb = ml + u, ma + v, mb + w
            ll, la, lb, aa, ab, bb = ll + u * u, la + u * v, lb + u * w, aa + v * v, ab + v * w, bb + w * w
    mean_l, mean_a, mean_b = ml * per_pixel, ma * per_pixel, mb * per_pixel
    # This is the Cholesky factor of the covariance. Forward substitution with it whitens a colour.
    c00 = math.sqrt(ll * per_pixel - mean_l * mean_l + NOISE_VARIANCE[0])
    c10, c20 = (la * per_pixel - mean_l * mean_a) / c00, (lb * per_pixel - mean_l * mean_b) / c00
    c11 = math.sqrt(aa * per_pixel - mean_a * mean_a + NOISE_VARIANCE[1] - c10 * c10)
    c21 = (ab * per_pixel - mean_a * mean_b - c20 * c10) / c11
    c22 = math.sqrt(bb * per_pixel - mean_b * mean_b + NOISE_VARIANCE[2] - c20 * c20 - c21 * c21)
    for y in range(height):
        for x in range(width):
            p = (f32(planes[0, y, x]) - f32(mean_l)) * f32(1 / c00)
            q = (f32(planes[1, y, x]) - f32(mean_a) - f32(c10) * p) * f32(1 / c11)
            r = (f32(planes[2, y, x]) - f32(mean_b) - f32(c20) * p - f32(c21) * q) * f32(1 / c22)
            out[y, x] = np.sqrt(p * p + q * q + r * r)
