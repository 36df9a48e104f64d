"""Which of two edits of a photograph leads: the one that is nearer to the original."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from attnindex.duplicates import pixels, spares
from attnindex.duplicates.pairs import Pair, Surround
from attnindex.images.contents import Kind

MAX_GREY_SATURATION = 0.4  # A picture with less than this fraction of the other's saturation has lost colour.
MAX_CLIPPED_GAP = 4  # Compression scatters clipped pixels over this many levels below white.
MIN_CLIPPED_FRACTION = 0.001  # Fewer clipped samples than this say nothing.
MIN_CLIPPED_RANGE = 16  # Brightening has cut off highlights if they span this many levels in the original.
# A blur in one picture raises the other's `Sharpness.gain` above this, and no mark does.
MIN_UNBLURRED_GAIN = 1.5
MIN_WIDER_RANGE = 1.2  # A range of tones this many times the other's was hardly made by brightening.
# An export loses these, and never gains them.
MASTER_FACTS = {Kind.RAW, Kind.DEPTH, Kind.FRAMES, Kind.ATTACHED}


def lead_of_edits(pair: Pair, marked: int | None) -> int | None:
    """Return the picture that leads, or None if they are equals. `marked` is one with added marks."""
    return next((int(second > first) for first, second in _merits(pair, marked) if first != second), None)


def _merits(pair: Pair, marked: int | None) -> Iterator[list[bool]]:
    """Yield whether each picture has a merit, the weightiest first. Later ones may never be measured."""
    both = 0, 1
    facts = [version.contents.facts if version.contents else frozenset() for version in pair.versions]
    # Detail that a filter or a blur has wiped out of one picture can pass for a mark on the other.
    is_doubtful = marked is not None and (
        abs(tone_shift(pair, 0)) > pixels.MAX_TONE_SHIFT or pair.sharpness[marked].gain > MIN_UNBLURRED_GAIN
    )
    is_unmarked = [at != marked for at in both]
    if not is_doubtful:
        yield is_unmarked
    yield [surround == Surround.CONTENT for surround in pair.surrounds]
    yield [not is_grey(pair, at) for at in both]
    yield [any(fact.kind in MASTER_FACTS for fact in each) for each in facts]
    yield [version.alpha is not None for version in pair.versions]
    if pixels.has_other_tones(*pair.overlaps):
        yield from _merits_of_tones(pair)
    elif pair.has_files:
        yield [spares.holds_detail(pair, at) for at in both]
    yield [facts[at] > facts[1 - at] for at in both]
    yield [surround != Surround.PADDING for surround in pair.surrounds]
    yield [each.gain > spares.MIN_FINER_RATIO for each in pair.sharpness]
    yield is_unmarked
    yield [pair.is_larger(at) for at in both]


def _merits_of_tones(pair: Pair) -> Iterator[list[bool]]:
    """A filter clips tones, leaves the imprint of the JPEG that it was applied to, or narrows their range."""
    levels = [np.asarray(each) for each in pair.overlaps]
    ranges = [np.ptp(np.percentile(each, (0.5, 99.5))) for each in levels]
    is_wider = [bool(ranges[at] > MIN_WIDER_RANGE * ranges[1 - at]) for at in (0, 1)]
    if pair.has_files:
        greys = [each.convert("L") for each in pair.overlaps]
        toned = [pair.reproduce(at, _tone_curve(greys[1 - at], greys[at])) for at in (0, 1)]
        yield [spares.was_made_from(toned[at], toned[1 - at]) for at in (0, 1)]
    # Darkening moves clipped highlights away from white, so clipping counts only where detail was lost to it.
    yield [_has_detail_under_clipping(levels[at], levels[1 - at]) for at in (0, 1)]
    yield is_wider


def _has_detail_under_clipping(picture: np.ndarray, other: np.ndarray) -> bool:
    """Tell whether `picture` has tones of its own where a channel of `other` is clipped at white."""
    under = picture[other > 255 - MAX_CLIPPED_GAP]
    if under.size < MIN_CLIPPED_FRACTION * picture.size:
        return False
    return bool(np.percentile(picture, 99.8) - np.median(under) > MIN_CLIPPED_RANGE)


def _tone_curve(source: Image.Image, target: Image.Image) -> list[int]:
    """Return the look-up table that gives a grey `source` the histogram of `target`."""
    ours, theirs = (np.cumsum(each.histogram()) - np.divide(each.histogram(), 2) for each in (source, target))
    return np.rint(np.interp(ours, theirs, np.arange(256))).astype(int).tolist()


def tone_shift(pair: Pair, at: int) -> float:
    """Return by how many levels a picture is brighter than the other. The median leaves out any marks."""
    ours, theirs = (np.asarray(pair.overlaps[each].convert("L"), np.int16) for each in (at, 1 - at))
    return float(np.median(ours - theirs))


def is_grey(pair: Pair, at: int) -> bool:
    """Tell whether a picture has lost most of the other's colour. It may have one tint, such as sepia."""
    ours, theirs = (
        np.hypot(*np.asarray(pair.overlaps[each].convert("YCbCr"))[..., 1:].std(axis=(0, 1))) + 1
        for each in (at, 1 - at)
    )
    return bool(ours < MAX_GREY_SATURATION * theirs)
