"""`Index.differences`: a map of where one version of a photograph differs from another."""

import numpy as np
from PIL import Image

from attnindex.duplicates import pixels
from attnindex.duplicates.copies import align
from attnindex.duplicates.pairs import Pair, Surround
from attnindex.duplicates.registration import Registration, common_size, resample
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
    if not (registration := verdict and Registration.fit(verdict, (picture.entry.size, other.entry.size))):
        return None
    pair = Pair(picture, other, registration.refine(picture.small, other.small))
    found = np.full(size[::-1], pair.surrounds[0] == Surround.CONTENT, np.float32)
    x0, y0, x1, y1 = pixels_of(window_of(pair.box, picture.frame), size)
    if pair.has_files and (holds_pixels(pair, 1) or holds_pixels(pair, 0)):
        found[y0:y1, x0:x1] = 0
    else:
        compared = np.minimum(common_size(pair.box, *pair.registered), MAX_COMPARED_SIDE)
        changed = pixels.changed_pixels(*(resample(each, pair.box, compared) for each in pair.registered))
        cells = Image.fromarray(changed.astype(np.float32)).resize((x1 - x0, y1 - y0), Image.Resampling.BOX)
        found[y0:y1, x0:x1] = np.minimum(np.asarray(cells) * EMPHASIS, 1)
    return found
