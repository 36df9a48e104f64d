"""The benchmarks of tracking and of geometry, on synthetic prints."""

import pytest

from bench.accuracy import geometry, tracking
from tests.support.prints import cover, table


@pytest.fixture
def folders(tmp_path):
    for folder, pictures in {"things": [cover(0), cover(1)], "grounds": [table(0)]}.items():
        (tmp_path / folder).mkdir()
        for number, picture in enumerate(pictures):
            picture.save(tmp_path / folder / f"{number}.png")
    return ["--things", str(tmp_path / "things"), "--grounds", str(tmp_path / "grounds")]


@pytest.mark.slow
def test_both_methods_find_the_corners_and_ours_hold_still(folders, capsys):
    geometry.main(folders)
    ours, theirs = (
        [float(cell) for cell in line.split("|")[2:6]] for line in capsys.readouterr().out.splitlines()[2:]
    )
    assert ours[:2] == [1, 1] and ours[3] < 0.1 and theirs[0] == 1 and theirs[2] < 2


@pytest.mark.slow
def test_both_trackers_follow_a_print_in_a_synthetic_clip(folders, capsys):
    tracking.main([*folders, "--clips", "1"])
    ours, theirs = (
        [float(cell) for cell in line.split("|")[4:8]] for line in capsys.readouterr().out.splitlines()[2:]
    )
    assert ours[:3] == [1, 0, 1] and ours[3] < 1 and theirs[0] > 0.5
