"""The command line, used as a shell would use it."""

import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from datetime import date, datetime
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from PIL import Image

from attnindex import Index, locate, repair, restore
from attnindex.cli import main
from attnindex.demo import TABLE, TILTED, compose_scenes
from attnindex.demo.scenes import STRANGER, compose_prints, compose_view
from tests.support.paths import DATA, ROOT

pytestmark = pytest.mark.prebuilt


DOCS = (ROOT / "docs" / "cli.md").read_text(encoding="utf-8")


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
    with Index.open(folder / "prints.attn") as index:
        for path, name in compose_prints(folder):
            index.add(path, key=name, metadata={"shelf": len(name)})
    compose_view(folder / "tilted.jpg", {"motorcycle": TILTED})
    compose_view(folder / "stranger.jpg", {STRANGER: TILTED})
    compose_view(folder / "table.jpg", TABLE)
    return folder


@pytest.fixture(autouse=True)
def workspace(prepared, tmp_path, monkeypatch):
    """Work in a folder with an index of cups and patches, another cup, three more photos, and prints."""
    monkeypatch.chdir(tmp_path)
    for name in "i.attn", "prints.attn", "tilted.jpg", "stranger.jpg", "table.jpg":
        shutil.copy(prepared / name, name)
    shutil.copy(prepared / "scenes" / "cup-on-grass.jpg", "cup.jpg")
    Path("photos").mkdir()
    for name in "sky", "moon", "brick":
        shutil.copy(prepared / "scenes" / f"cat-on-{name}.jpg", f"photos/{name}.JPG")


@pytest.mark.parametrize("name", main.commands)
@pytest.mark.slow
def test_every_command_and_option_is_documented_with_a_valid_example(name):
    command = main.commands[name]
    assert re.search(rf"^\| `{name}\b", DOCS, re.MULTILINE)
    for option in command.params:
        if isinstance(option, click.Option):
            assert re.search(rf"{max(option.opts, key=len)}\b", DOCS)
    examples = re.findall(rf"^ +attnindex {name}\b(.*)", run(f"{name} --help").stdout, re.MULTILINE)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))


@pytest.mark.parametrize(
    "function",
    [
        *(Index.query, Index.similar, Index.detect, Index.duplicates, Index.cluster, locate),
        *(Index.sync, Index.relocate, Index.update, Index.rebuild, Index.keys, repair, restore),
    ],
)
def test_commands_offer_every_option_of_the_library(function):
    wanted = set(inspect.signature(function).parameters) - {"self", "executor", "progress", "options"}
    assert wanted <= {parameter.name for parameter in main.commands[function.__name__].params}


def test_help_imports_nothing_heavy():
    done = python("-X", "importtime", "-m", "attnindex", "query", "--help")
    imported = set(re.findall(r"\| +(\w+)", done.stderr.decode()))
    assert done.returncode == 0 and "click" in imported
    assert not imported & {"numpy", "numba", "cv2", "PIL", "lmdb", "flask", "tqdm"}


@pytest.mark.jit
@pytest.mark.slow
def test_only_a_real_compile_is_announced():
    Path("kernels.py").write_text(
        "import click\nfrom attnindex.cli.output import announce_compiling\n"
        "from attnindex.jit import kernel\n"
        "@kernel\ndef twice(x: int) -> int:\n    return 2 * x\n"
        "@kernel\ndef half(x: float) -> float:\n    return x / 2\n"
        "click.command('twice')(lambda: (announce_compiling(), twice(1), half(1.0)))()\n"
    )
    assert [python("kernels.py").stderr.count(b"Compiling kernels") for _ in range(2)] == [1, 0]


