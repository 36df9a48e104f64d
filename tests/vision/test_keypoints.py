"""The keypoint kernels, each against a plain computation or a picture whose answer is known."""

import io
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image, ImageOps

from attnindex.geometry.frozen.pictures import resize_to_grey
from attnindex.matching.verdict import Judge
from attnindex.vision.keypoints import detector, sift, signatures
from attnindex.vision.keypoints.record import MAX_STORED_KEYPOINTS, UNKNOWN_COLOUR, Keypoints
from attnindex.vision.keypoints.thumbnail import thumbnail
from attnindex.vision.keypoints.transforms import restricted
from tests.support.keypoints import keypoints
from tests.support.prints import cover

pytestmark = pytest.mark.prebuilt


GREY = np.asarray(cover(0).convert("L"))


def level_of(space, level):
    start, height, width = space.layout[level]
    return space.pixels[start : start + height * width].reshape(height, width)


def plain_blur(picture, variance):
    taps = np.exp(-(np.arange(-4, 5) ** 2) / (2 * variance))
    for axis in range(2):
        picture = np.apply_along_axis(
            lambda v: np.convolve(np.pad(v, 4, "edge"), taps / taps.sum(), "valid"), axis, picture
        )
    return picture


def plain_patch(space, level, x, y, step, side):
    picture, shrink = level_of(space, level).astype(float), 2 ** (level // detector.LEVELS_PER_OCTAVE)
    steps = np.arange(side) - (side - 1) / 2
    at = (x + 1j * y + (steps + 1j * steps[:, None]) * step) / shrink
    x, y = at.real.clip(0, picture.shape[1] - 1.01), at.imag.clip(0, picture.shape[0] - 1.01)
    left, top = x.astype(int), y.astype(int)
    rows = [picture[top + j, left] * (1 - x % 1) + picture[top + j, left + 1] * (x % 1) for j in (0, 1)]
    return rows[0] * (1 - y % 1) + rows[1] * (y % 1)


@pytest.mark.parametrize("side", [200, 320, 500])
def test_the_grey_picture_is_a_bilinear_sample_of_the_luma(side):
    actual = resize_to_grey(np.asarray(cover(0)), side)
    terms = 240 / actual.shape[1], 0, 0, 0, 320 / side, 0
    expected = np.asarray(
        Image.fromarray(GREY).transform(actual.shape[::-1], Image.AFFINE, terms, Image.BILINEAR)
    )
    assert len(actual) == side and abs(actual.astype(int) - expected).max() <= 4


def test_the_thumbnail_holds_the_means_of_its_cells():
    pixels, attention = np.asarray(cover(0)) // 2, np.array([[0, 0.2, 0.5, 1]], np.float32)
    colours, weights, brightest = thumbnail(pixels, attention, (0.25, 0, 0.75, 1), (120, 320), 24)
    means = pixels[:, 60:180].reshape(8, 40, 3, 40, 3).mean(axis=(1, 3))
    assert replace(keypoints(cover(0)), colours=colours, brightest=brightest).rgb() == pytest.approx(
        means, abs=3
    )
    assert weights[0] == pytest.approx([102, 178, 255], abs=2)


@pytest.mark.slow
def test_the_scale_space_is_a_pyramid_of_gaussians():
    space, _ = detector.detect(GREY)
    sigmas = detector.BASE_SIGMA * 2 ** (np.arange(4) / 3)
    levels = [plain_blur((GREY / 255) ** detector.GAMMA, sigmas[0] ** 2 - detector.CAMERA_SIGMA**2)]
    for variance in np.diff(sigmas**2):
        levels.append(plain_blur(levels[-1], variance))
    for level, expected in enumerate([*levels[:3], levels[3][::2, ::2]]):
        assert level_of(space, level) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("sigma", [2.5, 4, 7, 12])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_blob_is_found_at_its_centre_and_its_size(sigma, sign):
    y, x = np.mgrid[:200, :240]
    blob = 128 + sign * 40 * np.exp(-((x - 101.3) ** 2 + (y - 88.6) ** 2) / (2 * sigma**2))
    peaks = detector.detect(blob.round().astype(np.uint8))[1]
    best = peaks.contrast.argmax()
    assert (peaks.x[best], peaks.y[best]) == pytest.approx((101.3, 88.6), abs=0.08 * sigma)
    assert detector.SIGMAS[peaks.scale[best]] == pytest.approx(sigma, rel=0.15)


@pytest.mark.parametrize("degrees", [0, 17, 90, 200, 341])
def test_the_dominant_orientation_is_that_of_the_slope(degrees):
    y, x = np.mgrid[:64, :64] - 32
    slope = 128 + 2.5 * (x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees)))
    space, centre = detector.detect(slope.round().astype(np.uint8))[0], np.full(1, 32, np.float32)
    ((first, second),) = sift.dominant_orientations(*space, centre, centre, np.array([6]))
    assert (first / sift.ANGLE_STEPS * 360 - degrees + 180) % 360 == pytest.approx(180, abs=3)
    assert second == -1


