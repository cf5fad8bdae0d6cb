"""Tuples, ranges, None, and what works on any sequence."""

from __future__ import annotations

import inspect
import operator
from functools import partial
from typing import Any

from numba.core import cgutils, types

from netsim.compiler.codegen.borrowed import numbas
from netsim.compiler.codegen.calls import Operation, choose, generate_call, keywords, replaces
from netsim.compiler.codegen.effects import NO_EFFECTS
from netsim.compiler.codegen.memory import Memory
from netsim.compiler.codegen.numbers import COMPARISONS
from netsim.compiler.codegen.objects import part_of
from netsim.compiler.codegen.types import (
    NUMBER,
    DataType,
    ObjectType,
    SequenceType,
    ViewType,
    describe,
    general,
    is_container,
    leaves,
    tuple_class,
    unify,
)
from netsim.core.hints import guarded

_TEXT = types.UnicodeType, types.StringLiteral
_SIZED = types.BaseTuple, types.RangeType, SequenceType


def constant(truth: bool) -> Operation:
    return Operation(types.boolean, lambda memory, *values: cgutils.bool_t(truth), NO_EFFECTS)


@replaces(operator.is_)
def _is(first: Any, second: Any) -> Any:
    if types.none in (first, second):
        return constant(first == second)
    return "`is` can only test for None in compiled code. Use =="


def _negation(function: Any, *given: Any) -> Operation:
    plain = choose(function, given)

    def generate(memory: Memory, *values: Any) -> Any:
        return memory.builder.not_(plain.generate(memory, *values))

    return plain._replace(generate=generate) if plain.returns == types.boolean else plain


replaces(operator.is_not)(partial(_negation, operator.is_))
replaces(operator.not_)(partial(_negation, bool))


@guarded
def _has_items(items: Any) -> bool:
    return len(items) > 0


@replaces(bool)
def _truth(value: Any) -> Any:
    if isinstance(value, ObjectType | DataType):
        cls = value.kind.cls if isinstance(value, ObjectType) else tuple_class(value)
        is_plain = not any(hasattr(cls, name) for name in ("__bool__", "__len__"))
        return constant(True) if is_plain else None
    return (
        _has_items
        if isinstance(value, (*_SIZED, ViewType))
        else constant(False)
        if value == types.none
        else None
    )


@replaces(len)
def _length(items: Any) -> Any:
    if is_container(items, dict):
        return None
    return numbas(len, (general(items),), NO_EFFECTS) if isinstance(items, (*_SIZED, types.Array)) else None


@guarded
def matches(first: Any, second: Any) -> bool:
    if first != first and second != second:
        raise ValueError("NaN is compared with NaN inside a tuple or list, where Python goes by identity")
    return first == second


def _compare_tuples(function: Any, first: Any, second: Any) -> Any:
    pairs = list(zip(first, second, strict=False))
    if any(not isinstance(leaf, NUMBER) for each in (first, second) for leaf in leaves(each)):
        return None
    steps = [choose(each, pair) for pair in pairs for each in (matches, function)]

    def generate(memory: Memory, *values: Any) -> Any:
        builder, result = memory.builder, cgutils.bool_t(function(len(first), len(second)))
        for index, pair in reversed(list(enumerate(pairs))):
            parts = [builder.extract_value(value, index) for value in values]
            is_tied, verdict = (generate_call(memory, each, pair, parts) for each in (matches, function))
            result = builder.select(is_tied, result, verdict)
        return result

    return Operation(types.boolean, generate, NO_EFFECTS, tuple(p for step in steps for p in step.problems))


def _compare(function: Any, first: Any, second: Any) -> Any:
    if isinstance(first, types.BaseTuple) and isinstance(second, types.BaseTuple):
        return _compare_tuples(function, general(first), general(second))
    if function not in (operator.eq, operator.ne):
        return None
    if isinstance(first, _TEXT) and isinstance(second, _TEXT):
        return numbas(function, (first, second), NO_EFFECTS)
    is_plain = all(isinstance(each, (*NUMBER, types.NoneType, types.BaseTuple)) for each in (first, second))
    return constant(function(first, second)) if is_plain and types.none in (first, second) else None


