"""Exports, and the patches that lead from one to the next."""

import gzip
import json
import shutil
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

import attnindex
from attnindex import Index
from attnindex.cli import main
from attnindex.store import Store
from tests.support import toy
from tests.support.describers import add_with
from tests.support.storage import files_in
from tests.support.toy import content, fill, picture, save

pytestmark = pytest.mark.prebuilt


@pytest.fixture
def shop(toy_index, tmp_path, monkeypatch):
    """A catalogue of 20 images that has been exported as v1, in the working folder."""
    monkeypatch.chdir(tmp_path)
    fill(toy_index, range(20))
    toy_index.export("v1")
    return toy_index


@pytest.fixture
def device(shop):
    with Index.open(shutil.copy("v1", "device")) as index:
        yield index


def make_three_changes(shop):
    shop.add(picture(50), key="new", metadata={"n": 50})
    shop.add(picture(51), key="k1", metadata={})
    shop.remove("k2")


def last_commit(path):
    with closing(Store(path, readonly=True)) as store, store.last_commit() as view:
        return view.commit.id


def test_an_export_holds_what_a_query_needs_and_none_of_this_machines_paths(toy_index, tmp_path):
    library = tmp_path / "secret-library"
    for seed, name in enumerate(["a.png", "mugs/b.png", "mugs/c.png"]):
        save(library / name, seed)
    toy_index.sync(library)
    toy_index.add(library / "a.png", box=(0, 0, 8, 6))
    toy_index.add(library / "a.png", key="sku-1", metadata={"shelf": 3})
    before = content(toy_index)
    report = toy_index.export(tmp_path / "out")
    assert content(toy_index) == before
    assert sorted(report.moved) == ["a.png", "a.png#0,0,8,6", "mugs/b.png", "mugs/c.png"]
    assert files_in(tmp_path) == ["out", "secret-library", "toy.attn"]
    data = (tmp_path / "out").read_bytes()
    assert b"secret-library" not in data and tmp_path.name.encode() not in data
    with Index.open(tmp_path / "out") as out:
        assert out.keys() == sorted(report.added) == [*sorted(report.moved), "sku-1"] and out.check() == []
        (entry, *described, preview, keypoints), original = content(out)[0]["sku-1"], before[0]["sku-1"]
        assert (entry.path, entry.stamp, entry.mtime_ns, preview) == (None, None, 0, None)
        assert entry.metadata == {"shelf": 3} and (*described, keypoints) == (*original[1:4], original[5])
        out.compact()
    assert (tmp_path / "out").stat().st_size == len(data)


def test_an_export_takes_a_filter_and_previews(shop):
    shop.export("some", where={"n": {"$lt": 3}}, previews=True)
    with Index.open("some") as some:
        assert some.keys() == ["k0", "k1", "k2"] and some.preview("k1") == shop.preview("k1")
    assert shop.get("k7").digest not in Path("some").read_bytes()


@pytest.mark.parametrize("folder", ["/home/someone/", "C:\\Users\\someone\\"])
def test_an_export_carries_the_network_but_not_its_folder_and_a_patch_neither(
    toy_path, tmp_path, monkeypatch, folder
):
    network, name = bytes(range(256)) * 2000, "net@" + "0" * 32
    describer = replace(toy.load("default", folder + name), network_weights=network)
    add_with(describer, toy_path, [])
    with Index.open(toy_path) as index:
        index.export(tmp_path / "v1")
        add_with(describer, toy_path, {"k1": picture(1)})
        index.export(tmp_path / "patch", since=tmp_path / "v1")
    assert network in (data := (tmp_path / "v1").read_bytes()) and b"someone" not in data
    after_version_line = (tmp_path / "patch").read_bytes().partition(b"\n")[2]
    unpacked = gzip.decompress(after_version_line[32:])  # docs/format.md has the layout.
    assert b"k1" in unpacked and network not in unpacked

    def load_offline(_, model):
        if model != network:
            raise ConnectionError("the network cannot be downloaded")
        return describer

    monkeypatch.setattr("attnindex.index.load_describer", load_offline)
    assert CliRunner().invoke(main, ["merge", str(tmp_path / "joined"), str(tmp_path / "v1")]).exit_code == 0
    with Index.open(tmp_path / "v1") as device:
        assert device.info()["model"] == name and device.merge(tmp_path / "patch").added == ["k1"]


def test_an_export_overwrites_only_when_asked_and_never_its_sources(shop, toy_path):
    before = Path("v1").read_bytes()
    shop.remove("k0")
    for path, options, message in [
        ("v1", {}, "exists"),
        (toy_path, {"overwrite": True}, "itself"),
        ("v1", {"overwrite": True, "since": "v1"}, "the export that it follows"),
        ("nowhere/v2", {}, "nowhere"),
    ]:
        with pytest.raises(attnindex.StoreError, match=message):
            shop.export(path, **options)
    assert Path("v1").read_bytes() == before and len(shop) == 19
    shop.export("v1", overwrite=True)
    assert len(Index.open("v1")) == 19


