"""One handle on an index file: reads, writes, transactions, and operations on the whole file."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from attnindex.errors import StoreError
from attnindex.store import files
from attnindex.store.changes import Change, RememberFolders
from attnindex.store.copying import fit_length, write_copy, write_empty
from attnindex.store.lmdb.engine import require_engine
from attnindex.store.lmdb.erasing import is_erase_due
from attnindex.store.lmdb.failures import deleted_error, translate_errors
from attnindex.store.lmdb.locking import Identity, OpenFile, identity, lock_path
from attnindex.store.reader import CommitView, Reader, forget_all
from attnindex.store.records import Header
from attnindex.store.snapshot import Snapshot
from attnindex.store.transaction import Transaction

_ERASE_POLL_SECONDS = 0.1  # How often to check whether the readers of a removed image have finished.
_MAX_ERASE_WAIT_SECONDS = 1.0  # `close` waits this long for reads that keep a removed image in the file.


class _ThreadState(threading.local):
    """The reads, write locks and transactions of the current thread, across all `Store` objects."""

    def __init__(self) -> None:
        self.snapshots: dict[str, Snapshot] = {}  # The snapshot of each path that the thread is reading.
        self.reading: set[str] = set()
        self.locks: set[Identity] = set()
        self.transactions: dict[Store, Transaction] = {}
        self.tasks: dict[Store, object] = {}  # The asyncio task, or None, that began each transaction.

    def has_locked(self, path: str) -> bool:
        return bool(self.locks) and identity(path) in self.locks


def _current_task() -> object:
    """Return the running asyncio task, if any. A program that has not imported asyncio has none."""
    with suppress(KeyError, AttributeError, RuntimeError):
        return sys.modules["asyncio"].current_task()
    return None


_thread = _ThreadState()
if hasattr(os, "register_at_fork"):
    # A forked child inherits none of its parent's reads, locks or transactions.
    os.register_at_fork(after_in_child=lambda: _ThreadState.__init__(_thread))


class Store:
    """An open index file. If it is missing and `new_header` is given, it is created with that header."""

    def __init__(
        self, path: str | os.PathLike[str], *, readonly: bool, new_header: Callable[[], Header] | None = None
    ) -> None:
        self.path = files.canonical_path(path)
        self.readonly = readonly
        self._reader = Reader(self.path)
        self._closed = False
        self._erase_thread: threading.Thread | None = None
        self._can_erase = not readonly
        self._has_written = False
        with translate_errors(self.path, OSError):
            if identity(self.path) is None:
                if new_header is None:
                    raise StoreError(f"{self.path}: there is no such index")
                self._create(new_header)
            if not Path(self.path).is_file():
                raise StoreError(f"{self.path}: not an attnindex file: it is a folder or a device")

    def _create(self, new_header: Callable[[], Header]) -> None:
        if not Path(self.path).parent.is_dir():
            raise StoreError(f"{self.path}: the index cannot be created, as its folder is missing")
        require_engine(self.path)
        header = new_header()
        with files.draft(self.path) as draft, suppress(FileExistsError):
            write_empty(draft, header)
            files.publish(draft, self.path)

    def close(self) -> None:
        if self._erase_thread and self._erase_thread.is_alive() and not self._erase_due_pages():
            self._erase_thread.join(_MAX_ERASE_WAIT_SECONDS)
        self._closed = True
        self._reader.forget()
        if sys.platform == "win32" and self._has_written:
            self._trim()

    def _trim(self) -> None:
        """Cut off the room that LMDB's map left in the file. Windows allows that only if nobody maps it."""
        forget_all(self.path)
        with suppress(OSError, StoreError), files.write_lock(self.path, wait=False) as file:
            fit_length(file)

    def check_open(self) -> None:
        if self._closed:
            raise StoreError(f"{self.path}: the index is closed")

    # Reading

    @property
    def _transaction(self) -> Transaction | None:
        """This thread's open transaction, unless another asyncio task began it."""
        self.check_open()
        return None if self._is_in_another_task() else _thread.transactions.get(self)

    def _is_in_another_task(self) -> bool:
        task = _thread.tasks.get(self)
        return task is not None and task is not _current_task()

    @contextmanager
    def reading(self) -> Iterator[Snapshot]:
        """Yield a snapshot of the last commit, or of this thread's transaction. Nested reads share one."""
        transaction, reading, snapshots = self._transaction, _thread.reading, _thread.snapshots
        outermost = self.path not in reading
        # Here and below, state is reset as the first step of a `finally`, so Ctrl-C cannot skip it.
        try:
            reading.add(self.path)
            if transaction:
                with translate_errors(self.path):
                    yield transaction.snapshot()
            elif self.path in snapshots:
                yield snapshots[self.path]
            else:
                with self.last_commit() as view:
                    snapshot = view.snapshot()
                    try:
                        snapshots[self.path] = snapshot
                        yield snapshot
                    finally:
                        snapshots.pop(self.path, None)
                        snapshot.close()
        finally:
            if outermost:
                reading.discard(self.path)

    @contextmanager
    def last_commit(self, *, uncached: bool = False) -> Iterator[CommitView]:
        """Yield the last commit, pinned. With `uncached`, the file is mapped and validated again."""
        if uncached:
            self._reader.forget()
        with translate_errors(self.path, OSError):
            file, view = self._reader.pinned()
        with file:
            yield view
            due = self._can_erase and not file.closed and is_erase_due(file, view.commit.pages.size)
        if due:  # This read may have been the last to need a removed image.
            self._erase_due_pages()

    # Writing

    def check_writable(self) -> None:
        """Raise the error that a write would raise, before any work is spent on the write."""
        if self._is_in_another_task():  # Waiting for it would block the event loop for good.
            raise StoreError(
                f"{self.path}: another asyncio task is in a transaction; do not await inside one, "
                "or guard the index with an asyncio.Lock"
            )
        if self._transaction is None and _thread.has_locked(self.path):
            raise StoreError(
                f"{self.path}: this thread is in a rebuild, or in a transaction of another Index"
            )
        if self.readonly:
            raise StoreError(f"{self.path}: the index was opened read-only")
        if self.path in _thread.reading:
            raise StoreError(f"{self.path}: an index cannot be changed from inside a query")
        require_engine(self.path)

    @contextmanager
    def _new_transaction(self) -> Iterator[Transaction]:
        with _locked(self.path, files.write_lock) as file:
            transaction = Transaction(file, self._reader)
            self._has_written = True
            try:
                _thread.tasks[self] = _current_task()
                yield transaction
            finally:
                _thread.tasks.pop(self, None)
                _thread.transactions.pop(self, None)
                transaction.close()
                if transaction.residue.sensitive:
                    files.clear_abandoned(self.path)
                if transaction.erase_pending and not (self._erase_thread and self._erase_thread.is_alive()):
                    self._erase_thread = threading.Thread(
                        target=_erase_in_background, args=[weakref.ref(self)], daemon=True
                    )
                    self._erase_thread.start()

    def write(self, change: Change) -> list[str]:
        """Apply a change, and return the keys that it affected. Outside a transaction, it is committed."""
        self.check_writable()
        with nullcontext() if self._transaction else self.transaction():
            return _thread.transactions[self].apply(change)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the block's changes atomic. A nested block is a savepoint."""
        self.check_writable()
        outer = self._transaction
        with nullcontext(outer) if outer else self._new_transaction() as transaction:
            depth = transaction.depth if outer else 0
            try:
                _thread.transactions[self] = transaction
                if outer:
                    transaction.begin_savepoint()
                else:
                    transaction.snapshot()  # Open LMDB now, so that a file that cannot be written fails here.
                yield
                if self._closed:
                    raise StoreError(
                        f"{self.path}: the index was closed inside a transaction, which is undone"
                    )
                transaction.commit(depth)
            except BaseException:
                transaction.roll_back(depth)
                raise

    def _erase_due_pages(self) -> bool:
        """Erase the pages that readers had pinned. Return False if that must be tried again later."""
        try:
            with files.write_lock(self.path, wait=False) as file:
                transaction = Transaction(file, self._reader)
                self._can_erase = transaction.close()
                return not transaction.erase_pending
        except BlockingIOError:
            return False
        except (OSError, StoreError):  # The next write will report the error.
            self._can_erase = False
            return True

    # The whole file

    def _check_no_transaction(self, action: str) -> None:
        if self._transaction:
            raise StoreError(f"{self.path}: {action} is not possible inside a transaction")

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool) -> None:
        with self.output(path, "a backup", overwrite=overwrite) as draft:
            self.copy(draft, os.fsdecode(path))

    def output(
        self, path: str | os.PathLike[str], what: str, *, overwrite: bool
    ) -> AbstractContextManager[str]:
        """As `new_file`, for a file that is made from this index. `what` names that file in errors."""
        self._check_no_transaction(what)
        target, own = files.canonical_path(path), [self.path, lock_path(self.path)]
        with translate_errors(target, OSError):
            if target in own or (identity(target) and identity(target) in map(identity, own)):
                raise StoreError(f"{target}: {what} cannot be written over the index itself")
        # An index at the target may be in use. If it is read-only, it has no writers to wait for.
        lock = OpenFile.locked if os.access(target, os.W_OK) else OpenFile
        return new_file(target, lock if overwrite and os.path.lexists(target) else None)

    def copy(self, draft: str, target: str) -> None:
        """Write a compact copy of the last commit at `draft`. Errors name the `target`."""
        with self.last_commit() as view, translate_errors(target, OSError):
            write_copy(draft, view.commit)

    def compact(self) -> None:
        self._check_no_transaction("compaction")
        # This empty write upgrades an older format, whose old postings the copy then leaves behind.
        self.write(RememberFolders())
        with new_file(self.path, OpenFile.locked) as draft:
            self.copy(draft, self.path)

    @contextmanager
    def successor(self, header: Header) -> Iterator["Store"]:
        """Yield a new, empty index that replaces this one if the block succeeds."""
        self.check_writable()
        self._check_no_transaction("a rebuild")
        with new_file(self.path, OpenFile.locked) as draft, empty_store(draft, header, self.path) as store:
            yield store


