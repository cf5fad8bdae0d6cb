"""Which code a program can run, and a fingerprint of all that its machine code depends on.

A method counts as reachable if any reachable code uses its name. The fingerprint covers the bytecode, the
defaults, and the present value of every global and closure variable, so no edit can run stale.
"""

from __future__ import annotations

import dis
import hashlib
import os
from array import array
from collections.abc import Iterator
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

_MISSING = object()


class Uses(NamedTuple):
    attributes: frozenset[str]
    assigned: frozenset[str]
    paths: tuple[tuple[str, ...], ...]
    """Each global or closure variable, with the attributes that are read from it."""
    digest: str


def is_own(function: Any) -> bool:
    """Whether this is netsim's own code, which needs no guards."""
    return (getattr(function, "__module__", None) or "").startswith("netsim.")


def is_namespace(value: Any) -> bool:
    """Whether attributes of this global are looked up while compiling, and so become constants."""
    return not isinstance(value, (int, float, str, tuple, np.ndarray, np.generic, array))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


@cache
def _uses(outer: CodeType) -> Uses:
    attributes, assigned, digest = set(), set(), hashlib.sha256()
    paths: list[list[str]] = []
    for code in _codes(outer):
        constants = [
            sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
            for value in code.co_consts
            if not isinstance(value, CodeType)
        ]
        # Error messages name files and lines, so those are part of the machine code too.
        place = os.path.basename(code.co_filename), code.co_firstlineno, code.co_linetable
        names = code.co_names, code.co_varnames, code.co_freevars, code.co_argcount, code.co_exceptiontable
        digest.update(repr((code.co_code, constants, names, place)).encode())
        path = None
        for instruction in dis.get_instructions(code):
            operation, name = instruction.opname, instruction.argval
            if operation in ("LOAD_GLOBAL", "LOAD_DEREF"):
                paths.append(path := [name])
            elif operation in ("LOAD_ATTR", "LOAD_METHOD"):
                attributes.add(name)
                if path is not None:
                    path.append(name)
            elif operation != "EXTENDED_ARG":
                path = None
                if operation == "STORE_ATTR":
                    assigned.add(name)
    unique = tuple(sorted(set(map(tuple, paths))))
    return Uses(frozenset(attributes | assigned), frozenset(assigned), unique, digest.hexdigest())


def _resolve(function: FunctionType, path: tuple[str, ...]) -> Any:
    name, free = path[0], function.__code__.co_freevars
    try:
        if name in free and function.__closure__:
            value = function.__closure__[free.index(name)].cell_contents
        else:
            value = function.__globals__[name]
        for attribute in path[1:]:
            if not is_namespace(value):
                break
            value = getattr(value, attribute)
    except (KeyError, AttributeError, ValueError):
        return _MISSING
    return value


@cache
def _own_globals(function: FunctionType) -> tuple[FunctionType, ...]:
    found = (_resolve(function, path) for path in _uses(function.__code__).paths)
    return tuple(value for value in found if isinstance(value, FunctionType))


class Reach:
    def __init__(self, entry: Any) -> None:
        self.entry = entry
        self.attributes: set[str] = set()
        self.assigned: set[str] = set()
        self._members: dict[type, dict[str, Any]] = {}
        self._functions: dict[FunctionType, int] = {}
        self._facts: list[Any] = []
        self._constants: dict[FunctionType, list[Any]] = {}
        self._describe(entry)

    def knows(self, cls: type) -> bool:
        return cls in self._members

    def add_class(self, cls: type) -> None:
        if cls not in self._members:
            members = {name: member for base in cls.__mro__[-2::-1] for name, member in vars(base).items()}
            kinds = FunctionType, property, staticmethod, classmethod
            self._members[cls] = {
                name: member for name, member in members.items() if isinstance(member, kinds)
            }

    def follow(self) -> bool:
        """Take in the methods that have become reachable. True if there were any."""
        found = False
        for cls, waiting in self._members.items():
            while names := self.attributes.intersection(waiting):
                found = True
                for name in sorted(names):
                    member = waiting.pop(name)
                    function = (
                        member.fget if isinstance(member, property) else getattr(member, "__func__", member)
                    )
                    self._facts.append(
                        (cls.__qualname__, name, type(member).__name__, self._describe(function))
                    )
        return found

    def fingerprint(self) -> str:
        return repr(self._facts)

    def constants_have_changed(self) -> bool:
        return any(self._constants_of(function) != known for function, known in list(self._constants.items()))

    def _describe(self, value: Any) -> Any:
        value = getattr(value, "py_func", value) if type(value).__module__.startswith("numba") else value
        if isinstance(value, FunctionType) and not (value.__module__ or "").startswith("numpy"):
            if value not in self._functions:
                self._functions[value] = len(self._functions)
                self._add_function(value)
            return "function", self._functions[value]
        if isinstance(value, np.ndarray | array):
            table = np.asarray(value)
            return table.dtype.str, table.shape, table.strides, hashlib.sha256(table.tobytes()).hexdigest()
        if isinstance(value, tuple):
            return self._describe(type(value)), [self._describe(part) for part in value]
        if isinstance(value, type):
            defaults = [self._describe(part) for part in getattr(value, "_field_defaults", {}).values()]
            return value.__module__, value.__qualname__, getattr(value, "_fields", ()), defaults
        if value is None or isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype):
            return repr(value)
        if isinstance(value, ModuleType) or callable(value):
            return getattr(value, "__module__", ""), getattr(value, "__name__", "")
        # Anything else is refused by the compiler, whatever its value.
        return type(value).__name__

    def _add_function(self, function: FunctionType) -> None:
        uses = _uses(function.__code__)
        self.attributes |= uses.attributes
        self.assigned |= uses.assigned
        if is_own(function):
            # netsim's own files are fingerprinted whole, by the cache.
            self._facts.append(
                (function.__qualname__, [self._describe(part) for part in _own_globals(function)])
            )
            return
        self._constants[function] = self._constants_of(function)
        self._facts.append((uses.digest, self._constants[function]))

    def _constants_of(self, function: FunctionType) -> list[Any]:
        values = [_resolve(function, path) for path in _uses(function.__code__).paths]
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).items()]
        return [self._describe(value) for value in values + defaults]
