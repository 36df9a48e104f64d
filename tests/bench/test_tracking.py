"""The tracking benchmark, on synthetic prints."""

import pytest

from bench.accuracy import tracking
from tests.support.prints import cover, table


@pytest.mark.slow
def test_both_trackers_follow_a_print_in_a_synthetic_clip(tmp_path, capsys):
    for folder, pictures in {"things": [cover(0), cover(1)], "grounds": [table(0)]}.items():
        (tmp_path / folder).mkdir()
        for number, picture in enumerate(pictures):
            picture.save(tmp_path / folder / f"{number}.png")
    tracking.main(
        ["--things", str(tmp_path / "things"), "--grounds", str(tmp_path / "grounds"), "--clips", "1"]
    )
    ours, theirs = (
        [float(cell) for cell in line.split("|")[4:8]] for line in capsys.readouterr().out.splitlines()[2:]
    )
    assert ours[:3] == [1, 0, 1] and ours[3] < 1 and theirs[0] > 0.5
