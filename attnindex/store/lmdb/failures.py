"""Turning the errors of the system and of LMDB into ones that name the file and the cause."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from attnindex.errors import StoreError
from attnindex.store.lmdb.pages import damaged

MAP_FULL, INCOMPATIBLE = -30792, -30784
# LMDB's codes for a missing key or page, a corrupted or invalid file, a full cursor or page, an incompatible
# table, and a bad transaction, size or table. Only damage makes it raise them here.
_DAMAGE = {-30798, -30797, -30796, -30793, -30787, -30786, INCOMPATIBLE, -30782, -30781, -30780}
_FULL = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO}  # LMDB calls a short write EIO.
# On Windows, LMDB's codes are those of Win32: 39, 112, 223 and 1295 say that there is no room.
_WINDOWS_FULL, _WINDOWS_DENIED = {39, 112, 223, 1295}, 5


class LmdbError(Exception):
    """An error of the bundled LMDB, with the attributes that those of the lmdb package have."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.code, self.reason = code, reason


def lmdb_code(error: BaseException) -> int | None:
    """Return the code of an error of either LMDB, or None for any other error."""
    kinds = LmdbError, getattr(sys.modules.get("lmdb"), "Error", LmdbError)
    return getattr(error, "code", 0) if isinstance(error, kinds) else None


def gone(path: str) -> StoreError:
    return StoreError(f"{path}: the index was deleted or moved while it was open")


@contextmanager
def translated(path: str, *others: type[OSError]) -> Iterator[None]:
    """Raise LMDB's errors, and those of the classes `others`, as errors that name the file."""
    try:
        yield
    except others as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise _failure(path, cause, full=error.errno in _FULL) from error
    except Exception as error:
        if lmdb_code(error) is None:
            raise
        raise lmdb_failure(path, error, windows=sys.platform == "win32") from error


def lmdb_failure(path: str, error: Any, *, windows: bool) -> StoreError:
    code = getattr(error, "code", 0)
    if code in _DAMAGE:
        return damaged(path, str(error))
    if windows and code == _WINDOWS_DENIED:  # LMDB's own text takes this code for EIO.
        return _failure(path, "Access is denied", full=False)
    cause = error.reason if code > 0 else str(error)
    return _failure(path, cause, full=code in (_WINDOWS_FULL if windows else _FULL))


def _failure(path: str, cause: str, *, full: bool) -> StoreError:
    if full:
        cause = f"the write failed, and nothing was changed; is the disk full? ({cause})"
    return StoreError(f"{path}: {cause}")
