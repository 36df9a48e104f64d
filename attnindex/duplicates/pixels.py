"""Comparing two pictures that lie on each other and have one size, pixel by pixel."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from attnindex.geometry.smoothing import soften
from attnindex.images import fit
from attnindex.jit import Array2, f32, kernel

# Resampling and compression err most at edges, so an error is taken as a share of the contrast around it plus
# `CALM` grey levels. A pair may err `OUTLYING` times as much as it does in its usual edges, within `LIMITS`.
CALM, OUTLYING, LIMITS = 30.0, 6.0, (0.25, 0.45)
PRINT_LIMITS = 0.14, 0.3  # On a page, one changed stroke is another figure.
COLOUR_LIMITS = 0.25, 0.8  # The same for colour, which JPEG keeps far more coarsely.
MOST_SHIFT = 3.5  # Grey levels. More change in the mean, or in the deviation from it, is a filter's.
MOST_FADING = 0.15  # The same for the strength of the colours.
MARGIN = 2  # Pixels along the border, where resampling sees past one picture's edge.

# Paper is a flat area within `PAPER_LEVELS` of one of the two commonest greys, and print is what stands out
# from it by `INK`, in thin strokes. A page or a screen has at least these shares of each.
PAPER_LEVELS, INK, PAPER_SHARE, PRINT_SHARE = 3, 25, 0.15, 0.002
# A plain border strays from its colour by at most these grey levels: on average, anywhere, and within
# `RINGING` pixels of the picture that it frames.
PLAIN, RINGING = (1.5, 12.0, 40.0), 12


class Sharpness(NamedTuple):
    """How one picture's finest detail compares with another's.

    Attributes
    ----------
    stronger
        How many times it holds the other's very detail. Blur raises this, and noise or blocks do not.
    more
        The ratio of their energies, which further detail raises too.
    """

    stronger: float
    more: float


def shows_more(member: Image.Image, keeper: Image.Image, *, previewed: bool) -> bool:
    """Whether `member` shows anything, however small, that no resizing or saving of `keeper` does."""
    ours, theirs = member.convert("YCbCr"), keeper.convert("YCbCr")
    a, b = (_plane(image, 0, 1 + previewed) for image in (ours, theirs))  # A preview adds errors of its own.
    near = soften(b, 2)
    # The member is a mixture of the keeper at three blurs, which undoes any softening or sharpening.
    blurs = np.array([b, near, soften(near, 8)])
    rows = blurs[:, MARGIN:-MARGIN:3, MARGIN:-MARGIN:3].reshape(3, -1).T.astype(float)
    wanted = a[MARGIN:-MARGIN:3, MARGIN:-MARGIN:3].ravel()
    mixture = np.linalg.lstsq(rows - rows.mean(axis=0), wanted - wanted.mean())[0]
    if max(abs(mixture.sum() - 1) * rows[:, -1].std(), abs(a.mean() - b.mean())) > MOST_SHIFT:
        return True
    expected = np.tensordot(mixture.astype(f32), blurs, 1)
    expected += f32(a.mean() - expected.mean())
    if _has_outlier(a, expected, PRINT_LIMITS if has_print(keeper) else LIMITS):
        return True
    halves = [image.reduce(2) for image in (ours, theirs)]
    colours = [[soften(_plane(half, band), 2) - 128 for band in (1, 2)] for half in halves]
    strengths = [float(np.hypot(*planes).mean()) + 6 for planes in colours]
    if abs(np.log(strengths[0] / strengths[1])) > MOST_FADING:
        return True
    return any(_has_outlier(a, b, COLOUR_LIMITS) for a, b in zip(*colours, strict=True))


def _has_outlier(found: np.ndarray, expected: np.ndarray, limits: tuple[float, float]) -> bool:
    # JPEG rings across a whole block, so edges that are further off count too.
    contrast = np.maximum(_contrast(expected, 2), _contrast(expected, 7) / 2)[MARGIN:-MARGIN, MARGIN:-MARGIN]
    errors = abs(found - expected)[MARGIN:-MARGIN, MARGIN:-MARGIN] / (contrast + f32(CALM))
    busy = errors[::2, ::2][contrast[::2, ::2] >= contrast.mean()]
    usual = np.quantile(busy, 0.9) if len(busy) else 0
    return bool(errors.max() > np.clip(OUTLYING * usual, *limits))


@kernel
def _contrast(values: Array2[f32], reach: int) -> Array2[f32]:
    """Return the highest value less the lowest, within `reach` cells of each."""
    rows, columns = values.shape
    out, lowest = np.empty((rows, columns), f32), np.empty(columns, f32)
    low, high = np.empty(columns + 2 * reach, f32), np.empty(columns + 2 * reach, f32)
    for y in range(rows):
        for x in range(len(low)):
            low[x] = high[x] = values[y, min(max(x - reach, 0), columns - 1)]
        lows, highs = low[reach:], high[reach:]
        for near in range(max(y - reach, 0), min(y + reach + 1, rows)):
            for x in range(columns):
                lows[x], highs[x] = min(lows[x], values[near, x]), max(highs[x], values[near, x])
        for x in range(columns):
            lowest[x], out[y, x] = lows[x], highs[x]
        for step in range(2 * reach + 1):
            lows, highs = low[step:], high[step:]
            for x in range(columns):
                lowest[x], out[y, x] = min(lowest[x], lows[x]), max(out[y, x], highs[x])
        for x in range(columns):
            out[y, x] -= lowest[x]
    return out


def eroded(mask: np.ndarray, reach: int) -> np.ndarray:
    """Return where a mask is set for `reach` pixels all around."""
    for _ in range(reach):
        mask = mask[2:] & mask[1:-1] & mask[:-2]
        mask = np.pad(mask[:, 2:] & mask[:, 1:-1] & mask[:, :-2], 1)
    return mask


def sharpness(first: Image.Image, second: Image.Image) -> tuple[Sharpness, Sharpness]:
    """Compare each picture's finest detail with the other's."""
    a, b = ((near := _plane(image.convert("L"), 0)) - soften(near, 1) for image in (first, second))
    aa, bb, ab = (
        float((x * y)[MARGIN:-MARGIN, MARGIN:-MARGIN].mean()) + 1e-3 for x, y in ((a, a), (b, b), (a, b))
    )
    return Sharpness(ab / bb, aa / bb), Sharpness(ab / aa, bb / aa)


def crispness(image: Image.Image, side: int) -> float:
    """Return how sharp a picture is at a long side of `side`: its fine detail's energy over its coarser."""
    near = _plane(image.convert("L").resize(fit(image.size, side), Image.Resampling.BICUBIC), 0)
    middle = soften(near, 2)
    return float((near - middle).var() / ((middle - soften(middle, 8)).var() + 1e-3))


