"""The programs in examples/, run on the demo's synthetic prints."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

from attnindex.demo import TILTED
from attnindex.demo.scenes import STRANGER, compose_prints, compose_view
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"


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


def test_the_catalogue_goes_from_a_spreadsheet_to_a_patched_device(example):
    def release(rows, options=""):
        Path("products.csv").write_text("sku;photo;price\n" + rows, encoding="utf-8-sig")
        return example(f"catalogue.py release products.csv releases {options}")

    Image.new("RGB", (200, 200), "white").save("prints/blank.jpg")
    Path("tests/007").mkdir(parents=True)
    shutil.copy("tilted.jpg", "tests/007")
    Path("tests/withdrawn").mkdir()
    shutil.copy("stranger.jpg", "tests/withdrawn")
    rows = "007;prints/motorcycle.jpg;9,50\n008;prints/coins.jpg;2\n009;prints/blank.jpg;1"
    plain, evaluation, _ = release(rows, "--test-photos tests")
    assert plain == "009 is plain" and "2 photos: 100.0% right" in evaluation
    naming = "catalogue.py name device.attn releases tilted.jpg missing.jpg stranger.jpg"
    assert example(naming) == ["tilted.jpg: sure 007 {'price': 9.5}", "stranger.jpg: unknown"]

    with pytest.raises(SystemExit, match=r"mistyped\.jpg"):
        release(rows.replace("motorcycle", "mistyped"))
    release(rows.replace("9,50", "8"))
    assert example(naming)[0] == "tilted.jpg: sure 007 {'price': 8}"
    release("008;prints/coins.jpg;2")
    assert example(naming)[0] == "tilted.jpg: unknown"
