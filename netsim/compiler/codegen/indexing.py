"""Reading and assigning parts of NumPy arrays."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np
from numba.core import types

from netsim.compiler.codegen.arrays import (
    FLOAT_AMONG_INTEGERS,
    READ_ONLY,
    TRANSPOSED,
    loses_fractions,
    overlap,
)
from netsim.compiler.codegen.borrowed import numbas
from netsim.compiler.codegen.calls import choose, replaces
from netsim.compiler.codegen.delegation import delegated
from netsim.compiler.codegen.effects import CHANGES_FIRST, NO_EFFECTS, effects
from netsim.compiler.codegen.elementwise import is_transposed
from netsim.compiler.codegen.types import NUMBER, general, is_container
from netsim.core.hints import guarded


def _is_basic(index: Any) -> bool:
    parts = index if isinstance(index, types.BaseTuple) else [index]
    return all(isinstance(part, types.Integer | types.SliceType | types.NoneType) for part in parts)


def _is_advanced(index: Any) -> bool:
    """Whether it selects a copy."""
    parts = index if isinstance(index, types.BaseTuple) else [index]
    return any(isinstance(part, types.Array) or is_container(part, list) for part in parts)


def _is_selection(index: Any) -> bool:
    return isinstance(index, types.Array) and index.ndim == 1 and index.dtype != types.float64


def _positions(index: Any, count: int) -> Any:
    for each in index:
        if not -count <= each < count:
            raise IndexError("index is out of bounds")
    return index.copy()


def _chosen(mask: Any, count: int) -> Any:
    if len(mask) not in (0, count):
        raise IndexError("a boolean index does not match the array")
    return np.nonzero(mask)[0]


def _selected(index: Any, count: int) -> Any:
    """The rows that an array of numbers or of flags selects, checked."""


replaces(_selected)(lambda index, count: _chosen if index.dtype == types.boolean else _positions)


def _take(array: Any, index: Any) -> Any:
    return array[_selected(index, len(array))]


def _put(array: Any, index: Any, value: Any) -> None:
    for row in _selected(index, len(array)):
        array[row] = value


def _put_each(array: Any, index: Any, values: Any) -> None:
    rows, kept = _selected(index, len(array)), values.copy()
    if len(kept) not in (1, len(rows)):
        raise ValueError("the values do not match the places that they are assigned to")
    for position in range(len(rows)):
        array[rows[position]] = kept[position % len(kept)]


def _assign_overlapping(array: Any, index: Any, values: Any) -> None:
    """NumPy does not always copy such values first, so it is left to do this itself."""


replaces(_assign_overlapping)(partial(delegated, "operator.setitem", found=effects([0])))


def _assign(array: Any, index: Any, values: Any) -> None:
    if overlap(array, values):
        _assign_overlapping(array, index, values)
    else:
        array[index] = values


@replaces(operator.getitem)
def _get_item(array: Any, index: Any) -> Any:
    if not isinstance(array, types.Array):
        return None
    if _is_basic(index):
        operation = numbas(operator.getitem, (array, general(index)))
    elif _is_selection(index) and not is_transposed(array):
        return choose(_take, (array, index))._replace(effects=NO_EFFECTS)
    else:
        return delegated("operator.getitem", array, index) if _is_advanced(index) else None
    is_scrambled = operation and is_transposed(array) and getattr(operation.returns, "ndim", 0) > 1
    return TRANSPOSED if is_scrambled else operation


@guarded
def _assign_checked(array: Any, index: Any, values: Any) -> None:
    array[index]  # Numba checks no bounds when it assigns to a slice.
    _assign(array, index, values)


@replaces(operator.setitem)
def _set_item(array: Any, index: Any, value: Any) -> Any:
    if not isinstance(array, types.Array) or not isinstance(value, (*NUMBER, types.Array)):
        return None
    if not array.mutable:
        return READ_ONLY
    if loses_fractions(array.dtype, value):
        return FLOAT_AMONG_INTEGERS
    given = array, general(index), general(value)
    if _is_basic(index) and isinstance(value, NUMBER):
        place = choose(operator.getitem, given[:2])
        if isinstance(place.returns, NUMBER):
            return numbas(operator.setitem, given, CHANGES_FIRST)
        return choose(_fill_part, given)
    if _is_basic(index):
        return choose(_assign_checked, given)
    if _is_selection(index) and getattr(value, "ndim", 0) in (0, array.ndim):
        return choose(_put if isinstance(value, NUMBER) else _put_each, given)
    return delegated("operator.setitem", *given, found=effects([0])) if _is_advanced(index) else None


@guarded
def _fill_part(array: Any, index: Any, value: Any) -> None:
    array[index].fill(value)