@pytest.mark.slow
def test_the_default_preset_imports_no_heavy_library():
    lines = [
        "add new.attn photos",
        "query new.attn cup.jpg --html a.html",
        "explain new.attn cup.jpg photos/sky.JPG -o a.png",
    ]
    lines += ["detect new.attn cup.jpg --html a.html", "duplicates new.attn --html a.html"]
    script = (
        "import sys; from attnindex.cli import main\n"
        "for line in sys.argv[1:]:\n"
        "    try: main(line.split())\n"
        "    except SystemExit as stop: assert not stop.code, line\n"
        "assert not sys.modules.keys() & {'cv2', 'skimage', 'sklearn', 'scipy.ndimage'}"
    )
    done = python("-c", script, *lines)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize(
    ("line", "missing", "extra"),
    [
        ("demo", "skimage", "full"),
        ("browse i.attn --no-open", "flask", "web"),
        ("track i.attn a.mp4", "av", "video"),
    ],
)
def test_a_missing_extra_is_named_in_one_line(line, missing, extra):
    done = python(
        "-c",
        f"import sys; sys.modules[{missing!r}] = None; from attnindex.cli import main; main()",
        *line.split(),
    )
    (message,) = done.stderr.decode().splitlines()
    assert done.returncode == 1 and re.search(
        rf"needs an extra: pip install .attnindex\[{extra}\].$", message
    )
    assert not Path("attnindex-demo").exists()


def test_version():
    assert re.search(r"version \d", run("--version").stdout)


@pytest.mark.slow
def test_warmup_counts_the_kernels():
    count = run_json("warmup")["kernels"]
    assert count > 20 and run("warmup").stdout == f"{count} kernels ready\n"


@pytest.mark.parametrize(
    ("error", "code", "words"), [(EOFError, 1, "ended too early"), (KeyboardInterrupt, 130, "interrupted")]
)
def test_only_an_interruption_is_called_one(monkeypatch, error, code, words):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(Index, "query", fail)
    assert words in run("query i.attn cup.jpg", code=code).stderr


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
    run("add new.attn --files-from -", input=b"\xef\xbb\xbfphotos/brick.JPG\r\n\r\n  \r\n")
    for encoding in "utf-16", "utf-16-le", "utf-16-be":
        assert "UTF-16" in run("add new.attn --files-from -", input="cup.jpg".encode(encoding), code=1).stderr
    info = run_json("info new.attn")
    assert (info["images"], info["previews"], info["preset"]) == (4, False, "abir")
    assert run_json("query new.attn - -k 1", input=Path("cup.jpg").read_bytes())[0]["key"] == "piped"


