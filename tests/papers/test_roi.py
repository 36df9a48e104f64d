"""The preset "roi": Stentiford's map, seeded regions, and HMMD."""

import colorsys
from fractions import Fraction

import numpy as np
import pytest

import attnindex
from attnindex import Index
from attnindex.papers.marques.hmmd import SUBSPACES, hmmd_cells
from attnindex.papers.marques.seeded_regions import SQUARE_AREA_SHARE, seeded_regions
from attnindex.papers.marques.stentiford import FORKS, MAX_CHANNEL_DIFFERENCE, mismatches
from tests.support.staging import BLUE, RED, iou, staged

pytestmark = pytest.mark.filterwarnings("error")

LEFT, RIGHT = (40, 80, 120, 160), (200, 80, 280, 160)


def test_mismatches_agree_with_a_plain_reference():
    random = np.random.default_rng(0)
    planes = random.integers(0, 80, (3, 9, 13)).astype(np.int16)
    shifts = random.integers((9, 13), size=(20, 2))
    expected = np.zeros((9, 13), int)
    for shift, fork in zip(shifts, FORKS, strict=False):
        differs = (abs(planes - np.roll(planes, -shift, (1, 2))) > MAX_CHANNEL_DIFFERENCE).any(axis=0)
        for y, x in np.ndindex(9, 13):
            places = [(y + dy, x + dx) for dy, dx in [(0, 0), *fork]]
            expected[y, x] += any(differs[v, u] for v, u in places if 0 <= v < 9 and 0 <= u < 13)
    np.testing.assert_array_equal(mismatches(np.tile(planes, 2), shifts, FORKS), expected)


def test_stentiford_marks_all_of_a_rare_object():
    values = attnindex.saliency_map(staged(0, (RED, LEFT)), "stentiford")
    assert values[100:140, 60:100].min() > 0.8 and values[:, 160:].max() < 0.4


def test_seeds_choose_among_the_areas_that_bound_them():
    saliency, novelty = np.zeros((2, 100, 100), np.float32)
    novelty[10:40, 10:60] = novelty[60:90, 10:40] = 1  # The second has no seed.
    novelty[20:26, 40:46] = novelty[10:40, 30] = 0  # A hole is filled, and a crack closed.
    novelty[24:26, 60:90] = 1  # A branch is pruned.
    saliency[15:18, 15:18] = saliency[30:33, 50:53] = 1  # Two peaks on one object.
    saliency[70:73, 70:73] = 0.9  # A peak where nothing is novel.
    saliency[75, 25] = 1  # An isolated pixel is no seed.
    bounded, square = seeded_regions(saliency, novelty)
    assert bounded.box == (0.1, 0.1, 0.6, 0.4) and bounded.weights.all()
    assert square.area == pytest.approx(SQUARE_AREA_SHARE, rel=0.1) and square.attention == pytest.approx(0.9)
    assert len(seeded_regions(saliency, novelty, threshold=0.95)) == 1


def test_regions_cover_whole_objects():
    regions = attnindex.find_regions(staged(0, (RED, LEFT), (RED, RIGHT)), "roi")
    assert len(regions) == 2 and all(max(iou(r.box, box) for r in regions) > 0.7 for box in (LEFT, RIGHT))


@pytest.mark.parametrize("cells", [32, 256])
def test_hmmd_cells_agree_with_the_definition(cells):
    random, table = np.random.default_rng(0), SUBSPACES[cells].tolist()
    dull = random.integers(0, 236, (1500, 1)) + random.integers(0, 21, (1500, 3))
    pixels = np.vstack(
        [random.integers(0, 256, (1500, 3)), dull, 255 * np.indices((2, 2, 2)).reshape(3, -1).T]
    )
    expected = []
    for colour in pixels.tolist():
        diff, middle = max(colour) - min(colour), Fraction(max(colour) + min(colour), 2)
        *before, (cut, hues, sums) = [row for row in table if row[0] <= diff]
        hue = int(colorsys.rgb_to_hsv(*colour)[0] * hues + 1e-9)
        level = min(sums - 1, int((middle - Fraction(cut, 2)) * sums / (255 - cut)))
        expected.append(sum(h * s for _, h, s in before) + hue * sums + level)
    assert hmmd_cells(pixels[None].astype(np.uint8), SUBSPACES[cells])[0].tolist() == expected
    assert max(expected) == cells - 1


def test_features_pick_the_histogram(tmp_path):
    # The two reds share a cell of the coarse RGB grid, and no cell of the fine one.
    photos = {"red": (250, 5, 5), "pale": (175, 60, 60), "blue": BLUE}
    with Index.open(tmp_path / "i.attn", preset="roi") as index:
        index.add_many({key: staged(0, (colour, LEFT)) for key, colour in photos.items()})
        query, pale = staged(0, (photos["red"], LEFT)), {}
        for features in None, "hmmd256", "hmmd32", "rgb216", "rgb27":
            hits = index.query(query, features=features)
            assert hits[0].score == 1
            pale[features] = next(hit.score for hit in hits if hit.key == "pale")
        assert pale["rgb27"] > 0.9 > pale["rgb216"] and pale[None] == pale["hmmd256"]
        with pytest.raises(ValueError, match="'hmmd256'"):
            index.query(query, features="entropy")


@pytest.mark.parametrize("preset", ["roi", "bof"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 3), (50, 50)])
def test_odd_pictures_find_themselves(tmp_path, preset, shape):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    with Index.open(tmp_path / "i.attn", preset=preset) as index:
        for key, photo in {"noise": noise, "black": 0 * noise}.items():
            index.add(photo, key)
            assert {hit.key: hit.score for hit in index.query(photo)}[key] == 1
