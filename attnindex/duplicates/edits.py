"""Telling an edit of a photograph from another picture that is much like it.

An edit may have any tones, and marks such as a caption or a watermark. Marks are added to one picture of the
pair. In a sibling card or a later frame of a burst, each of the two has something that the other lacks.
"""

import numpy as np
from PIL import Image

from attnindex.duplicates.pixels import eroded, has_print
from attnindex.geometry.smoothing import soften
from attnindex.jit import f32

TONES = 12  # The points of the tone curve that undoes a filter.
BLOCK = 16  # Pixels on a side of the blocks in which detail is compared.
LEAST_ENERGY = 3.0  # Blocks with less detail in either picture, in squared grey levels, say nothing.
LEAST_MEDIAN = 0.85  # The correlation of an edit's median block.
UNLIKE, MOST_UNLIKE = 0.6, 0.25  # At most so many blocks keep less than this share of the plainer's detail.
MOST_UNEXPLAINED = 0.02  # And far fewer with no mark in them.
MOST_REPLACED = 0.1  # At most so many have about as much detail in both pictures, but other detail.
REWORDED, MOST_REWORDED = 0.8, 0.03  # On pages, at most so many blocks of print correlate less than this.

STEP = 30  # Levels. A pixel that differs by more has changed.
FEW = 0.0003  # So small a share of the pixels is no more than a slip at some edge.
SOLID_SIDE = 1 / 50  # Of the picture's side. Changes that fill such a square are an area, and not strokes.
INK_LEVELS = 25  # How far a mark strays from its colour.
INKED = 0.8  # This share of an area is of one colour if it is a label, and not a thing that has moved.
LETTERED = 0.93  # This share of all changed pixels is ink, or its blurred edge, in lettering of one colour.
# Lettering with an outline has no one colour, but this many times the detail of what it hides.
BUSIER, MOST_SOLID = 3.0, 0.15  # At most this share of it is areas.
FAINTLY_MARKED = 0.005  # This share of all detail, added where two pictures differ, is a faint watermark.