@contextmanager
def _locked(path: str, lock: Callable[[str], OpenFile]) -> Iterator[OpenFile]:
    """Hold a file's write lock, and record that this thread holds it."""
    with translate_errors(path, OSError):
        try:
            file = lock(path)
        except FileNotFoundError:
            raise deleted_error(path) from None
    with file:
        locks, locked = _thread.locks, file.identity
        try:
            locks.add(locked)
            yield file
        finally:
            locks.discard(locked)


@contextmanager
def new_file(target: str, lock: Callable[[str], OpenFile] | None = None) -> Iterator[str]:
    """Yield a draft that is renamed to `target` if the block succeeds. To replace a file, give its `lock`."""
    require_engine(target)
    if not lock and os.path.lexists(target):
        raise StoreError(f"{target}: the file exists, and overwriting it was not asked for")
    if _thread.has_locked(target):
        raise StoreError(f"{target}: an index cannot be replaced from inside a transaction on it")
    with files.draft(target) as draft, _locked(target, lock) if lock else nullcontext() as old:
        yield draft
        with translate_errors(target, OSError):
            if old is None:
                files.publish(draft, target)
            elif old.is_at_path():
                files.replace(draft, old)
            else:
                raise deleted_error(target)


def empty_store(draft: str, header: Header, target: str) -> closing[Store]:
    """Create an index at `draft`, and open it. Errors name the `target` that the draft will become."""
    with translate_errors(target, OSError):
        write_empty(draft, header)
    return closing(Store(draft, readonly=False))


def _erase_in_background(reference: "weakref.ref[Store]") -> None:
    """Retry erasing until the readers that pin a removed image are done, or the store is closed."""
    while True:
        time.sleep(_ERASE_POLL_SECONDS)
        store = reference()
        if store is None or store._closed or store._erase_due_pages():
            return
        del store
