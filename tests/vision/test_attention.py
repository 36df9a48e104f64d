import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from attnindex import saliency_map
from attnindex.geometry.frozen.pictures import halve
from attnindex.papers.ozyer.coarse_maps import normalise
from attnindex.vision.attention import feature_maps as fm
from attnindex.vision.attention.barrier import RASTER_SCANS
from attnindex.vision.attention.itti_koch import FOCUS_RADIUS, attend, fixations
from attnindex.vision.attention.objectness import (
    BORDER_STRIP_DIVISOR,
    CENTRE_BIAS,
    MAX_SEED_CONTRAST,
    NOISE_VARIANCE,
    border_cues,
    objectness,
)
from tests.support.staging import RED, iou, staged

pytestmark = pytest.mark.prebuilt


ODD = (208, 112)  # The centre of the item that differs.


def search_display(draw, ground=128):
    picture = np.full((256, 320, 3), ground, np.uint8)
    for y in range(16, 256, 32):
        for x in range(16, 320, 32):
            draw(picture, x, y, (x, y) == ODD)
    return picture


def disc(usual, odd):
    return lambda picture, x, y, is_odd: cv2.circle(picture, (x, y), 9, odd if is_odd else usual, cv2.FILLED)


def bar(picture, x, y, is_odd):
    dx, dy = (11, 0) if is_odd else (0, 11)
    cv2.line(picture, (x - dx, y - dy), (x + dx, y + dy), (255, 255, 255), 4)


@pytest.mark.parametrize(
    ("picture", "feature"),
    [
        (search_display(disc((60, 190, 60), (190, 60, 60)), 103), fm.COLOUR),
        (search_display(disc((70, 70, 70), (255, 255, 255)), 30), fm.INTENSITY),
        (search_display(bar, 0), fm.ORIENTATION),
    ],
    ids=["colour", "intensity", "orientation"],
)
def test_the_odd_one_pops_out_by_its_own_feature(picture, feature):
    attention = attend(fm.feature_maps(picture))
    first = fixations(attention.saliency, 1)
    assert np.linalg.norm(first * (320, 256) - ODD) < 16
    assert fm.FEATURE_OF_MAP[attention.responses_at(first)[1][0]] == feature


def test_fixations_weaken_and_do_not_return():
    saliency = attend(fm.feature_maps(data.astronaut()[::2, ::2])).saliency
    points = fixations(saliency, 6)
    x, y = (points * saliency.shape[::-1]).astype(int).T
    assert len(points) == 6 and (np.diff(saliency[y, x]) <= 0).all()
    assert min(np.linalg.norm(a - b) for i, a in enumerate(points) for b in points[:i]) > 0.9 * FOCUS_RADIUS


def test_a_flat_picture_draws_no_fixation():
    flat = np.full((240, 320, 3), (200, 40, 90), np.uint8)
    assert fixations(attend(fm.feature_maps(flat)).saliency, 3).shape == (0, 2)


