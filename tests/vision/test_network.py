"""The network's kernels and the pooling of its features, each against a plain reference. No download."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from attnindex.geometry.windows import WHOLE
from attnindex.jit import STRIP_ROWS, as_panels, multiply_strip
from attnindex.vision.network import mobilenet
from attnindex.vision.network.convolution import (
    MAX_INT16,
    add_saturating,
    add_upsampled,
    apply_lookup_table,
    convolve,
    convolve_depthwise,
)
from attnindex.vision.network.imagenet import normalised
from attnindex.vision.network.pooling import (
    l2_normalise_rows,
    ordered_matmul,
    patch_contrast,
    pool_features,
    region_coverage,
)
from attnindex.vision.regions.masks import RegionMask

pytestmark = pytest.mark.prebuilt


SHAPES = [(1, 1), (2, 7), (9, 5), (12, 12)]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def plain_sums(values, weights, stride, depthwise):
    size, margin = len(weights), len(weights) // 2
    padded = np.pad(values, ((margin, margin), (margin, margin), (0, 0)))
    windows = sliding_window_view(padded, (size, size), (0, 1))[::stride, ::stride]
    if depthwise:
        return np.einsum("yxcij,ijc->yxc", windows, weights.reshape(size, size, -1))
    return np.tensordot(windows, weights, ((3, 4, 2), (0, 1, 2)))


def plain_outputs(sums, scaling, relu):
    scaled = sums.astype(np.float32) * scaling[0] + scaling[1]
    return np.rint(scaled).clip(0 if relu else -MAX_INT16, MAX_INT16)


def some_scaling(random, outputs):
    """Gains of which the larger saturate some outputs."""
    return np.float32([np.geomspace(1e-4, 0.05, outputs), random.normal(0, 300, outputs)])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("size", "stride", "inputs", "outputs", "relu"),
    [(3, 2, 3, 32, True), (3, 1, 8, 16, False), (1, 1, 96, 48, False), (1, 2, 5, 16, True)],
)
def test_a_convolution_is_exact(random, shape, size, stride, inputs, outputs, relu):
    values = random.integers(-MAX_INT16, MAX_INT16, (*shape, inputs), np.int16)
    weights = random.integers(-400, 400, (size, size, inputs, outputs))
    scaling = some_scaling(random, outputs)
    expected = plain_outputs(plain_sums(values, weights, stride, False), scaling, relu)
    assert np.array_equal(convolve(values, as_panels(weights), scaling, size, stride, relu), expected)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize(("stride", "depth", "relu"), [(1, 64, False), (2, 19, True)])
def test_a_depthwise_convolution_is_exact(random, shape, size, stride, depth, relu):
    values = random.integers(-MAX_INT16, MAX_INT16, (*shape, depth), np.int16)
    weights, scaling = random.integers(-2500, 2500, (size, size, depth)), some_scaling(random, depth)
    expected = plain_outputs(plain_sums(values, weights, stride, True), scaling, relu)
    assert np.array_equal(
        convolve_depthwise(values, weights.astype(np.int16), scaling, stride, relu), expected
    )


def test_the_plain_form_of_the_instruction_is_a_matrix_product(random):
    strip, matrix = random.integers(-999, 999, (STRIP_ROWS, 6), np.int16), random.integers(-999, 999, (6, 32))
    multiply_strip(strip, as_panels(matrix), sums := np.empty((STRIP_ROWS, 32), np.int32))
    assert np.array_equal(sums, strip @ matrix)


def test_sums_of_maps_saturate(random):
    first, second = random.integers(-MAX_INT16, MAX_INT16, (2, 5, 7, 9), np.int16)
    assert np.array_equal(
        add_saturating(first, second), (first.astype(int) + second).clip(-MAX_INT16, MAX_INT16)
    )


def test_a_coarse_map_is_added_with_its_cells_repeated(random):
    fine, coarse = (random.integers(-MAX_INT16, MAX_INT16, (*s, 9), np.int16) for s in [(5, 8), (3, 4)])
    expected = fine.astype(int) + coarse.repeat(2, axis=0).repeat(2, axis=1)[:5]
    assert np.array_equal(add_upsampled(fine, coarse), expected.clip(-MAX_INT16, MAX_INT16))


def test_each_channel_looks_up_its_own_levels(random):
    pixels = random.integers(0, 256, (5, 7, 3), np.uint8)
    levels = random.integers(-999, 999, (256, 3), np.int16)
    assert np.array_equal(apply_lookup_table(pixels, levels), levels[pixels, [0, 1, 2]])


@pytest.fixture(scope="module")
def tensors():
    """A checkpoint of random weights, whose activations stay near 1."""
    random, made = np.random.default_rng(1), {}
    for layer in mobilenet.LAYERS:
        convolution, normalisation = mobilenet.tensor_names(layer)
        shape, spread = (layer.outputs, layer.inputs, layer.size, layer.size), layer.inputs**-0.5 / layer.size
        made[f"{convolution}.weight"] = random.normal(0, spread * (1.4 if layer.relu else 0.9), shape)
        for part, middle in ("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1):
            made[f"{normalisation}.{part}"] = middle + random.uniform(-0.2, 0.2, layer.outputs)
    return made


@pytest.mark.slow
def test_the_whole_network_follows_its_weights_in_floats(tensors, random):
    pixels = random.integers(0, 256, (70, 96, 3), np.uint8)
    values = normalised(pixels)
    for block in mobilenet.BLOCKS:
        entering = values
        for layer in block.layers:
            weights, bias = mobilenet.fold_batch_norm(tensors.get, layer)
            values = plain_sums(values, weights, layer.stride, layer.depthwise) + bias
            values = values.clip(0) if layer.relu else values
        values = values + entering if block.residual else values
    found = mobilenet.MobileNet(mobilenet.quantise(tensors.get))(pixels) / mobilenet.ACTIVATION_SCALE
    assert found.shape == (3, 3, mobilenet.OUTPUT_CHANNELS)
    assert np.linalg.norm(found - values) < 0.03 * np.linalg.norm(values)


def test_no_input_can_overflow_a_sum(tensors):
    for _, weights in np.frombuffer(mobilenet.quantise(tensors.get), mobilenet.PACKED_DTYPE)[0].item():
        assert abs(weights.astype(np.int64)).sum(axis=(0, 1, 2)).max() * MAX_INT16 < 2**31


def test_a_product_adds_in_order(random):
    left = random.normal(size=(5, 40)).clip(0).astype(np.float32)
    right = np.float32(random.normal(size=(40, 37)))
    assert np.array_equal(ordered_matmul(left, right), sum(left[:, [i]] * right[i] for i in range(40)))


def test_rows_of_any_length_become_unit_vectors():
    vectors = np.float32([[3e30, -4e30], [3e-30, 4e-30], [0, 0]])
    assert l2_normalise_rows(vectors) == pytest.approx(np.array([[0.6, -0.8], [0.6, 0.8], [0, 0]]))


@pytest.fixture
def thing_on_ground():
    grid = np.tile(np.float32([2, 0]), (8, 8, 1))
    grid[3:5, 3:5] = 0, 6
    return grid


def test_contrast_is_high_on_an_object_even_if_it_touches_the_frame(thing_on_ground):
    thing_on_ground[4, :3] = 0, 1
    contrast, on_thing = patch_contrast(thing_on_ground), thing_on_ground[..., 1] > 0
    assert contrast[on_thing].min() > 0.9 > 0.02 > contrast[~on_thing].max()


def test_a_region_pools_the_patches_that_it_covers(thing_on_ground):
    boxes = WHOLE, (3 / 8, 3 / 8, 5 / 8, 5 / 8), (2 / 8, 2 / 8, 6 / 8, 6 / 8)
    regions = [RegionMask(box, np.ones((1, 1), np.float32), 1, (0, 0)) for box in boxes]
    cover, _, contrasts = region_coverage(thing_on_ground, regions)
    assert contrasts == pytest.approx([1 / 16, 1, 1 / 4], abs=0.01)
    expected = np.array([[5, 1] / np.sqrt(26), [0, 1], [0.5**0.5] * 2])
    assert pool_features(cover, thing_on_ground.reshape(-1, 2)) == pytest.approx(expected)
