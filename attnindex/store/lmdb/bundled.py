"""The LMDB that is compiled into the prebuilt library, called through tools/wheels/writer.c.

It takes no lock and creates no lock file, so it runs in the sandbox of a phone app.
"""

import ctypes
import os
import sys
from ctypes import byref, c_char_p, c_size_t, c_void_p
from typing import Any

from attnindex.jit.prebuilt import bundled_code
from attnindex.store.lmdb.failures import LmdbError
from attnindex.store.lmdb.locking import Pins

_KEY_EXISTS = -30799  # `MDB_KEYEXIST`.
_NOT_FOUND = -30798  # `MDB_NOTFOUND`.
_library: Any = bundled_code()
_library.attn_lmdb_reason.restype = c_char_p


class _MdbVal(ctypes.Structure):
    """LMDB's `MDB_val`."""

    _fields_ = (("size", c_size_t), ("data", c_void_p))

    def copy(self) -> bytes:
        return ctypes.string_at(self.data, self.size)


def _check(code: int, tolerated: int = 0) -> bool:
    """Return True for success and False for the `tolerated` error code. Raise for any other code."""
    if code not in (0, tolerated):
        describe = getattr(ctypes, "FormatError", os.strerror)  # On Windows, LMDB returns Win32 error codes.
        raise LmdbError(code, describe(code) if code > 0 else _library.attn_lmdb_reason(code).decode())
    return not code


class BundledEngine:
    """An `Engine` that returns copies, so that nothing points into LMDB's memory after it is freed."""

    def __init__(self, path: str, map_size: int, pins: Pins | None, sync: bool) -> None:
        self._session = c_void_p()
        name = path.encode(errors="surrogatepass") if sys.platform == "win32" else os.fsencode(path)
        oldest = c_size_t(pins.oldest if pins else -1)
        _check(_library.attn_lmdb_open(byref(self._session), name, c_size_t(map_size), sync, oldest))

    def _call(self, function: Any, table: bytes | None, key: bytes, *arguments: object) -> int:
        return function(self._session, table, key, c_size_t(len(key)), *arguments)

    def get(self, table: bytes, key: bytes) -> memoryview | None:
        code = self._call(_library.attn_lmdb_get, table, key, byref(value := _MdbVal()))
        return memoryview(value.copy()) if _check(code, _NOT_FOUND) else None

    def put(self, table: bytes | None, key: bytes, value: bytes | memoryview, last: bool = False) -> bool:
        code = self._call(_library.attn_lmdb_put, table, key, bytes(value), c_size_t(len(value)), last)
        return _check(code, _KEY_EXISTS)

    def delete(self, table: bytes, key: bytes) -> None:
        _check(self._call(_library.attn_lmdb_delete, table, key), _NOT_FOUND)

    def seek(self, table: bytes, key: bytes, before: bool) -> bytes | None:
        code = self._call(_library.attn_lmdb_seek, table, key, before, byref(found := _MdbVal()))
        return found.copy() if _check(code, _NOT_FOUND) else None

    def size(self, table: bytes) -> int:
        _check(_library.attn_lmdb_size(self._session, table, byref(size := c_size_t())))
        return size.value

    def commit(self) -> None:
        _check(_library.attn_lmdb_commit(self._session))

    def close(self) -> None:
        _library.attn_lmdb_close(byref(self._session))

    __del__ = close  # Ctrl-C may have prevented the call to `close`.
