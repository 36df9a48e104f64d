"""Locks on single bytes of a file, on each system.

They belong to an open file and not to a process, so they work between threads too, and they die with their
process. A shared one needs no more than the right to read. `lock` raises BlockingIOError if it would have to
wait and may not, and another OSError where the system has no such locks.
"""

import struct
import sys

if sys.platform == "win32":
    import ctypes
    import msvcrt
    import time
    from ctypes import wintypes

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _AT_ONCE, _EXCLUSIVE, _LOCK_VIOLATION = 1, 2, 33

    def _call(function: str, descriptor: int, start: int, length: int, *flags: int) -> None:
        overlapped = ctypes.create_string_buffer(struct.pack("PPQP", 0, 0, start, 0))
        numbers = map(wintypes.DWORD, (*flags, 0, length % 2**32, length >> 32))
        if not getattr(_kernel, function)(
            wintypes.HANDLE(msvcrt.get_osfhandle(descriptor)), *numbers, overlapped
        ):
            code = ctypes.get_last_error()
            raise BlockingIOError if code == _LOCK_VIOLATION else ctypes.WinError(code)

    def lock(descriptor: int, byte: int, *, shared: bool, wait: bool) -> None:
        while True:
            try:
                return _call("LockFileEx", descriptor, byte, 1, _AT_ONCE | (0 if shared else _EXCLUSIVE))
            except BlockingIOError:
                if not wait:
                    raise
                time.sleep(0.002)  # Ctrl-C could not end a wait inside the system.

    def unlock(descriptor: int, byte: int) -> None:
        _call("UnlockFileEx", descriptor, byte, 1)

    def any_locked(descriptor: int, start: int, length: int) -> bool:
        try:
            _call("LockFileEx", descriptor, start, length, _AT_ONCE | _EXCLUSIVE)
        except BlockingIOError:
            return True
        _call("UnlockFileEx", descriptor, start, length)
        return False

else:
    import fcntl

    _APPLE = sys.platform in ("darwin", "ios")
    # F_OFD_GETLK, F_OFD_SETLK and F_OFD_SETLKW, which not every build of Python names.
    _GET, _SET, _SET_OR_WAIT = (92, 90, 91) if _APPLE else (36, 37, 38)
    _FLOCK = struct.Struct("qqihh" if _APPLE else "hhqqi4x")

    def _call(descriptor: int, command: int, kind: int, start: int, length: int) -> int:
        request = (start, length, 0, kind, 0) if _APPLE else (kind, 0, start, length, 0)
        return _FLOCK.unpack(fcntl.fcntl(descriptor, command, _FLOCK.pack(*request)))[3 if _APPLE else 0]

    def lock(descriptor: int, byte: int, *, shared: bool, wait: bool) -> None:
        _call(descriptor, _SET_OR_WAIT if wait else _SET, fcntl.F_RDLCK if shared else fcntl.F_WRLCK, byte, 1)

    def unlock(descriptor: int, byte: int) -> None:
        _call(descriptor, _SET, fcntl.F_UNLCK, byte, 1)

    def any_locked(descriptor: int, start: int, length: int) -> bool:
        return _call(descriptor, _GET, fcntl.F_WRLCK, start, length) != fcntl.F_UNLCK
