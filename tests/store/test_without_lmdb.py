"""Without the lmdb package a prebuilt wheel does everything, and any other install reads."""

import json
import subprocess
import sys

import pytest

from attnindex import Index, StoreError
from tests.support.staging import RED, staged
from tests.support.storage import BUNDLED

pytestmark = pytest.mark.prebuilt


PROGRAM = """
import json, sys
sys.modules["lmdb"] = None  # Importing it now fails.
import attnindex

index, errors = attnindex.Index.open(sys.argv[1]), []
hits = [(hit.key, hit.score, hit.metadata) for hit in index.query(index.preview("1"))]
answers = [hits, index.keys(), index.get("2").metadata, index.info()]
for write in (
    lambda: index.add(index.preview("1")),
    lambda: index.remove("1"),
    lambda: index.relocate("here", "there"),
    index.compact,
    lambda: index.backup(sys.argv[1] + ".copy"),
    lambda: attnindex.Index.open(sys.argv[1] + ".new"),
):
    try:
        write()
    except attnindex.StoreError as error:
        errors.append(str(error).partition(": ")[2])
print(json.dumps([*answers, index.check(), errors]))
"""


def test_a_browser_is_told_that_it_only_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "emscripten")
    with pytest.raises(StoreError, match="a browser cannot write an index"):
        Index.open(tmp_path / "new.attn")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_it_answers_alike_and_a_write_works_or_says_what_to_install(tmp_path):
    with Index.open(tmp_path / "photos.attn") as index:
        for seed in range(3):
            index.add(staged(seed, (RED, (30, 70, 120, 160))), key=str(seed), metadata={"seed": seed})
        hits = [[hit.key, hit.score, hit.metadata] for hit in index.query(index.preview("1"))]
    with Index.open(tmp_path / "photos.attn") as index:  # On Windows, closing has changed the file's size.
        info = index.info()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path / "photos.attn"])
    errors = ["writing an index needs the lmdb package: pip install lmdb"] * (0 if BUNDLED else 6)
    assert json.loads(output) == [hits, ["0", "1", "2"], {"seed": 2}, info, [], errors]
    if BUNDLED:
        with Index.open(tmp_path / "photos.attn.copy") as copy:
            assert len(copy) == 3 and "1" not in copy and copy.check() == []
    else:
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
