"""Making whole index files. Each is written under another name, and appears complete or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attnindex.store.connection import Connection, copy_access, lock_path, open_environment
from attnindex.store.metadata import pack
from attnindex.store.records import Header
from attnindex.store.tables import (
    FORMAT,
    FORMAT_NAME,
    FORMAT_VERSION,
    HEADER,
    META,
    STATISTICS,
    TABLES,
    open_tables,
    sealed,
)


@contextmanager
def draft(beside: str, *, name: str | None = None) -> Iterator[str]:
    """Yield a hidden path in the folder of `beside`, and clear it before and after."""
    path = str(Path(beside).with_name(f".attnindex-{name or uuid.uuid4().hex}.tmp"))

    def clear() -> None:
        for file in (path, lock_path(path)):
            with suppress(FileNotFoundError):
                Path(file).unlink()

    clear()
    try:
        yield path
    finally:
        clear()


def write_empty(path: str, header: Header, *, mode: int = 0o666) -> None:
    with open_environment(path, write=True, lock=False, map_size=2**21, mode=mode) as environment:
        databases = open_tables(environment, FORMAT_VERSION, create=True)
        with environment.begin(write=True) as transaction:
            transaction.put(FORMAT, FORMAT_NAME + b"%d" % FORMAT_VERSION, db=databases[META])
            for key, payload in ((HEADER, header.encode()), (STATISTICS, pack([]))):
                transaction.put(key, sealed(META, key, payload), db=databases[META])


def write_copy(connection: Connection, path: str) -> None:
    """Copy the last commit, without its free pages."""
    connection.inspect(TABLES)
    with Path(path).open("xb") as file:
        with suppress(PermissionError):  # As private as the index, and writable even if that is not.
            Path(path).chmod(connection.status.st_mode & 0o666 | 0o600)
        connection.environment.copyfd(file.fileno(), compact=True)
        os.fsync(file.fileno())


def publish(finished: str, path: str) -> None:
    """Give a finished file its name, or raise FileExistsError."""
    try:
        os.link(finished, path)
    except OSError:  # Either the name is taken, or the file system has no links.
        if os.path.lexists(path):
            raise FileExistsError(path) from None
        Path(finished).rename(path)
    _sync_folder(path)


def replace(finished: str, path: str) -> None:
    """Put a finished file in the place of another, with the same owner and permissions where allowed."""
    copy_access(path, finished)
    Path(finished).replace(path)
    _sync_folder(path)


def _sync_folder(path: str) -> None:
    """Make a new name survive a power cut, on the systems that can open and sync a folder."""
    with suppress(OSError):
        folder = os.open(Path(path).parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
