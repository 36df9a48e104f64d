"""Verified hits, the options that select hits, and searching by key."""

from datetime import date

import numpy as np
import pytest
from PIL import Image, ImageDraw

from attnindex import Index, PresetError
from attnindex.matching.verdict import Judge
from attnindex.presets.default.describer import DefaultDescriber
from attnindex.search.options import Selection
from attnindex.search.scoring import Scorer
from tests.support.prints import SIZE, TILTED, UPRIGHT, bounds, cover, photo, rectangle, table
from tests.support.searching import narrow_search
from tests.support.staging import iou
from tests.support.storage import watching

pytestmark = pytest.mark.prebuilt


COVERS = {f"cover-{n}": cover(n) for n in range(40)}
VIEW = photo(table(0), (cover(7), TILTED), light=(0.8, 0.7, 0.55))
LEFT, RIGHT = (30, 90, 270, 410), (370, 70, 610, 390)
PAIR = photo(table(1), (cover(3), rectangle(LEFT)), (cover(4), rectangle(RIGHT)))


def filled(path, pictures, **options):
    index = Index.open(path, previews=False, **options)
    index.add_many(
        [(key, picture, {"n": n, "sku": n // 8}) for n, (key, picture) in enumerate(pictures.items())]
    )
    return index


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with filled(tmp_path_factory.mktemp("recognition") / "covers.attn", COVERS) as index:
        yield index


@pytest.fixture
def new(tmp_path):
    return lambda pictures, name="new": filled(tmp_path / f"{name}.attn", pictures)


def coarse_colours(rgb):
    """Stands in for a network."""
    return rgb[::40, ::40] - 100.0


def keys(hits):
    return [hit.key for hit in hits]


def test_a_turned_tilted_and_relit_view_is_verified_and_outlined(index):
    first, *others = index.query(VIEW)
    assert (first.key, first.verified) == ("cover-7", True) and 0.88 < first.score < 1
    assert np.array(first.query_outline) == pytest.approx(np.array(TILTED), abs=8)
    assert iou(first.query_box, bounds(TILTED)) > 0.93 and first.box == (0, 0, *SIZE)
    assert not any(hit.verified or hit.outline or hit.score > 0.87 for hit in others)


def test_a_stranger_is_turned_away(index):
    stranger = photo(table(0), (cover(99), TILTED))
    assert index.query(stranger, verified=True) == index.query(stranger, min_score=0.88) == []
    assert len(index.query(stranger)) == 10


@pytest.mark.slow
def test_keypoints_bring_candidates_that_regions_do_not(index):
    for n in range(0, 40, 8):
        view = photo(table(n), (cover(n), TILTED)).convert("L")
        assert keys(narrow_search(index, view, k=1, verified=True)) == [f"cover-{n}"]
        assert narrow_search(index, view, k=1, verified=True, where={"n": {"$ne": n}}) == []
        assert keys(narrow_search(index, view, k=1, where=lambda metadata: metadata["n"] % 8 == 0)) == [
            f"cover-{n}"
        ]


@pytest.mark.slow
def test_being_verified_depends_on_neither_the_other_images_nor_their_order(index, new):
    backwards = new(dict(reversed(COVERS.items())), "backwards")
    assert [(h.key, h.score, h.box) for h in backwards.query(VIEW)] == [
        (h.key, h.score, h.box) for h in index.query(VIEW)
    ]
    alone, among, exact = (
        new({"cover-7": cover(7)}).query(VIEW)[0],
        index.query(VIEW)[0],
        index.query(VIEW, exact=True)[0],
    )
    assert (alone.verified, alone.query_outline) == (True, among.query_outline) and among == exact


def test_a_shared_background_is_no_match(new):
    def scene(ground, colour, shift):
        picture = table(ground, (700, 500))
        ImageDraw.Draw(picture).ellipse((260, 170, 420, 330), colour)
        return picture.crop((shift, 0, shift + 640, 480))

    hits = new({"same ground": scene(0, "blue", 40), "same thing": scene(1, "red", 10)}).query(
        scene(0, "red", 0)
    )
    assert keys(hits) == ["same thing", "same ground"] and not hits[1].verified


def flavour(seed):
    picture = cover(50)
    picture.paste(cover(seed).crop((0, 130, *SIZE)), (0, 130))
    return picture


def test_another_flavour_with_the_same_print_ranks_next_but_is_not_verified(new):
    index = new(
        {**{f"flavour-{n}": flavour(n) for n in (51, 52)}, **{f"cover-{n}": cover(n) for n in range(4)}}
    )
    view = photo(table(2), (flavour(52), TILTED))
    hits = index.query(view)
    assert [(hit.key, hit.verified) for hit in hits[:2]] == [("flavour-52", True), ("flavour-51", False)]
    assert keys(index.query(view, k=1, irrelevant=["flavour-51"])) == ["flavour-52"]


def test_a_box_and_ignored_boxes_decide_what_is_verified(index):
    assert sorted(keys(index.query(PAIR, verified=True))) == ["cover-3", "cover-4"]
    assert keys(index.query(PAIR, verified=True, ignore=[LEFT])) == ["cover-4"]
    (hit,) = index.query(PAIR, verified=True, box=LEFT)
    assert hit.key == "cover-3" and iou(hit.query_box, LEFT) > 0.9
    assert index.query(PAIR, k=40, box=RIGHT)[-1].query_box == RIGHT


def test_marks_overrule_geometry_and_otherwise_leave_it_alone(index):
    assert keys(index.query(VIEW, k=1, irrelevant=[index.query(VIEW)[1].key])) == ["cover-7"]
    last = index.query(VIEW, k=40, irrelevant=["cover-7"])[-1]
    assert (last.key, last.score, last.verified) == ("cover-7", 0, True)


@pytest.mark.parametrize("columns", [2, 5])
@pytest.mark.slow
def test_each_item_of_a_stored_shelf_gets_its_own_box(new, columns):
    rows = columns - (columns > 2)
    boxes = [
        (20 + n % columns * 280, 20 + n // columns * 350, 260 + n % columns * 280, 340 + n // columns * 350)
        for n in range(columns * rows)
    ]
    shelf = Image.new("RGB", (columns * 280, rows * 350 + 10), (120, 90, 60))
    for n, box in enumerate(boxes):
        shelf.paste(cover(n), box)
    index = new({"shelf": shelf})
    hits = [index.query(cover(n))[0] for n in range(len(boxes))]
    assert np.mean([iou(hit.box, box) > 0.6 for hit, box in zip(hits, boxes, strict=True)]) >= 0.85
    assert columns > 2 or all(hit.verified for hit in hits)


def test_objects_stored_by_their_boxes_are_told_apart(new):
    index = new({})
    for key, box in ("left", LEFT), ("right", RIGHT):
        index.add(PAIR, key, box=box)
    (hit,) = index.query(photo(table(3), (cover(4), TILTED)), verified=True)
    assert (hit.key, hit.box, hit.size) == ("right", RIGHT, PAIR.size)
    assert iou(hit.query_box, bounds(TILTED)) > 0.9


@pytest.mark.parametrize("noise", [0, 2])
def test_a_blank_query_matches_nothing_strongly(new, noise):
    def blank(colour, seed):
        return np.random.default_rng(seed).normal(colour, noise, (200, 300, 3)).clip(0, 255).astype(np.uint8)

    index = new(
        {"red": blank((220, 0, 0), 1), "black": blank(0, 2), "paper": blank(200, 3), "cover": cover(0)}
    )
    assert max(hit.score for hit in index.query(blank(250, 0))) < 0.6


def test_explain_gives_the_hit_and_its_matched_points(index):
    hit, why = index.query(VIEW)[0], index.explain(VIEW, "cover-7")
    assert all(
        getattr(why, name) == getattr(hit, name)
        for name in ("score", "box", "query_box", "verified", "outline")
    )
    upright = index.explain(photo(table(0), (cover(7), UPRIGHT)), "cover-7", box=(190, 70, 450, 410)).points
    assert len(upright) > 40 and np.median(abs(upright[:, :2] - upright[:, 2:] - UPRIGHT[0])) < 1


def test_group_by_gives_the_best_hit_of_each_value(index):
    every = index.query(VIEW, k=40)
    firsts = {hit.metadata["sku"]: hit for hit in reversed(every)}
    assert index.query(VIEW, k=4, group_by="sku") == [hit for hit in every if hit in firsts.values()][:4]
    assert len(index.query(VIEW, k=9, group_by="sku")) == 5
    assert index.query(VIEW, k=3, group_by="absent") == every[:3]


def test_group_by_looks_past_a_crowd_of_one_value(new):
    index = new({})
    index.add_many([(f"view-{n}", cover(7).rotate(n), {"tags": ["a", {"b": 1}]}) for n in range(12)])
    index.add(cover(8), "other", {"tags": ["a"]})
    assert [hit.key[:4] for hit in index.query(VIEW, k=2, group_by="tags")] == ["view", "othe"]


@pytest.mark.parametrize("values", [(0, 1, 2), (float("nan"), None, True), ("a", ["a"], date(2020, 1, 1))])
@pytest.mark.slow
def test_group_by_with_few_values_gives_each_one_best_without_ranking_all(new, values):
    class Counting(Scorer):
        def score(self, ids):
            scored.extend(ids)
            return super().score(ids)

    index, scored = new({}), []
    index.add_many(
        [(f"{n}", cover(n, (60, 80)), {"shelf": values[n % 2 if n else 2], "n": n}) for n in range(30)]
    )
    every = Selection(1, group_by="shelf").first_of_each_group(index.query(cover(3), k=30))
    for where in None, lambda metadata: metadata["n"] < 99:
        assert keys(index.query(cover(3), k=5, group_by="shelf", where=where)) == keys(every[:5])
    assert (
        len(narrow_search(index, cover(3), k=5, group_by="shelf", scorer=Counting)) == min(len(every), 5)
        and len(scored) < 50
    )


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"min_score": 80}, ValueError),
        ({"min_score": np.nan}, ValueError),
        ({"min_score": "0.8"}, TypeError),
        ({"group_by": ["sku"]}, TypeError),
    ],
)
def test_bad_selections_are_refused(index, options, error):
    with pytest.raises(error, match=next(iter(options))):
        index.query(VIEW, **options)


