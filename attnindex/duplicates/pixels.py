"""Pixel-level comparison of two registered pictures of the same size, and the filters that it uses."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from attnindex.geometry.smoothing import soften
from attnindex.images import fit
from attnindex.jit import Array2, f32, kernel

# Resampling and compression err most at edges, so each residual is divided by the local contrast. It is an
# outlier if it exceeds a threshold that adapts to the pair, within a (lowest, highest) range.
CONTRAST_FLOOR = 30.0  # These grey levels are added to the contrast, so that flat areas tolerate noise.
OUTLIER_FACTOR = 6.0  # The threshold is this multiple of the typical residual at the pair's edges.
LUMA_THRESHOLDS = 0.25, 0.45  # This range is for the luma of photos.
TEXT_THRESHOLDS = 0.14, 0.3  # Text is held to less, since one changed stroke makes another digit.
CHROMA_THRESHOLDS = 0.25, 0.8  # Chroma is allowed more, since JPEG stores it far more coarsely.
MAX_TONE_SHIFT = 3.5  # A filter was applied if luma's mean or deviation changes by more grey levels.
TONE_BLOCKS = 16  # Tones are compared in blocks, of which this many fit the short side.
SATURATION_FLOOR = 6.0  # This is added to the saturation, so that nearly grey pictures tolerate noise.
MAX_SATURATION_CHANGE = 0.15  # A filter was applied if the logarithm of the saturation changes by more.
BORDER = 2  # These outermost pixels are ignored, since resampling there reads past one picture's edge.

# A page or a screen has flat areas of paper, and thin strokes of text that stand out from them.
PAPER_TOLERANCE = 3  # Paper is within this many levels of one of the two commonest greys.
MIN_TEXT_CONTRAST = 25  # Text differs from its paper by more than this many grey levels.
MIN_PAPER_FRACTION = 0.15  # At least this fraction of a page is paper.
MIN_TEXT_FRACTION = 0.002  # At least this fraction of a page is text.
SCANNED_PAPER_TOLERANCE = 12  # Scanned paper is light, and has a grain of up to this many levels.
MIN_SCANNED_PAPER_FRACTION = 0.7  # A picture with this much of it is a page, however faint its text.

RINGING_WIDTH = 12  # Compression rings this many pixels far into the padding around a picture.
# Padding deviates from its colour by at most these levels: on average, at any pixel, and in the ringing.
MAX_PADDING_DEVIATIONS = 1.5, 12.0, 40.0


class Sharpness(NamedTuple):
    """How one picture's highest frequencies compare with another's.

    Attributes
    ----------
    gain
        The regression slope of this picture's detail on the other's. Blur in the other raises it, whereas
        noise and JPEG blocks in this one do not.
    energy_ratio
        The ratio of the energies of their detail, which any extra detail in this picture raises too.
    """

    gain: float
    energy_ratio: float


def has_extra_content(member: Image.Image, keeper: Image.Image) -> bool:
    """Tell whether `member` shows anything, however small, that no resized or recompressed `keeper` would."""
    if has_other_tones(member, keeper) or has_other_colours(member, keeper):
        return True
    return any(outliers.any() for outliers in _outliers(member, keeper))


def changed_pixels(member: Image.Image, keeper: Image.Image) -> np.ndarray:
    """Return a mask of where two pictures differ in what they show, in tone or in colour."""
    masks = [
        np.asarray(Image.fromarray(np.pad(outliers, BORDER)).resize(member.size, Image.Resampling.NEAREST))
        for outliers in _outliers(member, keeper)
    ]
    if has_other_tones(member, keeper) or has_other_colours(member, keeper):
        images = member.convert("YCbCr"), keeper.convert("YCbCr")
        for channel in range(3):
            ours, theirs = (_channel(image, channel, passes=8) for image in images)
            masks.append(abs(ours - theirs) > 2 * MAX_TONE_SHIFT)
    return np.logical_or.reduce(masks)


def has_other_tones(first: Image.Image, second: Image.Image) -> bool:
    """Tell whether a filter has changed the brightness or the contrast. Blocks are averaged, to hide blur."""
    a, b = (
        np.asarray(image.convert("L").reduce(max(min(image.size) // TONE_BLOCKS, 1)), f32)
        for image in (first, second)
    )
    return bool(max(abs(a.mean() - b.mean()), abs(a.std() - b.std())) > MAX_TONE_SHIFT)


def has_other_colours(first: Image.Image, second: Image.Image) -> bool:
    """Tell whether a filter has changed the saturation."""
    a, b = (float(np.hypot(*_chromas(image)).mean()) + SATURATION_FLOOR for image in (first, second))
    return abs(math.log(a / b)) > MAX_SATURATION_CHANGE


def _outliers(member: Image.Image, keeper: Image.Image) -> Iterator[np.ndarray]:
    """Yield masks, less the border, of what `keeper` does not explain: in luma, and then in chroma."""
    luma, keeper_luma = (_channel(image.convert("L"), 0, passes=1) for image in (member, keeper))
    # A least-squares mixture of three blurs of the keeper predicts the member, however softened or sharpened.
    blurred = soften(keeper_luma, 2)
    blurs = np.array([keeper_luma, blurred, soften(blurred, 8)])
    design = blurs[:, BORDER:-BORDER:3, BORDER:-BORDER:3].reshape(3, -1).T.astype(float)
    observed = luma[BORDER:-BORDER:3, BORDER:-BORDER:3].ravel()
    weights = np.linalg.lstsq(design - design.mean(axis=0), observed - observed.mean())[0]
    predicted = np.tensordot(weights.astype(f32), blurs, 1)
    predicted += f32(luma.mean() - predicted.mean())
    yield _outlying(luma, predicted, TEXT_THRESHOLDS if has_text(keeper) else LUMA_THRESHOLDS)
    for ours, theirs in zip(_chromas(member), _chromas(keeper), strict=True):
        yield _outlying(ours, theirs, CHROMA_THRESHOLDS)


def _chromas(image: Image.Image) -> list[np.ndarray]:
    """Return Cb and Cr around 0, at half the size."""
    half = image.reduce(2).convert("YCbCr")
    return [_channel(half, channel, passes=3) - 128 for channel in (1, 2)]


def _outlying(observed: np.ndarray, predicted: np.ndarray, thresholds: tuple[float, float]) -> np.ndarray:
    """Return where the residual, relative to the local contrast, is far above those at the pair's edges."""
    # JPEG rings across a whole block, so edges that are further off count too, at half their contrast.
    contrast = np.maximum(local_range(predicted, 2), local_range(predicted, 7) / 2)[
        BORDER:-BORDER, BORDER:-BORDER
    ]
    residuals = abs(observed - predicted)[BORDER:-BORDER, BORDER:-BORDER] / (contrast + f32(CONTRAST_FLOOR))
    at_edges = residuals[::2, ::2][contrast[::2, ::2] >= contrast.mean()]
    typical = np.quantile(at_edges, 0.9) if len(at_edges) else 0
    return residuals > np.clip(OUTLIER_FACTOR * typical, *thresholds)


