"""Whether two overlaid previews have the same fine detail, as copies do and other shots do not."""

import numpy as np
from PIL import Image

from attnindex.images import Picture
from attnindex.jobs.duplicates.overlay import Overlay
from attnindex.vision.maps import blur_map

FINE, COARSE = 1.0, 2.5  # Detail is the difference of these two blurs: finer than that, JPEG has changed it.
BLOCK = 16  # Pixels on a side of the blocks that are compared.
LEAST_ENERGY = 8.0  # Blocks with less detail in both pictures together, in squared grey levels, say nothing.
LEAST_MEDIAN = 0.88  # The correlation of the median block.
UNLIKE, MOST_UNLIKE = 0.6, 0.4  # At most the second share of them correlate less than the first.
# A watermark is thin or faint. A square of this side, in which every pixel differs by this much, is a thing
# that only one picture shows; at most this share of the pixels may start one.
SOLID_SIDE, SOLID_STEP, MOST_SOLID = 7, 30, 0.003


def same_detail(first: Picture, second: Picture, overlay: Overlay) -> bool:
    """Compare two previews where both show something. `overlay` lays the second on the first."""
    if abs(overlay.turn) * _zoom(first) < _zoom(second):  # The finer preview is resampled onto the coarser.
        first, second, overlay = second, first, overlay.inverse()
    origin, across, down = overlay.forward(np.array([0, 1, 1j]) / _zoom(second)) * _zoom(first)
    terms = [part(step) for part in (np.real, np.imag) for step in (across - origin, down - origin, origin)]
    image = Image.fromarray(first.pixels).convert("RGBA")
    size = second.pixels.shape[1], second.pixels.shape[0]
    warped = np.asarray(image.transform(size, Image.Transform.AFFINE, terms, Image.Resampling.BICUBIC))
    shared = warped[..., 3] == 255

    a, b = _detail(warped), _detail(second.pixels)
    energy = _block_means(a * a + b * b)
    telling = (_block_means(blur_map(shared.astype(np.float32), COARSE)) > 0.999) & (energy > LEAST_ENERGY)
    correlations = 2 * _block_means(a * b)[telling] / energy[telling]
    if not telling.any():
        return False
    if np.median(correlations) < LEAST_MEDIAN or (correlations < UNLIKE).mean() > MOST_UNLIKE:
        return False

    changed = np.zeros_like(shared)
    for channel in range(3):
        steps = warped[..., channel].astype(np.int16) - second.pixels[..., channel]
        changed |= abs(steps - round(steps[shared].mean())) > SOLID_STEP
    return bool(_eroded(changed & shared).sum() <= MOST_SOLID * shared.sum())


def _zoom(picture: Picture) -> float:
    return max(picture.pixels.shape[:2]) / max(picture.size)


def _detail(pixels: np.ndarray) -> np.ndarray:
    grey = (pixels[..., 0].astype(np.float32) + pixels[..., 1] + pixels[..., 2]) / np.float32(3)
    return blur_map(grey, FINE) - blur_map(grey, COARSE)


def _block_means(values: np.ndarray) -> np.ndarray:
    rows, columns = (length // BLOCK for length in values.shape)
    blocks = values[: rows * BLOCK, : columns * BLOCK].reshape(rows, BLOCK, columns, BLOCK)
    return blocks.sum(axis=1, dtype=float).sum(axis=2) / BLOCK**2


def _eroded(mask: np.ndarray) -> np.ndarray:
    for _ in range(SOLID_SIDE - 1):
        mask = mask[1:, 1:] & mask[1:, :-1] & mask[:-1, 1:] & mask[:-1, :-1]
    return mask
