"""Byte-range locks: open file description (OFD) locks on POSIX systems, and `LockFileEx` on Windows.

A lock belongs to an open file and not to a process, so it also works between threads. It is released when its
process dies. A shared lock needs only read permission. `lock` raises BlockingIOError if it would have to wait
and may not, and another OSError if the system has no such locks.
"""

import struct
import sys

if sys.platform == "win32":
    import ctypes
    import msvcrt
    import time
    from ctypes import wintypes

    _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    _FAIL_IMMEDIATELY = 1  # `LOCKFILE_FAIL_IMMEDIATELY`.
    _EXCLUSIVE = 2  # `LOCKFILE_EXCLUSIVE_LOCK`.
    _LOCK_VIOLATION = 33  # `ERROR_LOCK_VIOLATION`.

    def _call(function: str, descriptor: int, start: int, length: int, *flags: int) -> None:
        overlapped = ctypes.create_string_buffer(struct.pack("PPQP", 0, 0, start, 0))
        numbers = map(wintypes.DWORD, (*flags, 0, length % 2**32, length >> 32))
        if not getattr(_kernel32, function)(
            wintypes.HANDLE(msvcrt.get_osfhandle(descriptor)), *numbers, overlapped
        ):
            code = ctypes.get_last_error()
            raise BlockingIOError if code == _LOCK_VIOLATION else ctypes.WinError(code)

    def lock(descriptor: int, byte: int, *, shared: bool, wait: bool) -> None:
        while True:
            try:
                return _call(
                    "LockFileEx", descriptor, byte, 1, _FAIL_IMMEDIATELY | (0 if shared else _EXCLUSIVE)
                )
            except BlockingIOError:
                if not wait:
                    raise
                time.sleep(0.002)  # Poll, because Ctrl-C cannot interrupt a wait inside the system call.

    def unlock(descriptor: int, byte: int) -> None:
        _call("UnlockFileEx", descriptor, byte, 1)

    def any_locked(descriptor: int, start: int, length: int) -> bool:
        try:
            _call("LockFileEx", descriptor, start, length, _FAIL_IMMEDIATELY | _EXCLUSIVE)
        except BlockingIOError:
            return True
        _call("UnlockFileEx", descriptor, start, length)
        return False

else:
    import fcntl

    _APPLE = sys.platform in ("darwin", "ios")
    _F_OFD_GETLK = 92 if _APPLE else 36  # Not every build of Python names these three commands.
    _F_OFD_SETLK = 90 if _APPLE else 37
    _F_OFD_SETLKW = 91 if _APPLE else 38
    _FLOCK = struct.Struct("qqihh" if _APPLE else "hhqqi4x")

    def _call(descriptor: int, command: int, kind: int, start: int, length: int) -> int:
        request = (start, length, 0, kind, 0) if _APPLE else (kind, 0, start, length, 0)
        return _FLOCK.unpack(fcntl.fcntl(descriptor, command, _FLOCK.pack(*request)))[3 if _APPLE else 0]

    def lock(descriptor: int, byte: int, *, shared: bool, wait: bool) -> None:
        _call(
            descriptor,
            _F_OFD_SETLKW if wait else _F_OFD_SETLK,
            fcntl.F_RDLCK if shared else fcntl.F_WRLCK,
            byte,
            1,
        )

    def unlock(descriptor: int, byte: int) -> None:
        _call(descriptor, _F_OFD_SETLK, fcntl.F_UNLCK, byte, 1)

    def any_locked(descriptor: int, start: int, length: int) -> bool:
        return _call(descriptor, _F_OFD_GETLK, fcntl.F_WRLCK, start, length) != fcntl.F_UNLCK
