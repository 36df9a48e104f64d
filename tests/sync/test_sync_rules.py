"""The rules of docs/folders.md, under a seeded random life of two synced folders."""

import shutil
from pathlib import Path

import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from attnindex import Index
from attnindex.images import read
from tests.support.toy import save

ROOTS = ["home", "usb"]
NAMES = st.sampled_from([f"{root}/{name}.png" for root in ROOTS for name in ("a", "b", "trip/a", "trip/c")])


class Library(RuleBasedStateMachine):
    """Each tag is a field of its own, so that it can be traced."""

    def __init__(self, folder):
        super().__init__()
        shutil.rmtree(folder, ignore_errors=True)
        self.folder, self.serial, self.plugged = folder, 0, True
        for root in ROOTS:
            (folder / root).mkdir(parents=True)
            (folder / root / "notes.txt").touch()
        self.index = Index.open(folder / "index.attn")
        for name in ("home/a.png", "home/b.png", "home/trip/a.png", "usb/a.png", "usb/trip/c.png"):
            self.write(name)
        for root in ROOTS:
            self.index.sync(folder / root, workers=1)
        for key in self.index:
            self.tag(key)

    def teardown(self):
        assert self.index.check() == []
        self.index.close()

    def files(self):
        paths = [path for root in ROOTS for path in (self.folder / root).rglob("*.png")]
        return {str(path): read(path).digest for path in paths}

    def entries(self):
        return {
            key: (entry.digest, set(entry.metadata)) for key in self.index for entry in [self.index.get(key)]
        }

    def target(self, name):
        """Return the path to write to, or None if its disk is away."""
        if self.plugged or not name.startswith("usb"):
            (self.folder / name).parent.mkdir(exist_ok=True)
            return self.folder / name
        return None

    @rule(name=NAMES)
    def write(self, name):
        if path := self.target(name):
            self.serial += 1
            save(path, self.serial)

    @rule(name=NAMES)
    def tag(self, name):
        if (key := str(self.folder / name)) in self.index:
            self.serial += 1
            self.index.update(key, {self.serial: True})

    @rule(old=NAMES, new=NAMES, how=st.sampled_from([shutil.copy, shutil.copy2, Path.replace]))
    def copy_or_move(self, old, new, how):
        if old != new and (self.folder / old).exists() and (path := self.target(new)):
            how(self.folder / old, path)

    @rule(one=NAMES, other=NAMES)
    def swap(self, one, other):
        one, other, spare = self.folder / one, self.folder / other, self.folder / "spare"
        if one != other and one.exists() and other.exists():
            for old, new in ((one, spare), (other, one), (spare, other)):
                old.rename(new)

    @rule(name=NAMES)
    def delete(self, name):
        (self.folder / name).unlink(missing_ok=True)

    @precondition(lambda self: self.serial % 3 == 0 or not self.plugged)
    @rule()
    def plug_or_unplug(self):
        usb, away = self.folder / "usb", self.folder / "away"
        if self.plugged:
            usb.rename(away)
            usb.mkdir()
        else:
            usb.rmdir()
            away.rename(usb)
        self.plugged = not self.plugged

    @rule(root=st.sampled_from(ROOTS), prune=st.booleans())
    def sync(self, root, prune):
        before, files, root = self.entries(), self.files(), self.folder / root
        self.index.sync(root, prune=prune, workers=1)
        after = self.entries()
        tags = {tag for _, found in after.values() for tag in found}
        indexed = {digest for digest, _ in after.values()}

        for path, digest in files.items():
            assert not Path(path).is_relative_to(root) or after[path][0] == digest, "every file is indexed"
        for key, (digest, had) in before.items():
            offline = not self.plugged and Path(key).is_relative_to(self.folder / "usb")
            renamed_away = offline and digest in files.values()  # Perhaps before the disk was unplugged.
            edited = key in files and all(files[key] != old for old, _ in before.values())
            if files.get(key) == digest or edited or (offline and not renamed_away):
                assert had <= after[key][1], "a path keeps its metadata, also while its disk is away"
            if not prune or key in files or digest in indexed or digest in files.values():
                assert had <= tags, "metadata outlives a file while its content is there"
        for key, (digest, found) in after.items():
            related = [had for old, (content, had) in before.items() if old == key or content == digest]
            assert found <= set().union(*related), "metadata comes only from the same path or content"
            if prune and key not in files and Path(key).is_relative_to(root):
                folder = next(folder for folder in Path(key).parents if folder.exists())
                assert not any(folder.iterdir()), "a deleted file is pruned, unless its folder is empty"

        report = self.index.sync(root, prune=prune, workers=1)
        assert not (report.added or report.moved or report.removed) and self.entries() == after


@pytest.mark.usefixtures("toy_path")
@pytest.mark.slow
def test_the_rules_hold_whatever_happens_to_the_files(tmp_path):
    options = settings(max_examples=30, stateful_step_count=40, deadline=None, database=None)
    run_state_machine_as_test(seed(0)(lambda: Library(tmp_path / "library")), settings=options)
