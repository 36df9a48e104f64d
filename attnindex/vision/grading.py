"""Measuring the marks that compression has left on a picture: JPEG's blocks, and a palette's few colours."""

import numpy as np

from attnindex.images import Grade, Picture
from attnindex.jit import Array2, Array3, bool_, i32, i64, kernel, u8

BLOCK = 8
STEEPEST = 12  # Grey levels. Higher steps are the picture's own edges, and count as this.
PALETTE, PALETTE_DAMAGE = 256, 40  # A colour picture with no more colours than this counts as this damaged.


def graded(picture: Picture) -> Grade:
    """Return a picture's grade with its `damage`: by how many per cent its steps are higher between blocks.

    That shows only in the file's own pixels, so a picture that was reduced gets none.
    """
    if picture.pixels.shape[1::-1] != picture.size or min(picture.size) < 4 * BLOCK:
        return picture.grade
    steps = _steps(picture.pixels)
    blocks = float(np.mean(steps.max(axis=1) / np.median(steps, axis=1))) - 1
    return picture.grade._replace(
        damage=min(round(100 * blocks) + PALETTE_DAMAGE * _has_palette(picture.pixels), 255)
    )


@kernel
def _steps(pixels: Array3[u8]) -> Array2[i64]:
    """Return the summed steps in green between neighbours, across and down, by their place within a block."""
    rows, columns = (pixels.shape[0] - 1) // BLOCK * BLOCK, (pixels.shape[1] - 1) // BLOCK * BLOCK
    out, across = np.ones((2, BLOCK), i64), np.zeros(columns, i32)
    for y in range(rows):
        here, below, down = pixels[y].ravel(), pixels[y + 1].ravel(), 0
        for x in range(columns):
            green = i32(here[3 * x + 1])
            across[x] += min(abs(i32(here[3 * x + 4]) - green), STEEPEST)
            step = abs(i32(below[3 * x + 1]) - green)
            down += int(step) if step < STEEPEST else STEEPEST
        out[1, y % BLOCK] += down
    for x in range(columns):
        out[0, x % BLOCK] += across[x]
    return out


@kernel
def _has_palette(pixels: Array3[u8]) -> bool:
    """Count the colours by a hash of 16 bits, until there are too many."""
    seen, count, is_grey, flat = np.zeros(2**16, bool_), 0, True, pixels.ravel()
    for i in range(0, len(flat), 3):
        red, green, blue = i64(flat[i]), i64(flat[i + 1]), i64(flat[i + 2])
        slot = (red << 16 | green << 8 | blue) * 0x9E3779B1 >> 16 & 0xFFFF
        count, seen[slot], is_grey = count + (not seen[slot]), True, is_grey and red == green == blue
        if count > PALETTE:
            return False
    return not is_grey
