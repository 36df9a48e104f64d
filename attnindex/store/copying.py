"""Writing a new index file, which only its owner may read: an empty one, or a compact copy of another."""

from collections.abc import Iterable, Mapping

from attnindex.store.lmdb.commits import Commit
from attnindex.store.lmdb.engine import open_engine
from attnindex.store.lmdb.erasing import Eraser, Residue
from attnindex.store.lmdb.locking import OpenFile
from attnindex.store.lmdb.pages import read_headers
from attnindex.store.metadata import pack
from attnindex.store.reader import Reader
from attnindex.store.records import Header
from attnindex.store.tables import ERASE_POLICY, FORMAT_STAMP, TABLES, Meta, Table, Tables, with_checksum

_MAX_BATCH_BYTES = 2**25  # A copy commits this often, since LMDB keeps a transaction's pages in memory.
_SPARE_MAP_BYTES = 2**22  # The map needs this much room even for an empty index.


def write_empty(path: str, header: Header) -> None:
    payloads = {Meta.HEADER: header.encode(), Meta.NETWORK: header.network, Meta.STATISTICS: pack([])}
    meta = [(key, with_checksum(Table.META, key, payload)) for key, payload in payloads.items() if payload]
    tables = dict.fromkeys(TABLES, ()) | {Table.META: [(Meta.FORMAT, FORMAT_STAMP), *meta]}
    _write(path, tables, len(header.network or b""))


def write_copy(path: str, commit: Commit) -> None:
    """Copy the records of a commit. Each is verified, so a damaged index never replaces an intact backup."""
    _write(path, {table: Tables(commit).verified_records(table) for table in commit.tables}, commit.length)


def _write(
    path: str, tables: Mapping[bytes, Iterable[tuple[bytes, bytes | memoryview]]], length: int
) -> None:
    """Write the records of each table, which are given in key order and take about `length` bytes in all."""
    map_size = 2 * length + _SPARE_MAP_BYTES  # The new file may have larger pages than the old one.
    engine, size = open_engine(path, map_size, None, sync=False), 0  # A draft is synced when it is published.
    try:
        for table, records in tables.items():
            engine.size(table)  # This creates the table, even if it stays empty.
            for key, value in records:
                engine.put(table, key, value, last=True)
                if (size := size + len(value)) > _MAX_BATCH_BYTES:
                    engine.commit()
                    engine.close()
                    engine, size = open_engine(path, map_size, None, sync=False), 0
        engine.commit()
    finally:
        engine.close()
    with OpenFile(path, "r+") as file:
        fit_length(file)
        eraser = Eraser(file, Reader(path).locked(file).commit)
        eraser.write_checkpoint(eraser.erase_due_pages(eraser.read_checkpoint(Residue(ERASE_POLICY))))


def fit_length(file: OpenFile) -> None:
    """Resize a file to the length in its header. LMDB may leave it shorter, and on Windows much longer."""
    header = read_headers(file.path, file.read)[0]
    length, size = (header.last_page + 1) * header.page_size, file.status().st_size
    try:
        if size != length:
            file.resize(length)
    except OSError:  # Windows does not shorten a file that is mapped.
        if size < length:
            raise
