"""`audit` and `evaluate`, on synthetic covers and synthetic photos of them."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from attnindex import Error, Index
from attnindex.cli import main
from tests.support.prints import TILTED, cover, photo, table

pytestmark = [pytest.mark.prebuilt, pytest.mark.slow]


def view(seed):
    return photo(table(seed), (cover(seed), TILTED))


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """Four covers under the keys c0 to c3, whose skus are 100 to 103."""
    monkeypatch.chdir(tmp_path)
    with Index.open("shop.attn") as index:
        for seed in range(4):
            cover(seed).save(f"{seed}.png")
            index.add(f"{seed}.png", f"c{seed}", {"sku": 100 + seed})
        yield index


def test_an_audit_names_the_plain_and_the_confusable_also_in_an_export(shop):
    assert shop.audit() == []
    grain, resaved = np.random.default_rng(0).integers(126, 131, (300, 300), np.uint8), io.BytesIO()
    cover(0).resize((300, 400)).save(resaved, "JPEG")
    plain = {"blank": Image.new("RGB", (200, 200), "white"), "grain": grain, "line": Image.new("L", (900, 1))}
    shop.add_many(
        [*plain.items(), ("twin", resaved.getvalue(), {"sku": 100}), ("other", cover(1), {"sku": 7})]
    )
    shop.export("export")
    too_plain = [(key, "plain", []) for key in plain]
    parted = [("c1", "confusable", ["other"]), ("other", "confusable", ["c1"])]
    for index in shop, Index.open("export"):
        assert index.audit(group_by="sku") == sorted(too_plain + parted)
    assert shop.audit(where={"sku": 100}) == [("c0", "confusable", ["twin"]), ("twin", "confusable", ["c0"])]
    assert shop.audit(where={"sku": 101}) == []
    listed = json.loads(run("audit", "shop.attn", "--where", "sku=100", "--json").stdout)
    assert listed[0] == {"key": "c0", "kind": "confusable", "others": ["twin"]}


def test_an_evaluation_counts_right_wrong_and_unanswered(shop):
    blank = Image.new("RGB", (320, 240), "grey")
    photos = [(view(0), 100), (view(1), "c1"), (view(2), 100), (blank, 103), (blank, None), (view(3), None)]
    found = shop.evaluate(iter([*photos, ("missing.jpg", 100)]), group_by="sku")
    assert (found.right, found.wrong, found.unanswered, found.photos) == (3 / 6, 2 / 6, 1 / 6, 6)
    assert found.sure == found.by_threshold[0.7] == (3 / 6, 2 / 6, 1 / 6, 6)
    assert found.by_label == {
        100: (0.5, 0.5, 0, 2),
        None: (0.5, 0.5, 0, 2),
        103: (0, 0, 1, 1),
        "c1": (1, 0, 0, 1),
    }
    assert [each.result for each in found.failures] == ["wrong", "wrong", "unanswered"]
    assert {each.source: each.answer.hit.key for each in found.failures[:2]} == {
        "<item 2>": "c2",
        "<item 5>": "c3",
    }
    assert [source for source, _ in found.unreadable] == ["missing.jpg"]


@pytest.mark.parametrize(
    ("photos", "error", "cause"),
    [
        ([("0.png", "100")], ValueError, "label '100'"),
        ([], ValueError, "no photo"),
        (["0.png"], TypeError, "pairs"),
    ],
)
def test_an_evaluation_refuses_what_would_give_a_false_figure(shop, photos, error, cause):
    with pytest.raises(error, match=cause):
        shop.evaluate(photos, group_by="sku")


def test_the_page_shows_each_failure_as_text_and_replaces_no_photo(shop):
    shop.update("c0", {"sku": "<script>"})
    view(1).save("photo.jpg")
    found = shop.evaluate([("photo.jpg", "<script>")], group_by="sku")
    found.save("page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert "Wrong: a photo of &lt;script&gt;" in page and "<script>" not in page and page.count("<img") >= 2
    with pytest.raises(Error, match="an input image"):
        found.save("photo.jpg")


def test_the_command_takes_labels_from_subfolders(shop):
    for name, seed in [("100", 0), ("C1", 1), ("102", 3), ("others", 9)]:
        Path("photos", name).mkdir(parents=True)
        view(seed).save(f"photos/{name}/a.jpg")
    result = run("evaluate", "shop.attn", "photos", "--group-by", "sku", "--json", "--html", "page.html")
    found = json.loads(result.stdout)
    assert (found["right"], found["wrong"]) == (0.75, 0.25) and "others" in result.stderr
    assert [(each["label"], each["candidates"][0]) for each in found["failures"]] == [(102, "c3")]
    assert "1 failure" in Path("page.html").read_text(encoding="utf-8")
    assert "75.0%" in run("evaluate", "shop.attn", "photos", "--group-by", "sku").stdout
    view(0).save("photos/loose.jpg")
    assert "no label" in run("evaluate", "shop.attn", "photos").stderr
