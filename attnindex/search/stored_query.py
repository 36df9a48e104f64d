"""The query for a stored image, made from its description alone."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from attnindex.geometry.windows import Window, ignored_windows, window_of
from attnindex.images import blank_preview, check_box, decode_preview
from attnindex.search.matcher import Matcher
from attnindex.store import Snapshot
from attnindex.vision.description import ATTENDED, FIRST_OBJECT, SCENE, UINT16_SCALE, Description
from attnindex.vision.keypoints.detail import decode_detail
from attnindex.vision.keypoints.transforms import restricted
from attnindex.vision.query import Query
from attnindex.vision.regions.segmentation import MAX_IGNORED_SHARE


def stored_query(
    snapshot: Snapshot,
    matcher: Matcher,
    image_id: int,
    box: Iterable[float] | None,
    ignore: Iterable[Iterable[float]] | None,
) -> Query:
    """With no pixels to describe anew, `box` and `ignore` choose among the stored regions and keypoints."""
    entry, description = snapshot.entry(image_id), snapshot.description(image_id)
    frame = (0, 0, *entry.size)
    target = None if box is None else check_box(box, entry.size)
    wanted, ignored = target and window_of(target, frame), ignored_windows(ignore, entry.size, frame)
    if description.keypoints and description.detail:
        grey = decode_detail(description.detail).levels
        description = replace(description, keypoints=replace(description.keypoints, grey=grey))
    if wanted or ignored:
        keypoints = description.keypoints and restricted(description.keypoints, wanted, ignored)
        rows = _rows(description, wanted, ignored)
        if wanted and matcher.options.focus == "scene":  # As in a query by picture, the box is the scene.
            rows[SCENE] = rows[ATTENDED]
        description = replace(matcher.with_regions(description, rows), keypoints=keypoints)
    return Query(description, entry.size, frame, target or entry.box)


def with_preview(query: Query, preview: bytes | None) -> Query:
    """Give a stored query a picture to show: its preview, or else a blank."""
    return replace(
        query, picture=decode_preview(preview, query.size) if preview else blank_preview(query.size)
    )


def _rows(description: Description, wanted: Window | None, ignored: list[Window]) -> np.ndarray:
    """Return the regions that stand for the scene, for everything attended, and for the objects."""
    boxes = description.regions["box"] / UINT16_SCALE
    areas = _overlaps(boxes, (0, 0, 1, 1)).clip(1e-9)
    hidden = sum((_overlaps(boxes, window) for window in ignored), np.zeros(len(boxes))) / areas
    left = np.flatnonzero(hidden <= MAX_IGNORED_SHARE)
    if not len(left):
        raise ValueError("the ignored boxes cover all regions of the image")
    if wanted:
        shared, area = _overlaps(boxes, wanted), (wanted[2] - wanted[0]) * (wanted[3] - wanted[1])
        return np.array([SCENE, left[(shared / (areas + area - shared))[left].argmax()]])
    objects = left[left >= FIRST_OBJECT]
    # The attended region blends all objects, so when one of them drops out the strongest other stands in.
    blended = len(objects) in (0, len(boxes) - FIRST_OBJECT)
    return np.array([SCENE, (ATTENDED if ATTENDED in left else left[0]) if blended else objects[0], *objects])


def _overlaps(boxes: np.ndarray, window: Window) -> np.ndarray:
    return (np.minimum(boxes[:, 2:], window[2:]) - np.maximum(boxes[:, :2], window[:2])).clip(0).prod(axis=1)
