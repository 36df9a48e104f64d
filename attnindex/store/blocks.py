"""Tables whose records are arrays of 64-bit words, which kernels read in place in the memory map."""

from typing import NamedTuple

import numpy as np

from attnindex.store.tables import CHECKSUM_BYTES, Tables

UINT64 = np.dtype("<u8")

# For one table: the checksum of each block that has passed it, by key. A block is then hashed only once.
Verified = dict[bytes, bytes]


class Blocks(NamedTuple):
    """All records of a table, in key order. An address is valid while its array is."""

    keys: list[bytes]
    checksums: list[bytes]
    arrays: list[np.ndarray]
    addresses: np.ndarray
    lengths: np.ndarray  # In words.


def read_blocks(tables: Tables, table: bytes, verified: Verified) -> Blocks:
    """Return the blocks as aligned, read-only arrays. Only those that LMDB did not align are copied."""
    keys, checksums, arrays, addresses = [], [], [], []
    for key, value in tables.cursor(table):
        checksum = bytes(value[-CHECKSUM_BYTES:])
        if verified.get(key) != checksum:
            tables.unsealed(table, key, value)
            verified[key] = checksum
        array = np.frombuffer(value, UINT64, (len(value) - CHECKSUM_BYTES) // UINT64.itemsize)
        address = array.ctypes.data
        if address % UINT64.itemsize:  # A small value shares its page with others, at any even offset.
            array = array.copy()
            array.flags.writeable = False
            address = array.ctypes.data
        keys.append(key)
        checksums.append(checksum)
        arrays.append(array)
        addresses.append(address)
    if len(verified) > 2 * len(keys):  # Forget the blocks that are gone.
        for key in set(verified).difference(keys):
            verified.pop(key, None)
    return Blocks(
        keys, checksums, arrays, np.array(addresses, np.int64), np.array(list(map(len, arrays)), np.int64)
    )
