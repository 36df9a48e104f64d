"""The layout of LMDB 0.9's pages, read without LMDB, which trusts them and crashes on damaged ones.

A file is two header pages, then the pages of B-trees: branches, leaves, and runs of overflow pages that
each hold one large value. A header page names the roots of two trees. One lists the free pages, and the
other lists the tables, each a tree of its own. Commits write the two header pages by turns.
"""

import mmap
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from attnindex.errors import DamagedIndexError, StoreError

HEAD = struct.Struct("<Q2xHHH")  # A page's own number, its kind, and the bounds of its unused middle.
OVERFLOW_HEAD = struct.Struct("<Q2xHI")  # Its own number, its kind, and the length of the run in pages.
NODE = struct.Struct("<IHH")  # The value's size (or a child's number), flags, and the key's size.
TREE = struct.Struct("<4xHHQQQQQ")
NUMBER = struct.Struct("<Q")
# Own number, kind, magic number, version, two trees, the last page, and the commit's id.
_HEADER = struct.Struct(f"<Q2xH4xII16x{TREE.size}s{TREE.size}sQQ")

BRANCH, LEAF, OVERFLOW, _META = 1, 2, 4, 8  # Kinds of page.
OVERFLOWS, IS_TABLE = 1, 2  # Flags of a leaf's node.
NUMERIC = 8  # The flag of a tree whose keys are little-endian numbers.
NO_PAGE = 2**64 - 1
HEADER_PAGES = 2
MAX_KEY_BYTES = 511
PAGE_SIZES = [2**power for power in range(12, 16)]
MAGIC, _VERSION = 0xBEEFC0DE, 1  # A lock file starts with the same number.


def damaged(path: str, fault: str) -> DamagedIndexError:
    return DamagedIndexError(f"{path}: the index is damaged: {fault}")


def foreign(path: str) -> StoreError:
    return StoreError(f"{path}: not an attnindex file, or a damaged one")


class Tree(NamedTuple):
    """What LMDB records about a B-tree."""

    flags: int = 0
    depth: int = 0
    branches: int = 0
    leaves: int = 0
    overflows: int = 0
    entries: int = 0
    root: int = NO_PAGE


class HeaderPage(NamedTuple):
    number: int
    page_size: int
    free: Tree
    tables: Tree
    last_page: int
    commit: int

    @classmethod
    def read(cls, read: Callable[[int, int], bytes], offset: int) -> "HeaderPage | None":
        """Return the header page at `offset`, if there is one. `read` takes an offset and a size."""
        return cls._decode(read(offset, _HEADER.size).ljust(_HEADER.size, b"\0"), offset)

    @classmethod
    @lru_cache(16)  # Every read of an index starts here.
    def _decode(cls, data: bytes, offset: int) -> "HeaderPage | None":
        number, kind, magic, version, free, tables, last_page, commit = _HEADER.unpack(data)
        size = int.from_bytes(free[:4], "little")
        is_header = (kind, magic, version) == (_META, MAGIC, _VERSION)
        if not is_header or size not in PAGE_SIZES or number * size != offset:
            return None
        return cls(number, size, Tree(*TREE.unpack(free)), Tree(*TREE.unpack(tables)), last_page, commit)


def find_headers(read: Callable[[int, int], bytes]) -> list[HeaderPage]:
    """Return whichever header pages are left in a file, whatever the size of its pages."""
    return [header for offset in (0, *PAGE_SIZES) if (header := HeaderPage.read(read, offset))]


def read_headers(path: str, read: Callable[[int, int], bytes]) -> tuple[HeaderPage, HeaderPage]:
    """Return a file's header pages, the newer one first."""
    first = HeaderPage.read(read, 0)
    if first is None:
        if not read(0, 1):
            raise StoreError(f"{path}: not an attnindex file: it is empty; delete it to start an index there")
        raise StoreError(f"{path}: not an attnindex file, or its first page is damaged")
    second = HeaderPage.read(read, first.page_size)
    if second is None or second.number != 1:
        raise DamagedIndexError(f"{path}: the index is cut short, or its header pages are damaged")
    return (first, second) if first.commit >= second.commit else (second, first)


