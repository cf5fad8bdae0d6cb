"""The compiled bodies of the payload functions and of the queue's primitives."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from netsim.compiler import kinds, primitives
from netsim.compiler.codegen.arrays import METHODS
from netsim.compiler.codegen.calls import Operation, Session, choose, generate_call, replaces
from netsim.compiler.codegen.containers import constant
from netsim.compiler.codegen.effects import NO_EFFECTS
from netsim.compiler.codegen.interpreter import c_function
from netsim.compiler.codegen.memory import Memory, Sequence, word
from netsim.compiler.codegen.types import (
    COMPOSITE,
    POINTER,
    WORD,
    SequenceType,
    is_container,
    kind_of,
    type_of,
)
from netsim.core import payload, random

_NO_ESTIMATE = "estimate() must return a number, a tuple of numbers, a list, an array or None"


def _unchanged(given: Any) -> Operation:
    def generate(memory: Memory, value: Any) -> Any:
        memory.context.nrt.incref(memory.builder, given, value)
        return value

    return Operation(given, generate)


def _bytes_in_array(array: Any) -> Any:
    return array.size * array.itemsize


def _no_numbers(nothing: Any) -> Any:
    return np.empty(0)


def _each_part(memory: Memory, function: Any, given: Any, value: Any) -> list[Any]:
    parts = cgutils.unpack_tuple(memory.builder, value, len(given.types))
    return [
        generate_call(memory, function, (each,), [part])
        for each, part in zip(given.types, parts, strict=True)
    ]


@replaces(payload.copy_of)
def _copy_of(given: Any) -> Any:
    if isinstance(given, COMPOSITE) and (kind := kind_of(given)):
        returns = type_of(kind)
        return Operation(
            returns,
            lambda memory, value: memory.context.make_tuple(
                memory.builder, returns, _each_part(memory, payload.copy_of, given, value)
            ),
            NO_EFFECTS,
        )
    return METHODS["copy"] if isinstance(given, types.Array) else _unchanged(given)


replaces(payload.for_all)(lambda given: payload.copy_of if Session.current.is_lent else _unchanged(given))
replaces(payload.for_one)(lambda given: _unchanged(given) if Session.current.is_lent else payload.copy_of)


@replaces(payload.size_of, payload.room_for)
def _size_of(given: Any) -> Any:
    def generate(memory: Memory, value: Any) -> Any:
        if not isinstance(given, COMPOSITE):
            return word(0 if given == types.none else 8)
        total = word(0)
        for size in _each_part(memory, payload.size_of, given, value):
            total = memory.builder.add(total, size)
        return total

    return _bytes_in_array if isinstance(given, types.Array) else Operation(types.int64, generate)


@replaces(payload.flat)
def _flat(given: Any) -> Any:
    if isinstance(given, types.Array | SequenceType) and not is_container(given, dict):
        return _unchanged(given) if getattr(given, "ndim", 1) == 1 else METHODS["flatten"]
    parts = list(given) if isinstance(given, types.BaseTuple) else [given]
    if not parts or given == types.none:
        return _no_numbers
    returns = types.UniTuple(types.float64, len(parts))

    def generate(memory: Memory, value: Any) -> Any:
        values = [value] if parts == [given] else cgutils.unpack_tuple(memory.builder, value, len(parts))
        numbers = [
            generate_call(memory, float, [part], [each]) for each, part in zip(values, parts, strict=True)
        ]
        return memory.context.make_tuple(memory.builder, returns, numbers)

    return (
        Operation(returns, generate, NO_EFFECTS)
        if all(choose(float, (part,)).returns == types.float64 for part in parts)
        else _NO_ESTIMATE
    )


@replaces(payload.put)
def _put(table: Any, start: Any, row: Any) -> Any:
    return payload.put_each


replaces(random.fill)(lambda row, law, key, first: random.fill_each)


@replaces(primitives.root_at)
def _root_at(address: Any) -> Operation:
    return Operation(
        type_of(Session.current.root), lambda memory, value: memory.builder.inttoptr(value, POINTER)
    )


@replaces(primitives.resize)
def _resize(items: Any, size: Any) -> Operation:
    return Operation(
        types.none, lambda memory, header, value: Sequence(memory, items.kind, header).resize(value)
    )


@replaces(primitives.extend_blank)
def _extend_blank(given: Any, size: Any) -> Operation:
    def generate(memory: Memory, header: Any, count: Any) -> None:
        (items := Sequence(memory, given.kind, header)).resize(count)
        size = memory.builder.mul(count, word(8 * given.kind.item.words))
        cgutils.memset(memory.builder, items.get(kinds.DATA), size, 0)

    return Operation(types.none, generate)


@replaces(primitives.discard)
def _discard(given: Any) -> Operation:
    def generate(memory: Memory, header: Any) -> None:
        items = Sequence(memory, given.kind, header)
        c_function(memory, "PyMem_RawFree", "-O", memory.builder.ptrtoint(items.get(kinds.DATA), WORD))
        items.set(kinds.DATA, POINTER(None))
        items.set(kinds.CAPACITY, word(0))

    return Operation(types.none, generate)


@replaces(primitives.swap)
def _swap(first: Any, second: Any) -> Operation:
    def generate(memory: Memory, *headers: Any) -> None:
        one, other = (Sequence(memory, first.kind, header) for header in headers)
        for part in range(kinds.HEADER_WORDS):
            held = one.get(part)
            one.set(part, other.get(part))
            other.set(part, held)

    return Operation(types.none, generate)


@replaces(primitives.bit_length)
def _bit_length(given: Any) -> Operation:
    def generate(memory: Memory, value: Any) -> Any:
        return memory.builder.sub(word(64), memory.builder.ctlz(value, cgutils.false_bit))

    return Operation(types.int64, generate)


def _emit_prefetch(memory: Memory, pointer: Any) -> None:
    flag = ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [POINTER, flag, flag, flag])
    function = cgutils.get_or_insert_function(memory.builder.module, signature, "llvm.prefetch.p0")
    memory.builder.call(function, [pointer, flag(0), flag(3), flag(1)])


@replaces(primitives.prefetch)
def _prefetch(items: Any, index: Any) -> Operation:
    def generate(memory: Memory, header: Any, value: Any) -> None:
        _emit_prefetch(memory, Sequence(memory, items.kind, header).place(value))

    return Operation(types.none, generate)


replaces(primitives.prefetch_object)(lambda record: Operation(types.none, _emit_prefetch))
replaces(primitives.may_be_quiet)(lambda: constant(Session.current.facts[primitives.may_be_quiet]))
replaces(primitives.uses_calendar)(lambda: constant(Session.current.facts[primitives.uses_calendar]))
