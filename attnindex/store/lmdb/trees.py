"""Searching and walking the B-trees of a file. Damage raises an error, and never hides a record."""

import struct
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Set
from itertools import pairwise

import numpy as np

from attnindex.errors import DamagedIndexError
from attnindex.store.lmdb.cursors import Cursor
from attnindex.store.lmdb.lookups import look_up_ids
from attnindex.store.lmdb.pages import (
    BRANCH_PAGE,
    INTEGER_KEYS,
    LEAF_PAGE,
    NO_PAGE,
    PAGE_HEADER,
    U64,
    Page,
    Pages,
    TreeInfo,
    ValueRef,
    damage_error,
)

_MAX_DEPTH = 32  # LMDB's own limit.
_MAX_CACHED_LEAVES = 64  # Parsed leaves are cached for the next cursor. All parsed branches are cached.
# After this many lookups in a tree, parsing its branches is cheaper than searching them in place.
_MAX_IN_PLACE_LOOKUPS = 64

# The range of keys that a page may hold. The upper bound is exclusive, and None if there is none.
Bounds = tuple[bytes, bytes | None]
_UNBOUNDED: Bounds = b"", None


def child_bounds(branch: Page, position: int, bounds: Bounds) -> Bounds:
    """Return the key range of a branch's child, given the `bounds` of the branch."""
    low = branch.keys[position] if position else bounds[0]
    return low, (branch.keys[position + 1] if position + 1 < len(branch.keys) else bounds[1])


class BTree:
    """One B-tree of one commit. A link to a page in `free` leads to an outdated copy, which is damage."""

    def __init__(self, pages: Pages, info: TreeInfo, free: Set[int] = frozenset()) -> None:
        if info.depth > _MAX_DEPTH or (info.root == NO_PAGE) != (info.depth == 0):
            raise damage_error(pages.path, "the root of a table is lost")
        self.pages, self.info, self._free = pages, info, free
        self._branches: dict[int, Page] = {}
        self._leaves: dict[int, Page] = {}
        self._uint16s = pages.view[: pages.count * pages.size].cast("H")
        self._lookups = 0

    def page(self, number: int, level: int, bounds: Bounds = _UNBOUNDED, *, cache: bool = True) -> Page:
        """Return a page, after checking that its level and keys fit its place. The root is at level 1."""
        page = self._branches.get(number) or self._leaves.get(number)
        if page is None:
            page = self.pages.parse(number, integer_keys=bool(self.info.flags & INTEGER_KEYS))
            if len(self._leaves) >= _MAX_CACHED_LEAVES:
                self._leaves = {}
            if cache:
                (self._leaves if page.is_leaf else self._branches)[number] = page
        keys = page.keys if page.is_leaf else page.keys[1:]
        if (
            number in self._free
            or page.is_leaf != (level == self.info.depth)
            or not keys
            or keys[0] < bounds[0]
            or (bounds[1] is not None and keys[-1] >= bounds[1])
        ):
            raise damage_error(self.pages.path, f"page {number} is out of place")
        return page

    def ordered_page(self, number: int, level: int, bounds: Bounds = _UNBOUNDED) -> Page:
        """As `page`, but also check that the keys are in order. The page is not cached."""
        page = self.page(number, level, bounds, cache=False)
        if any(low >= high for low, high in pairwise(page.keys[not page.is_leaf :])):
            raise damage_error(self.pages.path, f"the keys of page {number} are out of order")
        return page

    def walk(self, report: Callable[[DamagedIndexError], object] | None = None) -> Iterator[Page]:
        """Yield all pages in key order, parents first. With `report`, pass it each error and continue."""
        stack = [(self.info.root, 1, _UNBOUNDED)] if self.info.depth else []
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
                stack += [
                    (child, level + 1, child_bounds(page, position, bounds))
                    for position, child in reversed(list(enumerate(page.items)))
                ]

    def get(self, key: bytes) -> memoryview | None:
        """Return the value of `key`, whose checksum the caller must verify."""
        try:
            value = self._find_in_place(key)
        except (struct.error, IndexError, OverflowError):
            value = None
        if value is None:  # Only a search through validated pages can prove that a key is absent.
            cursor = PageCursor(self)
            return cursor.value() if cursor.set_key(key) else None
        return value

    def get_many(self, ids: np.ndarray) -> list[memoryview]:
        """Return the unverified values under these ids. A value that the kernel cannot find is empty."""
        return [self.pages.view[start:end] for start, end in self.spans(ids).tolist()]

    def spans(self, ids: np.ndarray) -> np.ndarray:
        """Return where those values start and end in the file, with zeros for any that is not found."""
        view, root = self.pages.view, min(self.info.root, self.pages.count)
        spans, paths = look_up_ids(np.frombuffer(view, np.uint8), self.pages.size, root, self.info.depth, ids)
        if not self._free.isdisjoint(paths.ravel().tolist()):
            spans[:] = 0
        spans[(spans[:, 0] < 0) | (spans[:, 1] < spans[:, 0]) | (spans[:, 1] > len(view))] = 0
        return spans

    def search(self, number: int, key: bytes, kind: int) -> tuple[int, int]:
        """Binary-search a page in place. Parsing it would take thirty times as long.

        Returns the position of the last node whose key is at most `key`, and that node's offset in the file.
        """
        data, uint16s, base = self.pages.map, self._uint16s, number * self.pages.size
        own_number, own_kind, lower, _ = PAGE_HEADER.unpack_from(data, base)
        if own_number != number or own_kind != kind or number in self._free:
            raise IndexError(number)
        # `low` and `high` are positions in the page's array of node offsets, as indices into `uint16s`. A key
        # starts 8 bytes into its node, and the 16 bits before the key hold its length.
        first = (base + PAGE_HEADER.size) >> 1
        low, high = first, (base + lower) >> 1
        # Ids are mostly consecutive, so the leaf's first id predicts the position of any other.
        if kind == LEAF_PAGE and len(key) == U64.size:
            start = base + uint16s[low] + 8
            guess = low + int.from_bytes(key) - int.from_bytes(data[start : start + U64.size])
            if low <= guess < high:
                start = base + uint16s[guess] + 8
                if key == data[start : start + uint16s[(start >> 1) - 1]]:
                    return guess - first, start - 8
        while high - low > 1:
            middle = (low + high) >> 1
            start = base + uint16s[middle] + 8
            if key < data[start : start + uint16s[(start >> 1) - 1]]:
                high = middle
            else:
                low = middle
        return low - first, base + uint16s[low]

    def _find_in_place(self, key: bytes) -> memoryview | None:
        """Look up a key on the fast path, which does not validate the pages that it reads."""
        pages, number = self.pages, self.info.root
        self._lookups += 1
        for level in range(1, self.info.depth):
            branch = self._branches.get(number)
            if branch is None and self._lookups > _MAX_IN_PLACE_LOOKUPS:
                branch = self.page(number, level)
            if branch is None:
                number = pages.child(self.search(number, key, BRANCH_PAGE)[1])
            else:
                number = branch.items[bisect_right(branch.keys, key, 1) - 1]
        found, start, size, _ = pages.record(self.search(number, key, LEAF_PAGE)[1])
        return pages.view[start : start + size] if found == key else None


