"""Comparing a query with no box as a tight crop, in which the whole picture is the object.

Attention finds what differs from the border, so in a tight crop it finds a part of the object.
"""

import numpy as np

from attnindex.search.batch import Batch
from attnindex.vision.description import FIRST_OBJECT

CROP_PENALTY = 0.1  # This is taken off the similarity, since most queries are not crops.
# This share of the similarity to the stored scene is taken off too, as it means a shared background.
SCENE_PENALTY = 0.5
FAINT_PENALTY = 0.03  # This is taken off for each factor of e by which an object's attention is below 1.


def as_crop(batch: Batch, similarity: np.ndarray, attention: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's closeness and its object's row, from each row's `similarity` to the whole query."""
    objects = (batch.positions >= FIRST_OBJECT) & (attention > 0)
    values = np.where(objects, similarity + FAINT_PENALTY * np.log(attention.clip(1e-9, 1)), -np.inf)
    rows = batch.best(values)
    return values[rows] - SCENE_PENALTY * similarity[batch.offsets[:-1]].clip(0) - CROP_PENALTY, rows
