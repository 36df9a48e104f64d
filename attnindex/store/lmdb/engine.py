"""What the store asks of LMDB, which does all writing, and the choice between its two builds."""

import sys
from collections.abc import Callable
from typing import Protocol

from attnindex.errors import StoreError
from attnindex.jit.prebuilt import bundled_code
from attnindex.store.lmdb.locking import Pins


class Engine(Protocol):
    """One write transaction of LMDB. A table is created at its first use; the table `None` lists them."""

    def get(self, table: bytes, key: bytes) -> memoryview | None: ...
    def put(self, table: bytes | None, key: bytes, value: bytes | memoryview, last: bool = False) -> bool: ...
    def delete(self, table: bytes, key: bytes) -> None: ...
    def seek(self, table: bytes, key: bytes, before: bool) -> bytes | None: ...
    def size(self, table: bytes) -> int: ...
    def commit(self) -> None: ...
    def close(self) -> None: ...


# Takes a path, the size of the map, and the pins. A draft has none: nobody reads it, and it is synced later.
Opener = Callable[[str, int, Pins | None], Engine]


def require_engine(path: str) -> Opener:
    """Return the LMDB in the edge wheel's library, or else that of the lmdb package."""
    if sys.platform == "emscripten":  # An LMDB of 32 bits would write files that no other build can read.
        raise StoreError(f"{path}: a browser cannot write an index; make it elsewhere, and open it read-only")
    if hasattr(bundled_code(), "attn_lmdb_open"):
        from attnindex.store.lmdb.bundled import BundledEngine

        return BundledEngine
    try:
        from attnindex.store.lmdb.packaged import PackagedEngine
    except ImportError:
        raise StoreError(f"{path}: writing an index needs the lmdb package: pip install lmdb") from None
    return PackagedEngine


def open_engine(path: str, map_size: int, pins: Pins | None) -> Engine:
    return require_engine(path)(path, map_size + -map_size % 2**16, pins)
