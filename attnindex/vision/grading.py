"""Measuring compression artefacts without a reference: JPEG blockiness, and reduction to a palette."""

import numpy as np

from attnindex.images import Grade, Picture
from attnindex.jit import Array2, Array3, bool_, i32, i64, kernel, u8

JPEG_BLOCK = 8  # JPEG codes square blocks of this many pixels a side.
MAX_GRADIENT = 12  # Gradients are clipped at this many grey levels, since larger ones are real edges.
MAX_PALETTE_COLOURS = 256  # A colour picture with no more colours was reduced to a palette, as in a GIF.
PALETTE_DAMAGE = 40  # A palette adds this much to a picture's damage.


def measure_grade(picture: Picture) -> Grade:
    """Return a picture's grade with its `damage`, which is mainly its blockiness.

    Blockiness is the percentage by which gradients across block borders exceed those inside blocks. It shows
    only at full size, so the damage of a picture that was decoded smaller is not measured.
    """
    if picture.pixels.shape[1::-1] != picture.size or min(picture.size) < 4 * JPEG_BLOCK:
        return picture.grade
    sums = gradients_by_block_offset(picture.pixels)
    blockiness = float(np.mean(sums.max(axis=1) / np.median(sums, axis=1))) - 1
    return picture.grade._replace(
        damage=min(round(100 * blockiness) + PALETTE_DAMAGE * _has_palette(picture.pixels), 255)
    )


@kernel
def gradients_by_block_offset(pixels: Array3[u8]) -> Array2[i64]:
    """Sum the green channel's horizontal and vertical gradients by their offset in a block, starting at 1."""
    rows = (pixels.shape[0] - 1) // JPEG_BLOCK * JPEG_BLOCK
    columns = (pixels.shape[1] - 1) // JPEG_BLOCK * JPEG_BLOCK
    out, across = np.ones((2, JPEG_BLOCK), i64), np.zeros(columns, i32)
    for y in range(rows):
        here, below, down = pixels[y].ravel(), pixels[y + 1].ravel(), 0
        for x in range(columns):
            green = i32(here[3 * x + 1])
            across[x] += min(abs(i32(here[3 * x + 4]) - green), MAX_GRADIENT)
            step = abs(i32(below[3 * x + 1]) - green)
            down += int(step) if step < MAX_GRADIENT else MAX_GRADIENT
        out[1, y % JPEG_BLOCK] += down
    for x in range(columns):
        out[0, x % JPEG_BLOCK] += across[x]
    return out


@kernel
def _has_palette(pixels: Array3[u8]) -> bool:
    """Tell whether a picture has few colours and is not grey. Colours are counted by a 16-bit hash."""
    seen, count, is_grey, flat = np.zeros(2**16, bool_), 0, True, pixels.ravel()
    for i in range(0, len(flat), 3):
        red, green, blue = i64(flat[i]), i64(flat[i + 1]), i64(flat[i + 2])
        slot = (red << 16 | green << 8 | blue) * 0x9E3779B1 >> 16 & 0xFFFF
        count += not seen[slot]
        seen[slot] = True
        is_grey = is_grey and red == green == blue
        if count > MAX_PALETTE_COLOURS:
            return False
    return not is_grey
