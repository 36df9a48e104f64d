"""The decorators `kernel` and `helper`, and the choice between prebuilt code and numba."""

import functools
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, overload

from attnindex.extras import PREBUILT, is_prebuilt, needs
from attnindex.jit.functions import Helper, compile_lock
from attnindex.jit.prebuilt import Library, UnusableLibraryError
from attnindex.jit.signatures import checker, declared_parameters

Function = TypeVar("Function", bound=Callable[..., Any])

PACKAGE = Path(__file__).parents[1]


class Kernel(Helper):
    """A function that runs compiled when Python calls it."""

    def __init__(self, function: Callable[..., Any], reorder: bool = False) -> None:
        super().__init__(function, reorder)
        self.parameters = declared_parameters(function)
        self._run: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._run or self.load())(arguments)

    def load(self) -> Callable[..., Any]:
        """Find or compile the machine code. Return a function that takes the tuple of arguments."""
        with compile_lock:
            if self._run is None:
                check, run = checker(self.function.__name__, self.parameters), self._entry_point()
                self._run = lambda arguments: run(*check(arguments))
            return self._run

    def _entry_point(self) -> Callable[..., Any]:
        library = prebuilt_library()
        if library and self.name in library.kernels:
            return library.bind(self.name, self.parameters)
        with needs("jit", f"compiling the kernel {self.name}"):
            from attnindex.jit.compiler import compile_kernel
        return compile_kernel(self, self.parameters)


@functools.cache
def prebuilt_library() -> Library | None:
    """Return the kernels that were compiled ahead of time, or None if numba is to compile them."""
    if not is_prebuilt():
        return None
    try:
        return Library(PREBUILT, PACKAGE)
    except UnusableLibraryError:
        if find_spec("numba") is None:
            raise
        return None


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, reorder: bool) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, reorder: bool = False) -> Any:
    """Run `function` as machine code: on one thread, without the GIL, and only for the annotated types.

    Arithmetic is strict IEEE, so that every processor gives the same bits. `reorder` lets sums be
    reordered and fused so that they vectorise, and assumes that there is no NaN. Use it only for scores.

    Kernels never use numba's `parallel`, which kills forked children and aborts under threads.
    """
    return Kernel(function, reorder) if function else functools.partial(Kernel, reorder=reorder)


@overload
def helper(function: Function, /) -> Function: ...
@overload
def helper(*, reorder: bool) -> Callable[[Function], Function]: ...
def helper(function: Any = None, /, *, reorder: bool = False) -> Any:
    """Let kernels call `function`, with whatever types they pass. `reorder` is as for `kernel`."""
    return Helper(function, reorder) if function else functools.partial(Helper, reorder=reorder)


def all_kernels() -> list[Kernel]:
    """Import each module of the package that defines a kernel, and return the kernels sorted by name."""
    found: dict[str, Kernel] = {}
    for path in PACKAGE.rglob("*.py"):
        if b"\n@kernel" in path.read_bytes():
            parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
            module = import_module(".".join(parts).removesuffix(".__init__"))
            found |= {each.name: each for each in vars(module).values() if isinstance(each, Kernel)}
    return [found[name] for name in sorted(found)]


def warmup() -> int:
    """Compile and cache every kernel now, so that no later call waits. Return how many there are."""
    if library := prebuilt_library():
        return len(library.kernels)
    kernels = all_kernels()
    for each in kernels:
        each.load()
    return len(kernels)
