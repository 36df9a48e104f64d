"""Writing new index files, which are their owner's alone: an empty one, or a compact copy of another."""

from collections.abc import Iterable, Iterator, Mapping

from attnindex.store.lmdb.commits import Commit
from attnindex.store.lmdb.engine import open_engine
from attnindex.store.lmdb.erasing import Eraser, Traces
from attnindex.store.lmdb.locking import OpenFile
from attnindex.store.lmdb.pages import read_headers
from attnindex.store.metadata import pack
from attnindex.store.reader import Reader
from attnindex.store.records import Header
from attnindex.store.tables import FORMAT_STAMP, SCHEMA, TABLES, Meta, Table, Tables, sealed

_BATCH_BYTES = 2**25  # LMDB keeps a transaction's pages in memory.
_SPARE_BYTES = 2**22


def write_empty(path: str, header: Header) -> None:
    payloads = {Meta.HEADER: header.encode(), Meta.NETWORK: header.network, Meta.STATISTICS: pack([])}
    meta = [(key, sealed(Table.META, key, payload)) for key, payload in payloads.items() if payload]
    tables = dict.fromkeys(TABLES, ()) | {Table.META: [(Meta.FORMAT, FORMAT_STAMP), *meta]}
    _write(path, tables, len(header.network or b""))


def write_copy(path: str, commit: Commit) -> None:
    """Copy the records of a commit. Each is verified, so a damaged index never replaces a sound backup."""
    tables = Tables(commit)

    def records(table: bytes) -> Iterator[tuple[bytes, memoryview]]:
        for key, value in commit.cursor(table):
            if (table, key) != (Table.META, Meta.FORMAT):
                tables.unsealed(table, key, value)
            yield key, value

    _write(path, {table: records(table) for table in commit.tables}, commit.length)


def _write(
    path: str, tables: Mapping[bytes, Iterable[tuple[bytes, bytes | memoryview]]], length: int
) -> None:
    """Write the records of each table, which come in order and take about `length` bytes in all."""
    room = 2 * length + _SPARE_BYTES  # The new file's pages may be larger.
    engine, size = open_engine(path, room, None), 0
    try:
        for table, records in tables.items():
            engine.size(table)  # Creates it, even if it stays empty.
            for key, value in records:
                engine.put(table, key, value, True)
                if (size := size + len(value)) > _BATCH_BYTES:
                    engine.commit()
                    engine.close()
                    engine, size = open_engine(path, room, None), 0
        engine.commit()
    finally:
        engine.close()
    with OpenFile(path, "r+") as file:
        fit_length(file)
        eraser = Eraser(file, Reader(path).locked(file).commit)
        eraser.write_note(eraser.finish(eraser.read_note(Traces(SCHEMA))))


def fit_length(file: OpenFile) -> None:
    """Make a file as long as its header says. LMDB leaves it shorter at times, and on Windows much longer."""
    header = read_headers(file.path, file.read)[0]
    length, size = (header.last_page + 1) * header.page_size, file.status().st_size
    try:
        if size != length:
            file.resize(length)
    except OSError:  # Windows does not shorten a file that is mapped.
        if size < length:
            raise
