"""Whole exports and patches change a device in one way, and keep what the device changed itself."""

import errno
import os
import random
import shutil
import warnings
from copy import deepcopy
from pathlib import Path

import pytest
from click.testing import CliRunner

import attnindex
from attnindex import Index
from attnindex.cli import main
from attnindex.store.lmdb.connection import Connection
from tests.support import toy
from tests.support.paths import DATA
from tests.support.toy import fill, picture, save

pytestmark = pytest.mark.prebuilt

KEYS, FIELDS = "abcde", ["price", "name", 3]


@pytest.fixture
def shop(toy_index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return toy_index


def copied(export, name="device"):
    return Index.open(shutil.copyfile(export, name))


def state(index):
    return {key: (index.get(key).digest, index.get(key).metadata) for key in index}


def change(index, rng, seeds):
    """Add, replace, edit or remove one image. A picture is one of `seeds`."""
    key, fields = rng.choice(KEYS), {name: rng.randrange(3) for name in rng.sample(FIELDS, rng.randrange(3))}
    action = rng.choice(["add", "add", "update", "update", "remove"]) if key in index else "add"
    if action == "add":
        index.add(picture(rng.choice(seeds)), key, rng.choice([fields, None]))
    elif action == "update":
        index.update(key, fields)
    else:
        index.remove(key)


def merged(device, old, new, shadowed):
    """Return what the manual says that a device holds once the catalogue has gone from `old` to `new`."""
    device = deepcopy(device)
    for key in old.keys() - new.keys():
        shadowed.discard(key)
        if key in device and device[key][0] == old[key][0]:
            del device[key]
    for key, (digest, fields) in new.items():
        old_digest, old_fields = old.get(key, (None, {}))
        if key not in device:
            if digest != old_digest:
                device[key] = digest, dict(fields)
                shadowed.discard(key)
            continue
        held, metadata = device[key]
        is_own = held not in (old_digest, digest)
        if is_own and key not in old:
            shadowed.add(key)
        if not (is_own and key in shadowed):
            metadata = {
                name: value for name, value in metadata.items() if name in fields or name not in old_fields
            }
            metadata |= {name: value for name, value in fields.items() if old_fields.get(name) != value}
            device[key] = held if is_own else digest, metadata
    return device


@pytest.mark.parametrize("seed", range(12))
def test_random_releases_and_edits_agree_with_a_plain_model(shop, seed):
    rng, shadowed, releases, at = random.Random(seed), set(), [], 0
    shop.add(picture(0), "a", {"price": 0})
    for number in range(10):
        for _ in range(rng.randrange(4) if number else 0):
            change(shop, rng, range(3))
        files = [(f"{number}.attn", None), (f"{number}.patch", f"{number - 1}.attn")][: 1 + bool(number)]
        for name, since in rng.sample(files, len(files)):
            shop.export(name, since=since, previews=rng.random() < 0.3)
        releases.append(state(shop))
    with copied("0.attn") as device:
        for _ in range(16):
            for _ in range(rng.randrange(3)):
                change(device, rng, range(10, 13))
            number, expected = min(max(at + rng.choice([-2, -1, 0, 1, 1, 1, 2]), 1), 9), state(device)
            try:
                device.merge(f"{number}.{rng.choice(['attn', 'patch'])}")
            except attnindex.StoreError:
                assert number > at + 1
            else:
                if number > at:
                    expected, at = merged(expected, releases[at], releases[number], shadowed), number
            assert state(device) == expected
        assert device.check() == []


def test_a_change_of_fields_ships_neither_the_picture_nor_the_other_fields(shop):
    shop.add(picture(0), "mug", {"price": 1, "story": random.Random(0).randbytes(20_000)})
    shop.export("v1")
    shop.update("mug", {"price": 2})
    shop.export("patch", since="v1")
    with copied("v1") as device:
        assert device.merge("patch").added == ["mug"] and state(device) == state(shop)
    assert Path("patch").stat().st_size < 1500


def test_a_patch_keeps_the_filter_and_previews_and_the_export_does_not_show_the_filter(shop):
    shop.add_many((name, picture(n), {"line": name}) for n, name in enumerate(["mug", "top-secret"]))
    shop.export("v1", where={"line": {"$ne": "top-secret"}}, previews=True)
    shop.add(picture(5), "bowl", {"line": "bowl"})
    assert shop.export("patch", since="v1").added == ["bowl"]
    assert shop.export("all", since="v1", where={}).added == ["top-secret", "bowl"]
    assert b"top-secret" not in Path("v1").read_bytes()
    with copied("v1") as device:
        assert device.merge("patch").added == ["bowl"] and device.preview("bowl")


def test_a_filter_that_is_not_remembered_must_be_given_again(shop, toy_path):
    fill(shop, range(3))
    shop.export("by function", where=lambda fields: fields["n"] < 2)
    before = toy_path.read_bytes()
    with Index.open(toy_path, readonly=True) as reader, warnings.catch_warnings(action="error"):
        reader.export("by reader", where={"n": 1})
    assert toy_path.read_bytes() == before
    for since in "by function", "by reader":
        with pytest.raises(ValueError, match="give it as `where` again"):
            shop.export("patch", since=since)
    assert shop.export("patch", since="by reader", where={"n": 1}).unchanged == ["k1"]


def test_an_export_that_its_index_cannot_record_is_written_with_a_warning(shop, toy_path, monkeypatch):
    def commit_unless_source(connection):
        if Path(connection.path).samefile(toy_path):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        commit(connection)

    fill(shop, range(3))
    commit = Connection.commit
    monkeypatch.setattr(Connection, "commit", commit_unless_source)
    with pytest.warns(RuntimeWarning, match=r"v1 is written.*toy\.attn.*is the disk full") as caught:
        shop.export("v1", where={"n": 1})
    assert caught[0].filename == __file__
    assert shop.check() == [] and Index.open("v1").keys() == ["k1"]

    result = CliRunner().invoke(main, ["export", str(toy_path), "v2", "--quiet"])
    (line,) = (line for line in result.stderr.splitlines() if not line.startswith("Compiling"))
    assert result.exit_code == 0 and line.startswith("warning: ") and "v2 is written" in line


def test_no_export_empties_a_device_by_mistake(shop):
    fill(shop, range(2))
    shop.export("v1", where={"toy": True})
    for key in shop:
        shop.update(key, {"toy": "yes"})
    for index, options in [
        (shop, {"since": "v1"}),
        (shop, {"where": {"toy": True}}),
        (shop, {"since": "v1", "where": {"tyo": True}}),
        (Index.open("mistyped"), {"since": "v1", "where": {}}),
    ]:
        with pytest.raises(ValueError, match="remove the whole catalogue"):
            index.export("v2", **options)
    assert not Path("v2").exists()


@pytest.mark.parametrize("form", [lambda ns: {"n": {"$in": set(ns)}}, lambda ns: lambda m: m["n"] in ns])
def test_two_selections_of_one_index_are_two_catalogues(shop, form):
    fill(shop, range(5))
    north, south = form([0, 1, 2]), form([2, 3, 4])
    shop.export("north", where=north)
    shop.update("k2", {"price": 1})
    shop.export("south", where=south)
    with Index.open("device") as device:
        for name in "south", "north":
            device.merge(name)
        assert state(device) == state(shop)
        shop.remove("k0")
        shop.update("k2", {"price": 2})
        shop.export("patch", since="north", where=north)
        assert device.merge("patch").removed == ["k0"] and state(device) == state(shop)


def test_the_exports_of_two_devices_do_not_remove_each_other(shop):
    fill(shop, [0])
    shop.export("v1")
    with Index.open("server") as server:
        for seed in 1, 2:
            with copied("v1", f"device {seed}") as device:
                fill(device, [seed])
                device.export(f"upload {seed}")
            server.merge(f"upload {seed}")
        assert server.keys() == ["k0", "k1", "k2"]


def test_an_index_that_is_built_anew_continues_the_catalogue_of_its_patch(shop):
    fill(shop, range(3))
    shop.export("v1")
    with Index.open("anew") as anew, copied("v1") as device:
        fill(anew, range(2))
        anew.export("patch", since="v1")
        anew.export("v2")
        assert device.merge("v2").removed == ["k2"]


@pytest.mark.parametrize("names", [("v2", "v2.patch"), ("v2.patch", "v2")])
def test_a_whole_export_and_a_patch_with_the_same_content_are_one_catalogue(shop, names):
    fill(shop, range(3))
    shop.export("v1")
    with Index.open("anew") as anew, copied("v1") as device:
        fill(anew, [0, 1, 3])
        anew.export("v2")
        anew.export("v2.patch", since="v1")
        anew.remove("k3")
        anew.remove("k1")
        anew.export("v3.patch", since="v2")
        for name in *names, "v3.patch", "v1", *names:
            device.merge(name)
        assert device.keys() == ["k0"]


@pytest.mark.parametrize("upkeep", ["compact", "rebuild", "clock"])
def test_the_order_of_releases_outlasts_upkeep_and_a_clock_that_is_set_back(shop, upkeep, monkeypatch):
    fill(shop, range(2))
    shop.export("v1")
    shop.remove("k1")
    monkeypatch.setattr("time.time_ns", lambda: 1) if upkeep == "clock" else getattr(shop, upkeep)()
    shop.export("v2")
    with copied("v1") as device:
        assert device.merge("v2").removed == ["k1"] and device.merge("v1").added == []


@pytest.mark.parametrize("whole_first", [False, True])
def test_keys_keep_their_root_as_the_library_shrinks_moves_and_spreads(shop, tmp_path, whole_first):
    paths = [save(tmp_path / "old" / name, n) for n, name in enumerate(["mugs/1.png", "toys/2.png"])]
    shop.add_many(paths)
    shop.export("0")
    steps = [
        lambda: shop.remove(paths[1]),
        lambda: shop.relocate("old", "new"),
        lambda: shop.add(save(tmp_path / "other" / "3.png", 3)),
        lambda: shop.add(save(tmp_path / "other" / "4.png", 4)),
    ]
    with copied("0") as device:
        for number, step in enumerate(steps, 1):
            step()
            files = [(f"{number}.patch", str(number - 1)), (str(number), None)]
            for name, since in files[::-1] if whole_first else files:
                shop.export(name, since=since)
            device.merge(f"{number}.patch")
            assert state(device) == state(Index.open(str(number)))
        assert device.keys() == ["mugs/1.png", "other/3.png", "other/4.png"]


def test_what_a_device_removes_is_erased_and_stays_removed(shop):
    shop.add_many([("private-key", picture(0), {"private-name": "private-value"}), ("mug", picture(1))])
    shop.export("v1")
    with copied("v1") as device:
        device.remove("private-key")
        device.merge("v1")
        assert device.keys() == ["mug"]
    assert b"private" not in Path("device").read_bytes()


def test_a_whole_export_is_one_commit_and_mends_a_damaged_image(shop):
    def interrupt(*_):
        raise KeyboardInterrupt

    fill(shop, range(3))
    shop.export("v1")
    shop.remove("k2")
    shop.export("v2")
    with copied("v1") as device:
        toy.rewrite(device, b"entries", (1).to_bytes(8))
        with pytest.raises(KeyboardInterrupt):
            device.merge("v2", progress=interrupt)
        assert len(device) == 3
        assert device.merge("v2").added == ["k0"] and device.keys() == ["k0", "k1"] and device.check() == []


class TestReleasedFiles:
    """Release 0.3 wrote these. From the first export to the second, the mug's price falls from 10 to 8, the
    poster gets another picture, and the rocket is removed."""

    FIRST, SECOND, PATCH = (
        DATA / name for name in ("format-3-export-1.attn", "format-3-export-2.attn", "patch-1.patch")
    )

    @pytest.fixture(params=[False, True], ids=["as shipped", "edited"])
    def device(self, request, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        self.own = {"note": "mine"} if request.param else {}
        with copied(self.FIRST) as device:
            if self.own:
                device.update("mug", self.own)
            yield device

    def second(self):
        with Index.open(self.SECOND, readonly=True) as second:
            images = state(second)
        images["mug"][1].update(self.own)
        return images

    def test_the_patch_applies_once_and_todays_patches_follow_it(self, device):
        assert device.merge(self.PATCH).removed == ["rocket"] and state(device) == self.second()
        with copied(self.SECOND, "shop") as shop:
            shop.update("mug", {"price": 6})
            assert shop.export("3.patch", since=self.SECOND).added == ["mug"]
            shop.remove("poster")
            shop.export("4.attn")
        for name in "3.patch", self.PATCH, self.SECOND, "4.attn", "3.patch", self.FIRST:
            device.merge(name)
            assert device.get("mug").metadata == {"price": 6, "shelf": 1, **self.own}
        assert device.keys() == ["mug"] and device.check() == []

    def test_a_whole_export_keeps_a_picture_that_may_be_the_devices_and_says_so(self, device):
        failed = [source for source, _ in device.merge(self.SECOND).failed]
        assert failed == (["poster"] if self.own else [])
        if failed:
            device.remove("poster")
            device.merge(self.SECOND)
        assert {k: state(device)[k] for k in self.second()} == self.second()

    def test_they_build_a_new_index(self, device):
        with Index.open("new") as new:
            for path in self.FIRST, self.PATCH:
                new.merge(path)
            self.own = {}
            assert state(new) == self.second() and new.check() == []


def test_the_exports_and_the_patch_of_format_4_move_a_device_on(tmp_path, monkeypatch):
    """They hold the same changes as those of `TestReleasedFiles`."""
    monkeypatch.chdir(tmp_path)
    first, second = DATA / "format-4-export-1.attn", DATA / "format-4-export-2.attn"
    with Index.open(second, readonly=True) as latest:
        expected = state(latest)
    expected["mug"][1]["note"] = "mine"
    for name, update in ("patched", DATA / "patch-2.patch"), ("replaced", second):
        with copied(first, name) as device:
            device.update("mug", {"note": "mine"})
            assert device.merge(update).removed == ["rocket"] and state(device) == expected
            assert not device.merge(first).added and state(device) == expected and device.check() == []
