"""Results show themselves, and stay plain values."""

import io
import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor
from skimage import data

from attnindex import Error, Index
from attnindex.display.drawing import ALIKE_COLOUR, KEYPOINT_COLOUR, VERIFIED_COLOUR
from attnindex.display.explanation import MARGIN, PICTURE_SIZE, PICTURES_TOP, RIGHT_COLUMN, draw_explanation
from attnindex.display.views import Detections, Groups, Hits, Scene
from attnindex.images import read
from attnindex.results import Group, Hit, Member

MARKUP = '"><img src=x onerror=alert(1)>'
LOOK_ALIKE = Hit("alike", 0.9, (0, 0, 50, 50), {}, (200, 100), (10, 10, 30, 30))
SURE = Hit(
    "sure",
    0.8,
    (1, 2, 90, 70),
    {"sku": MARKUP},
    (200, 100),
    (40, 4, 80, 44),
    True,
    ((1, 2), (90, 4), (80, 70), (5, 60)),
    ((40, 8), (80, 4), (80, 44), (40, 44)),
)


def has_colour(pixels, colour):
    return (abs(pixels.astype(int) - ImageColor.getrgb(colour)) < 12).all(axis=-1)


def test_verified_hits_stand_apart_with_their_outline():
    sure, alike = Hits([LOOK_ALIKE, SURE])._repr_html_().split("<h3>1 look-alike</h3>")
    assert "1 verified hit" in sure and 'points="1,2 90,4 80,70 5,60"' in sure and "No sure match" not in sure
    assert 'class="box alike"' in alike and "<polygon" not in alike
    assert "No sure match" in Hits([LOOK_ALIKE])._repr_html_() and "No sure match" in Hits()._repr_html_()


def test_detected_objects_are_labelled_on_their_scene():
    scene = Scene(read(np.zeros((50, 100, 3), np.uint8)))
    found = Detections([SURE, LOOK_ALIKE, SURE], scene=scene, named_by="sku")
    assert (
        len(set(re.findall(r'class="label \w+" style="(.*?)"', found._repr_html_()))) == 3
    )  # None is hidden.
    page = found[:2]._repr_html_()
    assert 'points="40,8 80,4 80,44 40,44"' in page and "left: 10.00%; top: 20.00%; width: 20.00%" in page
    assert page.count('class="label') == 2 and ">2. alike</b>" in page and "<img src=x" not in page
    assert "alert(1)&gt;</b>" in page and pickle.loads(pickle.dumps(found)) == found


def test_a_scene_in_a_file_is_shown_only_while_the_file_is_unchanged(tmp_path):
    Image.new("RGB", (100, 50), "red").save(path := tmp_path / "scene.png")
    found = Detections([SURE], scene=Scene(read(path)))
    assert "data:image/jpeg" in found._repr_html_()
    Image.new("RGB", (100, 50), "blue").save(path)
    assert "data:image/jpeg" not in found._repr_html_()
    path.unlink()
    assert "1 object" in found._repr_html_()


def test_duplicates_and_detections_of_an_index_show_themselves(tmp_path):
    with Index.open(tmp_path / "i.attn") as index:
        index.add_many({"large": data.astronaut(), MARKUP: data.astronaut()[::2, ::2]})
        groups = index.duplicates(match="edit")
        page = groups[:1]._repr_html_()
        assert 'class="label verified"' in index.detect(data.astronaut())._repr_html_()
    assert groups == [["large", MARKUP]] == pickle.loads(pickle.dumps(groups))
    assert page.index("512 × 512") < page.index("256 × 256") and page.count("data:image/jpeg") == 2
    assert "<img src=x" not in page and "large" in groups._repr_html_()


def test_previews_are_read_only_when_shown_and_text_stays_text():
    asked = []
    plain = [Hit(MARKUP, 0.5, (50, 25, 150, 100), {"note": MARKUP}, (200, 100), (0, 0, 9, 9))] * 3
    hits = Hits(plain, preview=lambda key: asked.append(key) or b"jpeg")
    assert hits == plain == pickle.loads(pickle.dumps(hits)) and not asked
    page = hits[:2]._repr_html_()
    assert page.count("data:image/jpeg") == len(asked) == 2 and "<img src=x" not in page
    assert "left: 25.00%; top: 25.00%; width: 50.00%; height: 75.00%" in page


def test_long_groups_show_their_head():
    group = Group([Member(f"{MARKUP}{n}", (0, 0, 5, 5), (9, 9)) for n in range(100)])
    page = Groups([group] * 50)._repr_html_()
    assert group.representative is group.members[0]
    assert "50 groups (the first 20 shown)" in page and "100 regions (the first 8 shown)" in page
    assert page.count("<figure") == 160 and "<img" not in page