class Difference:
    """How two small pictures differ, which lie on each other and have one size."""

    def __init__(self, first: Image.Image, second: Image.Image) -> None:
        self._images = first, second
        # (2 pictures, Y Cb Cr, rows, columns), with the second's Y in the tones of the first's.
        self._planes = np.array([each.convert("YCbCr").split() for each in self._images], f32)
        ours, theirs = self._planes
        theirs[0] = _in_tones_of(ours[0], theirs[0])
        self._energies, self._joint = _block_products(ours[0], theirs[0])
        self._changed = abs(ours[0] - theirs[0]) > STEP
        for band in 1, 2:
            self._changed |= _repainted(soften(ours[band], 1), soften(theirs[band], 1))
        self._solid = eroded(self._changed, max(round(SOLID_SIDE * max(first.size) / 2), 2))

    def is_edit(self) -> bool:
        """Whether both are one photograph, but for its tones and for marks."""
        plainer, total = self._energies.min(axis=0), self._energies.sum(axis=0) + 1e-6
        detailed = plainer > LEAST_ENERGY
        if not detailed.any():
            return False
        # A mark adds detail, and leaves what was there. So the plainer picture's must be found in the other.
        correlations, lost = 2 * self._joint / total, self._joint < UNLIKE * plainer
        unmarked = _block_means(self._changed[None])[0] < FEW
        if (
            np.median(correlations[detailed]) < LEAST_MEDIAN
            or lost[detailed].mean() > MOST_UNLIKE
            or (lost & unmarked)[detailed].mean() > MOST_UNEXPLAINED
        ):
            return False
        as_busy = detailed & (4 * plainer > total)
        replaced, reworded = as_busy & (correlations < UNLIKE), as_busy & (correlations < REWORDED)
        may_be_sibling = replaced[detailed].mean() > MOST_REPLACED or (
            reworded[detailed].mean() > MOST_REWORDED and all(map(has_print, self._images))
        )
        # A caption across a book's title replaces detail too, but only one of the pictures has its ink.
        if may_be_sibling and self._lettered(self._changed & self._pixels_of(reworded)) is None:
            return False
        return self._lettered(self._changed) is not None or self._are_other_marks()

    def marked(self) -> int | None:
        """Return which picture of an edit and its original has the marks, as 0 or 1, if one has."""
        if (lettered := self._lettered(self._changed)) is not None:
            return lettered
        differing = 2 * self._joint < UNLIKE * self._energies.sum(axis=0)
        added = (self._energies[1] - self._energies[0])[differing].sum()
        return int(added > 0) if abs(added) > FAINTLY_MARKED * self._energies.sum() else None

    def _lettered(self, where: np.ndarray) -> int | None:
        """Return the picture whose lettering accounts for these changed pixels, if either's does."""
        if where.mean() <= FEW:
            return None
        near = ~eroded(~where, 2) & eroded(np.ones_like(where), 2)
        detail = [sum(((band - soften(band, 4))[near] ** 2).sum() for band in each) for each in self._planes]
        busier = int(detail[1] > detail[0])
        if detail[busier] > BUSIER * detail[1 - busier] and self._solid[where].mean() <= MOST_SOLID:
            return busier
        return next((at for at in (busier, 1 - busier) if self._inked(at, where) >= LETTERED), None)

    def _inked(self, picture: int, where: np.ndarray) -> float:
        """Return the share of these pixels that one ink, laid wholly or partly over the other picture, gives.

        It is 0 if that colour is also all around them, for then it is the ground that a thing has left.
        """
        planes, strokes = self._planes[picture], eroded(where, 1)
        ink = np.median(planes[:, strokes if strokes.mean() > FEW / 2 else where], axis=1, keepdims=True)
        around = ~eroded(~self._changed, 3) & eroded(~self._changed, 1)
        if 2 * (abs(planes[:, around] - ink).max(axis=0) <= INK_LEVELS).sum() > around.sum():
            return 0.0
        found, under = planes[:, where], self._planes[1 - picture][:, where]
        strays = found - found.clip(np.minimum(under, ink), np.maximum(under, ink))
        return float((abs(strays).max(axis=0) <= INK_LEVELS).mean())

    def _are_other_marks(self) -> bool:
        """Whether the changes are a label, a translucent watermark, or another caption in each."""
        solid, strokes = self._solid, eroded(self._changed, 1)
        if solid.mean() > FEW and max(self._inked(at, solid) for at in (0, 1)) < INKED:
            return False
        if strokes.mean() <= FEW:
            return True
        ours, theirs = (np.asarray(image)[strokes] for image in self._images)
        lighter = (self._planes[0, 0] > self._planes[1, 0])[strokes].mean()
        extreme = (_is_black_or_white(ours) | _is_black_or_white(theirs)).mean()
        return bool(max(lighter, 1 - lighter, extreme) >= INKED)

    def _pixels_of(self, blocks: np.ndarray) -> np.ndarray:
        mask, whole = np.zeros_like(self._changed), blocks.repeat(BLOCK, axis=0).repeat(BLOCK, axis=1)
        mask[: whole.shape[0], : whole.shape[1]] = whole
        return mask


def _is_black_or_white(colours: np.ndarray) -> np.ndarray:
    return (colours.min(axis=1) > 255 - INK_LEVELS) | (colours.max(axis=1) < INK_LEVELS)


def _in_tones_of(model: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """Return `grey` under the tone curve that brings it nearest to `model`."""
    wanted, found = model[::2, ::2].ravel(), grey[::2, ::2].ravel()
    runs = np.array_split(np.argsort(found, kind="stable"), TONES)
    old, new = np.transpose([(np.median(found[run]), np.median(wanted[run])) for run in runs])
    slope = (new[-1] - new[0] + 1) / (old[-1] - old[0] + 1)  # Past the darkest and the lightest run.
    return np.interp(grey, old, new) + slope * (grey - grey.clip(old[0], old[-1]))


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