def test_a_tilde_that_no_shell_expanded_is_the_home_folder(tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    Path("list.txt").write_text("~/cup.jpg")
    assert run_json("add ~/new.attn --files-from=~/list.txt")["added"] == [str(tmp_path / "cup.jpg")]
    for line in (
        "query ~/new.attn cup.jpg --html=~/cup.jpg",
        "explain new.attn cup.jpg cup.jpg --output=~/cup.jpg",
    ):
        assert "not overwritten" in run(line, code=1).stderr


def test_a_file_that_is_named_in_several_ways_counts_once():
    listing = ".\n./photos\n./photos/sky.JPG\n"  # As find prints it.
    added = run_json("add new.attn photos/sky.JPG --files-from -", input=listing)["added"]
    assert sorted(added) == sorted(str(path) for path in Path.cwd().rglob("*.[jJ][pP][gG]"))
    assert "a folder" in run("add new.attn ''", code=1).stderr  # An unset variable does not mean ".".


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_closed_streams_stop_no_command():
    for line in "add new.attn cup.jpg <&- >&- 2>&-", "keys new.attn >&-":
        command = f"{shlex.quote(sys.executable)} -m attnindex {line}"
        done = subprocess.run(command, shell=True, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
    assert run_json("info new.attn")["images"] == 1


def test_sync_follows_moves_and_prunes():
    assert run("sync new.attn photos").stdout == "3 added\n"
    Path("photos/sky.JPG").rename("photos/night.JPG")
    Path("photos/moon.JPG").unlink()
    assert run("sync new.attn photos --prune").stdout == "1 unchanged, 1 moved, 1 removed\n"


def test_add_box_update_and_relocate():
    assert run_json("add new.attn cup.jpg --box 10,20,300,200 --key cup -m shelf=3")["added"] == ["cup"]
    entry = run_json("update new.attn cup -m price=2.5")
    assert (entry["box"], entry["metadata"]) == ([10, 20, 300, 200], {"shelf": 3, "price": 2.5})
    assert "10,20,300,200" in run("get new.attn cup").stdout
    assert "fractions" in run("add new.attn cup.jpg --box 0.1,0.1,0.9,0.9", code=1).stderr
    run("add new.attn photos")
    assert run("relocate new.attn photos album").stdout == "3 moved\n"
    assert run_json("get new.attn album/sky.JPG")["path"] == str(Path("album/sky.JPG").absolute())
    assert run("relocate new.attn photos album").stdout.startswith("0 moved")


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (["year=2020"], ["coins"]),
        (["year = 2020"], ["coins"]),
        (['{"year": 2020}'], ["coins"]),
        (["year>=2020"], ["coins", "motorcycle"]),
        (["year > 2019", "year<2021"], ["coins"]),
        (["year<=2020", "year=2019"], ["cameraman"]),
        (["year!=2020"], ["cameraman", "motorcycle"]),
        (['year={"$in": [2019, 2021]}'], ["cameraman", "motorcycle"]),
        (['{"tags": {"$contains": "sale"}}'], ["coins"]),
        (["added>=2024-12-31"], ["coins"]),
        (["added<2024-12-31"], ["cameraman"]),
        (["note=a>=b"], ["motorcycle"]),
        (["size>10=true"], ["motorcycle"]),
    ],
)
def test_where_takes_values_comparisons_and_operators(conditions, expected):
    with Index.open("prints.attn") as index:
        index.update("cameraman", {"year": 2019, "added": date(2023, 1, 2)})
        index.update("coins", {"year": 2020, "tags": ["sale"], "added": datetime(2024, 12, 31, 15, 30)})
        index.update("motorcycle", {"year": 2021, "note": "a>=b", "size>10": True})
    assert run_json("keys prints.attn " + shlex.join(f"--where={text}" for text in conditions)) == expected
    assert run_json("get prints.attn coins")["metadata"]["added"] == "2024-12-31T15:30:00"


@pytest.mark.parametrize(
    "text", ["n==3", "n => 3", "n=<3", "n<>3", "n > = 3", 'n={"$in": [3}', "n={'$gt': 3}", "n=[3, 4"]
)
def test_a_mistyped_condition_is_refused(text):
    assert "--where" in run(f"keys prints.attn --where {shlex.quote(text)}", code=2).stderr


def test_spaces_around_a_fields_name_and_value_are_dropped():
    entry = run_json("update prints.attn coins -m 'row = 3' -m 'name = [old] coins' -m 'gap=\" a\"'")
    assert entry["metadata"].items() >= {"row": 3, "name": "[old] coins", "gap": " a"}.items()


def test_a_known_object_is_verified_and_a_stranger_is_not():
    known = run("query prints.attn tilted.jpg --html hits.html")
    assert [row.endswith("verified") for row in known.stdout.splitlines()[1:]] == [True, False, False]
    assert "no sure match" not in known.stderr and "1 verified hit" in Path("hits.html").read_text(
        encoding="utf-8"
    )
    (hit,) = run_json("query prints.attn tilted.jpg --verified")
    assert hit["key"] == "motorcycle" and hit["verified"] and len(hit["query_outline"]) == 4
    assert run_json(f"query prints.attn tilted.jpg --min-score {hit['score']}") == [hit]
    why = run_json("explain prints.attn tilted.jpg motorcycle")
    assert why["verified"] and why["query_outline"] == hit["query_outline"] and len(why["points"]) >= 8

    assert "no sure match" in run("query prints.attn stranger.jpg").stderr
    refused = run("query prints.attn stranger.jpg --verified")
    assert not refused.stdout and "no sure match" in refused.stderr


def test_similar_searches_by_key_and_groups():
    hits = run_json("similar i.attn cup-on-sky -k 99 --html hits.html")
    assert (
        len(hits) == 12 and hits[0]["key"].startswith("cup") and "cup-on-sky" not in [h["key"] for h in hits]
    )
    assert Path("hits.html").read_text(encoding="utf-8").count("data:image/jpeg") == 13
    grouped = run_json("similar i.attn cup-on-sky --group-by object")
    assert [hit["metadata"]["object"] for hit in grouped] == ["cup", "patch"]


