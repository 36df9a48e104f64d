"""Backup, compact, merge and rebuild."""

import os
from dataclasses import replace

import pytest

import attnindex
from attnindex import Index
from tests.support import toy
from tests.support.describers import DescriberWithoutKeypoints, add_with
from tests.support.storage import files_in, raw_records
from tests.support.toy import content, fill, picture, save

pytestmark = pytest.mark.prebuilt


posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, or the replacing of open files")


@pytest.mark.slow
def test_a_backup_is_an_equal_index(toy_index, tmp_path):
    fill(toy_index, range(400))
    toy_index.backup(tmp_path / "copy")
    with Index.open(tmp_path / "copy") as copy:
        assert content(copy) == content(toy_index) and copy.check() == []


def test_a_backup_overwrites_only_when_asked_and_never_the_index(toy_index, toy_path, tmp_path):
    fill(toy_index, [1])
    (tmp_path / "taken").write_text("precious")
    with pytest.raises(attnindex.StoreError, match="exists"):
        toy_index.backup(tmp_path / "taken")
    assert (tmp_path / "taken").read_text() == "precious"
    for itself in (toy_path, f"{toy_path}-lock"):
        with pytest.raises(attnindex.StoreError, match="itself"):
            toy_index.backup(itself, overwrite=True)
    with pytest.raises(attnindex.StoreError, match="nowhere"):
        toy_index.backup(tmp_path / "nowhere" / "copy")
    toy_index.backup(tmp_path / "taken", overwrite=True)
    assert Index.open(tmp_path / "taken").keys() == toy_index.keys() == ["k1"]


@posix
def test_compact_shrinks_the_file_and_keeps_its_content_and_mode(toy_index, toy_path):
    fill(toy_index, range(200))
    with toy_index.transaction():
        for seed in range(20, 200):
            toy_index.remove(f"k{seed}")
    toy_path.chmod(0o640)
    before, size = content(toy_index), toy_path.stat().st_size
    toy_index.compact()
    assert content(toy_index) == before and toy_index.check() == []
    assert toy_path.stat().st_size < size / 4 and toy_path.stat().st_mode & 0o777 == 0o640


@posix
@pytest.mark.slow
def test_compact_loses_no_write_of_another_process(toy_index, spawn):
    writer = spawn("""
        index = Index.open(path)
        print("open")
        for seed in range(150):
            assert index.add(toy.picture(seed)) in index
    """)
    assert writer.line() == "open"
    while writer.poll() is None:
        toy_index.compact()
        toy_index.check()
    writer.finish()
    assert len(toy_index) == 150 and toy_index.check() == []


@pytest.mark.slow
def test_merged_shards_equal_one_index(toy_index, tmp_path):
    with Index.open(tmp_path / "whole") as whole, Index.open(tmp_path / "shard") as shard:
        fill(whole, range(300))
        fill(toy_index, range(20))
        toy_index.add(picture(999), key="k15")
        fill(shard, range(10, 300))
        assert len(toy_index.merge(shard).added) == 290
        assert content(toy_index) == content(whole) and toy_index.check() == []
    with Index.open(tmp_path / "small", previews=False) as small:
        small.merge(tmp_path / "shard")
        assert small.get("k10").metadata["n"] == 10 and small.preview("k10") is None


def test_merge_refuses_itself_another_preset_and_a_missing_file(toy_index, toy_path, tmp_path):
    for itself in (toy_index, toy_path):
        with pytest.raises(ValueError, match="merged with itself"):
            toy_index.merge(itself)
    with pytest.raises(attnindex.PresetError, match="rebuild"):
        toy_index.merge(Index.open(tmp_path / "other", preset="other"))
    with pytest.raises(attnindex.StoreError, match="no such index"):
        toy_index.merge(tmp_path / "mistyped")


def test_rebuild_uses_unchanged_originals_and_else_previews(toy_index, tmp_path):
    kept, edited, deleted = (save(tmp_path / f"{seed}.png", seed) for seed in range(3))
    toy_index.add_many([(None, path, {"path": path}) for path in (kept, edited, deleted)])
    before = {key: (toy_index.get(key), toy_index.preview(key)) for key in toy_index}
    save(tmp_path / "1.png", 9)
    (tmp_path / "2.png").unlink()
    assert len(toy_index.rebuild("other").added) == 3
    assert {key: (toy_index.get(key), toy_index.preview(key)) for key in toy_index} == before
    with Index.open(tmp_path / "fresh", preset="other") as fresh:
        fresh.add_many({kept: kept, edited: before[edited][1], deleted: before[deleted][1]})
        assert [image[1] for image in map(content(fresh)[0].get, before)] == [
            image[1] for image in map(content(toy_index)[0].get, before)
        ]
    assert toy_index.info()["preset"] == "other" and toy_index.check() == []


