"""The keypoint kernels, each against a plain computation or a picture whose answer is known."""

import io
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
from PIL import Image, ImageOps

from attnindex.geometry.frozen.pictures import resize_to_grey
from attnindex.images import Picture
from attnindex.matching import agreement
from attnindex.matching.alignment import HOMOGRAPHY, INLIER_SCORE, MOST_BITS, align
from attnindex.matching.crop_search import CropSearch
from attnindex.matching.packed import join
from attnindex.matching.verdict import Judge
from attnindex.vision.keypoints import detector, sift, signatures
from attnindex.vision.keypoints.extraction import QUERY_EXTRACTION, STORED_EXTRACTION, find_keypoints
from attnindex.vision.keypoints.record import MAX_STORED_KEYPOINTS, UNKNOWN_COLOUR, Keypoints, pack_places
from attnindex.vision.keypoints.thumbnail import thumbnail
from attnindex.vision.keypoints.transforms import mirrored, restricted
from tests.support.prints import TILTED, cover, frame, homography, photo, table

pytestmark = pytest.mark.prebuilt


GREY = np.asarray(cover(0).convert("L"))


def keypoints(image, extraction=STORED_EXTRACTION, attention=None, **options):
    pixels = np.asarray(image)
    attention = np.ones((1, 1), np.float32) if attention is None else attention
    return find_keypoints(Picture(pixels, image.size), pixels, attention, extraction, **options)[0]


def aligned(query, stored):
    """The alignments' rows and measures, the best first."""
    packed = np.frombuffer(query.encode(), np.uint64), *join([stored.encode()])
    found, inliers = align(*packed, 4)
    order = np.argsort(-found[:, INLIER_SCORE])
    return found[order], agreement.measure(*packed, found, inliers)[order]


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
    assert len(aligned(found, found)[0]) <= 4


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


@pytest.mark.parametrize("seed", range(4))
def test_alignment_finds_the_homography_under_a_turn_a_tilt_and_other_light(seed):
    stored = keypoints(cover(seed))
    query = keypoints(photo(table(seed), (cover(seed), TILTED), light=(0.7, 0.6, 0.5)), QUERY_EXTRACTION)
    found, measures = aligned(query, stored)
    expected = homography(frame(stored.size), np.multiply(TILTED, query.size[0] / 640))
    corners = np.column_stack([frame(stored.size), np.ones(4)])
    actual, expected = (corners @ h.T for h in (found[0, HOMOGRAPHY:].reshape(3, 3), expected))
    assert actual[:, :2] / actual[:, 2:] == pytest.approx(expected[:, :2] / expected[:, 2:], abs=5)
    assert found[0, INLIER_SCORE] > 30 and measures[0, agreement.CORRELATION] > 0.7
    assert measures[0, [agreement.STORED_SHARE, agreement.QUERY_SHARE]] == pytest.approx([1, 0.245], abs=0.03)
    assert aligned(query, keypoints(cover(seed + 10)))[0][:, INLIER_SCORE].max(initial=0) < 6


def test_the_measures_equal_a_plain_computation_for_pictures_that_lie_on_each_other():
    random, stored = np.random.default_rng(0), keypoints(cover(3))
    stored = replace(stored, attention=random.integers(0, 256, stored.colours.shape, np.uint8), brightest=256)
    changed = (
        stored.colours ^ random.integers(0, 2**16, stored.colours.shape, np.uint16) & 0b00111_000111_00111
    )
    query = replace(stored, colours=changed.clip(1))
    measures = aligned(query, stored)[1][0]
    a, b = (np.log(k.rgb() + agreement.SHADOW * k.rgb().mean() + 4).reshape(-1, 3) for k in (stored, query))
    hues = [(logs - logs.mean(axis=1, keepdims=True)) for logs in (a, b)]
    x, y = (hue - hue.mean(axis=0) for hue in hues)
    (aa, ab), (_, bb), flat = *np.cov(a.mean(axis=1), b.mean(axis=1)), agreement.FLAT
    assert measures[agreement.CORRELATION] == pytest.approx(
        ab / np.sqrt((aa + flat) * (bb + flat)), abs=0.005
    )
    xx, xy, yy = ((u * v).sum(axis=1).mean() + flat for u, v in ((x, x), (x, y), (y, y)))
    assert measures[agreement.HUE_CORRELATION] == pytest.approx(xy / np.sqrt(xx * yy), abs=0.005)
    errors = np.linalg.norm(x - y, axis=1)
    assert measures[agreement.HUE_ERROR] == pytest.approx(
        np.average(errors, weights=stored.attention.ravel()), rel=0.1
    )
    assert measures[agreement.COVERAGE] > 0.95


