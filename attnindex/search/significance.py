"""Significance: the share of an image's score that each of its regions decides."""

import numpy as np

from attnindex.search.batch import Batch
from attnindex.vision.description import ATTENDED

# When the user points at one object, any stored region may be it, however little it stands out.
BOX_POWER = 0.5  # The attention values of stored objects are raised to this power.
BOX_ATTENDED_SHARE = 0.2
BOX_SCENE_SHARE = 0.02  # The scene is the object in a tightly cropped photo.


def significances(batch: Batch, objects: np.ndarray, attended_share: float) -> np.ndarray:
    """Return values that sum to 1 for each image: a share for the attended region, the rest by `objects`.

    In an image with no attended object, the attended region takes it all.
    """
    values = batch.shares(objects) * (1 - attended_share)
    starts = batch.offsets[:-1]
    values[starts + ATTENDED] = np.where(np.add.reduceat(objects, starts) > 0, attended_share, 1)
    return values