def test_similar_needs_no_picture_and_leaves_the_image_out(new):
    index = new({"view": VIEW, "pair": PAIR, **{f"cover-{n}": cover(n) for n in range(9)}})
    assert keys(index.similar("view", verified=True)) == ["cover-7"]
    assert keys(index.similar("cover-7", k=1)) == ["view"] and len(index.similar("view", k=99)) == 10
    assert keys(index.similar("view", k=5)) == keys(index.query(VIEW, k=6))[1:]
    assert keys(index.similar("pair", verified=True, box=RIGHT)) == ["cover-4"]
    assert keys(index.similar("pair", verified=True, ignore=[RIGHT])) == ["cover-3"]
    assert index.similar("view", where={"n": 0}) == []
    with pytest.raises(KeyError):
        index.similar("absent")


def test_similar_finds_by_keypoints_what_regions_miss(new):
    index = new({"view": VIEW.convert("L"), **{f"cover-{n}": cover(n) for n in range(40)}})
    assert keys(narrow_search(index, "view", k=1, verified=True)) == ["cover-7"]
    assert narrow_search(index, "cover-2", k=1, verified=True) == []


@pytest.mark.parametrize("where", [None, {"sku": 0}, lambda metadata: metadata["sku"] == 0])
def test_the_image_itself_is_left_out_under_any_filter_and_marks(index, where):
    assert "cover-2" not in keys(narrow_search(index, "cover-2", k=5, where=where))
    for options in {}, {"exact": True}, {"relevant": ["cover-2"]}, {"group_by": "n"}:
        found = keys(index.similar("cover-2", k=5, where=where, **options))
        assert len(found) == 5 and "cover-2" not in found


