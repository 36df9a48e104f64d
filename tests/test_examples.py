"""The programs in examples/, run on the demo's synthetic prints."""

import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from attnindex import Hit, Index
from attnindex.demo import TILTED
from attnindex.demo.scenes import STRANGER, compose_prints, compose_view

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(tmp_path, monkeypatch, capsys):
    """Run an example in a folder that has prints/, tilted.jpg and stranger.jpg, and return its lines."""
    monkeypatch.chdir(tmp_path)
    Path("prints").mkdir()
    for path, name in compose_prints(Path("prints")):
        path.rename(path.with_stem(name))
    compose_view(Path("tilted.jpg"), {"motorcycle": TILTED})
    compose_view(Path("stranger.jpg"), {STRANGER: TILTED})

    def run(line):
        monkeypatch.setattr(sys, "argv", line.split())
        runpy.run_path(str(EXAMPLES / sys.argv[0]), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_the_catalogue_names_a_product_or_says_unknown_and_follows_its_folder(example):
    line = "catalogue.py shop.attn prints tilted.jpg missing.jpg stranger.jpg"
    assert example(line) == ["tilted.jpg: motorcycle", "stranger.jpg: unknown"]
    Path("prints/bike").mkdir()
    Path("prints/motorcycle.jpg").rename("prints/bike/front.jpg")
    assert example(line)[0] == "tilted.jpg: bike"
    shutil.rmtree("prints/bike")
    assert example(line)[0] == "tilted.jpg: unknown"


def test_the_clean_up_moves_copies_only_when_asked_and_deletes_nothing(example):
    def photos():
        return {str(path.relative_to("prints")): path.read_bytes() for path in Path("prints").rglob("*.jpg")}

    Path("prints/sent").mkdir()
    original = Image.fromarray(cv2.imread("prints/motorcycle.jpg")[..., ::-1])
    original.resize((320, 240)).save("prints/sent/small.jpg")
    before = photos()
    keep, copy, summary = example("clean_up.py prints")
    assert keep.split() == ["keep", "480", "x", "360", "motorcycle.jpg"]
    assert copy.endswith("small.jpg (smaller)")
    assert "nothing was moved" in summary and photos() == before

    example("clean_up.py prints --set-aside")
    ImageOps.mirror(original).resize((400, 300)).save("prints/sent/small.jpg")
    second = Path("prints/sent/small.jpg").read_bytes()
    example("clean_up.py prints --set-aside")
    first = before.pop("sent/small.jpg")
    assert photos() == before | {".copies/sent/small.jpg": first, ".copies/sent/small+.jpg": second}


@pytest.mark.slow
def test_panning_over_an_object_does_not_flip_the_answer(example):
    with Index.open("prints.attn") as index:
        index.sync("prints")
    known, unknown = cv2.imread("tilted.jpg"), cv2.imread("stranger.jpg")
    frames = [known[30 + 5 * step :, 60 + 9 * step :][:520, :640] for step in range(8)]
    clip = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 520))
    for frame in [*frames[:4], cv2.blur(frames[4], (61, 61)), *frames[5:], *[unknown[:520, :640]] * 6]:
        clip.write(np.ascontiguousarray(frame))
    clip.release()

    with Index.open(
        "prints.attn"
    ) as index:  # The library's own answer is steady, without the example's hold.
        answers = [[Path(hit.key).stem for hit in index.detect(frame[..., ::-1])] for frame in frames]
    assert answers == [["motorcycle"]] * len(frames)
    assert example("video.py prints.attn clip.avi drawn.mp4") == [
        "frame 0: motorcycle",
        "frame 13: nothing known",
    ]
    drawn = cv2.VideoCapture("drawn.mp4")
    green = [(abs(drawn.read()[1].astype(int) - (107, 227, 25)) < 40).all(axis=2).sum() for _ in range(14)]
    assert min(green[:13]) > 1000 and green[13] == 0
    with pytest.raises(SystemExit):
        example("video.py prints.attn clip.avi clip.avi")


def test_a_held_object_keeps_its_place_against_another_for_some_frames():
    video = runpy.run_path(str(EXAMPLES / "video.py"))
    boxes = {"a": (0, 0, 9, 9), "b": (1, 1, 9, 9), "c": (20, 0, 29, 9)}
    answers = iter(["a", "b", "a", "bc", *"b" * video["HOLD"]])

    def detect(frame, verified):
        return [Hit(key, 1, boxes[key], {}, (9, 9), boxes[key], verified) for key in next(answers)]

    frames = np.zeros((4 + video["HOLD"], 1, 1, 3))
    shown = [
        "".join(sorted(hit.key for hit in hits))
        for _, hits in video["recognise"](SimpleNamespace(detect=detect), frames)
    ]
    assert shown == ["a"] * 3 + ["ac"] * video["HOLD"] + ["bc"]
