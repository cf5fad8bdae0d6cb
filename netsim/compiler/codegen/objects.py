"""Attributes and methods of mirrored objects, and the operations of mirrored lists."""

from __future__ import annotations

import inspect
import operator
from types import FunctionType
from typing import Any

from numba.core import cgutils, types
from numba.core.imputils import RefType, impl_ret_borrowed, iternext_impl
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, lower_getattr_generic, type_callable

from netsim.compiler import kinds
from netsim.compiler.codegen.calls import (
    FunctionRoutine,
    Native,
    Routine,
    generate_call,
    replaces,
    result_type,
)
from netsim.compiler.codegen.memory import Memory, Sequence, check_fits, word
from netsim.compiler.codegen.refusal import refuse
from netsim.compiler.codegen.types import (
    ListsType,
    ObjectType,
    SequenceIterator,
    SequenceType,
    type_of,
)


def _member(owner: ObjectType, name: str) -> Any:
    return inspect.getattr_static(owner.kind.cls, name, None)


@infer_getattr
class _ObjectAttributes(AttributeTemplate):
    key = ObjectType

    def generic_resolve(self, owner: ObjectType, name: str) -> Any:
        if name in owner.kind.fields:
            kind = owner.kind.fields[name].kind
            if isinstance(kind, kinds.Nothing) and kind.reason:
                raise refuse(f"{owner}.{name} {kind.reason}. Change that")
            return type_of(kind)
        member = _member(owner, name)
        if isinstance(member, FunctionType):
            return Routine(member, owner)
        if isinstance(member, staticmethod):
            return FunctionRoutine(member.__func__)
        if isinstance(member, property):
            return result_type(member.fget, (owner,))
        if member is None:
            raise refuse(f"{owner} has no attribute `{name}` before the run. Set it in __init__")
        raise refuse(f"{owner}.{name} is a {type(member).__name__}. Use a plain method or attribute")


@lower_getattr_generic(ObjectType)
def _get_attribute(context: Any, builder: Any, owner: ObjectType, pointer: Any, name: str) -> Any:
    memory = Memory(context, builder)
    if name in owner.kind.fields:
        kind, place, region = memory.field(owner.kind, pointer, name)
        return impl_ret_borrowed(context, builder, type_of(kind), memory.load(kind, place, region))
    member = _member(owner, name)
    if isinstance(member, property):
        return generate_call(memory, member.fget, (owner,), [pointer])
    return context.get_dummy_value() if isinstance(member, staticmethod) else pointer


def set_attribute(memory: Memory, owner: ObjectType, pointer: Any, name: str, value: Any, given: Any) -> None:
    if name not in owner.kind.fields:
        raise refuse(f"{owner}.{name} is a method or a property. Assign to a plain attribute")
    if owner.kind.has_own_setattr:
        raise refuse(f"{owner} has its own __setattr__, which compiled code cannot call. Remove it")
    kind, place, region = memory.field(owner.kind, pointer, name)
    check_fits(kind, given, f"{owner}.{name}")
    memory.replace(kind, place, region, value, given)


@infer_getattr
class _SequenceAttributes(AttributeTemplate):
    key = SequenceType

    def generic_resolve(self, owner: SequenceType, name: str) -> Any:
        if name == "index" or (owner.kind.grows and name in ("append", "pop", "clear")):
            return Routine(getattr(list, name), owner)
        raise refuse(f"`.{name}` cannot be compiled for this {owner}. Use indexing, append, pop or clear")


@lower_getattr_generic(SequenceType)
def _get_sequence_method(context: Any, builder: Any, owner: Any, header: Any, name: str) -> Any:
    return header


def _is_index(numba_type: Any) -> bool:
    return isinstance(numba_type, types.Integer)


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    def typer(owner: Any, index: Any) -> Any:
        if isinstance(owner, SequenceType) and _is_index(index):
            return owner.item_type(owner, types.int64)
        return type_of(owner.kind)(owner, types.int64) if isinstance(owner, ListsType) else None

    return typer


@lower_builtin(operator.getitem, SequenceType, types.Integer)
def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    items = Sequence(Memory(context, builder), signature.args[0].kind, values[0])
    return impl_ret_borrowed(context, builder, signature.return_type, items.item(items.checked(values[1])))


@lower_builtin(operator.getitem, ListsType, types.Integer)
def _get_list(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return Memory(context, builder).at(values[0], builder.mul(values[1], word(kinds.HEADER_WORDS)))


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    def typer(owner: Any, index: Any, value: Any) -> Any:
        if isinstance(owner, SequenceType) and _is_index(index):
            return types.none(owner, types.int64, value)
        return None

    return typer


@lower_builtin(operator.setitem, SequenceType, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    owner, _, given = signature.args
    if not owner.kind.writable:
        raise refuse(f"the items of this {owner} cannot be replaced. Use a NumPy array")
    check_fits(owner.kind.item, given, "an item of this list")
    items = Sequence(Memory(context, builder), owner.kind, values[0])
    items.memory.replace(
        owner.kind.item, items.place(items.checked(values[1])), items.region, values[2], given
    )
    return context.get_dummy_value()


def _register_unary(function: Any, returns: Any) -> None:
    @type_callable(function)
    def _type(context: Any) -> Any:
        return lambda owner: returns if isinstance(owner, SequenceType) else None

    @lower_builtin(function, SequenceType)
    def _lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = Sequence(Memory(context, builder), signature.args[0].kind, values[0]).size()
        if function is len:
            return size
        return builder.icmp_signed("==" if function is operator.not_ else "!=", size, word(0))


_register_unary(len, types.int64)
_register_unary(bool, types.boolean)
_register_unary(operator.not_, types.boolean)


@type_callable(operator.contains)
def _type_contains(context: Any) -> Any:
    return lambda owner, item: types.boolean if isinstance(owner, SequenceType) else None


@lower_builtin(operator.contains, SequenceType, types.Any)
def _lower_contains(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return generate_call(Memory(context, builder), _contains, signature.args, values)


def _contains(items: Any, wanted: Any) -> bool:
    found = False
    for item in items:
        found |= item == wanted
    return found


def _index(items: Any, wanted: Any) -> int:
    for position in range(len(items)):
        if items[position] == wanted:
            return position
    raise ValueError("the value is not in the list")


replaces(list.index)(lambda items, wanted: _index)


@replaces(list.append)
def _append(owner: SequenceType, given: Any) -> Native:
    def generate(memory: Memory, header: Any, value: Any) -> None:
        check_fits(owner.kind.item, given, "an item of this list")
        items = Sequence(memory, owner.kind, header)
        size = items.size()
        items.resize(memory.builder.add(size, word(1)))
        memory.context.nrt.incref(memory.builder, given, value)
        memory.store(owner.kind.item, items.place(size), items.region, value, given)

    return Native(types.none, generate)


@replaces(list.pop)
def _pop(owner: SequenceType) -> Native:
    def generate(memory: Memory, header: Any) -> Any:
        items = Sequence(memory, owner.kind, header)
        last = items.checked(memory.builder.sub(items.size(), word(1)))
        items.set(kinds.SIZE, last)
        return items.item(last)

    return Native(owner.item_type, generate)


@replaces(list.clear)
def _clear(owner: SequenceType) -> Native:
    def generate(memory: Memory, header: Any) -> None:
        items = Sequence(memory, owner.kind, header)
        with cgutils.for_range(memory.builder, items.size()) as loop:
            memory.context.nrt.decref(memory.builder, owner.item_type, items.item(loop.index))
        items.set(kinds.SIZE, word(0))

    return Native(types.none, generate)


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