class Value(NamedTuple):
    """Where in the file a value lies."""

    start: int
    size: int
    flags: int


class Page(NamedTuple):
    """A branch, whose items are page numbers, or a leaf, whose items are the fields of a `Value`.

    A branch's keys are separators: child `i` holds the keys from `keys[i]` up to `keys[i + 1]`, and
    `keys[0]` means nothing.
    """

    number: int
    is_leaf: bool
    keys: list[bytes]
    items: list[Any]


class Pages:
    """A mapped file, seen as pages."""

    def __init__(self, path: str, mapped: mmap.mmap, page_size: int) -> None:
        self.path, self.map, self.size = path, mapped, page_size
        self.view = memoryview(mapped)
        self.count = len(mapped) // page_size

    def overwritten(self, number: int) -> DamagedIndexError:
        return damaged(self.path, f"page {number} has been overwritten")

    def value(self, start: int, size: int, _flags: int = 0) -> memoryview:
        return self.view[start : start + size]

    def parse(self, number: int, *, numeric: bool = False) -> Page:
        """Read a page of a tree, which must be well formed. `numeric` keys are turned to sort as bytes."""
        if not HEADER_PAGES <= number < self.count:
            raise damaged(self.path, f"page {number} is outside the file")
        base, size = number * self.size, self.size
        data = self.map[base : base + size]
        own, kind, lower, upper = HEAD.unpack_from(data)
        if own != number or kind not in (BRANCH, LEAF) or not HEAD.size < lower <= upper <= size or lower % 2:
            raise self.overwritten(number)
        offsets = struct.unpack_from(f"<{(lower - HEAD.size) // 2}H", data, HEAD.size)
        keys, ends = [], [upper]
        items: list[Any] = []
        try:
            for offset in offsets:
                length, flags, key_size = NODE.unpack_from(data, offset)
                end = offset + NODE.size + key_size
                keys.append(data[end - key_size : end])
                if kind == BRANCH:
                    items.append(flags << 32 | length)
                elif flags == OVERFLOWS:
                    items.append((NUMBER.unpack_from(data, end)[0] * size + HEAD.size, length, flags))
                    end += NUMBER.size
                else:
                    items.append((base + end, length, flags))
                    end += length
                ends.append(end + end % 2)
        except struct.error:
            raise self.overwritten(number) from None
        # Nodes fill the end of a page with no gaps, so a wrong count, offset or size shows.
        if sorted(ends) != [*sorted(offsets), size]:
            raise self.overwritten(number)
        return Page(number, kind == LEAF, [key[::-1] for key in keys] if numeric else keys, items)

    def node(self, number: int, position: int) -> int:
        """Return where in the file a node of a page starts."""
        slot = number * self.size + HEAD.size + 2 * position
        return number * self.size + int.from_bytes(self.map[slot : slot + 2], "little")

    def nodes(self, number: int) -> int:
        return (HEAD.unpack_from(self.map, number * self.size)[2] - HEAD.size) // 2

    def child(self, number: int, position: int) -> int:
        low, high, _ = NODE.unpack_from(self.map, self.node(number, position))
        return high << 32 | low

    def key(self, number: int, position: int) -> bytes:
        start = self.node(number, position) + NODE.size
        return self.map[start : start + NODE.unpack_from(self.map, start - NODE.size)[2]]

    def run(self, value: Value) -> range:
        """Return the overflow pages that a value needs."""
        return range(value.start // self.size, -(-(value.start + value.size) // self.size))

    def recorded_run(self, value: Value) -> range | None:
        """Return the overflow pages that a value has, by the first of them; None if that is damaged."""
        needed = self.run(value)
        if HEADER_PAGES <= needed.start < needed.stop <= self.count:
            own, kind, length = OVERFLOW_HEAD.unpack_from(self.map, needed.start * self.size)
            if (own, kind) == (needed.start, OVERFLOW) and len(needed) <= length <= self.count - own:
                return range(own, own + length)
        return None
