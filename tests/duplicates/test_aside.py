"""Which of equal files is kept; and moving the spares aside and back, also when that is killed."""

import errno
import os
import shutil
from datetime import date
from itertools import count
from pathlib import Path

import pytest

from attnindex import Index
from attnindex.store import Store
from tests.support.versions import CUP, PHOTOS, saved

pytestmark = pytest.mark.prebuilt
needs_links = pytest.mark.skipif(os.name != "posix", reason="needs links")

LARGE, SMALL, OTHER = saved(CUP.reduce(2)), saved(CUP.reduce(3)), saved(PHOTOS[2].reduce(2))


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Return a function that writes files under photos/, each a minute after the last, and syncs them."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, content in files.items():
            (path := Path("photos", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            os.utime(path, (time := next(clock), time))
        index.sync("photos")
        return index

    clock = count(10**9, 60)
    with Index.open("i.attn") as index:
        yield write


def tree(folder="photos"):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def key(name):
    return str(Path("photos", name).absolute())


@pytest.mark.parametrize("second", [LARGE, LARGE + b"\0"], ids=["same bytes", "same pixels"])
def test_of_equals_the_preferred_is_kept_then_the_accompanied_then_the_plain_and_older(library, second):
    def kept(files, **options):
        ((keeper, *_),) = library(files).duplicates(**options)
        return Path(keeper).name

    assert kept({"a (1).jpg": LARGE, "z.jpg": second, "b.jpg": LARGE}) == "z.jpg"
    assert kept({"B.XMP": b"5 stars"}) == "b.jpg"
    assert kept({"best/c - Copy.jpg": second}, prefer="photos/best") == "c - Copy.jpg"
    assert kept({"worse/d.jpg": SMALL}, prefer="photos/worse") == "b.jpg"


@needs_links
def test_a_file_that_a_link_leads_to_is_kept_or_stays(library):
    index = library({"a.jpg": LARGE, "b.jpg": LARGE, "small.jpg": SMALL})
    Path("photos/album").mkdir()
    for name in "b.jpg", "small.jpg":
        Path("photos/album", name).symlink_to(f"../{name}")
    report = index.set_aside(index.duplicates(), "aside")
    assert list(report.moved) == [key("a.jpg")] and [source for source, _ in report.failed] == [
        key("small.jpg")
    ]
    assert tree("photos/album") == {"b.jpg": LARGE, "small.jpg": SMALL}


def test_spares_go_with_their_own_sidecars_and_come_back_with_their_entries(library):
    spares = {
        "sent/a.jpg": SMALL,
        "sent/a.jpg.json": b"{}",
        "sent/a.MOV": b"clip",
        "old/sent/a.jpg": SMALL,
        "b.jpg": SMALL,
    }
    index = library({"a.jpg": LARGE, "b.png": OTHER, "b.xmp": b"shared", **spares})
    index.add(key("b.jpg"), "sku", {"sold": date(2024, 5, 17)})
    index.add(SMALL, "no file")
    before, keys = tree(), index.keys()
    Path("photos/aside/sent").mkdir(parents=True)
    Path("photos/aside/sent/a.MOV").write_bytes(b"someone else's")
    report = index.set_aside(index.duplicates(), "photos/aside")
    assert set(report.moved) == set(map(key, spares)) and not report.failed
    assert report.nbytes == sum(map(len, spares.values()))
    assert all(Path(report.moved[key(name)]).read_bytes() == before[name] for name in spares)
    assert not index.sync("photos").added and set(index) == {key("a.jpg"), key("b.png"), "no file"}

    assert len(index.bring_back("photos/aside").moved) == len(spares)
    assert tree() == before | {"aside/sent/a.MOV": b"someone else's"} and index.keys() == keys
    assert index.get("sku").metadata == {"sold": date(2024, 5, 17)} and index.check() == []


@pytest.mark.parametrize("spare", [LARGE, SMALL])
@pytest.mark.parametrize("name", ["a.jpg", "b.jpg"])
@pytest.mark.parametrize("change", ["deleted", "replaced", "replaced and synced"])
def test_a_pair_that_has_changed_since_it_was_listed_stays(library, spare, name, change):
    index = library({"a.jpg": LARGE, "b.jpg": spare})
    groups = index.duplicates()
    Path(key(name)).unlink()
    if change != "deleted":
        Path(key(name)).write_bytes(OTHER)
    if change == "replaced and synced":
        index.sync("photos")
    before, report = tree(), index.set_aside(groups, "aside")
    assert tree() == before and len(report.failed) == 1 and len(index) == 2


def test_a_keeper_inherits_the_fields_that_it_lacks_until_the_undo(library):
    index, (a, b) = library({"a.jpg": LARGE, "b.jpg": SMALL}), map(key, ["a.jpg", "b.jpg"])
    index.update(a, {"album": "Rome"})
    index.update(b, spare := {"album": "Sent", "tags": ["cup"], "stars": 3})
    index.set_aside(index.duplicates(), "aside")
    assert index.get(a).metadata == {"album": "Rome", "tags": ["cup"], "stars": 3}
    index.update(a, {"stars": 5})
    index.bring_back("aside")
    assert index.get(a).metadata == {"album": "Rome", "stars": 5} and index.get(b).metadata == spare


def test_only_spares_are_moved_whatever_the_groups_say(library):
    index = library({"a.jpg": LARGE, "b.jpg": LARGE, "small.jpg": SMALL})
    a, b, small = map(key, ["a.jpg", "b.jpg", "small.jpg"])
    report = index.set_aside([[small, a], [a, a], [a, b], [b, a]], "aside")
    assert list(report.moved) == [b] and len(report.failed) == 3


def test_a_spare_stays_whole_if_its_sidecar_cannot_be_moved(library, monkeypatch):
    index = library({"a.jpg": LARGE, "b.jpg": SMALL, "b.xmp": b"5 stars"})
    before, unlink = tree(), os.unlink

    def refuse(path):
        if str(path) == key("b.xmp"):
            raise PermissionError(errno.EACCES, "it is in use")
        unlink(path)

    monkeypatch.setattr(os, "unlink", refuse)
    assert index.set_aside(index.duplicates(), "aside").failed == [(key("b.jpg"), "it is in use")]
    assert tree() == before and len(index) == 2 and not tree("aside/photos")


class Killed(BaseException):
    """Once this is raised, no further step has any effect, as after a real kill."""


@pytest.mark.parametrize("is_other_disk", [False, True])
@pytest.mark.parametrize("killed", ["moving", "undoing"])
@pytest.mark.slow
def test_undoing_brings_all_back_after_a_kill_at_any_step(library, monkeypatch, is_other_disk, killed):
    index = library(
        {"a.jpg": LARGE, "a.xmp": b"a", "a.mov": b"a", "b.jpg": LARGE, "b.xmp": b"b", "c.jpg": LARGE}
    )
    index.update(key("b.jpg"), {"album": "Rome"})
    before, groups, steps_left = tree(), index.duplicates(), [-1]

    def patch(owner, name):
        original = getattr(owner, name)

        def step(*arguments, **options):
            if not steps_left[0]:
                raise Killed
            steps_left[0] -= 1
            if (
                is_other_disk
                and name in ("link", "rename")
                and Path(arguments[0]).parent != Path(arguments[1]).parent
            ):
                raise OSError(errno.EXDEV, "another disk")
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, step)

    for owner, name in (os, "link"), (os, "rename"), (os, "unlink"), (shutil, "copyfile"), (Store, "write"):
        patch(owner, name)
    for steps in count():
        try:
            steps_left[0] = steps if killed == "moving" else -1
            index.set_aside(groups, "aside")
            steps_left[0] = steps if killed == "undoing" else -1
            index.bring_back("aside")
            break
        except Killed:
            steps_left[0] = -1
        assert not index.bring_back("aside").failed
        assert tree() == before and not tree("aside") and len(index) == 3
        assert index.get(key("b.jpg")).metadata == {"album": "Rome"} and not index.get(key("a.jpg")).metadata
    assert steps > 5 and tree() == before
