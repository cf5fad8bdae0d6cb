"""Sums and means that add in the very order in which Python and NumPy do."""

from __future__ import annotations

import inspect
import math
import operator
import sys
from typing import Any

import numpy as np
from numba.core import types

from netsim.compiler.codegen.array_methods import whole_array
from netsim.compiler.codegen.arrays import METHODS
from netsim.compiler.codegen.calls import keywords, replaces
from netsim.compiler.codegen.elementwise import is_float_array
from netsim.compiler.codegen.types import NUMBER, general, leaves
from netsim.core import payload
from netsim.core.hints import guarded


def running_total(total: Any, item: Any) -> Any:
    """One step of `sum`."""


@replaces(running_total)
def _running_total(total: Any, item: Any) -> Any:
    if sys.version_info >= (3, 12) and total == general(item) == types.float64:
        # Python now compensates for rounding, unless an item is a NumPy scalar, which cannot be told here.
        return "`sum` of floats may round differently on the two engines. Use math.fsum"
    return operator.add


@guarded
def _plain_sum(items: Any, start: Any) -> Any:
    total = start
    for item in items:
        total = running_total(total, item)
    return total


def _number_types(items: Any) -> list[Any]:
    """The types of the items, if all are numbers."""
    item = getattr(getattr(items, "iterator_type", None), "yield_type", types.none)
    found = [] if isinstance(item, types.BaseTuple) else leaves(item) or [types.int64]
    return found if all(isinstance(each, NUMBER) for each in found) else []


@guarded
def _sum_of_rows(array: Any, start: Any) -> Any:
    total = start
    for item in array:
        total = total + item
    return total


keywords[sum] = inspect.signature(lambda iterable, start=0: None)
replaces(sum)(lambda items, start: _sum_of_rows if isinstance(items, types.Array) else _plain_sum)


def _exact_sum(items: Any) -> float:
    """The correctly rounded sum, kept as partial sums that do not overlap (Shewchuk, 1997)."""
    partials, count, unbounded, saw_nan = np.empty(len(items)), 0, 0.0, False
    for item in items:
        carry, kept = float(item), 0
        if not math.isfinite(carry):
            unbounded, saw_nan = unbounded + carry, saw_nan or math.isnan(carry)
            continue
        for index in range(count):
            carry, lost = _two_sum(carry, partials[index])
            if lost:
                partials[kept], kept = lost, kept + 1
        if not math.isfinite(carry):
            raise OverflowError("intermediate overflow in fsum")
        partials[kept], count = carry, kept + 1
    if math.isnan(unbounded) and not saw_nan:
        raise ValueError("-inf + inf in fsum")
    total = lost = 0.0
    while count and not lost:
        count -= 1
        total, lost = _two_sum(total, partials[count])
    # An exact tie is broken by what is still left below it.
    if count and (lost < 0) == (partials[count - 1] < 0) and (total + 2 * lost) - total == 2 * lost:
        total += 2 * lost
    return total if unbounded == 0 else unbounded


def _two_sum(first: float, second: float) -> tuple[float, float]:
    total = first + second
    return total, (second - (total - first) if abs(first) >= abs(second) else first - (total - second))


replaces(math.fsum)(lambda items: _exact_sum if _number_types(items) else None)


def _block_sum(x: Any, start: int, count: int) -> float:
    total, done = 0.0, 0
    if count >= 8:
        done = count - count % 8
        a = b = c = d = e = f = g = h = 0.0
        for i in range(start, start + done, 8):
            a, b, c, d = a + x[i], b + x[i + 1], c + x[i + 2], d + x[i + 3]
            e, f, g, h = e + x[i + 4], f + x[i + 5], g + x[i + 6], h + x[i + 7]
        total = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for i in range(start + done, start + count):
        total += x[i]
    return total


def _as_row(array: Any) -> Any:
    """An array that is in memory order, with one dimension."""


replaces(_as_row)(lambda array: payload.flat if array.ndim == 1 else METHODS["ravel"])


def _pairwise_sum(array: Any) -> float:
    """Adds in NumPy's order: halves, down to blocks of 128 that are added in eight lanes."""
    x = _as_row(array)
    if len(x) <= 128:
        return _block_sum(x, 0, len(x))
    # For each level of halving: the size of the right half if it is still to come, and the left half's sum.
    right, left = np.empty(64, np.int64), np.empty(64)
    start, count, depth = 0, len(x), 0
    while True:
        while count > 128:
            half = count // 16 * 8
            right[depth], count, depth = count - half, half, depth + 1
        total = _block_sum(x, start, count)
        start += count
        while depth and right[depth - 1] == 0:
            depth -= 1
            total = left[depth] + total
        if depth == 0:
            return total
        left[depth - 1], count, right[depth - 1] = total, right[depth - 1], 0


def _whole_sum(array: Any) -> Any:
    total = 0
    for item in array.flat:
        total += item
    return total


@guarded
def _mean(array: Any) -> Any:
    return np.sum(array) / array.size if array.size else math.nan


def _in_memory_order(array: Any) -> bool:
    return isinstance(array, types.Array) and (array.ndim == 1 or array.layout == "C")


@replaces(np.sum)
@whole_array
def _numpy_sum(array: Any) -> Any:
    if _in_memory_order(array):
        return _pairwise_sum if isinstance(array.dtype, types.Float) else _whole_sum
    return None


replaces(np.mean)(
    whole_array(lambda array: _mean if is_float_array(array) and _in_memory_order(array) else None)
)