def test_similar_takes_a_box_for_the_scene(new):
    def discs(*placed):
        picture = Image.new("RGB", (640, 480), "grey")
        for colour, box in placed:
            ImageDraw.Draw(picture).ellipse(box, colour)
        return picture

    boxes = {"red": (60, 150, 240, 330), "blue": (400, 150, 580, 330)}
    both = discs(*boxes.items())
    index = new({"both": both, **{colour: both.crop(box) for colour, box in boxes.items()}})
    assert [index.similar("both", box=box, focus="scene")[0].key for box in boxes.values()] == list(boxes)


def test_similar_refuses_descriptions_of_another_revision(new, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(DefaultDescriber, "revision", 99)
        index = new({"a": cover(0), "b": cover(1)})
    with pytest.raises(PresetError, match=r"revision 99.*rebuild"):
        index.similar("a")


def test_the_neural_preset_detects_and_searches_by_key(tmp_path):
    pictures = {"pair": PAIR, **{f"cover-{n}": cover(n) for n in (3, 4, 5)}}
    with filled(tmp_path / "n.attn", pictures, preset="neural", model=coarse_colours) as index:
        assert sorted(keys(index.detect(PAIR, without="pair"))) == ["cover-3", "cover-4"]
    with Index.open(tmp_path / "n.attn") as index:  # The model is not at hand.
        assert keys(index.similar("pair", verified=True, box=RIGHT)) == ["cover-4"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 900), (900, 2), (13, 2000)])
