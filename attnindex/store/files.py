"""Index files as wholes. Each is written under another name, and appears complete or not at all."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from attnindex.store.lmdb.failures import translated
from attnindex.store.lmdb.locking import LOCK_SUFFIX, OpenFile, copy_access, flush, lock_path
from attnindex.store.lmdb.pages import HEADER_PAGES, MAGIC, NUMBER, PAGE_SIZES, find_headers
from attnindex.store.reader import forget_all

_DRAFT_PREFIX, _DRAFT_SUFFIX, _CLAIM_SUFFIX = ".attnindex-", ".tmp", "-claim"
_SAMPLED_PAGES = 4096  # To know a file by when both header pages are lost.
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
                return file.read(0, 4) == MAGIC.to_bytes(4, "little") or any(find_headers(file.read))
    return False


def may_be_index(path: str | os.PathLike[str]) -> bool:
    """Tell whether `path` is free, or holds an index, or what is left of one."""
    name = resolved(path)
    is_free = not (Path(name).is_file() and Path(name).stat().st_size)
    if is_free or is_index_file(name) or Path(lock_path(name)).exists():
        return True
    with translated(name, OSError), OpenFile(name) as file:  # The edge wheels leave no lock file.
        return any(numbered_pages(file, size) > 1 for size in PAGE_SIZES)


def numbered_pages(file: OpenFile, size: int) -> int:
    """Count the pages that start with their own number, as LMDB's do, among the first of this size."""
    numbers = range(HEADER_PAGES, _SAMPLED_PAGES)
    return sum(file.read(number * size, NUMBER.size) == NUMBER.pack(number) for number in numbers)


def _draft_of(target: str) -> str:
    folder, name = os.path.split(os.path.normcase(target))
    return str(Path(folder, _DRAFT_PREFIX + xxh3_64_hexdigest(os.fsencode(name)) + _DRAFT_SUFFIX))


@contextmanager
def draft(target: str) -> Iterator[str]:
    """Yield the hidden path at which the next version of `target` is written, and clear that afterwards.

    Its maker holds a lock on a second file, its claim, by which others tell it from an abandoned draft.
    """
    clear_abandoned(target)
    with ExitStack() as stack:
        with translated(target, OSError):  # The errors of the block pass as they are.
            stack.enter_context(_claimed(path := _draft_of(target), wait=True))
        copy_access(target, path + _CLAIM_SUFFIX)  # Whoever may write the index may clear up after a kill.
        yield path


def scratch(beside: str) -> AbstractContextManager[str]:
    """As `draft`, for a file that is only needed for a while."""
    return draft(f"{beside}.{os.urandom(8).hex()}")


def write_lock(path: str, *, wait: bool = True) -> OpenFile:
    """Take an index's write lock, but not while its successor is claimed.

    Windows renames over no open file, so `replace` lets go of the lock first, and the claim stands in for it.
    """
    file, successor = OpenFile.locked(path, wait=wait), _draft_of(path)
    if not os.path.lexists(successor + _CLAIM_SUFFIX):
        return file
    file.close()
    try:
        with _claimed(successor, wait=wait):
            return OpenFile.locked(path, wait=wait)
    except PermissionError:  # It is another user's.
        if sys.platform == "win32":
            raise
        return OpenFile.locked(path, wait=wait)


def clear_abandoned(beside: str) -> None:
    """Delete the drafts that kills and power cuts left in a file's folder. They may hold removed images."""
    with suppress(OSError):
        folder = Path(beside).parent
        names = (name for name in os.listdir(folder) if name.startswith(_DRAFT_PREFIX))  # noqa: PTH208 (slow)
        for stem in {name.partition(_DRAFT_SUFFIX)[0] for name in names if _DRAFT_SUFFIX in name}:
            with suppress(OSError), _claimed(str(folder / (stem + _DRAFT_SUFFIX)), wait=False):
                pass


@contextmanager
def _claimed(path: str, *, wait: bool) -> Iterator[None]:
    """Hold the claim on a draft, of which nothing is left at the start or at the end."""
    with OpenFile.locked(path + _CLAIM_SUFFIX, "a", wait=wait) as claim:
        try:
            Path(path).unlink(missing_ok=True)
            yield
        finally:
            for name in () if claim.closed else (path, lock_path(path), claim.path):  # Not in a forked child.
                if name == claim.path and sys.platform == "win32":  # It deletes no open file.
                    claim.close()
                with suppress(OSError):
                    Path(name).unlink()


def publish(finished: str, path: str) -> None:
    """Give a finished file its name, or raise FileExistsError."""
    _sync(finished)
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
    _sync(finished)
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


def _sync(path: str) -> None:
    with OpenFile(path, "r+") as file:
        file.sync()


def _sync_folder(path: str) -> None:
    """Make a new name survive a power cut, on the systems that can open and sync a folder."""
    with suppress(OSError):
        folder = os.open(Path(path).parent, os.O_RDONLY)
        try:
            flush(folder)
        finally:
            os.close(folder)
