"""The preset "bof": Li's attention, regions by area, and the codebook."""

from contextlib import closing

import cv2
import numpy as np
import pytest
from skimage import data

import attnindex
from attnindex import Index
from attnindex.images import Picture
from attnindex.papers.li.saliency import (
    global_contrast,
    iterative_normalisation,
    receptive_fields,
    regions_by_area,
)
from attnindex.presets.table import load_describer, load_matcher
from attnindex.store import Store
from attnindex.vision.description import ATTENDED
from attnindex.vision.descriptors.simhash import WORDS_PER_REGION
from tests.support.staging import RED, backdrop, iou, staged

pytestmark = pytest.mark.filterwarnings("error")

LEFT, RIGHT = (25, 60, 145, 180), (175, 60, 295, 180)
THINGS = {"cat": data.chelsea(), "text": data.page(), "bricks": data.brick(), "coins": data.coins()}


def showing(seed, *things):
    picture = backdrop(seed)
    for name, (x0, y0, x1, y1) in things:
        patch = cv2.normalize(
            cv2.resize(THINGS[name][:190, :190], (x1 - x0, y1 - y0)), None, 0, 255, cv2.NORM_MINMAX
        )
        picture[y0:y1, x0:x1] = np.rot90(np.atleast_3d(patch), seed)
    return picture


PHOTOS = {f"{name}{n}": showing(n, (name, (LEFT, RIGHT)[n % 2])) for name in THINGS for n in range(3)}
BOTH = showing(7, ("coins", LEFT), ("text", RIGHT))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    path = tmp_path_factory.mktemp("bof") / "i.attn"
    with Index.open(path, preset="bof") as index:
        index.add_many(PHOTOS)
    with Index.open(path, readonly=True) as index:
        yield index


def kinds(hits):
    return {hit.key[:-1] for hit in hits}


def test_receptive_fields_oppose_colours_and_stress_their_edges():
    pixels = np.zeros((20, 60, 3), np.uint8)
    pixels[:, :20, 0] = pixels[:, 20:40, 1] = pixels[:, 40:, 2] = 200
    _, red_green, blue_yellow = receptive_fields(pixels)[:, 10]
    assert red_green[18] > red_green[5] > 0 > red_green[30] and blue_yellow[55] > 0
    assert not receptive_fields(np.full((9, 9, 3), 70, np.uint8))[1:].any()


def test_competition_promotes_a_lone_peak_and_suppresses_many():
    lone, many = stack = np.zeros((2, 30, 40), np.float32)
    lone[14:16, 20:22] = many[::3, ::3] = 0.3
    lone, many = iterative_normalisation(stack)
    assert lone.max() > 1 > 0.6 > many.max() and many.min() == 0


def test_the_global_term_fills_a_large_object():
    picture = np.full((240, 320, 3), 120, np.uint8)
    picture[50:190, 90:230] = RED
    assert global_contrast(picture)[120, 160] > 0.95
    values = attnindex.saliency_map(picture, "li")
    assert values[60:180, 100:220].min() > 2 * values[:20].max()
    assert iou(attnindex.find_regions(staged(0, (RED, LEFT)), "bof")[0].box, LEFT) > 0.6


def test_regions_are_weighted_by_area():
    saliency = np.zeros((100, 100), np.float32)
    saliency[:10, :10], saliency[50:60, 50:80] = 1, 0.6
    saliency[90:92, 90:92], saliency[20:40, 20:40] = 1, 0.3  # Too small, and with no focus.
    assert [region.attention for region in regions_by_area(saliency)] == [0.75, 0.25]
    assert regions_by_area(0 * saliency) == []


@pytest.mark.parametrize("name", THINGS)
def test_turned_things_are_found_by_their_words(index, name):
    assert kinds(index.query(showing(7, (name, (100, 50, 240, 190))), 3)) == {name}


@pytest.mark.parametrize("name", THINGS)
def test_the_codes_alone_would_shortlist_a_turned_thing(name):
    pictures = [
        Picture(pixels, (320, 240)) for pixels in (showing(7, (name, (100, 50, 240, 190))), *PHOTOS.values())
    ]
    codes = np.array([each.code.view(np.uint64) for each in load_describer("bof").describe(pictures)])
    query, *stored = codes[:, ATTENDED * WORDS_PER_REGION :][:, :WORDS_PER_REGION]
    nearest = np.bitwise_count(query ^ stored).sum(axis=1).argsort(kind="stable")[:4]
    assert [list(PHOTOS)[at][:-1] for at in nearest].count(name) >= 2


@pytest.mark.slow
def test_boxes_and_marks_choose_between_two_things(index):
    for name, there in ("coins", RIGHT), ("text", LEFT):
        for options in {"ignore": [there]}, {"relevant": [f"{name}0"]}:
            assert kinds(index.query(BOTH, 3, **options)) == {name}
    assert kinds(index.query(BOTH, 3, box=LEFT)) == {"coins"}
    assert sorted(len(kinds(group.members)) for group in index.cluster(4)) == [1] * 4


def test_the_codebook_follows_the_collection_whatever_its_history(index, tmp_path):
    with Index.open(tmp_path / "i.attn", preset="bof") as other:
        other.add(BOTH, "gone")
        assert other.query(BOTH)[0].score == 1
        other.add_many(dict(reversed(PHOTOS.items())))
        other.remove("gone")
        assert other.query(BOTH, 99) == index.query(BOTH, 99)


def test_the_codebook_is_learnt_again_only_if_its_sample_changes(tmp_path):
    def codebook():
        with store.reading() as snapshot:
            return load_matcher("bof").space(snapshot)

    path = tmp_path / "i.attn"
    with Index.open(path, preset="bof") as index, closing(Store(path, readonly=True)) as store:
        index.add(BOTH, "both")
        first = codebook()
        index.update("both", {"changed": True})
        assert codebook() is first
        index.add(PHOTOS["cat0"])
        assert codebook() is not first
