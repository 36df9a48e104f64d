"""JPEG's quantisation as it shows in pixels: the DCT coefficients of each block lie on a lattice."""

import io
from functools import cache

import numpy as np
from PIL import Image, JpegImagePlugin

from attnindex.jit import f32

BLOCK = 8  # JPEG codes square blocks of this many pixels a side.
MIN_SHOWN_STEP = 4  # A finer lattice is lost in the rounding of the pixels.
MAX_SHOWN_QUALITY = 95  # Above this, few of libjpeg's steps are that coarse.
CHANCE_DEVIATIONS = 2.0  # A fit is lowered by this many standard errors, since few points may fit by chance.
SEARCHED_BLOCKS = 256  # This many blocks are enough to show a table.
MIN_LATTICE_FIT = 0.45  # A picture that fits a lattice this well was once stored with its steps.

_FREQUENCIES, _PLACES = np.ogrid[:BLOCK, :BLOCK]
_COSINES = np.cos((_PLACES + 0.5) * _FREQUENCIES * np.pi / BLOCK) * np.where(_FREQUENCIES, 0.5, 8**-0.5)
_DCT = np.kron(_COSINES, _COSINES).T.astype(f32)


def block_dct(grey: np.ndarray) -> np.ndarray:
    """Return the 64 DCT coefficients of each block of a picture whose sides are multiples of `BLOCK`."""
    rows, columns = (length // BLOCK for length in grey.shape)
    blocks = grey.astype(f32).reshape(rows, BLOCK, columns, BLOCK).swapaxes(1, 2)
    return (blocks.reshape(-1, BLOCK * BLOCK) @ _DCT).reshape(rows, columns, -1)


def recompressed(image: Image.Image, steps: np.ndarray) -> Image.Image:
    """Return an image as it is after JPEG compression with these steps."""
    image.save(file := io.BytesIO(), "JPEG", qtables=[steps.ravel().clip(1, 255).astype(int).tolist()])
    return JpegImagePlugin.JpegImageFile(io.BytesIO(file.getvalue())).copy()


def lattice_fit(coefficients: np.ndarray, steps: np.ndarray) -> float:
    """Return how closely coefficients lie on the multiples of `steps`: up to 1, or about 0 by chance.

    Those that round to 0 are left out, since every smooth picture has many. So is each block's mean,
    which repeats all over a flat area.
    """
    shown = np.flatnonzero(steps[1:] >= MIN_SHOWN_STEP) + 1
    multiples = abs(coefficients[..., shown]) / steps[shown].astype(f32)
    multiples = multiples[multiples > 0.5]
    count = max(len(multiples), 1)
    return float(np.cos(2 * np.pi * multiples).sum() / count - CHANCE_DEVIATIONS * np.sqrt(0.5 / count))


def resampled_steps(steps: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return the steps that would err as much as a JPEG's do, once it is enlarged by (x, y) `scales`."""
    x, y = (np.rint(np.arange(BLOCK) * scale).astype(int).clip(max=BLOCK + 1) for scale in scales)
    # The highest frequency leaks into the next one, and there is nothing beyond that.
    table = np.pad(np.pad(steps.reshape(BLOCK, BLOCK), (0, 1), "edge"), (0, 1))
    return (table[np.ix_(y, x)].ravel() * np.sqrt(scales.prod())).astype(f32)


def earlier_steps(coefficients: np.ndarray) -> np.ndarray:
    """Return the coarsest of libjpeg's tables that a picture shows, even if it was saved again; or zeros."""
    coefficients = coefficients.reshape(-1, BLOCK * BLOCK)
    # The fit is over the most detailed blocks, which saves time.
    coefficients = coefficients[np.argsort(abs(coefficients[:, 1:]).sum(axis=1))[-SEARCHED_BLOCKS:]]
    fits: list[tuple[float, np.ndarray]] = []
    for steps in _standard_tables():
        fit = lattice_fit(coefficients, steps)
        if fits and fits[-1][0] >= max(fit, MIN_LATTICE_FIT):  # Neighbouring qualities fit nearly as well.
            break
        fits.append((fit, steps))
    return fits[-1][1] if fits[-1][0] >= MIN_LATTICE_FIT else np.zeros(BLOCK * BLOCK, f32)


@cache
def _standard_tables() -> list[np.ndarray]:
    """Return libjpeg's steps for luma at each quality, the coarsest first."""
    tables = []
    for quality in range(1, MAX_SHOWN_QUALITY + 1):
        Image.new("L", (1, 1)).save(file := io.BytesIO(), "JPEG", quality=quality)
        tables.append(
            np.array(JpegImagePlugin.JpegImageFile(io.BytesIO(file.getvalue())).quantization[0], f32)
        )
    return tables
