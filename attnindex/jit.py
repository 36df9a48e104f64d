"""The one way in which loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums and maxima may be reordered, so that they vectorise. No kernel is given a NaN.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "no_cfunc_wrapper": True,  # Nothing calls them from C, and the wrapper takes time to compile.
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp", "nnan"},
}


def kernel(function: Function) -> Function:
    """Compile `function` on first use: serial, free of the GIL, and cached on disk where possible.

    numba's cache misses changes to a callee in another file, so a kernel calls only kernels of its
    own module. Kernels are never `parallel`: that kills forked children and aborts under threads.
    """
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No cache folder is writable: compile anew in each process.
        return cast(Function, numba.njit(**_OPTIONS)(function))