@pytest.mark.slow
def test_a_rebuild_that_stops_changes_nothing(toy_path):
    def interrupt(done, total):
        if done == total:
            raise KeyboardInterrupt

    with Index.open(toy_path) as index:
        fill(index, range(300))
        before = content(index)
        with pytest.raises(KeyboardInterrupt):
            index.rebuild("other", progress=interrupt)
        assert content(index) == before
        Index.open(toy_path, previews=False).add(picture(0), key="no preview")
        with pytest.raises(attnindex.ImageError, match="'no preview' has no preview"):
            index.rebuild("other")
        assert len(index) == 301 and index.info()["preset"] == "default"
    assert files_in(toy_path.parent) == ["toy.attn"]


def test_what_a_killed_rebuild_left_is_cleared_by_the_next(toy_index, toy_path, spawn):
    fill(toy_index, range(5))
    spawn("Index.open(path).rebuild('other', progress=lambda *_: os._exit(0))").finish()
    assert len(files_in(toy_path.parent)) > 1 and toy_index.info()["preset"] == "default"
    toy_index.rebuild()
    assert files_in(toy_path.parent) == ["toy.attn"]


@posix
def test_a_rebuild_by_another_process_is_noticed(toy_index, toy_path, spawn):
    fill(toy_index, [1])
    pinned = Index.open(toy_path, preset="default")

    def late():
        spawn("Index.open(path).rebuild('other')").finish()
        yield picture(2)

    with pytest.raises(attnindex.PresetError, match=r"rebuild\(\) changes"):
        toy_index.add_many(late())
    with pytest.raises(attnindex.PresetError, match="use rebuild"):
        pinned.add(picture(2))
    toy_index.add(picture(2))
    assert len(pinned) == 2 and toy_index.check() == []


def test_an_index_of_an_older_revision_asks_for_a_rebuild(toy_path):
    add_with(replace(toy.load("default"), revision=0), toy_path, [("k1", picture(1), {"n": 1})])
    with Index.open(toy_path, preset="default") as index:
        assert index.get("k1").metadata["n"] == 1
        with pytest.raises(attnindex.PresetError, match=r"revision 0.*rebuild"):
            index.add(picture(2))
        index.rebuild()
        index.add(picture(2))
        assert index.info()["revision"] == 1


def test_merge_keeps_the_preview_and_keypoints_that_the_other_copy_lacks(toy_index, tmp_path):
    fill(toy_index, range(2))
    before = content(toy_index)[0]["k0"]
    images = [("k0", picture(0), {"new": 1}), ("k1", picture(9))]
    add_with(DescriberWithoutKeypoints("default", None), tmp_path / "small", images, previews=False)
    toy_index.merge(tmp_path / "small")
    assert content(toy_index)[0]["k0"][1:] == before[1:] and toy_index.get("k0").metadata == {"new": 1}
    assert toy_index.preview("k1") is None, "the preview of another image"


def test_a_box_survives_add_many_merge_and_rebuild(toy_index, tmp_path):
    path, boxes = save(tmp_path / "shelf.png", 0), [(0, 0, 8, 6), (8, 6, 16, 12)]
    with Index.open(tmp_path / "shard") as shard:
        report = shard.add_many((None, path, None, box) for box in [*boxes, (20, 20, 30, 30)])
        assert (len(report.added), len(report.failed)) == (2, 1)
        assert len(shard.add_many((None, path, None, box) for box in boxes).unchanged) == 2
        toy_index.merge(shard)
    before = content(toy_index)
    toy_index.rebuild()
    assert content(toy_index) == before and [toy_index.get(key).box for key in toy_index] == boxes
    toy_index.add(path, box=boxes[0])
    assert content(toy_index) == before


RECORDS = {
    "key": (b"keys", b"kk2"),
    "maps": (b"entries", (3).to_bytes(8) + b"m"),
    **{
        name: (name.encode(), (3).to_bytes(8))
        for name in ("entries", "regions", "keypoints", "previews", "details")
    },
}


@pytest.fixture(params=RECORDS)
def damaged(request, toy_index):
    """The name of the record of "k2" that is damaged."""
    fill(toy_index, range(20))
    toy.rewrite(toy_index, *RECORDS[request.param])
    assert toy_index.check()
    return request.param


def test_a_damaged_image_can_be_removed(toy_index, damaged):
    toy_index.remove("k2")
    assert len(toy_index) == 19 and toy_index.check() == []


