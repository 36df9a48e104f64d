import io

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from attnindex import ImageError, Index
from tests.support.searching import narrow_search
from tests.support.staging import BLUE, GREEN, RED, YELLOW, backdrop, iou, somewhere, staged
from tests.support.storage import reading

pytestmark = pytest.mark.prebuilt


COLOURS = {"red": RED, "green": GREEN, "blue": BLUE, "yellow": YELLOW}
SEEDS = {f"{name}-{n}": 10 * row + n for row, name in enumerate(COLOURS) for n in range(5)}
PHOTOS = {key: staged(seed % 10, (COLOURS[key[:-2]], somewhere(seed))) for key, seed in SEEDS.items()}
LEFT, RIGHT = (30, 70, 120, 160), (200, 80, 290, 170)
PAIR = staged(50, (RED, LEFT), (BLUE, RIGHT))


def fill(path, keys=PHOTOS):
    index = Index.open(path)
    for key in keys:
        index.add(PHOTOS[key], key=key, metadata={"colour": key[:-2], "shelf": int(key[-1])})
    return index


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with fill(tmp_path_factory.mktemp("query") / "discs.attn") as index:
        yield index


@pytest.fixture
def empty(tmp_path):
    with Index.open(tmp_path / "empty.attn") as index:
        yield index


def colours(hits):
    return {hit.metadata["colour"] for hit in hits}


@pytest.mark.parametrize("name", COLOURS)
def test_finds_the_object_on_other_backgrounds_and_says_where(index, name):
    hits = index.query(staged(2, (COLOURS[name], LEFT)), k=5)
    assert colours(hits) == {name}
    assert all(iou(hit.box, somewhere(SEEDS[hit.key])) > 0.7 for hit in hits)


def test_hits_are_sorted_and_a_stored_image_scores_one(index):
    hits = index.query(PHOTOS["blue-3"], k=1000)
    assert (hits[0].key, hits[0].score) == ("blue-3", 1)
    assert len(hits) == len(PHOTOS)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert hits[-1].score >= 0


def test_a_box_a_crop_or_an_ignored_box_picks_one_of_two_objects(index):
    assert colours(index.query(PAIR, k=5, box=LEFT)) == {"red"}
    assert colours(index.query(PAIR, k=5, box=RIGHT)) == {"blue"}
    assert colours(index.query(PAIR[80:170, 200:290], k=5)) == {"blue"}
    assert colours(index.query(PAIR[80:170, 200:290], k=5, box=(0, 0, 90, 90))) == {"blue"}
    assert colours(index.query(PAIR, k=5, ignore=[RIGHT])) == {"red"}


def test_top_down_attention_changes_which_region_matches(tmp_path):
    with fill(tmp_path / "pair.attn") as index:
        index.add(PAIR, key="pair")
        for query, box, other in ("red-1", LEFT, RIGHT), ("blue-1", RIGHT, LEFT):
            why = index.explain(PHOTOS[query], "pair")
            hit = next(hit for hit in index.query(PHOTOS[query], k=99) if hit.key == "pair")
            assert (why.score, why.box) == (hit.score, hit.box)
            assert iou(hit.box, box) > 0.7
            assert sum(pair.weight for pair in why.pairs) == pytest.approx(1)
            before, after = (
                cv2.resize(m, (320, 240)) for m in (why.stored_attention, why.top_down_attention)
            )
            here, there = ((y0 + 20, x0 + 45) for x0, y0, _, _ in (box, other))
            assert after[here] / after[there] > 1.3 * before[here] / before[there]


def test_scene_focus_matches_the_background(empty):
    meadow, desert = (
        np.clip(backdrop(0) * tint, 0, 255).astype(np.uint8) for tint in ([0.6, 1.1, 0.5], [1.4, 1.1, 0.7])
    )
    for key, ground, colour in ("same object", desert, RED), ("same scene", meadow, BLUE):
        empty.add(cv2.circle(ground.copy(), (200, 100), 25, colour, cv2.FILLED), key=key)
    query = cv2.circle(meadow.copy(), (90, 140), 25, RED, cv2.FILLED)
    assert empty.query(query)[0].key == "same object"
    hit = empty.query(query, focus="scene")[0]
    assert (hit.key, hit.box) == ("same scene", (0, 0, 320, 240))


def test_a_grey_photo_and_its_colour_original_find_each_other(empty):
    photos = {name: getattr(data, name)() for name in ("astronaut", "coffee", "chelsea", "rocket")}
    empty.add_many({**photos, "camera": data.camera(), "coins": data.coins(), "page": data.page()})
    greys = {name: cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY) for name, photo in photos.items()}
    assert [empty.query(grey)[0].key for grey in greys.values()] == list(photos)
    empty.add(greys["coffee"], key="grey coffee")
    assert [hit.key for hit in empty.query(photos["coffee"], k=2)] == ["coffee", "grey coffee"]


