"""The library functions that handlers may call: those that give the same bits as in Python."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from netsim.compiler.codegen.calls import Native, replaces
from netsim.compiler.codegen.memory import Memory
from netsim.compiler.codegen.types import DOUBLE, NUMBER

_LIBM = "sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh"
LIBM = {getattr(math, name) for name in _LIBM.split()}
TO_INTEGER = {int, round, math.floor, math.ceil, math.trunc}
_EXACT_MATH = "fabs copysign isnan isinf isfinite"
_EXACT_NUMPY = (
    "abs absolute add all any arange argmax argmin array array_equal asarray bool_ ceil concatenate "
    "copy count_nonzero cumsum diag divide empty empty_like eye float64 floor full full_like int64 isfinite "
    "isinf isnan max maximum min minimum multiply negative ones ones_like outer ravel reshape searchsorted "
    "sign sort sqrt square subtract where zeros zeros_like"
)
AS_THEY_ARE = {
    *(abs, bool, divmod, enumerate, float, len, print, range, slice, zip),
    *LIBM,
    *TO_INTEGER,
    *(getattr(math, name) for name in _EXACT_MATH.split()),
    *(getattr(np, name) for name in _EXACT_NUMPY.split()),
}
_ARRAY_FACTS = "T dtype ndim shape size"
_ARRAY_METHODS = "all any argmax argmin astype copy cumsum fill flatten max mean min ravel reshape sort sum"
ARRAY_ATTRIBUTES = {*_ARRAY_FACTS.split(), *_ARRAY_METHODS.split()}

_DOT = "Write (a * b).sum(), or a loop"
MENDS = {
    **dict.fromkeys(("dot", "matmul", "vdot", "inner"), _DOT),
    **dict.fromkeys(("norm", "hypot"), "Write math.sqrt((x * x).sum())"),
    **{function.__name__: f"Use math.{function.__name__} on each number" for function in LIBM},
    "super": "Name the base class, as in Base.on_start(self, net)",
    "clip": "Use np.clip",
    "power": "Use ** on each number",
}


def _extreme(replaces_best: str) -> Any:
    """Python's min and max keep the earlier value unless a later one beats it, which matters for NaN."""

    def of_iterable(items: Any) -> Any:
        if len(items) == 0:
            raise ValueError("min or max of an empty sequence")
        best = items[0]
        for item in items:
            best = min(best, item) if replaces_best == "<" else max(best, item)
        return best

    def chooser(*given: Any) -> Any:
        if len(given) == 1:
            return of_iterable
        if not all(isinstance(each, NUMBER) for each in given):
            return None
        common = types.float64 if any(isinstance(each, types.Float) for each in given) else types.int64

        def generate(memory: Memory, *values: Any) -> Any:
            builder = memory.builder
            compare = builder.fcmp_ordered if common == types.float64 else builder.icmp_signed
            best, *rest = (memory.widen(*pair, common) for pair in zip(values, given, strict=True))
            for value in rest:
                best = builder.select(compare(replaces_best, value, best), value, best)
            return best

        return Native(common, generate)

    return chooser


replaces(min)(_extreme("<"))
replaces(max)(_extreme(">"))


def _clip(values: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(values, low), high)


replaces(np.clip)(lambda values, low, high: _clip)


def _bounds(array: Any) -> tuple[Any, Any]:
    low = high = np.int64(array.ctypes.data)
    for axis in range(array.ndim):
        reach = (array.shape[axis] - 1) * array.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


@cache
def in_place(operation: Any) -> Any:
    """`target += operand` and its kin. Unlike NumPy, Numba checks no shapes and minds no overlap."""

    def apply(target: Any, operand: Any) -> Any:
        for axis in range(1, operand.ndim + 1):
            if axis > target.ndim or operand.shape[-axis] not in (1, target.shape[-axis]):
                raise ValueError("arrays of different shapes are combined in place")
        (low, high), (other_low, other_high) = _bounds(target), _bounds(operand)
        if low <= other_high and other_low <= high:
            operation(target, operand.copy())
        else:
            operation(target, operand)
        return target

    return apply


def _integer_power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError("an int to a negative power cannot be compiled; make the base a float")
    result = 1
    while exponent:
        if exponent & 1:
            result = result * base
        exponent >>= 1
        if exponent:
            base = base * base
    return result


_integer_power.__dict__["guarded"] = True


def check_like_python(memory: Memory, result: Any, arguments: list[Any], infinite: type[Exception]) -> None:
    """Python raises where libm turns numbers into NaN, or finite ones into infinity."""
    builder = memory.builder

    def is_finite(value: Any) -> Any:
        return builder.fcmp_ordered("==", builder.fsub(value, value), DOUBLE(0))

    with builder.if_then(builder.not_(is_finite(result)), likely=False):
        numbers = finite = cgutils.true_bit
        for value in arguments:
            numbers = builder.and_(numbers, builder.fcmp_ordered("==", value, value))
            finite = builder.and_(finite, is_finite(value))
        is_nan = builder.fcmp_unordered("!=", result, result)
        memory.fail_if(builder.and_(numbers, is_nan), ValueError, "math domain error")
        memory.fail_if(
            finite, infinite, "math domain error" if infinite is ValueError else "result too large"
        )


@replaces(math.pow)
def _float_power(base: Any, exponent: Any) -> Native | None:
    def generate(memory: Memory, *values: Any) -> Any:
        builder = memory.builder
        x, y = (
            memory.context.cast(builder, *p, types.float64)
            for p in zip(values, (base, exponent), strict=True)
        )
        divides = builder.and_(
            builder.fcmp_ordered("==", x, DOUBLE(0)), builder.fcmp_ordered("<", y, DOUBLE(0))
        )
        memory.fail_if(divides, ZeroDivisionError, "0.0 cannot be raised to a negative power")
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(DOUBLE, [DOUBLE] * 2), "pow"
        )
        # Otherwise LLVM turns x**2 into x*x, which libm does not always round alike.
        function.attributes.add("nobuiltin")
        result = builder.call(function, [x, y])
        check_like_python(memory, result, [x, y], OverflowError)
        return result

    return (
        Native(types.float64, generate) if isinstance(base, NUMBER) and isinstance(exponent, NUMBER) else None
    )


@replaces(pow)
def _power(base: Any, exponent: Any) -> Any:
    whole = isinstance(base, types.Integer) and isinstance(exponent, types.Integer)
    return _integer_power if whole else _float_power(base, exponent)
