"""Registering two pictures and finding what has changed: against plain references and known answers."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from attnindex.geometry.warping import ImagePyramid
from attnindex.matching import change
from attnindex.matching.change import CHANGED, SAME, UNRELATED, detect_change, network_inputs
from attnindex.matching.deformation import fit_deformation
from attnindex.matching.evidence import (
    CHANGE_FEATURES,
    OUTLIER_NOISE,
    OUTLIER_RATIO,
    cell_moments,
    change_features,
    outlier_map,
)
from attnindex.matching.overlay import overlay, overlay_grid
from attnindex.vision.keypoints.record import Keypoints, pack_places
from tests.support.prints import cover

pytestmark = pytest.mark.prebuilt

GREY = np.asarray(cover(1, (320, 416)).convert("L").reduce(2))  # 20 x 26 cells.
KNOWN = np.ones((1, 1), bool)


def laid(query, known=KNOWN):
    no_flow = np.zeros((2, 27, 21), np.float32)
    return overlay(GREY.astype(np.float32), ImagePyramid(query), np.eye(3), no_flow, query.size, known)


def drawn(draw):
    picture = Image.fromarray(GREY)
    draw(ImageDraw.Draw(picture))
    return np.asarray(picture)


def test_the_flow_undoes_a_bend_under_other_light():
    y, x = np.float32(np.mgrid[:208, :160])
    shift = np.float32([4 * np.sin(y / 70), 3 * np.cos(x / 60)])
    query = cv2.remap(GREY, x - shift[0], y - shift[1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    flow = laid((query * (0.5 + x / 400) + 20).astype(np.uint8)).flow
    assert np.median(np.hypot(*(8 * flow[:, :-1, :-1] - shift[:, ::8, ::8]))) < 0.5


def test_what_is_ignored_or_outside_the_query_is_unseen():
    np.testing.assert_array_equal(
        laid(GREY, np.array([[True, False]])).seen.mean(axis=0), [1] * 10 + [0] * 10
    )
    pose = np.array([[2.0, 0, 0], [0, 1, 0], [0, 0, 1]])
    half = overlay(
        GREY.astype(np.float32),
        ImagePyramid(GREY[:, :80].copy()),
        pose,
        np.zeros((2, 27, 21), np.float32),
        GREY.size,
        KNOWN,
    )
    assert half.seen[:, :10].all() and not half.seen[:, 10:].any()


def test_a_small_view_is_compared_at_its_own_resolution():
    small, large = (ImagePyramid(np.zeros(shape, np.uint8)) for shape in ((104, 80), (600, 500)))
    assert overlay_grid(GREY.shape, small, np.eye(3), (0.5, 0.5))[0] == (15, 12)
    assert overlay_grid(GREY.shape, large, np.eye(3), (0.5, 0.5))[0] == (26, 20)


def test_guided_matching_follows_a_label_round_a_bottle_past_false_matches():
    random = np.random.default_rng(0)
    points, signatures = random.uniform(0.03, 0.97, (150, 2)), random.integers(0, 2**64, 150, np.uint64)

    def bent(x):
        return 0.5 + np.sin(1.8 * (x - 0.5)) / 1.8

    def record(positions):
        places, cells = (
            pack_places(positions, np.full(150, 6), np.zeros(150, int)),
            np.ones((4, 4), np.uint16),
        )
        found = Keypoints((0, 0, 1, 1), (400, 400), signatures, places, cells, cells.astype(np.uint8), 255)
        return np.frombuffer(found.encode(), np.uint64)

    seen = np.column_stack([bent(points[:, 0]), points[:, 1]])
    seen[::5] += random.choice([-0.12, 0.12], (30, 2))
    flow, matches = fit_deformation(record(seen), record(points), np.eye(3).ravel(), 10, 10)
    corners = np.linspace(0, 1, 11)
    assert 115 <= matches <= 120 and abs(flow[0, 5] / 10 - (bent(corners) - corners)).max() < 0.01


def test_the_inputs_are_normalised_locally_and_globally():
    found = laid(255 - GREY // 2, np.array([[True, False]]))
    inputs, grey = network_inputs(found.stored, found.query, found.seen) / change.INPUT_SCALE, found.stored

    def local(values):
        cells = values.reshape(26, 8, 20, 8).mean(axis=(1, 3))
        return ndimage.convolve(cells, np.outer([1, 2, 1], [1, 2, 1]) / 16, mode="nearest")

    variance, noise = grey[:, :80].var(), change.MIN_DEVIATION**2
    gains = (local(grey**2) - local(grey) ** 2 + change.GLOBAL_SHARE * variance + noise) ** -0.5
    expected = (grey - cv2.resize(local(grey), (160, 208))) * cv2.resize(gains, (160, 208))
    np.testing.assert_allclose(inputs[..., 0], expected.clip(-127 / 32, 127 / 32), atol=0.03)
    expected = (grey - grey[:, :80].mean()) / (variance + noise) ** 0.5
    np.testing.assert_allclose(inputs[..., 2], expected.clip(-127 / 32, 127 / 32), atol=0.03)
    assert inputs[:, :72, 1::2].any() and not inputs[:, 88:, 1::2].any()


def test_the_moments_are_the_cells_mean_products():
    inputs = np.random.default_rng(0).integers(-127, 128, (16, 24, 4)).astype(np.int16)
    a, b, c, d = inputs.transpose(2, 0, 1) / change.INPUT_SCALE
    expected = np.array([a * a, b * b, a * b, (c - d) ** 2]).reshape(4, 2, 8, 3, 8).mean(axis=(2, 4))
    np.testing.assert_allclose(cell_moments(inputs), expected, atol=1e-5)


def test_a_cell_is_an_outlier_by_how_much_more_it_differs_than_the_same_ones():
    random = np.random.default_rng(0)
    inputs = random.integers(-40, 40, (48, 56, 1)) + random.integers(-5, 5, (48, 56, 4))
    inputs[16:24, 24:32, 1] *= -1
    planes, seen = random.dirichlet([20, 1, 1], (6, 7)).transpose(2, 0, 1), np.ones((6, 7), np.float32)
    a, b = inputs.transpose(2, 0, 1)[:2] / change.INPUT_SCALE
    gaps, energy = np.array([(a - b) ** 2, a * a]).reshape(2, 6, 8, 7, 8).mean(axis=(2, 4))
    usual = (gaps * planes[SAME]).sum() / (energy * planes[SAME]).sum()
    beside = ndimage.maximum_filter(planes[UNRELATED], footprint=[[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    expected = gaps / (gaps + OUTLIER_RATIO * usual + OUTLIER_NOISE) * (1 - planes[UNRELATED]) * (1 - beside)
    found = outlier_map(inputs.astype(np.int16), np.ascontiguousarray(planes, np.float32), seen)
    np.testing.assert_allclose(found, np.pad(expected[1:-1, 1:-1], 1), atol=1e-3)
    assert np.argwhere(found > 0.4).tolist() == [[2, 3]]


def test_the_network_tells_the_same_from_another_word_and_from_a_thumb():
    def labelled(word):
        def draw(pen):
            pen.rectangle((30, 88, 130, 120), 240)
            pen.text((80, 104), word, 10, anchor="mm", font_size=22)

        return drawn(draw).astype(np.float32)

    def planes(query):
        seen = np.ones((26, 20), np.float32)
        return detect_change(
            network_inputs(labelled("PINOT"), cv2.GaussianBlur(query, (0, 0), 0.7) * 0.7, seen), seen
        )

    same, other = planes(labelled("PINOT")), planes(labelled("SYRAH"))
    np.testing.assert_allclose(same.sum(axis=0), 1, atol=1e-5)
    assert same[SAME].mean() > 0.9 and same[CHANGED].max() < 0.2
    assert other[CHANGED, 12:14, 7:13].mean() > 0.8 and other[CHANGED, :9].max() < 0.3
    covered = planes(cv2.ellipse(labelled("PINOT"), (20, 180), (50, 25), 0, 0, 360, 150, -1))
    assert covered[UNRELATED, 21:24, 1:6].mean() > 0.6 and covered[CHANGED].max() < 0.4


def test_the_features_measure_a_known_change_map():
    inputs, seen = np.full((80, 80, 4), 32, np.int16), np.ones((10, 10), np.float32)
    planes = np.zeros((3, 10, 10), np.float32)
    planes[SAME], seen[8:] = 1, 0
    planes[:, 8:], planes[:, 2:4, 2:4], planes[CHANGED, 2:4, 2:4] = 0, 0, 1
    found = dict(
        zip(CHANGE_FEATURES, change_features(inputs, planes, seen, np.ones((1, 1), np.uint8)), strict=True)
    )
    assert np.exp([found["cells"], found["same_area"], found["changed_area"]]) == pytest.approx(
        [100, 77, 4.1]
    )
    shares = 1 / (1 + np.exp([-found[name] for name in ("same_of_seen", "same_of_stored", "changed_word")]))
    assert shares == pytest.approx([76 / 81, 76 / 101, 9 / 16], abs=0.01)
