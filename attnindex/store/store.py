"""One user's access to an index file: reads, writes, transactions, and work on the whole file."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path

import lmdb
from xxhash import xxh3_64_hexdigest

from attnindex.errors import DamagedIndexError, StoreError
from attnindex.store import files, pages
from attnindex.store.changes import Change
from attnindex.store.connection import lock_path, translated
from attnindex.store.handle import Handle, closed
from attnindex.store.locking import FileLock, identity
from attnindex.store.records import Header
from attnindex.store.snapshot import Snapshot
from attnindex.store.transaction import Transaction

_RETRY_SECONDS = 0.002  # About one commit.


def resolved(path: str | os.PathLike[str]) -> str:
    """Return the one name by which all processes know a file, and so its lock file."""
    return os.path.realpath(os.path.expanduser(os.fsdecode(path)))  # noqa: PTH111


class Store:
    """An open index file. A missing one is created, if there is a `new_header` to call."""

    def __init__(
        self, path: str | os.PathLike[str], *, readonly: bool, new_header: Callable[[], Header] | None = None
    ) -> None:
        self.path = resolved(path)
        self.readonly = readonly
        with translated(self.path, OSError):
            if identity(self.path) is None:
                if new_header is None:
                    raise StoreError(f"{self.path}: there is no such index")
                if not Path(self.path).parent.is_dir():
                    raise StoreError(f"{self.path}: the index cannot be created, as its folder is missing")
                with files.draft(self.path) as draft, suppress(FileExistsError):
                    files.write_empty(draft, new_header())
                    files.publish(draft, self.path)
            if not Path(self.path).is_file():
                raise StoreError(f"{self.path}: not an attnindex file: it is a folder or a device")
            self._handle = Handle.acquire(self.path)
        self._release = weakref.finalize(self, self._handle.release)
        self._release.atexit = False
        self._thread = threading.local()

    def close(self) -> None:
        self._release()

    def check_open(self) -> None:
        if not self._release.alive:
            raise closed(self.path)

    @property
    def _transaction(self) -> Transaction | None:
        """This thread's open transaction."""
        self.check_open()
        transaction = getattr(self._thread, "transaction", None)
        return None if transaction is None or transaction.inherited else transaction

    @contextmanager
    def reading(self) -> Iterator[Snapshot]:
        """Yield the last commit, or this thread's open transaction."""
        transaction, thread = self._transaction, self._handle.thread
        # Here and below, state is reset first thing in a `finally`, where Ctrl-C cannot skip it.
        with (
            translated(self.path),
            nullcontext(transaction.snapshot()) if transaction else self._last_commit() as snapshot,
        ):
            outermost = not thread.reading
            try:
                thread.reading = True
                yield snapshot
            finally:
                if outermost:
                    thread.reading = False

    @contextmanager
    def _last_commit(self) -> Iterator[Snapshot]:
        thread = self._handle.thread
        if thread.snapshot:
            yield thread.snapshot
            return
        while True:
            with ExitStack() as stack:
                if snapshot := self._try_to_read(stack):
                    try:
                        thread.snapshot = snapshot
                        yield snapshot
                        return
                    finally:
                        thread.snapshot = None
            time.sleep(_RETRY_SECONDS)

    def _try_to_read(self, stack: ExitStack) -> Snapshot | None:
        handle, connection = self._handle, None
        with translated(self.path, OSError):
            try:
                connection = stack.enter_context(handle.connected())
                if not (connection.registered or handle.thread.lock):
                    stack.enter_context(FileLock(self.path, shared=True, wait=False))
                tables = connection.begin()
                stack.callback(tables.transaction.abort)
                # Had the file been replaced just now, its lock file could have misled us.
                if tables.format != connection.format:
                    handle.retire(connection)
                elif handle.thread.lock or connection.is_at_path():
                    return Snapshot(tables, (connection.serial, tables.transaction.id()), connection.memory)
            except FileNotFoundError:
                raise self._gone() from None
            except lmdb.ReadersFullError:
                if connection:
                    connection.environment.reader_check()
            except (lmdb.MapResizedError, BlockingIOError):
                if connection:
                    handle.retire(connection)
        return None

    def _gone(self) -> StoreError:
        return StoreError(f"{self.path}: the index was deleted or moved while it was open")

    def check_writable(self) -> None:
        """Raise now what a write would raise, before work is spent on it."""
        thread = self._handle.thread
        if self._transaction is None and thread.lock:
            raise StoreError(
                f"{self.path}: this thread is in a rebuild, or in a transaction of another Index"
            )
        if self.readonly:
            raise StoreError(f"{self.path}: the index was opened read-only")
        if thread.reading:
            raise StoreError(f"{self.path}: an index cannot be changed from inside a query")

    @contextmanager
    def locked(self, *, shared: bool = False) -> Iterator[FileLock]:
        """Keep all other writers out."""
        thread = self._handle.thread
        if thread.lock:
            yield thread.lock
            return
        with translated(self.path, OSError):
            try:
                if not shared:
                    self._handle.create_lock_file()
                lock = FileLock(self.path, shared=shared)
            except FileNotFoundError:
                raise self._gone() from None
        with lock:
            try:
                thread.lock = lock
                yield lock
            finally:
                thread.lock = None

    @contextmanager
    def _new_transaction(self) -> Iterator[Transaction]:
        with self.locked():
            transaction = Transaction(self._handle)
            try:
                yield transaction
            finally:
                self._thread.transaction = None
                transaction.close()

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
                self._thread.transaction = transaction
                if outer:
                    transaction.begin_level()
                else:
                    transaction.snapshot()  # Begins now, so that a file that cannot be written fails here.
                yield
                if not self._release.alive:
                    raise StoreError(
                        f"{self.path}: the index was closed inside a transaction, which is undone"
                    )
                transaction.commit(depth)
            except BaseException:
                transaction.roll_back(depth)
                raise

    def _check_idle(self, action: str) -> None:
        if self._transaction:
            raise StoreError(f"{self.path}: {action} is not possible inside a transaction")

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool) -> None:
        self._check_idle("a backup")
        target = resolved(path)
        with translated(target, OSError):
            taken = identity(target)
            if taken and taken in {identity(self.path), identity(lock_path(self.path))}:
                raise StoreError(f"{target}: a backup cannot be written over the index itself")
            if taken and not overwrite:
                raise StoreError(f"{target}: the file exists, and overwriting it was not asked for")
            with files.draft(target) as draft:
                self._copy(draft)
                (files.replace if taken else files.publish)(draft, target)

    def _copy(self, path: str) -> None:
        while True:
            with self.reading(), self._handle.connected() as connection:
                try:
                    return files.write_copy(connection, path)
                except lmdb.MapResizedError:  # The copy has a read transaction of its own.
                    Path(path).unlink()

    def compact(self) -> None:
        with self._replacing("compaction") as draft, translated(self.path, OSError):
            for problem in pages.structural_problems(self.path):  # A copy would destroy the evidence.
                raise DamagedIndexError(problem)
            self._copy(draft)

    @contextmanager
    def _replacing(self, action: str) -> Iterator[str]:
        """Yield a path at which to make the file's successor, and keep writers out until it is in place."""
        self.check_writable()
        self._check_idle(action)
        # With a fixed name, what a killed process left is cleared by the next one.
        name = xxh3_64_hexdigest(os.fsencode(Path(self.path).name))
        with self.locked() as lock, ExitStack() as stack:
            with translated(self.path, OSError):
                draft = stack.enter_context(files.draft(self.path, name=name))
                with self._handle.connected(write=True) as connection:  # Fails if we may not write the file.
                    pass
            yield draft
            with translated(self.path, OSError):
                if not connection.is_at_path():
                    raise self._gone()
                self._handle.disconnect()
                if sys.platform == "win32":  # It replaces only files that nobody has open.
                    lock.release()
                files.replace(draft, self.path)

    @contextmanager
    def successor(self, header: Header) -> Iterator["Store"]:
        """Yield a new, empty index that takes this one's place if the block ends well."""
        with self._replacing("a rebuild") as draft:
            with translated(self.path, OSError):
                files.write_empty(draft, header, mode=0o600)
            with closing(Store(draft, readonly=False)) as store:
                yield store
