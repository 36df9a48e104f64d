"""The input normalisation that networks pretrained on ImageNet expect."""

import numpy as np

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)


def normalised(pixels: np.ndarray) -> np.ndarray:
    """Return uint8 RGB pixels as float32 standard deviations from ImageNet's mean colour."""
    return (pixels / np.float32(255) - IMAGENET_MEAN) / IMAGENET_STD
