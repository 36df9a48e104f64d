"""Translating the errors of the system and of LMDB into errors that name the file and the cause."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from attnindex.errors import StoreError
from attnindex.store.lmdb.pages import damage_error

MAP_FULL = -30792  # `MDB_MAP_FULL`.
INCOMPATIBLE = -30784  # `MDB_INCOMPATIBLE`.
# LMDB's codes for a missing key or page, a corrupted or invalid file, a full cursor or page, an incompatible
# table, and a bad transaction, size or table. The way we use LMDB, only damage can cause them.
_DAMAGE_CODES = {-30798, -30797, -30796, -30793, -30787, -30786, INCOMPATIBLE, -30782, -30781, -30780}
_DISK_FULL_CODES = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO}  # LMDB reports a short write as EIO.
_WINDOWS_DISK_FULL_CODES = {39, 112, 223, 1295}  # On Windows, LMDB returns Win32 error codes.
_WINDOWS_ACCESS_DENIED = 5


class LmdbError(Exception):
    """An error of the bundled LMDB. It has the same attributes as the errors of the lmdb package."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.code, self.reason = code, reason


def lmdb_code(error: BaseException) -> int | None:
    """Return the code of an error from either build of LMDB, or None for any other error."""
    kinds = LmdbError, getattr(sys.modules.get("lmdb"), "Error", LmdbError)
    return getattr(error, "code", 0) if isinstance(error, kinds) else None


def deleted_error(path: str) -> StoreError:
    return StoreError(f"{path}: the index was deleted or moved while it was open")


@contextmanager
def translate_errors(path: str, *others: type[OSError]) -> Iterator[None]:
    """Re-raise LMDB's errors, and those of the classes `others`, as a `StoreError` that names the file."""
    try:
        yield
    except others as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise _store_error(path, cause, disk_full=error.errno in _DISK_FULL_CODES) from error
    except Exception as error:
        if lmdb_code(error) is None:
            raise
        raise lmdb_failure(path, error, windows=sys.platform == "win32") from error


def lmdb_failure(path: str, error: Any, *, windows: bool) -> StoreError:
    code = getattr(error, "code", 0)
    if code in _DAMAGE_CODES:
        return damage_error(path, str(error))
    if windows and code == _WINDOWS_ACCESS_DENIED:  # LMDB's own message mistakes this code for EIO.
        return _store_error(path, "Access is denied", disk_full=False)
    cause = error.reason if code > 0 else str(error)
    return _store_error(
        path, cause, disk_full=code in (_WINDOWS_DISK_FULL_CODES if windows else _DISK_FULL_CODES)
    )


def _store_error(path: str, cause: str, *, disk_full: bool) -> StoreError:
    if disk_full:
        cause = f"the write failed, and nothing was changed; is the disk full? ({cause})"
    return StoreError(f"{path}: {cause}")
