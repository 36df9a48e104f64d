"""Sharing one connection to an index file among all the threads and `Index` objects of a process.

LMDB may open a file only once in a process. So when the file outgrows its map, is replaced, or is first
written, the threads that are using the connection finish, it is closed, and a new one is opened.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from attnindex.errors import StoreError
from attnindex.store.connection import Connection, create_lock_file, lock_path
from attnindex.store.locking import FileLock, identity
from attnindex.store.snapshot import Snapshot

# Held only briefly. It is re-entrant because the garbage collector may release a handle at any point.
_guard = threading.RLock()
_idle = threading.Condition(_guard)  # Notified when a connection's last user leaves.
_handles: dict[str, "Handle"] = {}
_inherited: list[Connection] = []


class Thread(threading.local):
    """What the current thread is doing with a file."""

    connection: Connection | None = None
    snapshot: Snapshot | None = None  # Of the last commit, while a read of it lasts.
    reading = False
    lock: FileLock | None = None


class Handle:
    def __init__(self, path: str) -> None:
        self.path = path
        self._owners = 0
        self._forget_threads()

    def _forget_threads(self) -> None:
        self.thread = Thread()
        self._connection: Connection | None = None
        self._users: set[int] = set()
        self._retired = False

    @classmethod
    def acquire(cls, path: str) -> "Handle":
        """Return the handle of a resolved path. Each call is paired with one of `release`."""
        with _guard:
            handle = _handles.get(path) or cls(path)
            handle._owners += 1
            _handles[path] = handle
            if handle._connection and not handle._users:
                # A file that was overwritten in place must be checked like one that was never open.
                status, known = Path(path).stat(), handle._connection.status
                handle._retired |= status.st_mtime_ns != known.st_mtime_ns
            return handle

    def release(self) -> None:
        with _guard:
            self._owners -= 1
            self._close_if_unused()

    def _close_if_unused(self) -> None:
        if not self._owners and not self._users:
            self._disconnect()
            if _handles.get(self.path) is self:
                del _handles[self.path]

    def _disconnect(self) -> None:
        connection, self._connection, self._retired = self._connection, None, False
        if connection:
            connection.close()

    def create_lock_file(self) -> None:
        """Create the lock file. Without it readers lock the index itself, and can starve a writer."""
        with _guard:  # Closing any descriptor of a file drops the process's POSIX locks on it.
            create_lock_file(self.path)

    def retire(self, connection: Connection) -> None:
        """Have `connection` replaced before the next use."""
        with _guard:
            self._retired |= connection is self._connection

    def disconnect(self) -> None:
        """Unmap the file, once other threads are done with it."""
        with _guard:
            while self._users:
                self._retired = True
                _idle.wait()
            self._disconnect()
            _idle.notify_all()

    @contextmanager
    def connected(self, *, write: bool = False, map_size: int = 0) -> Iterator[Connection]:
        """Keep a current connection open. To `write`, the caller holds the file's lock."""
        thread = self.thread
        if thread.connection:
            yield thread.connection
            return
        user = threading.get_ident()
        try:
            with _guard:
                thread.connection = self._current(write, map_size)
                self._users.add(user)
            yield thread.connection
        finally:
            thread.connection = None
            with _guard:
                self._users.discard(user)
                if not self._users:
                    _idle.notify_all()
                    self._close_if_unused()

    def _current(self, write: bool, map_size: int) -> Connection:
        while True:
            connection = self._connection
            if (
                connection
                and not self._retired
                and connection.writable >= write
                and connection.map_size >= map_size
                and connection.is_current()
            ):
                return connection
            if not self._owners:
                raise closed(self.path)
            if connection:
                self._retired = True  # New readers wait too, or a busy connection would never be idle.
                if self._users:
                    _idle.wait()
                else:
                    self._disconnect()
            elif alias := self._alias():
                if alias.thread.connection:
                    raise StoreError(f"{self.path}: this thread is using the same file as {alias.path}")
                alias.disconnect()
            else:
                # Close the parent's connections first: later, that would drop the new one's POSIX locks.
                while _inherited:
                    _inherited.pop().close()
                self._connection = Connection(
                    self.path, write=write, locked=self.thread.lock is not None, map_size=map_size
                )

    def _alias(self) -> "Handle | None":
        """Find a handle that has this file open under another name: a hard link, or its name of before."""
        files = {identity(self.path), identity(lock_path(self.path))}
        handles = list(_handles.values())
        return next(
            (other for other in handles if other._connection and other._connection.files & files), None
        )


def closed(path: str) -> StoreError:
    return StoreError(f"{path}: the index is closed")


def _after_fork_in_child() -> None:
    global _guard, _idle
    _guard = threading.RLock()
    _idle = threading.Condition(_guard)
    for handle in list(_handles.values()):
        if handle._connection and handle._users:
            handle._connection.leave_to_parent()
        elif handle._connection:
            _inherited.append(handle._connection)
        handle._forget_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _guard.acquire(),
        after_in_parent=lambda: _guard.release(),
        after_in_child=_after_fork_in_child,
    )
