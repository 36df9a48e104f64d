"""Finding many records at once, by their ids. A search reads thousands, too many to look up in Python."""

import numpy as np

from attnindex.jit import Array1, Array2, Out1, helper, i64, kernel, u8, u64
from attnindex.store.lmdb.pages import BRANCH, HEAD, LEAF, NODE, NUMBER, OVERFLOWS

_KIND_AT, _LOWER_AT = 10, 12  # In a page's `HEAD`.
_FLAGS_AT, _KEY_SIZE_AT = 4, 6  # In a `NODE`.
_HEAD, _NODE, _NUMBER = HEAD.size, NODE.size, NUMBER.size


@kernel
def look_up(
    file: Array1[u8], page_size: int, root: int, depth: int, ids: Array1[i64]
) -> tuple[Array2[i64], Array2[i64]]:
    """Return where the value of each id starts and ends in the file, and the pages that lead to it.

    The keys are the ids in 8 big-endian bytes. Where anything is amiss, a value ends at 0.
    """
    spans, ways = np.zeros((len(ids), 2), i64), np.zeros((len(ids), depth), i64)
    for at in range(len(ids)):
        node = _descend(file, page_size, root, ids[at], ways[at])
        if node and _key(file, node) == ids[at]:
            start = node + _NODE + _NUMBER
            if _number(file, node + _FLAGS_AT, 2) == OVERFLOWS:
                start = _number(file, start, _NUMBER) * page_size + _HEAD
            spans[at, 0], spans[at, 1] = start, start + _number(file, node, 4)
    return spans, ways


@helper
def _descend(file: Array1[u8], page_size: int, page: int, wanted: int, way: Out1[i64]) -> int:
    """Return where the last node of a leaf starts whose key is at most `wanted`, or 0."""
    node = 0
    for level in range(len(way)):
        way[level], base = page, page * page_size
        kind = LEAF if level == len(way) - 1 else BRANCH
        if _number(file, base, _NUMBER) != page or _number(file, base + _KIND_AT, 2) != kind:
            return 0
        low, high = 0, (_number(file, base + _LOWER_AT, 2) - _HEAD) // 2
        while high - low > 1:
            middle = (low + high) // 2
            if wanted < _key(file, base + _number(file, base + _HEAD + 2 * middle, 2)):
                high = middle
            else:
                low = middle
        node = base + _number(file, base + _HEAD + 2 * low, 2)
        page = _number(file, node, 6)
    return node


@helper
def _key(file: Array1[u8], node: int) -> int:
    """Return the id that is a node's key, or -1."""
    if not 0 <= node <= len(file) - _NODE - _NUMBER or _number(file, node + _KEY_SIZE_AT, 2) != _NUMBER:
        return -1
    key = 0
    for byte in range(_NUMBER):
        key = key << 8 | int(i64(file[u64(node + _NODE + byte)]))
    return key


@helper
def _number(file: Array1[u8], start: int, size: int) -> int:
    """Return a little-endian number, or -1 if it is not inside the file."""
    if not 0 <= start <= len(file) - size:
        return -1
    number = 0
    for byte in range(size):
        number |= int(i64(file[u64(start + byte)])) << 8 * byte
    return number
