"""Operations on NumPy arrays: those that give NumPy's bits."""

from __future__ import annotations

import inspect
import math
import operator
from functools import cache, partial
from typing import Any

import numpy as np
from numba.core import cgutils, types

from netsim.compiler.codegen.borrowed import borrowed, python_type
from netsim.compiler.codegen.calls import Operation, choose, guarded, keywords, replaces
from netsim.compiler.codegen.effects import CHANGES_FIRST, MAY_RETURN_ARGUMENTS, NO_EFFECTS
from netsim.compiler.codegen.memory import Memory
from netsim.compiler.codegen.numbers import COMPARISONS, IN_PLACE, LIBM
from netsim.compiler.codegen.types import NUMBER, EitherType, general, leaves

FACTS = "T", "dtype", "ndim", "shape", "size"
_METHODS = "all any argmax argmin astype copy cumsum fill flatten max mean min ravel reshape sort sum"
METHODS = {name: getattr(np.ndarray, name) for name in _METHODS.split()}

_DOT = "Write (a * b).sum(), or a loop"
MENDS = {
    **dict.fromkeys(("dot", "matmul", "vdot", "inner"), _DOT),
    **dict.fromkeys(("norm", "hypot"), "Write math.sqrt((x * x).sum())"),
    **{function.__name__: f"Use math.{function.__name__} on each number" for function in LIBM},
    "clip": "Use np.clip",
    "power": "Use ** on each number",
}

TRANSPOSED = "NumPy would lay out this result of a transposed array differently. Write a.T.copy()"
FLOAT_AMONG_INTEGERS = "a float is stored among integers. Start them as floats, or call int()"
_OPERATORS = "add sub mul truediv floordiv mod and_ or_ xor neg pos invert"
_UFUNCS = "absolute add ceil divide floor isfinite isinf isnan maximum minimum multiply negative sign sqrt "
_UFUNCS += "square subtract"
# With the keywords that each may be given.
_NEW_ARRAYS: dict[Any, Any] = {
    **dict.fromkeys((np.zeros, np.ones, np.empty), lambda shape, dtype=None: None),
    **dict.fromkeys((np.zeros_like, np.ones_like, np.empty_like), lambda a, dtype=None: None),
    np.full: lambda shape, fill_value, dtype=None: None,
    np.full_like: lambda a, fill_value, dtype=None: None,
    np.array: lambda object, dtype=None: None,
    np.asarray: lambda a, dtype=None: None,
    np.searchsorted: lambda a, v, side=None: None,
    np.concatenate: lambda arrays, axis=None: None,
    np.where: lambda condition, x, y: None,
    np.eye: lambda N: None,
    **dict.fromkeys((np.outer, np.array_equal), lambda a, b: None),
    **dict.fromkeys((np.copy, np.cumsum, np.sort, np.count_nonzero), lambda a: None),
}
_REDUCTIONS = "all any argmax argmin max min"


def is_transposed(given: Any) -> bool:
    return isinstance(given, types.Array) and given.layout == "F" and given.ndim > 1


def loses_fractions(dtype: Any, value: Any) -> bool:
    stored = {getattr(leaf, "dtype", leaf) for leaf in leaves(getattr(value, "dtype", value))}
    return dtype == types.int64 and types.float64 in stored


@cache
def _of_one_shape(function: Any) -> Any:
    def apply(first: Any, second: Any) -> Any:
        if first.shape != second.shape:
            raise ValueError("a transposed array is broadcast in compiled code; write a.T.copy()")
        return function(first, second)

    return apply


def _elementwise(function: Any, *given: Any) -> Any:
    arrays = [each for each in given if isinstance(each, types.Array)]
    is_numpy = isinstance(function, np.ufunc)
    if not all(isinstance(each, (*NUMBER, types.Array)) for each in given) or not (arrays or is_numpy):
        return None
    if is_numpy and len(given) > function.nin:
        return f"`{function.__name__}` cannot take an output array in compiled code. Assign its result"
    if function is operator.floordiv and types.float64 in [getattr(each, "dtype", each) for each in given]:
        return "// on an array of floats would round differently. Write np.floor(a / b)"
    operation = borrowed(np.absolute if function is abs else function, given, NO_EFFECTS)
    if isinstance(operation, Operation) and any(map(is_transposed, arrays)):
        # An operand in C order settles the order of the result, unless it is broadcast.
        is_settled = sorted((each.ndim, each.layout) for each in arrays) == [(2, "C"), (2, "F")]
        return (
            choose(_of_one_shape(function), given)._replace(effects=NO_EFFECTS) if is_settled else TRANSPOSED
        )
    return operation


