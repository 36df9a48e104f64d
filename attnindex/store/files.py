"""Index files as wholes. Each is written under another name, and appears complete or not at all."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attnindex.store.lmdb.locking import LOCK_SUFFIX, OpenFile, copy_access, lock_path
from attnindex.store.lmdb.pages import PAGE_SIZES, HeaderPage
from attnindex.store.reader import forget_all

_DRAFT_PREFIX, _DRAFT_SUFFIX, _CLAIM_SUFFIX = ".attnindex-", ".tmp", "-claim"
_DESCRIPTORS = "/proc/self/fd"
_LOCK_MAGIC = (0xBEEFC0DE).to_bytes(4, "little")
_WINDOWS_PATIENCE = 5.0  # Seconds for reads to end, since Windows replaces only files that nobody has open.


def resolved(path: str | os.PathLike[str]) -> str:
    """Return the one name by which all processes know a file, and so its lock file."""
    return os.path.realpath(os.path.expanduser(os.fsdecode(path)))  # noqa: PTH111


def is_index_file(path: str | os.PathLike[str]) -> bool:
    """Tell whether writing to `path` would overwrite an index, even a damaged one, or an index's lock file.

    It goes by content, so it holds under every name and link. Other programs' LMDB files count too.
    """
    name = resolved(path)
    if name.endswith(LOCK_SUFFIX) and is_index_file(name.removesuffix(LOCK_SUFFIX)):
        return True
    with suppress(OSError):
        if Path(name).is_file():
            with OpenFile(name) as file:
                headers = (HeaderPage.read(file.read, offset) for offset in (0, *PAGE_SIZES))
                return file.read(0, len(_LOCK_MAGIC)) == _LOCK_MAGIC or any(headers)
    return False


def may_be_index(path: str | os.PathLike[str]) -> bool:
    """Tell whether `path` is free, or holds an index, or what is left of one."""
    file = Path(resolved(path))
    return (
        not (file.is_file() and file.stat().st_size)
        or is_index_file(file)
        or Path(lock_path(str(file))).exists()
    )


@contextmanager
def draft(beside: str, write: Callable[[str], None]) -> Iterator[str]:
    """Have `write` make a file in the folder of `beside`. Yield its hidden path, and clear that afterwards.

    Where the system allows, the file has no name until it is written, so a kill leaves nothing. While it has
    one, its maker holds a lock on a second file, its claim, by which others tell it from an abandoned draft.
    """
    folder = Path(beside).parent
    _clear_abandoned(folder)
    path = str(folder / f"{_DRAFT_PREFIX}{os.urandom(16).hex()}{_DRAFT_SUFFIX}")
    with _nameless(folder) as nameless:
        if nameless is not None:
            write(f"{_DESCRIPTORS}/{nameless}")
        with _claimed(path, wait=True):
            if nameless is None or not _named(nameless, path):
                write(path)
            yield path


def _named(descriptor: int, path: str) -> bool:
    try:  # Only when it is given a `dir_fd` does Python ask the system to follow the link.
        os.link(f"{_DESCRIPTORS}/{descriptor}", path, src_dir_fd=descriptor)
    except (OSError, AttributeError):  # Android allows no links.
        return False
    return True


@contextmanager
def _nameless(folder: Path) -> Iterator[int | None]:
    """Yield the descriptor of a new file that has no name yet, or None if there can be no such file."""
    descriptor = None
    if sys.platform == "linux" and Path(_DESCRIPTORS).is_dir():
        with suppress(OSError):
            descriptor = os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600)
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _clear_abandoned(folder: Path) -> None:
    with suppress(OSError):
        found = folder.glob(f"{_DRAFT_PREFIX}*{_DRAFT_SUFFIX}*")  # Drafts, their claims and their lock files.
        for name in {path.name.partition(_DRAFT_SUFFIX)[0] + _DRAFT_SUFFIX for path in found}:
            with suppress(OSError), _claimed(str(folder / name), wait=False):
                pass  # Giving up the claim deletes all three.


@contextmanager
def _claimed(path: str, *, wait: bool) -> Iterator[None]:
    claim = OpenFile.locked(path + _CLAIM_SUFFIX, "a", wait=wait)
    try:
        yield
    finally:
        with claim:
            for name in (path, lock_path(path), claim.path):
                if name == claim.path and sys.platform == "win32":  # It deletes no open file.
                    claim.close()
                with suppress(OSError):
                    Path(name).unlink()


def publish(finished: str, path: str) -> None:
    """Give a finished file its name, or raise FileExistsError."""
    try:
        os.link(finished, path)
    except (OSError, AttributeError):  # Either the name is taken, or the system has no links.
        if os.path.lexists(path):
            raise FileExistsError(path) from None
        Path(finished).rename(path)
    _sync_folder(path)


def replace(finished: str, old: OpenFile) -> None:
    """Put a finished file in the place of one whose write lock is held, with the same owner and permissions.

    Reads that are under way end on the old file, and all later ones find the new one.
    """
    copy_access(old.path, finished)
    deadline = time.monotonic()
    if sys.platform == "win32":
        deadline += _WINDOWS_PATIENCE
        old.close()
    while True:
        forget_all(old.path)
        try:
            Path(finished).replace(old.path)
            break
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.01)
    _sync_folder(old.path)


def _sync_folder(path: str) -> None:
    """Make a new name survive a power cut, on the systems that can open and sync a folder."""
    with suppress(OSError):
        folder = os.open(Path(path).parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
