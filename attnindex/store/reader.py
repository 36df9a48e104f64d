"""Finding the last commit of whichever file is now at a path. No read goes through LMDB."""

import itertools
import mmap
import time
from typing import NamedTuple
from weakref import WeakValueDictionary

from attnindex.errors import DamagedIndexError
from attnindex.store.lmdb.commits import Commit
from attnindex.store.lmdb.failures import gone
from attnindex.store.lmdb.locking import Identity, OpenFile
from attnindex.store.lmdb.pages import HeaderPage, Pages, damaged, read_headers
from attnindex.store.lmdb.structure import Guard
from attnindex.store.snapshot import Memory, Snapshot
from attnindex.store.tables import Tables, format_of

_HEADER_WRITE_SECONDS = 0.01  # Ample for a writer to finish a header page that was seen half written.

versions = itertools.count()
_readers: WeakValueDictionary[int, "Reader"] = WeakValueDictionary()


class View(NamedTuple):
    """A commit, and what is known about it. It serves all reads until the file changes."""

    commit: Commit
    format: int
    version: int
    memory: Memory
    guard: Guard
    identity: Identity
    headers: tuple[HeaderPage, HeaderPage]
    modified: int

    def snapshot(self) -> Snapshot:
        return Snapshot(Tables(self.commit, self.format), self.version, self.memory)


def map_file(file: OpenFile, page_size: int) -> Pages:
    """Map a file. The map lasts for as long as any view of it."""
    with OpenFile(file.path) as other:  # A map of `file` itself would keep its locks alive.
        if other.identity != file.identity:
            raise FileNotFoundError(file.path)
        try:
            return Pages(file.path, mmap.mmap(other.fileno(), 0, access=mmap.ACCESS_READ), page_size)
        except ValueError:
            raise damaged(file.path, "it has been emptied") from None


class Reader:
    """Keeps the view of a path's last commit, and renews it when the file changes or is replaced."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._view: View | None = None
        self.swept: Identity | None = None  # The file, once a removal has looked at all of its free pages.
        _readers[id(self)] = self

    def pinned(self) -> tuple[OpenFile, View]:
        """Return the last commit, and the open file that pins it, which the caller must close."""
        while True:
            try:
                file = OpenFile(self.path)
            except FileNotFoundError:
                raise gone(self.path) from None
            with file.closed_on_error():
                if view := self._try(file):
                    return file, view
            file.close()

    def _try(self, file: OpenFile) -> View | None:
        """Return the last commit, or None if a writer got in between."""
        commit = known.commit.id if (known := self._view) else 0
        while True:
            file.pin(commit)
            # A commit that is still the last after it was pinned is safe: no later writer can miss the pin.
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

    def locked(self, file: OpenFile) -> View:
        """Return the last commit of a file whose write lock is held."""
        try:
            return self._view_of(file, read_headers(self.path, file.read))
        except FileNotFoundError:
            raise gone(self.path) from None

    def _view_of(self, file: OpenFile, headers: tuple[HeaderPage, HeaderPage]) -> View:
        known, status, page_size = self._view, file.status(), headers[0].page_size
        identity, modified = (status.st_dev, status.st_ino), status.st_mtime_ns
        if known and known.identity != identity:
            known = None
        state = headers, modified, status.st_size
        if known and (known.headers, known.modified, len(known.commit.pages.map)) == state:
            return known
        memory, guard = (known.memory, known.guard) if known else (Memory(), Guard())
        pages = known.commit.pages if known else None
        if pages is None or (pages.size, len(pages.map)) != (page_size, status.st_size):
            self._view = known = pages = memory.blocks = None  # Frees the old map's address space first.
            pages = map_file(file, page_size)
        commit = Commit(pages, *headers)
        view = self._view = View(
            commit, format_of(commit), next(versions), memory, guard, identity, headers, modified
        )
        return view

    def adopt(self, view: View, file: OpenFile) -> None:
        """Keep a view that is still right, though erasing has changed the file's time."""
        self._view = view._replace(modified=file.status().st_mtime_ns)

    def forget(self) -> None:
        """Let go of the map, once no read is using it."""
        if view := self._view:
            self._view = view.memory.blocks = None


def forget_all(path: str) -> None:
    for reference in _readers.valuerefs():  # Unlike iterating, this is safe while other threads open files.
        if (reader := reference()) and reader.path == path:
            reader.forget()
