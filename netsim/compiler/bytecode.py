"""What a function's bytecode names, and a digest of it."""

from __future__ import annotations

import dis
import hashlib
import os
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

_SUPER = "super", "PRECALL", "CALL"
"""How Python 3.11 spells `super()`."""


class Names(NamedTuple):
    used: set[str]
    assigned: set[str]

    def update(self, other: Names) -> None:
        self.used.update(other.used)
        self.assigned.update(other.assigned)


class Uses(NamedTuple):
    on_self: Names
    """The attributes of the first argument."""
    on_others: Names
    on_super: set[str]
    paths: tuple[tuple[str, ...], ...]
    """Each global or closure variable, with the attributes that are read from it."""
    digest: str


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _identity(code: CodeType) -> bytes:
    constants = [
        sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
        for value in code.co_consts
        if not isinstance(value, CodeType)
    ]
    # Error messages name files and lines, so those are part of the machine code too.
    place = os.path.basename(code.co_filename), code.co_firstlineno, code.co_linetable
    names = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
    shape = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    return repr((code.co_code, code.co_exceptiontable, constants, names, shape, place)).encode()


def uses_of(code: CodeType) -> Uses:
    # Code objects from two files compare equal.
    return _uses(code, code.co_filename)


@lru_cache(maxsize=8192)
def _uses(outer: CodeType, file: str) -> Uses:
    """A name that is wrongly put down to `self` is only missed elsewhere, which the compiler refuses."""
    on_self, on_others = Names(set(), set()), Names(set(), set())
    paths: list[list[str]] = []
    on_super: set[str] = set()
    own_name = outer.co_varnames[0] if outer.co_argcount else None
    for code in _codes(outer):
        path, receiver, is_copy, augmented = None, on_others, False, {}
        before: tuple[Any, ...] = ()
        for instruction in dis.get_instructions(code):
            operation, name = instruction.opname, instruction.argval
            if instruction.is_jump_target:
                receiver = on_others
            if operation in ("EXTENDED_ARG", "COPY"):
                is_copy = is_copy or operation == "COPY"
                continue
            if operation == "LOAD_SUPER_ATTR":
                on_super.add(name)
            if operation in ("LOAD_ATTR", "LOAD_METHOD"):
                (on_super if before == _SUPER else receiver.used).add(name)
                if is_copy:
                    augmented[name] = receiver
                if path is not None:
                    path.append(name)
            elif operation == "STORE_ATTR":
                augmented.pop(name, receiver).update(Names({name}, {name}))
            is_global = operation == "LOAD_GLOBAL" or (
                operation == "LOAD_DEREF" and name in outer.co_freevars
            )
            # The globals that start with @ are pytest's, for explaining a failed assertion.
            if is_global and not name.startswith("@"):
                paths.append(path := [name])
            elif operation not in ("LOAD_ATTR", "LOAD_METHOD"):
                path = None
            is_local = "LOAD_FAST" in operation or operation == "LOAD_DEREF"
            is_self = is_local and (name[-1] if isinstance(name, tuple) else name) == own_name
            before = (*before[-2:], operation if operation in _SUPER else name)
            receiver, is_copy = on_self if is_self else on_others, False
    digest = hashlib.sha256(b"".join(map(_identity, _codes(outer)))).hexdigest()
    return Uses(on_self, on_others, on_super, tuple(sorted(set(map(tuple, paths)))), digest)