for _function in COMPARISONS:
    replaces(_function)(partial(_compare, _function))


@guarded
def _contains(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110 (this is compiled)
        if matches(item, wanted):
            return True
    return False


@guarded
def _index(items: Any, wanted: Any) -> int:
    for position in range(len(items)):
        if matches(items[position], wanted):
            return position
    raise ValueError("the value is not in the list")


@replaces(operator.contains)
def _choose_contains(items: Any, wanted: Any) -> Any:
    if isinstance(items, types.RangeType) and isinstance(wanted, types.Integer):
        return numbas(operator.contains, (items, types.int64), NO_EFFECTS)
    if isinstance(items, _TEXT):
        return "`in` cannot look into text. Compare it with ==, or test it in __init__"
    if is_container(items, dict):
        return None
    return _contains if getattr(items, "ndim", 1) == 1 and not isinstance(wanted, types.Array) else None


@guarded
def _count(items: Any, wanted: Any) -> int:
    return sum(matches(item, wanted) for item in items)


@guarded
def _any(items: Any) -> bool:
    return any(item for item in items)


@guarded
def _all(items: Any) -> bool:
    return all(item for item in items)


replaces(list.index)(lambda items, wanted: _index)
replaces(list.count)(lambda items, wanted: _count)
replaces(any)(lambda items: _any)
replaces(all)(lambda items: _all)


def iterable(items: Any) -> Any:
    """The same items, with one type, as Numba needs them for a loop."""


@replaces(iterable)
def _iterable(items: Any) -> Any:
    returns = items
    if isinstance(items, types.Tuple | types.NamedTuple):
        returns = types.UniTuple(unify(*items), len(items)) if len(items) and unify(*items) else None
    elif not isinstance(items, types.IterableType):
        returns = None

    def generate(memory: Memory, value: Any) -> Any:
        memory.context.nrt.incref(memory.builder, items, value)
        return memory.cast(value, items, returns)

    return (
        f"a loop over {describe(items)} cannot be compiled"
        if returns is None
        else Operation(returns, generate)
    )


@guarded
def _any_item(items: Any, index: int) -> Any:
    return iterable(items)[index]


@replaces(operator.getitem)
def _get_item(items: Any, index: Any) -> Any:
    if isinstance(items, types.BaseTuple) and isinstance(index, types.IntegerLiteral):
        if not -len(items) <= index.literal_value < len(items):
            return f"this {describe(items)} has no item {index.literal_value}"
        return part_of(items, index.literal_value % len(items))
    if isinstance(general(items), types.Tuple | types.NamedTuple):
        return _any_item
    is_usable = (
        isinstance(items, (*_SIZED, types.NamedUniTuple))
        and isinstance(index, types.Integer)
        and not is_container(items, dict)
    )
    return numbas(operator.getitem, (general(items), types.int64)) if is_usable else None


@replaces(operator.add)
def _joined(first: Any, second: Any) -> Any:
    is_usable = isinstance(first, types.BaseTuple) and isinstance(second, types.BaseTuple)
    return numbas(operator.add, (general(first), general(second))) if is_usable else None


def _of_integers(function: Any, allowed: Any, *given: Any) -> Any:
    is_usable = all(isinstance(each, allowed) for each in given)
    return numbas(function, tuple(map(general, given)), NO_EFFECTS) if is_usable else None


replaces(range)(partial(_of_integers, range, types.Integer))
replaces(slice)(partial(_of_integers, slice, types.Integer | types.NoneType))
replaces(zip)(lambda *given: numbas(zip, tuple(map(general, given))))
keywords[enumerate] = inspect.signature(lambda iterable, start=0: None)


@replaces(enumerate)
def _enumerated(items: Any, start: Any) -> Any:
    return numbas(enumerate, (general(items), types.int64)) if isinstance(start, types.Integer) else None
