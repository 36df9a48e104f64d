"""Reading an index file's pages without LMDB, which trusts them.

It would adopt an empty file, and end the process on a cut one, or on stepping into a wiped page.
"""

import os
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from lmdb import verify

from attnindex.errors import DamagedIndexError, StoreError

# LMDB 0.9's two header pages: the magic number, version, page size, the roots of the tree of free pages and
# of the tree of tables, the last page and the transaction id.
_META = struct.Struct("=16xII16xI36xQ40xQQQ")
_PAGE = struct.Struct("=Q2xHHH")  # Any other page: its number, flags, and the bounds of its unused middle.
_NODE = struct.Struct("=IHH")  # The value's size (or a child page), flags, and the key's size.
_TABLE = struct.Struct("=40xQ")  # A table's description ends with its root.
_MAGIC, _VERSION = 0xBEEFC0DE, 1
_PAGE_SIZES = [2**power for power in range(12, 17)]
_BRANCH, _LEAF = 0x01, 0x02
_OVERFLOWS = 0x01
_NO_PAGE = 2**64 - 1
_NONSENSE = (struct.error, ValueError, OverflowError, IndexError, RecursionError)


class _Node(NamedTuple):
    key: bytes
    size: int
    flags: int
    start: int  # Of the value, in the page.


class Pages:
    """The last commit of a file. Its trees may be walked only under a lock or a read transaction."""

    def __init__(self, path: str, file: BinaryIO) -> None:
        self._path, self._file = path, file
        start = file.read(_META.size)
        if not start:
            raise StoreError(f"{path}: not an attnindex file: it is empty; delete it to start an index there")
        first = _META.unpack(start.ljust(_META.size, b"\0"))
        if first[:2] != (_MAGIC, _VERSION):
            raise StoreError(f"{path}: not an attnindex file, or its first page is damaged")
        self._page_size = first[2]
        second = _META.unpack(self._read(1, _META.size).ljust(_META.size, b"\0"))
        if self._page_size not in _PAGE_SIZES or second[:3] != first[:3]:
            raise DamagedIndexError(f"{path}: the index is cut short, or its header pages are damaged")
        *_, self._free_root, self._root, last_page, _ = max(first, second, key=lambda meta: meta[-1])
        self.claimed = (last_page + 1) * self._page_size
        status = os.fstat(file.fileno())  # Taken last: a writer extends the file before it commits.
        self.size, self.identity = status.st_size, (status.st_dev, status.st_ino)

    def refuse_if_cut(self) -> None:
        """Raise unless all the pages that the file lacks are free ones."""
        missing = range(self.size // self._page_size, self.claimed // self._page_size)
        with suppress(DamagedIndexError, *_NONSENSE):
            if not missing or sum(page in missing for page in self._free_pages()) == len(missing):
                return
        raise DamagedIndexError(
            f"{self._path}: the index is cut short: it has {self.size:,} of {self.claimed:,} bytes"
        )

    def inspect(self, table: bytes, *, limit: int | None, prefix: bytes) -> None:
        """Check the headers of the pages that a scan for `prefix` may enter, up to `limit` leaves."""
        try:
            for leaf in self._leaves(self._root):
                for node in _nodes(leaf):
                    if node.key == table:
                        root = _TABLE.unpack_from(leaf, node.start)[0]
                        for _ in islice(self._leaves(root, prefix), limit):
                            pass
        except _NONSENSE as error:
            raise DamagedIndexError(f"{self._path}: the index is damaged: a page cannot be read") from error

    def _read(self, page: int, size: int, offset: int = 0) -> bytes:
        self._file.seek(page * self._page_size + offset)
        return self._file.read(size)

    def _leaves(self, number: int, prefix: bytes = b"") -> Iterator[bytes]:
        """Yield the leaves of a tree in order, or those around the keys that start with `prefix`."""
        if number == _NO_PAGE:
            return
        page = self._read(number, self._page_size) if number * self._page_size < self.size else b""
        own, flags, lower, upper = _PAGE.unpack_from(page)
        if own != number or flags not in (_BRANCH, _LEAF) or not lower <= upper <= len(page):
            raise DamagedIndexError(f"{self._path}: the index is damaged: page {number} has been overwritten")
        if flags != _BRANCH:
            yield page
            return
        children = list(_nodes(page))
        starts = [child.key[: len(prefix)] for child in children]
        # A scan also looks at the record before its first, and at the one after its last.
        first, last = bisect_left(starts, prefix, 1) - 2, bisect_right(starts, prefix, 1)
        for child in children[max(first, 0) : last + 1]:
            yield from self._leaves(child.flags << 32 | child.size, prefix)

    def _free_pages(self) -> Iterator[int]:
        for leaf in self._leaves(self._free_root):
            for node in _nodes(leaf):
                value = leaf[node.start :]
                if node.flags & _OVERFLOWS:
                    first_page = struct.unpack_from("=Q", value)[0]
                    value = self._read(min(first_page, self.size), min(node.size, self.size), _PAGE.size)
                yield from struct.unpack_from(f"={struct.unpack_from('=Q', value)[0]}Q", value, 8)


def _nodes(page: bytes) -> Iterator[_Node]:
    count = (_PAGE.unpack_from(page)[2] - _PAGE.size) // 2
    for offset in struct.unpack_from(f"={count}H", page, _PAGE.size):
        size, flags, key_size = _NODE.unpack_from(page, offset)
        start = offset + _NODE.size + key_size
        yield _Node(page[start - key_size : start], size, flags, start)


@contextmanager
def read_pages(path: str) -> Iterator[Pages]:
    with Path(path).open("rb", buffering=0) as file:
        yield Pages(path, file)


def structural_problems(path: str) -> list[str]:
    """Verify every page of a file that nobody is writing."""
    with read_pages(path) as pages:
        pages.refuse_if_cut()
    try:
        problems = verify.verify(path, subdir=False)
    except (verify.VerifyError, *_NONSENSE) as error:
        problems = [str(error)]
    return [f"{path}: the index is damaged: {problem}" for problem in problems]
