import colorsys

import numpy as np
import pytest
from skimage import data

from attnindex.presets.default.layout import SIMHASH
from attnindex.vision.descriptors import hsv as colour
from attnindex.vision.descriptors import shape, texture
from attnindex.vision.descriptors.appearance import (
    ASPECT_BIN_WIDTH,
    COLOUR_POWER,
    describe_appearance,
    describe_patches,
    hellinger_bytes,
)
from attnindex.vision.descriptors.parts import CHROMATIC, PARTS, TYPICAL
from attnindex.vision.descriptors.patches import PATCH_SIDE as SIDE
from attnindex.vision.descriptors.simhash import ROTATION_STEP, VECTOR_STEP, rotation
from attnindex.vision.regions.masks import RegionMask

pytestmark = pytest.mark.prebuilt


RANDOM = np.random.default_rng(0)
PATCH = np.ascontiguousarray(data.astronaut()[::6, ::6][:SIDE, :SIDE])[None]
WEIGHTS = RANDOM.random((1, SIDE, SIDE), np.float32)


def shares(position, count, *, cyclic=False):
    gap = abs(np.asarray(position)[..., None] - np.arange(count))
    return np.maximum(1 - (np.minimum(gap, count - gap) if cyclic else gap), 0)


def test_colour_histograms_equal_plain_soft_binning():
    gains, tinted, greys = np.float32([1.05, 1, 0.95]), 0, 0
    for y in range(0, SIDE, 2):
        for x in range(y // 2 % 2, SIDE, 2):
            rgb = PATCH[0, y, x] * gains.astype(float)
            saturation, value = np.ptp(rgb) / (rgb.max() + colour.DARK_OFFSET), rgb.max() / 255
            coloured = np.interp(saturation, colour.GREY_FADE, [0, 1])
            h = shares(colorsys.rgb_to_hsv(*rgb)[0] * colour.HUE_BINS, colour.HUE_BINS, cyclic=True)
            s = shares(np.interp(saturation, colour.SATURATION_RANGE, [0, 2]), 3)
            v = shares(np.interp(value, colour.VALUE_RANGE, [0, 1]), 2)
            tinted += WEIGHTS[0, y, x] * coloured * np.einsum("h,s,v", h, s, v).ravel()
            greys += WEIGHTS[0, y, x] * (1 - coloured) * shares(min(value, 1) * 5, 6)
    np.testing.assert_allclose(
        colour.colour_histograms(PATCH, WEIGHTS, gains)[0], [*tinted, *greys], atol=0.02
    )


def test_gradient_histograms_equal_plain_soft_binning():
    grey = np.ascontiguousarray(PATCH[..., 1])
    dy, dx = (2 * change[1:-1, 1:-1] for change in np.gradient(grey[0].astype(float)))
    strength = np.hypot(dx, dy) * (
        shape.OUTSIDE_WEIGHT + (1 - shape.OUTSIDE_WEIGHT) * np.sqrt(WEIGHTS[0, 1:-1, 1:-1])
    )
    y, x = np.mgrid[1 : SIDE - 1, 1 : SIDE - 1]
    angle, outward = np.arctan2(dy, dx), x + 1j * y - (SIDE - 1) / 2 * (1 + 1j)
    cells = shares(angle % np.pi / np.pi * 8, 8, cyclic=True) * strength[..., None]
    rings = shares(abs(np.angle(np.exp(1j * angle) / outward)) / np.pi * 5, 6) * strength[..., None]
    ring = np.minimum(abs(outward) / (SIDE / 2) * 8 / shape.OUTER_RADIUS, 7).astype(int)
    cell = y * 8 // SIDE * 8 + x * 8 // SIDE
    found = shape.gradient_histograms(grey, WEIGHTS)[0]
    cells = np.array([cells[cell == place].sum(axis=0) for place in range(64)]).reshape(8, 8, 8)
    rings = np.array([rings[ring == place].sum(axis=0) for place in range(8)])
    coarse = shares(np.arange(8) / 2 - 0.25, 4)
    grid = np.einsum("yr,xc,yxa->rca", coarse, coarse, cells)
    folded = grid[:, :2] + grid[:, :1:-1, -np.arange(8)]
    for result, expected in zip(np.split(found, [shape.GRID_BINS]), (folded, coarse.T @ rings), strict=True):
        assert abs(result - expected.ravel()).sum() < 0.02 * expected.sum()


def test_texture_histograms_equal_plain_counting():
    planes = np.ascontiguousarray(PATCH.transpose(3, 0, 1, 2))
    expected = np.zeros((5, 2, texture.PATTERN_BINS))
    for number, (plane, radius, step) in enumerate(texture.LTP_PASSES):
        values = planes[plane, 0].astype(int)
        ring = np.rint(radius * np.exp(1j * np.arange(8) * np.pi / 4))
        for y in range(4, SIDE - 4):
            for x in range(4 + y % 2, SIDE - 4, 2):
                change = values[y + ring.imag.astype(int), x + ring.real.astype(int)] - values[y, x]
                for sign, bits in enumerate([change > step, change < -step]):
                    pattern = bits.sum() if (bits != np.roll(bits, 1)).sum() <= 2 else 9
                    expected[number, sign, pattern] += WEIGHTS[0, y, x]
    np.testing.assert_allclose(texture.texture_histograms(planes, WEIGHTS)[0], expected.ravel(), rtol=1e-4)


def test_quantised_rows_have_one_length():
    histograms = np.vstack([RANDOM.random((3, 40)) ** 6, np.zeros(40)])
    roots = histograms[:3] ** 0.5
    expected = [*(255 * roots / np.linalg.norm(roots, axis=1, keepdims=True)), np.zeros(40)]
    np.testing.assert_allclose(hellinger_bytes(histograms), expected, atol=0.51)


def test_the_parts_are_quantised_one_by_one():
    gains = np.ones(3, np.float32)
    planes = texture.ycrcb_planes(PATCH)
    roots = np.hstack(
        [
            colour.colour_histograms(PATCH, WEIGHTS, gains) ** COLOUR_POWER,
            shape.gradient_histograms(planes[0], WEIGHTS) ** 0.5,
            texture.texture_histograms(planes, WEIGHTS) ** 0.5,
            shares([2 + np.log(1.5) / ASPECT_BIN_WIDTH], PARTS["aspect"]) ** 0.5,
        ]
    )
    parts = np.split(roots[0], np.cumsum(list(PARTS.values()))[:-1])
    expected = np.hstack([255 * part / np.linalg.norm(part) for part in parts])
    np.testing.assert_allclose(
        describe_patches(PATCH, WEIGHTS, WEIGHTS, gains, [1.5])[0], expected, atol=0.51
    )


def described(pixels):
    return (
        describe_appearance(
            np.ascontiguousarray(pixels), [RegionMask((0, 0, 1, 1), np.ones((1, 1), np.float32), 1, (0, 0))]
        )[0]
        - TYPICAL
    )


def test_the_descriptor_survives_mirroring_and_scaling():
    cat, coffee = data.chelsea()[:300, :300], data.coffee()[:300, :300]
    apart = np.linalg.norm(described(cat) - described(coffee))
    assert len(described(cat)) == sum(PARTS.values())
    assert np.linalg.norm(described(cat) - described(cat[:, ::-1])) < 0.15 * apart
    assert np.linalg.norm(described(cat) - described(cat[::2, ::2])) < 0.15 * apart


@pytest.mark.parametrize("width", [40, 319, 500])
def test_the_rotation_is_orthonormal(width):
    assert np.linalg.svd(rotation(width, 192), compute_uv=False) == pytest.approx(1, abs=1e-4)


def test_rotating_is_exact_so_the_order_of_its_sums_cannot_matter():
    descriptors = RANDOM.integers(0, 256, (4, len(TYPICAL)), np.uint8)
    steps = np.rint((descriptors - TYPICAL) * SIMHASH.weights / VECTOR_STEP).astype(int)
    exact = steps @ (rotation(len(TYPICAL), 192) / ROTATION_STEP).astype(int)
    expected = (exact * VECTOR_STEP * ROTATION_STEP).astype(np.float32)
    np.testing.assert_array_equal(SIMHASH.rotate(descriptors, scene=False), expected)


def test_white_balance_undoes_a_cast_but_not_a_coloured_background():
    lamp, lawn = (np.full((40, 40, 3), rgb, np.uint8) for rgb in [(220, 200, 170), (60, 160, 40)])
    assert np.ptp(lamp[0, 0] * colour.white_balance(lamp)) < 20
    assert colour.white_balance(lawn) == pytest.approx(1)


def test_the_stored_layout_is_that_of_the_histograms():
    planes = texture.LTP_PASSES[:, 0]
    assert PARTS["colour"] == colour.CHROMATIC_BINS + colour.GREY_BINS
    assert (PARTS["grid"], PARTS["rings"]) == (shape.GRID_BINS, shape.RING_BINS)
    assert PARTS["texture"] == 2 * texture.PATTERN_BINS * np.count_nonzero(planes == 0)
    assert PARTS["tint"] == 2 * texture.PATTERN_BINS * np.count_nonzero(planes > 0)
    assert CHROMATIC.stop == colour.CHROMATIC_BINS
