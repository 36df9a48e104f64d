"""The command that answers a stream of photos."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from attnindex import Index
from tests.cli.test_cli import run
from tests.support.prints import TILTED, cover, photo, table

pytestmark = pytest.mark.prebuilt


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Index.open("i.attn") as index:
        index.add_many((f"cover-{n}", cover(n), {"sku": f"book {n}"}) for n in range(2))
    for name, number in {"a.jpg": 0, "b é.jpg": 1, "stranger.jpg": 50}.items():
        photo(table(0), (cover(number), TILTED)).save(name)


def test_each_image_gets_a_line_and_a_bad_one_is_reported():
    result = run("identify i.attn a.jpg missing.jpg stranger.jpg --group-by sku", code=3)
    first, second = result.stdout.splitlines()
    assert first.startswith("a.jpg: sure book 0 (") and second == "stranger.jpg: unknown"
    assert "missing.jpg" in result.stderr
    assert run("identify i.attn -", input=Path("a.jpg").read_bytes()).stdout.startswith("-: sure cover-0")
    run("identify i.attn missing.jpg", code=1)
    run("identify i.attn", code=2)
    run("identify i.attn - --files-from -", code=2)


@pytest.mark.parametrize("listed", ["a.jpg\nb é.jpg", "\ufeffa.jpg\r\n\r\nb é.jpg\r\n", "a.jpg\0b é.jpg\0"])
def test_a_list_gives_a_line_of_json_for_each_file(listed):
    lines = run("identify i.attn --files-from - --json", input=listed.encode()).stdout.splitlines()
    answers = list(map(json.loads, lines))
    assert [(each["image"], each["status"], each["hit"]["key"]) for each in answers] == [
        ("a.jpg", "sure", "cover-0"),
        ("b é.jpg", "sure", "cover-1"),
    ]
    assert answers[0]["candidates"] == [answers[0]["hit"]] and len(answers[0]["hit"]["homography"]) == 3


@pytest.mark.slow
def test_another_program_gets_each_answer_before_it_sends_the_next_name():
    command = [sys.executable, "-m", "attnindex", "identify", "i.attn", "--files-from", "-", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for name, field in ("a.jpg", "hit"), ("missing.jpg", "error"), ("stranger.jpg", "status"):
            process.stdin.write(f"{name}\n".encode())
            assert json.loads(process.stdout.readline())[field]
        process.stdin.close()
        assert process.wait() == 3


def test_a_box_that_misses_one_image_fails_that_image_alone():
    cover(0).resize((60, 80)).save("small.jpg")
    result = run("identify i.attn small.jpg a.jpg --box 100,100,600,450", code=3)
    assert "small.jpg: the box" in result.stderr and result.stdout.startswith("a.jpg: sure cover-0")


def test_detect_leaves_out_a_file_that_is_named_by_a_relative_path():
    run("add i.attn a.jpg")
    (hit,) = json.loads(run("detect i.attn a.jpg --without a.jpg --verified --json").stdout)
    assert hit["key"] == "cover-0"
