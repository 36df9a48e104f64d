"""The scale in which pretrained networks take their pixels."""

import numpy as np

MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # Of ImageNet.


def normalised(pixels: np.ndarray) -> np.ndarray:
    """Return uint8 RGB pixels as float32 deviations from ImageNet's mean colour."""
    return (pixels / np.float32(255) - MEAN) / DEVIATION
