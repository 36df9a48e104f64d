"""What is checked before LMDB sees a file. It would crash on a cut one, and adopt an empty one."""

import os
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from lmdb import verify

from attnindex.errors import DamagedIndexError, StoreError

# LMDB 0.9's two header pages: the magic number, version, page size, root of the tree of free pages,
# last page and transaction id.
_META = struct.Struct("=16xII16xI36xQ48xQQ")
_PAGE = struct.Struct("=10xHH2x")  # Any other page: its flags, and where its list of nodes ends.
_NODE = struct.Struct("=IHH")  # The value's size (or a child page), flags, and the key's size.
_BRANCH = _OVERFLOWS = 1
_MAGIC, _VERSION = 0xBEEFC0DE, 1
_PAGE_SIZES = [2**power for power in range(12, 17)]


class Extent(NamedTuple):
    """The bytes that a file has, and those that its last commit lays claim to."""

    size: int
    claimed: int
    page_size: int
    free_root: int


def measure(path: str) -> Extent:
    if not stat.S_ISREG(Path(path).stat().st_mode):
        raise StoreError(f"{path}: not an attnindex file: it is a folder or a device")
    with Path(path).open("rb", buffering=0) as file:
        start = file.read(_META.size)
        if not start:
            raise StoreError(f"{path}: not an attnindex file: it is empty; delete it to start an index there")
        first = _META.unpack(start.ljust(_META.size, b"\0"))
        if first[:2] != (_MAGIC, _VERSION):
            raise StoreError(f"{path}: not an attnindex file, or its first page is damaged")
        page_size = first[2]
        file.seek(page_size)
        second = _META.unpack(file.read(_META.size).ljust(_META.size, b"\0"))
        size = os.fstat(file.fileno()).st_size  # Taken last: a writer extends the file before it commits.
    if page_size not in _PAGE_SIZES or second[:3] != first[:3]:
        raise DamagedIndexError(f"{path}: the index is cut short, or its header pages are damaged")
    *_, free_root, last_page, _ = max(first, second, key=lambda meta: meta[-1])
    return Extent(size, (last_page + 1) * page_size, page_size, free_root)


def refuse_if_cut(path: str, extent: Extent) -> None:
    """Raise unless all the pages that a file lacks are free ones. Nobody may be writing it."""
    missing = range(extent.size // extent.page_size, extent.claimed // extent.page_size)
    if not missing:
        return
    with (
        Path(path).open("rb") as file,
        suppress(struct.error, OSError, ValueError, OverflowError, RecursionError),
    ):
        if sum(page in missing for page in _free_pages(file, extent.page_size, extent.free_root)) == len(
            missing
        ):
            return
    raise DamagedIndexError(
        f"{path}: the index is cut short: it has {extent.size:,} of {extent.claimed:,} bytes"
    )


def _free_pages(file: BinaryIO, page_size: int, number: int) -> Iterator[int]:
    """Yield the page numbers listed under one page of LMDB's tree of free pages."""
    file.seek(number * page_size)
    page = file.read(page_size)
    page_flags, lower = _PAGE.unpack_from(page)
    for node in struct.unpack_from(f"={(lower - _PAGE.size) // 2}H", page, _PAGE.size):
        size, flags, key_size = _NODE.unpack_from(page, node)
        if page_flags & _BRANCH:
            yield from _free_pages(file, page_size, flags << 32 | size)
            continue
        value = page[node + _NODE.size + key_size :]
        if flags & _OVERFLOWS:
            file.seek(struct.unpack_from("=Q", value)[0] * page_size + _PAGE.size)
            value = file.read(size)
        yield from struct.unpack_from(f"={struct.unpack_from('=Q', value)[0]}Q", value, 8)


def structural_problems(path: str) -> list[str]:
    """Walk every page of a file that nobody is writing, without handing it to LMDB."""
    try:
        problems = verify.verify(path, subdir=False)
    except (verify.VerifyError, struct.error, IndexError, RecursionError) as error:
        problems = [str(error)]
    return [f"{path}: the index is damaged: {problem}" for problem in problems]
