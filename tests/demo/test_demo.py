"""The demo shows what it says it does, and spares what is not its own."""

import shutil

import numpy as np
import pytest
from click.testing import CliRunner

from attnindex import Error, Index
from attnindex.cli import main
from attnindex.demo import TABLE, TILTED, run


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def searches(folder):
    return run(folder)


@pytest.mark.slow
def test_a_tilted_view_is_found_and_outlined(searches):
    first, *others = searches[0].hits
    assert first.key == "motorcycle-print.jpg" and first.verified and not any(hit.verified for hit in others)
    np.testing.assert_allclose(first.query_outline, TILTED, atol=15)


@pytest.mark.slow
def test_a_stranger_is_turned_away(searches):
    assert searches[1].hits and not any(hit.verified for hit in searches[1].hits)


def test_the_stored_prints_on_the_table_are_detected(searches):
    names = [hit.metadata["object"] for hit in searches[2].hits]
    assert sorted(names) == ["cameraman", "coins", "motorcycle"]
    for name, hit in zip(names, searches[2].hits, strict=True):
        np.testing.assert_allclose(hit.query_outline, TABLE[name], atol=15)


def test_an_object_is_found_on_other_backgrounds(searches):
    assert [hit.metadata["object"] for hit in searches[3].hits] == ["cat"] * 3
    assert not any("gravel" in hit.key for hit in searches[3].hits)


@pytest.mark.slow
def test_the_command_runs_again_in_the_same_folder_and_follows_no_link(searches, folder):
    (folder / "mine.jpg").write_bytes(b"mine")
    (folder / "scenes/cup-on-sky.jpg").unlink()
    (folder / "scenes/cup-on-sky.jpg").symlink_to(folder / "mine.jpg")
    result = CliRunner().invoke(main, ["demo", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0 and "synthetic" in result.stderr
    assert all(search.title in result.stdout for search in searches) and "No sure match" in result.stdout
    assert (folder / "hits.png").is_file() and (folder / "why.png").is_file()
    assert (folder / "mine.jpg").read_bytes() == b"mine"


@pytest.mark.parametrize("name", ["demo.attn", "hits.png", "why.png", "scenes/cup-on-grass.jpg"])
def test_the_demo_leaves_another_index_alone(tmp_path, name):
    with Index.open(tmp_path / "mine.attn") as index:
        index.add(np.eye(64))
    (tmp_path / "scenes").mkdir()
    shutil.copy(tmp_path / "mine.attn", tmp_path / name)
    with pytest.raises(Error, match="choose another"):
        run(tmp_path)
    assert (tmp_path / name).read_bytes() == (tmp_path / "mine.attn").read_bytes()
