"""Results show themselves, and stay plain values."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image, ImageColor
from skimage import data

from attnindex import Index
from attnindex.display.drawing import MATCH
from attnindex.display.views import Groups, Hits
from attnindex.results import Group, Hit, Member

MARKUP = '"><img src=x onerror=alert(1)>'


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
def test_any_explanation_draws_with_its_box(tmp_path, previews, image):
    with Index.open(tmp_path / "i.attn", previews=previews) as index:
        why = index.explain(image, index.add(image, key="猫\n\udcff" * 200))
    why.save(tmp_path / "why.png")
    with Image.open(tmp_path / "why.png") as saved:
        pixels = np.asarray(saved)
    np.testing.assert_array_equal(pixels, Image.open(io.BytesIO(why._repr_png_())))
    assert pixels[84:, 520:].std() > 5
    if image.ndim == 3:
        assert (pixels == ImageColor.getrgb(MATCH)).all(axis=2).sum() > 200