def test_a_damaged_image_can_be_replaced(toy_index, damaged):
    before = toy_index.get("k1")
    assert fill(toy_index, [2]).added == ["k2"]
    assert len(toy_index) == 20 and toy_index.check() == [] and toy_index.get("k1") == before


@pytest.mark.slow
def test_a_damaged_image_does_not_stop_a_rebuild(toy_index, damaged):
    lost = ["k2"] if damaged == "entries" else []
    assert [source for source, _ in toy_index.rebuild().failed] == lost
    assert len(toy_index) == 20 - len(lost) and toy_index.check() == []


def test_rebuild_keeps_a_sound_image_whose_original_is_gone(toy_index, toy_path):
    fill(toy_index, [0])
    Index.open(toy_path, previews=False).add(picture(1), key="no preview")
    before = content(toy_index)
    assert toy_index.rebuild().unchanged == ["k0", "no preview"] and content(toy_index) == before


def test_describing_again_from_a_preview_keeps_the_finer_keypoints(toy_index):
    fill(toy_index, [0])
    keypoints = content(toy_index)[0]["k0"][-1]
    toy.rewrite(toy_index, b"regions", (1).to_bytes(8))
    assert toy_index.rebuild().from_previews == ["k0"] and content(toy_index)[0]["k0"][-1] == keypoints


@pytest.mark.parametrize(("table", "preset"), [(b"previews", "other"), (b"regions", None)])
def test_rebuild_keeps_the_key_and_metadata_of_an_image_that_it_cannot_describe(toy_path, table, preset):
    with Index.open(toy_path, previews=table == b"previews") as index:
        fill(index, [0])
        toy.rewrite(index, table, (1).to_bytes(8))
        ((source, reason),) = index.rebuild(preset).failed
        assert source == "k0" and "add it again" in reason and index.check() == []
        assert index.get("k0").metadata == {"n": 0, "toy": True} and fill(index, [0]).added == ["k0"]


def test_a_damaged_image_does_not_stop_a_merge(toy_index, damaged, tmp_path):
    lost = [] if damaged in ("key", "previews", "details") else ["k2"]
    with Index.open(tmp_path / "new") as new:
        assert [source for source, _ in new.merge(toy_index).failed] == lost
        assert len(new) == 20 - len(lost) and new.check() == []


def test_rebuild_gives_keypoints_and_says_which_images_it_took_from_previews(toy_index, toy_path, tmp_path):
    images = [save(tmp_path / "a.png", 1), ("upload", picture(2))]
    add_with(DescriberWithoutKeypoints("default", None), toy_path, images)
    assert toy_index.info()["without_keypoints"] == 2
    assert toy_index.rebuild().from_previews == ["upload"]
    assert toy_index.info()["without_keypoints"] == 0 and toy_index.check() == []


@pytest.mark.parametrize("table", [b"fields", b"columns"])
def test_a_write_that_meets_a_damaged_list_of_metadata_mends_it(toy_index, toy_path, table):
    toy_index.add_many((str(seed), picture(seed), {"shelf": 1}) for seed in range(5))
    ((key, _),) = raw_records(toy_path)[table]
    toy.rewrite(toy_index, table, key)
    assert toy_index.check()
    toy_index.remove("2")
    assert toy_index.check() == [] and toy_index.keys(where={"shelf": {"$gte": 1}}) == ["0", "1", "3", "4"]


@pytest.mark.parametrize("reopened", [False, True])
def test_neither_rebuild_nor_sync_makes_a_preview_that_was_declined(toy_index, toy_path, tmp_path, reopened):
    shown = toy_index.add(save(tmp_path / "photos" / "shown.png", 1))
    index = Index.open(toy_path, previews=False)
    private = index.add(save(tmp_path / "photos" / "private.png", 2))
    index = toy_index if reopened else index
    index.rebuild()
    assert index.preview(private) is None and index.preview(shown)
    save(tmp_path / "photos" / "private.png", 3)
    assert index.sync(tmp_path / "photos").added == [private] and index.preview(private) is None


@pytest.mark.parametrize("table", [b"details", b"previews"])
def test_a_merge_keeps_the_sound_one_of_an_images_two_pictures(toy_index, tmp_path, table):
    fill(toy_index, [1])
    toy.rewrite(toy_index, table, (1).to_bytes(8))
    with Index.open(tmp_path / "new") as new:
        assert new.merge(toy_index).added == ["k1"]
    stored = raw_records(tmp_path / "new")
    assert [name for name in (b"details", b"previews") if not stored.get(name)] == [table]
