"""One open LMDB environment, and the translation of its errors."""

import ctypes
import errno
import itertools
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import lmdb
from lmdb import _envid

from attnindex.errors import DamagedIndexError, StoreError
from attnindex.store.locking import FileLock, identity
from attnindex.store.pages import read_pages
from attnindex.store.snapshot import Memory
from attnindex.store.tables import FORMAT, FORMAT_NAME, FORMAT_VERSION, META, TABLES, Tables, open_tables

_HEADROOM = 2**21  # With a quarter of the file's size, the room that a map has to grow into.
_MAX_READERS = 254  # At one moment, over all processes; more wait their turn.
_MAX_REMEMBERED = 10_000  # Inspections: there is one for each metadata value ever filtered on.
_DAMAGE = (
    lmdb.CorruptedError,
    lmdb.PageNotFoundError,
    lmdb.InvalidError,
    lmdb.IncompatibleError,
    lmdb.NotFoundError,
    lmdb.BadTxnError,
    lmdb.BadDbiError,
    lmdb.BadValsizeError,
    lmdb.CursorFullError,
    lmdb.PageFullError,
)

serials = itertools.count()
_left_to_parent: set[tuple[int, int]] = set()  # Files that were in use when this process was forked.


def lock_path(path: str) -> str:
    return path + "-lock"


def copy_access(source: str, target: str) -> None:
    """Give `target` the permissions and the owner of `source`, as far as this user and file system allow."""
    with suppress(PermissionError):
        shutil.copymode(source, target)
        if sys.platform != "win32":
            status = Path(source).stat()
            os.chown(target, -1, status.st_gid)
            os.chown(target, status.st_uid, -1)


def create_lock_file(path: str) -> None:
    """Give an index an empty lock file with its own permissions, unless it has one or cannot have one."""
    with suppress(OSError):
        if identity(lock_path(path)) is None and os.access(path, os.W_OK):
            Path(lock_path(path)).touch(0o600, exist_ok=False)
            copy_access(path, lock_path(path))


@contextmanager
def translated(path: str, *others: type[OSError]) -> Iterator[None]:
    """Raise LMDB's errors, and those of the classes `others`, as errors that name the file."""
    try:
        yield
    except _DAMAGE as error:
        raise DamagedIndexError(f"{path}: the index is damaged: {error}") from error
    except Exception as error:
        if not isinstance(error, (lmdb.Error, *others)):
            raise
        code = getattr(error, "errno", None) or getattr(error, "code", 0)
        cause = os.strerror(code) if code > 0 else str(error)
        if code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO):  # LMDB calls a short write EIO.
            cause = f"the write failed, and nothing was changed; is the disk full? ({cause})"
        raise StoreError(f"{path}: {cause}") from error


@contextmanager
def _reopening_allowed() -> Iterator[None]:
    """Let a forked child open files that it inherited open, and cannot close.

    That is safe, as a child inherits none of LMDB's locks, but py-lmdb 3 refuses it and has no public way
    round. So for the length of one call, the child gives those files other names in py-lmdb's private list.
    """
    names = _envid.env_keys
    _envid.env_keys = lambda path, subdir: tuple(
        (*name, os.getpid()) if name[1:] in _left_to_parent else name for name in names(path, subdir)
    )
    try:
        yield
    finally:
        _envid.env_keys = names


def open_environment(
    path: str, *, write: bool, lock: bool, map_size: int, mode: int = 0o666
) -> lmdb.Environment:
    with _reopening_allowed() if _left_to_parent else nullcontext():
        return lmdb.open(
            path,
            map_size=map_size + -map_size % 2**16,
            subdir=False,
            readonly=not write,
            lock=lock,
            mode=mode,
            max_dbs=len(TABLES),
            max_readers=_MAX_READERS,
            max_spare_txns=0,
            lib_version=0,
        )


