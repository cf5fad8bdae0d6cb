"""Functions whose bits only NumPy can give: by its inner loops where that is simple, else by a call."""

from __future__ import annotations

import inspect
import math
import operator
from functools import partial
from typing import Any

import numpy as np
from numba.core import cgutils, types

from netsim.compiler import numpy_parts
from netsim.compiler.codegen import new_arrays, sums  # noqa: F401 (their choosers come first)
from netsim.compiler.codegen.arrays import METHODS
from netsim.compiler.codegen.calls import Operation, choose, choosers, keywords, perform, replaces
from netsim.compiler.codegen.delegation import delegated, symbol
from netsim.compiler.codegen.effects import NO_EFFECTS
from netsim.compiler.codegen.elementwise import Operand, is_float_array
from netsim.compiler.codegen.interpreter import c_function, on_stack
from netsim.compiler.codegen.memory import Memory, word
from netsim.compiler.codegen.types import DOUBLE, NUMBER, POINTER, WORD, general
from netsim.core.hints import guarded

_UFUNCS = """arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt copysign cos cosh exp exp2 expm1 fabs
floor_divide fmax fmin hypot log log10 log1p log2 logaddexp logical_and logical_not logical_or maximum minimum
power reciprocal remainder rint sin sinh tan tanh trunc"""
_WITH_LOOPS = set(_UFUNCS.split()) - {"logical_and", "logical_not", "logical_or", "power"}

# With the keywords that each may be given. None returns a view, or one of its arguments.
_OTHERS: dict[str, Any] = {
    "sum prod mean min max amin amax all any argmin argmax median ptp": lambda a, axis=None, keepdims=False: (
        0
    ),
    "std var": lambda a, axis=None, ddof=0, keepdims=False: 0,
    "cumsum cumprod count_nonzero": lambda a, axis=None: 0,
    "sort argsort": lambda a, axis=-1, kind=None: 0,
    "partition argpartition": lambda a, kth, axis=-1: 0,
    "percentile quantile": lambda a, q, axis=None: 0,
    "average": lambda a, axis=None, weights=None: 0,
    "round": lambda a, decimals=0: 0,
    "stack concatenate": lambda arrays, axis=0: 0,
    "vstack hstack column_stack": lambda tup: 0,
    "array": lambda object, dtype=None: 0,
    "append": lambda arr, values, axis=None: 0,
    "delete": lambda arr, obj, axis=None: 0,
    "roll": lambda a, shift, axis=None: 0,
    "repeat": lambda a, repeats, axis=None: 0,
    "isclose allclose": lambda a, b, rtol=1e-5, atol=1e-8: 0,
    "linspace": lambda start, stop, num=50: 0,
    "bincount": lambda x, weights=None, minlength=0: 0,
    "linalg.norm": lambda x, ord=None, axis=None, keepdims=False: 0,
    "dot inner vdot kron cross isin tile linalg.solve": lambda a, b: 0,
    "interp": lambda x, xp, fp: 0,
    "trace unique flatnonzero nan_to_num identity": lambda a: 0,
    "linalg.inv linalg.pinv linalg.det linalg.cholesky linalg.eigvalsh": lambda a: 0,
}


def _run_loop(memory: Memory, name: str, places: list[Any], extents: list[Any], strides: list[Any]) -> None:
    builder = memory.builder
    record = builder.inttoptr(symbol(memory, f"numpy/loop/{name}"), POINTER)
    loop, context, extra = (builder.load(builder.gep(record, [word(index)])) for index in range(3))
    rows = (
        on_stack(memory, each) for each in ([builder.ptrtoint(at, WORD) for at in places], extents, strides)
    )
    c_function(memory, loop, "iOOOOO", context, *rows, extra)


def _spare_float(memory: Memory, value: Any) -> Any:
    """Kept apart from others, which NumPy would take for an overlap and treat in another way."""
    with memory.builder.goto_entry_block():
        place = memory.builder.gep(memory.builder.alloca(DOUBLE, 32), [word(16)])
    memory.builder.store(value, place)
    return place


def _by_loop(name: str, *given: Any) -> Any:
    """For arguments that NumPy too would hand to its loop as they are."""
    arrays, slow = [each for each in given if isinstance(each, types.Array)], delegated(name, *given)
    ndim = max((each.ndim for each in arrays), default=0)
    is_simple = all(is_float_array(a) and a.ndim == ndim and (ndim == 1 or a.layout == "C") for a in arrays)
    is_simple &= all(isinstance(each, (*NUMBER, types.Array)) for each in given)
    if not (
        is_simple
        and isinstance(slow, Operation)
        and getattr(slow.returns, "dtype", slow.returns) == types.float64
    ):
        return slow

    def quickly(memory: Memory, values: Any, operands: list[Operand]) -> Any:
        places, strides, rest = [], [], iter(operands)
        for each, value in zip(given, values, strict=True):
            operand = next(rest) if isinstance(each, types.Array) else None
            places.append(
                operand.data
                if operand
                else _spare_float(memory, memory.cast(value, general(each), types.float64))
            )
            strides.append(word(0) if operand is None else operand.strides[0] if ndim == 1 else word(8))
        result = memory.new_array(slow.returns, operands[0].shape) if ndim else None
        places.append(result.data if result else _spare_float(memory, DOUBLE(0)))
        _run_loop(memory, name, places, [result.nitems if result else word(1)], [*strides, word(8)])
        return result._getvalue() if result else memory.builder.load(places[-1])

    def generate(memory: Memory, *values: Any) -> Any:
        pairs, builder = zip(given, values, strict=True), memory.builder
        operands = [
            Operand(memory, each, value, ndim) for each, value in pairs if isinstance(each, types.Array)
        ]
        if len(operands) < 2:
            return quickly(memory, values, operands)
        result = cgutils.alloca_once(builder, memory.context.get_value_type(slow.returns))
        with builder.if_else(operands[0].has_shape(operands[1].shape)) as (alike, broadcast):
            with alike:
                builder.store(quickly(memory, values, operands), result)
            with broadcast:
                builder.store(perform(memory, slow, values), result)
        return builder.load(result)

    return Operation(slow.returns, generate, NO_EFFECTS)


