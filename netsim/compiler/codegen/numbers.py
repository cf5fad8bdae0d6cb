"""Arithmetic on single numbers. It gives Python's bits, or raises."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from netsim.compiler import kinds
from netsim.compiler.codegen.borrowed import numbas, python_type
from netsim.compiler.codegen.calls import Operation, choose, replaces
from netsim.compiler.codegen.effects import NO_EFFECTS
from netsim.compiler.codegen.memory import Memory, word
from netsim.compiler.codegen.types import DOUBLE, NUMBER, SequenceType, general, kind_of, type_of
from netsim.core.hints import guarded

_LIBM = "sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh"
LIBM = [getattr(math, name) for name in _LIBM.split()]
COMPARISONS = operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge
IN_PLACE = {
    getattr(operator, f"i{name.rstrip('_')}"): getattr(operator, name)
    for name in "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift matmul".split()  # noqa: SIM905
}

_TOO_LARGE = "an integer grew past 64 bits; use floats"
_TOO_LONG = "an integer past 53 bits meets floats; keep to one type"

Check = Callable[[Memory, list[Any], list[Any]], None]


def _is_long(memory: Memory, whole: Any) -> Any:
    return memory.builder.icmp_unsigned(">", memory.builder.add(whole, word(2**53)), word(2**54))


def _whole_ones(given: list[Any], values: list[Any]) -> list[Any]:
    return [value for each, value in zip(given, values, strict=True) if each == types.int64]


def _not_least(memory: Memory, given: list[Any], values: list[Any]) -> None:
    for value in _whole_ones(given[:1], values[:1]):
        memory.guard(memory.builder.icmp_signed("==", value, word(-(2**63))), OverflowError, _TOO_LARGE)


def _not_long(memory: Memory, given: list[Any], values: list[Any]) -> None:
    """Python would be exact where NumPy rounds first."""
    for value in values if types.float64 not in given else ():
        memory.guard(_is_long(memory, value), OverflowError, _TOO_LONG)


def _not_tied_by_rounding(memory: Memory, given: list[Any], values: list[Any]) -> None:
    if set(given) == {types.int64, types.float64}:
        left, right = (memory.cast(*each, types.float64) for each in zip(values, given, strict=True))
        is_long = _is_long(memory, _whole_ones(given, values)[0])
        is_tied = memory.builder.and_(is_long, memory.builder.fcmp_ordered("==", left, right))
        memory.guard(is_tied, OverflowError, _TOO_LONG)


def _fits_an_integer(memory: Memory, given: list[Any], values: list[Any]) -> None:
    if given[0] == types.float64:
        builder, number = memory.builder, values[0]
        memory.guard(builder.fcmp_unordered("!=", number, number), ValueError, "NaN is no integer")
        huge = builder.fcmp_ordered(">=", builder.fmul(number, number), DOUBLE(2.0**126))
        memory.guard(huge, OverflowError, "a float is too large for an integer")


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
        memory.guard(builder.and_(numbers, is_nan), ValueError, "math domain error")
        memory.guard(finite, infinite, "math domain error" if infinite is ValueError else "result too large")


def _on_numbers(function: Any, checks: tuple[Check, ...] = (), own: Any = None) -> None:
    """Register a function of numbers. Its operation is `own(given)` or, failing that, Numba's."""

    def chooser(*given: Any) -> Any:
        if not given or not all(isinstance(each, NUMBER) for each in given):
            return None
        if isinstance(expected := python_type(function, given), str):
            return expected
        stays_bool = expected == kinds.BOOL and all(isinstance(each, types.Boolean) for each in given)
        stays_bool &= function in (operator.and_, operator.or_, operator.xor, bool, np.bool_)
        wide = [
            types.int64 if each == types.boolean and not stays_bool else each for each in map(general, given)
        ]
        operation = (own and own(wide)) or numbas(function, tuple(wide))
        if operation is None or kind_of(operation.returns) != expected:
            return None

        def generate(memory: Memory, *values: Any) -> Any:
            widened = [memory.cast(v, general(g), w) for v, g, w in zip(values, given, wide, strict=True)]
            for check in checks:
                check(memory, wide, widened)
            return operation.generate(memory, *widened)

        return Operation(type_of(expected), generate, NO_EFFECTS)

    replaces(function)(chooser)


def _checked_arithmetic(name: str, given: list[Any]) -> Operation | None:
    def generate(memory: Memory, left: Any, right: Any) -> Any:
        pair = getattr(memory.builder, f"s{name}_with_overflow")(left, right)
        memory.guard(memory.builder.extract_value(pair, 1), OverflowError, _TOO_LARGE)
        return getattr(memory.builder, name)(left, right)

    return None if types.float64 in given else Operation(types.int64, generate)


def _shift(is_left: bool, given: list[Any]) -> Operation:
    def generate(memory: Memory, value: Any, count: Any) -> Any:
        builder = memory.builder
        memory.guard(builder.icmp_signed("<", count, word(0)), ValueError, "negative shift count")
        is_far = builder.icmp_signed(">", count, word(63))
        count = builder.select(is_far, word(63), count)
        if not is_left:
            return builder.ashr(value, count)
        shifted = builder.select(is_far, word(0), builder.shl(value, count))
        memory.guard(
            builder.icmp_signed("!=", builder.ashr(shifted, count), value), OverflowError, _TOO_LARGE
        )
        return shifted

    return Operation(types.int64, generate)


