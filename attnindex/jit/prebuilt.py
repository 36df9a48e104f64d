"""Calling the kernels that were compiled ahead of time, in the edge wheel. tools/edge/ makes them.

The library is plain C code that knows nothing of Python, so one serves every version of it. A kernel is
the function `int32 NAME(int64 *results, int64 header, ARGUMENTS...)`. An integer is passed as an int64,
a float as a double, and an array as its Python object, whose fields start `header` bytes in.
"""

import ctypes
import pickle
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from attnindex.errors import Error
from attnindex.extras import PREBUILT, is_edge
from attnindex.jit.signatures import Parameter

_HEADER = object.__basicsize__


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
        """Return the kernel's entry point, which frees the GIL. It does not check its arguments."""
        symbol, returned = self.kernels[name]
        function = self._code[f"{symbol}_{self.level}"]
        function.argtypes = [ctypes.c_void_p, ctypes.c_int64, *map(_c_type, parameters)]
        is_tuple = isinstance(returned, list)
        parts = returned if is_tuple else [returned] if returned else []
        layout = struct.Struct("=" + "".join(_result_format(*part) for part in parts))
        slots = ctypes.c_int64 * max(layout.size // 8, 2)

        def run(*arguments: Any) -> Any:
            results = slots()
            if function(results, _HEADER, *arguments):
                raise _exception(name, results[0], results[1])
            if returned is None:
                return None
            values = self._values(parts, layout.unpack_from(results))
            return tuple(values) if is_tuple else values[0]

        return run

    def _values(self, parts: Iterable[tuple[str, int]], fields: tuple[Any, ...]) -> list[Any]:
        values: list[Any] = []
        at = 0
        for typestr, ndim in parts:
            if ndim:
                owner, address = fields[at : at + 2]
                shape, strides = fields[at + 2 : at + 2 + ndim], fields[at + 2 + ndim : at + 2 + 2 * ndim]
                memory = _Memory(owner, self._release)
                memory.__array_interface__ = {
                    "version": 3,
                    "typestr": typestr,
                    "data": (address, False),
                    "shape": shape,
                    "strides": strides,
                }
                # With no owner, it is a view of an argument or of a constant.
                values.append(np.asarray(memory) if owner else np.array(memory))
                at += 2 + 2 * ndim
            else:
                values.append(bool(fields[at]) if typestr[1] == "b" else fields[at])
                at += 1
        return values


class _Memory:
    """The base of an array that a kernel made. It frees the memory when the last view of it is gone."""

    __array_interface__: dict[str, Any]

    def __init__(self, owner: int, release: Callable[[int], None]) -> None:
        self._owner, self._release = owner, release

    def __del__(self) -> None:
        self._release(self._owner)


def _load(package: str) -> ctypes.CDLL:
    # The library is named like an extension module, because the tools that package phone apps
    # move those to where the system loads them, and teach the import system the new place.
    spec = find_spec(f"{package}.kernels")
    if spec is None:
        raise _unusable("their library is missing")
    try:
        return ctypes.CDLL(spec.origin)
    except OSError as error:
        raise _unusable(str(error)) from error


@cache
def bundled_code() -> ctypes.CDLL | None:
    """Return the edge wheel's library for the LMDB in it, which serves even if the kernels are outdated."""
    return _load(PREBUILT) if is_edge() else None


def digest(path: Path) -> int:
    return xxh3_64_intdigest(path.read_bytes())


def _changed_files(root: Path, digests: dict[str, int]) -> Iterator[str]:
    for name, expected in digests.items():
        try:
            if digest(root / name) != expected:
                yield name
        except (FileNotFoundError, NotADirectoryError):
            continue  # A packaged app keeps only bytecode, or a zip file, made from the wheel as a whole.


def _unusable(reason: str) -> UnusableLibraryError:
    return UnusableLibraryError(
        f"the prebuilt kernels cannot be used: {reason}. Reinstall attnindex-edge, "
        "or compile them here: pip install 'attnindex-edge[full]'"
    )


def _c_type(parameter: Parameter) -> Any:
    if parameter.ndim:
        return ctypes.py_object
    return ctypes.c_double if parameter.dtype.kind == "f" else ctypes.c_int64


def _result_format(typestr: str, ndim: int) -> str:
    """An array comes back as its owner, its address, its shape and its strides."""
    return f"QQ{2 * ndim}q" if ndim else {"f": "d", "u": "Q"}.get(typestr[1], "q")


def _exception(name: str, address: int, size: int) -> BaseException:
    """Return what the kernel raised, such as MemoryError. numba compiles it in as a pickle."""
    if not address:
        return RuntimeError(f"the kernel {name} failed")
    kind, arguments, _place = pickle.loads(ctypes.string_at(address, size))
    return kind(*arguments or ())