def test_feature_maps_equal_a_plain_computation():
    pixels = np.ascontiguousarray(data.coffee()[:240, :320])
    r, g, b = (
        cv2.pyrDown(cv2.resize(pixels, (160, 120), interpolation=cv2.INTER_AREA)).transpose(2, 0, 1) / 255
    )
    red, green, blue = (np.maximum(x - (y + z) / 2, 0) for x, y, z in [(r, g, b), (g, r, b), (b, r, g)])
    yellow = np.maximum((r + g) / 2 - abs(r - g) / 2 - b, 0)
    level, levels = [(r + g + b) / 3, red - green, blue - yellow], []
    filters = [np.outer(y[0] + 1j * y[1], x[0] + 1j * x[1]) for x, y in fm.GABOR_FILTERS.astype(float)]
    for _ in range(7):
        energy = [abs(ndimage.correlate(level[0] + 0j, f.conj(), mode="nearest")) for f in filters]
        levels.append(level + energy)
        level = [cv2.pyrDown(channel) for channel in level]
    maps = fm.feature_maps(pixels)
    for index in range(42):
        centre = levels[index // 14][index % 7]
        surround = levels[index // 14 + 3 + index % 14 // 7][index % 7]
        np.testing.assert_allclose(
            maps[index], abs(centre - cv2.resize(surround, centre.shape[::-1])), atol=1e-5
        )


def test_peaks_equal_a_plain_search():
    stack = np.random.default_rng(0).random((3, 20, 30), np.float32) ** 4
    cross = ndimage.generate_binary_structure(2, 1)
    for values, (top, mean) in zip(stack, fm.stack_peaks(stack).T, strict=True):
        local = (values == ndimage.maximum_filter(values, footprint=cross))[1:-1, 1:-1]
        others = [
            v for v in values[1:-1, 1:-1][local] if fm.MIN_PEAK_RATIO * values.max() <= v < values.max()
        ]
        assert (top, mean) == pytest.approx((values.max(), np.mean(others)), rel=1e-5)


def test_normalisation_promotes_a_lone_peak():
    stack = np.zeros((2, 9, 9), np.float32)
    stack[:, 4, 4] = 0.5
    stack[1, 2, 2] = stack[1, 6, 6] = 0.4
    assert normalise(stack)[:, 4, 4] == pytest.approx([1, 0.2**2])


def test_barrier_distance_equals_plain_sweeps():
    lab, distance, (_, typical) = border_cues(data.coffee()[::20, ::20])
    values, seeds = lab.transpose(1, 2, 0), typical < MAX_SEED_CONTRAST
    seeds[1:-1, 1:-1] = False
    low, high = (
        np.where(seeds[..., None], values, 0).astype(int),
        np.where(seeds[..., None], values, 255).astype(int),
    )
    for scan in range(RASTER_SCANS):
        v, lo, hi = (a.swapaxes(0, scan % 2) for a in (values, low, high))
        down = [(y, y - 1) for y in range(1, len(v))]
        for y, before in down + [(b, a) for a, b in reversed(down)]:
            new_low, new_high = np.minimum(lo[before], v[y]), np.maximum(hi[before], v[y])
            better = new_high - new_low < hi[y] - lo[y]
            lo[y][better], hi[y][better] = new_low[better], new_high[better]
    np.testing.assert_array_equal(distance.transpose(1, 2, 0), high - low)


def test_a_ring_encloses_its_flat_inside():
    values = np.full((40, 40, 3), 100, np.uint8)
    cv2.circle(values, (20, 20), 10, (160, 100, 70), 3)
    lab, distance, _ = border_cues(values)
    assert (
        distance[:, 20, 20].tolist() == abs(lab[:, 20, 10].astype(int) - lab[:, 0, 0]).tolist() != [0, 0, 0]
    )
    assert not distance[:, 37, 20].any()


def test_border_contrast_is_the_mahalanobis_distance():
    planes, _, contrasts = border_cues(
        np.random.default_rng(2).integers(0, 255, (12, 2 * BORDER_STRIP_DIVISOR, 3), np.uint8)
    )
    lab, distances = planes.transpose(1, 2, 0), []
    for strip in lab[:3], lab[-3:], lab[:, :3], lab[:, -3:]:
        colours = strip.reshape(-1, 3).astype(float)
        offsets = lab - colours.mean(axis=0)
        precision = np.linalg.inv(np.cov(colours.T, bias=True) + np.diag(NOISE_VARIANCE))
        distances.append(np.sqrt(((offsets @ precision) * offsets).sum(axis=2)))
    typical = np.sort([d / d.max() for d in distances], axis=0)[:3].mean(axis=0)
    np.testing.assert_allclose(contrasts, [np.min(distances, axis=0), typical], rtol=1e-3)


@pytest.mark.parametrize(
    "box", [(200, 120, 440, 360), (-60, 140, 180, 380)], ids=["inside", "cut by the frame"]
)
def test_the_default_map_covers_the_whole_object(box):
    saliency = saliency_map(staged(0, (RED, box), size=(640, 480)))
    assert (saliency.shape, saliency.dtype) == ((480, 640), np.float32)
    assert saliency.min() >= 0
    assert 0.9 < saliency.max() <= 1
    x, y, width, height = cv2.boundingRect((saliency > 0.2).view(np.uint8))
    assert iou((x, y, x + width, y + height), np.maximum(box, 0)) > 0.8


@pytest.mark.parametrize("model", ["default", "itti-koch", "sift", "stentiford", "li"])
def test_the_map_of_a_flat_picture_is_dark(model):
    assert saliency_map(np.full((60, 60, 3), 200, np.uint8), model=model).max() < 1e-3


def test_an_unknown_model_is_refused():
    with pytest.raises(ValueError, match="itti-koch"):
        saliency_map(data.coffee(), model="itti")


def test_the_cues_combine_by_their_formula():
    pixels = np.ascontiguousarray(data.coffee()[:192, :256])
    saliency = np.random.default_rng(3).random((96, 128), np.float32)
    _, distance, (nearest, typical) = border_cues(halve(pixels))
    distance = distance.transpose(1, 2, 0)
    radii = np.linspace(-0.5, 0.5, 96)[:, None] ** 2 + np.linspace(-0.5, 0.5, 128) ** 2
    barrier, contrast = distance @ [1, 4, 4], nearest / nearest.max() + typical / typical.max()
    plain = [
        barrier**2 * saliency**0.5 * contrast * np.exp(-CENTRE_BIAS * radii),
        distance @ [0, 1, 1],
        nearest,
        (barrier * contrast) ** 0.5,
        saliency,
    ]
    maps = objectness(pixels, saliency)
    np.testing.assert_allclose(
        [maps.weights, *maps.layers, maps.saliency], [m / m.max() for m in plain], rtol=1e-4, atol=1e-6
    )


def test_saliency_equals_plain_across_scale_addition():
    maps = fm.feature_maps(data.astronaut()[::2, ::2])
    sums = np.zeros((7, 64, 64), np.float32)
    for index in range(42):
        sums[index % 7] += cv2.resize(normalise(maps[index][None])[0], (64, 64))
    conspicuity = normalise(np.array([sums[0], sums[1] + sums[2], normalise(sums[3:]).sum(axis=0)]))
    np.testing.assert_allclose(attend(maps).saliency, conspicuity.mean(axis=0), atol=1e-4)


def test_a_point_is_traced_to_the_strongest_map_of_the_strongest_feature():
    attention = attend(fm.feature_maps(data.astronaut()[::2, ::2]))
    points = np.random.default_rng(4).random((20, 2))
    for (x, y), responses, winner in zip(points, *attention.responses_at(points), strict=True):
        maps = [*(attention.maps[index] for index in range(42)), *attention.conspicuity]
        plain = np.array([values[int(y * len(values)), int(x * len(values.T))] for values in maps])
        np.testing.assert_array_equal(responses, plain[:42])
        assert winner == np.argmax((plain[42:].argmax() == fm.FEATURE_OF_MAP) * responses * attention.gains)
