"""Comparing two pictures that lie on each other and have one size, pixel by pixel."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from attnindex.images import fit
from attnindex.jit import Array2, f32, kernel
from attnindex.vision.maps import soften

# Resampling and compression err most at edges, so an error is taken as a share of the contrast around it plus
# `CALM` grey levels. A pair may err `OUTLYING` times as much as it does in its usual edges, within `LIMITS`.
CALM, OUTLYING, LIMITS = 30.0, 6.0, (0.25, 0.45)
PRINT_LIMITS = 0.14, 0.3  # On a page, one changed stroke is another figure.
COLOUR_LIMITS = 0.25, 0.8  # The same for colour, which JPEG keeps far more coarsely.
MOST_SHIFT = 3.5  # Grey levels. More change in the mean, or in the deviation from it, is a filter's.
MOST_FADING = 0.15  # The same for the strength of the colours.
MARGIN = 2  # Pixels along the border, where resampling sees past one picture's edge.

TONES = 12  # The points of the tone curve that undoes a filter.
BLOCK = 16  # Pixels on a side of the blocks in which edits are compared.
LEAST_ENERGY = 3.0  # Blocks with less detail in either picture, in squared grey levels, say nothing.
LEAST_MEDIAN = 0.85  # The correlation of an edit's median block.
UNLIKE, MOST_UNLIKE = 0.6, 0.25  # At most so many blocks keep less than this share of the plainer's detail.
MOST_UNEXPLAINED = 0.02  # And far fewer with no mark in them.
MOST_REPLACED = 0.1  # At most so many have about as much detail in both pictures, but other detail.
REWORDED, MOST_REWORDED = 0.8, 0.03  # On pages, at most so many blocks of print correlate less than this.
# Pixels that differ by `STEP` are a mark if the share `INKED` of them is black, white, of one colour, or
# all lighter or darker. Where they fill squares of `SOLID_SIDE` of the picture's, it must be one colour.
STEP, INKED, SOLID_SIDE = 30, 0.8, 1 / 50
INK_LEVELS = 25  # How far a mark strays from its colour.
FEW = 0.0003  # So small a share of the pixels is no more than a slip at some edge.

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
    if _has_outlier(
        a, expected + f32(a.mean() - expected.mean()), PRINT_LIMITS if has_print(keeper) else LIMITS
    ):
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


def is_edit(first: Image.Image, second: Image.Image) -> bool:
    """Whether both are one photograph, but for its tones and for thin or faint marks. They are small."""
    a, b = _in_one_tone(first, second)
    energies, joint = _block_products(a, b)
    # A mark adds detail, and leaves what was there. So the plainer picture's must be found in the other.
    plainer, both = energies.min(axis=0), energies.min(axis=0) > LEAST_ENERGY
    if not both.any():
        return False
    correlations, kept = 2 * joint[both] / energies.sum(axis=0)[both], joint[both] / plainer[both]
    if np.median(correlations) < LEAST_MEDIAN or (kept < UNLIKE).mean() > MOST_UNLIKE:
        return False
    as_busy = (4 * plainer > energies.sum(axis=0))[both]
    if (as_busy & (correlations < UNLIKE)).mean() > MOST_REPLACED:
        return False
    reworded = as_busy & (correlations < REWORDED)
    if reworded.mean() > MOST_REWORDED and has_print(first) and has_print(second):
        return False
    changed = abs(a - b) > STEP
    for band in 1, 2:
        changed |= _repainted(*(_plane(image.convert("YCbCr"), band) for image in (first, second)))
    unmarked = (_block_means(changed[None])[0] < FEW)[both]
    if (unmarked & (kept < UNLIKE)).mean() > MOST_UNEXPLAINED:
        return False
    return _is_marking(changed, (np.asarray(first), np.asarray(second)), a > b)


def _is_marking(changed: np.ndarray, pictures: tuple[np.ndarray, np.ndarray], lighter: np.ndarray) -> bool:
    """Whether the `changed` pixels are lettering or a label, and not a thing that has moved or is another."""
    around = ~_eroded(~changed, 3) & _eroded(~changed, 1)

    def one_colour(where: np.ndarray) -> float:
        """Return the share of these pixels that is of one colour, unless that is their ground's too."""
        best = 0.0
        for rgb in pictures:
            inked = abs(rgb - np.median(rgb[where], axis=0).astype(np.int16)).max(axis=2) <= INK_LEVELS
            best = max(best, inked[where].mean() * (inked[around].sum() <= around.sum() / 2))
        return best

    solid, thin = _eroded(changed, max(round(SOLID_SIDE * max(changed.shape) / 2), 2)), _eroded(changed, 1)
    if solid.mean() > FEW and one_colour(solid) < INKED:
        return False
    if thin.mean() <= FEW:
        return True
    extreme = [
        (rgb[thin].min(axis=1) > 255 - INK_LEVELS) | (rgb[thin].max(axis=1) < INK_LEVELS) for rgb in pictures
    ]
    lightened = lighter[thin].mean()
    return max(one_colour(thin), (extreme[0] | extreme[1]).mean(), lightened, 1 - lightened) >= INKED


