"""Reductions of a whole array, and the methods that reshape, convert or change one."""

from __future__ import annotations

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numba.core import types

from netsim.compiler.codegen.arrays import (
    FLOAT_AMONG_INTEGERS,
    METHODS,
    READ_ONLY,
    TRANSPOSED,
    loses_fractions,
    overwrite,
)
from netsim.compiler.codegen.borrowed import borrowed, python_type
from netsim.compiler.codegen.calls import Operation, choose, replaces
from netsim.compiler.codegen.effects import NO_EFFECTS
from netsim.compiler.codegen.elementwise import (
    copied,
    is_transposed,
)
from netsim.compiler.codegen.types import NUMBER, SequenceType, leaves
from netsim.core.hints import guarded

_REDUCTIONS = "all any argmax argmin max min"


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
    overwrite(array, np.sort(array))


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
