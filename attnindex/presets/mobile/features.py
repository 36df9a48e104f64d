"""MobileNet's features of each region of a picture, and their PCA whitening."""

import io
import math
from functools import cache
from importlib.resources import files

import numpy as np

from attnindex.geometry.frozen.pictures import resize_picture
from attnindex.geometry.windows import WHOLE
from attnindex.vision.description import ATTENDED, SCENE
from attnindex.vision.network.mobilenet import OUTPUT_CHANNELS, OUTPUT_STRIDE, MobileNet
from attnindex.vision.network.pooling import l2_normalise_rows, ordered_matmul, pool_features, region_coverage
from attnindex.vision.regions.segmentation import Segmentation

INPUT_SIDE = 320  # The input keeps its shape, with the area of this square. At 256, small things are lost.
BOX_INPUT_SIDE = 192  # A box with its context is run smaller, so its object is as large as in a whole photo.
MAX_ASPECT_RATIO = 3  # A more elongated picture is squeezed.
# The scene's features are added to the attended region's with this weight, since an object such as a building
# may fill its picture.
SCENE_WEIGHT = 0.4


def input_size(shape: tuple[int, ...], side: int) -> tuple[int, int]:
    """Return the network's input (width, height) for a picture of `shape`, in multiples of its stride."""
    stretch = math.sqrt(min(max(shape[1] / shape[0], 1 / MAX_ASPECT_RATIO), MAX_ASPECT_RATIO))
    return OUTPUT_STRIDE * round(side * stretch / OUTPUT_STRIDE), OUTPUT_STRIDE * round(
        side / stretch / OUTPUT_STRIDE
    )


def region_features(network: MobileNet, segmentation: Segmentation) -> tuple[np.ndarray, np.ndarray]:
    """Return each region's unit feature vector, and its contrast with the border in 0..1."""
    side = INPUT_SIDE if segmentation.regions[SCENE].box == WHOLE else BOX_INPUT_SIDE
    grid = network(resize_picture(segmentation.pixels, input_size(segmentation.pixels.shape, side))).astype(
        np.float32
    )
    cover, _, contrasts = region_coverage(grid, segmentation.regions)
    # The root spreads attention, which peaks on only a part of an object.
    cover[ATTENDED] = np.sqrt(cover[ATTENDED])
    # Patches are not normalised, since this network responds far more strongly to objects than to
    # backgrounds.
    vectors = pool_features(cover, grid.reshape(-1, OUTPUT_CHANNELS))
    vectors[ATTENDED] += np.float32(SCENE_WEIGHT) * vectors[SCENE]
    # The square root keeps a few strong features from dominating.
    return l2_normalise_rows(np.sqrt(vectors)), contrasts


def whitened(vectors: np.ndarray) -> np.ndarray:
    """Project onto the whitened principal axes of everyday photos' features, and return unit vectors."""
    mean, axes = _projection()
    return l2_normalise_rows(ordered_matmul(vectors, axes) - mean)


@cache
def _projection() -> tuple[np.ndarray, np.ndarray]:
    """Return the projected mean and the matrix of axes. `tools/fit.py projection` fits them."""
    with np.load(io.BytesIO((files(__package__) / "projection.npz").read_bytes())) as fitted:
        return fitted["mean"], fitted["axes"] * fitted["scales"]
