"""A hash of an object and of all the user's code and data that it can reach.

It is the same in another process and after a cell is run again, which a pickle is not: a pickle holds line
numbers, file names, the order of sets and whatever has been cached. Libraries' code counts by its name.
"""

from __future__ import annotations

import copyreg
import hashlib
import pickle
from collections import Counter, deque
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any

import numpy as np
from pydantic import BaseModel

from netsim.core.errors import InputError
from netsim.network.network import Network
from netsim.run.protocol import Protocol
from netsim.study.objects.code import globals_read_by, meaning_of
from netsim.study.objects.kinds import CACHED_FUNCTION, is_users, name_in_library

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...)})
_KINDS = {FunctionType: "function", ModuleType: "module"}
# What Python and pydantic note in a class, some of it only once the class has been used.
_NOTES = (
    "__pydantic_",
    "_abc_",
    "__slotnames__",
    "__signature__",
    "__doc__",
    "__firstlineno__",
    "__annotate",
)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def members(namespace: Any) -> dict[str, Any]:
    """Those of a module, without what Python keeps there."""
    return {name: value for name, value in namespace.items() if not name.startswith("__")}


class Fingerprint:
    """`arrays` keeps the hashes of arrays, for objects that share them."""

    def __init__(self, thing: Any, arrays: dict[int, tuple[Any, str]]) -> None:
        self.parts: dict[str, str] = {}
        """A hash of each class, function and global by itself, by which a change can be named."""
        self.libraries: set[str] = set()
        self._arrays = arrays
        self._seen: dict[int, tuple[Any, str]] = {}
        self._names: Counter[str] = Counter()
        self._globals: dict[tuple[int, str], str] = {}
        self._waiting: deque[tuple[str, Any, bool]] = deque([("its content", thing, False)])
        while self._waiting:
            name, value, is_definition = self._waiting.popleft()
            try:
                self.parts[name] = _hash(self._text(self._definition(value) if is_definition else value))
            except (TypeError, pickle.PickleError, RecursionError) as error:
                raise InputError(f"{name} cannot be sent to a worker: {error}") from None
        self.digest = _hash(repr(self.parts))

    def _later(self, name: str, value: Any, is_definition: bool) -> str:
        self._names[name] += 1
        name += f" ({self._names[name]})" * (self._names[name] > 1)
        self._waiting.append((name, value, is_definition))
        return name

    def _text(self, value: Any) -> str:
        if (cls := type(value)) in _ATOMS:
            return repr(value)
        if cls is tuple:
            return f"({','.join(map(self._text, value))})"
        if cls in (set, frozenset):
            return f"{cls.__name__}{sorted(map(self._text, value))}"
        if id(value) not in self._seen:
            if is_users(value):
                name = getattr(value, "__qualname__", value.__name__)
                text = self._later(f"the {_KINDS.get(cls, 'class')} {name}", value, True)
            elif cls is np.ndarray and not value.dtype.hasobject:
                text = self._array(value)
            else:
                # This stands for it, should its parts lead back to it.
                self._seen[id(value)] = value, f"cycle {len(self._seen)}"
                text = _hash(self._text(self._parts(value)))
            self._seen[id(value)] = value, text
        elif cls in (list, dict, np.ndarray):
            # `[[0] * 3] * 3` is not three lists.
            return f"again {self._seen[id(value)][1]}"
        return self._seen[id(value)][1]

    def _array(self, array: Any) -> str:
        if id(array) not in self._arrays:
            content = hashlib.sha256(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).hexdigest()
            self._arrays[id(array)] = array, f"{array.dtype.descr}{array.shape}{content}"
        return self._arrays[id(array)][1]

    def _parts(self, value: Any) -> tuple[Any, ...]:
        """What an object is made of."""
        cls: Any = type(value)
        home = str(cls.__module__)
        if cls is list:
            return "list", *value
        if cls in (dict, MappingProxyType):
            return "dict", *value.items()
        if isinstance(value, type | ModuleType):
            return (
                self._library(value.__name__)
                if isinstance(value, ModuleType)
                else self._library(value.__module__, value.__name__)
            )
        if cls is FunctionType:
            # One that a library has made for the user, as a decorator does, holds something of theirs.
            held = (value.__closure__, value.__defaults__) if "<locals>" in value.__code__.co_qualname else ()
            return *self._library(value.__globals__["__name__"], value.__code__.co_qualname), *held
        if known_as := name_in_library(value):
            return (known_as,)
        if cls is CodeType:
            return meaning_of(value)
        if cls is CellType:
            return ("empty",) if value == CellType() else (value.cell_contents,)
        if isinstance(value, property):
            return cls, value.fget, value.fset, value.fdel
        if cls is cached_property:
            return cls, value.func
        if cls in (staticmethod, classmethod, CACHED_FUNCTION) or home.startswith("numba."):
            options = getattr(value, "targetoptions", None)
            return cls, getattr(value, "__wrapped__", None) or self._reduced(value), options
        if cls in (GetSetDescriptorType, MemberDescriptorType):
            return (value.__name__,)
        if isinstance(value, Enum):
            return cls, value.name, value.value
        if isinstance(value, Protocol):
            # A run takes nothing else from it.
            return cls, {name: getattr(value, name) for name in cls.model_fields}, value.model_fields_set
        if home.startswith("scipy.sparse.") and hasattr(value, "indptr"):
            return cls, value.shape, value.indptr, value.indices, value.data
        return self._reduced(value)

    def _library(self, module: Any, name: str = "") -> tuple[str, str]:
        module = module if isinstance(module, str) else ""
        self.libraries.add(module.partition(".")[0])
        return module, name

    def _reduced(self, value: Any) -> tuple[Any, ...]:
        """What a pickle would hold, less what a library has cached there."""
        cls = type(value)
        parts = (
            copyreg.dispatch_table[cls](value) if cls in copyreg.dispatch_table else value.__reduce_ex__(4)
        )
        if isinstance(parts, str):
            return cls, getattr(value, "__module__", None), parts
        parts = [list(part) if isinstance(part, Iterator) else part for part in parts]
        if len(parts) > 2 and type(state := parts[2]) is dict:
            is_model = isinstance(value, BaseModel)
            own = {k: x for k, x in (vars(value) if is_model else state).items() if not _is_cache(cls, k)}
            parts[2] = state | {"__dict__": own} if is_model else own
        return tuple(parts)

    def _definition(self, thing: Any) -> tuple[Any, ...]:
        if isinstance(thing, ModuleType):
            return tuple(self._global(vars(thing), name) for name in members(vars(thing)))
        if isinstance(thing, FunctionType):
            read = dict.fromkeys(globals_read_by(thing))
            known = tuple(self._global(thing.__globals__, name) for name in read if name in thing.__globals__)
            held = (
                thing.__defaults__,
                thing.__kwdefaults__,
                thing.__closure__,
                vars(thing),
                thing.__annotations__,
            )
            return thing.__code__, held, known
        own = {name: x for name, x in vars(thing).items() if not name.startswith(_NOTES)}
        # Python makes an empty one when it is first asked for.
        annotated = tuple(own.pop("__annotations__", {}).items())
        return (
            type(thing),
            thing.__bases__,
            own,
            annotated,
            _rules(thing) if issubclass(thing, BaseModel) else (),
        )

    def _global(self, namespace: dict[str, Any], name: str) -> tuple[str, Any]:
        if isinstance(value := namespace[name], FunctionType | type | ModuleType):
            return name, value
        if (key := (id(namespace), name)) not in self._globals:
            self._globals[key] = self._later(f"the global {name}", value, False)
        return name, self._globals[key]


def _rules(model: type[BaseModel]) -> tuple[Any, ...]:
    """What decides the value that a swept setting ends up with."""
    model.model_rebuild(raise_errors=False)
    fields = [
        (k, x.annotation, x.metadata, x.default, x.default_factory) for k, x in model.model_fields.items()
    ]
    return fields, [each.info for each in model.__pydantic_decorators__.field_validators.values()]


def _is_cache(cls: type, name: Any) -> bool:
    member = getattr(cls, name, None) if isinstance(name, str) else None
    is_librarys = isinstance(member, cached_property) and not is_users(member.func)
    return is_librarys or name == "__networkx_cache__" or (cls is Network and name == "_statistics")
