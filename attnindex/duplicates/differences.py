"""`Index.differences`: a map of where one version of a photograph differs from another."""

import numpy as np
from PIL import Image

from attnindex.duplicates import pixels
from attnindex.duplicates.copies import align, register
from attnindex.duplicates.pairs import Pair, Surround
from attnindex.duplicates.registration import shared_parts
from attnindex.duplicates.spares import MAX_COMPARED_SIDE, holds_pixels
from attnindex.duplicates.versions import Version
from attnindex.geometry.boxes import fit
from attnindex.geometry.windows import pixels_of, window_of
from attnindex.images import PREVIEW_SIDE

EMPHASIS = 8  # A cell of the map is fully marked once one in this many of its pixels differ.


def map_differences(picture: Version, other: Version) -> np.ndarray | None:
    """Return a map in 0..1 over `picture`, or None unless one is the other resized, turned or cropped."""
    size = fit(picture.entry.size, PREVIEW_SIDE)
    if picture.entry.digest == other.entry.digest:
        return np.zeros(size[::-1], np.float32)
    verdict = align(picture, other)
    if not (registration := verdict and register(picture, other, verdict)):
        return None
    pair = Pair(picture, other, registration)
    found = np.full(size[::-1], pair.surrounds[0] == Surround.CONTENT, np.float32)
    x0, y0, x1, y1 = pixels_of(window_of(pair.box, picture.frame), size)
    if pair.has_files and (holds_pixels(pair, 1) or holds_pixels(pair, 0)):
        found[y0:y1, x0:x1] = 0
    else:
        changed = pixels.changed_pixels(*shared_parts(pair.registered, MAX_COMPARED_SIDE))
        cells = Image.fromarray(changed.astype(np.float32)).resize((x1 - x0, y1 - y0), Image.Resampling.BOX)
        found[y0:y1, x0:x1] = np.minimum(np.asarray(cells) * EMPHASIS, 1)
    return found
