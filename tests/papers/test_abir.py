"""The preset "abir": its regions, features and matching, and the SIFT map."""

import math

import cv2
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist
from skimage import data

import attnindex
from attnindex import Index
from attnindex.images import Picture
from attnindex.papers.ozyer import describer as abir
from attnindex.papers.ozyer.describer import basic_features
from attnindex.papers.ozyer.matcher import AbirMatcher
from attnindex.papers.ozyer.options import ATTENTIONS
from attnindex.papers.ozyer.region_growing import grow, refixate, saliency_of
from attnindex.papers.ozyer.top_down import attend_by_maps
from attnindex.presets.table import load_describer
from attnindex.search.batch import Batch
from attnindex.search.irm import match
from attnindex.vision.attention.feature_maps import FEATURE_OF_MAP
from attnindex.vision.attention.itti_koch import normalisation_gains
from attnindex.vision.description import FIRST_OBJECT, UINT16_SCALE
from attnindex.vision.descriptors.rgb import rgb_histograms
from attnindex.vision.regions.masks import RegionMask
from tests.support.thesis_plain import irm_distance, photos


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with Index.open(tmp_path_factory.mktemp("abir") / "a.attn", preset="abir") as index:
        index.add_many(photos())
        yield index


def discs(*spots):
    pixels = np.full((240, 320, 3), 110, np.uint8)
    for x, y, colour in spots:
        cv2.circle(pixels, (x, y), 26, colour, cv2.FILLED)
    return pixels


def holds(box, x, y):
    return box[0] <= x < box[2] and box[1] <= y < box[3]


@pytest.mark.slow
def test_growing_takes_the_joined_cells_above_half_of_the_fixation():
    rng = np.random.default_rng(0)
    for _ in range(20):
        values, x, y = rng.random((9, 12), np.float32), rng.integers(12), rng.integers(9)
        labels, _ = ndimage.label(values >= values[y, x] / 2)
        np.testing.assert_array_equal(grow(values, int(x), int(y)), labels == labels[y, x])


@pytest.mark.slow
def test_revisiting_follows_a_plain_scan():
    rng = np.random.default_rng(0)
    for count in range(1, 9):
        maps, masks = rng.random((3, 15, 20), np.float32), rng.random((6, 15, 20)) < 0.2
        features, expected = rng.integers(3, size=6), np.zeros(6)
        left, (rows, columns) = maps.mean(axis=0), np.indices((15, 20))
        while np.count_nonzero(expected) < count and left.any():
            y, x = np.unravel_index(left.argmax(), left.shape)
            if holding := [i for i in range(6) if masks[i, y, x] and not expected[i]]:
                region = min(holding, key=lambda i: features[i] != maps[:, y, x].argmax())
                expected[region] = left[y, x]
                left[masks[region]] = 0
            left[np.hypot(rows - y, columns - x) <= 20 / 12] = 0
        np.testing.assert_allclose(refixate(maps, masks, features, count), expected, rtol=1e-6)


@pytest.mark.slow
def test_unsteered_maps_fixate_the_stored_regions_in_their_order():
    pictures = [Picture(pixels, pixels.shape[1::-1]) for pixels in photos().values()]
    for description in load_describer("abir").describe(pictures):
        found = attend_by_maps(Batch.of(description), normalisation_gains, None)[FIRST_OBJECT:]
        assert found == pytest.approx(
            description.regions["attention"][FIRST_OBJECT:] / UINT16_SCALE, abs=1e-3
        )


def test_top_down_attention_turns_to_the_colour_of_the_query(tmp_path):
    red, blue = (230, 50, 50), (50, 50, 230)
    with Index.open(tmp_path / "a.attn", preset="abir") as index:
        index.add(discs((80, 120, red), (240, 120, blue)), key="both")
        for colour, x in (red, 80), (blue, 240):
            for options in {"attention": "top-down-normalization", "stored_regions": 1}, {}:
                (hit,) = index.query(discs((160, 120, colour)), **options)
                assert holds(hit.box, x, 120) and not holds(hit.box, 320 - x, 120)


