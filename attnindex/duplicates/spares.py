"""The rule for copies: a file is a spare only if its keeper's file is shown to hold all that it holds.

People delete spares, so whatever cannot be shown counts as not held.
"""

import math
from itertools import pairwise, product

import numpy as np
from PIL import Image

from attnindex.duplicates import pixels
from attnindex.duplicates.pairs import Pair, Surround
from attnindex.duplicates.quantisation import BLOCK, recompressed
from attnindex.duplicates.registration import common_size, overlap, resample
from attnindex.duplicates.reproduction import Reproduction
from attnindex.duplicates.versions import Rendition, Version
from attnindex.geometry.windows import Window, box_of_window

# Errors are mean squares, in grey levels; see `Reproduction`.
MAX_MISFIT = 0.05  # A picture that is reproduced has no more misfit than this,
MAX_PEAK_MISFIT = 1.5  # and none of its regions has more than this.
# Heavy compression errs more: both limits grow as much again for this excess of the source.
EXCESS_PER_TOLERANCE = 30.0
NEGLIGIBLE_EXCESS = 0.02  # So little excess comes from rounding the colours.
# Of two JPEGs of one picture, the coarser has at most this part of the other's excess.
MAX_EXCESS_RATIO = 0.8
MIN_IMPRINT = 0.12  # An imprint that exceeds the reverse one by this much shows which was made from which.
MAX_CHILD_EXCESS = 0.3  # A picture with more than this was not made from the other alone.
MAX_ENLARGED_EXCESS = 1.5  # An enlargement of their common source has less than this beyond the smaller JPEG.
MIN_ENLARGED_SCALE = 1.3  # Below this ratio of sides, real pixels cannot be told from interpolated ones.
MIN_FINER_RATIO = 1.15  # A measure of `Sharpness` above this shows finer detail, and not mere resampling.
MIN_REDUCED_RATIO = 3.0  # A picture has this many times the errors of a reduction whose steps are unknown.
MAX_SMOOTHED_GAIN = 0.985  # WebP, HEIC and AVIF leave at most this much of the finest detail.
MIN_CONCENTRATION = 1.2  # What they take away has more `concentration` than this, and added grain has less.
MAX_COMPARED_SIDE = 2560  # Larger pictures are searched for local changes a tile at a time.


def find_holders(pair: Pair) -> list[bool]:
    """Tell of each picture whether it holds all that the other does. The cheapest tests come first."""
    return [
        pair.has_files
        and holds_facts(pair.versions[keeper], pair.versions[1 - keeper])
        and pair.surrounds[1 - keeper] != Surround.CONTENT
        and holds_alpha(pair, keeper)
        and holds_pixels(pair, keeper)
        for keeper in (0, 1)
    ]


def holds_facts(keeper: Version, member: Version) -> bool:
    """Tell whether `keeper` has the metadata, depth, frames and attachments of `member`."""
    return bool(keeper.contents and member.contents and member.contents.facts <= keeper.contents.facts)


def holds_alpha(pair: Pair, keeper: int) -> bool:
    """Tell whether the keeper has the other's transparency, if that has any."""
    first, second = (version.alpha for version in pair.versions)
    if not (first and second):
        return pair.versions[1 - keeper].alpha is None
    if pair.is_same_scale:
        return pair.are_equal(first, second)
    return not _has_local_change(pair.register(first, second), keeper)


def holds_pixels(pair: Pair, keeper: int) -> bool:
    """Tell whether the keeper has all that the other shows in their overlap, and as finely."""
    if pair.has_same_pixels:
        return True
    return holds_detail(pair, keeper) and not (
        _has_local_change(pair.registered, keeper) and _has_change_beyond_compression(pair, keeper)
    )


def holds_detail(pair: Pair, keeper: int) -> bool:
    """Tell whether the other picture is the keeper with something lost, and not the reverse."""
    ours, theirs = pair.reproductions[keeper], pair.reproductions[1 - keeper]
    if was_made_from(theirs, ours):
        return False
    is_parent = was_made_from(ours, theirs)
    if _has_unknown_steps(pair.versions[1 - keeper]) and _holds_degraded(pair, keeper):
        return True
    if not _is_reproduced(theirs, ours):
        return _holds_degraded(pair, keeper)
    if (is_parent and theirs.excess < MAX_CHILD_EXCESS) or _is_enlarged(pair, 1 - keeper):
        return True
    may_be_sharpened = ours.sharpness.gain > MIN_FINER_RATIO and ours.excess < MAX_CHILD_EXCESS
    if may_be_sharpened or _is_enlarged(pair, keeper):
        return False
    return has_more_than(ours, theirs) or _holds_equal_jpeg(pair, keeper)


def was_made_from(parent: Reproduction, child: Reproduction) -> bool:
    """Tell whether one picture still bears the quantisation of the other, which is a JPEG."""
    return parent.imprint > max(child.imprint, 0) + MIN_IMPRINT


def has_more_than(picture: Reproduction, other: Reproduction) -> bool:
    return picture.excess > NEGLIGIBLE_EXCESS and other.excess < MAX_EXCESS_RATIO * picture.excess


