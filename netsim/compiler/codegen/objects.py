"""Attributes and methods, of mirrored objects and of everything else."""

from __future__ import annotations

import inspect
from functools import cache, partial
from types import FunctionType
from typing import Any

from numba.core import types
from numba.core.registry import cpu_target

from netsim.compiler import kinds
from netsim.compiler.codegen import arrays
from netsim.compiler.codegen.calls import (
    FunctionRoutine,
    Operation,
    Routine,
    Session,
    choose,
    choosers,
    raising,
    refused,
    replaces,
    takes_any_type,
)
from netsim.compiler.codegen.effects import MAY_RETURN_ARGUMENTS, NO_EFFECTS, RESULT, effects
from netsim.compiler.codegen.memory import Memory
from netsim.compiler.codegen.room import make_alike, make_room
from netsim.compiler.codegen.types import (
    COMPOSITE,
    EitherType,
    ObjectType,
    SequenceType,
    describe,
    general,
    tuple_class,
    type_of,
)
from netsim.compiler.inspection import MISSING, inherited
from netsim.core.hints import NEEDS_PYTHON

_OF_OWN_LISTS = "append", "pop", "clear"


def _bound(function: Any, receiver: Any) -> Operation:
    def generate(memory: Memory, value: Any) -> Any:
        memory.context.nrt.incref(memory.builder, receiver, value)
        return value

    return Operation(Routine(function, receiver), generate)


def _of_object(name: str, owner: ObjectType) -> Any:
    cls = owner.kind.cls
    if name in owner.kind.fields:
        kind = owner.kind.fields[name].kind
        if kinds.is_unusable(kind):
            return f"{owner}.{name} {kind.reason}"

        def generate(memory: Memory, pointer: Any) -> Any:
            if distance := owner.kind.fields[name].distance:
                return memory.at(pointer, distance)
            value = memory.load(*memory.field(owner.kind, pointer, name))
            memory.context.nrt.incref(memory.builder, type_of(kind), value)
            return value

        return Operation(type_of(kind), generate, effects(same=[RESULT, kinds.label(cls, name)]))
    return _of_class(name, cls, owner)


def _of_class(name: str, cls: type, owner: Any) -> Any:
    member, reach = inspect.getattr_static(cls, name, None), Session.current.reach
    if member is None or not reach.knows(cls) or not reach.is_used(cls, name):
        return f"{cls.__name__} has no attribute `{name}` before the run. Set it in __init__"
    return _as_member(member, f"{cls.__name__}.{name}", owner)


def _as_member(member: Any, name: str, owner: Any) -> Any:
    if hasattr(getattr(member, "fget", member), "python_only"):
        return f"{name.replace('Context.', 'net.').replace('Node.', 'node.')} {NEEDS_PYTHON}"
    if isinstance(member, FunctionType):
        return _bound(member, owner)
    if isinstance(member, staticmethod):
        return Operation(FunctionRoutine(member.__func__), lambda memory, _: memory.context.get_dummy_value())
    if type(member) is property:
        return member.fget
    return f"{name} is a {type(member).__name__}. Use a plain method or attribute"


def _as_numba_has_it(name: str, owner: Any) -> Operation:
    returns = cpu_target.typing_context.resolve_getattr(owner, name)

    def generate(memory: Memory, value: Any) -> Any:
        return memory.context.get_getattr(owner, name)(memory.context, memory.builder, owner, value, name)

    is_fact = isinstance(owner, types.Array) and name != "T"
    return Operation(returns, generate, NO_EFFECTS if is_fact else MAY_RETURN_ARGUMENTS)


def _of_array(name: str, owner: Any) -> Any:
    if name == "T" and owner.layout == "A":
        return "`T` of a slice would lie differently in memory on the two engines. Take a .copy() first"
    if name in arrays.FACTS:
        return _as_numba_has_it(name, owner)
    if name in arrays.METHODS:
        return _bound(arrays.METHODS[name], owner)
    return f"`.{name}` of an array cannot be compiled. Write it with other operations, or as a loop"


def _of_composite(name: str, owner: Any) -> Any:
    cls = tuple_class(owner)
    if name in getattr(owner, "fields", ()):
        return part_of(owner, owner.fields.index(name))
    if not hasattr(cls, name):
        return raising(AttributeError, f"'{cls.__name__}' object has no attribute '{name}'")
    return _bound(list.index, owner) if getattr(cls, name) is tuple.index else _of_class(name, cls, owner)


def part_of(whole: Any, position: int) -> Operation:
    def generate(memory: Memory, value: Any, *_: Any) -> Any:
        part = memory.builder.extract_value(value, position)
        memory.context.nrt.incref(memory.builder, whole.types[position], part)
        return part

    return Operation(whole.types[position], generate)


