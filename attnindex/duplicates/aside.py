"""`Index.set_aside` and `Index.bring_back`: moving spare files out of a collection, and undoing that.

Each spare is first written to the journal, then moved, and then removed from the index. Undoing looks at
where each recorded file is, so it does not matter at which of those steps a run was killed.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from attnindex.duplicates.copies import MatchLevel, relate
from attnindex.duplicates.files import Companions, FileStatus
from attnindex.duplicates.journal import Journal, Removal, move, move_back
from attnindex.duplicates.versions import Version
from attnindex.errors import Error
from attnindex.images import absolute_path, read
from attnindex.ingest.describing import read_original
from attnindex.ingest.folders import JOURNAL_NAME
from attnindex.ingest.report import Failure, Progress, ProgressCounter, failure
from attnindex.store import Entry, Remove, Store, Update, pack_metadata
from attnindex.store.metadata import pack, unpack

_CHANGED = "it or its keeper is gone or has changed"


@dataclass
class MoveReport:
    """The files that were moved, and those that were left where they are.

    Attributes
    ----------
    moved
        The new path of each image and sidecar, by its old one.
    nbytes
        Their size, which deleting them would free. A file that has further hard links counts for nothing.
    """

    moved: dict[str, str] = field(default_factory=dict)
    nbytes: int = 0
    failed: list[Failure] = field(default_factory=list)

    def add(self, old: Path, new: Path) -> None:
        status = new.lstat()
        self.moved[str(old)] = str(new)
        self.nbytes += status.st_size if status.st_nlink <= 1 else 0


class _Refusal(Exception):
    """A spare has to stay where it is."""


def set_aside(
    store: Store, groups: Iterable[Sequence[str]], folder: str | os.PathLike[str], progress: Progress | None
) -> MoveReport:
    store.check_writable()
    pairs = [(keeper, spare) for keeper, *spares in groups for spare in spares]
    mover = _Mover(store, Journal(Path(absolute_path(folder))))
    counter = ProgressCounter(progress, len(pairs))
    for keeper, spare in pairs:
        try:
            mover.set_aside(keeper, spare)
        except (_Refusal, OSError) as error:
            mover.report.failed.append(failure(spare, error))
        counter.step()
    return mover.report


class _Mover:
    def __init__(self, store: Store, journal: Journal) -> None:
        self._store, self._journal, self.report = store, journal, MoveReport()
        with store.reading() as snapshot:
            entries = [entry for _, entry in snapshot.entries() if entry.path]
            self._companions = Companions(snapshot, entries)
        self._by_digest: dict[bytes, list[Entry]] = defaultdict(list)
        for entry in entries:
            self._by_digest[entry.digest].append(entry)
        # The user will delete the folder in the end, so it must hold no file that is to be kept.
        folder = journal.folder.resolve()
        if folder.exists() and not folder.is_dir():
            raise ValueError(f"{journal.folder}: this is not a folder")
        parents = {Path(entry.path).parent for entry in entries if entry.path} | {Path(store.path).parent}
        if any(parent.resolve().is_relative_to(folder) for parent in parents):
            raise ValueError(f"{journal.folder}: this folder has the index or its images; name a new one")
        folder.mkdir(parents=True, exist_ok=True)
        earlier = journal.read() if journal.path.exists() else []
        self._recorded = {(each.subfolder, Path(file).name) for each in earlier for file in each.files}

    def set_aside(self, keeper_key: str, spare_key: str) -> None:
        with self._store.reading() as snapshot:
            ids = snapshot.find(keeper_key), snapshot.find(spare_key)
            if None in ids:
                raise _Refusal("it or its keeper is no longer in the index")
            keeper, spare = (Version.load(snapshot, id) for id in ids if id is not None)
            if (path := spare.entry.path) is None:
                return  # There is no file to move.
            # A file may have several keys, and several paths through linked folders.
            known = (snapshot.lookup(each.key) for each in self._by_digest[spare.entry.digest])
            entries = [each for each in known if each and each.path and _is_same_path(each.path, path)]
            self._check(keeper, spare, entries)
        files = [Path(path), *self._companions.sidecars(path)]
        for file in files:
            if not file.is_symlink() and (link := self._companions.link_to(str(file))):
                raise _Refusal(f"the link {link} leads to {file.name}")
        fields = {name: value for each in (*entries, spare.entry) for name, value in each.metadata.items()}
        inherited = {name: value for name, value in fields.items() if name not in keeper.entry.metadata}
        try:
            pack_metadata(keeper.entry.metadata | inherited)
        except ValueError as error:
            raise _Refusal(f"its keeper cannot take its fields: {error}") from None
        removal = Removal(
            subfolder=self._free_subfolder(files),
            files=list(map(str, files)),
            digest=spare.entry.digest.hex(),
            entries={
                each.key: (each.path or path, pack(each.metadata).hex()) for each in (spare.entry, *entries)
            },
            keeper=keeper_key,
            inherited=pack(inherited).hex(),
        )
        self._journal.append(removal)
        self._recorded.update((removal.subfolder, file.name) for file in files)
        self._move_together(files, self._journal.folder / removal.subfolder)
        if inherited:
            self._store.write(Update(keeper_key, pack(inherited)))
        self._store.write(Remove(list(removal.entries)))

    def _check(self, keeper: Version, spare: Version, entries: list[Entry]) -> None:
        """Raise unless the spare may go, by the files as they are now."""
        assert spare.entry.path
        if Path(spare.entry.path).is_symlink():
            raise _Refusal("it is a link")
        if any(each.box for each in entries):
            raise _Refusal("an object in it is stored by its box")
        if not _is_spare(spare, keeper):
            are_there = keeper.contents and spare.contents
            raise _Refusal("its keeper is not shown to hold all of it" if are_there else _CHANGED)
        # Comparing takes a while, so the files are read once more.
        if not (keeper.entry.path and read_original(keeper.entry) and read_original(spare.entry)):
            raise _Refusal(_CHANGED)
        if FileStatus.of(keeper.entry).identity == FileStatus.of(spare.entry).identity:
            raise _Refusal("it is the same file as its keeper")
        if any((folder / JOURNAL_NAME).exists() for folder in Path(keeper.entry.path).resolve().parents):
            raise _Refusal("its keeper has been set aside")

    def _free_subfolder(self, files: list[Path]) -> str:
        """Return the name of the files' own folder, with a number if any of their names is taken there."""
        name = files[0].parent.name or "root"
        subfolders = (f"{name} ({number})" if number > 1 else name for number in count(1))
        return next(each for each in subfolders if not any(self._is_taken(each, file.name) for file in files))

    def _is_taken(self, subfolder: str, name: str) -> bool:
        return (subfolder, name) in self._recorded or os.path.lexists(self._journal.folder / subfolder / name)

    def _move_together(self, files: list[Path], folder: Path) -> None:
        """Move all or none. The image goes first, so that no kill leaves it behind without its sidecars."""
        moved = []
        try:
            for file in files:
                move(file, folder / file.name)
                moved.append(file)
        except OSError:
            for file in reversed(moved):
                move(folder / file.name, file)
            raise
        for file in files:
            self.report.add(file, folder / file.name)


