"""Eq. 3.41 to 3.46 of the thesis, and the statistics that the options draw on."""

import math
from collections import Counter

import numpy as np
import pytest

from attnindex import Index
from attnindex.papers.ozyer.matcher import AbirMatcher
from attnindex.papers.ozyer.options import ATTENTIONS, SIGNIFICANCES
from attnindex.papers.ozyer.region_growing import SALIENCY_UNIT, attention_value, saliency_of
from attnindex.papers.ozyer.variants import keep_most_attended, significance_criterion
from attnindex.search.batch import Batch
from attnindex.search.options import CompareOptions
from attnindex.search.significance import significances
from attnindex.vision.description import UINT16_SCALE, region_dtype
from tests.support.thesis_plain import photos

PRESETS = ["default", "abir"]


def batch_of(*areas):
    """One image for each list of its objects' areas."""
    rows = np.zeros(sum(len(image) + 2 for image in areas), region_dtype(1))
    rows["area"] = [round(area * UINT16_SCALE) for image in areas for area in (1, 1, *image)]
    return Batch(rows, np.cumsum([0, *(len(image) + 2 for image in areas)]), None)


def test_the_attention_value_is_the_log_of_saliency_kept_positive():
    saliency = np.array([1e-3, 0.05, 0.5, 1.0])
    values = attention_value(saliency)
    assert (values > 0).all() and values[-1] == pytest.approx(1)
    np.testing.assert_allclose(
        values / np.log(saliency / SALIENCY_UNIT + 1), 1 / math.log(1 / SALIENCY_UNIT + 1)
    )
    np.testing.assert_allclose(saliency_of(values), saliency)


def test_region_frequency_follows_the_equation_and_stays_positive():
    batch = batch_of([0.5, 0.1, 0.0001, 0.3])
    large, middling, tiny, unattended = significance_criterion(
        "rf-ipf", batch, np.array([0, 0, 1, 1, 1, 0]), 1000
    )[2:]
    assert [large, middling] == pytest.approx([math.log(500) + 1, math.log(100) + 1], abs=0.01)
    assert math.log(0.0001 * 1000) + 1 < 0 < tiny and unattended == 0


def test_significances_sum_to_one_and_counts_keep_the_strongest():
    batch = batch_of([0.1, 0.2, 0.3], [], [0.4])
    attention = np.array([1, 1, 0.2, 0.5, 0.3, 1, 1, 1, 1, 0.7])
    values = significances(batch, keep_most_attended(batch, attention, 2), 0.2)
    np.testing.assert_allclose(values, [0, 0.2, 0, 0.5, 0.3, 0, 1, 0, 0.2, 0.8])


def test_the_automatic_count_ends_when_the_first_fixation_wins_again():
    batch = batch_of([0.1] * 4, [0.1] * 3)
    attention = attention_value(np.array([1, 1, 0.1, 0.8, 0.7, 0.3, 1, 1, 0.5, 0.01, 0.005]))
    assert np.flatnonzero(AbirMatcher(CompareOptions()).objects(batch, attention)).tolist() == [3, 4, 5, 8]


def credits(explanation):
    sums = Counter()
    for pair in explanation.pairs:
        sums[pair.stored_region] += pair.weight
    return np.array([sums[region] for region in range(len(explanation.stored_regions))])


@pytest.mark.parametrize("significance", SIGNIFICANCES)
def test_a_match_gives_regions_the_significance_of_the_equations(tmp_path, significance):
    def drawn(*colours):
        pixels = np.full((240, 320, 3), 128, np.uint8)
        for place, colour in enumerate(colours):
            pixels[96 : 144 + 32 * place, 48 + 176 * place : 96 + 176 * place] = colour
        return pixels

    red, green = (230, 20, 20), (20, 230, 20)
    with Index.open(tmp_path / "a.attn", preset="abir") as index:

        def check(images, with_red, with_green):
            why = index.explain(drawn(red), "both", significance=significance, stored_regions=2)
            area, value = np.array([(region.area, region.attention) for region in why.stored_regions]).T
            holding = np.array([with_red if r.box[0] < 160 else with_green for r in why.stored_regions])
            ipf = np.log(images / holding) + 1
            rf = np.log(math.e * area * images + 1)
            expected = {"av": value, "ap": area, "av-ipf": value * ipf, "rf-ipf": rf * ipf}[significance]
            assert sorted(holding) == sorted([with_red, with_green])
            np.testing.assert_allclose(credits(why), expected / expected.sum(), atol=1e-5)

        index.add_many({"both": drawn(red, green), **{f"red {n}": drawn(red) for n in range(5)}})
        check(6, 6, 1)
        index.add(drawn(red, green), key="twin")
        check(7, 7, 2)
        index.remove("red 0")
        check(6, 6, 2)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.slow
def test_options_change_results_and_do_not_depend_on_the_history(tmp_path, preset):
    images, query = list(photos().items()), photos()["chelsea-left"]
    options = [{"significance": name} for name in SIGNIFICANCES] + [{"attention": a} for a in ATTENTIONS[1:]]

    def results(index):
        return [tuple((hit.key, hit.score) for hit in index.query(query, **option)) for option in options]

    with Index.open(tmp_path / "a.attn", preset=preset) as plain:
        plain.add_many(dict(images[:8]))
        expected = results(plain)
    with Index.open(tmp_path / "b.attn", preset=preset) as changed:
        changed.add_many(dict(images[:2:-1]))
        assert results(changed) != expected
        changed.add_many(dict(images[:3]))
        for key, _ in images[8:]:
            changed.remove(key)
        assert results(changed) == expected
    assert len(set(expected)) == len(options)
