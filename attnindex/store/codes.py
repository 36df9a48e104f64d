"""The table that every query scans: blocks of rows [id, code], in id order.

A block's key is an id no higher than its first row's, and higher than any in the block before it.
"""

import numpy as np

from attnindex.store.tables import CHECKSUM_BYTES, CODES, ID_BYTES, Tables, id_key

WORD = np.dtype("<u8")

# New rows go to a block of one page, so that an add rewrites one page, and needs no run of free ones.
_TAIL_BYTES = 4096 - 16 - CHECKSUM_BYTES
# Small blocks are joined up to this size, at which a scan's cost per block no longer shows.
_BLOCK_BYTES = 16 * 4096 - 16 - CHECKSUM_BYTES

# Blocks that passed their checksum, as key -> checksum.
Verified = dict[bytes, bytes]


def append_code(tables: Tables, image_id: int, code: np.ndarray) -> None:
    row = image_id.to_bytes(ID_BYTES, "little") + code.tobytes()
    cursor = tables.cursor(CODES)
    if cursor.last():
        key = bytes(cursor.key())
        if len(cursor.value()) - CHECKSUM_BYTES + len(row) <= _TAIL_BYTES:
            tables.put(CODES, key, b"".join([tables.get(CODES, key), row]))
            return
        _gather_tail(tables)
    tables.put(CODES, id_key(image_id), row, last=True)


def _gather_tail(tables: Tables) -> None:
    """Join the last blocks into one, when there are enough one-page blocks to fill it."""
    keys, total = [], 0
    for key, value in tables.cursor(CODES).iterprev():
        size = len(value) - CHECKSUM_BYTES
        if size > _BLOCK_BYTES // 2 or total + size > _BLOCK_BYTES:
            break
        keys.append(bytes(key))
        total += size
    if len(keys) > 1 and total > _BLOCK_BYTES - _TAIL_BYTES:
        _join(tables, keys[::-1])


def _join(tables: Tables, keys: list[bytes]) -> None:
    joined = b"".join(tables.get(CODES, key) for key in keys)
    for key in keys[1:]:
        tables.delete(CODES, key)
    tables.put(CODES, keys[0], joined)


def _locate(tables: Tables, image_id: int, code_bytes: int) -> tuple[bytes, memoryview, slice]:
    """Return the key and content of the block that holds an image, and the place of its row."""
    cursor = tables.cursor(CODES)
    if cursor.prev() if cursor.set_range(id_key(image_id + 1)) else cursor.last():
        key, row_bytes = bytes(cursor.key()), ID_BYTES + code_bytes
        block = tables.get(CODES, key)
        for row in np.flatnonzero(np.frombuffer(block, WORD)[:: row_bytes // WORD.itemsize] == image_id):
            return key, block, slice(row * row_bytes, (row + 1) * row_bytes)
    raise tables.damaged(CODES, id_key(image_id), "is missing")


def read_code(tables: Tables, image_id: int, code_bytes: int) -> np.ndarray:
    _, block, row = _locate(tables, image_id, code_bytes)
    return np.frombuffer(bytes(block[row]), np.uint8, offset=ID_BYTES)


def remove_code(tables: Tables, image_id: int, code_bytes: int) -> None:
    key, block, row = _locate(tables, image_id, code_bytes)
    rest = b"".join([block[: row.start], block[row.stop :]])
    if not rest:
        tables.delete(CODES, key)
        return
    tables.put(CODES, key, rest)
    # Joining thinned neighbours keeps the number of blocks in proportion to the images that are left.
    for step in ("prev", "next"):
        cursor = tables.cursor(CODES)
        cursor.set_key(key)
        if getattr(cursor, step)() and len(cursor.value()) + len(rest) <= _BLOCK_BYTES:
            _join(tables, sorted([key, bytes(cursor.key())]))
            return


def read_blocks(tables: Tables, code_bytes: int, count: int, verified: Verified) -> list[np.ndarray]:
    """Return every block as an aligned, read-only array of words, in place in the map where it can be."""
    row_bytes = ID_BYTES + code_bytes
    blocks, rows = [], 0
    tables.inspect((CODES,))
    for view, value in tables.cursor(CODES):
        key, seal = bytes(view), bytes(value[-CHECKSUM_BYTES:])
        if verified.get(key) != seal:
            tables.unsealed(CODES, key, value)
            verified[key] = seal
        shape = (len(value) - CHECKSUM_BYTES) // row_bytes, row_bytes // WORD.itemsize
        block = np.ndarray(shape, WORD, value)
        if not block.flags.aligned:  # A small value lies among others in its page.
            block = block.copy()
            block.flags.writeable = False
        blocks.append(block)
        rows += shape[0]
    if rows != count:
        raise tables.miscounted(CODES, rows, count)
    if len(verified) > 2 * len(blocks):
        verified.clear()  # Mostly blocks that are gone.
    return blocks
