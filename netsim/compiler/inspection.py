"""What classes, functions and globals are made of, found without running any of their code."""

from __future__ import annotations

import hashlib
import inspect
import os
from array import array
from collections.abc import Callable
from enum import Enum
from functools import lru_cache, partial
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from netsim.compiler.bytecode import uses_of

MISSING, COMPUTED = object(), object()

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_OF_ANY_NAMED_TUPLE = {"__new__", "__repr__", "__str__", "__getnewargs__", "__replace__"}
_OF_ANY_NAMED_TUPLE |= {"__annotate__", "__annotate_func__", "__class_getitem__"}


def is_own(function: Any) -> bool:
    """Whether this is netsim's own code, which needs no guards."""
    return is_own_file(function.__code__.co_filename)


def is_own_file(path: str) -> bool:
    return path.startswith(_PACKAGE)


def is_own_class(cls: type) -> bool:
    return cls.__module__.startswith("netsim.")


def is_record(cls: type) -> bool:
    """Whether instances are nothing but their attributes."""
    return (
        cls.__new__ is object.__new__
        and cls is not object
        and cls.__getattribute__ is object.__getattribute__
    )


def is_plain_tuple(cls: type) -> bool:
    """Whether this is `tuple`, or a NamedTuple with no operators of its own."""
    if cls is tuple or not issubclass(cls, tuple):
        return cls is tuple
    special = {name for name, member in vars(cls).items() if name[:2] == "__" and callable(member)}
    return "_fields" in vars(cls) and special <= _OF_ANY_NAMED_TUPLE


def is_namespace(value: Any) -> bool:
    """Whether attributes of this global are looked up while compiling, and so become constants."""
    return isinstance(value, Enum) or not isinstance(
        value, (int, float, str, tuple, np.ndarray, np.generic, array)
    )


def look_up(holder: Any, name: str) -> Any:
    """An attribute of a module, class or other global; COMPUTED if reading it would run code."""
    if not isinstance(holder, ModuleType | Enum):
        found = inspect.getattr_static(holder, name, MISSING)
        is_plain = isinstance(found, FunctionType | staticmethod | MemberDescriptorType | Enum)
        if found is MISSING or (hasattr(type(found), "__get__") and not is_plain):
            return MISSING if found is MISSING and not hasattr(holder, "__getattr__") else COMPUTED
    return getattr(holder, name, MISSING)


def members_of(cls: type) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for base in cls.__mro__[-2::-1]:
        members.update(vars(base))
    return members


def _cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def inherited(function: FunctionType, cls: type, name: str) -> Any:
    """What `super().name` is in this method, when it is called on an instance of `cls`."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    bases, home = cls.__mro__, _cell_value(cells["__class__"]) if "__class__" in cells else None
    later = bases[bases.index(home) + 1 :] if home in bases else ()
    return next((vars(base)[name] for base in later if name in vars(base)), MISSING)


def constants_of(function: FunctionType) -> tuple[list[Any], list[tuple[Callable[[], Any], Any]]]:
    """The values of a function's globals and defaults, and each look-up on the way with what it gave."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    values, steps = [], []
    for name, *attributes in uses_of(function.__code__).paths:
        read: Any = (
            partial(_cell_value, cells[name])
            if name in cells
            else partial(function.__globals__.get, name, MISSING)
        )
        steps.append((read, value := read()))
        for attribute in attributes:
            if value is not MISSING and is_namespace(value):
                holder, value = value, look_up(value, attribute)
                if value is not COMPUTED:
                    steps.append((partial(getattr, holder, attribute, MISSING), value))
        values.append(value)
    return [*values, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).items()], steps


def own_names(thing: Any) -> list[str]:
    """Copying or pickling an instance leaves a note in its class."""
    return [name for name in vars(thing) if name != "__slotnames__"]


def definition_of(thing: Any) -> list[Any]:
    """The very objects that a class or a function is made of."""
    parts = [part for name in own_names(thing) for part in (name, vars(thing)[name])]
    if isinstance(thing, type):
        return [*thing.__mro__, *parts]
    return [thing.__code__, *(thing.__defaults__ or ()), *(thing.__kwdefaults__ or {}).values(), *parts]


def contents_of(table: Any) -> Any:
    table = np.asarray(table)
    return table.dtype.str, table.shape, table.strides, hashlib.sha256(table.tobytes()).hexdigest()


@lru_cache(maxsize=4096)
def own_constants_of(function: FunctionType) -> tuple[list[Any], str]:
    """netsim's constants never change, so only what leads to more code is looked at each time."""
    values = constants_of(function)[0]
    tables = [contents_of(value) for value in values if isinstance(value, array)]
    numbers = [value for value in values if isinstance(value, int | float | str)]
    leads = [value for value in values if isinstance(value, FunctionType) or hasattr(value, "_fields")]
    return leads, repr((tables, numbers))
