"""The disk cache of compiled kernels. Each has one file, named by a hash of everything in its code.

So a stale file is never found, and a damaged one fails its checksum. In both cases the kernel is recompiled.
"""

import functools
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from attnindex.jit.functions import Helper

_CHECKSUM_BYTES = 16


class CacheFile:
    """The cache file of one kernel.

    Files for another `variant` (types, processor or compiler settings) are kept beside it. Files from other
    source code or other `versions` of the tools are outdated.
    """

    def __init__(self, kernel: Helper, variant: str, versions: tuple[str, ...]) -> None:
        sources = "\n".join([*versions, _compiler_digest(), *_dependencies(kernel, set())])
        self.prefix = f"{kernel.name}.{sys.implementation.cache_tag}.{xxh3_64_hexdigest(variant.encode())}"
        self.name = f"{self.prefix}.{xxh3_64_hexdigest(sources.encode())}.kernel"
        self.beside_source = Path(kernel.function.__code__.co_filename).parent / "__pycache__"

    def _folders(self) -> Iterator[Path]:
        if chosen := os.environ.get("NUMBA_CACHE_DIR"):
            yield Path(chosen, "attnindex")
            return
        yield self.beside_source
        with suppress(RuntimeError):  # The user may have no home folder.
            yield _user_cache() / "attnindex"

    def read(self) -> bytes | None:
        """Return the data from the first folder that has an intact copy. The folder need not be writable."""
        for folder in self._folders():
            with suppress(OSError):
                content = (folder / self.name).read_bytes()
                checksum, data = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == xxh3_128_digest(data):
                    return data
        return None

    def write(self, data: bytes) -> None:
        """Save the data in the first folder that can be written, if there is one."""
        for folder in self._folders():
            partial = folder / f"{self.prefix}.{os.urandom(8).hex()}.partial"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(xxh3_128_digest(data) + data)
                partial.replace(folder / self.name)
            except OSError:
                with suppress(OSError):
                    partial.unlink()
                continue
            # The other folders are shared with installations that may need the files.
            if folder == self.beside_source:
                with suppress(OSError):
                    for outdated in set(folder.glob(f"{self.prefix}.*")) - {folder / self.name}:
                        outdated.unlink()
            return


def _user_cache() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or Path.home())
    if sys.platform == "darwin":
        return Path.home() / "Library/Caches"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


@functools.cache
def _compiler_digest() -> str:
    """Hash the modules that hold the compiler's options and the intrinsics."""
    modules: list[Any] = [sys.modules[f"{__package__}.{name}"] for name in ("compiler", "instructions")]
    # This hashes bytecode, since a packaged app may have no source.
    code = [module.__loader__.get_code(module.__name__) for module in modules]
    return xxh3_64_hexdigest("".join(_dependencies(code, set())).encode())


def _dependencies(value: Any, seen: set[Helper]) -> Iterator[str]:
    """Yield text that identifies `value` and all that numba would compile in: callees, constants and arrays.

    File names and line numbers are left out, so that an edit elsewhere in a module recompiles nothing.
    """
    if isinstance(value, Helper):
        yield f"{value.name} {value.reorder}"
        if value not in seen:
            seen.add(value)
            yield from _dependencies(_function_parts(value.function), seen)
    elif isinstance(value, CodeType):
        yield repr((value.co_code, value.co_names, value.co_varnames))
        yield from _dependencies(value.co_consts, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.strides} {xxh3_64_hexdigest(value.tobytes())}"
    elif isinstance(value, tuple | list):
        yield f"{getattr(value, '_fields', '')} {len(value)}"
        for item in value:
            yield from _dependencies(item, seen)
    elif isinstance(value, ModuleType) or callable(value):
        yield f"{getattr(value, '__module__', '')} {getattr(value, '__name__', type(value))}"
    elif isinstance(value, np.generic):  # Its repr depends on NumPy's print options.
        yield f"{value.dtype} {value.tobytes().hex()}"
    elif isinstance(value, frozenset):  # Its order differs between processes.
        yield repr(sorted(map(repr, value)))
    else:
        yield repr(value)


def _function_parts(function: Any) -> list[Any]:
    """Return a function's code, and the value of each global or closure variable that it uses."""
    names = list(dict.fromkeys(_names(function.__code__)))
    parts = [function.__code__, function.__defaults__]
    parts += [cell.cell_contents for cell in function.__closure__ or ()]
    scopes = [function.__globals__]
    for scope in scopes:  # The list grows by each module that is named, to cover `module.CONSTANT`.
        for name in filter(scope.__contains__, names):
            value = scope[name]
            parts.append((name, value))
            is_module = isinstance(value, ModuleType) and value is not np
            if is_module and not any(vars(value) is other for other in scopes):
                scopes.append(vars(value))
    return parts


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
