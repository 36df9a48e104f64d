"""Pausing this process's reads of a file while it is replaced, since Windows renames over no open file.

Other systems take none of the locks here, which a fork could leave held.
"""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary, WeakValueDictionary

from attnindex.store.lmdb.locking import OpenFile

# New reads wait this long for those in progress to end. A longer one is awaited while new reads go on.
_MAX_DRAIN_SECONDS = 1.0
_POLL_SECONDS = 0.005

_registry_lock = threading.Lock()  # This guards the two dictionaries below.
_gates: "WeakValueDictionary[str, threading.Lock]" = WeakValueDictionary()  # A read passes one to begin.
_reading_threads: WeakKeyDictionary[OpenFile, int] = WeakKeyDictionary()


def open_to_read(path: str) -> OpenFile:
    """Open a file for one read, which lasts until the file is closed."""
    if sys.platform != "win32":
        return OpenFile(path)
    with _gate(path):
        file = OpenFile(path)
        with _registry_lock:
            _reading_threads[file] = threading.get_ident()
    return file


@contextmanager
def reads_paused(path: str) -> Iterator[None]:
    """Wait until the reads of other threads have ended, and keep new ones waiting during the block."""
    while True:
        with _gate(path):
            with _registry_lock:
                threads = dict(_reading_threads.items())
            reads = [file for file in threads if file.path == path and threads[file] != threading.get_ident()]
            if _wait_until_closed(reads, _MAX_DRAIN_SECONDS):
                yield
                return
        _wait_until_closed(reads, math.inf)


def _gate(path: str) -> threading.Lock:
    with _registry_lock:
        return _gates.setdefault(path, threading.Lock())


def _wait_until_closed(files: list[OpenFile], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not all(file.closed for file in files):
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