@kernel
def local_range(values: Array2[f32], radius: int) -> Array2[f32]:
    """Return the morphological gradient: the maximum less the minimum in a square around each cell."""
    rows, columns = values.shape
    out, lowest = np.empty((rows, columns), f32), np.empty(columns, f32)
    low, high = np.empty(columns + 2 * radius, f32), np.empty(columns + 2 * radius, f32)
    for y in range(rows):
        # The filter is separable. This pass takes each column's extremes, into rows that are padded.
        for x in range(len(low)):
            low[x] = high[x] = values[y, min(max(x - radius, 0), columns - 1)]
        lows, highs = low[radius:], high[radius:]
        for near in range(max(y - radius, 0), min(y + radius + 1, rows)):
            for x in range(columns):
                lows[x], highs[x] = min(lows[x], values[near, x]), max(highs[x], values[near, x])
        # This pass takes their extremes along the row.
        for x in range(columns):
            lowest[x], out[y, x] = lows[x], highs[x]
        for step in range(2 * radius + 1):
            lows, highs = low[step:], high[step:]
            for x in range(columns):
                lowest[x], out[y, x] = min(lowest[x], lows[x]), max(out[y, x], highs[x])
        for x in range(columns):
            out[y, x] -= lowest[x]
    return out


def erode(mask: np.ndarray, radius: int) -> np.ndarray:
    """Return the binary erosion of a mask by a square. Everything beyond the array counts as unset."""
    for _ in range(radius):
        mask = mask[2:] & mask[1:-1] & mask[:-2]
        mask = np.pad(mask[:, 2:] & mask[:, 1:-1] & mask[:, :-2], 1)
    return mask