def _is_reproduced(picture: Reproduction, other: Reproduction) -> bool:
    tolerance = 1 + other.excess / EXCESS_PER_TOLERANCE
    return picture.misfit <= MAX_MISFIT * tolerance and picture.peak_misfit <= MAX_PEAK_MISFIT * tolerance


def _holds_degraded(pair: Pair, keeper: int) -> bool:
    """Judge a picture with errors that we cannot model, from its codec or its past. They must be losses."""
    ours, theirs = pair.reproductions[keeper], pair.reproductions[1 - keeper]
    member, is_parent = pair.versions[1 - keeper], was_made_from(ours, theirs)
    if ours.excess <= MAX_MISFIT and not is_parent:  # The keeper may as well be the other's export.
        return False
    has_unknown_steps = _has_unknown_steps(member)
    detail = ours.sharpness.energy_ratio if pair.is_larger(keeper) else 0
    if max(ours.sharpness.gain, detail) > MIN_FINER_RATIO:
        ratio = 1 if has_unknown_steps else MIN_REDUCED_RATIO
        return ours.misfit > ratio * theirs.misfit and ours.peak_misfit > ratio * theirs.peak_misfit
    if pair.is_larger(1 - keeper) or not has_unknown_steps:
        return False
    is_smoothed = theirs.sharpness.gain < MAX_SMOOTHED_GAIN < ours.sharpness.gain
    return is_parent or (is_smoothed and ours.concentration > MIN_CONCENTRATION)


def _is_enlarged(pair: Pair, at: int) -> bool:
    """Tell whether a far larger JPEG has no detail of its own, and the smaller was not made from it."""
    large, small, contents = pair.reproductions[at], pair.reproductions[1 - at], pair.versions[at].contents
    return (
        bool(contents and contents.steps is not None and pair.scales(at).min() > MIN_ENLARGED_SCALE)
        and _is_reproduced(large, small)
        and large.excess < MAX_ENLARGED_EXCESS
        and large.sharpness.energy_ratio < 1
        and small.excess > NEGLIGIBLE_EXCESS
    )


def _holds_equal_jpeg(pair: Pair, keeper: int) -> bool:
    """Tell whether the other is a JPEG of the same picture that is compressed no more finely."""
    ours, theirs = pair.versions[keeper].contents, pair.versions[1 - keeper].contents
    assert ours and theirs
    excess, is_resaved = zip(*((each.excess, each.is_resaved) for each in pair.reproductions), strict=True)
    return (
        theirs.steps is not None
        and pair.is_same_scale
        and MAX_EXCESS_RATIO * excess[1 - keeper] <= max(excess[keeper], NEGLIGIBLE_EXCESS)
        and (ours.is_lossless or is_resaved[keeper] <= is_resaved[1 - keeper])
        and ours.has_reduced_chroma <= theirs.has_reduced_chroma
    )


def _has_unknown_steps(version: Version) -> bool:
    return bool(version.contents and not version.contents.is_lossless and version.contents.steps is None)


def _has_local_change(
    registered: tuple[Rendition, Rendition], keeper: int, box: Window | None = None
) -> bool:
    """Tell whether the other shows anything, at the finest size that both have, that the keeper does not."""
    box = box or overlap(*registered)
    size = common_size(box, *registered)
    cuts = [np.linspace(0, length, math.ceil(length / MAX_COMPARED_SIDE) + 1).astype(int) for length in size]
    for (x0, x1), (y0, y1) in product(*map(pairwise, cuts)):
        tile = box_of_window(np.divide((x0, y0, x1, y1), np.tile(size, 2)).tolist(), box)
        compared = (
            resample(registered[at], tile, np.array([x1 - x0, y1 - y0])) for at in (1 - keeper, keeper)
        )
        if pixels.has_extra_content(*compared):
            return True
    return False


def _has_change_beyond_compression(pair: Pair, keeper: int) -> bool:
    """As `_has_local_change`, with the keeper compressed as the other was, since ringing looks like print."""
    ours, theirs = pair.versions[keeper], pair.versions[1 - keeper]
    assert ours.original and theirs.original and theirs.contents
    if theirs.contents.steps is None:
        return True
    registration = pair.registration if keeper else pair.registration.inverse()
    placed = registration.snapped(theirs.entry.size, ours.entry.size).apply(ours.original)
    x0, y0, x1, y1 = box = tuple(np.rint(overlap(theirs.original, placed)).astype(int).tolist())
    left, top = (
        start - (start - grid) % BLOCK for start, grid in zip((x0, y0), theirs.contents.grid, strict=True)
    )
    resampled = np.asarray(resample(placed, box, np.array([x1 - x0, y1 - y0])))
    on_grid = Image.fromarray(np.pad(resampled, [(y0 - top, 0), (x0 - left, 0), (0, 0)], "edge"))
    compressed = Rendition(recompressed(on_grid, theirs.contents.steps), (left, top, x1, y1))
    return _has_local_change((theirs.original, compressed), keeper=1, box=box)
