"""What only Windows shows: names that ignore case, a shell that expands nothing, and files that stay locked.

Other systems do not collect this file. `python -m tools.check_wheels --only windows` runs it under Wine.
"""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from attnindex import Index, StoreError, restore
from attnindex.ingest import add
from tests.support.prints import cover
from tests.support.storage import slow_read
from tests.support.toy import fill, picture, save


@pytest.fixture
def root(toy_index, tmp_path):
    """A synced folder, whose entries have their first names as metadata."""
    for seed, name in enumerate(["a.PNG", "Trip/b.png"]):
        toy_index.add(save(tmp_path / "Pictures" / name, seed), metadata={"was": name})
    toy_index.sync(tmp_path / "Pictures")
    return tmp_path / "Pictures"


def state(index, root):
    """Return each entry's first name by its key below `root`, which must be spelt exactly so."""
    assert index.check() == []
    return {key.removeprefix(f"{root}\\"): index.get(key).metadata.get("was") for key in index}


@pytest.mark.parametrize("spell", [str.lower, str.upper])
def test_every_spelling_of_a_path_is_one_entry(toy_index, root, tmp_path, spell):
    before = state(toy_index, root)
    assert len(toy_index.sync(spell(str(root)), prune=True).unchanged) == 2
    assert toy_index.add(spell(str(root / "Trip/b.png"))) == str(root / "Trip/b.png")
    assert toy_index.add_many([spell(str(root / "a.PNG"))]).unchanged == [str(root / "a.PNG")]
    assert state(toy_index, root) == before
    root.rename(tmp_path / "Album")
    assert len(toy_index.relocate(spell(str(root)), spell(str(tmp_path / "Album"))).moved) == 2
    assert state(toy_index, tmp_path / "Album") == before


def test_a_rename_to_another_case_is_a_move_even_with_an_edit(toy_index, root):
    for old, new in ("a.PNG", "A.png"), ("Trip", "trip"):
        (root / old).rename(root / "between").rename(root / new)
    save(root / "trip/b.png", 9)
    report = toy_index.sync(root, prune=True)
    assert (len(report.moved), report.unchanged, report.removed) == (2, [], [])
    assert state(toy_index, root) == {"A.png": "a.PNG", "trip\\b.png": "Trip/b.png"}


def test_entries_that_were_stored_under_two_spellings_are_joined_or_pruned(toy_index, root, monkeypatch):
    with monkeypatch.context() as patch:  # Version 0.3 stored a path as it was typed.
        patch.setattr(add, "listed_path", str.lower)
        toy_index.add(root / "a.PNG", metadata={"also": 1})
        toy_index.add(save(root / "Gone.png", 5))
    (root / "Gone.png").unlink()
    assert len(toy_index) == 4
    toy_index.sync(root, prune=True)
    assert state(toy_index, root) == {"a.PNG": "a.PNG", "Trip\\b.png": "Trip/b.png"}
    assert toy_index.get(str(root / "a.PNG")).metadata["also"] == 1


def test_arguments_are_taken_as_typed_and_only_wildcards_in_file_names_are_expanded(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "attnindex", *arguments, "--json"]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    def names(keys):
        return [Path(key).name for key in keys]

    for seed, name in enumerate(["IMG[1].png", "IMG1.png", "%OS%.png", "[x]/a.png", "[x]/b.png"]):
        save(tmp_path / name, seed)
    added = run("add", "i.attn", "IMG[1].png", "%OS%.png", "[x]/*.png", "-m", "price=$$ %OS% *")["added"]
    assert names(added) == ["IMG[1].png", "%OS%.png", "a.png", "b.png"]
    assert run("get", "i.attn", "img[1].PNG")["metadata"] == {"price": "$$ %OS% *"}
    assert names(run("remove", "i.attn", "[x]/?.png")["removed"]) == ["a.png", "b.png"]
    assert len(run("merge", "all", "*.attn")["added"]) == 2


def test_a_file_is_little_longer_than_its_content_and_no_longer_once_closed(toy_path, tmp_path):
    with Index.open(toy_path) as index:
        fill(index, [1])
        assert toy_path.stat().st_size < 2**19
        fill(index, range(200))
        index.backup(tmp_path / "compact")
    assert toy_path.stat().st_size < 1.1 * (tmp_path / "compact").stat().st_size


@pytest.mark.parametrize("call", ["compact", "rebuild", "restore"])
def test_a_file_is_replaced_while_threads_search_it(tmp_path, call):
    def search(method, image):
        count = 0
        while not done.is_set():
            assert method(image)[0].key in "012"
            count += 1
        return count

    done, path = threading.Event(), tmp_path / "i.attn"
    with Index.open(path) as index, Index.open(path, readonly=True) as other, ThreadPoolExecutor(3) as pool:
        index.add_many((str(seed), cover(seed)) for seed in range(3))
        index.backup(tmp_path / "backup")
        # What these return, and what they cache, must not keep the file mapped.
        kept = [index.explain(cover(0), "0"), index.duplicates(), index.cluster(2), index.tracker()]
        kept += [kept[-1].update(cover(0).resize((480, 640), Image.Resampling.BICUBIC)) for _ in range(3)]
        tasks = (index.similar, "0"), (other.query, cover(1)), (index.detect, cover(2))
        searches = [pool.submit(search, *task) for task in tasks]
        try:
            for _ in range(3):
                time.sleep(0.2)
                getattr(index, call, lambda: restore(tmp_path / "backup", path))()
        finally:
            done.set()
        assert all(each.result() for each in searches) and index.check() == []


def test_compact_waits_for_a_long_read_and_holds_up_no_other(toy_index):
    fill(toy_index, range(3))
    with ThreadPoolExecutor(1) as pool:
        with slow_read(toy_index):
            compacting = pool.submit(toy_index.compact)
            time.sleep(7)  # This is longer than another process is waited for.
            assert len(toy_index) == 3 and not compacting.done()
        compacting.result()


def test_compact_fails_and_loses_nothing_while_another_process_has_the_index_open(toy_index, spawn):
    fill(toy_index, range(3))
    assert spawn("index = Index.open(path); print(len(index)); input()").line() == "3"
    with pytest.raises(StoreError, match="another program has the index open"):
        toy_index.compact()
    toy_index.add(picture(9), key="later")
    assert len(toy_index) == 4
