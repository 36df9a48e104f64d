"""The measures and the command line of the accuracy bench."""

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score, roc_auc_score

from attnindex import Hit
from bench.accuracy import __main__ as accuracy
from bench.accuracy.ablation import ablated
from bench.accuracy.hard_cases import crop, cut
from bench.measures import located, quality, ranking_quality
from tests.support.staging import BLUE, RED, somewhere, staged
from tools.datasets.indexes import indexed
from tools.datasets.labelled import Labelled, iou


@pytest.fixture
def folder(tmp_path):
    """A folder with labels.csv, whose `images` is also one with a subfolder for each label."""
    lines = ["file,label,x0,y0,x1,y1"]
    for seed, (label, colour) in enumerate([("red", RED), ("blue", BLUE)] * 3):
        (tmp_path / "images" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(staged(seed, (colour, somewhere(seed)))).save(tmp_path / f"images/{label}/{seed}.PNG")
        lines.append(f"{label}/{seed}.PNG,{label},{','.join(map(str, somewhere(seed)))}")
    for litter in "notes.txt", "._0.PNG":
        (tmp_path / "images" / "red" / litter).touch()
    (tmp_path / "labels.csv").write_text("\n".join(lines), encoding="utf-8-sig")
    return tmp_path


def run(capsys, *arguments):
    accuracy.main([*map(str, arguments), "--measures", "map"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.strip().splitlines()[2:]]
    return {name: values for name, *values in rows}


def test_measures_agree_with_scikit_learn():
    for relevant in np.random.default_rng(0).random((20, 40)) < 0.3:
        scores = -np.arange(40)
        expected = (
            average_precision_score(relevant, scores),
            relevant[:5].mean(),
            roc_auc_score(relevant, scores),
        )
        assert quality(relevant) == pytest.approx(expected)
    assert (iou((0, 0, 2, 2), (1, 0, 3, 2)), iou((0, 0, 1, 1), (2, 2, 3, 3))) == (pytest.approx(1 / 3), 0)


def test_the_query_is_left_out_and_missing_images_rank_last(folder):
    data = Labelled.read(folder)
    assert ranking_quality(data, "red/0.PNG", ["red/0.PNG", "red/2.PNG"]).ap == pytest.approx((1 + 2 / 5) / 2)
    boxes = {
        "red/0.PNG": somewhere(0),
        "red/2.PNG": somewhere(2),
        "blue/1.PNG": somewhere(1),
        "red/4.PNG": (0, 0, 9, 9),
    }
    hits = [Hit(key, 1, box, {}, (320, 240), box) for key, box in boxes.items()]
    assert located(data, "red/0.PNG", hits) == [True, False]


def test_hard_cases_cut_where_the_object_is(folder):
    data, (x0, y0, x1, y1) = Labelled.read(folder, mode="boxed"), somewhere(0)
    assert crop(data, "red/0.PNG")[0].size == (x1 - x0, y1 - y0)
    image, hint = cut(data, "red/0.PNG")
    assert image.getpixel((0, y0 + 10)) == RED
    assert hint["box"] == pytest.approx((0, y0, (x1 - x0) * 2 / 3, y1), abs=1)


@pytest.mark.parametrize("name", ["attention", "dataset statistics", "any centring", "top-down attention"])
@pytest.mark.slow
def test_each_ablation_changes_the_scores(folder, name):
    data = Labelled.read(folder)
    with indexed(data) as whole:
        a = [hit.score for hit in whole.query(data.path("red/0.PNG"))]
    with ablated(data, f"without {name}") as partial:
        b = [hit.score for hit in partial.query(data.path("red/0.PNG"))]
    assert a != pytest.approx(b, abs=1e-4)


@pytest.mark.slow
def test_both_layouts_give_a_table(folder, capsys):
    rows = run(
        capsys, "--data", folder / "images", "--boxed", folder, "--peers", "histogram", "--hard", "crop"
    )
    assert rows["default"] == ["1.00", "1.00"]
    assert rows["default, crop query"] == ["–", "1.00"]
    assert rows["histogram, crop query"] == ["–", rows["histogram"][1]]  # To a peer, a box is a crop.


def test_phash_finds_copies(tmp_path, capsys):
    pytest.importorskip("imagehash")
    for seed in range(3):
        (tmp_path / str(seed)).mkdir()
        for level in 60, 90:
            picture = Image.fromarray(staged(seed, (RED, somewhere(seed))))
            picture.save(tmp_path / str(seed) / f"{level}.jpg", quality=level)
    assert run(capsys, "--data", tmp_path, "--presets", "--peers", "phash") == {"phash": ["1.00"]}


@pytest.mark.parametrize(
    ("option", "part", "cause"),
    [
        ("--data", "absent", "no such folder"),
        ("--data", "images/red", "no label"),
        ("--boxed", "images", "a box"),
    ],
)
def test_an_unusable_folder_is_named(folder, capsys, option, part, cause):
    with pytest.raises(SystemExit):
        accuracy.main([option, str(folder / part)])
    assert cause in capsys.readouterr().err
