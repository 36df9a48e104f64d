"""Finding the last commit of whichever file is now at a path. No read goes through LMDB."""

import itertools
import mmap
import time
from typing import NamedTuple
from weakref import WeakValueDictionary

from attnindex.errors import DamagedIndexError
from attnindex.store.lmdb.commits import Commit
from attnindex.store.lmdb.failures import deleted_error
from attnindex.store.lmdb.locking import Identity, OpenFile
from attnindex.store.lmdb.pages import HeaderPage, Pages, damage_error, read_headers
from attnindex.store.lmdb.structure import PageGuard
from attnindex.store.read_gate import open_to_read
from attnindex.store.snapshot import SharedCaches, Snapshot
from attnindex.store.tables import Tables, format_of

# This is ample for a writer to finish a header page that was seen half written.
_HEADER_WRITE_SECONDS = 0.01

snapshot_versions = itertools.count()  # The source of `Snapshot.version`.
_readers: WeakValueDictionary[int, "Reader"] = WeakValueDictionary()


class CommitView(NamedTuple):
    """A commit, with its caches and the state of its file. It serves all reads until the file changes."""

    commit: Commit
    format: int
    version: int
    caches: SharedCaches
    guard: PageGuard
    identity: Identity
    headers: tuple[HeaderPage, HeaderPage]
    mtime_ns: int

    def snapshot(self) -> Snapshot:
        return Snapshot(Tables(self.commit, self.format), self.version, self.caches)


def map_file(file: OpenFile, page_size: int) -> Pages:
    """Map a file into memory. The map lasts for as long as any view of it does."""
    with OpenFile(file.path) as other:  # Mapping `file` itself would keep its locks alive.
        if other.identity != file.identity:
            raise FileNotFoundError(file.path)
        try:
            return Pages(file.path, mmap.mmap(other.fileno(), 0, access=mmap.ACCESS_READ), page_size)
        except ValueError:
            raise damage_error(file.path, "it has been emptied") from None


class Reader:
    """Caches the `CommitView` of a path's last commit, and renews it when the file changes or is replaced."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._view: CommitView | None = None
        # The identity of the file, once a removal has swept all of its free pages.
        self.swept: Identity | None = None
        _readers[id(self)] = self

    def pinned(self) -> tuple[OpenFile, CommitView]:
        """Return the last commit, and the open file that pins it, which the caller must close."""
        while True:
            try:
                file = open_to_read(self.path)
            except FileNotFoundError:
                raise deleted_error(self.path) from None
            with file.closed_on_error():
                if view := self._try_pin(file):
                    return file, view
            file.close()

    def _try_pin(self, file: OpenFile) -> CommitView | None:
        """Pin and return the last commit. Return None if a writer interfered, and the caller must retry."""
        commit = cached.commit.id if (cached := self._view) else 0
        while True:
            file.pin(commit)
            # A commit that is still the last after it was pinned is safe: every later writer sees the pin.
            headers = read_headers(self.path, file.read)
            if headers[0].commit == commit:
                break
            commit = headers[0].commit
        try:
            return self._view_of(file, headers)
        except FileNotFoundError:
            return None
        except DamagedIndexError:
            time.sleep(_HEADER_WRITE_SECONDS)
            if read_headers(self.path, file.read) == headers:
                raise
            return None

    def locked(self, file: OpenFile) -> CommitView:
        """Return the last commit of a file whose write lock is held."""
        try:
            return self._view_of(file, read_headers(self.path, file.read))
        except FileNotFoundError:
            raise deleted_error(self.path) from None

    def _view_of(self, file: OpenFile, headers: tuple[HeaderPage, HeaderPage]) -> CommitView:
        cached, status, page_size = self._view, file.status(), headers[0].page_size
        identity, mtime_ns = (status.st_dev, status.st_ino), status.st_mtime_ns
        if cached and cached.identity != identity:
            cached = None
        state = headers, mtime_ns, status.st_size
        if cached and (cached.headers, cached.mtime_ns, len(cached.commit.pages.map)) == state:
            return cached
        caches, guard = (cached.caches, cached.guard) if cached else (SharedCaches(), PageGuard())
        pages = cached.commit.pages if cached else None
        if pages is None or (pages.size, len(pages.map)) != (page_size, status.st_size):
            # Release the old map first, since address space may be limited.
            self._view = cached = pages = caches.blocks = None
            pages = map_file(file, page_size)
        commit = Commit(pages, *headers)
        view = self._view = CommitView(
            commit=commit,
            format=format_of(commit),
            version=next(snapshot_versions),
            caches=caches,
            guard=guard,
            identity=identity,
            headers=headers,
            mtime_ns=mtime_ns,
        )
        return view

    def adopt(self, view: CommitView, file: OpenFile) -> None:
        """Keep a view that is still valid, although erasing has changed the file's modification time."""
        self._view = view._replace(mtime_ns=file.status().st_mtime_ns)

    def forget(self) -> None:
        """Drop the cached view, so that the file is unmapped once no read is using it."""
        if view := self._view:
            self._view = view.caches.blocks = None


def forget_all(path: str) -> None:
    """Make every reader of `path` in this process drop its cached view."""
    # Unlike iteration, `valuerefs` is safe while other threads open files.
    for reference in _readers.valuerefs():
        if (reader := reference()) and reader.path == path:
            reader.forget()
