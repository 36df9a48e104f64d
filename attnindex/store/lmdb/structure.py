"""Validating pages: either all pages of a commit, or only those that a write is about to touch."""

import struct
from collections import Counter
from collections.abc import Iterator

import numpy as np

from attnindex.errors import DamagedIndexError
from attnindex.store.lmdb.commits import Commit, decode_free_record
from attnindex.store.lmdb.cursors import AFTER_ALL_KEYS
from attnindex.store.lmdb.locking import OpenFile
from attnindex.store.lmdb.pages import (
    BRANCH_PAGE,
    HEADER_PAGES,
    INTEGER_KEYS,
    LEAF_PAGE,
    OVERFLOW_HEADER,
    OVERFLOW_NODE,
    OVERFLOW_PAGE,
    TABLE_NODE,
    Page,
    Pages,
    TreeInfo,
    ValueRef,
    damage_error,
)
from attnindex.store.lmdb.trees import Bounds, BTree

_TREE_FLAGS = 0x7E  # The flags that change how LMDB reads a tree.
_MIN_STABLE_CHILDREN = 5  # One delete may cause a branch with fewer children to be rebalanced.

# The branches above a page, each as its page number and the position of the child taken.
_Path = tuple[tuple[int, int], ...]


class PageCheck:
    """A check of the pages of a commit. Each page must be well formed and have exactly one use.

    Attributes
    ----------
    damaged_runs
        The runs of overflow pages whose header, which gives the run's length, is damaged.
    problems
        All other damage.
    """

    def __init__(self, commit: Commit) -> None:
        self.problems: list[DamagedIndexError] = []
        self.damaged_runs: list[range] = []
        self._commit = commit
        self._uses = np.zeros(commit.header.last_page + 1, np.uint8)
        self._uses[:HEADER_PAGES] = 1

    def all(self) -> "PageCheck":
        """Check the free list, the list of tables, and every table."""
        commit = self._commit
        self.free_list()
        self._check_tree(commit.header.tables, {TABLE_NODE})
        for tree in commit.tables.values():
            self._check_tree(tree, {0, OVERFLOW_NODE})
        if not self.problems and len(wrong := np.flatnonzero(self._uses != 1)):
            self._report(f"page {wrong[0]} has {self._uses[wrong[0]]} uses, not one")
        return self

    def free_list(self) -> "PageCheck":
        """Check only the free list."""
        commit = self._commit
        for page in self._walk(commit.header.free, INTEGER_KEYS, {0, OVERFLOW_NODE}):
            try:
                for item in page.items if page.is_leaf else ():
                    commit.check_free(numbers := decode_free_record(commit.pages, commit.pages.value(*item)))
                    self._uses[numbers] += 1
            except DamagedIndexError as error:
                self.problems.append(error)
        return self

    def messages(self) -> list[str]:
        runs = [self._commit.pages.overwritten_error(run.start) for run in self.damaged_runs]
        return [str(error) for error in self.problems + runs]

    def _report(self, fault: str) -> None:
        self.problems.append(damage_error(self._commit.path, fault))

    def _check_tree(self, tree: TreeInfo, node_flags: set[int]) -> None:
        for _ in self._walk(tree, 0, node_flags):
            pass

    def _walk(self, tree: TreeInfo, flags: int, node_flags: set[int]) -> Iterator[Page]:
        """Yield the intact pages of a tree, while counting the uses of pages and recording all damage."""
        pages, before = self._commit.pages, len(self.problems)
        counts: Counter[str] = Counter(branches=0, leaves=0, overflows=0, entries=0)
        try:
            btree = BTree(pages, tree)
        except DamagedIndexError as error:
            self.problems.append(error)
            return
        for page in btree.walk(self.problems.append):
            self._uses[page.number : page.number + 1] += 1
            counts["leaves" if page.is_leaf else "branches"] += 1
            if page.is_leaf and not is_safe_leaf(self._commit, page, node_flags):
                self.problems.append(pages.overwritten_error(page.number))
                continue
            for item in page.items if page.is_leaf else ():
                if item[2] == OVERFLOW_NODE:
                    if (run := pages.recorded_run(value := ValueRef(*item))) is None:
                        self.damaged_runs.append(run := pages.run(value))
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
    """Return whether every node of a leaf has one of `node_flags`, and its value lies within the commit."""
    first_byte = HEADER_PAGES * commit.pages.size
    return all(
        flags in node_flags and first_byte <= start <= commit.length - size
        for start, size, flags in leaf.items
    )


