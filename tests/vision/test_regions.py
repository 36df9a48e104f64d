import numpy as np
import pytest
from scipy import ndimage

from attnindex import find_regions
from attnindex.vision.regions import components as c
from attnindex.vision.regions import objects
from attnindex.vision.regions.masks import BOX_SIGMAS, from_attention_map
from attnindex.vision.regions.suppression import non_max_suppression
from tests.support.staging import BLUE, GREEN, RED, iou, staged

pytestmark = pytest.mark.prebuilt


BOXES = [(20, 30, 100, 110), (130, 140, 200, 210), (220, 40, 290, 110)]


def random_layer(seed):
    random = np.random.default_rng(seed)
    layer = ndimage.gaussian_filter(random.random((24, 32), np.float32), 1.5)
    layer = (layer - layer.min()) / np.ptp(layer)
    return layer, random.integers(0, 255, (24, 32, 3), np.uint8), random.random((24, 32), np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_components_equal_labelling_at_each_level(seed):
    layer, lab, saliency = random_layer(seed)
    steps = [np.sqrt(abs(np.diff(lab.astype(int), axis=axis)) @ [1, 3, 3]) for axis in (0, 1)]
    expected = {}
    # A component that has not grown is kept at its highest level.
    for level in range(c.MIN_LEVEL, c.THRESHOLD_LEVELS):
        labels, _ = ndimage.label(layer >= level / c.THRESHOLD_LEVELS)
        for number, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
            mask = labels == number
            perimeter = sum(np.diff(np.pad(mask, 1), axis=axis).sum() for axis in (0, 1))
            edge = sum(steps[axis][np.diff(mask, axis=axis)].sum() for axis in (0, 1))
            box = columns.start, rows.start, columns.stop, rows.stop
            if mask.sum() >= c.MIN_AREA:
                expected[mask.tobytes()] = [*box, mask.sum(), perimeter, edge, saliency[mask].sum(), level]
    found = c.connected_components(layer[None], lab.transpose(2, 0, 1), saliency)[:, : c.SEED]
    np.testing.assert_allclose(sorted(found.tolist()), sorted(expected.values()), rtol=1e-3)


@pytest.mark.parametrize("of_smaller", [False, True])
def test_suppression_equals_a_plain_computation(of_smaller):
    def overlap(a, b):
        areas, joint = [(x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (a, b)], iou(a, b)
        return joint * sum(areas) / (1 + joint) / min(areas) if of_smaller else joint

    random = np.random.default_rng(0)
    boxes = random.uniform(0, 9, (80, 2, 2)).cumsum(axis=1).reshape(-1, 4)
    scores, kept = random.integers(9, size=80), []
    for index in np.argsort(-scores, kind="stable"):
        if all(overlap(boxes[index], boxes[other]) <= 0.4 for other in kept):
            kept.append(index)
    assert 3 < len(kept) < 80
    for count in 0, 3, 99:
        assert non_max_suppression(boxes, scores, count, 0.4, of_smaller=of_smaller).tolist() == kept[:count]


def test_log_odds_favour_a_compact_well_outlined_salient_component():
    good = [0, 0, 30, 30, 800, 120, 900, 50, 8, 0]
    thin, sparse, faint, dull = (
        [*good[:i], v, *good[i + 1 :]] for i, v in [(2, 120), (4, 200), (6, 300), (7, 1)]
    )
    saliency = np.full((96, 128), 100 / (96 * 128), np.float32)
    odds = objects.object_log_odds(np.float32([good, thin, sparse, faint, dull]), saliency)
    assert (odds[1:] < odds[0] - 1).all()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_each_object_is_one_of_the_first_regions(count):
    regions = find_regions(staged(count, *zip([RED, GREEN, BLUE], BOXES[:count], strict=False)))
    for box in BOXES[:count]:
        region = max(regions[:count], key=lambda region: iou(region.box, box))
        assert iou(region.box, box) > 0.8
        assert region.mask.mean() == pytest.approx(np.pi / 4, abs=0.12)
    assert [r.attention for r in regions] == sorted((r.attention for r in regions), reverse=True)


def test_a_small_object_is_found_in_a_large_picture():
    box = (900, 200, 970, 270)
    assert iou(find_regions(staged(4, (RED, box), size=(1280, 960)))[0].box, box) > 0.5


def test_a_flat_picture_is_one_region():
    assert [region.box for region in find_regions(np.zeros((30, 40), np.uint8))] == [(0, 0, 40, 30)]


@pytest.mark.parametrize("seed", range(3))
def test_flooding_equals_labelling(seed):
    layer, lab, saliency = random_layer(seed)
    for row in c.connected_components(layer[None], lab.transpose(2, 0, 1), saliency).astype(int).tolist():
        x0, y0, x1, y1 = row[:4]
        level, mask = row[c.LEVEL] / c.THRESHOLD_LEVELS, np.zeros((y1 - y0, x1 - x0), np.float32)
        x, y = objects.flood_fill(layer, level, row[c.SEED], saliency, x0, y0, mask)
        labels, _ = ndimage.label(layer >= level)
        expected = labels == labels.flat[row[c.SEED]]
        np.testing.assert_array_equal(mask, expected[y0:y1, x0:x1])
        assert saliency[y, x] == saliency[expected].max()


@pytest.mark.parametrize("seed", range(3))
def test_a_soft_region_is_boxed_by_its_moments(seed):
    weights = random_layer(seed)[0] ** 12
    box = np.reshape(from_attention_map(weights, weights).box, (2, 2)).T
    for (start, end), profile in zip(box, (weights.sum(axis=0), weights.sum(axis=1)), strict=True):
        at = np.arange(len(profile)) + 0.5
        centre = np.average(at, weights=profile)
        reach = BOX_SIGMAS * np.cov(at, aweights=profile, bias=True) ** 0.5 + 1
        expected = np.clip([centre - reach, centre + reach], 0, len(at)).round() / len(at)
        assert (start, end) == pytest.approx(expected)
