"""Loops over the elements of arrays, with NumPy's broadcasting."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from numba.core import cgutils, types

from netsim.compiler.codegen.calls import Operation
from netsim.compiler.codegen.effects import CHANGES_FIRST, NO_EFFECTS, effects
from netsim.compiler.codegen.memory import Memory, keep_loops_plain, vectorise_simply, word
from netsim.compiler.codegen.types import NUMBER, WORD, general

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

    def overlaps(self, other: Operand) -> Any:
        """Both must be in C order."""
        builder = self.memory.builder

        def starts_before_end(one: Operand, two: Operand) -> Any:
            end = builder.gep(two.data, [two.array.nitems])
            return builder.icmp_unsigned("<", builder.ptrtoint(one.data, WORD), builder.ptrtoint(end, WORD))

        return builder.and_(starts_before_end(self, other), starts_before_end(other, self))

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


def _operands(memory: Memory, given: Any, values: Any, ndim: int) -> tuple[list[Any], list[Operand]]:
    """All of a formula's, with numbers as floats, and those that are arrays."""
    operands = [
        Operand(memory, each, value, ndim)
        if isinstance(each, types.Array)
        else memory.cast(value, general(each), types.float64)
        for each, value in zip(given, values, strict=True)
    ]
    return operands, [each for each in operands if isinstance(each, Operand)]


def _element(memory: Memory, formula: Any, operands: list[Any], indices: Any) -> Any:
    if isinstance(formula, tuple):
        parts = (_element(memory, each, operands, indices) for each in formula[1:])
        return getattr(memory.builder, ARITHMETIC[formula[0]])(*parts)
    if not isinstance(operand := operands[formula], Operand):
        return operand
    return memory.cast(operand.read(indices), operand.type.dtype, types.float64)


def evaluated(formula: Any, *given: Any) -> Operation:
    """Work out a formula of numbers and arrays, in which each step gives floats, as a new array."""
    ndim = max(getattr(each, "ndim", 0) for each in given)
    returns = types.Array(types.float64, ndim, "C")

    def generate(memory: Memory, *values: Any) -> Any:
        operands, arrays = _operands(memory, given, values, ndim)
        result = memory.new_array(returns, _common_shape(memory, arrays))._getvalue()
        _fill(Operand(memory, returns, result, ndim), arrays, partial(_element, memory, formula, operands))
        return result

    return Operation(returns, generate, NO_EFFECTS)


def can_update(target: Any, *others: Any) -> bool:
    def fits(each: Any) -> bool:
        return isinstance(each, types.Array) and each.layout == "C" and each.ndim <= target.ndim

    is_writable = is_float_array(target) and fits(target) and target.mutable
    return is_writable and all(isinstance(each, NUMBER) or fits(each) for each in others)


def updated(formula: Any, *given: Any) -> Operation:
    """As `evaluated`, but into the first operand, as `+=` does. Others that overlap it are copied first."""

    def generate(memory: Memory, *values: Any) -> Any:
        builder, context = memory.builder, memory.context
        operands, arrays = _operands(memory, given, values, given[0].ndim)
        target, copies = arrays[0], []
        memory.fail_if(builder.not_(target.has_shape(_common_shape(memory, arrays))), ValueError, _UNLIKE)
        for source in arrays[1:]:
            copy = copied(source.type)
            kept = cgutils.alloca_once_value(builder, context.get_constant_null(copy.returns))
            data = cgutils.alloca_once_value(builder, source.data)
            with builder.if_then(source.overlaps(target), likely=False):
                builder.store(copy.generate(memory, source.array._getvalue()), kept)
                builder.store(memory.array(copy.returns, builder.load(kept)).data, data)
            source.data = builder.load(data)
            copies.append((copy.returns, builder.load(kept)))
        _fill(target, arrays, partial(_element, memory, formula, operands))
        for each in copies:
            context.nrt.decref(builder, *each)
        context.nrt.incref(builder, given[0], values[0])
        return values[0]

    return Operation(given[0], generate, CHANGES_FIRST)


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