class Connection:
    """An index file, mapped.

    `locked` says that the caller holds the file's lock, as it must to `write`. A reader registers in
    LMDB's lock file if it can; one that cannot is not `registered`, and keeps writers out as it reads.
    """

    def __init__(self, path: str, *, write: bool, locked: bool, map_size: int) -> None:
        self.path = path
        self.writable = write
        self.serial = next(serials)
        self.memory = Memory()
        self._inspected: set[object] = set()
        self.status = Path(path).stat()
        self.identity = self.status.st_dev, self.status.st_ino
        self._locked = locked
        size = self._sound_size()
        self.map_size = max(map_size, size + size // 4 + _HEADROOM)
        self.registered = write or os.access(lock_path(path), os.R_OK | os.W_OK)
        self._open()
        try:
            if self.registered and not self.lock_file_agrees():
                with self._without_writers(shared=False):
                    self._mend_lock_file()
            with nullcontext() if self.registered else self._without_writers(shared=True):
                self.format = self._read_format()
                self.databases = open_tables(self.environment, self.format)
        except BaseException:
            self.environment.close()
            raise

    def _without_writers(self, *, shared: bool) -> AbstractContextManager[object]:
        return nullcontext() if self._locked else FileLock(self.path, shared=shared, wait=False)

    def _mend_lock_file(self) -> None:
        """Reopen with a lock file that agrees with the index, or else with none."""
        self.environment.close()
        self.registered = os.access(self.path, os.W_OK) and os.access(Path(self.path).parent, os.W_OK)
        if self.registered:
            # If a writer was killed as it committed, LMDB catches up when the next one begins.
            self._open(write=True)
            agrees = self.lock_file_agrees()
            self.environment.close()
            if not agrees:  # It belongs to an earlier file at this path, which some process still has open.
                Path(lock_path(self.path)).unlink()
        elif self.writable:
            raise StoreError(f"{lock_path(self.path)}: this lock file is out of date, and cannot be replaced")
        self._open()

    def _sound_size(self) -> int:
        with read_pages(self.path) as pages:
            if pages.size >= pages.claimed:
                return pages.claimed
        # LMDB does not write pages that a transaction took and freed again. Writers pad the file after such
        # a commit, but one may have been killed first.
        with (
            self._without_writers(shared=True),
            read_pages(self.path) as pages,
        ):
            pages.refuse_if_cut()
            return pages.claimed

    def inspect(self, tables: tuple[bytes, ...], *, limit: int | None = None, prefix: bytes = b"") -> None:
        """Look over pages before LMDB steps through them, once. The caller has a transaction open."""
        if (tables, limit, prefix) not in self._inspected:
            with translated(self.path, OSError), read_pages(self.path) as pages:
                for table in tables if pages.identity == self.identity else ():
                    pages.inspect(table, limit=limit, prefix=prefix)
            if len(self._inspected) > _MAX_REMEMBERED:
                self._inspected.clear()
            self._inspected.add((tables, limit, prefix))

    def _open(self, *, write: bool = False) -> None:
        if self.registered:
            create_lock_file(self.path)
        self._lock_identity = identity(lock_path(self.path))
        self.environment = open_environment(
            self.path, write=write or self.writable, lock=self.registered, map_size=self.map_size
        )

    def lock_file_agrees(self) -> bool:
        """Tell whether the lock file, from which LMDB learns of the last commit, names the right one."""
        write = not self.environment.flags()["readonly"]
        with self.environment.begin(write=write) as transaction:
            return transaction.id() - write == self.environment.info()["last_txnid"]

    def _read_format(self) -> int:
        try:
            meta = self.environment.open_db(META, create=False)
        except (lmdb.NotFoundError, lmdb.IncompatibleError):
            raise StoreError(f"{self.path}: not an attnindex file, or a damaged one") from None
        with self.environment.begin() as transaction:
            stamp = transaction.get(FORMAT, b"", meta)
        version = stamp.removeprefix(FORMAT_NAME)
        if version == stamp or not version.isdigit():
            raise StoreError(f"{self.path}: not an attnindex file, or a damaged one")
        if not 1 <= int(version) <= FORMAT_VERSION:
            raise StoreError(
                f"{self.path}: the index has format {int(version)}, and this version of attnindex "
                f"reads format {FORMAT_VERSION}; upgrade attnindex"
            )
        return int(version)

    @property
    def files(self) -> set[tuple[int, int]]:
        return {self.identity, self._lock_identity or self.identity}

    def is_at_path(self) -> bool:
        return identity(self.path) == self.identity

    def is_current(self) -> bool:
        """Tell whether the path still leads to the mapped file, uncut, and to the same lock file."""
        try:
            status = os.stat(self.path)  # noqa: PTH116
        except OSError:
            return False
        return (
            (status.st_dev, status.st_ino) == self.identity
            and status.st_size >= self.status.st_size
            and identity(lock_path(self.path)) == self._lock_identity
        )

    def begin(self, *, write: bool = False, parent: Tables | None = None) -> Tables:
        outer = parent.transaction if parent else None
        transaction = self.environment.begin(parent=outer, write=write, buffers=True)
        databases = parent.databases if parent else self.databases
        if write and not parent and self.format < FORMAT_VERSION:
            databases = {table: self.environment.open_db(table, transaction) for table in TABLES}
            transaction.put(FORMAT, FORMAT_NAME + b"%d" % FORMAT_VERSION, db=databases[META])
        return Tables(self.path, transaction, databases, self.inspect)

    def after_commit(self) -> None:
        """Pad the file to the length that its header claims, so that a shorter one is known to be cut."""
        claimed = (self.environment.info()["last_pgno"] + 1) * self.environment.stat()["psize"]
        self.status = os.stat(self.path)  # noqa: PTH116
        if self.status.st_size < claimed:
            os.truncate(self.path, claimed)

    def leave_to_parent(self) -> None:
        """In a forked child, give up a connection that was in use at the fork, without ever closing it.

        Closing would end the parent's transactions, or wait for threads that the child does not have.
        """
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.environment))  # Not even at exit.
        _left_to_parent.update(self.files)

    def close(self) -> None:
        self.memory.blocks = None
        self.environment.close()
