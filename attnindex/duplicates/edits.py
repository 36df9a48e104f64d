"""Telling an edit of a photograph from another picture that is much like it.

An edit may have any tone curve, and *marks* such as a caption or a watermark. Marks are added to one picture
of the pair. In a sibling card or a later frame of a burst, each picture has something that the other lacks.
"""

import numpy as np
from PIL import Image

from attnindex.duplicates.pixels import band_pass, dilate, erode, has_text
from attnindex.geometry.frozen.maps import average_map
from attnindex.geometry.smoothing import soften
from attnindex.jit import f32

TONE_CURVE_KNOTS = 12  # The piecewise linear curve that undoes a filter has this many points.

# Band-passed luma is compared in blocks, by normalised cross-correlation. Fractions are of textured blocks.
BLOCK_SIDE = 16  # A block is a square of this many pixels.
MIN_BLOCK_ENERGY = 3.0  # A block is textured if both pictures exceed this, in squared grey levels.
MIN_MEDIAN_CORRELATION = 0.85  # Most of an edit is untouched, so its median block correlates this well.
MIN_BLOCK_CORRELATION = 0.6  # A block that correlates less shows different detail in the two pictures.
MAX_LOST_FRACTION = 0.25  # Marks may hide the original's detail in this fraction of the blocks.
MAX_UNEXPLAINED_FRACTION = 0.02  # Far fewer blocks may lose their detail with no mark in them.
MAX_REPLACED_FRACTION = 0.1  # If more have as much detail as before, but other detail, it may be a sibling.
MIN_TEXT_CORRELATION = 0.8  # Different words correlate fairly well, so blocks of text are held to more.
MAX_REWORDED_FRACTION = 0.03  # If more blocks of a page correlate less than that, it may be a sibling.

# Changed pixels must be accounted for as marks.
CHANGE_THRESHOLD = 30  # A pixel has changed if it differs by more than this many levels.
MAX_NOISE_FRACTION = 0.0003  # So small a fraction of the pixels is only a registration error at some edge.
MIN_SOLID_SIDE = 1 / 50  # Changes that fill a square of this fraction of the long side are not strokes.
INK_TOLERANCE = 25  # A mark deviates from its colour by at most this many levels.
MIN_UNIFORM_FRACTION = 0.8  # A label or a watermark is this uniform, and a thing that has moved is not.
MIN_LETTERING_FRACTION = 0.93  # In lettering of one colour, this fraction is ink or its blurred edge.
MIN_OUTLINED_ENERGY_RATIO = 3.0  # Outlined lettering has no one colour, but this much more detail.
MAX_OUTLINED_SOLID_FRACTION = 0.15  # Outlined lettering is mostly strokes, so at most this much is solid.
MIN_WATERMARK_ENERGY = 0.005  # A faint watermark adds at least this fraction of all the detail's energy.

# Two pages are different documents if each has print where the other has bare paper.
MIN_INK_CONTRAST = 70  # Print differs from its paper by this many grey levels,
MAX_PAPER_CONTRAST = 35  # and bare paper by no more than this.
MIN_OWN_INK_PIXELS = 4  # Fewer pixels are no letter.


