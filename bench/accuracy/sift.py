"""The classic way to recognise an object: OpenCV's SIFT, and RANSAC against every reference in turn."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from attnindex.images import ImageInput, check_box, decode, displayed_size, read
from attnindex.vision.describer import resize_longer_side
from bench.accuracy.peers import Ranking
from tools.datasets.labelled import Box

SIDE = 640  # Pictures are searched at this longer side.
MAX_KEYPOINTS = 1000
RATIO = 0.8  # Lowe's test: a match's distance over that of the second nearest.
TOLERANCE = 5.0  # An inlier is off by at most this many pixels.


class Features(NamedTuple):
    positions: np.ndarray
    descriptors: np.ndarray


class Sift(Ranking):
    """Scores an image by the inliers of a homography."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        super().__init__(files)
        self._stored = [features(file) for file in files.values()]

    def scores(self, image: ImageInput, box: Box | None) -> np.ndarray:
        asked = features(image, box)
        return np.array([inliers(asked, stored) for stored in self._stored])


def features(image: ImageInput, box: Box | None = None, *, side: int = SIDE) -> Features:
    """Return RootSIFT (Arandjelović and Zisserman), whose descriptors have unit length."""
    source = read(image)
    picture = decode(source, side, box and check_box(box, displayed_size(source)))
    grey = cv2.cvtColor(resize_longer_side(picture.pixels, side), cv2.COLOR_RGB2GRAY)
    points, found = cv2.SIFT_create(MAX_KEYPOINTS).detectAndCompute(grey, None)
    found = np.empty((0, 128), np.float32) if found is None else found
    positions = np.array([point.pt for point in points], np.float32).reshape(-1, 2)
    return Features(positions, np.sqrt(found / found.sum(axis=1, keepdims=True).clip(1)))


def matches(asked: Features, stored: Features) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions, in each picture, of the mutual nearest neighbours that pass the ratio test."""
    if min(len(asked.positions), len(stored.positions)) < 2:
        return asked.positions[:0], stored.positions[:0]
    cosines = asked.descriptors @ stored.descriptors.T  # Several times faster than OpenCV's matcher.
    rows, nearest = np.arange(len(cosines)), cosines.argmax(axis=1)
    best = cosines[rows, nearest]
    mutual = best >= cosines.max(axis=0)[nearest]  # Or a map that collapses to a point has many inliers.
    cosines[rows, nearest] = -1
    kept = mutual & (1 - best < RATIO**2 * (1 - cosines.max(axis=1)))
    return asked.positions[kept], stored.positions[nearest[kept]]


def inliers(asked: Features, stored: Features) -> int:
    ours, theirs = matches(asked, stored)
    mask = cv2.findHomography(theirs, ours, cv2.RANSAC, TOLERANCE)[1] if len(ours) > 3 else None
    return 0 if mask is None else int(mask.sum())