def _from_libm(name: str, count: int, given: list[Any]) -> Operation | None:
    def generate(memory: Memory, *values: Any) -> Any:
        builder = memory.builder
        numbers = [memory.cast(*each, types.float64) for each in zip(values, given, strict=True)]
        if name == "pow":
            is_zero, is_inverse = builder.fcmp_ordered("==", numbers[0], DOUBLE(0)), numbers[1]
            divides = builder.and_(is_zero, builder.fcmp_ordered("<", is_inverse, DOUBLE(0)))
            memory.guard(divides, ZeroDivisionError, "0.0 cannot be raised to a negative power")
        signature = ir.FunctionType(DOUBLE, [DOUBLE] * count)
        if name == "sqrt":
            function = builder.module.declare_intrinsic("llvm.sqrt", [DOUBLE], signature)
        else:
            function = cgutils.get_or_insert_function(builder.module, signature, name)
            # Otherwise LLVM turns x**2 into x*x, say, which libm does not always round alike.
            function.attributes.add("nobuiltin")
        result = builder.call(function, numbers)
        overflows = name in ("exp", "expm1", "sinh", "cosh", "pow")
        check_like_python(memory, result, numbers, OverflowError if overflows else ValueError)
        return result

    return Operation(types.float64, generate) if len(given) == count else None


@guarded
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


@guarded
def _logarithm(x: float, base: float) -> float:
    return math.log(x) / math.log(base)


@guarded
def _quotient_and_rest(x: Any, y: Any) -> tuple[Any, Any]:
    return x // y, x % y


def _power(given: list[Any]) -> Operation | None:
    is_whole = given == [types.int64] * 2
    return choose(_integer_power, tuple(given)) if is_whole else _from_libm("pow", 2, given)


def _converted(wanted: Any, given: list[Any]) -> Operation | None:
    is_plain = len(given) == 1 and (wanted != types.int64 or given[0] != types.float64)
    return Operation(wanted, lambda memory, value: memory.cast(value, given[0], wanted)) if is_plain else None


@replaces(round)
def _rounded_to_digits(number: Any, digits: Any) -> str:
    return "round(x, digits) rounds in one way for Python's floats and in another for NumPy's. Use np.round"


@replaces(math.log)
def _logarithm_to_base(x: Any, base: Any) -> Any:
    return _logarithm


replaces(divmod)(lambda x, y: _quotient_and_rest if isinstance(x, NUMBER) and isinstance(y, NUMBER) else None)

_function: Any
for _name in ("add", "sub", "mul"):
    _on_numbers(getattr(operator, _name), own=partial(_checked_arithmetic, _name))
for _function in (operator.neg, abs, operator.floordiv, operator.mod):
    _on_numbers(_function, (_not_least,))
for _function in COMPARISONS:
    _on_numbers(_function, (_not_tied_by_rounding,))
for _function in LIBM:
    _on_numbers(_function, own=partial(_from_libm, _function.__name__, 1 + (_function is math.atan2)))
for _function in (int, round):
    _on_numbers(_function, (_fits_an_integer,), partial(_converted, types.int64))
for _function in (math.floor, math.ceil, math.trunc):
    _on_numbers(_function, (_fits_an_integer, _not_long), partial(_converted, types.int64))
for _function in (operator.and_, operator.or_, operator.xor, operator.invert, operator.pos, bool):
    _on_numbers(_function)
for _function in (math.fabs, math.copysign, math.isnan, math.isinf, math.isfinite):
    _on_numbers(_function, own=lambda given, f=_function: _on_floats(f, given))
for _function in (float, np.float64):
    _on_numbers(_function, own=partial(_converted, types.float64))
_on_numbers(np.int64, (_fits_an_integer,), lambda given: choose(int, tuple(given)))
_on_numbers(np.bool_, own=lambda given: choose(bool, tuple(given)))
_on_numbers(operator.truediv, (_not_long,))
_on_numbers(operator.lshift, own=partial(_shift, True))
_on_numbers(operator.rshift, own=partial(_shift, False))
_on_numbers(operator.pow, own=_power)
_on_numbers(pow, own=_power)
_on_numbers(math.pow, own=partial(_from_libm, "pow", 2))


def _on_floats(function: Any, given: list[Any]) -> Operation | None:
    if (operation := numbas(function, (types.float64,) * len(given))) is None:
        return None

    def generate(memory: Memory, *values: Any) -> Any:
        numbers = [memory.cast(*each, types.float64) for each in zip(values, given, strict=True)]
        return operation.generate(memory, *numbers)

    return operation._replace(generate=generate)


def _rebinding(plain: Any, target: Any, operand: Any) -> Operation | None:
    """`x += y` is `x = x + y` for what cannot be changed."""
    return None if isinstance(target, types.Array | SequenceType) else choose(plain, (target, operand))


for _function, _plain in IN_PLACE.items():
    replaces(_function)(partial(_rebinding, _plain))