def has_print(image: Image.Image) -> bool:
    """Whether a picture is a page or a screen, on which a few pixels can be a figure or a word."""
    grey = image.convert("L")
    levels = np.asarray(grey, np.int16)
    counts = np.convolve(grey.histogram(), np.ones(2 * PAPER_LEVELS + 1), "same")  # Of pixels near each grey.
    paper = marks = 0.0
    for _ in range(2):
        level = int(counts.argmax())
        strays = abs(levels - level)
        flat, thin = eroded(strays <= PAPER_LEVELS, 2), eroded(~eroded(strays > PAPER_LEVELS, 2), 2)
        paper, marks = paper + flat.mean(), marks + (thin & (strays > INK) & ~eroded(~flat, 6)).mean()
        counts[max(level - 2 * PAPER_LEVELS, 0) : level + 2 * PAPER_LEVELS + 1] = 0
    return bool(paper >= PAPER_SHARE and marks >= PRINT_SHARE)


def is_border(strip: Image.Image) -> bool:
    """Whether a strip, whose bottom edge touches a picture, is all of one colour but for compression."""
    planes = np.array([_plane(strip, band) for band in range(3)])
    far = slice(max(strip.height - RINGING, 1))
    strays = abs(planes - np.median(planes[:, far, ::3], axis=(1, 2), keepdims=True))
    return bool((np.array([strays[:, far].mean(), strays[:, far].max(), strays.max()]) <= PLAIN).all())


def _plane(image: Image.Image, band: int, passes: int = 1) -> np.ndarray:
    """Return one band, softened past the reach of aliasing and dither."""
    return soften(np.asarray(image.getchannel(band), f32), passes)
