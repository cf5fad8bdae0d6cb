"""Operators and ufuncs on NumPy arrays: those that give NumPy's bits."""

from __future__ import annotations

import operator
from functools import cache, partial
from typing import Any

import numpy as np
from numba.core import types

from netsim.compiler.codegen.borrowed import borrowed
from netsim.compiler.codegen.calls import Operation, choose, replaces
from netsim.compiler.codegen.effects import CHANGES_FIRST, NO_EFFECTS
from netsim.compiler.codegen.elementwise import (
    ARITHMETIC,
    can_update,
    evaluated,
    is_transposed,
    overwritten,
    updated,
)
from netsim.compiler.codegen.numbers import COMPARISONS, IN_PLACE
from netsim.compiler.codegen.types import NUMBER, general, leaves
from netsim.core.hints import guarded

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


def overwrite(target: Any, source: Any) -> None:
    """Copy a new array into one of the same shape."""


replaces(overwrite)(overwritten)


@cache
def _in_place(operation: Any) -> Any:
    """The result is worked out first, so it does not matter if the operand overlaps the target."""

    @guarded
    def apply(target: Any, operand: Any) -> Any:
        overwrite(target, operation(target, operand))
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
replaces(bool)(lambda array: borrowed(bool, (array,), NO_EFFECTS) if isinstance(array, types.Array) else None)
