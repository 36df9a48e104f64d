"""The page layout of LMDB 0.9. We parse it ourselves, because LMDB crashes on a damaged page.

A file has two header pages (LMDB's "meta pages"), followed by the pages of B-trees: branches, leaves, and
runs of overflow pages that each hold one large value. A header page holds the roots of two trees. One is the
free list. The other lists the tables, each of which is a B-tree of its own. Commits write the two header
pages alternately.
"""

import mmap
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from attnindex.errors import DamagedIndexError, StoreError

# The page's own number, its kind, and the start and end of the unused gap in its middle.
PAGE_HEADER = struct.Struct("<Q2xHHH")
OVERFLOW_HEADER = struct.Struct("<Q2xHI")  # The page's own number, its kind, and the run's length in pages.
# The value's size, the node's flags, and the key's size. In a branch, the first two are the child's number.
NODE_HEADER = struct.Struct("<IHH")
TREE_INFO = struct.Struct("<4xHHQQQQQ")  # The fields of `TreeInfo`.
U64 = struct.Struct("<Q")  # A page number, a commit id or a count.
# The page's own number, its kind, the magic number, the version, two trees, the last page, and the commit id.
_HEADER_PAGE = struct.Struct(f"<Q2xH4xII16x{TREE_INFO.size}s{TREE_INFO.size}sQQ")

BRANCH_PAGE = 1  # LMDB's `P_BRANCH`.
LEAF_PAGE = 2  # `P_LEAF`.
OVERFLOW_PAGE = 4  # `P_OVERFLOW`.
_META_PAGE = 8  # `P_META`, the kind of the two header pages.
OVERFLOW_NODE = 1  # `F_BIGDATA`: the node's value is stored in overflow pages.
TABLE_NODE = 2  # `F_SUBDATA`: the node's value is the `TreeInfo` of a table.
INTEGER_KEYS = 8  # `MDB_INTEGERKEY`: the tree's keys are little-endian numbers.
NO_PAGE = 2**64 - 1  # The root of an empty tree.
HEADER_PAGES = 2
MAX_KEY_BYTES = 511
PAGE_SIZES = [2**power for power in range(12, 16)]  # LMDB takes the system's page size, up to 32 KB.
MAGIC = 0xBEEFC0DE  # LMDB's lock file starts with the same number.
_DATA_VERSION = 1  # The file layout of LMDB 0.9.


def damage_error(path: str, fault: str) -> DamagedIndexError:
    return DamagedIndexError(f"{path}: the index is damaged: {fault}")


def foreign_file_error(path: str) -> StoreError:
    return StoreError(f"{path}: not an attnindex file, or a damaged one")


class TreeInfo(NamedTuple):
    """The root and the counters that LMDB stores for a B-tree (`MDB_db`)."""

    flags: int = 0
    depth: int = 0
    branches: int = 0
    leaves: int = 0
    overflows: int = 0
    entries: int = 0
    root: int = NO_PAGE


class HeaderPage(NamedTuple):
    """A header page. `free` is the tree of the free list, and `tables` is the tree that lists the tables."""

    number: int
    page_size: int
    free: TreeInfo
    tables: TreeInfo
    last_page: int
    commit: int

    @classmethod
    def read(cls, read: Callable[[int, int], bytes], offset: int) -> "HeaderPage | None":
        """Return the header page at `offset`, if there is one. `read` takes an offset and a size."""
        return cls._decode(read(offset, _HEADER_PAGE.size).ljust(_HEADER_PAGE.size, b"\0"), offset)

    @classmethod
    @lru_cache(16)  # Every read of an index begins by decoding the header pages.
    def _decode(cls, data: bytes, offset: int) -> "HeaderPage | None":
        number, kind, magic, version, free, tables, last_page, commit = _HEADER_PAGE.unpack(data)
        size = int.from_bytes(free[:4], "little")
        is_header = (kind, magic, version) == (_META_PAGE, MAGIC, _DATA_VERSION)
        if not is_header or size not in PAGE_SIZES or number * size != offset:
            return None
        return cls(
            number,
            size,
            TreeInfo(*TREE_INFO.unpack(free)),
            TreeInfo(*TREE_INFO.unpack(tables)),
            last_page,
            commit,
        )


def find_headers(read: Callable[[int, int], bytes]) -> list[HeaderPage]:
    """Return the header pages that can still be found in a file, trying every page size."""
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


class ValueRef(NamedTuple):
    """The position of a value in the file, with its size and the flags of its node."""

    start: int
    size: int
    flags: int


