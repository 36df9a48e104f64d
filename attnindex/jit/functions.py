"""The wrappers of functions that are to be compiled, and the state that all compiling shares."""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# This is held while a kernel is loaded or compiled. A fork waits for it. Otherwise the child could inherit
# numba's locks while another thread holds them, and would hang.
compile_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compile_lock.acquire, after_in_parent=compile_lock.release, after_in_child=compile_lock.release
    )

compile_listeners: list[Callable[[], object]] = []


class Helper:
    """A function that kernels can call, for any types. Called from Python, it runs as plain Python."""

    def __init__(self, function: Callable[..., Any], reorder: bool = False) -> None:
        functools.update_wrapper(self, function)
        self.function, self.reorder = function, reorder
        self.name = f"{function.__module__}.{function.__qualname__}"

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


class Intrinsic(Helper):
    """A helper whose compiled form is an instruction, in `instructions.py` under the same name."""


@contextmanager
def on_compile(listener: Callable[[], object]) -> Iterator[None]:
    """Within the block, call `listener` before each kernel that is not cached and must be compiled."""
    compile_listeners.append(listener)
    try:
        yield
    finally:
        compile_listeners.remove(listener)