def dilate(mask: np.ndarray, radius: int) -> np.ndarray:
    """Return the binary dilation of a mask by a square. Everything beyond the array counts as set."""
    return ~erode(~mask, radius)


def band_pass(grey: Image.Image | np.ndarray, passes: int, extra_passes: int) -> np.ndarray:
    """Return a difference of Gaussians: the first blur has `passes`, and the second `extra_passes` more."""
    smoothed = soften(np.asarray(grey, f32), passes)
    return smoothed - soften(smoothed, extra_passes)


def relative_sharpness(first: Image.Image, second: Image.Image) -> tuple[Sharpness, Sharpness]:
    """Compare each picture's finest detail with the other's."""
    a, b = (band_pass(image.convert("L"), 1, 1) for image in (first, second))
    aa, bb, ab = (float(p[BORDER:-BORDER, BORDER:-BORDER].mean()) + 1e-3 for p in (a * a, b * b, a * b))
    return Sharpness(gain=ab / bb, energy_ratio=aa / bb), Sharpness(gain=ab / aa, energy_ratio=bb / aa)


def focus_measure(image: Image.Image, side: int) -> float:
    """Return how sharp one picture is at a long side of `side`: the energy of fine over coarse detail."""
    grey = image.convert("L").resize(fit(image.size, side), Image.Resampling.BICUBIC)
    return float(band_pass(grey, 1, 2).var() / (band_pass(grey, 3, 8).var() + 1e-3))


def has_text(image: Image.Image) -> bool:
    """Tell whether a picture is a page or a screen, on which a few pixels can be a digit or a word."""
    grey = image.convert("L")
    levels = np.asarray(grey, np.int16)
    histogram = np.convolve(grey.histogram(), np.ones(2 * PAPER_TOLERANCE + 1), "same")
    light = np.convolve(grey.histogram()[128:], np.ones(2 * SCANNED_PAPER_TOLERANCE + 1), "same")
    if light.max() >= MIN_SCANNED_PAPER_FRACTION * levels.size:
        return True
    paper_fraction = text_fraction = 0.0
    for _ in range(2):  # Each of the histogram's two highest modes may be paper.
        mode = int(histogram.argmax())
        deviation = abs(levels - mode)
        paper = erode(deviation <= PAPER_TOLERANCE, 2)
        not_solid = erode(~erode(deviation > PAPER_TOLERANCE, 2), 2)  # This leaves paper and thin strokes.
        paper_fraction += paper.mean()
        text_fraction += (not_solid & (deviation > MIN_TEXT_CONTRAST) & dilate(paper, 6)).mean()
        histogram[max(mode - 2 * PAPER_TOLERANCE, 0) : mode + 2 * PAPER_TOLERANCE + 1] = 0
    return bool(paper_fraction >= MIN_PAPER_FRACTION and text_fraction >= MIN_TEXT_FRACTION)


def is_padding(strip: Image.Image) -> bool:
    """Tell whether a strip, whose bottom edge touches a picture, has one colour but for compression."""
    channels = np.array([_channel(strip, channel, passes=1) for channel in range(3)])
    clean = slice(max(strip.height - RINGING_WIDTH, 1))
    deviation = abs(channels - np.median(channels[:, clean, ::3], axis=(1, 2), keepdims=True))
    measured = np.array([deviation[:, clean].mean(), deviation[:, clean].max(), deviation.max()])
    return bool((measured <= MAX_PADDING_DEVIATIONS).all())


def _channel(image: Image.Image, channel: int, *, passes: int) -> np.ndarray:
    """Return one channel as floats, smoothed to remove aliasing and dither."""
    return soften(np.asarray(image.getchannel(channel), f32), passes)