class Page(NamedTuple):
    """A parsed B-tree page. A branch's items are page numbers, and a leaf's are the fields of a `ValueRef`.

    A branch's keys are separators: child `i` holds the keys from `keys[i]` up to `keys[i + 1]`. Its `keys[0]`
    is unused.
    """

    number: int
    is_leaf: bool
    keys: list[bytes]
    items: list[Any]


class Pages:
    """A memory-mapped file, accessed by page number."""

    def __init__(self, path: str, mapped: mmap.mmap, page_size: int) -> None:
        self.path, self.map, self.size = path, mapped, page_size
        self.view = memoryview(mapped)
        self.count = len(mapped) // page_size

    def overwritten_error(self, number: int) -> DamagedIndexError:
        return damage_error(self.path, f"page {number} has been overwritten")

    def value(self, start: int, size: int, _flags: int = 0) -> memoryview:
        return self.view[start : start + size]

    def parse(self, number: int, *, integer_keys: bool = False) -> Page:
        """Parse and validate a B-tree page. `integer_keys` are byte-swapped, so that they sort as bytes."""
        if not HEADER_PAGES <= number < self.count:
            raise damage_error(self.path, f"page {number} is outside the file")
        base, size = number * self.size, self.size
        data = self.map[base : base + size]
        own_number, kind, lower, upper = PAGE_HEADER.unpack_from(data)
        if (
            own_number != number
            or kind not in (BRANCH_PAGE, LEAF_PAGE)
            or not PAGE_HEADER.size < lower <= upper <= size
            or lower % 2
        ):
            raise self.overwritten_error(number)
        offsets = struct.unpack_from(f"<{(lower - PAGE_HEADER.size) // 2}H", data, PAGE_HEADER.size)
        keys, ends = [], [upper]
        items: list[Any] = []
        try:
            for offset in offsets:
                length, flags, key_size = NODE_HEADER.unpack_from(data, offset)
                end = offset + NODE_HEADER.size + key_size
                keys.append(data[end - key_size : end])
                if kind == BRANCH_PAGE:
                    items.append(flags << 32 | length)
                elif flags == OVERFLOW_NODE:
                    items.append((U64.unpack_from(data, end)[0] * size + PAGE_HEADER.size, length, flags))
                    end += U64.size
                else:
                    items.append((base + end, length, flags))
                    end += length
                ends.append(end + end % 2)
        except struct.error:
            raise self.overwritten_error(number) from None
        # Nodes fill the end of a page without gaps, so this detects a wrong count, offset or size.
        if sorted(ends) != [*sorted(offsets), size]:
            raise self.overwritten_error(number)
        return Page(number, kind == LEAF_PAGE, [key[::-1] for key in keys] if integer_keys else keys, items)

    def node(self, number: int, position: int) -> int:
        """Return the offset in the file of a page's node."""
        slot = number * self.size + PAGE_HEADER.size + 2 * position
        return number * self.size + int.from_bytes(self.map[slot : slot + 2], "little")

    def nodes(self, number: int) -> int:
        return (PAGE_HEADER.unpack_from(self.map, number * self.size)[2] - PAGE_HEADER.size) // 2

    def child(self, node: int) -> int:
        """Return the page number in the branch node at this offset."""
        low, high, _ = NODE_HEADER.unpack_from(self.map, node)
        return high << 32 | low

    def record(self, node: int) -> tuple[bytes, int, int, int]:
        """Return the key of the leaf node at this offset, followed by the fields of its `ValueRef`."""
        size, flags, key_size = NODE_HEADER.unpack_from(self.map, node)
        end = node + NODE_HEADER.size + key_size
        start = (
            U64.unpack_from(self.map, end)[0] * self.size + PAGE_HEADER.size
            if flags == OVERFLOW_NODE
            else end
        )
        return self.map[end - key_size : end], start, size, flags

    def key(self, number: int, position: int) -> bytes:
        start = self.node(number, position) + NODE_HEADER.size
        return self.map[start : start + NODE_HEADER.unpack_from(self.map, start - NODE_HEADER.size)[2]]

    def run(self, value: ValueRef) -> range:
        """Return the overflow pages that a value of this size needs."""
        return range(value.start // self.size, -(-(value.start + value.size) // self.size))

    def recorded_run(self, value: ValueRef) -> range | None:
        """Return a value's overflow pages according to their header, or None if that header is damaged."""
        needed = self.run(value)
        if HEADER_PAGES <= needed.start < needed.stop <= self.count:
            own_number, kind, length = OVERFLOW_HEADER.unpack_from(self.map, needed.start * self.size)
            is_header = (own_number, kind) == (needed.start, OVERFLOW_PAGE)
            if is_header and len(needed) <= length <= self.count - own_number:
                return range(own_number, own_number + length)
        return None
