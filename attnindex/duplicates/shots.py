"""Telling other shots of one scene from pictures that only share a layout, such as the cards of a game."""

import numpy as np

from attnindex.duplicates import pixels
from attnindex.duplicates.versions import Version
from attnindex.geometry.frozen.maps import average_map
from attnindex.geometry.smoothing import soften
from attnindex.jit import f32
from attnindex.matching.change import SAME
from attnindex.matching.thumbnails import QUERY_SHARE, STORED_SHARE
from attnindex.matching.verdict import Verdict

MIN_OVERLAP = 0.6  # Two shots of a scene share at least this fraction of each frame.
# With no rivals to weigh them against, siblings are sometimes verified, but less surely.
MIN_CONFIDENCE = 0.95
MAX_CHANGED_FRACTION = 0.25  # People who move change less of a scene. Another card changes more of its frame.
MAX_LEVEL_GAP = 15  # A cell has changed if its smoothed grey levels differ by more than this,
MIN_CELL_CORRELATION = 0.6  # or if its detail correlates less than this.
NOISE_ENERGY = 4.0  # This is added to the energy of the detail, so that two plain cells agree.
MAX_FOCUS_SIDE = 1536  # Sharpness is measured at no more than this many pixels a side.


def is_one_scene(first: Version, second: Version, verdict: Verdict) -> bool:
    """Tell whether two frames surely show the same thing, or else are mostly unchanged.

    Pages with one layout are mostly unchanged too, so only the first counts for them.
    """
    if min(verdict.measures[[QUERY_SHARE, STORED_SHARE]]) < MIN_OVERLAP:
        return False
    if verdict.confidence >= MIN_CONFIDENCE:
        return True
    is_page = pixels.has_text(first.small.image) or pixels.has_text(second.small.image)
    return not is_page and _changed_fraction(verdict) < MAX_CHANGED_FRACTION


def _changed_fraction(verdict: Verdict) -> float:
    """Return the fraction of the overlay's cells in which the two pictures differ, apart from exposure."""
    assert verdict.overlay and verdict.change is not None
    ours, theirs, seen = verdict.overlay.stored, verdict.overlay.query, verdict.overlay.seen > 0

    def cells(values: np.ndarray) -> np.ndarray:
        return average_map(values, (seen.shape[1], seen.shape[0]))[seen]

    weights = np.sqrt(verdict.change[SAME][seen])
    design = np.column_stack([cells(theirs), np.ones(len(weights))]) * weights[:, None]
    gain, offset = np.linalg.lstsq(design, cells(ours) * weights)[0]
    theirs = (gain * theirs + offset).astype(f32)
    a, b = pixels.band_pass(ours, 1, 6), pixels.band_pass(theirs, 1, 6)
    correlations = (2 * cells(a * b) + NOISE_ENERGY) / (cells(a * a + b * b) + NOISE_ENERGY)
    changed = (correlations < MIN_CELL_CORRELATION) | (cells(abs(soften(ours - theirs, 12))) > MAX_LEVEL_GAP)
    return float(changed.mean()) if changed.size else 1.0


def sharper(first: Version, second: Version) -> int:
    """Return which of two shots is the sharper, at the finest size that both have."""
    images = [first.small.image, second.small.image]
    if first.original and second.original:
        images = [first.original.image, second.original.image]
    side = min(MAX_FOCUS_SIDE, *(max(image.size) for image in images))
    return int(np.argmax([pixels.focus_measure(image, side) for image in images]))
