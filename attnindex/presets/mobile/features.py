"""The network's features of each region of a picture."""

import io
import math
from functools import cache
from importlib.resources import files

import numpy as np

from attnindex.geometry.frozen.pictures import resize_picture
from attnindex.geometry.windows import WHOLE
from attnindex.vision.description import ATTENDED, SCENE
from attnindex.vision.network.mobilenet import CHANNELS, STRIDE, MobileNet
from attnindex.vision.network.pooling import Coverage, pooled, product, unit_rows
from attnindex.vision.regions.percept import Percept

SIDE = 320  # A picture is seen in its own shape, with the area of this square. 256 loses small things.
BOX_SIDE = 192  # The same for a box with its surroundings, so that it is about as large as in a whole photo.
LONGEST = 3  # A picture that is longer than this for its width is squeezed.
SCENE_SHARE = 0.4  # Of the scene's features, added to the attended region's: a building fills its picture.


def input_size(shape: tuple[int, ...], side: int) -> tuple[int, int]:
    """Return the width and height, in whole cells of the last map, at which a picture of `shape` is seen."""
    stretch = math.sqrt(min(max(shape[1] / shape[0], 1 / LONGEST), LONGEST))
    return STRIDE * round(side * stretch / STRIDE), STRIDE * round(side / stretch / STRIDE)


def region_features(network: MobileNet, percept: Percept) -> tuple[np.ndarray, np.ndarray]:
    """Return each segment's unit vector of `CHANNELS` features, and how much it stands out, in 0..1."""
    side = SIDE if percept.segments[SCENE].box == WHOLE else BOX_SIDE
    grid = network(resize_picture(percept.pixels, input_size(percept.pixels.shape, side))).astype(np.float32)
    cover, _, standing_out = Coverage.of(grid, percept.segments)
    cover[ATTENDED] = np.sqrt(cover[ATTENDED])  # Attention peaks on a part of what it attends to.
    # Patches keep their lengths, since this network answers objects far more strongly than backgrounds.
    vectors = pooled(cover, grid.reshape(-1, CHANNELS))
    vectors[ATTENDED] += np.float32(SCENE_SHARE) * vectors[SCENE]
    return unit_rows(np.sqrt(vectors)), standing_out  # The root keeps a few strong features from deciding.


def whitened(vectors: np.ndarray) -> np.ndarray:
    """Return unit vectors along the principal axes of everyday photos' features, which vary about alike."""
    mean, axes = _projection()
    return unit_rows(product(vectors, axes) - mean)


@cache
def _projection() -> tuple[np.ndarray, np.ndarray]:
    """Return the projected mean, and the (`CHANNELS`, `FEATURES`) axes. tools/fit.py fits them."""
    with np.load(io.BytesIO((files(__package__) / "projection.npz").read_bytes())) as fitted:
        return fitted["mean"], fitted["axes"] * fitted["scales"]