def require_intact(commit: Commit, file: OpenFile) -> None:
    """Raise if the structure of the file is damaged.

    Damage within values does not count, because a write may remove those. A damaged header of an overflow run
    is repaired here, so that LMDB can free the run.
    """
    checked = PageCheck(commit).all()
    for problem in checked.problems:
        raise problem
    for run in checked.damaged_runs:  # Every other page is accounted for, so the run belongs to its value.
        file.write(run.start * commit.pages.size, OVERFLOW_HEADER.pack(run.start, OVERFLOW_PAGE, len(run)))


def _bounds(pages: Pages, path: _Path) -> Bounds:
    """Return the range of keys that the page at the end of `path` may hold."""
    low, high = b"", None
    for number, position in path:
        low = pages.key(number, position) if position else low
        high = pages.key(number, position + 1) if position + 1 < pages.nodes(number) else high
    return low, high


class PageGuard:
    """Validates the pages on the path to a key before LMDB reads them, since a damaged page could crash it.

    A validated page stays trusted, because whatever LMDB later writes there is derived from validated pages.
    """

    def __init__(self) -> None:
        self._trusted_pages: set[int] = set()
        self._checked_ends: set[bytes] = set()
        self._free_list_checked = False

    def begin(self, commit: Commit, file: OpenFile) -> None:
        """Start to guard a write transaction that builds on `commit`."""
        if not self._free_list_checked and PageCheck(commit).free_list().messages():
            require_intact(commit, file)
        self._commit, self._file, self._free_list_checked = commit, file, True
        self._last_checked: object = None

    def trust(self, written: list[int]) -> None:
        self._trusted_pages.update(written)

    def end(self) -> None:
        del self._commit, self._file

    def check(self, table: bytes, key: bytes, *, deleting: bool = False) -> None:
        """Validate the path to `key`, and the sibling pages that a cursor's step or a delete may reach."""
        tree = self._commit.tree(table)
        if tree.info.depth and self._last_checked not in ((table, key, deleting), (table, key, True)):
            self._descend(tree, tree.info.root, (), key, deleting)
            self._last_checked = table, key, deleting

    def check_end(self, table: bytes) -> None:
        """Validate the path to a table's last key. Once is enough, since each append rewrites that path."""
        if table not in self._checked_ends:
            self.check(table, AFTER_ALL_KEYS)
            self._checked_ends.add(table)

    def _descend(self, tree: BTree, number: int, path: _Path, key: bytes, deleting: bool) -> list[int]:
        """Validate from a page down. Return the sides (-1, 1) on which LMDB may reach its siblings."""
        pages, is_leaf = tree.pages, len(path) + 1 == tree.info.depth
        self._check_page(tree, number, path)
        try:
            position, node = tree.search(number, key, LEAF_PAGE if is_leaf else BRANCH_PAGE)
        except (IndexError, struct.error):
            raise pages.overwritten_error(number) from None
        count = pages.nodes(number)
        if is_leaf:
            self._check_overflow_header(node, key)
        else:
            for side in self._descend(tree, pages.child(node), (*path, (number, position)), key, deleting):
                if 0 <= (sibling := position + side) < count:
                    self._check_edges(tree, (*path, (number, sibling)))
        # A page that underflows is merged with a sibling.
        if deleting and (is_leaf or count < _MIN_STABLE_CHILDREN):
            return [-1, 1]
        # A cursor's step may leave the page from near either end of it.
        return [-1] * (position < 2) + [1] * (position >= count - 2)

    def _check_edges(self, tree: BTree, path: _Path) -> None:
        """Validate the page at the end of `path`, and the paths from it down to its first and last keys."""
        number = tree.pages.child(tree.pages.node(*path[-1]))
        self._check_page(tree, number, path)
        if len(path) + 1 < tree.info.depth:
            for position in (0, tree.pages.nodes(number) - 1):
                self._check_edges(tree, (*path, (number, position)))

    def _check_page(self, tree: BTree, number: int, path: _Path) -> None:
        if number not in self._trusted_pages:
            page = tree.ordered_page(number, len(path) + 1, _bounds(tree.pages, path))
            if page.is_leaf and not is_safe_leaf(self._commit, page, {0, OVERFLOW_NODE}):
                raise tree.pages.overwritten_error(number)
            self._trusted_pages.add(number)

    def _check_overflow_header(self, node: int, key: bytes) -> None:
        """Validate the header of the value's overflow run, if the node holds `key` and has such a run."""
        pages = self._commit.pages
        found, *fields = pages.record(node)
        value = ValueRef(*fields)
        if found == key and value.flags == OVERFLOW_NODE and pages.recorded_run(value) != pages.run(value):
            require_intact(self._commit, self._file)
