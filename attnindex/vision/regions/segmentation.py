"""The attention map and regions of one picture, and how a user's boxes change them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from attnindex.geometry.frozen.maps import resize_map
from attnindex.geometry.windows import Window, cells_of
from attnindex.vision.attention.itti_koch import Attention
from attnindex.vision.maps import normalise_max
from attnindex.vision.regions.masks import RegionMask, from_attention_map, from_cells

MIN_BOX_WEIGHT = 1e-3  # Every pixel of a user's box keeps this weight, so that a featureless box works too.
MIN_FULL_BOX_WEIGHT = 0.5  # A box around the whole picture keeps more, since the object may fill it.
MAX_IGNORED_SHARE = 0.5  # A region is dropped if more than this share of it lies in ignored boxes.


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A picture at working size, with its attention and regions.

    Attributes
    ----------
    attention
        The result of the Itti-Koch model.
    weights
        The preset's own attention map: float32 in 0..1 and not all zero, at any resolution.
    regions
        The whole picture, everything attended, and then the objects, the most attended first.
    half
        `halve(pixels)`, if computing the attention has made it already.
    """

    pixels: np.ndarray
    attention: Attention
    weights: np.ndarray
    regions: tuple[RegionMask, ...]
    half: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        pixels: np.ndarray,
        attention: Attention,
        weights: np.ndarray,
        objects: Sequence[RegionMask],
        half: np.ndarray | None = None,
    ) -> Self:
        """Return the segmentation that has these `objects`, after the scene and the attended region."""
        saliency = resize_map(attention.saliency, weights.shape[::-1])
        # Where nothing stands out, everything is attended.
        weights = normalise_max(weights + np.float32(1e-9))
        scene = from_cells(np.ones((1, 1), np.float32), (0, 0, *saliency.shape[::-1]), saliency)
        return cls(pixels, attention, weights, (scene, from_attention_map(weights, saliency), *objects), half)

    def within(self, window: Window) -> Self:
        """Keep only what lies in `window`, which becomes both the scene and the attended region."""
        rows, columns = cells_of(window, self.weights.shape)
        inside = self.weights[rows, columns]
        # The user has said that an object is here, so its less salient parts count for more than usual.
        is_whole = window[0] <= 0 and window[1] <= 0 and window[2] >= 1 and window[3] >= 1
        weights = np.sqrt(normalise_max(inside)).clip(MIN_FULL_BOX_WEIGHT if is_whole else MIN_BOX_WEIGHT)
        target = from_cells(weights, (columns.start, rows.start, columns.stop, rows.stop), self.weights)
        regions = replace(target, weights=np.ones_like(weights)), target
        return replace(self, weights=target.on_grid(self.weights.shape), regions=regions)

    def without(self, windows: Sequence[Window]) -> Self:
        """Drop the regions that lie in `windows`, and reweight the rest (Li et al., section 3.1.3)."""
        kept = np.ones_like(self.weights)
        for window in windows:
            kept[cells_of(window, kept.shape)] = 0
        scene, _, *objects = self.regions
        scene = _masked(replace(scene, weights=np.ones_like(kept[cells_of(scene.box, kept.shape)])), kept)
        if not scene.weights.any():
            raise ValueError("the ignored boxes cover all of the query")
        weights = normalise_max(self.weights * scene.on_grid(kept.shape))
        left = [
            rest for old in objects if (rest := _masked(old, kept)).area > (1 - MAX_IGNORED_SHARE) * old.area
        ]
        return replace(self, weights=weights, regions=(scene, from_attention_map(weights, weights), *left))


def _masked(region: RegionMask, kept: np.ndarray) -> RegionMask:
    inside = resize_map(kept[cells_of(region.box, kept.shape)], region.weights.shape[::-1])
    return replace(region, weights=region.weights * inside)