for _function in (
    abs,
    *COMPARISONS,
    *(getattr(operator, name) for name in _OPERATORS.split()),
    *(getattr(np, name) for name in _UFUNCS.split()),
):
    replaces(_function)(partial(_elementwise, _function))


@guarded
def _squared(array: Any, two: Any) -> Any:
    return array * array


@guarded
def _square_in_place(array: Any, two: Any) -> Any:
    array *= array
    return array


def _power(square: Any, base: Any, exponent: Any) -> Any:
    if not isinstance(base, types.Array) and not isinstance(exponent, types.Array):
        return None
    is_square = isinstance(exponent, types.IntegerLiteral) and exponent.literal_value == 2
    if is_square and base.dtype != types.boolean:
        return square
    return "** on an array would round differently. Use ** on each number"


replaces(operator.pow, pow)(partial(_power, _squared))
replaces(operator.ipow)(partial(_power, _square_in_place))
replaces(operator.matmul, operator.imatmul)(
    lambda a, b: f"`@` would round differently on the two engines. {_DOT}"
)


def _bounds(array: Any) -> tuple[Any, Any]:
    low = high = np.int64(array.ctypes.data)
    for axis in range(array.ndim):
        reach = (array.shape[axis] - 1) * array.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


def overlap(first: Any, second: Any) -> bool:
    (low, high), (other_low, other_high) = _bounds(first), _bounds(second)
    return low <= other_high and other_low <= high


@cache
def _in_place(operation: Any) -> Any:
    """`target += operand` and its kin. Unlike NumPy, Numba checks no shapes and minds no overlap."""

    def apply(target: Any, operand: Any) -> Any:
        for axis in range(1, operand.ndim + 1):
            if axis > target.ndim or operand.shape[-axis] not in (1, target.shape[-axis]):
                raise ValueError("arrays of different shapes are combined in place")
        if overlap(target, operand):
            operation(target, operand.copy())
        else:
            operation(target, operand)
        return target

    return apply


def _changed_in_place(function: Any, target: Any, operand: Any) -> Any:
    if not isinstance(target, types.Array) or not isinstance(operand, (*NUMBER, types.Array)):
        return None
    if target.dtype != types.float64 and getattr(operand, "dtype", operand) == types.float64:
        return FLOAT_AMONG_INTEGERS
    operation = borrowed(function, (target, operand), CHANGES_FIRST)
    if isinstance(operation, Operation) and isinstance(operand, types.Array):
        return choose(_in_place(function), (target, operand))._replace(effects=CHANGES_FIRST)
    return operation


for _function, _plain in IN_PLACE.items():
    if _plain.__name__ in _OPERATORS.split():
        replaces(_function)(partial(_changed_in_place, _function))


def _with_floats(given: Any) -> Any:
    """A tuple's type, with floats for the numbers that may be of several types."""
    if isinstance(given, types.BaseTuple):
        return types.BaseTuple.from_types([_with_floats(part) for part in given])
    return types.float64 if isinstance(given, (*NUMBER, EitherType)) else given


def _as_floats(memory: Memory, given: Any, value: Any) -> Any:
    if isinstance(given, types.BaseTuple):
        parts = zip(given, cgutils.unpack_tuple(memory.builder, value, len(given)), strict=True)
        return memory.context.make_tuple(
            memory.builder, _with_floats(given), [_as_floats(memory, *p) for p in parts]
        )
    return choose(float, (given,)).generate(memory, value)


def _has_a_float(given: Any) -> bool:
    return any(map(_has_a_float, given)) if isinstance(given, types.BaseTuple) else given == types.float64