def test_mirrored_keypoints_are_those_of_the_mirrored_picture():
    original, other = keypoints(cover(4)), keypoints(ImageOps.mirror(cover(4)))
    found, measures = aligned(mirrored(original), other)
    assert found[0, INLIER_SCORE] > 80 and measures[0, agreement.OVERALL_ERROR] < 0.05
    assert found[0, HOMOGRAPHY:] == pytest.approx(np.eye(3).ravel(), abs=0.5)


def test_restricting_keeps_the_keypoints_where_they_were():
    whole = keypoints(cover(5))
    part = restricted(whole, (0.3, 0.2, 1, 0.9), [(0.8, 0, 1, 1)])
    kept = np.isin(whole.signatures, part.signatures)
    places = part.in_image(part.positions, (1, 1))
    assert places == pytest.approx(whole.positions[kept], abs=0.002) and len(places) > 40
    assert (places > (0.3, 0.2)).all() and (places < (0.8, 0.9)).all()
    assert (part.colours[:, -1] == UNKNOWN_COLOUR).all() and (part.colours[:, 0] != UNKNOWN_COLOUR).all()


@pytest.mark.parametrize("box", [(40, 50, 200, 210), (500, 310, 700, 470), (333, 111, 460, 300)])
def test_a_crop_is_found_by_its_colours(box):
    picture = cover(6, (320, 240)).resize((800, 600))
    crop, stored = picture.crop(box), keypoints(picture)
    search = CropSearch(keypoints(crop, QUERY_EXTRACTION), crop.size)
    assert np.multiply(search.find(stored, (800, 600)), (800, 600) * 2) == pytest.approx(box, abs=16)
    assert search.find(keypoints(cover(7, (320, 240))), (800, 600)) is None
    assert search.may_be_in((800, 600)) and not search.may_be_in((80, 60))
    assert search.find(stored, (200, 150)) is None  # There it would have been magnified four times.


def made_up(signed, positions, angles):
    places = pack_places(positions, np.zeros(len(signed), np.int64), angles)
    cells = np.ones((4, 4), np.uint16), np.ones((4, 4), np.uint8)
    return Keypoints((0, 0, 1, 1), (400, 400), signed, places, *cells, 255)


def test_a_guess_counts_the_chosen_keypoints_that_agree_in_geometry():
    random = np.random.default_rng(0)
    signed = random.integers(0, 2**64, 40, np.uint64)
    positions, angles = random.uniform(0.1, 0.7, (40, 2)), random.integers(0, 64, 40)
    stored = [made_up(signed, at, angles).encode() for at in (positions + 0.2, random.permutation(positions))]
    chosen, judge = (
        np.tile(np.arange(0, 40, 4, dtype=np.int32), (3, 1)),
        Judge(made_up(signed, positions, angles)),
    )
    moved, shuffled, none = judge.guesses([*stored, b""], chosen, np.array([7, 7, 7], np.int64))
    assert (moved, none) == (7, 0) and shuffled <= 2


@pytest.mark.parametrize("count", [40, 128, 129, 900])
def test_the_inliers_are_the_nearest_signatures_by_a_plain_count_of_bits(count):
    random = np.random.default_rng(count)
    signed = random.integers(0, 2**64, count, np.uint64)
    positions = (np.column_stack(np.divmod(random.permutation(900)[:count], 30)) + 0.5) / 30
    angles, shared = random.integers(0, 64, count), random.permutation(count)[:100]
    noisy = signed[shared] ^ np.bitwise_and.reduce(random.integers(0, 2**64, (2, len(shared)), np.uint64))
    stored = made_up(noisy, positions[shared], angles[shared]).encode()
    (verdict,) = Judge(made_up(signed, positions, angles)).align([stored], -np.inf)[0]
    bits = np.bitwise_count(signed[shared, None] ^ noisy)
    close = np.flatnonzero((bits.argmin(axis=1) == np.arange(len(shared))) & (bits.diagonal() <= MOST_BITS))
    assert sorted(verdict.inliers.tolist()) == sorted(np.column_stack([shared[close], close]).tolist())
    assert 0.5 < len(close) / len(shared) < 0.95