def _product(first: Any, second: Any) -> Any:
    if not all(is_float_array(each) and each.ndim <= 2 for each in (first, second)):
        return delegated("matmul", first, second)
    ndim = first.ndim + second.ndim - 2
    returns = types.Array(types.float64, ndim, "C") if ndim else types.float64

    def generate(memory: Memory, *values: Any) -> Any:
        builder, left, right = (
            memory.builder,
            Operand(memory, first, values[0], 2),
            Operand(memory, second, values[1], 2),
        )
        if second.ndim == 1:
            right.shape, right.strides = right.shape[::-1], right.strides[::-1]
        (rows, inner), (other, columns) = left.shape, right.shape
        memory.fail_if(
            builder.icmp_signed("!=", inner, other), ValueError, "the shapes do not fit a matrix product"
        )
        shape = [rows] * (first.ndim - 1) + [columns] * (second.ndim - 1)
        result = memory.new_array(returns, shape) if ndim else None
        place = result.data if result else _spare_float(memory, DOUBLE(0))
        out = [builder.mul(columns, word(8 * (first.ndim - 1))), word(8 * (second.ndim - 1))]
        strides = [word(0)] * 3 + left.strides + right.strides + out
        _run_loop(memory, "matmul", [left.data, right.data, place], [word(1), rows, inner, columns], strides)
        return result._getvalue() if result else builder.load(place)

    return Operation(returns, generate, NO_EFFECTS)


def _is_plain_vector(given: Any) -> bool:
    return is_float_array(given) and given.ndim == 1 and given.layout == "C"


@guarded
def _dot(a: Any, b: Any) -> float:
    """NumPy just multiplies vectors of one number, which keeps the sign of a zero."""
    return a[0] * b[0] if len(a) == len(b) == 1 else a @ b


@guarded
def _length(x: Any, order: None, axis: None, keeps_dimensions: bool) -> float:
    return math.sqrt(x @ x)


@guarded
def _nearest(a: Any, decimals: int) -> Any:
    return np.rint(a)


def _is(given: Any, value: Any) -> bool:
    return given == types.none if value is None else getattr(given, "literal_value", None) == value


@replaces(np.linalg.norm)
def _norm(x: Any, order: Any, axis: Any, keeps: Any) -> Any:
    return (
        _length
        if _is_plain_vector(x) and _is(order, None) and _is(axis, None) and _is(keeps, False)
        else None
    )


@replaces(np.round)
def _round(a: Any, decimals: Any) -> Any:
    return _nearest if getattr(a, "dtype", a) == types.float64 and _is(decimals, 0) else None


def _of_arrays(name: str, *given: Any) -> Any:
    """An operator, if one side is an array."""
    if not any(isinstance(each, types.Array) for each in given):
        return None
    return _by_loop(name, *given) if name in _WITH_LOOPS else delegated(name, *given)


replaces(np.dot)(lambda a, b: _dot if _is_plain_vector(a) and _is_plain_vector(b) else None)
replaces(operator.matmul, np.matmul)(_product)
replaces(operator.floordiv)(partial(_of_arrays, "floor_divide"))
replaces(operator.mod)(partial(_of_arrays, "remainder"))
replaces(operator.pow, pow)(partial(_of_arrays, "operator.pow"))
replaces(np.around)(lambda a, decimals: choose(np.round, (a, decimals)))
for _name in _UFUNCS.split():
    _count = (_function := getattr(np, _name)).nin
    keywords[_function] = inspect.signature((lambda x, /: 0) if _count == 1 else (lambda x, y, /: 0))
    replaces(_function)(partial(_by_loop if _name in _WITH_LOOPS else delegated, _name))
for _names, _parameters in _OTHERS.items():
    for _name in _names.split():
        keywords[_function := numpy_parts.function_named(_name)] = inspect.signature(_parameters)
        replaces(_function)(partial(delegated, _name))
        if _name in METHODS and METHODS[_name] not in choosers:
            keywords[METHODS[_name]] = keywords[_function]
            replaces(METHODS[_name])(lambda *given, _function=_function: choose(_function, given))
keywords[np.around] = keywords[np.round]
