"""The commands that make the thesis' comparisons, on drawn pictures whose labels are plain to see."""

import cv2
import numpy as np
import pytest

from bench.papers import locate, thesis
from bench.papers import thesis_baselines as baselines
from tests.support.thesis_plain import photos


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    lines = ["file,label,x0,y0,x1,y1"]
    for number in range(4):
        pixels, x = np.full((60, 80, 3), 110, np.uint8), 20 + 10 * number
        label, colour = [("blue", (240, 20, 20)), ("red", (20, 20, 240))][number % 2]
        cv2.circle(pixels, (x, 30), 10, colour, cv2.FILLED)
        cv2.imwrite(str(tmp_path / "images" / f"{number}.png"), pixels)
        lines.append(f"{number}.png,{label},{x - 12},18,{x + 12},42")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    return tmp_path


@pytest.mark.slow
def test_every_table_is_made(folder, capsys):
    thesis.main(["--data", str(folder)])
    output = capsys.readouterr().out
    assert all(f"## {name}: " in output for name in thesis.TABLES)
    assert "| itti-koch | 0.69 | 0.33 | 1.000 |" in output


@pytest.mark.slow
def test_locate_is_measured(folder, capsys):
    locate.main(["--across", str(folder), "--within", str(folder)])
    output = capsys.readouterr().out
    assert "| across | 4 | 1.00 |" in output and "| within | 4 | 0.00 |" in output  # No image has a second.


@pytest.mark.parametrize(
    "baseline, arguments",
    [
        (baselines.normalised_cuts, (5,)),
        (baselines.sift_matching, ()),
        (baselines.sift_matching, ((3, 5),)),
        (baselines.sift_map_regions, ((3, 5),)),
        (baselines.fresh_regions, ("top-down-weighting", 5)),
    ],
)
def test_baselines_find_another_view_of_a_photo(baseline, arguments):
    names = "astronaut-left", "chelsea-left", "coffee-left", "rocket-left"
    pictures = [photos()[name] for name in names] + [photos()["coffee-left"][10:, 10:]]
    assert baseline(pictures, *arguments)(4)[:4].argmax() == 2
