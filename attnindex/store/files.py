"""Creating and replacing whole index files atomically.

A new file is written under a hidden name, as a "draft", and then renamed, so it appears complete or not at
all. Its writer holds a lock on a second file, the "claim", which shows that the draft is not abandoned.
"""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from attnindex.errors import StoreError
from attnindex.store.lmdb.failures import translate_errors
from attnindex.store.lmdb.locking import LOCK_SUFFIX, OpenFile, copy_access, flush, lock_path
from attnindex.store.lmdb.pages import HEADER_PAGES, MAGIC, PAGE_SIZES, U64, find_headers
from attnindex.store.read_gate import reads_paused
from attnindex.store.reader import forget_all

_DRAFT_PREFIX = ".attnindex-"  # A draft's name is this, a hash of the target's name, and the suffix.
_DRAFT_SUFFIX = ".tmp"
_CLAIM_SUFFIX = "-claim"  # A claim's name is that of its draft, followed by this.
_SAMPLED_PAGES = 4096  # This many pages are examined to recognise a file that has lost both header pages.
_WINDOWS_REPLACE_SECONDS = 5.0  # Windows replaces no open file, so other processes get this long to close it.


def canonical_path(path: str | os.PathLike[str]) -> str:
    """Return a file's canonical path, so that all processes agree on the name of its lock file."""
    return os.path.realpath(os.path.expanduser(os.fsdecode(path)))  # noqa: PTH111


def is_index_file(path: str | os.PathLike[str]) -> bool:
    """Return whether writing to `path` would overwrite an index, even a damaged one, or its lock file.

    The test is on the content, so it holds under any name or link. Other programs' LMDB files count too.
    """
    name = canonical_path(path)
    if name.endswith(LOCK_SUFFIX) and is_index_file(name.removesuffix(LOCK_SUFFIX)):
        return True
    with suppress(OSError):
        if Path(name).is_file():
            with OpenFile(name) as file:
                return file.read(0, 4) == MAGIC.to_bytes(4, "little") or any(find_headers(file.read))
    return False


def may_be_index(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is missing or empty, or holds an index or the remains of one."""
    name = canonical_path(path)
    is_free = not (Path(name).is_file() and Path(name).stat().st_size)
    if is_free or is_index_file(name) or Path(lock_path(name)).exists():
        return True
    with translate_errors(name, OSError), OpenFile(name) as file:  # The bundled LMDB leaves no lock file.
        return any(count_numbered_pages(file, size) > 1 for size in PAGE_SIZES)


def count_numbered_pages(file: OpenFile, size: int) -> int:
    """Count how many of the first pages of this size start with their own number, as LMDB's pages do."""
    numbers = range(HEADER_PAGES, _SAMPLED_PAGES)
    return sum(file.read(number * size, U64.size) == U64.pack(number) for number in numbers)


def _draft_path(target: str) -> str:
    folder, name = os.path.split(os.path.normcase(target))
    return str(Path(folder, _DRAFT_PREFIX + xxh3_64_hexdigest(os.fsencode(name)) + _DRAFT_SUFFIX))


@contextmanager
def draft(target: str) -> Iterator[str]:
    """Claim and yield the hidden path at which to write the next `target`. Delete the draft afterwards."""
    clear_abandoned(target)
    with ExitStack() as stack:
        with translate_errors(target, OSError):  # Errors from the caller's block are not translated.
            stack.enter_context(_claimed(path := _draft_path(target), wait=True))
        # Anyone who may write the index can then clean up after a kill.
        copy_access(target, path + _CLAIM_SUFFIX)
        yield path


def scratch_file(beside: str) -> AbstractContextManager[str]:
    """As `draft`, for a temporary file that is never published."""
    return draft(f"{beside}.{os.urandom(8).hex()}")


def write_lock(path: str, *, wait: bool = True) -> OpenFile:
    """Take an index's write lock, after any replacement of the file that is in progress.

    Windows cannot rename over an open file. So `replace` releases the lock first, and only the draft's claim
    then keeps writers out.
    """
    draft_path = _draft_path(path)
    if not os.path.lexists(draft_path + _CLAIM_SUFFIX):
        file = OpenFile.locked(path, wait=wait)
        if not os.path.lexists(draft_path + _CLAIM_SUFFIX):  # A replacement may have begun meanwhile.
            return file
        file.close()
    try:
        with _claimed(draft_path, wait=wait):
            return OpenFile.locked(path, wait=wait)
    except PermissionError:  # The claim belongs to another user.
        if sys.platform == "win32":
            raise
        return OpenFile.locked(path, wait=wait)


def clear_abandoned(beside: str) -> None:
    """Delete the drafts that kills and power cuts left beside a file. They may hold removed images."""
    with suppress(OSError):
        folder = Path(beside).parent
        names = (name for name in os.listdir(folder) if name.startswith(_DRAFT_PREFIX))  # noqa: PTH208 (slow)
        for stem in {name.partition(_DRAFT_SUFFIX)[0] for name in names if _DRAFT_SUFFIX in name}:
            with suppress(OSError), _claimed(str(folder / (stem + _DRAFT_SUFFIX)), wait=False):
                pass


@contextmanager
def _claimed(path: str, *, wait: bool) -> Iterator[None]:
    """Hold the claim on a draft. The draft is deleted on entry, and all its files are deleted on exit."""
    with OpenFile.locked(path + _CLAIM_SUFFIX, "a", wait=wait) as claim:
        try:
            Path(path).unlink(missing_ok=True)
            yield
        finally:
            # In a forked child the claim is closed, and the parent's files must stay.
            for name in () if claim.closed else (path, lock_path(path), claim.path):
                if name == claim.path and sys.platform == "win32":  # Windows cannot delete an open file.
                    claim.close()
                with suppress(OSError):
                    Path(name).unlink()


def publish(finished: str, path: str) -> None:
    """Give a finished draft its final name, or raise FileExistsError."""
    _sync_file(finished)
    try:
        os.link(finished, path)
    except (OSError, AttributeError):  # Either the name is taken, or the system has no hard links.
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path) from None
        Path(finished).rename(path)
    sync_folder(path)


def replace(finished: str, old: OpenFile) -> None:
    """Rename a finished draft over a file whose write lock is held, keeping its owner and permissions.

    Reads that are in progress finish on the old file, and all later ones open the new one.
    """
    _sync_file(finished)
    copy_access(old.path, finished)
    if sys.platform == "win32":
        old.close()
        try:
            with reads_paused(old.path):
                _rename_over(finished, old.path, patience=_WINDOWS_REPLACE_SECONDS)
        except PermissionError as error:
            raise StoreError(
                f"{old.path}: it cannot be replaced, as another program has the index open or it is read-only"
            ) from error
    else:
        _rename_over(finished, old.path, patience=0)
    sync_folder(old.path)


def _rename_over(finished: str, path: str, *, patience: float) -> None:
    """Unmap the file at `path` and replace it. If that is denied, keep trying for `patience` seconds."""
    deadline = time.monotonic() + patience
    while True:
        forget_all(path)
        try:
            Path(finished).replace(path)
            return
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(0.01)


def _sync_file(path: str) -> None:
    with OpenFile(path, "r+") as file:
        file.sync()


def sync_folder(path: str) -> None:
    """Make a new name survive a power cut, on the systems that can open and sync a folder."""
    with suppress(OSError):
        folder = os.open(Path(path).parent, os.O_RDONLY)
        try:
            flush(folder)
        finally:
            os.close(folder)
