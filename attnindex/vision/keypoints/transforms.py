"""Mirroring and cropping a picture's keypoints directly, without its pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from attnindex.geometry.windows import Window, box_of_window, cells_of, snap_to_cells, window_of
from attnindex.vision.keypoints.record import (
    ANGLE_SHIFT,
    PLACE_ANGLES,
    PLACE_SCALES,
    SCALE_SHIFT,
    UNKNOWN_COLOUR,
    Keypoints,
    pack_places,
)
from attnindex.vision.keypoints.signatures import MIRRORED_BITS


def mirrored(keypoints: Keypoints) -> Keypoints:
    """Swap left and right. The window's edges swap too, so that positions still map to the original."""
    x0, y0, x1, y1 = keypoints.window
    scale, angle = _scale_and_angle(keypoints)
    places = pack_places(abs(keypoints.positions - (1, 0)), scale, (PLACE_ANGLES // 2 - angle) % PLACE_ANGLES)
    return replace(
        keypoints,
        window=(x1, y0, x0, y1),
        signatures=keypoints.signatures ^ MIRRORED_BITS,
        places=places,
        colours=keypoints.colours[:, ::-1],
        attention=keypoints.attention[:, ::-1],
        grey=None if keypoints.grey is None else keypoints.grey[:, ::-1],
    )


def restricted(keypoints: Keypoints, box: Window | None, ignore: Sequence[Window]) -> Keypoints:
    """Keep what lies in `box` and in none of `ignore`. Both are windows of the whole image."""
    positions, colours = keypoints.positions, keypoints.colours.copy()
    wanted = window_of(box or keypoints.window, keypoints.window)
    kept = _inside(positions, wanted)
    for ignored in (window_of(window, keypoints.window) for window in ignore):
        kept &= ~_inside(positions, ignored)
        if ignored[0] < ignored[2] and ignored[1] < ignored[3]:
            colours[cells_of(ignored, colours.shape)] = UNKNOWN_COLOUR

    part = snap_to_cells(wanted, colours.shape)  # The thumbnail can be cut only between its cells.
    kept &= _inside(positions, part)
    cells, extent = cells_of(part, colours.shape), np.subtract(part[2:], part[:2])
    width, height = np.rint(extent * keypoints.size).clip(1).astype(int).tolist()
    scale, angle = _scale_and_angle(keypoints)
    return replace(
        keypoints,
        window=box_of_window(part, keypoints.window),
        size=(width, height),
        signatures=keypoints.signatures[kept],
        places=pack_places((positions - part[:2]) / extent, scale, angle)[kept],
        colours=colours[cells],
        attention=keypoints.attention[cells],
        grey=None if keypoints.grey is None else keypoints.grey[cells_of(part, keypoints.grey.shape)],
    )


def _inside(positions: np.ndarray, window: Window) -> np.ndarray:
    return np.logical_and.reduce((positions >= window[:2]) & (positions < window[2:]), axis=1)


def _scale_and_angle(keypoints: Keypoints) -> tuple[np.ndarray, np.ndarray]:
    places = keypoints.places.astype(np.int64)
    return (places >> SCALE_SHIFT) % PLACE_SCALES, places >> ANGLE_SHIFT
