"""The table that every query scans: blocks of rows [id, code], in id order.

A block's key is an id no higher than its first row's, and higher than any in the block before it.
"""

from dataclasses import dataclass

import numpy as np

from attnindex.store.blocks import UINT64, Verified, read_blocks
from attnindex.store.tables import CHECKSUM_BYTES, ID_BYTES, Table, Tables, id_key

# New rows go to a last block that fits one page (less LMDB's 16-byte page header). An add then rewrites
# only that page, and LMDB need not find several free pages in a row.
_TAIL_BYTES = 4096 - 16 - CHECKSUM_BYTES
# Small blocks are joined up to this size, at which a scan's overhead for each block is negligible.
_BLOCK_BYTES = 16 * 4096 - 16 - CHECKSUM_BYTES


@dataclass(frozen=True, eq=False)
class Codes:
    """The codes of all images, where they lie in the memory map. Valid only while its snapshot is open.

    Attributes
    ----------
    blocks
        uint64 arrays with one row [id, code] for each image.
    starts, offsets
        Block `i` lies at the address `starts[i]`, and holds the images `offsets[i]:offsets[i + 1]`.
    ids
        The id of each image, in rising order.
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
        if len(cursor.value()) - CHECKSUM_BYTES + len(row) <= _TAIL_BYTES:
            tables.put(Table.CODES, key, b"".join([tables.get(Table.CODES, key), row]))
            return
        _gather_tail(tables)
    tables.put(Table.CODES, id_key(image_id), row, last=True)


def _gather_tail(tables: Tables) -> None:
    """Join the last blocks into one, when there are enough one-page blocks to fill it."""
    keys, total = [], 0
    for key, value in reversed(tables.cursor(Table.CODES)):
        size = len(value) - CHECKSUM_BYTES
        if size > _BLOCK_BYTES // 2 or total + size > _BLOCK_BYTES:
            break
        keys.append(key)
        total += size
    if len(keys) > 1 and total > _BLOCK_BYTES - _TAIL_BYTES:
        _join(tables, keys[::-1])


def _join(tables: Tables, keys: list[bytes]) -> None:
    joined = b"".join(tables.get(Table.CODES, key) for key in keys)
    for key in keys[1:]:
        tables.delete(Table.CODES, key)
    tables.put(Table.CODES, keys[0], joined)


def _locate(tables: Tables, image_id: int, code_bytes: int) -> tuple[bytes, memoryview, slice]:
    """Return the key and content of the block that holds an image, and the place of its row."""
    cursor = tables.cursor(Table.CODES)
    if cursor.prev() if cursor.set_range(id_key(image_id + 1)) else cursor.last():
        key, row_bytes = cursor.key(), ID_BYTES + code_bytes
        block = tables.get(Table.CODES, key)
        for row in np.flatnonzero(np.frombuffer(block, UINT64)[:: row_bytes // UINT64.itemsize] == image_id):
            return key, block, slice(row * row_bytes, (row + 1) * row_bytes)
    raise tables.damaged(Table.CODES, id_key(image_id), "is missing")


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
    # Joining thinned neighbours keeps the number of blocks in proportion to the images that are left.
    for step in ("prev", "next"):
        cursor = tables.cursor(Table.CODES)
        cursor.set_key(key)
        if getattr(cursor, step)() and len(cursor.value()) + len(rest) <= _BLOCK_BYTES:
            _join(tables, sorted([key, cursor.key()]))
            return


def read_codes(tables: Tables, code_bytes: int, count: int, verified: Verified) -> Codes:
    """Return all codes, which must be those of `count` images."""
    row_words = (ID_BYTES + code_bytes) // UINT64.itemsize
    _, _, arrays, starts, lengths = read_blocks(tables, Table.CODES, verified)
    offsets = np.concatenate([[0], np.cumsum(lengths // row_words)], dtype=np.int64)
    if offsets[-1] != count:
        raise tables.miscounted(Table.CODES, offsets[-1], count)
    blocks = [array.reshape(-1, row_words) for array in arrays]
    ids = np.concatenate([np.empty(0, UINT64), *(block[:, 0] for block in blocks)]).view(np.int64)
    ids.flags.writeable = False
    return Codes(blocks, starts, offsets, ids, ID_BYTES + code_bytes)
