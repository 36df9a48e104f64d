"""Getting back what a damaged index held: repair and restore."""

import os
import random
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import attnindex
from attnindex import Index, check_file, repair, restore
from attnindex.store import Store
from attnindex.store.reader import forget_all
from tests.support import toy
from tests.support.describers import add_with
from tests.support.paths import DATA
from tests.support.staging import RED, staged
from tests.support.storage import page_size, slow_read
from tests.support.toy import content, create, fill

pytestmark = pytest.mark.prebuilt


@pytest.fixture
def source(toy_path):
    """The path of an index that has had additions and a removal, and its content."""
    with create(toy_path, first_id=240) as index:
        fill(index, range(40))
        index.remove("k5")
        fill(index, [40])
        fill(index, [41])
        before = content(index)
    forget_all(str(toy_path))  # Windows does not cut or empty a file that is mapped.
    return toy_path, before


def wipe(path, *numbers):
    size = page_size(path)
    with path.open("r+b") as file:
        for number in numbers:
            file.seek(number * size)
            file.write(bytes(size))


def spoil(path, text):
    path.write_bytes(path.read_bytes().replace(text, text[::-1]))


def trees(path):
    """Return the B-trees of the file's last commit by name."""
    with closing(Store(path, readonly=True)) as store, store.last_commit() as view:
        return {b"tables": view.commit.header.tables, b"free": view.commit.header.free} | view.commit.tables


@pytest.mark.parametrize(
    "lost", [[], [0], [1], [0, 1], b"tables", b"free", b"keys", b"entries", b"digests", b"postings"], ids=str
)
@pytest.mark.slow
def test_no_image_is_lost_with_pages_that_only_lead_to_it(source, tmp_path, lost):
    path, before = source
    if lost == b"entries" and trees(path)[lost].depth == 1:  # With large pages, the root is a leaf.
        lost = []
    wipe(path, *([trees(path)[lost].root] if isinstance(lost, bytes) else lost))
    damaged = path.read_bytes()
    report = repair(path, tmp_path / "new.attn")
    assert (len(report.added), report.failed) == (41, []) and path.read_bytes() == damaged
    with Index.open(tmp_path / "new.attn") as index:
        assert content(index) == before and index.check() == []


def test_each_loss_is_named(source, tmp_path):
    path, (images, _) = source
    spoil(path, images["k1"][0].encode()[:12])
    spoil(path, images["k2"][4][-40:])
    report = repair(path, tmp_path / "new.attn")
    assert dict(report.failed) == {"k1": "lost: its entry is damaged", "k2": "saved without its preview"}
    assert set(Index.open(tmp_path / "new.attn")) == set(report.added) == images.keys() - {"k1"}


def test_a_cut_file_gives_what_is_left(source, tmp_path):
    path, (images, _) = source
    data = path.read_bytes()
    path.write_bytes(data[: data.index(images["k30"][1])])
    report = repair(path, tmp_path / "new.attn")
    with Index.open(tmp_path / "new.attn") as index:
        assert 0 < len(index) < len(images) and report.failed and index.check() == []
        assert all(index.get(key).metadata == images[key][0].metadata for key in index)


def test_damaged_descriptors_are_made_again_from_the_preview(tmp_path):
    picture = staged(0, (RED, (30, 70, 120, 160)))
    with Index.open(tmp_path / "old.attn") as index:
        index.add(picture, key="disc", metadata={"kept": True})
    with closing(Store(tmp_path / "old.attn", readonly=True)) as store, store.reading() as snapshot:
        regions = snapshot.regions([1])[0].tobytes()
    spoil(tmp_path / "old.attn", regions[:64])
    report = repair(tmp_path / "old.attn", tmp_path / "new.attn")
    assert (report.added, report.from_previews, report.failed) == (["disc"], ["disc"], [])
    assert Index.open(tmp_path / "new.attn").query(picture)[0].metadata == {"kept": True}


@pytest.mark.parametrize("preset", ["default", "roi"])
def test_a_lost_header_and_lost_codes_follow_from_the_regions(tmp_path, preset):
    path = Path(shutil.copy(DATA / f"format-1-{preset}.attn", tmp_path))
    keys = Index.open(path).keys()
    wipe(path, trees(path)[b"meta"].root, trees(path)[b"codes"].root)
    report = repair(path, tmp_path / "new.attn")
    with Index.open(tmp_path / "new.attn") as index:
        assert (index.keys(), index.info()["preset"], index.check()) == (keys, preset, [])
    assert "header is lost" in report.failed[0].reason


@pytest.mark.parametrize("data", [b"", b"x", random.Random(0).randbytes(100_000), bytes(50_000)], ids=len)
def test_a_file_with_no_index_in_it_is_refused(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(attnindex.StoreError, match="not an attnindex file"):
        repair(tmp_path / "file", tmp_path / "new.attn")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_repair_overwrites_nothing(source):
    with pytest.raises(attnindex.StoreError, match="exists"):
        repair(source[0], source[0])


@pytest.mark.skipif(os.name == "nt", reason="Windows does not replace a file that is being read")
def test_restore_is_safe_under_readers(toy_index, toy_path, tmp_path, spawn):
    fill(toy_index, range(3))
    toy_index.backup(tmp_path / "backup")
    fill(toy_index, range(3, 60))
    toy_path.chmod(0o640)
    other = spawn(
        "index = Index.open(path); print(len(index)); input(); toy.fill(index, [9]); print(len(index))"
    )
    assert other.line() == "60"
    with slow_read(toy_index):
        restore(tmp_path / "backup", toy_path)
        assert len(toy_index) == 3
    other.stdin.write("\n")
    assert other.finish() == "4" and toy_index.check() == [] and toy_path.stat().st_mode & 0o777 == 0o640


def test_restore_takes_only_a_sound_backup_and_replaces_only_an_index(toy_index, toy_path, tmp_path):
    fill(toy_index, range(3))
    for name in ("good", "bad"):
        toy_index.backup(tmp_path / name)
    spoil(tmp_path / "bad", toy_index.preview("k1")[-40:])
    with pytest.raises(attnindex.DamagedIndexError, match="nothing was restored"):
        restore(tmp_path / "bad", toy_path)
    (tmp_path / "letter").write_text("precious")
    with pytest.raises(attnindex.StoreError, match="not replaced"):
        restore(tmp_path / "good", tmp_path / "letter")
    wipe(toy_path, 0, 1)
    Path(f"{toy_path}-lock").unlink(missing_ok=True)
    for path in (toy_path, tmp_path / "missing"):
        restore(tmp_path / "good", path)
        assert len(Index.open(path)) == 3 and check_file(path) == []


def test_a_damaged_detail_picture_or_network_costs_no_image_and_is_named(toy_path, tmp_path):
    network = b"the weights " * 1000
    add_with(
        replace(toy.load("default"), network_weights=network),
        toy_path,
        {f"k{n}": toy.picture(n) for n in range(3)},
    )
    with Index.open(toy_path) as index:
        toy.rewrite(index, b"details", (2).to_bytes(8))
        assert repair(toy_path, tmp_path / "first").failed == [("k1", "saved without its detail picture")]
        assert network in (tmp_path / "first").read_bytes()
    spoil(toy_path, b"the weights ")
    report = repair(toy_path, tmp_path / "second")
    assert report.added == ["k0", "k1", "k2"] and check_file(tmp_path / "second") == []
    assert report.failed[0].source == str(toy_path) and "without its network" in report.failed[0].reason
