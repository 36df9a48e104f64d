"""The pictures, queries and network of the released indexes in `tests/data`."""

import numpy as np
from PIL import Image
from skimage import data

from attnindex.demo import compose_scenes

K = 5  # The number of hits that are compared for each query.
QUERIES = {
    "cup-on-grass": {},
    "patch-on-brick": {},
    "cat-on-gravel": {"where": {"object": "cat"}},
    "logo-on-sky": {"focus": "scene"},
    "retina-on-moon": {"box": (20, 20, 460, 340)},
    "helmet-on-stars": {},
}


def scenes(folder):
    """Return the demo's synthetic scenes as {name: (picture, object)}."""
    return {path.stem: (Image.open(path).convert("RGB"), name) for path, name in compose_scenes(folder)}


def turned_cup():
    """Return the query of the indexes of four photos."""
    return np.rot90(data.coffee()[20:, 60:])


def network(pixels):
    """Stand in for a neural network: fixed waves of the mean colour of each cell of an 8 x 8 grid."""
    rows, columns = (side // 8 for side in pixels.shape[:2])
    means = pixels[: 8 * rows, : 8 * columns].reshape(8, rows, 8, columns, 3).mean(axis=(1, 3)) / 255
    return np.sin(means @ (4 * np.sin(np.arange(72).reshape(3, 24) ** 2)) + np.arange(24))
