"""The lists, tuples and `array.array`s that attributes hold."""

from __future__ import annotations

import operator
from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, impl_ret_borrowed, iternext_impl
from numba.extending import lower_builtin, type_callable

from netsim.compiler import kinds
from netsim.compiler.codegen.arrays import FLOAT_AMONG_INTEGERS, loses_fractions
from netsim.compiler.codegen.borrowed import numbas
from netsim.compiler.codegen.calls import Operation, Session, replaces
from netsim.compiler.codegen.effects import CHANGES_FIRST, effects
from netsim.compiler.codegen.memory import Memory, Sequence, word
from netsim.compiler.codegen.objects import make_room
from netsim.compiler.codegen.types import NUMBER, ListsType, SequenceIterator, SequenceType, general, type_of


def _room_for_item(owner: SequenceType, given: Any) -> str | None:
    return make_room(owner.kind.item, given, tuple(f"[]{each}" for each in owner.kind.labels), "a list")


def _shelved(shelf: ListsType) -> Any:
    return type_of(kinds.Sequence(kinds.with_payload(shelf.kind.item, Session.current.payload), True, True))


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    def typer(owner: Any, index: Any) -> Any:
        if isinstance(owner, SequenceType) and isinstance(index, types.Integer):
            return owner.item_type(owner, types.int64)
        return _shelved(owner)(owner, types.int64) if isinstance(owner, ListsType) else None

    return typer


@lower_builtin(operator.getitem, SequenceType, types.Integer)
def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    items = Sequence(Memory(context, builder), signature.args[0].kind, values[0])
    return impl_ret_borrowed(context, builder, signature.return_type, items.item(items.checked(values[1])))


@lower_builtin(operator.getitem, ListsType, types.Integer)
def _get_list(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return Memory(context, builder).at(values[0], builder.mul(values[1], word(kinds.HEADER_WORDS)))


replaces(operator.getitem)(
    lambda shelf, index: (
        numbas(operator.getitem, (shelf, types.int64)) if isinstance(shelf, ListsType) else None
    )
)


@replaces(operator.setitem)
def _set_item(owner: Any, index: Any, given: Any) -> Any:
    if not isinstance(owner, SequenceType) or not isinstance(index, types.Integer):
        return None
    if not owner.kind.writable:
        return f"the items of this {owner} cannot be replaced. Use a NumPy array"
    if not owner.kind.grows and (loses_fractions(owner.item_type, given) or not isinstance(given, NUMBER)):
        return FLOAT_AMONG_INTEGERS if isinstance(given, NUMBER) else None

    def generate(memory: Memory, header: Any, position: Any, value: Any) -> None:
        items = Sequence(memory, owner.kind, header)
        place = items.place(items.checked(position))
        memory.replace(owner.kind.item, place, items.region, value, general(given))

    problem = _room_for_item(owner, given) if owner.kind.grows else None
    return problem or Operation(types.none, generate, effects([0], [0, 2]))


@type_callable(len)
def _type_len(context: Any) -> Any:
    return lambda owner: types.int64 if isinstance(owner, SequenceType) else None


@lower_builtin(len, SequenceType)
def _lower_len(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return Sequence(Memory(context, builder), signature.args[0].kind, values[0]).size()


@replaces(list.append)
def _append(owner: Any, given: Any) -> Any:
    def generate(memory: Memory, header: Any, value: Any) -> None:
        items = Sequence(memory, owner.kind, header)
        size = items.size()
        items.resize(memory.builder.add(size, word(1)))
        memory.put(owner.kind.item, items.place(size), items.region, value, general(given))

    return _room_for_item(owner, given) or Operation(types.none, generate, effects([0], [0, 1]))


@replaces(list.pop)
def _pop(owner: Any) -> Operation | None:
    def generate(memory: Memory, header: Any) -> Any:
        items = Sequence(memory, owner.kind, header)
        last = items.checked(memory.builder.sub(items.size(), word(1)))
        items.set(kinds.SIZE, last)
        return items.item(last)

    return Operation(owner.item_type, generate, CHANGES_FIRST) if isinstance(owner, SequenceType) else None


@replaces(list.clear)
def _clear(owner: Any) -> Operation | None:
    def generate(memory: Memory, header: Any) -> None:
        items = Sequence(memory, owner.kind, header)
        with cgutils.for_range(memory.builder, items.size()) as loop:
            memory.context.nrt.decref(memory.builder, owner.item_type, items.item(loop.index))
        items.set(kinds.SIZE, word(0))

    return Operation(types.none, generate, CHANGES_FIRST) if isinstance(owner, SequenceType) else None


@lower_builtin("getiter", SequenceType)
def _iterate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    iterator = context.make_helper(builder, signature.return_type)
    iterator.sequence = values[0]
    iterator.index = cgutils.alloca_once_value(builder, word(0))
    return iterator._getvalue()


@lower_builtin("iternext", SequenceIterator)
@iternext_impl(RefType.BORROWED)
def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    iterator = context.make_helper(builder, signature.args[0], values[0])
    items = Sequence(Memory(context, builder), signature.args[0].sequence.kind, iterator.sequence)
    index = builder.load(iterator.index)
    remains = builder.icmp_signed("<", index, items.size())
    result.set_valid(remains)
    with builder.if_then(remains):
        result.yield_(items.item(index))
        builder.store(builder.add(index, word(1)), iterator.index)