@pytest.mark.arm
def test_a_patch_is_small_and_makes_the_device_equal_to_a_new_export_in_one_commit(shop, device):
    make_three_changes(shop)
    shop.update("k3", {"n": -3})
    written, commit = shop.export("patch", since="v1"), last_commit("device")
    applied = device.merge("patch")
    for report in written, applied:
        assert (sorted(report.added), report.removed) == (["k1", "k3", "new"], ["k2"])
    shop.export("v2")
    assert content(device) == content(Index.open("v2")) and device.check() == []
    assert last_commit("device") == commit + 1 and Path("patch").stat().st_size < 50_000


def test_patches_apply_in_order_only_and_again_without_harm(shop, device):
    make_three_changes(shop)
    shop.export("first", since="v1")
    shop.export("v2")
    shop.remove("new")
    shop.export("second", since="v2")
    before = content(device)
    with pytest.raises(attnindex.StoreError, match="out of order"):
        device.merge("second")
    assert content(device) == before
    for patch in "first", "first", "second":
        device.merge(patch)
    after = content(device)
    for patch in "first", "second":
        report = device.merge(patch)
        assert report.unchanged and not (report.added or report.removed) and content(device) == after
    assert device.keys() == shop.keys()


def test_an_export_with_its_patches_merged_in_serves_as_the_next_base(shop, device):
    for number in range(3):  # The second patch takes back the first, and the third repeats it.
        shop.update("k0", {"n": 1 - number % 2})
        shop.export(f"patch{number}", since="v1")
        Index.open("v1").merge(f"patch{number}")
        assert device.merge(f"patch{number}").added == ["k0"]
        assert device.merge("patch0").added == [] and content(device) == content(Index.open("v1"))


def test_a_patch_for_another_catalogue_or_preset_is_refused(shop):
    make_three_changes(shop)
    shop.export("patch", since="v1")
    with Index.open("other") as other:
        fill(other, range(1, 20))
        other.export("other-v1")
    for index in Index.open("other-v1"), Index.open("empty"):
        before = content(index)
        with pytest.raises(attnindex.StoreError, match="another catalogue"):
            index.merge("patch")
        assert content(index) == before
    with pytest.raises(attnindex.PresetError):
        Index.open("third", preset="other").merge("patch")


def test_a_damaged_patch_is_refused_and_changes_nothing(shop, device, tmp_path):
    make_three_changes(shop)
    shop.export("patch", since="v1")
    sound, before = Path("patch").read_bytes(), Path("device").read_bytes()
    places = [*range(0, 70, 4), len(sound) // 2, len(sound) - 1]
    flipped = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in places]
    for damaged in [*flipped, *(sound[:at] for at in places), sound + b"\0"]:
        Path("patch").write_bytes(damaged)
        with pytest.raises(attnindex.StoreError, match=r"is damaged|not an attnindex file"):
            device.merge("patch")
    assert Path("device").read_bytes() == before and not list(tmp_path.glob(".*"))


def test_a_patch_that_is_interrupted_changes_nothing(shop, device):
    def interrupt(*_):
        raise KeyboardInterrupt

    make_three_changes(shop)
    shop.export("patch", since="v1")
    before = content(device)
    with pytest.raises(KeyboardInterrupt):
        device.merge("patch", progress=interrupt)
    assert content(device) == before and device.merge("patch").removed == ["k2"]


def test_a_patch_keeps_what_the_device_added_itself(shop, device):
    own = {"mine": 60, "new": 61, "k1": 62, "k2": 63}
    device.add_many((key, picture(seed), {"own": seed}) for key, seed in own.items())
    device.update("k3", {"favourite": True})
    make_three_changes(shop)
    shop.add(picture(52), key="k3", metadata={"n": 52})
    shop.export("patch", since="v1")
    report = device.merge("patch")
    assert (report.added, report.removed, sorted(report.unchanged)) == (["k3"], [], ["k1", "k2", "new"])
    assert {key: device.get(key).metadata["own"] for key in own} == own
    assert device.get("k3").metadata == {"n": 52, "favourite": True}


@pytest.mark.parametrize("how", ["merge", "rebuild", "compact", "repair"])
@pytest.mark.slow
def test_patches_still_fit_after_upkeep_and_fit_an_index_that_merged_the_export(shop, how):
    shop.export("v1", previews=True, overwrite=True)
    make_three_changes(shop)
    shop.export("patch", since="v1", previews=True)
    if how == "merge":
        Index.open("device").merge("v1")
    elif how == "repair":
        attnindex.repair("v1", "device")
    else:
        getattr(Index.open(shutil.copy("v1", "device")), how)()
    with Index.open("device") as device:
        device.merge("patch")
        assert device.keys() == shop.keys() and device.preview("new") == shop.preview("new")