def _eroded(mask: np.ndarray, reach: int) -> np.ndarray:
    for _ in range(reach):
        mask = mask[2:] & mask[1:-1] & mask[:-2]
        mask = np.pad(mask[:, 2:] & mask[:, 1:-1] & mask[:, :-2], 1)
    return mask


def added_marks(first: Image.Image, second: Image.Image) -> float:
    """Return how much more detail `first` has than `second` where they differ, as a share of all detail."""
    energies, joint = _block_products(*_in_one_tone(first, second))
    differing = 2 * joint < UNLIKE * energies.sum(axis=0)
    return float((energies[0] - energies[1])[differing].sum() / (energies.sum() + 1e-6))


def _in_one_tone(first: Image.Image, second: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """Return both grey pictures, the second under the tone curve that brings it nearest to the first."""
    a, b = (np.asarray(image.convert("L"), f32) for image in (first, second))
    ours, theirs = a[::2, ::2].ravel(), b[::2, ::2].ravel()
    runs = np.array_split(np.argsort(theirs, kind="stable"), TONES)
    old, new = np.transpose([(np.median(theirs[run]), np.median(ours[run])) for run in runs])
    slope = (new[-1] - new[0] + 1) / (old[-1] - old[0] + 1)  # Past the darkest and the lightest run.
    return a, (np.interp(b, old, new) + slope * (b - b.clip(old[0], old[-1]))).astype(f32)


def _repainted(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return where two planes of colour differ by more than a filter on the livelier one explains."""
    a, b = sorted((a - a.mean(), b - b.mean()), key=np.var)
    return abs(a - b * np.clip((a * b).mean() / (b.var() + 1e-6), 0, 1)) > STEP


def _block_products(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each block, the energy of each picture's detail and the mean product of the two."""
    a, b = ((near := soften(values, 2)) - soften(near, 10) for values in (a, b))
    means = _block_means(np.array([a * a, b * b, a * b]))
    return means[:2], means[2]


def _block_means(planes: np.ndarray) -> np.ndarray:
    rows, columns = (length // BLOCK for length in planes.shape[1:])
    blocks = planes[:, : rows * BLOCK, : columns * BLOCK].reshape(-1, rows, BLOCK, columns, BLOCK)
    return blocks.sum(axis=2).sum(axis=3) / BLOCK**2


def sharpness(first: Image.Image, second: Image.Image) -> tuple[Sharpness, Sharpness]:
    """Compare each picture's finest detail with the other's."""
    a, b = (
        (near := soften(np.asarray(image.convert("L"), f32), 1)) - soften(near, 1)
        for image in (first, second)
    )
    aa, bb, ab = (
        float((x * y)[MARGIN:-MARGIN, MARGIN:-MARGIN].mean()) + 1e-3 for x, y in ((a, a), (b, b), (a, b))
    )
    return Sharpness(ab / bb, aa / bb), Sharpness(ab / aa, bb / aa)


def crispness(image: Image.Image, side: int) -> float:
    """Return how sharp a picture is at a long side of `side`: its fine detail's energy over its coarser."""
    near = soften(
        np.asarray(image.convert("L").resize(fit(image.size, side), Image.Resampling.BICUBIC), f32), 1
    )
    middle = soften(near, 2)
    return float((near - middle).var() / ((middle - soften(middle, 8)).var() + 1e-3))


def has_print(image: Image.Image) -> bool:
    """Whether a picture is a page or a screen, on which a few pixels can be a figure or a word."""
    grey = image.convert("L")
    levels, runs = (
        np.asarray(grey, np.int16),
        np.convolve(grey.histogram(), np.ones(2 * PAPER_LEVELS + 1), "same"),
    )
    paper = marks = 0.0
    for _ in range(2):
        level = int(runs.argmax())
        strays = abs(levels - level)
        flat, thin = _eroded(strays <= PAPER_LEVELS, 2), _eroded(~_eroded(strays > PAPER_LEVELS, 2), 2)
        paper, marks = paper + flat.mean(), marks + (thin & (strays > INK) & ~_eroded(~flat, 6)).mean()
        runs[max(level - 2 * PAPER_LEVELS, 0) : level + 2 * PAPER_LEVELS + 1] = 0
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
