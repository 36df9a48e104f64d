"""Reproducing one picture, the *target*, from another, the *source*, at the target's full size.

The source is resampled and filtered as a program would have done it. What then remains is split, for each
DCT coefficient, into what the target's own quantisation explains, and an *excess* that the source lacks.
"""

from itertools import chain, product
from typing import NamedTuple

import numpy as np
from PIL import Image

from attnindex.duplicates.pixels import BORDER, Sharpness, relative_sharpness
from attnindex.duplicates.quantisation import (
    BLOCK,
    block_dct,
    earlier_steps,
    lattice_fit,
    recompressed,
    resampled_steps,
)
from attnindex.duplicates.registration import Registration, overlap, resample
from attnindex.duplicates.versions import Rendition, Version
from attnindex.geometry.boxes import Box
from attnindex.geometry.frozen.maps import average_map
from attnindex.geometry.smoothing import soften
from attnindex.geometry.windows import Window
from attnindex.jit import f32

TILE_SIDE = 1024  # Pictures are compared a tile at a time, which bounds the memory.
SAMPLE_SIDE = 256  # The resampling and the filter are chosen on the most detailed square of this side.
REGION_BLOCKS = 4  # The misfit is averaged over squares of this many blocks a side.
BLUR_PASSES = 1, 2, 9  # A filter mixes the picture with its blurs, each of so many more passes of `soften`.
FILTER_MARGIN = 12  # The widest blur reaches this many pixels.
MAX_FILTERED_EXCESS = 0.5  # A filter is assumed only if it leaves no more than this fraction of the excess.
PIXEL_ROUNDING = 0.5  # Rounding to whole grey levels moves a coefficient by up to about this much.
CLIPPING_MARGIN = 12  # Within this many levels of black or white, added grain is cut off.
MIN_IMPRINT_STEP_RATIO = 2.4  # On a shared grid, only steps this many times finer show an imprint.
MIN_RESAVED_RATIO = 1.2  # Earlier steps that are no coarser than this may be the stated ones, misjudged.
KERNELS = (
    Image.Resampling.BICUBIC,
    Image.Resampling.LANCZOS,
    Image.Resampling.BILINEAR,
    Image.Resampling.BOX,
    Image.Resampling.NEAREST,
)


class Reproduction(NamedTuple):
    """How well a source reproduces a target. Errors are mean squares, in grey levels.

    Attributes
    ----------
    excess
        What the target's own quantisation does not explain.
    concentration
        The excess in the source's more detailed blocks, over that in its plainer ones. A codec errs most
        where there is detail, whereas added grain lies everywhere alike.
    misfit, peak_misfit
        What the source's does not explain either, in the whole target and in its worst region.
    imprint
        How well the source fits the lattice of the target's JPEG coefficients. It can do so only if it was
        made from the target.
    is_resaved
        Whether the target shows a coarser quantisation than its file has.
    sharpness
        The target's finest detail, relative to that of the source when it is only resampled.
    """

    excess: float
    concentration: float
    misfit: float
    peak_misfit: float
    imprint: float
    is_resaved: bool
    sharpness: Sharpness


