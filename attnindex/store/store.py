"""One user's access to an index file: reads, writes, transactions, and work on the whole file."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

from attnindex.errors import StoreError
from attnindex.store import files
from attnindex.store.changes import Change, Remember
from attnindex.store.copying import write_copy, write_empty
from attnindex.store.lmdb.engine import require_engine
from attnindex.store.lmdb.erasing import is_due
from attnindex.store.lmdb.failures import gone, translated
from attnindex.store.lmdb.locking import Identity, OpenFile, identity, lock_path
from attnindex.store.reader import Reader, View
from attnindex.store.records import Header
from attnindex.store.snapshot import Snapshot
from attnindex.store.tables import FORMAT_VERSION
from attnindex.store.transaction import Transaction

_ERASE_POLL_SECONDS = 0.1
_ERASE_PATIENCE_SECONDS = 1.0  # How long `close` waits for reads that keep a removed image in the file.


class _Thread(threading.local):
    """What the current thread is doing, through any `Store`."""

    def __init__(self) -> None:
        self.snapshots: dict[str, Snapshot] = {}  # Of the last commit, while a read of it lasts.
        self.reading: set[str] = set()
        self.locks: set[Identity] = set()
        self.transactions: dict[Store, Transaction] = {}

    def has_locked(self, path: str) -> bool:
        return bool(self.locks) and identity(path) in self.locks


_thread = _Thread()


def _after_fork_in_child() -> None:
    global _thread
    _thread = _Thread()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)


class Store:
    """An open index file. A missing one is created, if there is a `new_header` to call."""

    def __init__(
        self, path: str | os.PathLike[str], *, readonly: bool, new_header: Callable[[], Header] | None = None
    ) -> None:
        self.path = files.resolved(path)
        self.readonly = readonly
        self._reader = Reader(self.path)
        self._closed = False
        self._late_eraser: threading.Thread | None = None
        self._can_erase = not readonly
        with translated(self.path, OSError):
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
        if self._late_eraser and self._late_eraser.is_alive() and not self._erase_what_is_due():
            self._late_eraser.join(_ERASE_PATIENCE_SECONDS)
        self._closed = True
        self._reader.forget()

    def check_open(self) -> None:
        if self._closed:
            raise StoreError(f"{self.path}: the index is closed")

    # Reading

    @property
    def _transaction(self) -> Transaction | None:
        """This thread's open transaction."""
        self.check_open()
        return _thread.transactions.get(self)

    @contextmanager
    def reading(self) -> Iterator[Snapshot]:
        """Yield the last commit, or this thread's open transaction."""
        transaction, reading, snapshots = self._transaction, _thread.reading, _thread.snapshots
        outermost = self.path not in reading
        # Here and below, state is reset first thing in a `finally`, where Ctrl-C cannot skip it.
        try:
            reading.add(self.path)
            if transaction:
                with translated(self.path):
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
                        snapshot.tables.close()
        finally:
            if outermost:
                reading.discard(self.path)

    @contextmanager
    def last_commit(self, *, afresh: bool = False) -> Iterator[View]:
        """Yield the last commit, pinned. With `afresh`, nothing that was learnt of the file is relied on."""
        if afresh:
            self._reader.forget()
        with translated(self.path, OSError):
            file, view = self._reader.pinned(pin=not _thread.has_locked(self.path))
        with file:
            yield view
            due = self._can_erase and not file.closed and is_due(file, view.commit.pages.size)
        if due:  # This read may have been the last to need a removed image.
            self._erase_what_is_due()

    # Writing

    def check_writable(self) -> None:
        """Raise now what a write would raise, before work is spent on it."""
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
    def _locked(self, lock: Callable[[str], OpenFile]) -> Iterator[OpenFile]:
        """Keep all other writers out."""
        with translated(self.path, OSError):
            try:
                file = lock(self.path)
            except FileNotFoundError:
                raise gone(self.path) from None
        with file:
            locks, locked = _thread.locks, file.identity
            try:
                locks.add(locked)
                yield file
            finally:
                locks.discard(locked)

    @contextmanager
    def _new_transaction(self) -> Iterator[Transaction]:
        with self._locked(files.write_lock) as file:
            transaction = Transaction(file, self._reader)
            try:
                yield transaction
            finally:
                _thread.transactions.pop(self, None)
                transaction.close()
                if transaction.traces.private:
                    files.clear_abandoned(self.path)
                if transaction.left_traces and not (self._late_eraser and self._late_eraser.is_alive()):
                    self._late_eraser = threading.Thread(
                        target=_erase_late, args=[weakref.ref(self)], daemon=True
                    )
                    self._late_eraser.start()

    def write(self, change: Change) -> list[str]:
        """Make a change, durably unless a transaction is open; return the keys that it took effect on."""
        self.check_writable()
        if transaction := self._transaction:
            return transaction.apply(change)
        with self._new_transaction() as transaction:
            return transaction.apply_and_commit(change)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.check_writable()
        outer = self._transaction
        with nullcontext(outer) if outer else self._new_transaction() as transaction:
            depth = transaction.depth if outer else 0
            try:
                _thread.transactions[self] = transaction
                if outer:
                    transaction.begin_level()
                else:
                    transaction.snapshot()  # Begins now, so that a file that cannot be written fails here.
                yield
                if self._closed:
                    raise StoreError(
                        f"{self.path}: the index was closed inside a transaction, which is undone"
                    )
                transaction.commit(depth)
            except BaseException:
                transaction.roll_back(depth)
                raise

    def _erase_what_is_due(self) -> bool:
        """Erase the traces that readers needed until now. Return False if that must be tried again."""
        try:
            with files.write_lock(self.path, wait=False) as file:
                transaction = Transaction(file, self._reader)
                self._can_erase = transaction.close()
                return not transaction.left_traces
        except BlockingIOError:
            return False
        except (OSError, StoreError):  # A write will say what is wrong.
            self._can_erase = False
            return True

    # The whole file

    def _check_idle(self, action: str) -> None:
        if self._transaction:
            raise StoreError(f"{self.path}: {action} is not possible inside a transaction")

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool) -> None:
        with (
            self.output(path, "a backup", overwrite=overwrite) as draft,
            translated(os.fsdecode(path), OSError),
        ):
            self.copy(draft)

    @contextmanager
    def output(self, path: str | os.PathLike[str], what: str, *, overwrite: bool) -> Iterator[str]:
        """Yield a draft, for `what` is made of this index. It appears at `path` if the block ends well."""
        self._check_idle(what)
        target, own = files.resolved(path), [self.path, lock_path(self.path)]
        with translated(target, OSError):
            if target in own or (identity(target) and identity(target) in map(identity, own)):
                raise StoreError(f"{target}: {what} cannot be written over the index itself")
        with _new_file(target, overwrite=overwrite) as draft:
            yield draft

    def copy(self, draft: str) -> None:
        with self.last_commit() as view:
            write_copy(draft, view.commit)

    def compact(self) -> None:
        self._check_idle("compaction")
        with self.last_commit() as view:
            outdated = view.format < FORMAT_VERSION
        del view  # It keeps the file mapped.
        if outdated:  # It may hold the terms of removed images, which any write drops.
            self.write(Remember())
        with self._replacing("compaction") as draft, translated(self.path, OSError):
            self.copy(draft)

    @contextmanager
    def _replacing(self, action: str) -> Iterator[str]:
        """Yield a draft of the file's successor, and keep writers out until it is in place."""
        self.check_writable()
        self._check_idle(action)
        with _draft(self.path) as draft, self._locked(OpenFile.locked) as file:
            yield draft
            with translated(self.path, OSError):
                if not file.is_at_path():
                    raise gone(self.path)
                files.replace(draft, file)

    @contextmanager
    def successor(self, header: Header) -> Iterator["Store"]:
        """Yield a new, empty index that takes this one's place if the block ends well."""
        with self._replacing("a rebuild") as draft, _empty_store(draft, header, self.path) as store:
            yield store


