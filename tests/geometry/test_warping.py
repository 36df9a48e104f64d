"""Sampling through a homography, against OpenCV."""

import cv2
import numpy as np
import pytest

from attnindex.geometry.warping import OUTSIDE, ImagePyramid, warp, warp_mesh
from tests.support.prints import cover

pytestmark = pytest.mark.prebuilt


def test_warp_samples_bilinearly():
    grey = np.asarray(cover(0).convert("L"))
    homography = np.array([[1.2, 0.3, 20], [-0.2, 1.1, 60], [0.001, 0.0005, 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    expected = cv2.warpPerspective(grey.astype(np.float32), homography, (90, 70), flags=flags)
    assert np.abs(warp(grey, homography, 70, 90) - expected).mean() < 0.2
    assert (warp(grey, homography * (1, 1, -1), 8, 8) == OUTSIDE).all()


def test_a_mesh_warp_follows_the_flow_and_then_the_homography():
    grey, homography = (
        np.asarray(cover(0).convert("L")),
        np.array([[9, 2, 20], [-1, 8, 60], [0.002, 0.001, 1]]),
    )
    corners = np.mgrid[:11, :13][::-1]
    flow = np.float32([0.04 * corners[1] + 0.3, -0.03 * corners[0]])
    x, y = (np.mgrid[:80, :96][::-1] + 0.5) / 8
    seen = cv2.perspectiveTransform(np.dstack([x + 0.04 * y + 0.3, y - 0.03 * x]), homography) - 0.5
    expected = cv2.remap(grey.astype(np.float32), seen.astype(np.float32), None, cv2.INTER_LINEAR)
    assert abs(warp_mesh(grey, homography.ravel(), flow, 8) - expected).mean() < 0.3


@pytest.mark.parametrize("shape", [(320, 240), (226, 170), (113, 85), (40, 30)])
def test_a_view_of_any_size_is_near_the_area_average(shape):
    grey = cv2.GaussianBlur(np.asarray(cover(0).convert("L")), (0, 0), 1)
    expected = cv2.resize(grey, shape[::-1], interpolation=cv2.INTER_AREA)
    assert abs(ImagePyramid(grey).view(np.eye(3), shape) - expected).mean() < 1.5
