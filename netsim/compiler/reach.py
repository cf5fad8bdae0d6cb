"""Which code a program can run, and a fingerprint of all that its machine code depends on.

A name that a method uses on `self` counts for that class. On anything else, it counts for every class that
the code could be handed. The compiler refuses whatever is not found here, so no edit can run stale.
"""

from __future__ import annotations

import hashlib
import inspect
import operator
from array import array
from collections.abc import Callable
from functools import cached_property, partial
from itertools import chain
from types import FunctionType, MemberDescriptorType
from typing import Any, NamedTuple

import numpy as np

from netsim.compiler import primitives
from netsim.compiler.bytecode import Names, uses_of
from netsim.compiler.inspection import (
    MISSING,
    constants_of,
    contents_of,
    definition_of,
    inherited,
    is_own,
    is_own_class,
    is_record,
    members_of,
    own_constants_of,
    own_names,
)
from netsim.core import payload
from netsim.core.agent import Agent
from netsim.core.world import World

# The compiler has its own form of what it takes from these, and refuses the rest.
_LIBRARIES = {"numpy", "scipy", "random", payload.__name__, primitives.__name__}
_ROUTINES = FunctionType, property, staticmethod, classmethod
_CAN_BE_CHANGED = 1 << 9
_SPECIAL = "__setattr__", "__getattr__", "__bool__", "__len__"


class Entries(NamedTuple):
    """The ways into a program. Each takes the root's address first."""

    call: Callable[..., int]
    """The one function that Python calls."""
    initiate: Callable[[int], None]
    """Never run: it names the handlers that need no message, so that what they send can be found."""
    respond: Callable[[int, Any], None]
    """Never run: it hands a payload to an agent."""


