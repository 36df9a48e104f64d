"""Sampling through a homography, against OpenCV."""

import cv2
import numpy as np
import pytest

from attnindex.geometry.warping import OUTSIDE, warp
from tests.support.prints import cover

pytestmark = pytest.mark.prebuilt


def test_warp_samples_bilinearly():
    grey = np.asarray(cover(0).convert("L"))
    homography = np.array([[1.2, 0.3, 20], [-0.2, 1.1, 60], [0.001, 0.0005, 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpPerspective(grey.astype(np.float32), homography, (90, 70), flags=flags)
    assert np.abs(warp(grey, homography, 70, 90) - expected).mean() < 0.2
    assert (warp(grey, homography * (1, 1, -1), 8, 8) == OUTSIDE).all()
