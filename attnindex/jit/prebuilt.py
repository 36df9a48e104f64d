"""Calling the kernels that were compiled ahead of time. tools/wheels/ builds them.

The library is plain C code that does not use Python's API, so one library serves every version of Python. A
kernel is the function `int32 NAME(int64 *results, int64 header, ARGUMENTS...)`. An integer is passed as an
int64, a float as a double, and an array as its Python object, whose fields start `header` bytes in.
"""

import ctypes
import pickle
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from attnindex.errors import Error
from attnindex.extras import PREBUILT, advice, is_prebuilt
from attnindex.jit.signatures import Parameter

_OBJECT_HEADER_BYTES = object.__basicsize__  # The size of `PyObject`, which depends on the build of Python.


class UnusableLibraryError(Error):
    """The prebuilt kernels do not fit the source beside them, or this machine."""


class Library:
    """The kernels of one build.

    `package` holds the library `kernels` and the module `manifest`, which lists the kernels and the
    digests of the source files under `root` that they were built with.
    """

    def __init__(self, package: str, root: Path) -> None:
        manifest = import_module(f"{package}.manifest")
        if changed := next(_changed_files(root, manifest.SOURCES), None):
            raise _unusable(f"{root / changed} is not the file that they were built from")
        self._code = _load(package)
        try:
            build = ctypes.c_uint64.in_dll(self._code, "attn_build").value
        except ValueError as error:
            raise _unusable(str(error)) from error
        if build != manifest.BUILD:
            raise _unusable(f"{self._code._name} is from another build")
        self.level: int = self._code.attn_level()
        if self.level < 0:
            raise _unusable("this processor is older than x86-64-v2 (SSE4.2 and POPCNT)")
        self.kernels: dict[str, tuple[str, Any]] = manifest.KERNELS
        self._release = self._code.attn_release
        self._release.argtypes, self._release.restype = [ctypes.c_void_p], None

    def bind(self, name: str, parameters: Sequence[Parameter]) -> Callable[..., Any]:
        """Return the kernel's entry point, which releases the GIL. It does not check its arguments."""
        symbol, returned = self.kernels[name]
        function = self._code[f"{symbol}_{self.level}"]
        function.argtypes = [ctypes.c_void_p, ctypes.c_int64, *map(_c_type, parameters)]
        is_tuple = isinstance(returned, list)
        parts = returned if is_tuple else [returned] if returned else []
        layout = struct.Struct("=" + "".join(_result_format(*part) for part in parts))
        slots = ctypes.c_int64 * max(layout.size // 8, 2)

        def run(*arguments: Any) -> Any:
            results = slots()
            if function(results, _OBJECT_HEADER_BYTES, *arguments):
                raise _exception(name, results[0], results[1])
            if returned is None:
                return None
            fields = iter(layout.unpack_from(results))
            values = [self._result(typestr, ndim, fields) for typestr, ndim in parts]
            return tuple(values) if is_tuple else values[0]

        return run

    def _result(self, typestr: str, ndim: int, fields: Iterator[Any]) -> Any:
        """Build one returned scalar or array from the next `fields`, as `_result_format` lays them out."""
        if not ndim:
            return bool(next(fields)) if typestr[1] == "b" else next(fields)
        memory = _KernelMemory(owner := next(fields), self._release)
        memory.__array_interface__ = {
            "version": 3,
            "typestr": typestr,
            "data": (next(fields), False),
            "shape": tuple(islice(fields, ndim)),
            "strides": tuple(islice(fields, ndim)),
        }
        # An array with no owner is a view of an argument or of a constant, so it is copied.
        return np.asarray(memory) if owner else np.array(memory)


class _KernelMemory:
    """The base of an array that a kernel made. It frees the memory when the last view of it is gone."""

    __array_interface__: dict[str, Any]

    def __init__(self, owner: int, release: Callable[[int], None]) -> None:
        self._owner, self._release = owner, release

    def __del__(self) -> None:
        self._release(self._owner)


def _load(package: str) -> ctypes.CDLL:
    # The library is named like an extension module. The tools that package phone apps move those to where the
    # system can load them, and tell the import system the new location.
    spec = find_spec(f"{package}.kernels")
    if spec is None:
        raise _unusable("their library is missing")
    try:
        return ctypes.CDLL(spec.origin)
    except OSError as error:
        raise _unusable(str(error)) from error


@cache
def bundled_code() -> ctypes.CDLL | None:
    """Load the prebuilt library for its LMDB, which is usable even if the kernels are outdated.

    Return None if there is no library, or if it cannot be loaded and the lmdb package can take its place.
    """
    try:
        return _load(PREBUILT) if is_prebuilt() else None
    except UnusableLibraryError:
        if find_spec("lmdb") is None:
            raise
        return None


def digest(path: Path) -> int:
    return xxh3_64_intdigest(path.read_bytes())


def _changed_files(root: Path, digests: dict[str, int]) -> Iterator[str]:
    for name, expected in digests.items():
        try:
            if digest(root / name) != expected:
                yield name
        except (FileNotFoundError, NotADirectoryError):
            continue  # A packaged app has only bytecode or a zip file, which was made from the whole wheel.


def _unusable(reason: str) -> UnusableLibraryError:
    return UnusableLibraryError(
        f"the prebuilt kernels cannot be used: {reason}. Reinstall attnindex; "
        + advice("jit", "compiling them on first use")
    )


def _c_type(parameter: Parameter) -> Any:
    if parameter.ndim:
        return ctypes.py_object
    return ctypes.c_double if parameter.dtype.kind == "f" else ctypes.c_int64


def _result_format(typestr: str, ndim: int) -> str:
    """Return the struct format of one result. An array is its owner, address, shape and strides."""
    return f"QQ{2 * ndim}q" if ndim else {"f": "d", "u": "Q"}.get(typestr[1], "q")


def _exception(name: str, address: int, size: int) -> BaseException:
    """Return what the kernel raised, such as MemoryError. numba compiles it in as a pickle."""
    if not address:
        return RuntimeError(f"the kernel {name} failed")
    kind, arguments, _place = pickle.loads(ctypes.string_at(address, size))
    return kind(*arguments or ())