@contextmanager
def new_store(path: str | os.PathLike[str], header: Header) -> Iterator[Store]:
    """Yield a new, empty index that appears at `path`, which must be free, if the block ends well."""
    target = files.resolved(path)
    with _new_file(target, overwrite=False) as draft, _empty_store(draft, header, target) as store:
        yield store


@contextmanager
def scratch(beside: str) -> Iterator[str]:
    """Yield a hidden path in the folder of a file, and clear it afterwards."""
    with _draft(f"{beside}.{os.urandom(8).hex()}") as path:
        yield path


@contextmanager
def scratch_store(beside: str, header: Header) -> Iterator[Store]:
    with scratch(beside) as path, _empty_store(path, header, beside) as store:
        yield store


@contextmanager
def _new_file(target: str, *, overwrite: bool) -> Iterator[str]:
    require_engine(target)
    taken = os.path.lexists(target)
    if taken and not overwrite:
        raise StoreError(f"{target}: the file exists, and overwriting it was not asked for")
    if _thread.has_locked(target):
        raise StoreError(f"{target}: an index cannot be replaced from inside a transaction on it")
    with _draft(target) as draft:
        yield draft
        with translated(target, OSError):
            if not taken:
                files.publish(draft, target)
                return
            # It may be an index that is in use. If it cannot be written, it has no writers to wait for.
            with OpenFile.locked(target) if os.access(target, os.W_OK) else OpenFile(target) as old:
                files.replace(draft, old)


@contextmanager
def _draft(target: str) -> Iterator[str]:
    """As `files.draft`, with errors that name `target`. Those of the block pass as they are."""
    with ExitStack() as stack:
        with translated(target, OSError):
            draft = stack.enter_context(files.draft(target))
        yield draft


def _empty_store(draft: str, header: Header, target: str) -> closing[Store]:
    with translated(target, OSError):
        write_empty(draft, header)
    return closing(Store(draft, readonly=False))


def _erase_late(reference: "weakref.ref[Store]") -> None:
    """Wait for the readers that keep a removed image in the file, for as long as the store is open."""
    while True:
        time.sleep(_ERASE_POLL_SECONDS)
        store = reference()
        if store is None or store._closed or store._erase_what_is_due():
            return
        del store
