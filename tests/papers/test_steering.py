"""Algorithms 1 to 3 of the thesis."""

from types import SimpleNamespace

import numpy as np
import pytest

from attnindex import Index
from attnindex.papers.ozyer.coarse_maps import conspicuities, encode_maps
from attnindex.papers.ozyer.options import ATTENTIONS
from attnindex.papers.ozyer.top_down import map_gains, map_weights, reference_gains
from attnindex.presets.table import load_describer
from attnindex.search.options import CompareOptions
from attnindex.vision.attention.feature_maps import COLOUR, FEATURE_OF_MAP
from attnindex.vision.attention.itti_koch import MIN_CONTRAST, attend, fixations, normalisation_gains
from tests.support.thesis_plain import conspicuity, normalised, normalised_to, photos

pytestmark = pytest.mark.prebuilt


@pytest.fixture(scope="module")
def segmentations():
    """The equations have no floor, so photos with a map that counts as flat are left out."""
    found = [
        load_describer("abir").segment_pixels(pixels)
        for pixels in photos().values()
        if pixels.shape[0] == 240
    ]
    return [segmentation for segmentation in found if segmentation.attention.maps.maxima.min() > MIN_CONTRAST]


def stack(segmentation):
    return np.concatenate(segmentation.attention.maps.stacks).astype(float)


def plain_weights(query, count):
    """Eq. 3.22 to 3.26. A map that wins twice keeps its higher weight."""
    weights, maps = np.ones(42), stack(query)
    scaled = np.array([normalised(values) for values in maps])
    for x, y in (fixations(query.attention.saliency, count) * maps.shape[:0:-1]).astype(int):
        feature = conspicuity(scaled)[:, y, x].argmax()
        winner = max(np.flatnonzero(feature == FEATURE_OF_MAP), key=lambda index: scaled[index, y, x])
        weights[winner] = max(weights[winner], 1 + maps[winner, y, x] / maps[winner].max())
    return weights


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_recomputed_maps_follow_the_equations(segmentations, attention):
    query, *stored = segmentations
    mean_maxima = np.mean([stack(segmentation).max(axis=(1, 2)) for segmentation in stored], axis=0)
    weights = plain_weights(query, 3)
    plain = {
        "itti-koch": lambda values, _: normalised(values),
        "bottom-up": lambda values, index: normalised_to(values, mean_maxima[index]),
        "top-down-normalization": lambda values, index: normalised_to(values, stack(query)[index].max()),
        "top-down-weighting": lambda values, index: weights[index] * normalised(values),
    }[attention]
    maps = [segmentation.attention.maps for segmentation in stored]
    maxima, local_maxima = np.array([m.maxima for m in maps]), np.array([m.local_maxima for m in maps])
    gains = map_gains(
        SimpleNamespace(maxima=mean_maxima),
        CompareOptions(attention=attention, query_regions=3),
        query,
        maxima,
        local_maxima,
    )
    found = conspicuities(np.array([encode_maps(m) for m in maps]), maxima, gains)
    for segmentation, gain, own in zip(stored, gains, found, strict=True):
        expected = conspicuity([plain(values, index) for index, values in enumerate(stack(segmentation))])
        np.testing.assert_allclose(own, expected, atol=2e-3)
        np.testing.assert_allclose(
            attend(segmentation.attention.maps, gain).saliency, expected.mean(0), atol=2e-3
        )


@pytest.mark.parametrize("faint", [0.0, 1e-7, 1e-3])
def test_a_map_that_is_flat_in_the_query_is_not_promoted(segmentations, faint):
    maps = segmentations[0].attention.maps
    gains = reference_gains(
        np.where(FEATURE_OF_MAP == COLOUR, faint, maps.maxima), maps.maxima, maps.local_maxima
    )
    assert not gains[FEATURE_OF_MAP == COLOUR].any()
    assert (gains[FEATURE_OF_MAP != COLOUR] > 0).all() and np.isfinite(gains).all()


def test_a_map_that_is_strong_in_the_query_gains_on_its_kind(segmentations):
    maps = segmentations[0].attention.maps
    usual, raised = (
        reference_gains(maps.maxima * np.where(np.arange(42) == 1, factor, 1), maps.maxima, maps.local_maxima)
        for factor in (1, 2)
    )
    assert raised[1] > usual[1] and raised[2] < usual[2]


def test_a_blank_query_leaves_attention_as_it_is(segmentations):
    maps = segmentations[0].attention.maps
    gains = reference_gains(np.zeros(42), maps.maxima, maps.local_maxima)
    np.testing.assert_array_equal(gains, normalisation_gains(maps.maxima, maps.local_maxima))


def test_only_what_is_asked_about_sets_the_weights():
    pixels = np.full((240, 320, 3), 100, np.uint8)
    pixels[100:140, 40:80], pixels[100:140, 240:280] = (220, 40, 40), 255
    segmentation, left = load_describer("abir").segment_pixels(pixels), (0, 0, 0.5, 1)
    assert set(FEATURE_OF_MAP[map_weights(segmentation.within(left), 1) > 1]) == {COLOUR}
    assert COLOUR not in FEATURE_OF_MAP[map_weights(segmentation.without([left]), 1) > 1]


@pytest.mark.parametrize("preset", ["default", "abir"])
def test_attention_steers_the_stored_images_alone(tmp_path, preset):
    query = photos()["coffee-left"]
    with Index.open(tmp_path / "a.attn", preset=preset) as index:
        index.add_many(photos())
        rankings = {tuple(hit.score for hit in index.query(query, attention=name)) for name in ATTENTIONS}
        first, *others = (index.explain(query, "rocket-left", attention=name) for name in ATTENTIONS)
    assert len(rankings) == len(ATTENTIONS)
    for other in others:
        np.testing.assert_array_equal(other.query_attention, first.query_attention)
        assert [r.box for r in other.query_regions] == [r.box for r in first.query_regions]
        assert not np.array_equal(other.stored_attention, first.stored_attention)
