"""The table of codes, which every query scans. It holds blocks of rows [id, code], in id order.

A block's key is an id that is at most that of its first row, and above every id in the previous block.
"""

from dataclasses import dataclass

import numpy as np

from attnindex.store.blocks import UINT64, Verified, read_blocks
from attnindex.store.tables import CHECKSUM_BYTES, ID_BYTES, Table, Tables, id_key

# New rows are appended to a tail block that fits in one page, less LMDB's 16-byte page header. An add then
# rewrites only that page, and LMDB need not find a run of consecutive free pages.
_MAX_TAIL_BYTES = 4096 - 16 - CHECKSUM_BYTES
# Small blocks are merged up to this size, at which a scan's overhead for each block is negligible.
_MAX_BLOCK_BYTES = 16 * 4096 - 16 - CHECKSUM_BYTES


@dataclass(frozen=True, eq=False)
class Codes:
    """The codes of all images, as views of the memory map. They are valid only while the snapshot is open.

    Attributes
    ----------
    blocks
        uint64 arrays with one row [id, code] for each image.
    starts, offsets
        Block `i` begins at the address `starts[i]`, and holds the images `offsets[i]:offsets[i + 1]`.
    ids
        The id of each image, in ascending order.
    """

    blocks: list[np.ndarray]
    starts: np.ndarray
    offsets: np.ndarray
    ids: np.ndarray
    row_bytes: int

    def rows(self, images: np.ndarray) -> np.ndarray:
        """Return the addresses of the rows of these images, given by their positions in `ids`."""
        block = np.searchsorted(self.offsets, images, side="right") - 1
        return self.starts[block] + self.row_bytes * (images - self.offsets[block])


def append_code(tables: Tables, image_id: int, code: np.ndarray) -> None:
    row = image_id.to_bytes(ID_BYTES, "little") + code.tobytes()
    cursor = tables.cursor(Table.CODES)
    if cursor.last():
        key = cursor.key()
        if len(cursor.value()) - CHECKSUM_BYTES + len(row) <= _MAX_TAIL_BYTES:
            tables.put(Table.CODES, key, b"".join([tables.get(Table.CODES, key), row]))
            return
        _merge_tail(tables)
    tables.put(Table.CODES, id_key(image_id), row, last=True)


def _merge_tail(tables: Tables) -> None:
    """Merge the one-page blocks at the end of the table, once there are enough to fill a large block."""
    keys, total = [], 0
    for key, value in reversed(tables.cursor(Table.CODES)):
        size = len(value) - CHECKSUM_BYTES
        if size > _MAX_BLOCK_BYTES // 2 or total + size > _MAX_BLOCK_BYTES:
            break
        keys.append(key)
        total += size
    if len(keys) > 1 and total > _MAX_BLOCK_BYTES - _MAX_TAIL_BYTES:
        _merge_blocks(tables, keys[::-1])


def _merge_blocks(tables: Tables, keys: list[bytes]) -> None:
    joined = b"".join(tables.get(Table.CODES, key) for key in keys)
    for key in keys[1:]:
        tables.delete(Table.CODES, key)
    tables.put(Table.CODES, keys[0], joined)


def _locate(tables: Tables, image_id: int, code_bytes: int) -> tuple[bytes, memoryview, slice]:
    """Return the key and payload of the block that holds an image, and the slice of the image's row."""
    cursor = tables.cursor(Table.CODES)
    if cursor.seek_before(id_key(image_id + 1)):
        key, row_bytes = cursor.key(), ID_BYTES + code_bytes
        block = tables.get(Table.CODES, key)
        for row in np.flatnonzero(np.frombuffer(block, UINT64)[:: row_bytes // UINT64.itemsize] == image_id):
            return key, block, slice(row * row_bytes, (row + 1) * row_bytes)
    raise tables.damage_error(Table.CODES, id_key(image_id), "is missing")


def read_code(tables: Tables, image_id: int, code_bytes: int) -> np.ndarray:
    _, block, row = _locate(tables, image_id, code_bytes)
    return np.frombuffer(bytes(block[row]), np.uint8, offset=ID_BYTES)


def remove_code(tables: Tables, image_id: int, code_bytes: int) -> None:
    key, block, row = _locate(tables, image_id, code_bytes)
    rest = b"".join([block[: row.start], block[row.stop :]])
    if not rest:
        tables.delete(Table.CODES, key)
        return
    tables.put(Table.CODES, key, rest)
    # Merging a block with a small neighbour keeps the number of blocks proportional to the number of images.
    cursor = tables.cursor(Table.CODES)
    for move in (cursor.prev, cursor.next):
        if cursor.set_key(key) and move() and len(cursor.value()) + len(rest) <= _MAX_BLOCK_BYTES:
            _merge_blocks(tables, sorted([key, cursor.key()]))
            return


def read_codes(tables: Tables, code_bytes: int, count: int, verified: Verified) -> Codes:
    """Return all codes. Raise unless there are `count` of them."""
    row_words = (ID_BYTES + code_bytes) // UINT64.itemsize
    found = read_blocks(tables, Table.CODES, verified)
    offsets = np.concatenate([[0], np.cumsum(found.lengths // row_words)], dtype=np.int64)
    if offsets[-1] != count:
        raise tables.count_error(Table.CODES, offsets[-1], count)
    blocks = [array.reshape(-1, row_words) for array in found.arrays]
    ids = np.concatenate([np.empty(0, UINT64), *(block[:, 0] for block in blocks)]).view(np.int64)
    ids.flags.writeable = False
    return Codes(
        blocks=blocks, starts=found.addresses, offsets=offsets, ids=ids, row_bytes=ID_BYTES + code_bytes
    )
