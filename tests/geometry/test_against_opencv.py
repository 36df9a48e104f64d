"""Format 1 indexes were described with OpenCV. The kernels that replace it must agree with it."""

import cv2
import numpy as np
import pytest

from attnindex.geometry.frozen.maps import average_map, resize_map
from attnindex.geometry.frozen.pictures import halve, resize_picture
from attnindex.geometry.windows import cells_of
from attnindex.vision.attention.feature_maps import opponent_channels
from attnindex.vision.attention.objectness import border_cues
from attnindex.vision.descriptors.patches import PATCH_SIDE, cut_patches
from attnindex.vision.descriptors.texture import ycrcb_planes
from attnindex.vision.regions.masks import RegionMask

SIZES = [(1, 1), (2, 7), (9, 1), (24, 16), (48, 32), (61, 47)]
MAX_LEVEL_ERROR = 1  # OpenCV's own 8-bit results differ by this much between processors.


def picture(size):
    return np.random.default_rng(size).integers(0, 256, (*size[::-1], 3), np.uint8)


@pytest.mark.parametrize("old", SIZES)
@pytest.mark.parametrize("new", SIZES)
def test_resizing(old, new):
    pixels = picture(old)
    np.testing.assert_allclose(
        resize_picture(pixels, new), cv2.resize(pixels, new).astype(int), atol=MAX_LEVEL_ERROR
    )
    values = pixels[..., 0] / np.float32(255)
    np.testing.assert_allclose(resize_map(values, new), cv2.resize(values, new), atol=1e-5)
    # OpenCV averages areas only if both sides shrink, or both grow.
    wide = cv2.resize(values, (new[0], old[1]), interpolation=cv2.INTER_AREA)
    expected = cv2.resize(wide, new, interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(average_map(values, new), expected, atol=1e-5)


def test_halving_averages_blocks():
    pixels = picture((48, 32))
    np.testing.assert_array_equal(halve(pixels), (pixels.reshape(16, 2, 24, 2, 3).sum(axis=(1, 3)) + 2) // 4)


@pytest.mark.parametrize("size", SIZES)
def test_pyramid_step(size):
    pixels = picture(size)
    expected = opponent_channels(cv2.pyrDown(pixels), False)
    np.testing.assert_array_equal(opponent_channels(pixels, True), expected)


def test_colour_conversions():
    levels = np.arange(0, 256, 5, dtype=np.uint8)
    pixels = np.stack(np.meshgrid(levels, levels, levels), axis=-1)
    flat = pixels.reshape(-1, len(levels), 3)
    expected = cv2.cvtColor(flat, cv2.COLOR_RGB2YCrCb).transpose(2, 0, 1)
    np.testing.assert_array_equal(ycrcb_planes(pixels).reshape(expected.shape), expected)
    error = border_cues(flat)[0] - cv2.cvtColor(flat, cv2.COLOR_RGB2Lab).transpose(2, 0, 1).astype(int)
    assert abs(error).max() <= MAX_LEVEL_ERROR
    assert (error != 0).mean() < 1e-3


@pytest.mark.parametrize(("side", "halvings"), [(0.01, 0), (0.2, 0), (0.3, 1), (0.6, 2), (0.95, 3)])
def test_patches_are_cut_from_the_level_of_their_size(side, halvings):
    pixels = source = picture((320, 301))
    region = RegionMask(
        (0.03, 0.02, 0.03 + side, 0.02 + side), np.float32(pixels[:9, :7, 0] / 255), 1, (0, 0)
    )
    for _ in range(halvings):
        source = halve(source)
    (patch,), (weights,) = cut_patches(pixels, [region])
    expected = cv2.resize(source[cells_of(region.box, source.shape)], (PATCH_SIDE, PATCH_SIDE))
    np.testing.assert_allclose(patch, expected.astype(int), atol=MAX_LEVEL_ERROR)
    np.testing.assert_allclose(weights, cv2.resize(region.weights, (PATCH_SIDE, PATCH_SIDE)), atol=1e-5)
