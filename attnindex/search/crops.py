"""A second reading of a query with no box: that it is a tight crop, and all of it is the object.

Attention finds what differs from the border, so in a tight crop it finds a part of the object.
"""

import numpy as np

from attnindex.description import FIRST_OBJECT
from attnindex.search.batch import Batch

DOUBT = 0.1  # Taken off the similarity, since most queries are not crops.
SHARED_SCENE = 0.5  # A query that resembles a whole stored picture shares its background, not a region.
FAINTNESS = 0.03  # Taken off for each factor of e by which a stored object's attention is below 1.


def as_crop(batch: Batch, similarity: np.ndarray, attention: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's closeness and its object's row, from each row's `similarity` to the whole query."""
    objects = (batch.positions >= FIRST_OBJECT) & (attention > 0)
    values = np.where(objects, similarity + FAINTNESS * np.log(attention.clip(1e-9, 1)), -np.inf)
    rows = batch.best(values)
    return values[rows] - SHARED_SCENE * similarity[batch.offsets[:-1]].clip(0) - DOUBT, rows