class PageCursor(Cursor):
    """A cursor over a B-tree of a commit, which validates each page that it enters."""

    def __init__(self, tree: BTree) -> None:
        self._tree = tree
        # The branches above the leaf, each with the position of the child taken and the branch's bounds.
        self.path: list[tuple[Page, int, Bounds]] = []
        self.leaf = Page(0, True, [], [])
        self._position = 0

    def key(self) -> bytes:
        return self.leaf.keys[self._position]

    def value(self) -> memoryview:
        return self._tree.pages.value(*self.leaf.items[self._position])

    def value_ref(self) -> ValueRef:
        return ValueRef(*self.leaf.items[self._position])

    def last(self) -> bool:
        return self._from_root(lambda page: len(page.keys) - 1)

    def next(self) -> bool:
        self._position += 1
        return self._position < len(self.leaf.keys) or self._step_leaf(1)

    def prev(self) -> bool:
        self._position -= 1
        return self._position >= 0 or self._step_leaf(-1)

    def set_range(self, key: bytes) -> bool:
        return self.enter_leaf(key) and (self._position < len(self.leaf.keys) or self._step_leaf(1))

    def enter_leaf(self, key: bytes) -> bool:
        """Move to the position at which `key` would be inserted, which may be past a leaf's last record."""
        return self._from_root(
            lambda page: bisect_left(page.keys, key) if page.is_leaf else bisect_right(page.keys, key, 1) - 1
        )

    def _from_root(self, choose: Callable[[Page], int]) -> bool:
        self.path = []
        return self._tree.info.depth > 0 and self._descend(self._tree.info.root, _UNBOUNDED, choose)

    def _descend(self, number: int, bounds: Bounds, choose: Callable[[Page], int]) -> bool:
        """Go down from a page to a leaf. `choose` gives the position to take in each page."""
        while not (page := self._tree.page(number, len(self.path) + 1, bounds)).is_leaf:
            position = choose(page)
            self.path.append((page, position, bounds))
            number, bounds = page.items[position], child_bounds(page, position, bounds)
        self.leaf, self._position = page, choose(page)
        return True

    def _step_leaf(self, step: int) -> bool:
        """Move to the start of the next leaf (`step` 1), or to the end of the previous one (-1)."""
        while self.path:
            page, position, bounds = self.path.pop()
            if 0 <= (position := position + step) < len(page.keys):
                self.path.append((page, position, bounds))
                return self._descend(
                    page.items[position],
                    child_bounds(page, position, bounds),
                    lambda child: 0 if step > 0 else len(child.keys) - 1,
                )
        return False
