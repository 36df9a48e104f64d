"""Compiling kernels with numba. This is imported only where there is no usable prebuilt library."""

import functools
import pickle
import sys
from collections.abc import Callable, Sequence
from typing import Any, get_args

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numba.extending import typeof_impl

from attnindex.jit import cache, instructions
from attnindex.jit.functions import Helper, Intrinsic, compile_listeners
from attnindex.jit.signatures import Parameter

_config: Any = numba.config  # Its attributes are created at run time, so mypy cannot see them.
_REORDER_FLAGS = {"reassoc", "contract", "nsz", "arcp", "nnan"}  # LLVM's fast-math flags for `reorder=True`.


class Unoptimised(JITCodeLibrary):
    """A helper's IR, left unoptimised. Each kernel optimises its own copy, so this would only cost time."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _HelperCompiler(Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.flags.no_compile = True
        self.state.library = Unoptimised(self.state.targetctx.codegen(), "helper")


class _HelperDispatcher(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Generalise the argument types, so that literals and read-only arrays cause no extra compiles."""
        annotations = map(self.py_func.__annotations__.get, self.py_func.__code__.co_varnames)
        general = tuple(
            kind.copy(readonly=True)
            if isinstance(kind, types.Array) and "read" in get_args(annotation)
            else types.unliteral(kind)
            for kind, annotation in zip(arguments, annotations, strict=False)
        )
        return super().get_call_template(general, keywords)

    def add_overload(self, result: Any) -> None:
        result.library.finalize()
        # numba finds a callee's code by its entry point, which a helper lacks, so this stands in.
        key = object()
        self.targetctx.insert_user_function(key, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=key)


class _Cache(NullCache):
    """Replaces numba's cache, which misses changes in other files and fails on a damaged cache file."""

    def __init__(self, kernel: Helper) -> None:
        self.kernel = kernel

    def _file(self, signature: Any, context: Any) -> cache.CacheFile:
        versions = (sys.version, np.__version__, numba.__version__, llvmlite.__version__)
        settings = (int(_config.OPT), _config.BOUNDSCHECK, _config.LOOP_VECTORIZE, _config.SLP_VECTORIZE)
        return cache.CacheFile(
            self.kernel, repr((signature, context.codegen().magic_tuple(), settings)), versions
        )

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        if (data := self._file(signature, context).read()) is not None:
            rtsys.initialize(context)  # numba's own cache initialises the whole compiler here, which is slow.
            return CompileResult._rebuild(context, *pickle.loads(data))
        for listener in list(compile_listeners):
            listener()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Dynamic globals are addresses in this process.
            self._file(signature, result.target_context).write(serialize.dumps(result._reduce()))


def _new_dispatcher(source: Helper, *, from_python: bool) -> CPUDispatcher:
    options = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "fastmath": _REORDER_FLAGS if source.reorder else False,
        "no_cpython_wrapper": not from_python,
        "no_cfunc_wrapper": True,
    }
    if from_python:
        return CPUDispatcher(source.function, targetoptions=options)
    return _HelperDispatcher(source.function, targetoptions=options, pipeline_class=_HelperCompiler)


@functools.cache
def callee(source: Helper) -> CPUDispatcher:
    """Return the dispatcher for calls from kernels. Its code becomes part of each caller's."""
    return _new_dispatcher(source, from_python=False)


@typeof_impl.register(Helper)
def _callee_type(source: Helper, _context: Any) -> types.Type:
    """Give numba the type of a kernel, helper or intrinsic that a kernel refers to."""
    if isinstance(source, Intrinsic):
        instruction = getattr(instructions, source.function.__name__)
        return CPUDispatcher.targetdescr.typing_context.resolve_value_type(instruction)
    return types.Dispatcher(callee(source))


@functools.cache
def dispatcher(kernel: Helper) -> CPUDispatcher:
    """Return the dispatcher for calls from Python, which caches its code on disk."""
    result: Any = _new_dispatcher(kernel, from_python=True)
    # Code that was typed at a prompt has no module to be loaded back into.
    if "__file__" in kernel.function.__globals__:
        result._cache = _Cache(kernel)
    return result


def _numba_type(parameter: Parameter) -> types.Type:
    element = numba.from_dtype(parameter.dtype)
    if not parameter.ndim:
        return element
    return types.Array(element, parameter.ndim, "C", readonly=not parameter.written)


def signature(parameters: Sequence[Parameter]) -> tuple[types.Type, ...]:
    return tuple(map(_numba_type, parameters))


def compile_kernel(kernel: Helper, parameters: Sequence[Parameter]) -> Callable[..., Any]:
    """Return the kernel's entry point. It does not check its arguments."""
    if _config.DISABLE_JIT:
        return kernel.function
    return dispatcher(kernel).compile(signature(parameters))
