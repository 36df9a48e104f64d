"""The manual's examples run, its links lead somewhere, and it names all of the API."""

import inspect
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
from dask.distributed import LocalCluster
from PIL import Image
from skimage import data

import attnindex
from attnindex import Index
from attnindex.cli import main
from tests.support.paths import ROOT
from tests.support.prints import write_clip

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
# The networks' pages need a model, and the format page has a formula; each has a test of its own.
RUNNABLE = [name for name in PAGES if name not in ("mobile.md", "neural.md", "format.md")]
NAMES = ["cat", "kitten", "new", "shelf", "street", "apple", "a", "b", "c"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.S | re.M)


def commands(page):
    lines = [
        line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("attnindex ")
    ]
    return [
        shlex.split(line.split("|")[0], comments=True)[1:]
        for line in lines
        if not re.search("browse|demo", line)
    ]


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A working folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    Path("Pictures").mkdir()
    photos = [data.chelsea(), data.coffee(), data.astronaut()]
    for number, name in enumerate(NAMES):
        Image.fromarray(photos[number % 3][number * 9 :]).resize((640, 480)).save(f"{name}.jpg")
    Image.fromarray(photos[0]).save("Pictures/cat.png")
    Image.fromarray(photos[2]).resize((820, 300)).save("airport.jpg")
    Image.new("L", (82, 30), 255).save("apron.png")
    write_clip("shelf.mp4", [Image.open("cat.jpg")] * 3)
    Path("products.csv").write_text("sku,photo,price\nsku-7,a.jpg,9.50\n")
    paths = [f"{name}.jpg" for name in NAMES]
    for shard, path in ("north.attn", "a.jpg"), ("south.attn", "b.jpg"):
        with Index.open(shard) as index:
            index.add(path)
    with Index.open("photos.attn") as index:
        index.add_many([*paths, ("sku-1", "cat.jpg")])
        rows = [SimpleNamespace(sku="sku-9", photo="a.jpg", shelf=1)]
        yield {"index": index, "paths": paths, "rows": rows, "frames": [photos[0]] * 3}


@pytest.mark.parametrize("page", [page for page in RUNNABLE if blocks(page, "python")])
@pytest.mark.slow
def test_python_examples_run(page, desk):
    names = {"attnindex": attnindex, "Index": Index, **desk}
    for block in blocks(page, "python"):
        if "scheduler_address" in block:
            with LocalCluster(1, processes=False, dashboard_address=None) as cluster:
                exec(block, names | {"scheduler_address": cluster})
        else:
            exec(block, names)
    assert desk["index"].check() == []


@pytest.mark.parametrize("page", [page for page in RUNNABLE if commands(page)])
@pytest.mark.slow
def test_command_examples_run(page, desk):
    for arguments in commands(page):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert not stop.value.code, arguments


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text(encoding="utf-8")
    ):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_api_page_gives_each_call_with_all_of_its_options():
    text = PAGES["api.md"].read_text(encoding="utf-8")
    assert [name for name in attnindex.__all__ if not re.search(rf"`{name}[`(.]", text)] == []
    calls = {name: getattr(Index, name) for name in vars(Index) if not name.startswith("_")}
    calls |= {name: getattr(attnindex, name) for name in attnindex.__all__ if name.islower()}
    first_cells = " ".join(re.findall(r"^\| ([^|]*)\|", text, re.M))
    for name, call in calls.items():
        shown = " ".join(re.findall(rf"`(?:Index\.)?{name}(\(.*?\))`", text))
        assert shown, f"{name} is missing"
        named = set(re.findall(r"\w+", shown))
        if "**options" in shown:  # Each then heads a row of a table.
            named |= set(re.findall(r"`(\w+)`", first_cells))
        assert set(inspect.signature(call).parameters) - {"self"} <= named, name