def test_detect_lists_and_labels_the_objects_of_a_picture():
    hits = run_json("detect prints.attn table.jpg --html table.html")
    assert sorted(hit["key"] for hit in hits) == ["cameraman", "coins", "motorcycle"]
    assert Path("table.html").read_text(encoding="utf-8").count('class="label') == 3
    (row,) = run("detect prints.attn table.jpg --where shelf=5").stdout.splitlines()[1:]
    (coins,) = (hit for hit in hits if hit["key"] == "coins")
    assert row.split()[1:3] == [",".join(map(str, coins["query_box"])), "coins"]
    assert "no stored object" in run("detect prints.attn stranger.jpg").stderr


def test_duplicates_are_listed_with_their_sizes():
    assert "no duplicates" in run("duplicates prints.attn").stderr
    with Image.open(run_json("get prints.attn motorcycle")["path"]) as original:
        original.resize((320, 240)).save("small.jpg")
    run("add prints.attn small.jpg --key a-copy")
    ((keeper, spare),) = run_json("duplicates prints.attn")
    assert (keeper["key"], keeper["reason"]) == ("motorcycle", None)
    assert spare == {
        "key": "a-copy",
        "path": str(Path("small.jpg").absolute()),
        "size": [320, 240],
        "reason": "smaller",
    }
    assert run("duplicates prints.attn -0").stdout == spare["path"] + "\0"
    rows = run("duplicates prints.attn --html copies.html").stdout.splitlines()[1:]
    assert [row.split() for row in rows] == [
        ["1", "480x360", "motorcycle", "keep"],
        ["1", "320x240", "a-copy", "smaller"],
    ]
    assert "320 × 240" in Path("copies.html").read_text(encoding="utf-8")


def test_spares_are_moved_aside_and_brought_back():
    Path("best").mkdir()
    shutil.copy("photos/sky.JPG", "best/sky (1).jpg")
    run("add i.attn photos best")
    for misuse in (
        "--move-to photos",
        "--move-to aside --match edit",
        "-0 --match shot",
        "--undo aside",
        "--prefer nowhere",
    ):
        run(f"duplicates i.attn {misuse}", code=2)
    size = Path("photos/sky.JPG").stat().st_size
    moved = run_json("duplicates i.attn --prefer best --move-to aside")
    assert moved["moved"][str(Path("photos/sky.JPG").absolute())] == str(
        Path("aside/photos/sky.JPG").absolute()
    )
    assert moved["nbytes"] == size and moved["groups"][0][1]["reason"] == "the same bytes"
    Path("photos/sky.JPG").write_bytes(b"another file")
    assert "another file has its place" in run("duplicates i.attn --undo aside", code=1).stderr
    Path("photos/sky.JPG").unlink()
    assert run("duplicates i.attn --undo aside").stdout == "1 file brought back\n"
    assert (
        run("duplicates i.attn --move-to aside").stdout == f"1 file ({-(-size // 1000)} KB) moved to aside\n"
    )


def test_images_without_keypoints_are_reported_until_a_rebuild():
    shutil.copy(DATA / "format-1-default.attn", "old.attn")
    key = run_json("keys old.attn")[0]
    searches = [
        "query old.attn cup.jpg --json",
        f"similar old.attn {shlex.quote(key)}",
        "detect old.attn cup.jpg",
    ]
    lines = ["info old.attn", "duplicates old.attn", *searches]
    assert all("attnindex rebuild" in run(line).stderr for line in lines)
    assert re.search(r"\d+ from previews", run("rebuild old.attn").stdout)
    assert not any("rebuild" in run(line).stderr for line in lines)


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
@pytest.mark.slow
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


@pytest.mark.slow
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


