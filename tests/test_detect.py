"""Finding every stored object in one picture."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from attnindex import Index
from tests.support.prints import bounds, cover, photo, rectangle, table
from tests.support.staging import iou

pytestmark = pytest.mark.prebuilt


PLACES = {
    "large": ((120, 60), (420, 110), (370, 500), (60, 440)),
    "twin": rectangle((700, 80, 940, 400)),
    "other twin": rectangle((960, 80, 1200, 400)),
    "a tenth wide": rectangle((560, 640, 688, 810)),
    "unknown": rectangle((900, 560, 1140, 880)),
}
SHOWN = dict(zip(PLACES, (0, 1, 1, 2, 99), strict=True))
SCENE = photo(table(0, (1280, 960)), *((cover(n), PLACES[place]) for place, n in SHOWN.items()))


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with Index.open(tmp_path_factory.mktemp("detect") / "i.attn", previews=False) as index:
        index.add_many([(f"cover-{n}", cover(n), {"sku": n}) for n in range(8)])
        index.add(cover(0).point(lambda level: 0.9 * level), "cover-0 again", {"sku": 0})
        yield index


def places(hits):
    return sorted(
        (p, h.metadata["sku"]) for h in hits for p in PLACES if iou(h.query_box, bounds(PLACES[p])) > 0.8
    )


def test_each_appearance_gives_one_hit_and_an_unknown_object_none(index):
    hits = index.detect(SCENE)
    assert places(hits) == sorted((place, n) for place, n in SHOWN.items() if n != 99) and len(hits) == 4
    assert all(hit.verified for hit in hits)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


def test_options_narrow_the_hits(index):
    assert places(index.detect(SCENE, where={"sku": 1})) == [("other twin", 1), ("twin", 1)]
    assert sorted(hit.metadata["sku"] for hit in index.detect(SCENE, group_by="sku")) == [0, 1, 2]
    assert index.detect(SCENE, where={"sku": 50}) == index.detect(SCENE, min_score=1) == []


def test_without_takes_one_key(index, tmp_path):
    assert index.detect(cover(2), where={"sku": 2}, without="cover-2") == []
    with pytest.raises(TypeError, match="without takes one key"):
        index.detect(SCENE, without=tmp_path / "scene.jpg")


def test_a_mirrored_picture_gives_mirrored_boxes(index):
    (hit,) = index.detect(ImageOps.mirror(SCENE), where={"sku": 2})
    assert iou(hit.query_box, (592, 640, 720, 810)) > 0.8


@pytest.mark.slow
def test_every_front_of_a_full_shelf_is_counted_once_down_to_fifty_pixels(index):
    fronts = [(n % 3, (12 + n % 11 * 56, 20 + n // 11 * 90)) for n in range(55)]
    shelf = table(0)
    for number, corner in fronts:
        shelf.paste(cover(number or 99).resize((51, 68), Image.LANCZOS), corner)
    found = [(hit.metadata["sku"], hit.query_box) for hit in index.detect(shelf, verified=True)]
    wanted = [(number, (x, y, x + 51, y + 68)) for number, (x, y) in fronts if number]
    assert len(found) == len(wanted) == 36
    assert all(any(n == m and iou(box, other) > 0.8 for m, other in found) for n, box in wanted)


def test_a_stored_crop_does_not_hide_the_whole(tmp_path):
    with Index.open(tmp_path / "i.attn") as index:
        index.add_many({"whole": cover(0), "crop": cover(0).crop((80, 0, 240, 160))})
        assert [hit.key for hit in index.detect(SCENE)] == ["whole"]


def fruit(seed, *things):
    picture = Image.new("RGB", (640, 480), (120 + seed, 125, 120))
    for colour, box in things:
        ImageDraw.Draw(picture).ellipse(box, colour)
    return picture


@pytest.mark.parametrize("preset", ["default", "roi"])
def test_plain_things_are_found_by_their_regions(tmp_path, preset):
    box, there = (240, 160, 400, 320), (60, 250, 190, 380)
    with Index.open(tmp_path / "i.attn", preset=preset) as index:
        for colour in "red", "yellow", "purple":
            index.add(fruit(0, (colour, box)), colour, box=box)
        (hit,) = index.detect(fruit(5, ("red", there), ("green", (400, 60, 560, 220))))
    assert (hit.key, hit.box) == ("red", box) and iou(hit.query_box, there) > 0.5


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (480, 640)])
def test_a_blank_picture_or_an_empty_index_gives_nothing(index, tmp_path, shape):
    assert index.detect(np.full((*shape, 3), 200, np.uint8)) == []
    assert Index.open(tmp_path / "empty.attn").detect(cover(0)) == []


def worsening(number):
    """Yield views of a print that are ever more washed out by noise."""
    clear = np.asarray(photo(table(0), (cover(number), rectangle((200, 80, 440, 400)))))
    for deviation in range(0, 200, 10):
        noise = np.random.default_rng(0).normal(0, deviation, (240, 320, 1)).repeat(2, 0).repeat(2, 1)
        yield (clear + noise).clip(0, 255).astype(np.uint8)


@pytest.mark.slow
def test_a_poor_view_gives_a_hit_that_is_only_probable(index):
    probable = [
        view for view in worsening(2) for hit in index.detect(view) if hit.confidence and not hit.verified
    ]
    assert probable and all(index.detect(view, verified=True) == [] for view in probable)


@pytest.mark.slow
def test_a_scrap_of_a_stored_picture_is_a_hit_only_if_it_is_verified(tmp_path):
    with Index.open(tmp_path / "scrap.attn") as index:
        index.add(photo(Image.new("RGB", (640, 480), "grey"), (cover(0), rectangle((200, 150, 320, 310)))))
        assert {hit.verified for view in worsening(0) for hit in index.detect(view) if hit.confidence} == {
            True
        }