class EditComparison:
    """The differences between two small, registered pictures of the same size, numbered 0 and 1."""

    def __init__(self, first: Image.Image, second: Image.Image) -> None:
        self._images = first, second
        # The shape is (2 pictures, 3 channels of YCbCr, rows, columns).
        self._planes = np.array([image.convert("YCbCr").split() for image in self._images], f32)
        ours, theirs = self._planes
        theirs[0] = _match_tones(theirs[0], reference=ours[0])
        a, b = band_pass(ours[0], 2, 10), band_pass(theirs[0], 2, 10)
        self._energies = np.array([_per_block(a * a), _per_block(b * b)])
        self._covariances = _per_block(a * b)
        self._changed = abs(ours[0] - theirs[0]) > CHANGE_THRESHOLD
        for channel in 1, 2:
            self._changed |= _changed_chroma(soften(ours[channel], 1), soften(theirs[channel], 1))
        self._solid = erode(self._changed, max(round(MIN_SOLID_SIDE * max(first.size) / 2), 2))

    def is_edit(self) -> bool:
        """Tell whether both pictures are one photograph, apart from its tones and added marks."""
        weaker, total = self._energies.min(axis=0), self._energies.sum(axis=0) + 1e-6
        textured = weaker > MIN_BLOCK_ENERGY
        correlations = 2 * self._covariances / total
        # A mark adds detail and leaves what was there, so the weaker detail must be found in the stronger.
        lost = self._covariances < MIN_BLOCK_CORRELATION * weaker
        unmarked = _per_block(self._changed) < MAX_NOISE_FRACTION
        if (
            not textured.any()
            or np.median(correlations[textured]) < MIN_MEDIAN_CORRELATION
            or lost[textured].mean() > MAX_LOST_FRACTION
            or (lost & unmarked)[textured].mean() > MAX_UNEXPLAINED_FRACTION
        ):
            return False
        equally_textured = textured & (4 * weaker > total)
        replaced = equally_textured & (correlations < MIN_BLOCK_CORRELATION)
        reworded = equally_textured & (correlations < MIN_TEXT_CORRELATION)
        may_be_sibling = replaced[textured].mean() > MAX_REPLACED_FRACTION or (
            reworded[textured].mean() > MAX_REWORDED_FRACTION and all(map(has_text, self._images))
        )
        # A caption across a book's title replaces detail too, but only one of the pictures has its ink.
        if may_be_sibling and self._lettered_picture(self._changed & self._pixel_mask(reworded)) is None:
            return False
        return self._lettered_picture(self._changed) is not None or self._changes_are_other_marks()

    def marked_picture(self) -> int | None:
        """Given an edit and its original, return the picture that has the marks, if either has."""
        if (lettered := self._lettered_picture(self._changed)) is not None:
            return lettered
        differing = 2 * self._covariances < MIN_BLOCK_CORRELATION * self._energies.sum(axis=0)
        added = (self._energies[1] - self._energies[0])[differing].sum()
        return int(added > 0) if abs(added) > MIN_WATERMARK_ENERGY * self._energies.sum() else None

    def _lettered_picture(self, mask: np.ndarray) -> int | None:
        """Return the picture whose lettering accounts for the changed pixels in `mask`, if either's does."""
        if mask.mean() <= MAX_NOISE_FRACTION:
            return None
        near = dilate(mask, 2) & erode(np.ones_like(mask), 2)  # The picture's border is left out.
        energies = [sum(((p - soften(p, 4))[near] ** 2).sum() for p in planes) for planes in self._planes]
        busier = int(energies[1] > energies[0])
        if (
            energies[busier] > MIN_OUTLINED_ENERGY_RATIO * energies[1 - busier]
            and self._solid[mask].mean() <= MAX_OUTLINED_SOLID_FRACTION
        ):
            return busier
        inked = (p for p in (busier, 1 - busier) if self._ink_fraction(p, mask) >= MIN_LETTERING_FRACTION)
        return next(inked, None)

    def _ink_fraction(self, picture: int, mask: np.ndarray) -> float:
        """Return the fraction of `mask` where `picture` is one colour alpha-blended over the other picture.

        It is 0 if that colour also surrounds the changes, for it is then the background of a moved object.
        """
        planes, strokes = self._planes[picture], erode(mask, 1)
        core = strokes if strokes.mean() > MAX_NOISE_FRACTION / 2 else mask
        ink = np.median(planes[:, core], axis=1, keepdims=True)
        ring = dilate(self._changed, 3) & ~dilate(self._changed, 1)
        if 2 * (abs(planes[:, ring] - ink).max(axis=0) <= INK_TOLERANCE).sum() > ring.sum():
            return 0.0
        observed, under = planes[:, mask], self._planes[1 - picture][:, mask]
        residuals = observed - observed.clip(np.minimum(under, ink), np.maximum(under, ink))
        return float((abs(residuals).max(axis=0) <= INK_TOLERANCE).mean())

    def _changes_are_other_marks(self) -> bool:
        """Tell whether the changes are a label, a translucent watermark, or a different caption in each."""
        solid, strokes = self._solid, erode(self._changed, 1)
        if solid.mean() > MAX_NOISE_FRACTION and (
            max(self._ink_fraction(picture, solid) for picture in (0, 1)) < MIN_UNIFORM_FRACTION
        ):
            return False
        if strokes.mean() <= MAX_NOISE_FRACTION:
            return True
        colours = np.array([np.asarray(image)[strokes] for image in self._images])
        black_or_white = (colours.min(axis=2) > 255 - INK_TOLERANCE) | (colours.max(axis=2) < INK_TOLERANCE)
        lighter = (self._planes[0, 0] > self._planes[1, 0])[strokes].mean()
        return bool(max(lighter, 1 - lighter, black_or_white.any(axis=0).mean()) >= MIN_UNIFORM_FRACTION)

    def _pixel_mask(self, blocks: np.ndarray) -> np.ndarray:
        """Enlarge a mask of blocks to the pictures' size. Pixels beyond the last whole block are unset."""
        mask = blocks.repeat(BLOCK_SIDE, axis=0).repeat(BLOCK_SIDE, axis=1)
        return np.pad(mask, [(0, length % BLOCK_SIDE) for length in self._changed.shape])


def have_other_print(first: Image.Image, second: Image.Image) -> bool:
    """Tell whether each of two registered pages has print that the other lacks. A mark is in only one."""
    greys = [np.asarray(image.convert("L"), f32) for image in (first, second)]
    contrasts = [abs(grey - np.median(grey)) for grey in greys]
    return all(
        ((ours > MIN_INK_CONTRAST) & erode(theirs <= MAX_PAPER_CONTRAST, 1)).sum() >= MIN_OWN_INK_PIXELS
        for ours, theirs in (contrasts, contrasts[::-1])
    )


def _match_tones(grey: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Map `grey` to the tones of `reference`, by a curve through the medians of its quantile bins."""
    source, target = grey[::2, ::2].ravel(), reference[::2, ::2].ravel()
    bins = np.array_split(np.argsort(source, kind="stable"), TONE_CURVE_KNOTS)
    old, new = np.transpose([(np.median(source[pixels]), np.median(target[pixels])) for pixels in bins])
    slope = (new[-1] - new[0] + 1) / (old[-1] - old[0] + 1)  # The curve is extrapolated with its mean slope.
    return np.interp(grey, old, new) + slope * (grey - grey.clip(old[0], old[-1]))


def _changed_chroma(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return where two chroma planes differ by more than a tint and a loss of saturation explain."""
    dull, vivid = sorted((a - a.mean(), b - b.mean()), key=np.var)
    return abs(dull - vivid * np.clip((dull * vivid).mean() / (vivid.var() + 1e-6), 0, 1)) > CHANGE_THRESHOLD


def _per_block(values: np.ndarray) -> np.ndarray:
    """Return the mean of each whole block."""
    rows, columns = (length // BLOCK_SIDE for length in values.shape)
    return average_map(values[: rows * BLOCK_SIDE, : columns * BLOCK_SIDE], (columns, rows))