def test_restore_and_repair():
    run("backup i.attn copy.attn")
    run("remove i.attn cup-on-sky")
    assert run_json("restore i.attn --from copy.attn")["images"] == 13

    with Index.open("copy.attn", readonly=True) as index:
        preview = index.preview("cup-on-sky")[1000:1040]
    data = Path("copy.attn").read_bytes()
    Path("bad.attn").write_bytes(data.replace(b"cup-on-moon", b"cup-on-noon").replace(preview, bytes(40)))
    run("restore i.attn --from bad.attn", code=1)
    assert "failed: " in run("merge all.attn bad.attn", code=3).stderr
    assert "failed: " in run("repair bad.attn good.attn", code=3).stderr
    assert run("check good.attn").stdout == "ok\n" and run_json("info good.attn")["images"] == 12


def link(name, target):
    """Make a symbolic link. Windows keeps those for administrators, so there it is a hard one."""
    (os.link if os.name == "nt" else os.symlink)(target, name)


def contents():
    return {
        path: path.read_bytes()
        for path in Path().rglob("*")
        if path.is_file() and not path.name.endswith("-lock")
    }


@pytest.mark.parametrize(
    "line",
    [
        "query i.attn cup.jpg --html",
        "similar i.attn cup-on-sky --html",
        "detect i.attn cup.jpg --html",
        "duplicates i.attn --html",
        "cluster i.attn --html",
        "explain i.attn cup.jpg cup-on-sky -o",
        "backup i.attn --overwrite",
        "repair i.attn",
    ],
)
@pytest.mark.slow
def test_no_output_replaces_an_index_or_an_image(line):
    run("add i.attn photos/sky.JPG --key edited")
    shutil.copy("stranger.jpg", "photos/sky.JPG")
    run("add i.attn photos/moon.JPG")
    Path("photos/moon.JPG").rename("moved.jpg")
    link("soft.png", "i.attn")
    Path("hard.png").hardlink_to("i.attn")
    Path("original.jpg").hardlink_to("photos/sky.JPG")
    targets = ["i.attn", "photos/../i.attn", "soft.png", "hard.png", "i.attn-lock", "prints.attn-lock"]
    targets += ["photos/sky.JPG", "original.jpg", "moved.jpg"]
    targets += ["cup.jpg"] * ("cup.jpg" in line) + ["prints.attn"] * ("--overwrite" not in line)
    before = contents()
    for target in targets:
        assert "error: " in run(line, target, code=1).stderr
    assert contents() == before and not Path("prints.attn-lock").exists()


@pytest.mark.slow
def test_an_input_is_known_under_any_name_and_an_output_can_be_written_again():
    link("link.html", "table.jpg")
    before = contents()
    run("query i.attn - --html table.jpg", input=Path("table.jpg").read_bytes(), code=1)
    run("locate cup.jpg table.jpg --html link.html", code=1)
    run("locate cup.jpg tilted.jpg --mask table.jpg --html table.jpg", code=1)
    run("locate cup.jpg table.jpg --html i.attn", code=1)
    run("restore prints.attn-lock --from i.attn", code=1)
    run("restore cup.jpg --from i.attn", code=1)
    assert contents() == before
    Path("hits.html").write_text("anything else")
    for _ in range(2):
        run("query i.attn cup.jpg --html hits.html")
        run("explain i.attn cup.jpg cup-on-sky -o why.png")
        run("backup i.attn copy.attn --overwrite")


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("query typo.attn cup.jpg", 1, "typo.attn"),
        *(
            (f"{name} typo.attn", 1, "typo.attn")
            for name in ("info", "keys", "cluster", "duplicates", "compact", "rebuild")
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
        ("keys i.attn --where a=1 --where a=2", 2, "twice"),
        ("""keys i.attn --where 'a={"$like": 1}'""", 2, "$like"),
        ("query i.attn cup.jpg --min-score 2", 2, "--min-score"),
        ("similar i.attn nothing", 1, "key nothing"),
        ("update i.attn nothing -m a=1", 1, "key nothing"),
        ("update i.attn cup-on-sky", 2, "--metadata"),
        ("update typo.attn key -m a=1", 1, "typo.attn"),
        ("relocate typo.attn a b", 1, "typo.attn"),
        ("repair typo.attn new.attn", 1, "typo.attn"),
        ("restore new.attn --from typo.attn", 1, "typo.attn"),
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


@pytest.mark.slow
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
