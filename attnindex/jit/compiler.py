"""Compiling kernels with numba. The edge wheel imports this only if its own library is unusable."""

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

_config: Any = numba.config  # Its names are made at run time.
_REORDER = {"reassoc", "contract", "nsz", "arcp", "nnan"}


class _Dispatcher(CPUDispatcher):
    _cache: NullCache


class Unoptimised(JITCodeLibrary):
    """A helper's IR. Each kernel optimises its own copy, so doing that here too would only cost time."""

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


class _HelperDispatcher(_Dispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Compile once, whether or not a number is a constant, or an array that is only read is writable."""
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
        key = object()  # In place of the entry point, by which numba finds the code for a call.
        self.targetctx.insert_user_function(key, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result._replace(entry_point=key)


class _Cache(NullCache):
    """Takes the place of numba's cache, which misses changes in other files and fails on a bad file."""

    def __init__(self, kernel: Helper) -> None:
        self.kernel = kernel

    def _entry(self, signature: Any, context: Any) -> cache.Entry:
        versions = (sys.version, np.__version__, numba.__version__, llvmlite.__version__)
        settings = (int(_config.OPT), _config.BOUNDSCHECK, _config.LOOP_VECTORIZE, _config.SLP_VECTORIZE)
        return cache.Entry(
            self.kernel, repr((signature, context.codegen().magic_tuple(), settings)), versions
        )

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        if (data := self._entry(signature, context).read()) is not None:
            rtsys.initialize(context)  # numba's cache sets up the whole compiler here, which is slow.
            return CompileResult._rebuild(context, *pickle.loads(data))
        for listener in list(compile_listeners):
            listener()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # Those are addresses in this process.
            self._entry(signature, result.target_context).write(serialize.dumps(result._reduce()))


def _new_dispatcher(source: Helper, *, from_python: bool) -> _Dispatcher:
    options = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "fastmath": _REORDER if source.reorder else False,
        "no_cpython_wrapper": not from_python,
        "no_cfunc_wrapper": True,
    }
    if from_python:
        return _Dispatcher(source.function, targetoptions=options)
    return _HelperDispatcher(source.function, targetoptions=options, pipeline_class=_HelperCompiler)


@functools.cache
def callee(source: Helper) -> _Dispatcher:
    """Return the dispatcher for calls from kernels. Its code becomes part of each caller's."""
    return _new_dispatcher(source, from_python=False)


@typeof_impl.register(Helper)
def _callee_type(source: Helper, _context: Any) -> types.Type:
    """Tell numba what to make of a kernel, helper or intrinsic that a kernel names."""
    if isinstance(source, Intrinsic):
        instruction = getattr(instructions, source.function.__name__)
        return CPUDispatcher.targetdescr.typing_context.resolve_value_type(instruction)
    return types.Dispatcher(callee(source))


@functools.cache
def dispatcher(kernel: Helper) -> _Dispatcher:
    """Return the dispatcher for calls from Python, which caches its code on disk."""
    made = _new_dispatcher(kernel, from_python=True)
    # Code that was typed at a prompt has no module to be loaded back into.
    if "__file__" in kernel.function.__globals__:
        made._cache = _Cache(kernel)
    return made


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
