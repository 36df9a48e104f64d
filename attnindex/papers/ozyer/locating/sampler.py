"""Sampling patches at any scale and rotation from a picture that may be very large."""

import math

import cv2
import numpy as np

from attnindex.images import Picture


class PatchSampler:
    """A picture and its mipmap. Coordinates are in pixels of the full-size image that it stands for."""

    def __init__(self, picture: Picture) -> None:
        self.size = picture.size
        self._levels = [picture.pixels]
        while max(self._levels[-1].shape[:2]) > 16:
            height, width, _ = self._levels[-1].shape
            half = max(width // 2, 1), max(height // 2, 1)
            self._levels.append(cv2.resize(self._levels[-1], half, interpolation=cv2.INTER_AREA))

    def sample(
        self, x: float, y: float, extent: tuple[float, float], shape: tuple[int, int], angle: float = 0.0
    ) -> np.ndarray:
        """Return the rectangle of `extent` around (x, y), rotated by `angle`, as (width, height) `shape`.

        Beyond the picture's edge, the edge pixels are repeated.
        """
        # Supersampling by 2 and then averaging gives every scale the same sharpness.
        steps = np.divide(extent, shape) / 2
        ratio = math.sqrt(steps.prod()) * max(self._levels[0].shape[:2]) / max(self.size)
        level = self._levels[min(max(round(math.log2(ratio)), 0), len(self._levels) - 1)]
        last = np.subtract(level.shape[1::-1], 1)
        zoom = (last + 1) / self.size
        cos, sin = math.cos(angle), math.sin(angle)
        linear = zoom[:, None] * np.array([[cos, -sin], [sin, cos]]) * steps
        centre, half_sides = zoom * (x, y) - 0.5, abs(linear) @ shape + 2
        # OpenCV cannot warp from a source with a side above 32,767.
        (x0, y0), (x1, y1) = np.clip([centre - half_sides, centre + half_sides], 0, last).astype(int)
        fine = cv2.warpAffine(
            level[y0 : y1 + 1, x0 : x1 + 1],
            np.column_stack([linear, centre - (x0, y0) - linear @ np.subtract(shape, 0.5)]),
            (2 * shape[0], 2 * shape[1]),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return cv2.resize(fine, shape, interpolation=cv2.INTER_AREA)
