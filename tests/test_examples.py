"""The programs in examples/, run on the demo's synthetic prints."""

import runpy
import shutil
import sys
from pathlib import Path

import pytest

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


def test_the_catalogue_names_a_product_or_says_unknown_and_follows_its_folder(example):
    line = "catalogue.py shop.attn prints tilted.jpg missing.jpg stranger.jpg"
    assert example(line) == ["tilted.jpg: motorcycle", "stranger.jpg: unknown"]
    Path("prints/bike").mkdir()
    Path("prints/motorcycle.jpg").rename("prints/bike/front.jpg")
    assert example(line)[0] == "tilted.jpg: bike"
    shutil.rmtree("prints/bike")
    assert example(line)[0] == "tilted.jpg: unknown"
