from types import SimpleNamespace

import numpy as np
import pytest

from attnindex.search import crops
from attnindex.search import scan as scanning
from attnindex.search.batch import Batch
from attnindex.search.spaces.centred import CentredSpace
from attnindex.store.codes import Codes
from attnindex.vision.description import UINT16_SCALE, region_dtype
from attnindex.vision.descriptors.simhash import MAX_CODED_REGIONS, SimHash

pytestmark = pytest.mark.prebuilt


WIDTH = 200
SIMHASH = SimHash(np.full(WIDTH, 128, np.float32), *[np.ones(WIDTH, np.float32)] * 2)


def random_image(random):
    rows = np.zeros(random.integers(2, MAX_CODED_REGIONS + 1), region_dtype(WIDTH))
    rows["descriptor"] = random.integers(0, 256, (len(rows), WIDTH))
    rows["attention"] = np.sort(random.uniform(0.05, 1, len(rows)))[::-1] * UINT16_SCALE
    return rows


@pytest.fixture(scope="module")
def stored():
    random = np.random.default_rng(0)
    images = [random_image(random) for _ in range(90)]
    words = np.array(
        [[7 + i, *SIMHASH.encode(rows).view(np.uint64)] for i, rows in enumerate(images)], np.uint64
    )
    blocks = np.split(words, [1, 40])
    starts = np.array([block.ctypes.data for block in blocks])
    codes = Codes(blocks, starts, np.array([0, 1, 40, 90]), words[:, 0], words.strides[0])
    return images, SimpleNamespace(count=len(images), codes=codes)


def plain_score(rows, rotated, weights, crop):
    signs = SIMHASH.rotate(rows["descriptor"]) > 0
    largest = abs(rotated) >= np.sort(abs(rotated))[:, -scanning.NUM_COMPARED_SIGNS, None]
    cosine = 1.07 * (
        1 - 2 * ((signs[:, None] != (rotated > 0)) & largest).sum(axis=2) / scanning.NUM_COMPARED_SIGNS
    )
    objects = (np.ceil(255 * np.sqrt(rows["attention"][2:] / UINT16_SCALE)) / 255) ** 2
    prior = [0, 0.5, *(0.5 * objects / objects.sum())] if len(objects) else [0, 1]
    score = np.average(cosine, weights=np.outer(prior, weights) * np.exp(cosine / 0.2))
    as_crop = (
        cosine[2:, 0]
        + crops.FAINT_PENALTY * np.log(objects)
        - crops.SCENE_PENALTY * max(cosine[0, 0], 0)
        - crops.CROP_PENALTY
    )
    return max([score, *as_crop]) if crop else score


@pytest.mark.parametrize("crop", [False, True])
def test_the_second_pass_equals_a_plain_computation(stored, crop):
    images, snapshot = stored
    rotated = SIMHASH.rotate(max(images, key=len)["descriptor"])[2:6]
    weights = np.array([0, 0.5, 0.3, 0.2])
    ids, costs = scanning.scan(
        snapshot,
        None,
        rotated,
        weights,
        num_rescanned=90,
        scene=False,
        temperature=0.2,
        shares=(0, 0.5),
        power=1,
        crop=crop,
    )
    assert ids.tolist() == list(range(7, 97))
    assert -costs == pytest.approx([plain_score(rows, rotated, weights, crop) for rows in images], abs=1e-4)


@pytest.mark.parametrize("scene", [False, True])
def test_the_first_pass_equals_a_plain_computation(stored, scene):
    images, snapshot = stored
    rotated = SIMHASH.rotate(images[5]["descriptor"])[0 if scene else -1][None]
    costs = scanning.scan(snapshot, None, rotated, np.ones(1), num_rescanned=1, scene=scene)[1]
    assert np.flatnonzero(costs < 2).tolist() == [5]
    for rows, cost in zip(images[6:], costs[6:], strict=True):
        differing = ((SIMHASH.rotate(rows["descriptor"]) > 0) != (rotated > 0))[:, :128].sum(axis=1)
        faintness = np.round(-2 * np.log(np.ceil(255 * np.sqrt(rows["attention"][2:] / UINT16_SCALE)) / 255))
        differing[2:] += (faintness - faintness[:1]).astype(int)
        assert cost - 2 == (differing[0] if scene else differing.min())


def test_cosines_equal_a_matrix_product(stored):
    rows = np.concatenate(stored[0])
    batch = Batch(rows, np.array([0, len(rows)]), dict)
    space = CentredSpace(SIMHASH.typical, np.linspace(0, 2, WIDTH, dtype=np.float32))
    vectors = space.vectors(batch)
    np.testing.assert_allclose(
        space.similarities(batch, batch, np.array([3, 8])), vectors @ vectors[[3, 8]].T, atol=1e-5
    )