def _new_array(function: Any, *given: Any) -> Any:
    if any(is_transposed(leaf) for each in given for leaf in leaves(each)):
        return TRANSPOSED
    first = general(given[0])
    if function is np.array and _has_a_float(first) and first != _with_floats(first):
        if not all(isinstance(leaf, NUMBER) for leaf in leaves(first)):
            return None
        plain = choose(function, (_with_floats(first), *given[1:]))
        return plain._replace(
            generate=lambda m, value, *rest: plain.generate(m, _as_floats(m, first, value), *rest)
        )
    operation = borrowed(function, given, MAY_RETURN_ARGUMENTS if function is np.asarray else NO_EFFECTS)
    source = {np.array: 0, np.asarray: 0, np.full: 1, np.full_like: 1}.get(function)
    if isinstance(operation, Operation) and source is not None:
        if loses_fractions(operation.returns.dtype, given[source]):
            return FLOAT_AMONG_INTEGERS
        if source and not isinstance(given[source], NUMBER):
            return None
    return operation


for _function, _parameters in _NEW_ARRAYS.items():
    keywords[_function] = inspect.signature(_parameters)
    replaces(_function)(partial(_new_array, _function))


@replaces(np.arange)
def _arange(*given: Any) -> Any:
    if all(isinstance(each, types.Integer) for each in given):
        return {1: _up_to, 2: _between, 3: _in_steps}.get(len(given))
    return "`arange` of floats would round differently. Multiply a range of integers"


def _up_to(stop: int) -> Any:
    return _in_steps(0, stop, 1)


def _between(start: int, stop: int) -> Any:
    return _in_steps(start, stop, 1)


def _in_steps(start: int, stop: int, step: int) -> Any:
    if step == 0:
        raise ZeroDivisionError("arange needs a step other than 0")
    result = np.empty(len(range(start, stop, step)), np.int64)
    for index in range(len(result)):
        result[index] = start + index * step
    return result


replaces(np.diag)(lambda a: borrowed(np.diag, (a,), NO_EFFECTS) if getattr(a, "ndim", 0) == 1 else None)


def _reduction(name: str, array: Any, *rest: Any) -> Any:
    if rest:
        return f"`{name}` along an axis cannot be compiled. Write it as a loop"
    if is_transposed(array):
        return TRANSPOSED
    return borrowed(getattr(np, name), (array,), NO_EFFECTS) if isinstance(array, types.Array) else None


for _name in _REDUCTIONS.split():
    replaces(getattr(np, _name), METHODS[_name])(partial(_reduction, _name))


def _reshaped(name: str, array: Any, *shape: Any) -> Any:
    if getattr(array, "layout", "C") != "C":
        return f"`{name}` of a slice would lie differently in memory on the two engines. Take a .copy() first"
    is_usable = isinstance(array, types.Array) and all(
        leaf == types.int64 for s in shape for leaf in leaves(s)
    )
    return borrowed(name, (array, *shape)) if is_usable else None


for _name in ("ravel", "reshape"):
    replaces(getattr(np, _name), METHODS[_name])(partial(_reshaped, _name))

replaces(METHODS["copy"])(lambda array: borrowed("copy", (array,), NO_EFFECTS))
replaces(METHODS["cumsum"])(lambda array: choose(np.cumsum, (array,)))
replaces(METHODS["sort"])(
    lambda array: borrowed("sort", (array,), CHANGES_FIRST) if array.ndim == 1 else None
)


def _flattened(array: Any) -> Any:
    return array.copy().ravel()


replaces(METHODS["flatten"])(lambda array: _flattened)


def _fill(array: Any, value: Any) -> None:
    array[...] = value


@replaces(METHODS["fill"])
def _filled(array: Any, value: Any) -> Any:
    if isinstance(problem := python_type(METHODS["fill"], (array, value)), str):
        return problem
    if loses_fractions(array.dtype, value):
        return FLOAT_AMONG_INTEGERS
    return _fill if isinstance(value, NUMBER) else None


def _truncated(array: Any, dtype: Any) -> Any:
    for value in array.flat:
        if not math.fabs(value) < 2.0**63:
            raise OverflowError("a float in this array is too large for an integer, or is NaN")
    return array.astype(np.int64)


@replaces(METHODS["astype"])
def _as_type(array: Any, dtype: Any) -> Any:
    if is_transposed(array):
        return TRANSPOSED
    operation = borrowed("astype", (array, dtype), NO_EFFECTS)
    is_lossy = isinstance(operation, Operation) and loses_fractions(operation.returns.dtype, array)
    return _truncated if is_lossy else operation


@guarded
def _clip(values: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(values, low), high)


replaces(np.clip)(lambda values, low, high: _clip)
replaces(bool)(lambda array: borrowed(bool, (array,), NO_EFFECTS) if isinstance(array, types.Array) else None)
