"""The steps that lists, dicts and the other sequences are made of."""

from __future__ import annotations

import operator
import uuid
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import RefType, impl_ret_borrowed, iternext_impl
from numba.extending import lower_builtin, type_callable

from netsim.compiler import kinds
from netsim.compiler.codegen.arrays import FLOAT_AMONG_INTEGERS, loses_fractions
from netsim.compiler.codegen.borrowed import numbas
from netsim.compiler.codegen.calls import Operation, Session, replaces
from netsim.compiler.codegen.effects import CHANGES_FIRST, NO_EFFECTS, effects
from netsim.compiler.codegen.interpreter import c_function
from netsim.compiler.codegen.memory import Memory, Sequence, word
from netsim.compiler.codegen.room import SITE, make_room
from netsim.compiler.codegen.types import (
    ITEMS,
    NUMBER,
    POINTER,
    WORD,
    ListsType,
    SequenceIterator,
    SequenceType,
    ViewType,
    general,
    is_container,
    type_of,
)


def _release_items(items: Sequence) -> None:
    memory, item = items.memory, type_of(items.kind.item)
    if memory.context.data_model_manager[item].contains_nrt_meminfo():
        with cgutils.for_range(memory.builder, items.size()) as loop:
            memory.context.nrt.decref(memory.builder, item, items.item(loop.index))


def _destructor(outer: Memory, kind: kinds.Sequence) -> Any:
    """What Numba's runtime calls when the last reference to a list or a dict has gone."""
    signature = ir.FunctionType(ir.VoidType(), [POINTER, WORD, WORD])
    function = ir.Function(outer.builder.module, signature, f"end_{uuid.uuid4().hex}")
    memory = Memory(outer.context, ir.IRBuilder(function.append_basic_block()))
    _release_items(items := Sequence(memory, kind, function.args[0]))
    for start in (0, kinds.INDEX)[: 1 + (kind.container is dict)]:
        c_function(memory, "PyMem_RawFree", "-O", memory.builder.load(memory.at(items.header, start)))
    memory.builder.ret_void()
    return function


def maker(container: type, site: Any) -> Any:
    """The function that makes an empty list or dict at this place in the code."""
    sites, nothing = Session.current.sites, kinds.NEVER
    Session.current.doubts += 1
    empty = nothing if container is list else kinds.entry_of(nothing, nothing)
    label, item = sites.setdefault(site, (f"{SITE}{len(sites)}", empty))
    kind = kinds.Sequence(item, True, True, (label,), "", container)

    def generate(memory: Memory) -> Any:
        block = memory.allocate(word(8 * kind.header_end), _destructor(memory, kind))
        for offset in range(kind.header_start, kind.header_end):
            memory.builder.store(word(0), memory.at(block, offset))
        return block

    def make() -> None: ...

    replaces(make)(lambda: Operation(type_of(kind), generate, NO_EFFECTS))
    return make


def _room_for_item(owner: SequenceType, given: Any) -> str | None:
    return make_room(owner.kind.item, given, owner.kind.labels, "a list or a dict")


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


@replaces(operator.getitem)
def _from_shelf(shelf: Any, index: Any) -> Any:
    return numbas(operator.getitem, (shelf, types.int64)) if isinstance(shelf, ListsType) else None


@replaces(operator.setitem)
def _set_item(owner: Any, index: Any, given: Any) -> Any:
    if (
        not isinstance(owner, SequenceType)
        or not isinstance(index, types.Integer)
        or is_container(owner, dict)
    ):
        return None
    if not owner.kind.writable:
        return f"the items of this {owner} cannot be replaced. Change them in place"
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
def _pop(owner: Any) -> Operation:
    def generate(memory: Memory, header: Any) -> Any:
        items = Sequence(memory, owner.kind, header)
        last = items.checked(memory.builder.sub(items.size(), word(1)))
        items.set(kinds.SIZE, last)
        return items.item(last)

    return Operation(owner.item_type, generate, CHANGES_FIRST)


@replaces(list.clear)
def _clear(owner: Any) -> Operation:
    def generate(memory: Memory, header: Any) -> None:
        _release_items(items := Sequence(memory, owner.kind, header))
        items.set(kinds.SIZE, word(0))

    return Operation(types.none, generate, CHANGES_FIRST)


@lower_builtin("getiter", SequenceType)
@lower_builtin("getiter", ViewType)
def _iterate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    returns = signature.return_type
    iterator = context.make_helper(builder, returns)
    iterator.sequence = values[0]
    iterator.index = cgutils.alloca_once_value(builder, word(0))
    if returns.parts:
        iterator.changes = Sequence(Memory(context, builder), returns.sequence.kind, values[0]).get(
            kinds.CHANGES
        )
    return impl_ret_borrowed(context, builder, returns, iterator._getvalue())


def _pass_deleted(items: Sequence, iterator: Any) -> None:
    builder = items.builder
    is_changed = builder.icmp_signed("!=", iterator.changes, items.get(kinds.CHANGES))
    items.memory.fail_if(is_changed, RuntimeError, "dictionary changed size during iteration")
    with builder.if_then(cgutils.is_not_null(builder, items.get(kinds.DELETED)), likely=False):  # noqa: SIM117
        with cgutils.for_range(builder, items.size(), start=builder.load(iterator.index)) as loop:
            with builder.if_then(builder.extract_value(items.item(loop.index), 0)):
                loop.do_break()
            builder.store(builder.add(loop.index, word(1)), iterator.index)


@lower_builtin("iternext", SequenceIterator)
@iternext_impl(RefType.BORROWED)
def _next(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    given = signature.args[0]
    iterator = context.make_helper(builder, given, values[0])
    items = Sequence(Memory(context, builder), given.sequence.kind, iterator.sequence)
    if given.parts:
        _pass_deleted(items, iterator)
    index = builder.load(iterator.index)
    remains = builder.icmp_signed("<", index, items.size())
    result.set_valid(remains)
    with builder.if_then(remains):
        item = items.item(index)
        parts = [builder.extract_value(item, part) for part in given.parts or ()] or [item]
        result.yield_(
            context.make_tuple(builder, given.yield_type, parts) if given.parts == ITEMS else parts[0]
        )
        builder.store(builder.add(index, word(1)), iterator.index)
