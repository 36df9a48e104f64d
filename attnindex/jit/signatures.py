"""The types that a kernel declares, and the check of each call against them.

Compiled code trusts its arguments, so every call, prebuilt or not, passes through the same check.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_args, get_origin

import numpy as np

f32: TypeAlias = np.float32
f64: TypeAlias = np.float64
i8: TypeAlias = np.int8
i16: TypeAlias = np.int16
i32: TypeAlias = np.int32
i64: TypeAlias = np.int64
u8: TypeAlias = np.uint8
u16: TypeAlias = np.uint16
u32: TypeAlias = np.uint32
u64: TypeAlias = np.uint64
bool_: TypeAlias = np.bool_

Element = TypeVar("Element", bound=np.generic)

# Arrays that a kernel only reads, by their number of dimensions. A strided one is copied first.
Array1: TypeAlias = Annotated[np.ndarray[Any, np.dtype[Element]], 1, "read"]
Array2: TypeAlias = Annotated[np.ndarray[Any, np.dtype[Element]], 2, "read"]
Array3: TypeAlias = Annotated[np.ndarray[Any, np.dtype[Element]], 3, "read"]
Array4: TypeAlias = Annotated[np.ndarray[Any, np.dtype[Element]], 4, "read"]

# Arrays that it writes in place. They must be writable and C-contiguous.
Out1: TypeAlias = Annotated[np.ndarray[Any, np.dtype[Element]], 1, "write"]
Out2: TypeAlias = Annotated[np.ndarray[Any, np.dtype[Element]], 2, "write"]
Out3: TypeAlias = Annotated[np.ndarray[Any, np.dtype[Element]], 3, "write"]
Out4: TypeAlias = Annotated[np.ndarray[Any, np.dtype[Element]], 4, "write"]

# NumPy uses this type for indices, and for integers of no stated type. In a browser it has only 32 bits.
INDEX_DTYPE = np.dtype(np.intp)

_PYTHON_SCALARS = {int: np.int64, float: np.float64, bool: np.bool_}


class Parameter(NamedTuple):
    """One parameter of a kernel. A scalar has no dimensions."""

    name: str
    dtype: np.dtype
    ndim: int = 0
    written: bool = False

    def __str__(self) -> str:
        if not self.ndim:
            return f"a scalar of type {self.dtype}"
        return f"a {'writable, C-contiguous ' if self.written else ''}{self.ndim}-D array of {self.dtype}"


def declared_parameters(function: Callable[..., Any]) -> tuple[Parameter, ...]:
    """Read the parameters from the annotations."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount]
    return tuple(_parameter(function, name, function.__annotations__.get(name)) for name in names)


def _parameter(function: Callable[..., Any], name: str, annotation: Any) -> Parameter:
    if get_origin(annotation) is Annotated:
        array, ndim, access = get_args(annotation)
        (element,) = get_args(get_args(array)[1])
        return Parameter(name, np.dtype(element), ndim, access == "write")
    scalar = _PYTHON_SCALARS.get(annotation, annotation)
    if isinstance(scalar, type) and issubclass(scalar, np.number | np.bool_):
        return Parameter(name, np.dtype(scalar))
    raise TypeError(f"{function.__name__}(): annotate `{name}` as a scalar, or as Array2[f32] or the like")


def checker(name: str, parameters: Sequence[Parameter]) -> Callable[[Sequence[Any]], list[Any]]:
    """Return a function that converts the arguments of a call to fit `parameters`, or raises TypeError."""
    checks = [(_array_check if each.ndim else _scalar_check)(name, each) for each in parameters]

    def check(arguments: Sequence[Any]) -> list[Any]:
        if len(arguments) != len(checks):
            raise TypeError(f"{name}() takes {len(checks)} arguments, not {len(arguments)}")
        return list(map(operator.call, checks, arguments))

    return check


def _array_check(name: str, parameter: Parameter) -> Callable[[Any], np.ndarray]:
    _, dtype, ndim, written = parameter
    takes_indices = dtype == np.int64 and not written

    def check(value: Any) -> np.ndarray:
        if isinstance(value, np.ndarray) and value.dtype == dtype and value.ndim == ndim:
            flags = value.flags
            if not written:
                return value if flags.c_contiguous else np.ascontiguousarray(value)
            if flags.c_contiguous and flags.writeable:
                return value
        elif (
            takes_indices
            and isinstance(value, np.ndarray)
            and (value.dtype, value.ndim) == (INDEX_DTYPE, ndim)
        ):
            return np.ascontiguousarray(value, dtype)
        raise _type_error(name, parameter, value)

    return check


def _scalar_check(name: str, parameter: Parameter) -> Callable[[Any], Any]:
    kind = parameter.dtype.kind
    accepted: tuple[type, ...] = (bool, np.bool_) if kind == "b" else (int, np.integer)
    if kind == "f":
        accepted = (float, np.floating, *accepted)
    convert: Callable[[Any], Any] = {"b": bool, "f": float}.get(kind, int)
    limits = np.iinfo(parameter.dtype) if kind in "iu" else None
    allowed = range(limits.min, limits.max + 1) if limits else None

    def check(value: Any) -> Any:
        if isinstance(value, accepted):
            number = convert(value)
            if allowed is None or number in allowed:
                return number
        raise _type_error(name, parameter, value)

    return check


def _type_error(name: str, parameter: Parameter, value: Any) -> TypeError:
    if isinstance(value, np.ndarray):
        state = "read-only " * (not value.flags.writeable) + "strided " * (not value.flags.c_contiguous)
        given = f"a {state if parameter.written else ''}{value.ndim}-D array of {value.dtype}"
    else:
        given = repr(value) if np.isscalar(value) else type(value).__name__
    return TypeError(f"{name}(): `{parameter.name}` must be {parameter}, not {given}")
