"""The command line, used as a shell would use it."""

import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from PIL import Image

from attnindex import Index, locate
from attnindex.cli import main
from attnindex.demo import compose_scenes

DOCS = (Path(__file__).parents[1] / "docs" / "cli.md").read_text(encoding="utf-8")


def run(line, *more, code=0, input=None):
    result = CliRunner().invoke(main, [*shlex.split(line), *more], input=input, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def run_json(line, **options):
    return json.loads(run(line, "--json", **options).stdout, parse_constant=pytest.fail)


def python(*arguments, **environment):
    return subprocess.run([sys.executable, *arguments], capture_output=True, env=os.environ | environment)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    with Index.open(folder / "i.attn") as index:
        for path, name in compose_scenes(folder / "scenes"):
            if name in ("cup", "patch") and path.name != "cup-on-grass.jpg":
                index.add(path, key=path.stem, metadata={"object": name, "round": True})
    return folder


@pytest.fixture(autouse=True)
def workspace(prepared, tmp_path, monkeypatch):
    """Work in a folder with an index of cups and patches, another cup, and three more photos."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(prepared / "i.attn", "i.attn")
    shutil.copy(prepared / "scenes" / "cup-on-grass.jpg", "cup.jpg")
    Path("photos").mkdir()
    for name in "sky", "moon", "brick":
        shutil.copy(prepared / "scenes" / f"cat-on-{name}.jpg", f"photos/{name}.JPG")


@pytest.mark.parametrize("name", main.commands)
def test_every_command_and_option_is_documented_with_a_valid_example(name):
    command = main.commands[name]
    assert f"| `{name} " in DOCS
    for option in command.params:
        if isinstance(option, click.Option):
            assert re.search(rf"{max(option.opts, key=len)}\b", DOCS)
    examples = re.findall(rf"^ +attnindex {name}\b(.*)", run(f"{name} --help").stdout, re.MULTILINE)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))


@pytest.mark.parametrize(
    "function", [Index.query, Index.cluster, Index.sync, Index.rebuild, Index.keys, locate]
)
def test_commands_offer_every_option_of_the_library(function):
    wanted = set(inspect.signature(function).parameters) - {"self", "executor", "progress"}
    assert wanted <= {parameter.name for parameter in main.commands[function.__name__].params}


def test_help_imports_nothing_heavy():
    done = python("-X", "importtime", "-m", "attnindex", "query", "--help")
    imported = set(re.findall(r"\| +(\w+)", done.stderr.decode()))
    assert done.returncode == 0 and "click" in imported
    assert not imported & {"numpy", "numba", "cv2", "PIL", "lmdb", "flask", "tqdm"}


def test_only_a_real_compile_is_announced():
    Path("kernels.py").write_text(
        "import click\nfrom attnindex.cli.output import announce_compiling\n"
        "from attnindex.jit import kernel\n"
        "@kernel\ndef twice(x):\n    return 2 * x\n"
        "click.command('twice')(lambda: (announce_compiling(), twice(1), twice(1.0)))()\n"
    )
    assert [python("kernels.py").stderr.count(b"Compiling kernels") for _ in range(2)] == [1, 0]


def test_add_reports_bad_files_and_goes_on():
    Path("photos/cut.jpg").write_bytes(Path("cup.jpg").read_bytes()[:3000])
    result = run("add new.attn photos cup.jpg missing.png -m shelf=3 -m code=007", code=3)
    assert result.stdout == "4 added, 2 failed\n"
    assert "cut.jpg" in result.stderr and "missing.png" in result.stderr
    assert run_json("get new.attn cup.jpg")["metadata"] == {"shelf": 3, "code": "007"}
    assert len(run_json("add new.attn photos/sky.JPG")["unchanged"]) == 1
    run("add new.attn missing.png", code=1)


def test_add_reads_images_and_lists_from_stdin():
    run("add new.attn - --key piped --no-previews --preset abir", input=Path("cup.jpg").read_bytes())
    run("add new.attn --files-from -", input=b"photos/sky.JPG\0photos/moon.JPG\0")
    run("add new.attn --files-from -", input=b"\xef\xbb\xbfphotos/brick.JPG\r\n\r\n")
    info = run_json("info new.attn")
    assert (info["images"], info["previews"], info["preset"]) == (4, False, "abir")
    assert run_json("query new.attn - -k 1", input=Path("cup.jpg").read_bytes())[0]["key"] == "piped"


def test_sync_follows_moves_and_prunes():
    assert run("sync new.attn photos").stdout == "3 added\n"
    Path("photos/sky.JPG").rename("photos/night.JPG")
    Path("photos/moon.JPG").unlink()
    assert run("sync new.attn photos --prune").stdout == "1 unchanged, 1 moved, 1 removed\n"


def test_query_gives_the_librarys_answer_in_every_form():
    with Index.open("i.attn") as index:
        hits = index.query("cup.jpg", k=3, box=(20, 20, 400, 300), exact=True)
        paths = [index.get(hit.key).path for hit in hits]
    line = "query i.attn cup.jpg -k 3 --box 20,20,400,300 --exact"
    printed = [(hit["key"], hit["score"], tuple(hit["box"])) for hit in run_json(line)]
    assert printed == [(hit.key, hit.score, hit.box) for hit in hits]
    assert [row.split()[2] for row in run(line).stdout.splitlines()] == ["key", *(hit.key for hit in hits)]
    assert run(line, "--paths").stdout.splitlines() == paths
    assert run(line, "-0").stdout.split("\0") == [*paths, ""]
    run(line, "--html", "hits.html")
    assert Path("hits.html").read_text(encoding="utf-8").count("data:image/jpeg") == 4


def test_query_filters_and_takes_feedback():
    hits = run_json("query i.attn cup.jpg -k 99 --where object=patch --where round=true")
    assert [hit["metadata"]["object"] for hit in hits] == ["patch"] * 7
    assert run_json("""query i.attn cup.jpg --where '{"object": "none"}'""") == []
    first = run_json("query i.attn cup.jpg")[0]["key"]
    assert first.startswith("cup")
    assert run_json(f"query i.attn cup.jpg --irrelevant {first} --relevant patch-on-sky")[0]["key"] != first


@pytest.mark.parametrize(
    "options",
    [
        "--focus scene",
        "--ignore 0,0,200,200",
        "--attention top-down-weighting",
        "--significance ap",
        "--query-regions 1 --stored-regions 1",
        "--features colour",
    ],
)
def test_matching_options_reach_the_library(options):
    run("rebuild i.attn --preset abir")
    assert run_json(f"query i.attn cup.jpg {options}") != run_json("query i.attn cup.jpg")


def test_explain_prints_pairs_and_draws():
    hit = run_json("query i.attn cup.jpg")[0]
    why = run_json(f"explain i.attn cup.jpg {hit['key']} -o why.png")
    assert why["score"] == pytest.approx(hit["score"], abs=1e-4) and why["pairs"]
    with Image.open("why.png") as picture:
        assert picture.format == "PNG"
    assert "similarity" in run(f"explain i.attn cup.jpg {hit['key']}").stdout


def test_cluster_lists_groups():
    groups = run_json("cluster i.attn -n 2 --members 3 --html groups.html")
    assert len(groups) == 2 and all(1 <= len(group["members"]) <= 3 for group in groups)
    assert "Group 2" in Path("groups.html").read_text(encoding="utf-8")
    assert len(run("cluster i.attn -n 2 --method hierarchical --members 1").stdout.splitlines()) == 3


def test_locate_finds_a_crop_in_its_scene():
    (hit,) = run_json("query i.attn cup.jpg -k 1")
    x0, y0, x1, y1 = hit["box"]
    scene = shlex.quote(run_json(f"get i.attn {hit['key']}")["path"])
    matches = run_json(f"locate {scene} {scene} --box {x0},{y0},{x1},{y1} -k 2 --html found.html")
    left, top, right, bottom = matches[0]["box"]
    assert x0 < (left + right) / 2 < x1 and y0 < (top + bottom) / 2 < y1
    assert Path("found.html").read_text(encoding="utf-8").count('class="box"') == 1 + len(matches)


def test_upkeep():
    run("backup i.attn copy.attn")
    run("backup i.attn copy.attn", code=1)
    run("remove i.attn cup-on-sky nothing", code=1)
    assert run_json("info i.attn")["images"] == 13
    assert run("remove i.attn cup-on-sky cup-on-moon").stdout == "removed 2 images\n"
    run("compact i.attn")
    assert len(run("keys i.attn").stdout.splitlines()) == 11
    run("merge all.attn i.attn copy.attn")
    assert run_json("keys all.attn") == run_json("keys copy.attn")
    assert run("check all.attn").stdout == "ok\n"
    Path("cut.attn").write_bytes(Path("all.attn").read_bytes()[:20_000])
    assert "cut.attn" in run("check cut.attn", code=1).output


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("query typo.attn cup.jpg", 1, "typo.attn"),
        *(
            (f"{name} typo.attn", 1, "typo.attn")
            for name in ("info", "keys", "cluster", "compact", "rebuild")
        ),
        ("browse typo.attn --no-open", 1, "typo.attn"),
        ("remove typo.attn key", 1, "typo.attn"),
        ("backup typo.attn copy.attn", 1, "typo.attn"),
        ("merge all.attn typo.attn", 1, "typo.attn"),
        ("sync new.attn typo", 1, "typo"),
        ("query cup.jpg i.attn", 1, "cup.jpg"),
        ("query i.attn typo.jpg", 1, "typo.jpg"),
        ("query i.attn cup.jpg --relevant nothing", 1, "key nothing"),
        ("query i.attn cup.jpg --html no/such/folder.html", 1, "folder.html"),
        ("query i.attn cup.jpg --box 1,2,3", 2, "four numbers"),
        ("query i.attn cup.jpg --box 900,900,999,999", 2, "outside"),
        ("query i.attn cup.jpg --where shelf", 2, "NAME=VALUE"),
        ("query i.attn cup.jpg -k 0", 2, "-k"),
        ("add i.attn photos --key one", 2, "one image"),
        ("add i.attn cup.jpg --preset abir", 1, "rebuild"),
        ("frobnicate", 2, "frobnicate"),
    ],
)
def test_a_failure_is_one_line_and_leaves_no_file(line, code, words):
    before = set(Path().iterdir())
    result = run(line, code=code)
    (message,) = (text for text in result.stderr.splitlines() if not text.startswith("Compiling"))
    assert message.startswith("error: ") and words in message and not result.stdout
    assert set(Path().iterdir()) - before <= {Path("i.attn-lock")}


def test_any_key_is_printed_safely():
    key = "猫 \udcff\n\x1b[31m<script>"
    with Index.open("odd.attn") as index:
        index.add(Path("cup.jpg").read_bytes(), key=key, metadata={b"\xff": float("nan")})
    table = python("-m", "attnindex", "query", "odd.attn", "cup.jpg", PYTHONIOENCODING="cp1252")
    assert table.returncode == 0 and rb"\u732b \udcff\n\x1b[31m" in table.stdout
    (hit,) = run_json("query odd.attn cup.jpg --html hits.html")
    assert (hit["key"], hit["metadata"]) == (key, {"ff": "nan"})
    assert "<script>" not in Path("hits.html").read_text(encoding="utf-8")
    if os.name == "posix":
        assert run("keys odd.attn -0").stdout_bytes == os.fsencode(key) + b"\0"


def test_the_demo_finds_objects_on_other_backgrounds():
    result = run("demo")
    assert "synthetic" in result.stderr
    searches = result.stdout.split("Query: ")[1:]
    assert len(searches) == 4
    for search in searches:
        query, *hits = re.findall(r"(\w+)-on-(\w+)\.jpg", search)
        assert all(name == query[0] and place != query[1] for name, place in hits[:3]) and len(hits) == 5
    assert Path("attnindex-demo/hits.png").is_file() and Path("attnindex-demo/why.png").is_file()