class _Model(NamedTuple):
    """One way to make the target from a `source` that is registered to it. `weights` are a filter's."""

    source: Rendition
    kernel: Image.Resampling
    weights: np.ndarray | None = None

    def resampled(self, box: Box) -> Image.Image:
        return resample(self.source, box, np.subtract(box[2:], box[:2]), self.kernel)

    def layers(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Return the resampled source in a box of the target, and what each blur adds to it."""
        x0, y0 = np.maximum(np.subtract(box[:2], FILTER_MARGIN), np.ceil(self.source.box[:2])).astype(int)
        x1, y1 = np.minimum(np.add(box[2:], FILTER_MARGIN), np.floor(self.source.box[2:])).astype(int)
        blurs = [np.asarray(self.resampled((x0, y0, x1, y1)), f32)]
        for passes in BLUR_PASSES:
            blurs.append(soften(blurs[-1], passes))
        inside = np.array([blur[box[1] - y0 : box[3] - y0, box[0] - x0 : box[2] - x0] for blur in blurs])
        return inside[0], inside[1:] - inside[0]

    def predict(self, box: Box) -> np.ndarray:
        if self.weights is None:
            return np.asarray(self.resampled(box))
        plain, blurs = self.layers(box)
        return np.rint(plain + np.tensordot(self.weights, blurs, 1)).clip(0, 255).astype(np.uint8)

    def with_filter(self, box: Box, target: np.ndarray) -> "_Model":
        """Return the model with the filter that fits the `target` in `box` best, by least squares."""
        plain, blurs = self.layers(box)
        weights = np.linalg.lstsq(blurs.reshape(len(blurs), -1).T, (target - plain).ravel())[0]
        return self._replace(weights=weights.astype(f32))


class _Target:
    """The luma of the picture that is reproduced, in its own pixels.

    Attributes
    ----------
    area, sample
        The whole blocks that are compared, and the most detailed tile of those.
    stated, steps
        Its file's quantisation steps, which are 0 unless it is a JPEG; and those plus any earlier ones.
    """

    def __init__(self, version: Version, shared: Window) -> None:
        assert version.contents
        self._levels = np.asarray(version.luma.image)
        self.area = _whole_blocks(shared, version.contents.grid)
        tiles = chain(*_rows_of_tiles(self.area, SAMPLE_SIDE))
        self.sample = max(tiles, key=lambda box: _detail_energy(self.crop(box)))
        self.stated, earlier = _stated_steps(version), earlier_steps(block_dct(self.crop(self.sample)))
        self.is_resaved = bool(earlier.sum() > MIN_RESAVED_RATIO * self.stated.sum())
        self._coarsest = earlier if self.is_resaved else self.stated
        self.steps = self.stated + earlier * self.is_resaved

    def crop(self, box: Box) -> np.ndarray:
        return self._levels[box[1] : box[3], box[0] : box[2]]

    def squared_error(self, model: _Model) -> float:
        return float(np.square(self.crop(self.sample) - model.predict(self.sample).astype(f32)).mean())

    def errors(self, model: _Model, box: Box, slack: np.ndarray | float = 0) -> np.ndarray:
        """Return three planes for the blocks in a box.

        They are the excess, what is left of it beyond a further `slack`, and the prediction's contrast, which
        is NaN where it comes near to black or white.
        """
        predictions = [model.predict(box)]
        if self._coarsest.any():  # Clipping to black and white adds errors, which only compressing repeats.
            predictions.append(np.asarray(recompressed(Image.fromarray(predictions[0]), self._coarsest)))
        allowed = self.steps.clip(min=1) / 2 + PIXEL_ROUNDING
        beyond = np.array(
            [abs(block_dct(self.crop(box).astype(f32) - each)) - allowed for each in predictions]
        )
        errors = [np.square(each.clip(min=0)).mean(axis=-1).min(axis=0) for each in (beyond, beyond - slack)]
        blocks = predictions[0].reshape(-1, BLOCK, beyond.shape[2], BLOCK)
        low, high = blocks.min(axis=1).min(axis=2), blocks.max(axis=1).max(axis=2)
        is_clear = (low >= CLIPPING_MARGIN) & (high <= 255 - CLIPPING_MARGIN)
        return np.array([*errors, np.where(is_clear, high - low, np.nan)], f32)


def reproduce(
    target: Version, source: Version, registration: Registration, tones: list[int] | None = None
) -> Reproduction:
    """Reproduce the luma of `target` from that of `source`, which `registration` maps onto it.

    `tones` is a look-up table for the source's grey levels.
    """
    luma = source.luma._replace(image=source.luma.image.point(tones)) if tones else source.luma
    snapped = registration.snapped(target.entry.size, source.entry.size)
    placed = [each.apply(luma) for each in (snapped, registration)]
    wanted = _Target(target, overlap(target.luma, placed[1]))
    sample = wanted.sample
    plain = min((_Model(*each) for each in product(placed, KERNELS)), key=wanted.squared_error)
    filtered = plain.with_filter(sample, wanted.crop(sample))
    plain_excess, filtered_excess = (wanted.errors(each, sample)[0].mean() for each in (plain, filtered))
    model = filtered if filtered_excess < MAX_FILTERED_EXCESS * plain_excess else plain

    predictions = [block_dct(each.predict(sample)) for each in (plain, filtered)]
    table = _stated_steps(source).reshape(BLOCK, BLOCK)
    theirs = (table.T if registration.transposed else table).ravel()
    shares_grid = _shares_grid(target, source, snapped)
    # Two JPEGs of one picture may have rounded it in opposite directions, unless their lattice is the same.
    shares_lattice = shares_grid and (theirs == wanted.steps).all()
    slack = 0 if shares_lattice else resampled_steps(theirs, abs(registration.scale)) / 2
    # On a shared grid, the source's own lattice may meet the target's by chance, unless it is far finer.
    imprinted = np.where(shares_grid & (MIN_IMPRINT_STEP_RATIO * theirs > wanted.stated), 0, wanted.stated)

    tiles = _rows_of_tiles(wanted.area, TILE_SIDE)
    excess, misfit, contrast = np.block(
        [[wanted.errors(model, each, slack) for each in row] for row in tiles]
    )
    by_contrast = np.argsort(contrast, axis=None)[: np.isfinite(contrast).sum()]
    plainer, detailed = np.array_split(excess.ravel()[by_contrast], 2)
    rows, columns = (max(length // REGION_BLOCKS, 1) for length in misfit.shape)
    sharpest = plain._replace(kernel=Image.Resampling.LANCZOS).resampled(sample)
    return Reproduction(
        excess=float(excess.mean()),
        concentration=float(detailed.sum() / (plainer.sum() + 1e-6)),
        misfit=float(misfit.mean()),
        peak_misfit=float(average_map(misfit, (columns, rows)).max()),
        imprint=max(lattice_fit(each, imprinted) for each in predictions),
        is_resaved=wanted.is_resaved,
        sharpness=relative_sharpness(Image.fromarray(wanted.crop(sample)), sharpest)[0],
    )


def _shares_grid(target: Version, source: Version, snapped: Registration) -> bool:
    """Tell whether the source's JPEG blocks lie exactly on the target's."""
    assert target.contents and source.contents
    origin = (
        np.multiply(source.contents.grid[:: -1 if snapped.transposed else 1], snapped.scale) + snapped.shift
    )
    return bool((abs(snapped.scale) == 1).all() and not ((origin - target.contents.grid) % BLOCK).any())


def _stated_steps(version: Version) -> np.ndarray:
    steps = version.contents.steps if version.contents else None
    return np.zeros(BLOCK * BLOCK, f32) if steps is None else steps.ravel().astype(f32)


def _detail_energy(grey: np.ndarray) -> float:
    return float(np.square(np.diff(grey[::4].astype(f32))).sum())


def _whole_blocks(box: Window, grid: tuple[int, int]) -> Box:
    """Shrink a box, less its border, to the whole blocks of a grid that starts at (x, y)."""
    x0, y0 = (np.ceil((np.add(box[:2], BORDER) - grid) / BLOCK) * BLOCK + grid).astype(int).tolist()
    x1, y1 = (np.floor((np.subtract(box[2:], BORDER) - grid) / BLOCK) * BLOCK + grid).astype(int).tolist()
    return x0, y0, x1, y1


def _rows_of_tiles(box: Box, side: int) -> list[list[Box]]:
    x0, y0, x1, y1 = box
    return [
        [(x, y, min(x + side, x1), min(y + side, y1)) for x in range(x0, x1, side)]
        for y in range(y0, y1, side)
    ]
