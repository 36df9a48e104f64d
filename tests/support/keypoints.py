"""The keypoints of a picture, without its regions."""

import numpy as np

from attnindex.images import Picture
from attnindex.vision.keypoints.extraction import STORED_EXTRACTION, find_keypoints


def keypoints(image, extraction=STORED_EXTRACTION, attention=None, **options):
    pixels = np.asarray(image)
    attention = np.ones((1, 1), np.float32) if attention is None else attention
    return find_keypoints(Picture(pixels, image.size), pixels, attention, extraction, **options)[0]