def _of_sequence(name: str, owner: SequenceType) -> Any:
    cls = owner.kind.container or list
    is_there = (
        owner.kind.container or name in ("index", "count") or (owner.kind.grows and name in _OF_OWN_LISTS)
    )
    if is_there and getattr(cls, name, None) in choosers:
        return _bound(getattr(cls, name), owner)
    return f"`.{name}` cannot be compiled for this {describe(owner)}. Use indexing and loops"


def _of_either(name: str, owner: EitherType) -> Operation | None:
    """A method of a value that has one of several types is chosen when it is called."""
    found = [choose(attribute(name), (each,)).returns for each in owner.alternatives if each != types.none]
    if not all(isinstance(each, Routine) and each.receiver is not None for each in found):
        return None
    functions = {each.function for each in found}
    return _bound(functions.pop() if len(functions) == 1 else _method(name), owner)


def _attribute_of(name: str, owner: Any) -> Any:
    if isinstance(owner, EitherType):
        return _of_either(name, owner) or choose(_data(name), (owner,))
    if isinstance(owner, ObjectType):
        return _of_object(name, owner)
    if isinstance(owner, types.Array):
        return _of_array(name, owner)
    if isinstance(owner, SequenceType):
        return _of_sequence(name, owner)
    if isinstance(owner, COMPOSITE):
        return _of_composite(name, owner)
    if owner == types.none:
        return f"`.{name}` is read from None. Start with a real value"
    return f"`.{name}` of {describe(owner)} cannot be compiled. Use a function"


def _named(name: str, chooser: Any) -> Any:
    def stand_in(*arguments: Any) -> None: ...

    stand_in.__name__ = name
    replaces(stand_in)(chooser)
    return stand_in


@cache
def attribute(name: str) -> Any:
    """The function that reads an attribute."""
    takes_any_type.add(function := _named(name, partial(_attribute_of, name)))
    return function


@cache
def _data(name: str) -> Any:
    def chooser(owner: Any) -> Operation:
        cls = owner.kind.cls if isinstance(owner, ObjectType) else None
        is_lacking = cls and not hasattr(cls, name) and not hasattr(cls, "__getattr__")
        if is_lacking and name not in owner.kind.fields:
            return raising(AttributeError, f"{cls.__name__} has no attribute {name}")  # type: ignore[union-attr]
        return choose(attribute(name), (owner,))

    return _named(name, chooser)


@cache
def _method(name: str) -> Any:
    def chooser(owner: Any, *given: Any) -> Operation:
        found = choose(attribute(name), (owner,))
        if found.problems:
            return found
        operation, folded = found.returns.plan(given, {})
        is_whole = operation.problems or len(folded) == len(given)
        return (
            operation
            if is_whole
            else refused(f"`{name}` differs among these classes. Give all its arguments")
        )

    return _named(name, chooser)


def _assignment(name: str, owner: Any, given: Any) -> Any:
    if isinstance(owner, EitherType):
        return choose(_named(name, partial(_assignment, name)), (owner, given))
    if not isinstance(owner, ObjectType):
        return f"`.{name}` of {describe(owner)} cannot be assigned in compiled code"
    cls, field = owner.kind.cls, owner.kind.fields.get(name)
    if field is None and hasattr(cls, name):
        return f"{owner}.{name} is a method or a property. Assign to a plain attribute"
    if field is None or not field.assigned or kinds.is_unusable(field.kind):
        return (
            _of_object(name, owner)
            if field is None or field.assigned
            else f"{owner}.{name} cannot be assigned"
        )
    if cls.__setattr__ is not object.__setattr__:
        return f"{owner} has its own __setattr__, which compiled code cannot call. Remove it"

    def generate(memory: Memory, pointer: Any, value: Any) -> None:
        memory.replace(*memory.field(owner.kind, pointer, name), value, general(given))

    label = kinds.label(cls, name)
    if isinstance(field.kind, kinds.Sequence) and field.kind.container:
        problem = make_alike(field.kind, given, f"{owner}.{name}")
    else:
        problem = make_room(field.kind, given, (label,), f"{owner}.{name}")
    found = effects([kinds.label(cls)], [1, label])
    return problem or Operation(types.none, generate, found)


@cache
def assignment(name: str) -> Any:
    """The function that assigns to an attribute."""
    takes_any_type.add(function := _named(name, partial(_assignment, name)))
    return function


def inheritance(method: FunctionType, name: str) -> Any:
    """The function that reads `super().name` in this method, given `self`."""

    def chooser(owner: Any) -> Any:
        cls = owner.kind.cls if isinstance(owner, ObjectType) else tuple_class(owner)
        if (member := inherited(method, cls, name)) is MISSING:
            return f"no base class has `{name}`"
        return _as_member(member, f"super().{name}", owner)

    return _named(name, chooser)