def test_hits_outlive_their_index(tmp_path):
    with Index.open(tmp_path / "i.attn") as index:
        index.add(data.coffee(), key="coffee")
        hits = index.query(data.coffee())
        assert "data:image/jpeg" in hits._repr_html_()
    assert "coffee" in hits._repr_html_() and "data:image/jpeg" not in hits._repr_html_()


@pytest.mark.parametrize("previews", [True, False])
@pytest.mark.parametrize(
    "image", [data.coffee(), np.zeros((1, 1)), np.ones((900, 2))], ids=["photo", "dot", "line"]
)
@pytest.mark.slow
def test_any_explanation_draws_with_its_box(tmp_path, previews, image):
    with Index.open(tmp_path / "i.attn", previews=previews) as index:
        why = index.explain(image, index.add(image, key="猫\n\udcff" * 200))
    why.save(tmp_path / "why.png")
    with (tmp_path / "opened").open("wb") as file:
        why.save(file)
    assert (tmp_path / "opened").read_bytes() == why._repr_png_()
    with Image.open(tmp_path / "why.png") as saved:
        pixels = np.asarray(saved)
    np.testing.assert_array_equal(pixels, Image.open(io.BytesIO(why._repr_png_())))
    assert pixels[84:, 520:].std() > 5
    if image.ndim == 3:
        assert has_colour(pixels[PICTURES_TOP : PICTURES_TOP + 300], VERIFIED_COLOUR).sum() > 200


@pytest.mark.parametrize("box", [None, (500, 200, 960, 660)])
@pytest.mark.slow
def test_points_are_drawn_where_they_are_and_a_look_alike_has_none(tmp_path, box):
    photo = data.camera()
    with Index.open(tmp_path / "i.attn") as index:
        why = index.explain(np.pad(photo[32:480, 32:480], ((200, 120), (500, 76))), index.add(photo), box=box)
    few = replace(why, points=why.points[:1])
    pixels = np.asarray(Image.open(io.BytesIO(few._repr_png_())))
    frames = (MARGIN, why.query_frame), (RIGHT_COLUMN, (0, 0, 512, 512))
    for (left, (x0, y0, x1, y1)), (x, y) in zip(frames, few.points.reshape(2, 2), strict=True):
        scale = min(PICTURE_SIZE[0] / (x1 - x0), PICTURE_SIZE[1] / (y1 - y0))
        across = left + PICTURE_SIZE[0] / 2 + (x - (x0 + x1) / 2) * scale
        down = PICTURES_TOP + (y - y0) * scale
        assert has_colour(pixels[int(down), int(across)], KEYPOINT_COLOUR)

    unsure = replace(why, verified=False, outline=None, query_outline=None, points=why.points[:0])
    pixels = np.asarray(Image.open(io.BytesIO(unsure._repr_png_())))[PICTURES_TOP : PICTURES_TOP + 300]
    drawn = [has_colour(pixels, colour).any() for colour in (ALIKE_COLOUR, VERIFIED_COLOUR, KEYPOINT_COLOUR)]
    assert drawn == [True, False, False]


@pytest.mark.slow
def test_a_long_key_of_a_rival_leaves_the_words_before_it(tmp_path):
    with Index.open(tmp_path / "i.attn") as index:
        why = index.explain(data.coffee(), index.add(data.coffee()))
    short, long = (np.asarray(draw_explanation(replace(why, rival=key))) for key in ("a", "folder/" * 40))
    _, columns, _ = np.nonzero(short != long)
    assert columns.min() >= RIGHT_COLUMN
    assert len(short) > draw_explanation(why).height


@pytest.mark.slow
def test_an_explanation_is_not_saved_over_its_inputs(tmp_path):
    stored, query = tmp_path / "stored.png", tmp_path / "query.png"
    Image.fromarray(data.coffee()).save(stored)
    Image.fromarray(data.chelsea()).save(query)
    with Index.open(tmp_path / "index.png") as index, Image.open(query) as opened:
        index.add(stored, key="coffee")
        explanations = [index.explain(image, "coffee") for image in (query, query.read_bytes(), opened)]
    before = {path: path.read_bytes() for path in tmp_path.glob("*.png")}
    for why in explanations:
        for path in before:
            with pytest.raises(Error, match="not overwritten"):
                pickle.loads(pickle.dumps(why)).save(path)
    assert len(before) == 3 and all(path.read_bytes() == content for path, content in before.items())
    (tmp_path / "index.png").unlink()
    why.save(tmp_path / "index.png")
    why.save(tmp_path / "index.png")
