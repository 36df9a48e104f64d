"""Telling other shots of one scene from pictures that only share a layout."""

import numpy as np

from attnindex.duplicates import pixels
from attnindex.duplicates.versions import Version
from attnindex.matching.thumbnails import QUERY_SHARE, STORED_SHARE
from attnindex.matching.verdict import Verdict

MIN_OVERLAP = 0.6  # Two shots of a scene share at least this fraction of each frame.
MAX_FOCUS_SIDE = 1536  # Sharpness is measured at no more than this many pixels a side.


def is_one_scene(first: Version, second: Version, verdict: Verdict) -> bool:
    return min(verdict.measures[[QUERY_SHARE, STORED_SHARE]]) >= MIN_OVERLAP and verdict.verified


def sharper(first: Version, second: Version) -> int:
    """Return which of two shots is the sharper, at the finest size that both have."""
    renditions = (
        (first.original, second.original)
        if first.original and second.original
        else (first.small, second.small)
    )
    side = min(MAX_FOCUS_SIDE, *(max(each.image.size) for each in renditions))
    return int(np.argmax([pixels.focus_measure(each.image, side) for each in renditions]))
