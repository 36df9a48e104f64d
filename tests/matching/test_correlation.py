"""The kernels of direct alignment, against plain references."""

import cv2
import numpy as np
import pytest

from attnindex.geometry.warping import warp
from attnindex.matching import correlation
from tests.support.prints import cover

pytestmark = pytest.mark.prebuilt


@pytest.mark.parametrize("motion", range(8))
def test_ecc_step_gives_each_cells_correlation_and_the_step_that_undoes_a_motion(motion):
    grey = cv2.GaussianBlur(np.asarray(cover(0).convert("L")), (0, 0), 1.5)
    centred = np.array([[32, 0, 120], [0, 32, 160], [0, 0, 1.0]])  # From half sides of a view of 64 pixels.

    def view(change, border):
        start = (0.5 - border) / 32 - 1
        pixels = np.array([[1 / 32, 0, start], [0, 1 / 32, start], [0, 0, 1]])
        return warp(grey, centred @ change @ pixels, 64 + 2 * border, 64 + 2 * border)

    seen, wanted = view(np.eye(3), 1) * 0.7 + 20, view(np.eye(3) + 0.01 * correlation.MOTIONS[motion], 0)
    found = np.empty((2, 8, 8), np.float32)
    normal = correlation.ecc_step(seen, wanted[None], np.ones((8, 8), np.float32), found)
    assert np.linalg.solve(normal[:, :8], normal[:, 8]) == pytest.approx(0.01 * np.eye(8)[motion], abs=0.004)
    a, b = (each.reshape(8, 8, 8, 8) for each in (seen[1:-1, 1:-1], wanted))
    a, b = (each - each.mean(axis=(1, 3), keepdims=True) for each in (a, b))
    aa, bb, ab = (product.sum(axis=(1, 3)) for product in (a * a, b * b, a * b))
    assert found[correlation.CORRELATION] == pytest.approx(
        ab / np.sqrt((aa + correlation.NOISE_ENERGY) * (bb + correlation.NOISE_ENERGY)), abs=1e-3
    )


def test_best_shift_finds_a_part_whatever_the_light():
    view = np.asarray(cover(0).convert("L").reduce(4), np.float32)[:48, :56]
    assert correlation.best_shift(view, view[5:29, 20:52] * 0.5 + 30) == (8, -7)
