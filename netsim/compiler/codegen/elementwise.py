"""Loops over the elements of arrays, with NumPy's broadcasting."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types

from netsim.compiler.codegen.calls import Operation
from netsim.compiler.codegen.effects import NO_EFFECTS, effects
from netsim.compiler.codegen.memory import Memory, keep_loops_plain, vectorise_simply, word
from netsim.compiler.codegen.types import general

ARITHMETIC = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
    operator.neg: "fneg",
}
_UNLIKE = "operands could not be broadcast together"


def is_transposed(given: Any) -> bool:
    return isinstance(given, types.Array) and given.layout == "F" and given.ndim > 1


def is_float_array(given: Any) -> bool:
    return isinstance(given, types.Array) and given.dtype == types.float64


class Operand:
    """An array while code is generated, seen as having `ndim` dimensions."""

    def __init__(self, memory: Memory, given: Any, value: Any, ndim: int) -> None:
        builder, missing = memory.builder, ndim - given.ndim
        self.memory, self.type, self.array = memory, given, memory.array(given, value)
        self.data, self.is_flat = self.array.data, given.layout == "C"
        self.shape = [word(1)] * missing + cgutils.unpack_tuple(builder, self.array.shape)
        self.strides = [word(0)] * missing + cgutils.unpack_tuple(builder, self.array.strides)

    def has_shape(self, shape: list[Any]) -> Any:
        builder, is_same = self.memory.builder, cgutils.true_bit
        for own, other in zip(self.shape, shape, strict=True):
            is_same = builder.and_(is_same, builder.icmp_signed("==", own, other))
        return is_same

    def place(self, indices: Any) -> Any:
        """`indices` is a position in memory, or one for each axis."""
        builder = self.memory.builder
        if not isinstance(indices, tuple):
            return builder.gep(self.data, [indices], inbounds=True)
        offset = word(0)
        for index, extent, stride in zip(indices, self.shape, self.strides, strict=True):
            step = builder.select(builder.icmp_signed("==", extent, word(1)), word(0), stride)
            offset = builder.add(offset, builder.mul(index, step))
        return builder.bitcast(
            builder.gep(builder.bitcast(self.data, cgutils.voidptr_t), [offset]), self.data.type
        )

    def read(self, indices: Any) -> Any:
        return self.memory.context.unpack_value(self.memory.builder, self.type.dtype, self.place(indices))


def _common_shape(memory: Memory, operands: list[Operand]) -> list[Any]:
    builder, shape = memory.builder, []
    for extents in zip(*(each.shape for each in operands), strict=True):
        common = extents[0]
        for extent in extents[1:]:
            is_one, stays = (builder.icmp_signed("==", each, word(1)) for each in (common, extent))
            fits = builder.or_(builder.or_(is_one, stays), builder.icmp_signed("==", common, extent))
            memory.fail_if(builder.not_(fits), ValueError, _UNLIKE)
            common = builder.select(is_one, extent, common)
        shape.append(common)
    return shape


def _fill(target: Operand, sources: list[Operand], element: Callable[[Any], Any]) -> None:
    """Give each element of `target` the value `element(indices)`."""
    memory, builder = target.memory, target.memory.builder

    def store(indices: Any) -> None:
        memory.context.pack_value(builder, target.type.dtype, element(indices), target.place(indices))

    is_flat = cgutils.bool_t(all(each.is_flat for each in (target, *sources)))
    for each in sources:
        is_flat = builder.and_(is_flat, each.has_shape(target.shape))
    with builder.if_else(is_flat) as (flat, nested):
        with flat:
            first = len(builder.function.blocks)
            with cgutils.for_range(builder, target.array.nitems) as loop:
                store(loop.index)
            vectorise_simply(builder.module, builder.function.blocks[first:])
        with nested:
            first = len(builder.function.blocks)
            with cgutils.loop_nest(builder, target.shape, word(0).type) as indices:
                store(tuple(indices))
            keep_loops_plain(builder.module, builder.function.blocks[first:])


def evaluated(formula: Any, *given: Any) -> Operation:
    """Work out a formula of numbers and arrays, in which each step gives floats, as a new array."""
    ndim = max(getattr(each, "ndim", 0) for each in given)
    returns = types.Array(types.float64, ndim, "C")

    def generate(memory: Memory, *values: Any) -> Any:
        operands = [
            Operand(memory, each, value, ndim)
            if isinstance(each, types.Array)
            else memory.cast(value, general(each), types.float64)
            for each, value in zip(given, values, strict=True)
        ]
        arrays = [each for each in operands if isinstance(each, Operand)]

        def element(part: Any, indices: Any) -> Any:
            if isinstance(part, tuple):
                return getattr(memory.builder, ARITHMETIC[part[0]])(
                    *(element(each, indices) for each in part[1:])
                )
            if not isinstance(operand := operands[part], Operand):
                return operand
            return memory.cast(operand.read(indices), operand.type.dtype, types.float64)

        result = memory.new_array(returns, _common_shape(memory, arrays))._getvalue()
        _fill(Operand(memory, returns, result, ndim), arrays, lambda indices: element(formula, indices))
        return result

    return Operation(returns, generate, NO_EFFECTS)


def copied(given: Any) -> Operation:
    returns = types.Array(given.dtype, given.ndim, "C")

    def generate(memory: Memory, value: Any) -> Any:
        source = Operand(memory, given, value, given.ndim)
        result = memory.new_array(returns, source.shape)
        if source.is_flat:
            cgutils.raw_memcpy(memory.builder, result.data, source.data, result.nitems, result.itemsize)
        else:
            _fill(Operand(memory, returns, result._getvalue(), given.ndim), [source], source.read)
        return result._getvalue()

    return Operation(returns, generate, NO_EFFECTS)


def overwritten(target: Any, source: Any) -> Operation:
    """Copy a new array of the same type and shape into `target`."""

    def generate(memory: Memory, *values: Any) -> None:
        into, new = (
            Operand(memory, *each, target.ndim) for each in zip((target, source), values, strict=True)
        )
        memory.fail_if(memory.builder.not_(into.has_shape(new.shape)), ValueError, _UNLIKE)
        _fill(into, [new], new.read)

    return Operation(types.none, generate, effects([0]))
