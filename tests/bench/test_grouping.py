"""The measures of the grouping and feedback benches."""

import math
from pathlib import Path

import pytest
from PIL import Image

from attnindex.results import Group, Member
from bench.measures import matched
from bench.papers import feedback, grouping
from tests.support.staging import BLUE, RED, somewhere, staged
from tools.datasets.labelled import Label, Labelled

HERE, THERE = (0, 0, 10, 10), (20, 20, 30, 30)


def test_groups_are_judged_by_the_boxes_of_their_members():
    labels = {key: [Label(key[0], HERE)] for key in ("a1", "a2", "a3", "b1")}
    members = [[("a1", HERE), ("a2", HERE)], [("b1", HERE), ("b1", THERE)]]
    groups = [Group([Member(key, box, (30, 30)) for key, box in group]) for group in members]
    judged = grouping.judge(Labelled("set", Path(), labels, "boxed"), groups)
    assert judged == pytest.approx((3 / 4, math.log(2) / math.log(3) / 2, (4 / 5 + 2 / 3) / 2, 3 / 4))


def test_one_region_finds_one_object():
    assert matched([HERE, THERE], [Label("a", HERE), Label("b", HERE)]) == 1


@pytest.mark.slow
def test_both_benches_run_on_a_folder(tmp_path, capsys):
    (tmp_path / "images").mkdir()
    rows = ["file,label,x0,y0,x1,y1"]
    for n in range(28):
        Image.fromarray(staged(n, ((RED, BLUE)[n % 2], somewhere(n)))).save(tmp_path / "images" / f"{n}.png")
        rows.append(",".join(map(str, [f"{n}.png", n % 2, *somewhere(n)])))
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    grouping.main(["--boxed", str(tmp_path)])
    feedback.main(["--data", str(tmp_path), "--queries", "2"])
    printed = capsys.readouterr().out
    assert "| default | kmeans | 2 | 1.00 | 0.00 | 1.00 | 1.00 |" in printed
    assert "| 190 | 1.00 |" in printed and "| swarm | 1.00 | – |" in printed
