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
from netsim.compiler.codegen.elementwise import (
    ARITHMETIC,
    can_update,
    copied,
    evaluated,
    is_transposed,
    overwritten,
    updated,
)
from netsim.compiler.codegen.memory import Memory
from netsim.compiler.codegen.numbers import COMPARISONS, IN_PLACE
from netsim.compiler.codegen.types import NUMBER, EitherType, SequenceType, general, leaves

FACTS = "T", "dtype", "ndim", "shape", "size"
_METHODS = "all any argmax argmin argsort astype clip copy cumprod cumsum dot fill flatten max mean min prod "
_METHODS += "ravel repeat reshape round sort std sum trace var"
METHODS = {name: getattr(np.ndarray, name) for name in _METHODS.split()}

TRANSPOSED = "NumPy would lay out this result of a transposed array differently. Write a.T.copy()"
FLOAT_AMONG_INTEGERS = "a float is stored among integers. Start them as floats, or call int()"
READ_ONLY = "this array is read-only, as every global is. Change a copy that the agent keeps"
_OPERATORS = "add sub mul truediv floordiv mod and_ or_ xor neg pos invert"
_UFUNCS = "absolute add ceil divide floor isfinite isinf isnan multiply negative sign sqrt "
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
    np.where: lambda condition, x, y: None,
    np.eye: lambda N: None,
    **dict.fromkeys((np.outer, np.array_equal), lambda a, b: None),
    np.copy: lambda a: None,
}
_REDUCTIONS = "all any argmax argmin max min"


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
    has_floats = types.float64 in [getattr(each, "dtype", each) for each in given]
    if function in (operator.floordiv, operator.mod) and has_floats:
        return None
    if function in ARITHMETIC and has_floats and not any(map(is_transposed, arrays)):
        return evaluated((function, *range(len(given))), *given)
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


def _power(base: Any, exponent: Any) -> Any:
    if not isinstance(base, types.Array) and not isinstance(exponent, types.Array):
        return None
    is_square = isinstance(exponent, types.IntegerLiteral) and exponent.literal_value == 2
    if is_square and isinstance(base, types.Array) and base.dtype != types.boolean:
        return _squared
    return None


replaces(operator.pow, pow)(_power)


def _bounds(array: Any) -> tuple[Any, Any]:
    low = high = np.int64(array.ctypes.data)
    for axis in range(array.ndim):
        reach = (array.shape[axis] - 1) * array.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


def overlap(first: Any, second: Any) -> bool:
    (low, high), (other_low, other_high) = _bounds(first), _bounds(second)
    return low <= other_high and other_low <= high


def _overwrite(target: Any, source: Any) -> None:
    """Copy a new array into one of the same shape."""


replaces(_overwrite)(overwritten)


@cache
def _in_place(operation: Any) -> Any:
    """The result is worked out first, so it does not matter if the operand overlaps the target."""

    @guarded
    def apply(target: Any, operand: Any) -> Any:
        _overwrite(target, operation(target, operand))
        return target

    return apply


def _changed_in_place(plain: Any, target: Any, operand: Any) -> Any:
    if not isinstance(target, types.Array) or not isinstance(operand, (*NUMBER, types.Array)):
        return None
    if not target.mutable:
        return READ_ONLY
    if plain in ARITHMETIC and can_update(target, operand):
        return updated((plain, 0, 1), target, operand)
    if (result := choose(plain, (target, operand))).problems:
        return result
    if (result.returns.dtype, result.returns.ndim) != (target.dtype, target.ndim):
        return FLOAT_AMONG_INTEGERS if result.returns.dtype == types.float64 != target.dtype else None
    return choose(_in_place(plain), (target, general(operand)))._replace(effects=CHANGES_FIRST)


for _function, _plain in IN_PLACE.items():
    replaces(_function)(partial(_changed_in_place, _plain))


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


@guarded
def _row_of(items: Any, dtype: None) -> Any:
    row = np.empty(len(items))
    for index, item in enumerate(items):
        row[index] = item
    return row


def _new_array(function: Any, *given: Any) -> Any:
    if any(is_transposed(leaf) for each in given for leaf in leaves(each)):
        return TRANSPOSED
    first = general(given[0])
    if function is np.asarray and isinstance(first, SequenceType) and first.kind.is_table:
        return "`asarray` of an array.array is a view of it. Use np.array, or keep a NumPy array"
    if any(isinstance(leaf, SequenceType) for leaf in leaves(first)):
        is_row = function is np.array and isinstance(first, SequenceType) and first.item_type == types.float64
        return _row_of if is_row and given[1] == types.none else np.array if function is np.asarray else None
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


@cache
def _of_listed(chooser: Any) -> Any:
    def reduction(array: Any) -> Any: ...

    @guarded
    def of_list(items: Any, axis: None, keeps_dimensions: bool) -> Any:
        return reduction(np.array(items))

    replaces(reduction)(chooser)
    return of_list


def whole_array(chooser: Any) -> Any:
    """A chooser for a reduction's usual case, with no axis. NumPy itself is left the others."""

    def choose_whole(array: Any, *options: Any) -> Any:
        is_usual = all(each == types.none or getattr(each, "literal_value", 0) is False for each in options)
        if is_usual and isinstance(array, SequenceType) and array.item_type == types.float64:
            return _of_listed(choose_whole)
        if not (is_usual and isinstance(array, types.Array) and not is_transposed(array)):
            return None
        if (found := chooser(array)) is None or isinstance(found, str):
            return None
        found = found if isinstance(found, Operation) else choose(found, (array,))
        return found._replace(
            generate=lambda memory, value, *_: found.generate(memory, value), effects=NO_EFFECTS
        )

    return choose_whole


for _name in _REDUCTIONS.split():
    _function = getattr(np, _name)
    replaces(_function)(whole_array(lambda array, f=_function: borrowed(f, (array,), NO_EFFECTS)))


def _reshaped(name: str, array: Any, *shape: Any) -> Any:
    if getattr(array, "layout", "C") != "C":
        return f"`{name}` of a slice would lie differently in memory on the two engines. Take a .copy() first"
    is_usable = isinstance(array, types.Array) and all(
        leaf == types.int64 for s in shape for leaf in leaves(s)
    )
    return borrowed(name, (array, *shape)) if is_usable else None


for _name in ("ravel", "reshape"):
    replaces(getattr(np, _name), METHODS[_name])(partial(_reshaped, _name))


@guarded
def _sort(array: Any) -> None:
    _overwrite(array, np.sort(array))


replaces(METHODS["copy"])(copied)
replaces(METHODS["sort"])(lambda array: _sort if array.mutable else READ_ONLY)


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


replaces(np.clip, METHODS["clip"])(lambda values, low, high: _clip)
replaces(bool)(lambda array: borrowed(bool, (array,), NO_EFFECTS) if isinstance(array, types.Array) else None)
