"""Searching and walking the B-trees of a file. Damage raises an error: it never hides a record."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Set
from itertools import pairwise

import numpy as np

from attnindex.errors import DamagedIndexError
from attnindex.store.lmdb.cursors import Cursor
from attnindex.store.lmdb.lookups import look_up
from attnindex.store.lmdb.pages import (
    BRANCH,
    HEAD,
    LEAF,
    NO_PAGE,
    NODE,
    NUMBER,
    NUMERIC,
    OVERFLOWS,
    Page,
    Pages,
    Tree,
    Value,
    damaged,
)

_MAX_DEPTH = 32  # LMDB's own limit.
_KEPT_LEAVES = 64  # Parsed leaves that are kept for the next cursor. All parsed branches are kept.
_BUSY = 64  # After this many lookups in a tree, parsing its branches costs less than searching them in place.

# The lowest key that a page may hold, and the lowest that it may not, or None.
Bounds = tuple[bytes, bytes | None]
_ALL: Bounds = b"", None


def child_bounds(branch: Page, position: int, bounds: Bounds) -> Bounds:
    keys = branch.keys
    low = keys[position] if position else bounds[0]
    return low, (keys[position + 1] if position + 1 < len(keys) else bounds[1])


class BTree:
    """One tree of one commit. A link to a page that is `free` leads to an outdated copy, and is damage."""

    def __init__(self, pages: Pages, tree: Tree, free: Set[int] = frozenset()) -> None:
        if tree.depth > _MAX_DEPTH or (tree.root == NO_PAGE) != (tree.depth == 0):
            raise damaged(pages.path, "the root of a table is lost")
        self.pages, self.tree, self._free = pages, tree, free
        self._branches: dict[int, Page] = {}
        self._leaves: dict[int, Page] = {}
        self._shorts = pages.view[: pages.count * pages.size].cast("H")
        self._lookups = 0

    def page(self, number: int, level: int, bounds: Bounds = _ALL, *, keep: bool = True) -> Page:
        """Return a page, which must fit its place in the tree. The root is at level 1."""
        page = self._branches.get(number) or self._leaves.get(number)
        if page is None:
            page = self.pages.parse(number, numeric=bool(self.tree.flags & NUMERIC))
            if len(self._leaves) >= _KEPT_LEAVES:
                self._leaves = {}
            if keep:
                (self._leaves if page.is_leaf else self._branches)[number] = page
        keys = page.keys if page.is_leaf else page.keys[1:]
        if (
            number in self._free
            or page.is_leaf != (level == self.tree.depth)
            or not keys
            or keys[0] < bounds[0]
            or (bounds[1] is not None and keys[-1] >= bounds[1])
        ):
            raise damaged(self.pages.path, f"page {number} is out of place")
        return page

    def ordered_page(self, number: int, level: int, bounds: Bounds = _ALL) -> Page:
        """Return a page, which must also have its keys in order."""
        page = self.page(number, level, bounds, keep=False)
        if any(low >= high for low, high in pairwise(page.keys[not page.is_leaf :])):
            raise damaged(self.pages.path, f"the keys of page {number} are out of order")
        return page

    def walk(self, report: Callable[[DamagedIndexError], object] | None = None) -> Iterator[Page]:
        """Yield all pages, in order and parents first. With `report`, go on past the damaged ones."""
        stack = [(self.tree.root, 1, _ALL)] if self.tree.depth else []
        while stack:
            number, level, bounds = stack.pop()
            try:
                page = self.ordered_page(number, level, bounds)
            except DamagedIndexError as error:
                if report is None:
                    raise
                report(error)
                continue
            yield page
            if not page.is_leaf:
                children = [
                    (child, level + 1, child_bounds(page, i, bounds)) for i, child in enumerate(page.items)
                ]
                stack += reversed(children)

    def get(self, key: bytes) -> memoryview | None:
        """Return the value of `key`, whose checksum the caller must verify."""
        try:
            value = self._find_in_place(key)
        except (struct.error, IndexError, OverflowError):
            value = None
        if value is None:  # Only a search of checked pages can say that a key is absent.
            cursor = PageCursor(self)
            return cursor.value() if cursor.set_key(key) else None
        return value

    def get_many(self, ids: np.ndarray) -> list[memoryview]:
        """Return the values under these 8-byte keys, unverified. One that is not plainly there is empty."""
        view, root = self.pages.view, min(self.tree.root, self.pages.count)
        spans, ways = look_up(np.frombuffer(view, np.uint8), self.pages.size, root, self.tree.depth, ids)
        if not self._free.isdisjoint(ways.ravel().tolist()):
            spans[:] = 0
        return [view[start:end] for start, end in spans.tolist()]

    def search(self, number: int, key: bytes, kind: int) -> tuple[int, int]:
        """Search a page without parsing it, which takes thirty times as long.

        Returns the position of the last node whose key is at most `key`, and where in the file it starts.
        """
        data, shorts, base = self.pages.map, self._shorts, number * self.pages.size
        own, found, lower, _ = HEAD.unpack_from(data, base)
        if own != number or found != kind or number in self._free:
            raise IndexError(number)
        # `low` and `high` index the page's array of node offsets, in `shorts`. A key starts 8 bytes into its
        # node, and the 16 bits before it are its length.
        first = (base + HEAD.size) >> 1
        low, high = first, (base + lower) >> 1
        if kind == LEAF and len(key) == NUMBER.size:  # Ids mostly have no gaps, which says where one is.
            start = base + shorts[low] + 8
            guess = low + int.from_bytes(key) - int.from_bytes(data[start : start + NUMBER.size])
            if low <= guess < high:
                start = base + shorts[guess] + 8
                if key == data[start : start + shorts[(start >> 1) - 1]]:
                    return guess - first, start - 8
        while high - low > 1:
            middle = (low + high) >> 1
            start = base + shorts[middle] + 8
            if key < data[start : start + shorts[(start >> 1) - 1]]:
                high = middle
            else:
                low = middle
        return low - first, base + shorts[low]

    def _find_in_place(self, key: bytes) -> memoryview | None:
        pages, number = self.pages, self.tree.root
        self._lookups += 1
        for level in range(1, self.tree.depth):
            branch = self._branches.get(number)
            if branch is None and self._lookups > _BUSY:
                branch = self.page(number, level)
            if branch is None:
                low, high, _ = NODE.unpack_from(pages.map, self.search(number, key, BRANCH)[1])
                number = high << 32 | low
            else:
                number = branch.items[bisect_right(branch.keys, key, 1) - 1]
        node = self.search(number, key, LEAF)[1]
        size, flags, key_size = NODE.unpack_from(pages.map, node)
        start = node + NODE.size + key_size
        if pages.map[start - key_size : start] != key:
            return None
        if flags == OVERFLOWS:
            start = NUMBER.unpack_from(pages.map, start)[0] * pages.size + HEAD.size
        return pages.view[start : start + size]


class PageCursor(Cursor):
    """A cursor in the pages of a commit."""

    def __init__(self, tree: BTree) -> None:
        self._tree = tree
        # The branches above the leaf, each with the position taken in it and its own bounds.
        self.path: list[tuple[Page, int, Bounds]] = []
        self.leaf = Page(0, True, [], [])
        self._position = 0

    def key(self) -> bytes:
        return self.leaf.keys[self._position]

    def value(self) -> memoryview:
        return self._tree.pages.value(*self.leaf.items[self._position])

    def place(self) -> Value:
        return Value(*self.leaf.items[self._position])

    def last(self) -> bool:
        return self._from_root(_last)

    def next(self) -> bool:
        self._position += 1
        return self._position < len(self.leaf.keys) or self._change_leaf(1, _first)

    def prev(self) -> bool:
        self._position -= 1
        return self._position >= 0 or self._change_leaf(-1, _last)

    def set_range(self, key: bytes) -> bool:
        return self.enter_leaf(key) and (self._position < len(self.leaf.keys) or self._change_leaf(1, _first))

    def enter_leaf(self, key: bytes) -> bool:
        """Move to where `key` belongs, which may be just past a leaf's last record."""
        return self._from_root(
            lambda page: bisect_left(page.keys, key) if page.is_leaf else bisect_right(page.keys, key, 1) - 1
        )

    def _from_root(self, choose: Callable[[Page], int]) -> bool:
        self.path = []
        return self._tree.tree.depth > 0 and self._descend(self._tree.tree.root, _ALL, choose)

    def _descend(self, number: int, bounds: Bounds, choose: Callable[[Page], int]) -> bool:
        while not (page := self._tree.page(number, len(self.path) + 1, bounds)).is_leaf:
            position = choose(page)
            self.path.append((page, position, bounds))
            number, bounds = page.items[position], child_bounds(page, position, bounds)
        self.leaf, self._position = page, choose(page)
        return True

    def _change_leaf(self, step: int, choose: Callable[[Page], int]) -> bool:
        while self.path:
            page, position, bounds = self.path.pop()
            if 0 <= (position := position + step) < len(page.keys):
                self.path.append((page, position, bounds))
                return self._descend(page.items[position], child_bounds(page, position, bounds), choose)
        return False


def _first(_: Page) -> int:
    return 0


def _last(page: Page) -> int:
    return len(page.keys) - 1
