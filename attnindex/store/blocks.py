"""Tables whose records are arrays of 64-bit words, which kernels read in place in the memory map."""

from typing import NamedTuple

import numpy as np

from attnindex.store.tables import CHECKSUM_BYTES, Tables

UINT64 = np.dtype("<u8")

# The checksums of a table's blocks that have been verified, by key, so that each block is hashed only once.
Verified = dict[bytes, bytes]


class Blocks(NamedTuple):
    """All records of a table, in key order. An address is valid for as long as its array is alive."""

    arrays: list[np.ndarray]
    addresses: np.ndarray
    lengths: np.ndarray  # These are counted in words.


def read_blocks(tables: Tables, table: bytes, verified: Verified) -> Blocks:
    """Return the blocks as aligned, read-only arrays. Only those that LMDB did not align are copied."""
    checksums, arrays = {}, []
    for key, value in tables.cursor(table):
        checksums[key] = bytes(value[-CHECKSUM_BYTES:])
        if verified.get(key) != checksums[key]:
            tables.verify(table, key, value)
            verified[key] = checksums[key]
        array = np.frombuffer(value, UINT64, (len(value) - CHECKSUM_BYTES) // UINT64.itemsize)
        if not array.flags.aligned:  # A small value shares its page with others, at any even offset.
            array = array.copy()
            array.flags.writeable = False
        arrays.append(array)
    if len(verified) > 2 * len(checksums):  # Forget the blocks that no longer exist.
        for key in set(verified).difference(checksums):
            verified.pop(key, None)
    return Blocks(
        arrays=arrays,
        addresses=np.array([array.ctypes.data for array in arrays], np.int64),
        lengths=np.array(list(map(len, arrays)), np.int64),
    )
