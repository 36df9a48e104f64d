"""What build.py writes and refuses. Pyodide is left out, so these need no wheel."""

import shutil
import sys
from pathlib import Path

import build
import pytest
import runtime

from attnindex import Index
from attnindex.demo.scenes import compose_prints

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def prints(tmp_path_factory):
    return [path for path, _ in compose_prints(tmp_path_factory.mktemp("prints"))]


@pytest.fixture
def run(prints, tmp_path, monkeypatch):
    """Run the command in a folder with shop.attn, and return its refusal, if any."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runtime, "install", lambda *_: None)
    monkeypatch.setattr(runtime, "write_files", lambda *_: None)
    Path("dist").mkdir()
    Path(f"dist/attnindex-0-{runtime.PLATFORM}.whl").touch()
    with Index.open("shop.attn") as index:
        index.add_many(prints[:2], workers=1)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["build.py", *map(str, arguments)])
        try:
            return build.main()
        except SystemExit as refusal:
            return refusal.code

    return run


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def shipped_keys(site):
    with Index.open(f"{site}/scanner/index.attn", readonly=True) as index:
        return set(index)


def test_it_refuses_what_it_cannot_build_in_one_line(run, prints):
    Index.open("empty.attn").close()
    Index.open("abir.attn", preset="abir").close()
    for arguments, message in [
        (["empty.attn"], "holds no images"),
        (["abir.attn"], "a browser runs default and mobile"),
        ([CHECKOUT / "tests/data/format-1-default.attn"], "rebuild"),
        ([prints[0]], prints[0].name),
        (["shop.attn", "--wheels", "."], "make wheels"),
        (["shop.attn", "--group-by", "sku"], "no image has the field 'sku'"),
        (["shop.attn", "--root", "elsewhere"], "outside the root"),
    ]:
        refusal = run(*arguments, "new")
        assert message in refusal and len(refusal.splitlines()) == 1
    assert not Path("new").exists()


@pytest.mark.parametrize("name", ["index.html", "main.js", "style.css", "service-worker.js"])
def test_it_replaces_no_file_of_an_app_nor_an_edited_one(run, name):
    assert run("shop.attn", "site") is None
    shutil.copytree("site/scanner", "app/scanner")
    for folder in "app", "site":
        Path(folder, name).write_text("Someone's own work.")
        before = contents(folder)
        assert name in run("shop.attn", folder)
        assert contents(folder) == before
        if folder == "site" and name != "service-worker.js":
            assert "the old scanner/" in run("shop.attn", folder, "--no-page")
        else:
            assert run("shop.attn", folder, "--no-page") is None
        assert contents(folder).keys() == before.keys()
        assert Path(folder, name).read_text() == "Someone's own work."


def test_it_leaves_another_folder_called_scanner_alone(run):
    Path("app/scanner").mkdir(parents=True)
    Path("app/scanner/worker.js").write_text("Someone's own work.")
    assert "was not written by this command" in run("shop.attn", "app", "--no-page")


def test_keys_stay_the_same_from_build_to_build(run, prints, tmp_path):
    assert run("shop.attn", "site") is None
    first = shipped_keys("site")
    assert first == {path.name for path in prints[:2]}
    with Index.open("shop.attn") as index:
        index.add(shutil.copy(prints[2], tmp_path))  # The files' common folder is now a higher one.
    for site in "site", "another folder":
        assert run("shop.attn", site) is None
        assert first < shipped_keys(site) and len(shipped_keys(site)) == 3


@pytest.mark.parametrize(
    ("first", "second", "options", "field"),
    [
        ({"name": "Bear", "room": 1}, {"name": "Bear", "room": 1}, [], '"name"'),
        ({"name": "Untitled", "year": 1950}, {"name": "Untitled", "year": 1951}, [], "null"),
        ({"name": " "}, {"name": " "}, [], "null"),
        ({"name": "Bear", "sku": 1}, {"name": "Bear", "sku": 1}, ["--group-by", "sku"], '"sku"'),
    ],
)
def test_namesakes_are_one_thing_only_if_they_would_get_one_card(run, first, second, options, field):
    with Index.open("shop.attn") as index:
        for key, metadata in zip(index.keys(), (first, second), strict=True):
            index.update(key, metadata)
    assert run("shop.attn", "site", *options) is None
    assert f"GROUP_BY = {field};" in Path("site/settings.js").read_text()
