"""Smoothing and halving, against plain references."""

import numpy as np
import pytest
from scipy import ndimage

from attnindex.geometry.smoothing import halved, smoothed, soften


def smooth(values, step=1):
    taps = np.zeros(2 * step + 1)
    taps[::step] = 0.25, 0.5, 0.25
    return ndimage.convolve(values.astype(float), np.outer(taps, taps), mode="nearest")


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (30, 17)])
def test_softening_is_a_repeated_binomial_filter(shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_allclose(soften(values, 2), smooth(smooth(values)), atol=1e-6)
    np.testing.assert_allclose(smoothed(values, 3), smooth(values, 3), atol=1e-6)


def test_halving_takes_the_means_of_blocks():
    values = np.random.default_rng(0).random((7, 10), np.float32)
    np.testing.assert_allclose(halved(values), values[:6].reshape(3, 2, 5, 2).mean(axis=(1, 3)), atol=1e-6)