@pytest.mark.parametrize("query", [narrow_search, Index.query])
def test_where_filters_before_ranking(index, query):
    everything = index.query(PHOTOS["red-0"], k=99, exact=True)
    found = query(index, PHOTOS["red-0"], k=10, where={"shelf": 3})  # Their rivals have no say now.
    assert [(h.key, h.box) for h in found] == [(h.key, h.box) for h in everything if h.key[-1] == "3"]
    assert [
        hit.key for hit in query(index, PHOTOS["red-0"], k=10, where={"shelf": 3.0, "colour": "blue"})
    ] == ["blue-3"]
    for where in {"colour": "blue"}, lambda metadata: metadata["colour"] == "blue":
        assert [hit.metadata["colour"] for hit in query(index, PHOTOS["red-0"], k=3, where=where)] == [
            "blue"
        ] * 3
    for where in {"shelf": 9}, {"absent": None}, {"shelf": 1, "colour": "pink"}, lambda _: False:
        assert query(index, PHOTOS["red-0"], k=3, where=where) == []


def test_ties_go_by_key_even_past_the_shortlist(empty):
    for key in "fdbeac":
        empty.add(PAIR, key=key)
    assert [hit.key for hit in narrow_search(empty, PHOTOS["red-0"], k=2)] == ["a", "b"]


def test_results_do_not_depend_on_the_order_of_adds(index, tmp_path):
    with fill(tmp_path / "reversed.attn", reversed(PHOTOS)) as other:
        for options in {}, {"attention": "bottom-up"}, {"significance": "av-ipf"}:
            assert other.query(PAIR, k=99, **options) == index.query(PAIR, k=99, **options)


def test_add_then_remove_restores_the_statistics_exactly(tmp_path):
    def state():
        with reading(index) as snapshot:
            return snapshot.statistics.sums.tolist(), index.query(PAIR, k=20)

    with fill(tmp_path / "undo.attn") as index:
        before = state()
        index.add(data.coffee(), key="extra")
        index.add(data.rocket(), key="extra")
        during = state()
        index.remove("extra")
        assert state() == before
        assert during[0] != before[0]
        assert [hit.score for hit in during[1]][:10] != [hit.score for hit in before[1]][:10]


def test_queries_work_after_the_files_are_deleted(empty, tmp_path):
    for key in "red-0", "blue-0":
        Image.fromarray(PHOTOS[key]).save(tmp_path / f"{key}.png")
        empty.add(tmp_path / f"{key}.png", key=key)
        (tmp_path / f"{key}.png").unlink()
    assert empty.query(PHOTOS["blue-4"])[0].key == "blue-0"
    assert empty.explain(PHOTOS["blue-4"], "blue-0").stored_picture.size == (320, 240)


def test_every_input_form_gives_the_same_hits(index, tmp_path):
    path = tmp_path / "query.jpg"
    Image.fromarray(PAIR).resize((700, 525)).save(path)
    with Image.open(path) as image:
        forms = [path.read_bytes(), io.BytesIO(path.read_bytes()), image, np.asarray(image)]
        assert all(index.query(form) == index.query(path) for form in forms)


@pytest.mark.filterwarnings("error")
def test_flat_tiny_and_thin_images_work(empty):
    noise = np.random.default_rng(0).integers(0, 255, (3000, 2, 3), np.uint8)
    pictures = {
        "black": np.zeros((50, 70), np.uint8),
        "white": np.full((50, 70), 255, np.uint8),
        "red": np.full((400, 400, 3), RED, np.uint8),
        "dot": np.full((1, 1, 3), BLUE, np.uint8),
        "tall": noise,
        "wide": noise[:, :1].transpose(1, 0, 2),
    }
    assert not empty.add_many(pictures).failed
    for key, picture in pictures.items():
        assert empty.query(picture)[0].key == key
        for options in {}, {"focus": "scene"}, {"box": (0, 0, 2, 1)}, {"attention": "top-down-normalization"}:
            for hit in empty.query(picture, **options):
                x0, y0, x1, y1 = hit.box
                assert 0 <= hit.score <= 1
                assert 0 <= x0 < x1 <= hit.size[0]
                assert 0 <= y0 < y1 <= hit.size[1]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"k": 0}, ValueError),
        ({"k": 1.5}, TypeError),
        ({"box": (50, 50, 10, 10)}, ValueError),
        ({"box": (400, 0, 500, 50)}, ValueError),
        ({"focus": "sky"}, ValueError),
        ({"attention": "keen"}, ValueError),
        ({"features": "histogram"}, ValueError),
        ({"focus": "scene", "significance": "ap"}, ValueError),
        ({"stored_regions": 0}, ValueError),
        ({"where": "shelf"}, TypeError),
        ({"ignore": [(0, 0, 320, 240)]}, ValueError),
        ({"ignore": (0, 0, 9, 9)}, TypeError),
    ],
)
def test_bad_options_are_refused_even_by_an_empty_index(empty, options, error):
    with pytest.raises(error):
        empty.query(PAIR, **options)


def test_an_empty_index_has_no_hits_and_a_bad_image_changes_nothing(empty):
    assert empty.query(PAIR) == []
    for call in empty.add, empty.query:
        with pytest.raises(ImageError):
            call(b"not a picture")
    assert len(empty) == 0
    with pytest.raises(KeyError):
        empty.explain(PAIR, "absent")
