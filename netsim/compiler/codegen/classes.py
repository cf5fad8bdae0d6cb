"""Making NamedTuples and dataclasses, and `isinstance`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.core import cgutils, types

from netsim.compiler.codegen.calls import (
    FunctionRoutine,
    Operation,
    Session,
    construct,
    replaces,
)
from netsim.compiler.codegen.effects import NO_EFFECTS, RESULT, effects
from netsim.compiler.codegen.memory import Memory
from netsim.compiler.codegen.types import (
    COMPOSITE,
    ObjectType,
    SequenceType,
    composite,
    describe,
    general,
    leaves,
    tuple_class,
)
from netsim.compiler.inspection import is_plain_tuple, is_record
from netsim.core.payload import is_plain_dataclass


@replaces(construct)
def _construct(maker: FunctionRoutine, *parts: Any) -> Any:
    cls, returns = maker.function, None
    if cls is not tuple and (is_plain_tuple(cls) or Session.current.reach.is_value_class(cls)):
        returns = composite(cls, parts)

    def generate(memory: Memory, *values: Any) -> Any:
        made = memory.context.get_constant_null(returns)
        for position, value in enumerate(values):
            made = memory.builder.insert_value(made, value, position)
        memory.context.nrt.incref(memory.builder, returns, made)
        return made

    if returns is not None:
        return Operation(returns, generate, effects(same=range(RESULT, len(parts))))
    if is_plain_dataclass(cls):
        return f"a {cls.__name__} cannot be made if its fields are assigned anywhere. Leave them as they are"
    if cls is tuple:
        return "a tuple's length must be plain from the code. Write out its items, or use a list"
    if not is_record(cls) and not issubclass(cls, tuple):
        return f"a {cls.__name__} cannot be made here. Use numbers, arrays, lists and dicts"
    return f"a {cls.__name__} cannot be made here. Use a NamedTuple, or a dataclass with no __post_init__"


def _class_of(given: Any) -> type | None:
    """None for an int or a bool, which may be NumPy's."""
    if isinstance(given, ObjectType):
        return given.kind.cls
    if isinstance(given, SequenceType):
        return given.kind.container
    if isinstance(given, COMPOSITE):
        return tuple_class(given)
    return np.ndarray if isinstance(given, types.Array) else type(None) if given == types.none else None


def is_instance(given: Any, classes: Any) -> bool | None:
    """None if that cannot be known."""
    numbers = {
        types.float64: (float, np.float64),
        types.int64: (int, np.int64),
        types.boolean: (bool, np.bool_),
    }
    if any(type(each) is not type for each in (classes if isinstance(classes, tuple) else (classes,))):
        return None
    verdicts = {
        None if each is None else issubclass(each, classes)
        for each in numbers.get(general(given), [_class_of(given)])
    }
    return verdicts.pop() if len(verdicts) == 1 else None


@replaces(isinstance)
def _is_instance(given: Any, wanted: Any) -> Any:
    classes = tuple(getattr(each, "function", None) for each in leaves(wanted))
    if (verdict := is_instance(given, classes)) is None:
        return f"`isinstance` cannot be settled for {describe(given)}. Test for float, or a class of yours"
    return Operation(types.boolean, lambda memory, *values: cgutils.bool_t(verdict), NO_EFFECTS)
