"""A kernel that looks up many ids in a B-tree. A query reads thousands, which Python would do too slowly."""

import numpy as np

from attnindex.jit import Array1, Array2, Out1, helper, i64, kernel, u8, u64
from attnindex.store.lmdb.pages import BRANCH_PAGE, LEAF_PAGE, NODE_HEADER, OVERFLOW_NODE, PAGE_HEADER, U64

_KIND_OFFSET = 10  # The offset of a page's kind in its `PAGE_HEADER`.
_GAP_START_OFFSET = 12  # The offset of the field that says where the page's array of node offsets ends.
_FLAGS_OFFSET = 4  # The offset of a node's flags in its `NODE_HEADER`.
_KEY_SIZE_OFFSET = 6  # The offset of its key's size.
_PAGE_HEADER_BYTES = PAGE_HEADER.size  # A kernel cannot read the attributes of a `Struct`.
_NODE_HEADER_BYTES = NODE_HEADER.size
_U64_BYTES = U64.size


@kernel
def look_up_ids(
    file: Array1[u8], page_size: int, root: int, depth: int, ids: Array1[i64]
) -> tuple[Array2[i64], Array2[i64]]:
    """Return the start and end in the file of each id's value, and the pages on the path to it.

    The keys are ids as 8 big-endian bytes. If a key is absent or a page is malformed, the value ends at 0.
    """
    spans, paths = np.zeros((len(ids), 2), i64), np.zeros((len(ids), depth), i64)
    for i in range(len(ids)):
        node = _descend(file, page_size, root, ids[i], paths[i])
        if node and _node_id(file, node) == ids[i]:
            start = node + _NODE_HEADER_BYTES + _U64_BYTES
            if _read_uint(file, node + _FLAGS_OFFSET, 2) == OVERFLOW_NODE:
                start = _read_uint(file, start, _U64_BYTES) * page_size + _PAGE_HEADER_BYTES
            spans[i, 0], spans[i, 1] = start, start + _read_uint(file, node, 4)
    return spans, paths


@helper
def _descend(file: Array1[u8], page_size: int, page: int, wanted: int, path: Out1[i64]) -> int:
    """Fill `path`, and return the offset of the last leaf node whose key is at most `wanted`, or 0."""
    node = 0
    for level in range(len(path)):
        path[level], base = page, page * page_size
        kind = LEAF_PAGE if level == len(path) - 1 else BRANCH_PAGE
        if _read_uint(file, base, _U64_BYTES) != page or _read_uint(file, base + _KIND_OFFSET, 2) != kind:
            return 0
        low, high = 0, (_read_uint(file, base + _GAP_START_OFFSET, 2) - _PAGE_HEADER_BYTES) // 2
        while high - low > 1:
            middle = (low + high) // 2
            if wanted < _node_id(file, base + _read_uint(file, base + _PAGE_HEADER_BYTES + 2 * middle, 2)):
                high = middle
            else:
                low = middle
        node = base + _read_uint(file, base + _PAGE_HEADER_BYTES + 2 * low, 2)
        page = _read_uint(file, node, 6)
    return node


@helper
def _node_id(file: Array1[u8], node: int) -> int:
    """Return a node's key as an id, or -1 if it is not one."""
    if (
        not 0 <= node <= len(file) - _NODE_HEADER_BYTES - _U64_BYTES
        or _read_uint(file, node + _KEY_SIZE_OFFSET, 2) != _U64_BYTES
    ):
        return -1
    key = 0
    for byte in range(_U64_BYTES):
        key = key << 8 | int(i64(file[u64(node + _NODE_HEADER_BYTES + byte)]))
    return key


@helper
def _read_uint(file: Array1[u8], start: int, size: int) -> int:
    """Read a little-endian integer of `size` bytes. Return -1 if it is not inside the file."""
    if not 0 <= start <= len(file) - size:
        return -1
    number = 0
    for byte in range(size):
        number |= int(i64(file[u64(start + byte)])) << 8 * byte
    return number