def test_sift_descriptors_equal_a_plain_computation():
    space, peaks = detector.detect(GREY)
    x, y, scale = (values[:: len(peaks.x) // 20].copy() for values in peaks[:3])
    angle = np.random.default_rng(0).integers(sift.ANGLE_STEPS, size=len(x))
    for point, actual in enumerate(sift.sift_descriptors(*space, x, y, scale, angle)):
        step = detector.SIGMAS[scale[point]] * 15 / 16 * np.exp(2j * np.pi * angle[point] / sift.ANGLE_STEPS)
        patch = plain_patch(space, max((scale[point] + 1) // 3 - 1, 0), x[point], y[point], step, 18)
        slope = patch[1:-1, 2:] - patch[1:-1, :-2] + 1j * (patch[2:, 1:-1] - patch[:-2, 1:-1])
        turned = slope[..., None] * np.exp(-2j * np.pi * np.arange(8) / 8)
        shares = (turned.real - abs(turned) * 0.5**0.5).clip(0) / np.sqrt(abs(turned) + 0.01)
        sums = np.einsum("rj,ci,jib->rcb", sift.POOLING, sift.POOLING, shares).ravel()
        assert actual == pytest.approx((600 * np.sqrt(sums / sums.sum())).clip(max=255), abs=0.6)


def test_the_network_equals_a_plain_one_and_cannot_overflow():
    net = dict(np.load(io.BytesIO((files("attnindex.vision.keypoints") / "signatures.npz").read_bytes())))
    worst_cases = (255 * (net["hidden"] > 0)).astype(np.uint8)
    descriptors = np.vstack([np.random.default_rng(0).integers(0, 256, (20, 128), np.uint8), worst_cases])
    a, b = (
        (d.astype(int) @ net["hidden"].T + net["hidden_bias"]).clip(0) >> signatures.HIDDEN_SHIFT
        for d in (descriptors, descriptors[:, signatures.MIRRORED_ORDER])
    )
    outputs = (
        np.where(np.arange(64) % 2, (a - b) @ net["output"].T, (a + b) @ net["output"].T) + net["output_bias"]
    )
    expected = [int("".join("01"[int(value > 0)] for value in row), 2) for row in outputs]
    assert signatures.binarise(descriptors)[0].tolist() == expected


def test_a_record_fills_one_page_and_comes_back():
    found = keypoints(cover(1, (640, 480)))
    back = Keypoints.decode(found.encode())
    assert len(found.places) == MAX_STORED_KEYPOINTS and 3900 < len(found.encode()) <= 4072
    for name, value in (vars(found) | {"grey": None}).items():  # The grey picture is stored apart.
        assert getattr(back, name) == pytest.approx(value, abs=1e-4), name


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (900, 1), (13, 13), (30, 20)])
def test_pictures_of_any_shape_give_a_record(size):
    found = keypoints(Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)))
    assert len(found.encode()) <= 4072 and found.colours.size
    assert len(Judge(found).align([found.encode()])[0]) <= 4


def test_a_plain_picture_has_no_keypoints():
    assert not len(keypoints(Image.new("RGB", (300, 200), "red")).places)


def test_attention_draws_keypoints():
    left = np.array([[1, 0]], np.float32)
    even, drawn = (keypoints(cover(1, (640, 480)), attention=weights) for weights in (None, left))
    assert (drawn.positions[:, 0] < 0.5).mean() > (even.positions[:, 0] < 0.5).mean() + 0.15


def test_a_white_margin_is_no_part_of_the_window():
    assert keypoints(ImageOps.expand(cover(2), (120, 0), "white")).window == pytest.approx(
        (0.25, 0, 0.75, 1), abs=0.01
    )


def test_restricting_keeps_the_keypoints_where_they_were():
    whole = keypoints(cover(5))
    part = restricted(whole, (0.3, 0.2, 1, 0.9), [(0.8, 0, 1, 1)])
    kept = np.isin(whole.signatures, part.signatures)
    places = part.in_image(part.positions, (1, 1))
    assert places == pytest.approx(whole.positions[kept], abs=0.002) and len(places) > 40
    assert (places > (0.3, 0.2)).all() and (places < (0.8, 0.9)).all()
    assert (part.colours[:, -1] == UNKNOWN_COLOUR).all() and (part.colours[:, 0] != UNKNOWN_COLOUR).all()
