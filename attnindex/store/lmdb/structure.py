"""Checking pages: all those of a commit, or just those that LMDB is about to step into as it writes."""

import struct
from collections import Counter
from collections.abc import Iterator

import numpy as np

from attnindex.errors import DamagedIndexError
from attnindex.store.lmdb.commits import Commit, free_numbers
from attnindex.store.lmdb.cursors import AFTER_ALL_KEYS
from attnindex.store.lmdb.locking import OpenFile
from attnindex.store.lmdb.pages import (
    BRANCH,
    HEAD,
    HEADER_PAGES,
    IS_TABLE,
    LEAF,
    NODE,
    NUMBER,
    NUMERIC,
    OVERFLOW,
    OVERFLOW_HEAD,
    OVERFLOWS,
    Page,
    Pages,
    Tree,
    Value,
    damaged,
)
from attnindex.store.lmdb.trees import Bounds, BTree

_TREE_FLAGS = 0x7E  # Those that change how LMDB reads a tree.
_FEW_CHILDREN = 5  # A branch with fewer may become too empty through one delete.

_Way = tuple[tuple[int, int], ...]  # The branches above a page, and the position taken in each.


class PageCheck:
    """What is wrong with the pages of a commit, each of which must have exactly one use.

    Attributes
    ----------
    headless
        Runs of overflow pages whose first bytes, which say how long the run is, are damaged.
    problems
        All other damage.
    """

    def __init__(self, commit: Commit) -> None:
        self.problems: list[DamagedIndexError] = []
        self.headless: list[range] = []
        self._commit = commit
        self._uses = np.zeros(commit.header.last_page + 1, np.uint8)
        self._uses[:HEADER_PAGES] = 1

    def all(self) -> "PageCheck":
        commit = self._commit
        self.free_pages()
        self._tree(commit.header.tables, node_flags={IS_TABLE})
        for tree in commit.tables.values():
            self._tree(tree)
        if not self.problems and len(wrong := np.flatnonzero(self._uses != 1)):
            self._report(f"page {wrong[0]} has {self._uses[wrong[0]]} uses, not one")
        return self

    def free_pages(self) -> "PageCheck":
        commit = self._commit
        for page in self._pages(commit.header.free, NUMERIC, {0, OVERFLOWS}):
            try:
                for item in page.items if page.is_leaf else ():
                    commit.check_free(numbers := free_numbers(commit.pages, commit.pages.value(*item)))
                    self._uses[numbers] += 1
            except DamagedIndexError as error:
                self.problems.append(error)
        return self

    def messages(self) -> list[str]:
        headless = [self._commit.pages.overwritten(run.start) for run in self.headless]
        return [str(error) for error in self.problems + headless]

    def _report(self, fault: str) -> None:
        self.problems.append(damaged(self._commit.path, fault))

    def _tree(self, tree: Tree, node_flags: set[int] | None = None) -> None:
        for _ in self._pages(tree, 0, node_flags or {0, OVERFLOWS}):
            pass

    def _pages(self, tree: Tree, flags: int, node_flags: set[int]) -> Iterator[Page]:
        """Yield the sound pages of a tree, and note their uses and all damage."""
        pages, before = self._commit.pages, len(self.problems)
        counts: Counter[str] = Counter(branches=0, leaves=0, overflows=0, entries=0)
        try:
            walk = BTree(pages, tree).walk(self.problems.append)
        except DamagedIndexError as error:
            self.problems.append(error)
            return
        for page in walk:
            self._uses[page.number : page.number + 1] += 1
            counts["leaves" if page.is_leaf else "branches"] += 1
            if page.is_leaf and not is_safe_leaf(self._commit, page, node_flags):
                self.problems.append(pages.overwritten(page.number))
                continue
            for item in page.items if page.is_leaf else ():
                if item[2] == OVERFLOWS:
                    if (run := pages.recorded_run(value := Value(*item))) is None:
                        self.headless.append(run := pages.run(value))
                    self._uses[run.start : run.stop] += 1
                    counts["overflows"] += len(run)
            counts["entries"] += len(page.keys) * page.is_leaf
            yield page
        if len(self.problems) == before and (
            tree.flags & _TREE_FLAGS != flags
            or any(getattr(tree, name) != count for name, count in counts.items())
        ):
            self._report(f"the tree under page {tree.root} is not as it is described")


def is_safe_leaf(commit: Commit, leaf: Page, node_flags: set[int]) -> bool:
    """Tell whether all values of a leaf are of the expected kinds, and lie inside the commit."""
    first = HEADER_PAGES * commit.pages.size
    return all(
        flags in node_flags and first <= start <= commit.length - size for start, size, flags in leaf.items
    )


