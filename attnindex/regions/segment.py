"""A region as the pipeline sees it, before it is described and packed."""

from dataclasses import dataclass

import cv2
import numpy as np

Window = tuple[float, float, float, float]  # A box in fractions of the picture.
WHOLE: Window = (0.0, 0.0, 1.0, 1.0)
MASK_LEVEL = 0.2  # A soft region's mask is where it has this share of its highest weight.
SPREAD = 1.9  # A soft region's box reaches this many standard deviations from its centre.


@dataclass(frozen=True, eq=False)
class Segment:
    """A part of a picture.

    Attributes
    ----------
    weights
        A float32 grid in 0..1 laid over `box`, at any resolution: how much each pixel belongs.
    attention
        How strongly the part draws attention, in 0..1.
    fixation
        Its most salient (x, y), in fractions of the picture.
    """

    box: Window
    weights: np.ndarray
    attention: float
    fixation: tuple[float, float]

    @property
    def area(self) -> float:
        x0, y0, x1, y1 = self.box
        return (x1 - x0) * (y1 - y0) * cv2.mean(self.weights)[0]

    @property
    def mask(self) -> np.ndarray:
        return self.weights >= MASK_LEVEL * self.weights.max()

    def on_grid(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the weights on a grid of `shape` laid over the whole picture."""
        grid = np.zeros(shape[:2], np.float32)
        inside = grid[cells_of(self.box, shape)]
        inside[:] = cv2.resize(self.weights, inside.shape[::-1], interpolation=cv2.INTER_AREA)
        return grid


def cells_of(window: Window, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Return the rows and columns, never none, that a window covers in a grid of `shape`."""
    x0, y0, x1, y1 = window
    height, width = shape[:2]
    top, left = min(round(y0 * height), height - 1), min(round(x0 * width), width - 1)
    return slice(top, max(round(y1 * height), top + 1)), slice(left, max(round(x1 * width), left + 1))


def cut(
    weights: np.ndarray, cells: tuple[int, int, int, int], saliency: np.ndarray, attention: float
) -> Segment:
    """Return the segment whose `weights` cover the box `cells` of the grid of `saliency`."""
    height, width = saliency.shape
    x0, y0, x1, y1 = cells
    x, y = cv2.minMaxLoc(saliency[y0:y1, x0:x1] * weights)[3]
    box = x0 / width, y0 / height, x1 / width, y1 / height
    return Segment(box, weights, attention, ((x0 + x + 0.5) / width, (y0 + y + 0.5) / height))


def from_mask(mask: np.ndarray, saliency: np.ndarray, attention: float) -> Segment:
    """Return the segment of a non-empty boolean mask on the grid of `saliency`."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    weights = mask[y : y + height, x : x + width].astype(np.float32)
    return cut(weights, (x, y, x + width, y + height), saliency, attention)


def whole(saliency: np.ndarray) -> Segment:
    """Return the segment of the entire picture."""
    height, width = saliency.shape
    x, y = cv2.minMaxLoc(saliency)[3]
    return Segment(WHOLE, np.ones((1, 1), np.float32), 1.0, ((x + 0.5) / width, (y + 0.5) / height))


def soft(weights: np.ndarray, saliency: np.ndarray) -> Segment:
    """Return the segment of a map of weights that are not all zero, boxed by its moments."""
    spans = []
    for profile in weights.sum(axis=0), weights.sum(axis=1):
        at, share = np.arange(len(profile)) + 0.5, profile / profile.sum()
        centre = float(share @ at)
        reach = SPREAD * float(share @ (at - centre) ** 2) ** 0.5 + 1
        spans.append((max(round(centre - reach), 0), min(round(centre + reach), len(profile))))
    (x0, x1), (y0, y1) = spans
    return cut(weights[y0:y1, x0:x1], (x0, y0, x1, y1), saliency, 1.0)
