"""Choosing which of two versions of a photograph to keep, and saying why."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from attnindex.duplicates.pixels import Sharpness
from attnindex.images import Grade
from attnindex.store import Entry

MIN_SHARPER_RATIO = 1.2  # A measure of `Sharpness` above this shows a sharper picture, not mere resampling.
MAX_UPSCALED_ENERGY_RATIO = 1.12  # Resampling alone raises the energy of the finest detail by less.
MIN_LARGER_RATIO = 1.1  # A smaller ratio of pixel counts is due to rounding.
MIN_UPSCALED_RATIO = 1.7  # Below this ratio of pixel counts, real pixels cannot be told from upscaled ones.
MAX_PADDED_RATIO = 4.0  # A padded copy has at most this many times the pixels, unless it really holds more.
MIN_DAMAGE_DIFFERENCE = 12  # A JPEG that is saved again at a fair quality gains less `Grade.damage`.


class Surround(Enum):
    """What a picture shows outside its overlap with the other picture."""

    NOTHING = 0
    PADDING = 1
    CONTENT = 2


class QualityEvidence(NamedTuple):
    """What is known of the quality of one picture of a pair.

    Attributes
    ----------
    pixels
        The number of its full-size pixels in the overlap.
    at_full_size
        Whether `sharpness` was measured at about full size, and so can tell real pixels from upscaled ones.
    """

    entry: Entry
    grade: Grade
    surround: Surround
    pixels: float
    sharpness: Sharpness
    at_full_size: bool


def has_lost_detail(picture: QualityEvidence, other: QualityEvidence) -> bool:
    """Tell whether `other` has detail that `picture` lacks, or may have at a size that was not measured."""
    size_ratio = other.pixels / picture.pixels
    if other.sharpness.gain > MIN_SHARPER_RATIO:
        # The camera's file has lost nothing to a copy that was only sharpened.
        return size_ratio > MIN_LARGER_RATIO or other.grade.camera >= picture.grade.camera
    is_sharper = picture.sharpness.gain > 1 and picture.sharpness.energy_ratio > MIN_SHARPER_RATIO
    if size_ratio <= MIN_LARGER_RATIO or is_sharper:
        return False
    energy_ratio = other.sharpness.energy_ratio
    if other.surround == Surround.PADDING:
        return energy_ratio > MIN_SHARPER_RATIO if other.at_full_size else size_ratio > MAX_PADDED_RATIO
    # More pixels count as more detail, unless they were measured and found to be upscaled.
    is_upscaled = (
        other.at_full_size and size_ratio > MIN_UPSCALED_RATIO and energy_ratio < MAX_UPSCALED_ENERGY_RATIO
    )
    return not is_upscaled or other.grade.camera > picture.grade.camera


def choose_keeper(pair: Sequence[QualityEvidence], marked: int | None = None) -> tuple[int, str]:
    """Return which picture to keep, as 0 or 1, and why the other is worse. `marked` has added marks."""
    ours, theirs = _defects(pair[0], pair[1], marked == 0), _defects(pair[1], pair[0], marked == 1)
    reason = next(name for name in ours if ours[name] != theirs[name])
    return int(ours[reason]), reason


def _defects(picture: QualityEvidence, other: QualityEvidence, is_marked: bool) -> dict[str, bool]:
    """Return the ways in which `picture` is worse than `other`, most serious first. The last breaks ties."""
    lost_detail = has_lost_detail(picture, other)
    return {
        "with marks added": is_marked,
        "a crop": other.surround == Surround.CONTENT,
        "smaller": lost_detail and other.pixels > MIN_LARGER_RATIO * picture.pixels,
        "less sharp": lost_detail,
        "further from the camera's file": picture.grade.camera < other.grade.camera,
        "padded": picture.surround == Surround.PADDING,
        "enlarged": picture.pixels > MIN_LARGER_RATIO * other.pixels,
        "more compressed": picture.grade.damage > other.grade.damage + MIN_DAMAGE_DIFFERENCE,
        "a smaller file": picture.entry.nbytes < other.entry.nbytes,
        "no better": (picture.entry.key, picture.entry.digest) > (other.entry.key, other.entry.digest),
    }
