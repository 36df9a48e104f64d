"""The journal of a folder that files are set aside in, and moving a file so that a kill loses nothing."""

import errno
import filecmp
import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from attnindex.ingest.folders import JOURNAL_NAME
from attnindex.store.files import sync_folder
from attnindex.store.lmdb.locking import flush

# A file has this and a hash for a name while it is copied to another disk.
_PARTIAL_PREFIX = ".attnindex-partial-"


class Removal(NamedTuple):
    """One spare, as it is recorded before any of its files is moved. It is one line of JSON.

    Attributes
    ----------
    subfolder
        Where its files lie in the journal's folder, under their own names.
    files
        The absolute paths that they came from, the image first.
    digest
        The image's digest, in hex.
    entries
        The path and the metadata of each of its keys. The metadata is MessagePack, in hex.
    keeper, inherited
        Its keeper's key, and the metadata fields that pass to that, in the same form.
    """

    subfolder: str
    files: list[str]
    digest: str
    entries: dict[str, tuple[str, str]]
    keeper: str
    inherited: str


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / JOURNAL_NAME

    def read(self) -> list[Removal]:
        """Return the removals. One whose line a kill has cut short had not begun, and is left out."""
        removals = []
        for line in self.path.read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                removals.append(Removal(**json.loads(line)))
        return removals

    def append(self, removal: Removal) -> None:
        _write(self.path, "a", [removal])

    def keep_only(self, removals: list[Removal]) -> None:
        if removals:
            _write(partial := self.folder / (_PARTIAL_PREFIX + JOURNAL_NAME), "w", removals)
            partial.replace(self.path)
        else:
            self.path.unlink()


def _write(path: Path, mode: str, removals: Iterable[Removal]) -> None:
    with path.open(mode, encoding="ascii") as file:
        # The line break comes first, to end a line that a kill has cut short.
        file.writelines("\n" + json.dumps(removal._asdict()) for removal in removals)
        file.flush()
        flush(file.fileno())
    sync_folder(str(path))


def move(source: Path, target: Path) -> None:
    """Move a file, or raise FileExistsError. At every moment, at least one of the two paths has all of it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        _rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        try:
            partial = Path(shutil.copyfile(source, _partial(target), follow_symlinks=False))
            if not partial.is_symlink():
                with partial.open("r+b") as file:
                    flush(file.fileno())
            with suppress(OSError):  # FAT, for one, has no permissions.
                shutil.copystat(source, partial, follow_symlinks=False)
            _rename(partial, target)
        finally:
            _partial(target).unlink(missing_ok=True)
        _unlink_first(source, target)


def move_back(aside: Path, home: Path) -> bool:
    """Undo a `move`, wherever it or its undoing was killed. Return whether the file was aside."""
    for path in aside, home:
        if os.path.lexists(_partial(path)):
            _partial(path).unlink()
    if not os.path.lexists(aside):
        return False
    if home.is_file() and home.resolve() != aside.resolve() and filecmp.cmp(aside, home, shallow=False):
        aside.unlink()  # A kill has left the file under both names.
    else:
        move(aside, home)
    return True


def _rename(source: Path, target: Path) -> None:
    """Rename within a disk. Unlike POSIX's `rename`, a hard link never replaces a file."""
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, AttributeError, NotImplementedError):  # The name is taken, or there are no hard links.
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, "another file has its place", str(target)) from None
        source.rename(target)
        sync_folder(str(target))
    else:
        sync_folder(str(target))
        _unlink_first(source, target)


def _unlink_first(source: Path, target: Path) -> None:
    """Of a file's two names, remove the first; or else the second, and raise."""
    try:
        source.unlink()
    except OSError:
        if os.path.lexists(source):
            target.unlink()
            raise


def _partial(path: Path) -> Path:
    return path.with_name(_PARTIAL_PREFIX + xxh3_64_hexdigest(os.fsencode(path.name)))
