"""The functions that make a NumPy array."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

import numpy as np
from numba.core import cgutils, types

from netsim.compiler.codegen.arrays import (
    FLOAT_AMONG_INTEGERS,
    TRANSPOSED,
    loses_fractions,
)
from netsim.compiler.codegen.borrowed import borrowed
from netsim.compiler.codegen.calls import Operation, choose, keywords, replaces
from netsim.compiler.codegen.effects import MAY_RETURN_ARGUMENTS, NO_EFFECTS
from netsim.compiler.codegen.elementwise import (
    is_transposed,
)
from netsim.compiler.codegen.memory import Memory
from netsim.compiler.codegen.types import NUMBER, EitherType, SequenceType, general, leaves
from netsim.core.hints import guarded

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
