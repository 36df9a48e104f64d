"""SIFT keypoints as a saliency map (Özyer, Algorithm 6)."""

import cv2
import numpy as np


def sift_map(pixels: np.ndarray) -> np.ndarray:
    """Return the sum of one Gaussian for each SIFT keypoint of an RGB picture, as wide as its scale."""
    keypoints = cv2.SIFT.create().detect(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))
    x, y, size = np.array([(*point.pt, point.size) for point in keypoints], np.float32).reshape(-1, 3).T
    sigma = size / 2  # OpenCV gives a diameter.
    down, across = (
        np.exp(-0.5 * ((np.arange(length, dtype=np.float32)[:, None] - centre) / sigma) ** 2)
        for length, centre in zip(pixels.shape[:2], (y, x), strict=True)
    )
    return down @ across.T