def require_sound(commit: Commit, file: OpenFile) -> None:
    """Raise unless all pages are sound, or only values are hit, which a write may then remove."""
    checked = PageCheck(commit).all()
    for problem in checked.problems:
        raise problem
    for run in checked.headless:  # Every other page is accounted for, so these are the value's own.
        file.write(run.start * commit.pages.size, OVERFLOW_HEAD.pack(run.start, OVERFLOW, len(run)))


def _bounds(pages: Pages, way: _Way) -> Bounds:
    low, high = b"", None
    for number, position in way:
        low = pages.key(number, position) if position else low
        high = pages.key(number, position + 1) if position + 1 < pages.nodes(number) else high
    return low, high


class Guard:
    """Checks the pages on the way to a key before LMDB goes there, since a damaged one could crash it.

    A page that was checked stays trusted, as whatever LMDB writes there later comes from checked pages.
    """

    def __init__(self) -> None:
        self._pages: set[int] = set()
        self._ends: set[bytes] = set()
        self._free_pages_checked = False

    def begin(self, commit: Commit, file: OpenFile) -> None:
        """Take the commit that a write transaction builds on."""
        if not self._free_pages_checked and PageCheck(commit).free_pages().messages():
            require_sound(commit, file)
        self._commit, self._file, self._free_pages_checked = commit, file, True
        self._last: object = None

    def trust(self, written: list[int]) -> None:
        self._pages.update(written)

    def end(self) -> None:
        del self._commit, self._file

    def check(self, table: bytes, key: bytes, *, deleting: bool = False) -> None:
        """Check the pages down to `key`, and those beside them that a cursor's step or a delete may reach."""
        tree = self._commit.tree(table)
        if tree.tree.depth and self._last not in ((table, key, deleting), (table, key, True)):
            self._descend(tree, tree.tree.root, (), key, deleting)
            self._last = table, key, deleting

    def check_end(self, table: bytes) -> None:
        """Check the way to a table's end, once: from then on, appending there rewrites it."""
        if table not in self._ends:
            self.check(table, AFTER_ALL_KEYS)
            self._ends.add(table)

    def _descend(self, tree: BTree, number: int, way: _Way, key: bytes, deleting: bool) -> list[int]:
        """Check from a page down, and return the sides (-1, 1) on which its neighbours may be reached."""
        pages, is_leaf = tree.pages, len(way) + 1 == tree.tree.depth
        self._check_page(tree, number, way)
        try:
            position, node = tree.search(number, key, LEAF if is_leaf else BRANCH)
        except (IndexError, struct.error):
            raise pages.overwritten(number) from None
        count = pages.nodes(number)
        if is_leaf:
            self._check_value(node, key)
        else:
            child = pages.child(number, position)
            for side in self._descend(tree, child, (*way, (number, position)), key, deleting):
                if 0 <= (beside := position + side) < count:
                    self._check_edges(tree, pages.child(number, beside), (*way, (number, beside)))
        if deleting and (is_leaf or count < _FEW_CHILDREN):  # A page that gets too empty joins a neighbour.
            return [-1, 1]
        return [-1] * (position < 2) + [1] * (position >= count - 2)

    def _check_edges(self, tree: BTree, number: int, way: _Way) -> None:
        """Check a page, and the ways down to its first and last keys."""
        self._check_page(tree, number, way)
        if len(way) + 1 < tree.tree.depth:
            for position in (0, tree.pages.nodes(number) - 1):
                self._check_edges(tree, tree.pages.child(number, position), (*way, (number, position)))

    def _check_page(self, tree: BTree, number: int, way: _Way) -> None:
        if number not in self._pages:
            page = tree.ordered_page(number, len(way) + 1, _bounds(tree.pages, way))
            if page.is_leaf and not is_safe_leaf(self._commit, page, {0, OVERFLOWS}):
                raise tree.pages.overwritten(number)
            self._pages.add(number)

    def _check_value(self, node: int, key: bytes) -> None:
        pages = self._commit.pages
        size, flags, key_size = NODE.unpack_from(pages.map, node)
        end = node + NODE.size + key_size
        if flags == OVERFLOWS and pages.map[end - key_size : end] == key:
            value = Value(NUMBER.unpack_from(pages.map, end)[0] * pages.size + HEAD.size, size, flags)
            if pages.recorded_run(value) != pages.run(value):
                require_sound(self._commit, self._file)
