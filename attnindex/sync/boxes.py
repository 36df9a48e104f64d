"""Finding a stored box's object again in a file that was edited: turned, mirrored, resized or cropped."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np

from attnindex.errors import ImageError
from attnindex.geometry.frozen.maps import average_map
from attnindex.geometry.homography import UNIT_CORNERS, project, square_to
from attnindex.geometry.windows import Window, area_of, cells_of, window_of
from attnindex.images import PREVIEW_SIDE, Box, Source, check_box, decode, decode_preview
from attnindex.matching.verdict import Judge
from attnindex.store import Record
from attnindex.vision.describer import Describer
from attnindex.vision.keypoints.detail import decode_detail

_SEARCH_SIDE = 1024  # The edited file is decoded at this size.
_COMPARED_SIDE = 24  # At this size, a filter or a new compression changes little.
_MIN_PREVIEW_PIXELS = 64**2  # A box that has fewer in the preview is compared by its detail picture.
_MIN_CORRELATION = 0.95  # A shifted view or a look-alike in the same place correlates less than this.
_ASPECT_RATIO_TOLERANCE = 0.01  # Resizing changes a picture's aspect ratio by less than this fraction.


def follow_box(describer: Describer, stored: Record, source: Source) -> Box:
    """Return where the object of a `stored` box lies in the edited `source`, or raise `ImageError`."""
    box = _by_correlation(stored, source) or _by_keypoints(describer, stored, source)
    if box is None:
        raise ImageError(
            f"the object of {stored.key!r} is no longer found in this file, so its entry stays as it was; "
            "add it again with a new box, or remove it"
        )
    return box


def _by_correlation(stored: Record, source: Source) -> Box | None:
    """Look in the box's own place, and where each quarter turn or mirroring of the picture would put it."""
    assert stored.box
    window = window_of(stored.box, (0, 0, *stored.size))
    detail, is_large = stored.description.detail, area_of(window) * PREVIEW_SIDE**2 >= _MIN_PREVIEW_PIXELS
    if stored.preview and (is_large or not detail):
        shown = decode_preview(stored.preview, stored.size).grey()
        reference = shown[cells_of(window, shown.shape)]
    elif detail:
        reference = decode_detail(detail).grey
    else:
        return None
    picture = decode(source, _SEARCH_SIDE)
    grey, wanted = picture.grey(), _standardised(reference)

    def correlation(placement: tuple[Window, np.ndarray]) -> float:
        return float((_standardised(grey[cells_of(placement[0], grey.shape)]) * placement[1]).mean())

    best = max(_placements(window, wanted, stored.size, picture.size), key=correlation)
    if correlation(best) < _MIN_CORRELATION:
        return None
    return check_box(np.rint(np.multiply(best[0], picture.size * 2)), picture.size)


def _placements(
    window: Window, pixels: np.ndarray, old: tuple[int, int], new: tuple[int, int]
) -> Iterator[tuple[Window, np.ndarray]]:
    """Yield a window and its pixels after each edit that could lead from the `old` size to the `new`."""
    yield window, pixels
    for transposed, across, down in product((False, True), repeat=3):
        (x0, y0, x1, y1), moved, (width, height) = window, pixels, old
        if transposed:
            x0, y0, x1, y1, moved, width, height = y0, x0, y1, x1, moved.T, height, width
        if across:
            x0, x1, moved = 1 - x1, 1 - x0, moved[:, ::-1]
        if down:
            y0, y1, moved = 1 - y1, 1 - y0, moved[::-1]
        if math.isclose(width * new[1], height * new[0], rel_tol=_ASPECT_RATIO_TOLERANCE):
            yield (x0, y0, x1, y1), moved


def _standardised(grey: np.ndarray) -> np.ndarray:
    small = average_map(grey, (_COMPARED_SIDE, _COMPARED_SIDE))
    return (small - small.mean()) / max(float(small.std()), 1)


def _by_keypoints(describer: Describer, stored: Record, source: Source) -> Box | None:
    """Return the box around the object's best verified alignment with the file."""
    keypoints, detail = stored.description.keypoints, stored.description.detail
    query = describer.query(source) if keypoints and detail else None
    if not (keypoints and detail and query and (found := query.description.keypoints)):
        return None
    best = Judge(found).best(keypoints.encode(), decode_detail(detail))
    if not (best and best.verified):
        return None
    corners = project(square_to(found.window) @ best.pose, UNIT_CORNERS) * query.size
    return check_box([*corners.min(axis=0), *corners.max(axis=0)], query.size)