def _is_spare(spare: Version, keeper: Version) -> bool:
    """Judge a pair as `duplicates` does, which takes the two in the order of their digests."""
    if spare.entry.digest == keeper.entry.digest:
        return True
    first, second = sorted((spare, keeper), key=lambda version: version.entry.digest)
    relation = relate(first, second, MatchLevel.copy)
    return bool(relation and relation.reasons[spare is second])


def _is_same_path(first: str, second: str) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def bring_back(
    store: Store, add: Callable[..., str], folder: str | os.PathLike[str], progress: Progress | None
) -> MoveReport:
    """`add` is the index's. What cannot be brought back stays in the journal, for another try."""
    journal, report = Journal(Path(absolute_path(folder))), MoveReport()
    if not journal.folder.is_dir():
        raise ValueError(f"{journal.folder}: there is no such folder")
    if not journal.path.exists():
        return report
    removals, remaining = journal.read(), list[Removal]()
    counter = ProgressCounter(progress, len(removals))
    for removal in reversed(removals):
        try:
            for home in map(Path, removal.files):
                if move_back(aside := journal.folder / removal.subfolder / home.name, home):
                    report.add(aside, home)
            _restore_entries(store, add, removal)
            _restore_keeper(store, removal)
        except (Error, OSError) as error:
            report.failed.append(failure(removal.files[0], error))
            remaining.insert(0, removal)
        with suppress(OSError):  # Only an empty folder can be removed.
            (journal.folder / removal.subfolder).rmdir()
        counter.step()
    journal.keep_only(remaining)
    return report


def _restore_keeper(store: Store, removal: Removal) -> None:
    """Take from the keeper the fields that it inherited, unless they have been edited since."""
    if not (inherited := unpack(bytes.fromhex(removal.inherited))):
        return
    with store.transaction():
        with store.reading() as snapshot:
            keeper = snapshot.lookup(removal.keeper)
        if keeper:
            own = {
                name: value
                for name, value in keeper.metadata.items()
                if (name, value) not in inherited.items()
            }
            store.write(Update(keeper.key, pack(own), keep_others=False))


def _restore_entries(store: Store, add: Callable[..., str], removal: Removal) -> None:
    """Add a returned file under its old keys, except where one has been given to another image since."""
    for key, (path, packed) in removal.entries.items():
        with store.reading() as snapshot:
            stored = snapshot.lookup(key)
        source = read(path)
        if source.digest.hex() == removal.digest and (stored is None or stored.digest == source.digest):
            add(source, key, unpack(bytes.fromhex(packed)) | (stored.metadata if stored else {}))