class Reach:
    def __init__(self, entries: Entries) -> None:
        self.entries = entries
        self.classes: dict[type, int] = {}
        """Numbered in the order in which they were met, which is the same in each process."""
        self.functions: dict[FunctionType, int] = {}
        self.constants: list[Any] = []
        """The objects and arrays that users' code reads as globals."""
        self._on_self: dict[type, Names] = {}
        self._by_users, self._by_netsim = Names(set(), set()), Names(set(), set())
        self._members: dict[type, dict[str, Any]] = {}
        self._followed: dict[type, set[str]] = {}
        self._inheriting: set[tuple[FunctionType, type]] = set()
        self._named: set[type] = set()
        self._sorted_names: dict[tuple[type, int], tuple[set[str], set[str], set[str]]] = {}
        self._definitions: list[tuple[Any, list[Any]]] = []
        self._facts: list[Any] = []
        self._digest = 0, ""
        self._watched: list[tuple[Callable[[], Any], Any]] = []
        self._tables: list[tuple[Any, Any]] = []
        for entry in entries:
            self._describe(entry)

    def knows(self, cls: type) -> bool:
        return cls in self._members

    def number(self, cls: type) -> int:
        if cls not in self.classes:
            self.classes[cls] = len(self.classes)
            if not is_own_class(cls) and cls.__flags__ & _CAN_BE_CHANGED:
                self._definitions.append((cls, definition_of(cls)))
        return self.classes[cls]

    def is_current(self) -> bool:
        """Whether looking again would find the same, as no class, function or global has been changed."""
        pairs = ((definition_of(each), before) for each, before in self._definitions)
        is_same = all(
            len(now) == len(before) and all(map(operator.is_, now, before)) for now, before in pairs
        )
        return is_same and not self.have_constants_changed()

    def _add_class(self, cls: type) -> None:
        if cls not in self._members:
            self._members[cls] = members = members_of(cls)
            self._on_self[cls], self._followed[cls] = Names(set(), set()), set()
            self._facts.append((self.number(cls), [name in members for name in _SPECIAL], self._bases(cls)))

    def _bases(self, cls: type) -> list[int]:
        return list(map(self.number, cls.__mro__))

    def is_value_class(self, cls: type) -> bool:
        """Whether this is a dataclass that handlers name and never change, so that copies are as good."""
        return cls in self._named and not any(
            self.is_assigned(cls, name) for name in payload.field_names(cls)
        )

    def fields(self, objects: list[Any]) -> list[str]:
        """The attributes that hold data, among those of these objects that reachable code may use."""
        cls = type(objects[0])
        used, members = self._followed[cls], self._members[cls]
        if (key := (cls, len(used))) not in self._sorted_names:
            named = {name: members[name] for name in used.intersection(members)}
            always = {
                n for n, m in named.items() if isinstance(m, MemberDescriptorType) or self.is_on_class(cls, n)
            }
            maybe = used - {name for name, member in named.items() if inspect.isdatadescriptor(member)}
            lazy = {name for name, member in named.items() if isinstance(member, cached_property)}
            self._sorted_names[key] = always, maybe, maybe - always if "__getattr__" in members else lazy
        always, maybe, lazy = self._sorted_names[key]
        own = maybe.intersection(chain.from_iterable(map(vars, objects))) if cls.__dictoffset__ else set()
        # Reading what some objects lack would run a cached_property or __getattr__ before its time.
        return sorted(
            always | own - {name for name in lazy & own if not all(name in vars(each) for each in objects)}
        )

    def is_on_class(self, cls: type, name: str) -> bool:
        """Whether the class has a value of this name, which its instances may be using."""
        member = self._members[cls].get(name, MISSING)
        return member is not MISSING and not callable(member) and not hasattr(member, "__get__")

    def is_used(self, cls: type, name: str) -> bool:
        return name in self._followed[cls]

    def is_assigned(self, cls: type, name: str) -> bool:
        return any(name in names.assigned for names in (self._on_self[cls], self._by_users)) or (
            name in self._by_netsim.assigned and self._is_of_netsim(cls)
        )

    def _is_of_netsim(self, cls: type) -> bool:
        return any(is_own_class(base) and base not in (Agent, World) for base in cls.__mro__)

    def _used(self, cls: type) -> set[str]:
        by_netsim = self._by_netsim.used
        if not self._is_of_netsim(cls):
            # Of a user's agents and worlds, netsim only calls the handlers.
            by_netsim = by_netsim.intersection(
                chain(*(vars(b) for b in (Agent, World) if issubclass(cls, b)))
            )
        return self._on_self[cls].used | self._by_users.used | by_netsim

    def discover(self, roots: list[Any]) -> None:
        """Find the classes in use, which decide what code is reachable, which in turn names attributes."""
        samples: dict[int, tuple[Any, set[str]]] = {}
        for root in roots:
            self._sample(root, samples)
        count = 0
        while self._follow() or count < len(samples):
            count = len(samples)
            for value, seen in list(samples.values()):
                for name in self.fields([value]):
                    if name not in seen:
                        seen.add(name)
                        self._sample(getattr(value, name, None), samples)

    def _sample(self, value: Any, samples: dict[int, tuple[Any, set[str]]]) -> None:
        if type(value) is dict:
            self._sample(next(iter(value.values()), None), samples)
        elif isinstance(value, list | tuple):
            if hasattr(value, "_fields"):
                self._add_class(type(value))
            for item in value if hasattr(value, "_fields") else value[:1]:
                self._sample(item, samples)
        elif id(value) not in samples and is_record(type(value)):
            samples[id(value)] = value, set()
            self._add_class(type(value))

    def _follow(self) -> bool:
        """Take in the methods that have become reachable. True if there were any."""
        found = False
        for cls, members in list(self._members.items()):
            while names := self._used(cls) - self._followed[cls]:
                found = True
                self._followed[cls] |= names
                for name in sorted(names.intersection(members)):
                    self._add_member(cls, name, members[name])
        return found

    def _add_member(self, cls: type, name: str, member: Any) -> None:
        if not is_own_class(cls):
            self._watched += [(partial(vars(base).get, name), vars(base).get(name)) for base in cls.__mro__]
        function = None
        if isinstance(member, _ROUTINES):
            function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        receiver = None if isinstance(member, staticmethod) else cls
        self._facts.append(
            (self.number(cls), name, type(member).__name__, self._describe(function, receiver))
        )

    def _add_inherited(self, function: FunctionType, cls: type) -> None:
        """Take in what this method may reach through `super()`."""
        if (function, cls) not in self._inheriting:
            self._inheriting.add((function, cls))
            for name in sorted(uses_of(function.__code__).on_super):
                if (member := inherited(function, cls, name)) is not MISSING:
                    self._add_member(cls, name, member)

    def fingerprint(self) -> str:
        if self._digest[0] != len(self._facts):
            self._digest = len(self._facts), hashlib.sha256(repr(self._facts).encode()).hexdigest()
        return self._digest[1]

    def have_constants_changed(self) -> bool:
        """Whether a global or a class that was compiled in has been changed since."""
        reads, values = zip(*self._watched, strict=True) if self._watched else ((), ())
        return any(map(operator.is_not, map(operator.call, reads), values)) or any(
            (np.shape(table), table.tobytes()) != contents for table, contents in self._tables
        )

    def _describe(self, value: Any, receiver: type | None = None) -> Any:
        module = getattr(value, "__module__", None) if callable(value) else None
        if isinstance(value, FunctionType) and not {module, str(module).split(".")[0]} & _LIBRARIES:
            return "function", None if "python_only" in vars(value) else self._add_function(value, receiver)
        if type(value) in (np.ndarray, array):
            self.constants.append(value)
            self._tables.append((value, (np.shape(value), value.tobytes())))
            return type(value).__name__, contents_of(value)
        if isinstance(value, tuple):
            return self._describe(type(value)), [self._describe(part) for part in value]
        if isinstance(value, type):
            maker: Any = value.__new__
            if payload.is_plain_dataclass(value):
                self._named.add(value)
                maker = value.__init__  # type: ignore[misc]
            if names := payload.field_names(value):
                self._watched += [
                    (partial(getattr, maker, "__defaults__", None), getattr(maker, "__defaults__", None))
                ]
            if (names or value in self._named) and not is_own_class(value):
                self._add_class(value)
            defaults = getattr(maker, "__defaults__", None) or ()
            shape = (
                names,
                value in self._named,
                self._bases(value),
                sorted(own_names(value)) if names else (),
            )
            return self.number(value), module, value.__qualname__, shape, list(map(self._describe, defaults))
        if value is None or isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype):
            return type(value).__qualname__, repr(value)
        name = getattr(value, "__name__", None) if callable(value) else None
        # Anything else is refused by the compiler, whatever its value.
        return type(value).__qualname__, module, name, vars(np).get(name) is value  # type: ignore[arg-type]

    def _add_function(self, function: FunctionType, receiver: type | None) -> int:
        uses, by = uses_of(function.__code__), self._by_netsim if is_own(function) else self._by_users
        (by if receiver is None else self._on_self[receiver]).update(uses.on_self)
        if receiver is not None and uses.on_super:
            self._add_inherited(function, receiver)
        if function not in self.functions:
            self.functions[function] = len(self.functions)
            by.update(uses.on_others)
            if is_own(function):
                values, rest = own_constants_of(function)
            else:
                (values, steps), rest = constants_of(function), ""
                self._definitions.append((function, definition_of(function)))
                # A bound method is a new object at each look-up, and is refused anyway.
                self._watched += [step for step in steps if step[0]() is step[1]]
                self.constants += [value for _, value in steps if not callable(value)]
            described = [self._describe(value) for value in values]
            self._facts.append((uses.digest, function.__name__, sorted(vars(function)), described, rest))
        return self.functions[function]