def test_since_takes_only_an_unchanged_export_of_the_same_preset(shop, device):
    shop.backup("backup")
    shop.export("patch", since="v1")
    device.add(picture(99))
    for since, message in [("backup", "not an export"), ("device", "changed"), ("patch", "is a patch")]:
        with pytest.raises(attnindex.StoreError, match=message):
            shop.export("next", since=since)
    shop.rebuild("other")
    with pytest.raises(attnindex.PresetError, match="whole export"):
        shop.export("next", since="v1")
    assert not Path("next").exists()


def test_keys_stay_the_same_in_a_patch_when_the_library_moves_and_spreads(toy_index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy_index.add_many(
        save(tmp_path / "old" / name, seed) for seed, name in enumerate(["a.png", "sub/b.png"])
    )
    toy_index.export("v1")
    toy_index.relocate("old", "new")
    toy_index.add(save(tmp_path / "elsewhere" / "c.png", 2))
    report = toy_index.export("patch", since="v1")
    assert (report.added, report.removed) == (["elsewhere/c.png"], [])
    assert report.unchanged == ["a.png", "sub/b.png"]


def test_a_root_can_be_named_and_keys_never_collide(toy_index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy_index.add(save(tmp_path / "photos" / "a.png", 0))
    assert toy_index.export("v1", root=".").added == ["photos/a.png"]
    with pytest.raises(ValueError, match="outside the root"):
        toy_index.export("v2", root="other")
    toy_index.add(picture(1), key="a.png")
    with pytest.raises(ValueError, match="both be exported as"):
        toy_index.export("v2", root="photos")
    assert not Path("v2").exists()


def test_files_with_no_folder_in_common_but_one_above_the_users_keep_only_their_names(
    toy_index, tmp_path, monkeypatch
):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path / "alice"))
    toy_index.add_many([save(tmp_path / "alice" / "a.png", 0), save(tmp_path / "disk" / "b.png", 1)])
    assert sorted(toy_index.export(tmp_path / "v1").added) == ["a.png", "b.png"]


@pytest.mark.parametrize(
    ("keys", "root", "exported"),
    [
        (
            [r"C:\Users\alice\Pictures\a.jpg", r"c:\users\alice\Pictures\sub\b.jpg"],
            None,
            ["a.jpg", "sub/b.jpg"],
        ),
        ([r"\\nas\alice\shop\a.jpg", r"\\nas\alice\shop\sub\b.jpg"], None, ["a.jpg", "sub/b.jpg"]),
        (["/home/alice/shop/home/a.jpg", "/home/alice/shop/b.jpg"], None, ["b.jpg", "home/a.jpg"]),
        ([r"C:\Users\alice\shop\a.jpg"], r"C:\Users\alice", ["shop/a.jpg"]),
        (["/Users/alice/shop/a.jpg"], "/Users/alice", ["shop/a.jpg"]),
        # No folder holds both of these without showing a user's name.
        ([r"C:\Users\alice\a.jpg", r"C:\Users\Public\b.jpg"], None, ["a.jpg", "b.jpg"]),
        (["/Users/alice/a.jpg", "/Users/Shared/b.jpg"], None, ["a.jpg", "b.jpg"]),
        (["/mnt/c/Users/alice/a.jpg", "/mnt/d/b.jpg"], None, ["a.jpg", "b.jpg"]),
        ([r"C:\Users\alice\a.jpg", "/home/alice/b.jpg"], None, ["a.jpg", "b.jpg"]),
    ],
)
def test_the_paths_of_any_system_show_no_users_folder(toy_index, tmp_path, keys, root, exported):
    toy_index.add_many((key, picture(seed)) for seed, key in enumerate(keys))
    assert sorted(toy_index.export(tmp_path / "v1", root=root).added) == exported
    assert b"alice" not in (tmp_path / "v1").read_bytes()


def test_the_commands_export_and_apply_a_patch(shop, device, toy_path, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)))

    shop.add(save(tmp_path / "photos" / "a.png", 70))
    shop.remove("k2")
    exported = run("export", toy_path, "patch", "--since", "v1")
    assert (
        exported.stdout == "1 added, 19 unchanged, 1 removed\n" and "relative as in: a.png" in exported.stderr
    )
    assert run("merge", "missing", "patch").exit_code and not Path("missing").exists()
    report = json.loads(run("merge", "device", "patch", "--json").stdout)
    assert (report["added"], report["removed"]) == (["a.png"], ["k2"])


def test_merging_several_files_lists_each_key_once_under_its_last_change(shop):
    make_three_changes(shop)
    shop.export("patch", since="v1")
    result = CliRunner().invoke(main, ["merge", "new", "v1", "patch", "patch", "--json"])
    report = json.loads(result.stdout)
    assert sorted(report["added"]) == shop.keys()
    assert (report["removed"], report["unchanged"]) == (["k2"], [])
    assert CliRunner().invoke(main, ["merge", "new", "v1", "v1"]).stdout == "20 unchanged\n"