@pytest.mark.parametrize("levels", [3, 5, 6])
def test_rgb_histograms_count_the_weighted_pixels(levels):
    rng = np.random.default_rng(levels)
    pixels, weights = rng.integers(0, 256, (20, 40, 3), np.uint8), rng.random((10, 20), np.float32)
    expected, _ = np.histogramdd(
        pixels[10:, :20].reshape(-1, 3), levels, [(0, 256)] * 3, weights=weights.ravel() / weights.sum()
    )
    (found,) = rgb_histograms(pixels, [RegionMask((0, 0.5, 0.5, 1), weights, 1, (0, 0))], levels)
    np.testing.assert_allclose(found, expected.ravel(), atol=1e-6)


def test_mean_colour_intensity_and_entropy():
    pixels = np.zeros((8, 8, 3), np.uint8)
    pixels[:4, :4], pixels[4:, :4], pixels[:, 4:] = (200, 100, 0), (100, 20, 0), 255
    (row,) = basic_features(pixels, [RegionMask((0, 0, 0.5, 1), np.ones((2, 2), np.float32), 1, (0, 0))])
    assert row[125:].tolist() == [150, 60, 0, 70, round(255 / 8)]  # Two equal greys make one bit of eight.


def plain_vector(row, features):
    """Eq. 3.32 to 3.37."""
    values = row["descriptor"] / 255
    histogram, colour, intensity, entropy = np.split(values, [125, 128, 129])
    colour /= 3**0.5
    alone = {"histogram": histogram, "colour": colour, "intensity": intensity, "entropy": entropy}
    if features in alone:
        return alone[features]
    weights = np.zeros(3) if features.endswith("selection") else np.ones(3)
    if features != "concatenation":
        weights[FEATURE_OF_MAP[row["winner"]]] = 1 + saliency_of(row["attention"] / UINT16_SCALE)
    parts = intensity, histogram if features.startswith("histogram") else colour, entropy
    return np.concatenate(
        [w * part for w, part in zip(weights / np.linalg.norm(weights), parts, strict=True)]
    )


@pytest.mark.parametrize("features", AbirMatcher.features)
@pytest.mark.slow
def test_scores_are_irm_on_euclidean_distances(index, features):
    def regions(key, count):
        (description,) = load_describer("abir").describe([Picture(photos()[key], photos()[key].shape[1::-1])])
        rows = description.regions[FIRST_OBJECT:][:count]
        return [plain_vector(row, features) for row in rows], rows["attention"] / rows["attention"].sum()

    vectors, shares = regions("astronaut-left", 3)
    for hit in index.query(photos()["astronaut-left"], features=features, query_regions=3, stored_regions=5):
        stored, stored_shares = regions(hit.key, 5)
        distance = irm_distance(cdist(vectors, stored), shares, stored_shares)
        assert hit.score == pytest.approx(1 - distance / 2**0.5, abs=1e-5)


