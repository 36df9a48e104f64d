"""Which of two versions of a photograph is the one to keep, and why."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from attnindex.duplicates.pixels import Sharpness
from attnindex.images import Grade
from attnindex.store import Entry

STRONGER, MORE = 1.2, 1.12  # Resampling alone changes the two measures of `Sharpness` by less than these.
LARGER = 1.1  # In pixels; a smaller difference is rounding.
ENLARGED = 1.7  # Below this, even real pixels add too little detail to tell from enlarged ones.
FAR_LARGER = 4.0  # A padded copy has at most this many times the pixels, unless it really holds more.
MORE_DAMAGED = 12  # Of `Grade.damage`. A JPEG that is saved again at a fair quality gains less.


class Outside(Enum):
    """What a picture shows beyond the part that it shares with the other."""

    NOTHING = 0
    PLAIN = 1
    CONTENT = 2


class Case(NamedTuple):
    """What speaks for one picture of a pair.

    Attributes
    ----------
    pixels
        How many it has, at full size, in the part that both show.
    seen
        Whether `sharpness` was measured at about that size, and so tells real pixels from enlarged ones.
    """

    entry: Entry
    grade: Grade
    outside: Outside
    pixels: float
    sharpness: Sharpness
    seen: bool


def has_lost_detail(case: Case, other: Case) -> bool:
    """Whether `other` has detail that `case` lacks, or may have where that cannot be seen."""
    ratio = other.pixels / case.pixels
    if other.sharpness.stronger > STRONGER:
        # The camera's file has lost nothing to a copy that was only sharpened.
        return ratio > LARGER or other.grade.camera >= case.grade.camera
    if ratio <= LARGER or (case.sharpness.stronger > 1 and case.sharpness.more > STRONGER):
        return False
    if other.outside == Outside.PLAIN:
        return other.sharpness.more > STRONGER if other.seen else ratio > FAR_LARGER
    # More pixels count as more detail, unless they were seen to hold none.
    is_enlarged = other.seen and ratio > ENLARGED and other.sharpness.more < MORE
    return not is_enlarged or other.grade.camera > case.grade.camera


def choose(cases: Sequence[Case], marked: int | None = None) -> tuple[int, str]:
    """Return which to keep, as 0 or 1, and how the other falls short. `marked` is the one with marks."""
    first, second = cases
    ours, theirs = _faults(first, second, marked == 0), _faults(second, first, marked == 1)
    fault = next(name for name in ours if ours[name] != theirs[name])
    return int(ours[fault]), fault


def _faults(case: Case, other: Case, is_marked: bool) -> dict[str, bool]:
    """Return the ways in which `case` is worse than `other`, the gravest first. The last always decides."""
    lost, is_smaller = has_lost_detail(case, other), other.pixels > LARGER * case.pixels
    return {
        "with marks added": is_marked,
        "a crop": other.outside == Outside.CONTENT,
        "smaller": lost and is_smaller,
        "less sharp": lost,
        "further from the camera's file": case.grade.camera < other.grade.camera,
        "padded": case.outside == Outside.PLAIN,
        "enlarged": case.pixels > LARGER * other.pixels,
        "more compressed": case.grade.damage > other.grade.damage + MORE_DAMAGED,
        "a smaller file": case.entry.nbytes < other.entry.nbytes,
        "no better": (case.entry.key, case.entry.digest) > (other.entry.key, other.entry.digest),
    }
