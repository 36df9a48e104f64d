"""The interface to LMDB, which does all writing, and the choice between its two builds."""

import sys
from collections.abc import Callable
from typing import Protocol

from attnindex.errors import StoreError
from attnindex.jit.prebuilt import bundled_code
from attnindex.store.lmdb.locking import Pins


class Engine(Protocol):
    """One LMDB write transaction. A table is created on first use, and the table `None` lists the others."""

    def get(self, table: bytes, key: bytes) -> memoryview | None: ...
    def put(self, table: bytes | None, key: bytes, value: bytes | memoryview, last: bool = False) -> bool: ...
    def delete(self, table: bytes, key: bytes) -> None: ...
    def seek(self, table: bytes, key: bytes, before: bool) -> bytes | None: ...
    def size(self, table: bytes) -> int: ...
    def commit(self) -> None: ...
    def close(self) -> None: ...


# Opens an engine, given a path, the size of the memory map, the pins, and whether a commit syncs the file.
# A draft is opened with no pins, which turns off locking, since nobody reads it yet.
EngineFactory = Callable[[str, int, Pins | None, bool], Engine]


def require_engine(path: str) -> EngineFactory:
    """Return the prebuilt library's LMDB if there is one, and otherwise that of the lmdb package."""
    if sys.platform == "emscripten":  # A 32-bit LMDB would write files that no other build can read.
        raise StoreError(f"{path}: a browser cannot write an index; make it elsewhere, and open it read-only")
    if hasattr(bundled_code(), "attn_lmdb_open"):
        from attnindex.store.lmdb.bundled import BundledEngine

        return BundledEngine
    try:
        from attnindex.store.lmdb.packaged import PackagedEngine
    except ImportError:
        raise StoreError(f"{path}: writing an index needs the lmdb package: pip install lmdb") from None
    return PackagedEngine


def open_engine(path: str, map_size: int, pins: Pins | None, *, sync: bool) -> Engine:
    """Begin a write transaction. The map size is rounded up to a multiple of every system's page size."""
    return require_engine(path)(path, map_size + -map_size % 2**16, pins, sync)