def test_an_infinite_temperature_leaves_significances_alone():
    rng = np.random.default_rng(0)
    similarity = rng.uniform(-1, 1, (5, 3)).astype(np.float32)
    stored, query = rng.dirichlet(np.ones(5)), rng.dirichlet(np.ones(3))
    (score,), steered, _ = match(similarity, np.array([0, 5]), stored, query, math.inf)
    np.testing.assert_allclose(steered, stored, rtol=1e-6)
    assert score == pytest.approx(-irm_distance(-similarity, stored, query), abs=1e-6)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """An index of small crops, twice as many as the shortlist holds."""
    corners = np.random.default_rng(0).integers(0, 140, (AbirMatcher.shortlist // 6, 2)).tolist()
    with Index.open(tmp_path_factory.mktemp("large") / "a.attn", preset="abir") as index:
        index.add_many(
            (f"{name} {number}", pixels[y : y + 96 : 2, x : x + 80 : 2])
            for name, pixels in photos().items()
            for number, (x, y) in enumerate(corners)
        )
        assert len(index) == 2 * AbirMatcher.shortlist
        yield index


@pytest.mark.parametrize("features", AbirMatcher.features)
@pytest.mark.slow
def test_the_shortlist_keeps_the_best_images(large, features):
    query = data.coffee()[20:260, 30:350]
    assert large.query(query, 5, features=features) == large.query(query, 5, features=features, exact=True)


def test_an_image_matches_itself_fully(index):
    for key, pixels in photos().items():
        (hit,) = index.query(pixels, 1)
        assert (hit.key, hit.score) == (key, 1)


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_pictures_with_nothing_to_attend_to(tmp_path, attention):
    images = {
        "blank": np.full((50, 50, 3), 200, np.uint8),
        "dot": np.zeros((1, 1), np.uint8),
        "strip": data.camera()[300:302],
        "photo": data.camera(),
    }
    with Index.open(tmp_path / "a.attn", preset="abir") as index:
        assert not index.add_many(images).failed
        for key, pixels in images.items():
            for options in {}, {"significance": "rf-ipf", "features": "integration"}, {"box": (0, 0, 2, 1)}:
                hits = index.query(pixels, attention=attention, **options)
                assert len(hits) == len(images) and all(0 <= hit.score <= 1 for hit in hits)
            assert index.query(pixels, attention=attention)[0].key == key


def test_options_that_cannot_be_served_are_errors(index, tmp_path):
    query = photos()["coffee-left"]
    for options in {"features": "sift"}, {"stored_regions": 0}, {"focus": "scene", "attention": "bottom-up"}:
        with pytest.raises(ValueError):
            index.query(query, **options)
    with Index.open(tmp_path / "a.attn") as default, pytest.raises(ValueError, match="features"):
        default.query(query, features="selection")


def test_found_regions_are_those_that_a_query_uses(index):
    counts = set()
    for key, pixels in photos().items():
        regions = attnindex.find_regions(pixels, preset="abir")
        assert [r.box for r in regions] == [r.box for r in index.explain(pixels, key).query_regions]
        counts.add(len(regions))
    assert len(counts) > 1 and max(counts) < abir.MAX_REGIONS


def test_regions_are_the_objects():
    first, second, *_ = attnindex.find_regions(discs((80, 70, (230, 30, 30)), (240, 170, (255,) * 3)), "abir")
    left, right = sorted([first.box, second.box])
    assert holds(left, 80, 70) and holds(right, 240, 170) and left[2] < 160 < right[0]
    assert first.attention >= second.attention


def test_the_sift_map_is_a_gaussian_for_each_keypoint():
    pixels = np.ascontiguousarray(photos()["chelsea-left"])
    (rows, columns), expected = np.indices(pixels.shape[:2]), 0
    for point in cv2.SIFT.create().detect(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)):
        squares = (columns - point.pt[0]) ** 2 + (rows - point.pt[1]) ** 2
        expected += np.exp(-squares / (2 * (point.size / 2) ** 2))
    np.testing.assert_allclose(attnindex.saliency_map(pixels, "sift"), expected / expected.max(), atol=1e-4)


@pytest.mark.parametrize("model", ["itti-koch", "sift"])
def test_saliency_maps_have_the_size_of_the_image_and_peak_on_its_object(model):
    values = attnindex.saliency_map(cv2.resize(discs((240, 80, (255, 240, 40))), (800, 600)), model)
    assert values.shape == (600, 800) and values.dtype == np.float32 and 0 <= values.min() < values.max() <= 1
    assert math.dist(cv2.minMaxLoc(values)[3], (600, 200)) < 80
    assert not attnindex.saliency_map(np.zeros((30, 7), np.uint8), model).any()
