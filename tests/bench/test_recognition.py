"""The measures and the command lines of the benches for recognition, detection and duplicates."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from attnindex import Hit
from attnindex.presets.neural.dinov2 import Dinov2
from attnindex.presets.neural.network import Features
from bench.accuracy import crowd, detection, duplicates, identification, lift, recognition
from bench.accuracy.network import remembered
from bench.accuracy.peers import Ranking
from tools.datasets.labelled import Label, Labelled


def cover(seed):
    """A print of coloured shapes, rich in keypoints."""
    random = np.random.default_rng(seed)
    picture = Image.new("RGB", (320, 400), tuple(random.integers(256, size=3).tolist()))
    for _ in range(160):
        corners = random.uniform((0, 0), picture.size) + random.normal(0, 18, (3, 2))
        ImageDraw.Draw(picture).polygon(
            corners.ravel().tolist(), tuple(random.integers(256, size=3).tolist())
        )
    return picture


def save(folder, pictures):
    (folder / "images").mkdir(parents=True)
    for number, picture in enumerate(pictures):
        picture.save(folder / f"images/{number}.jpg", quality=92)
    (folder / "labels.csv").write_text(
        "file,label\n" + "".join(f"{n}.jpg,{n}\n" for n in range(len(pictures)))
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    save(root / "covers", [cover(seed) for seed in range(4)])
    save(
        root / "covers/queries", [cover(seed).rotate(20, expand=True, fillcolor="grey") for seed in range(4)]
    )
    save(root / "others", [cover(seed) for seed in range(10, 17)])
    return root


def rows(capsys, bench, *arguments):
    bench.main(list(map(str, arguments)))
    lines = capsys.readouterr().out.splitlines()
    return [line.strip("| ").split(" | ") for line in lines if line.startswith("| ")][1:]


@pytest.mark.slow
def test_covers_are_recognised_alone_and_among_distractors(data, capsys):
    found = rows(
        capsys, recognition, "--data", data / "covers", "--among", data / "others", "--sift", "--scores"
    )
    assert [row[1:6] for row in found[:3]] == [
        [method, size, "1.00", "1.00", "0.00"]
        for method, size in [("default", "4"), ("sift", "4"), ("default", "11")]
    ]
    assert found[-1][3].endswith("(4)") and found[-1][4] == "–"


@pytest.mark.slow
def test_covers_are_identified_and_their_strangers_are_not(data, capsys):
    sure, likely = rows(capsys, identification, "--data", data / "covers")
    assert sure[2:] == ["sure", "1.00", "0.00", "0.00", "0.00"] and likely[3] == "1.00"


def test_a_stranger_gets_the_best_hit_that_lacks_its_object(data):
    class Fixed(Ranking):
        def scores(self, image, box):
            return np.array([0.9, 0.7, 0.2, 0.1])

    covers = Labelled.read(data / "covers")
    outcomes = recognition.outcomes_of(covers, Fixed(dict.fromkeys(covers.labels)))
    assert outcomes.right.tolist() == [True, False, False, False]
    assert outcomes.stranger_score.tolist() == [0.7, 0.9, 0.9, 0.9]
    for false, passing, accepted in (0, 0, 0), (0.5, 0, 0), (0.75, 3, 4), (1, 4, 4):
        judged = recognition.with_threshold(outcomes, false)
        assert (judged.stranger_verified.sum(), judged.verified.sum()) == (passing, accepted)


def test_a_relevant_image_beyond_the_hits_counts_as_missed(data, capsys):
    assert crowd.average_precision("axb", {"a", "b", "c"}) == pytest.approx((1 + 2 / 3) / 3)
    found = rows(capsys, crowd, "--data", data / "covers", "--among", data / "others", "--peers", "histogram")
    assert found[0] == ["default", "1.00"] and found[1][0] == "histogram"


def test_a_detection_needs_the_label_and_the_place():
    class Detector:
        def detect(self, picture):
            finds = ("a", here), ("a", here), ("b", here), ("c", there)
            return [Hit(name, 1, here, {"label": name}, (30, 30), box) for name, box in finds]

    here, there = (0, 0, 10, 10), (20, 20, 30, 30)
    assert detection.judge(Detector(), [(None, [Label("a", here), Label("b", there)])]) == (2, 1 / 2, 1 / 4)


def test_four_covers_are_detected_in_one_scene(data, capsys):
    assert rows(capsys, detection, "--data", data / "covers") == [["covers", "4", "1.00", "1.00"]]


def test_a_group_with_another_photo_is_wrong():
    originals = {"a": "a", "a as crop": "a", "b": "b", "b as turned": "b", "c": "c"}
    *recalls, wrong = duplicates.judge([["a", "a as crop", "c"]], originals)
    assert dict(zip(duplicates.EDITS, recalls, strict=True)) == dict.fromkeys(duplicates.EDITS) | {
        "crop": "1.00",
        "turned": "0.00",
    }
    assert wrong == "0.600"


@pytest.mark.slow
def test_phash_finds_fewer_kinds_of_copy(data, capsys):
    pytest.importorskip("imagehash")
    copies, edits, phash = rows(
        capsys, duplicates, "--originals", data / "others", "--distinct", data / "covers/images"
    )
    # Enlarging smears these hard colour edges so much that the result counts as an edit.
    assert copies[1:3] + copies[4:8] == ["1.00"] * 6 and edits[1:8] == ["1.00"] * 7
    assert copies[11] == edits[11] == "0.000"
    assert phash[1][:4] == phash[2][:4] == "1.00" and phash[4:8] == ["0.00"] * 4


def test_a_network_sees_each_picture_once(tmp_path, monkeypatch):
    seen = []

    def network(_, pictures):
        seen.extend(int(pixels[0, 0, 0]) for pixels in pictures)
        return [Features(pixels / 2, pixels[0, 0] / 4) for pixels in pictures]

    monkeypatch.setattr(Dinov2, "__call__", network)
    one, two = (np.full((2, 2, 3), value, np.uint8) for value in (1, 2))
    with remembered(tmp_path):
        Dinov2("name", "print")([one, one])
        features = Dinov2("name", "print")([two, one])
    assert seen == [1, 2]
    assert [(grid[0, 0, 0], summary[0]) for grid, summary in features] == [(1, 0.5), (0.5, 0.25)]


@pytest.mark.slow
def test_lifts_are_compared_on_one_index(data, capsys):
    found = rows(capsys, lift, "--data", data / "covers", "--among", data / "others", "--lifts", 0, 0.8)
    assert [row[:2] for row in found] == [["default", "0.00"], ["default", "0.80"]]
    assert found[0][2] <= found[1][2] == "1.000, 1.000"