def test_a_picture_of_any_shape_is_stored_and_searched_for(new, shape):
    picture = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    index, corner = new({"odd": picture, "cover": cover(0)}), (shape[1] - 1, shape[0] - 1, 3000, 3000)
    index.add(PAIR, "one pixel", box=(300, 300, 301, 301))
    assert [(hit.key, hit.score) for hit in index.query(picture, k=1)] == [("odd", 1)]
    assert len(index.query(picture, box=corner)) == 3 and index.duplicates() == []
    assert len(index.similar("odd", box=corner)) == len(index.similar("one pixel")) == 2


@pytest.mark.parametrize("options", [{}, {"verified": True}, {"min_score": 0.9}, {"exact": True}])
def test_detail_is_compared_only_where_it_can_change_the_hits(new, options):
    index = new(
        {f"view-{n}": photo(table(n), (cover(7 + n // 12), (UPRIGHT, TILTED)[n % 2])) for n in range(16)}
    )
    for_all, for_three = [], []
    with watching(Judge, "with_detail", lambda *_: for_all.append(1)):
        all_hits = index.query(VIEW, k=16, **options)
    with watching(Judge, "with_detail", lambda *_: for_three.append(1)):
        three = index.query(VIEW, k=3, **options)
    # Of more verified views than were asked for, only an exact search is sure to check the best.
    assert len(three) == 3 and all(hit.verified and hit in all_hits for hit in three)
    assert three == all_hits[:3] or "exact" not in options
    assert len(for_three) < len(for_all)


@pytest.mark.slow
def test_an_object_is_found_among_more_copies_of_it_than_a_keypoint_votes_for(new):
    index = new({**COVERS, **{f"copy-{n:03}": cover(7) for n in range(300)}})
    assert keys(narrow_search(index, VIEW.convert("L"), k=2, verified=True)) == ["copy-000", "copy-001"]


def test_one_verified_hit_needs_no_scan_of_the_codes(index):
    class Unscanned(Scorer):
        def candidates(self, allowed, budget):
            pytest.fail("the codes were scanned")

    assert narrow_search(index, VIEW, k=1, verified=True, scorer=Unscanned) == index.query(VIEW)[:1]
