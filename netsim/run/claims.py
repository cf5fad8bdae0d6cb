"""Keeps a protocol's claims (`theory`, `predict` and `notes`) to the runs that they were written for.

They describe one rule, on a network with steady laws. A subclass that changes the rule does not inherit them,
a patched class loses them, and a scripted fault ends all but its `plain_facts`.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.agent import Agent
from netsim.core.world import World
from netsim.network.topology import Ints

_CLAIMS = {"theory": dict, "predict": dict, "notes": list}
# Overriding these leaves what the agents do, and what they should reach, as it was.
_HARMLESS = {
    *_CLAIMS,
    *("metrics", "details", "diverged", "stops_when_diverged", "agents_agree", "check", "keeps_theory"),
    *("invariant", "meanings"),
    *("default_topology", "default_slot", "default_slots", "plain_facts", "needs_two_way_links", "_abc_impl"),
}
_MACHINERY = sys.stdlib_module_names | {"netsim", "pydantic"}


def guard_claims(cls: type) -> None:
    """Make the claims that a new Protocol class defines empty for subclasses that change its rule."""
    for name, nothing in _CLAIMS.items():
        if isinstance(claim := vars(cls).get(name), FunctionType):
            setattr(cls, name, _guarded(claim, cls, nothing))


def _guarded(claim: Callable[..., Any], author: type, nothing: type) -> Callable[..., Any]:
    @functools.wraps(claim)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        return nothing() if changes_to_rule(type(self), author) else claim(self, *args, **kwargs)

    return guarded


def changes_to_rule(protocol: type, author: type) -> list[str]:
    """What `protocol` overrides in the rule of its base `author`, without vouching for the theory."""
    known = next(
        cls
        for cls in protocol.__mro__
        if cls is author or (issubclass(cls, author) and vars(cls).get("keeps_theory"))
    )
    return [
        f"{cls.__name__}.{name}"
        for cls in protocol.__mro__
        if cls not in known.__mro__
        for name in vars(cls)
        if name not in _HARMLESS
        and not name.startswith(("__", "model_"))
        and any(name in vars(base) for base in known.__mro__)
    ]


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _origin(member: Any) -> str | None:
    """The module in which a method was written, also behind a descriptor. None for anything else."""
    match member:
        case FunctionType():
            return member.__globals__.get("__name__")
        case property():
            return _origin(member.fget)
        case staticmethod() | classmethod():
            return _origin(member.__func__)
        case functools.cached_property() | functools.partialmethod() | functools.partial():
            return _origin(member.func)
    return "unittest.mock" if type(member).__module__ == "unittest.mock" else None


def _patches(cls: type) -> Iterator[str]:
    """The methods that were put into `cls` by code that its own module does not know of."""
    module = sys.modules.get(cls.__module__)
    # In a study's worker, `__main__` is not the module in which its classes were written.
    if module is None or cls.__module__ == "__main__":
        return
    for name, member in vars(cls).items():
        origin = _origin(member)
        # A named tuple's `__new__` is generated in a namespace of its own.
        if origin is None or origin == cls.__module__ or name == "__new__":
            continue
        # A decorator or a shared function comes from a module that the class's own has imported.
        if origin == "unittest.mock" or (
            _package(origin) not in _MACHINERY
            and not any(
                _package(known.__name__) == _package(origin)
                if isinstance(known, ModuleType)
                else isinstance(known, FunctionType | type) and known.__module__ == origin
                for known in vars(module).values()
            )
        ):
            yield f"{cls.__name__}.{name}"


def _classes(protocol: type, parts: Iterable[Any]) -> list[type]:
    """The classes that make up a rule: those of the protocol, the agents, the world and their own helpers."""
    packages = {_package(cls.__module__) for cls in protocol.__mro__} - _MACHINERY
    found, waiting = dict.fromkeys(protocol.__mro__), list(parts)
    while waiting:
        part = waiting.pop()
        is_own = isinstance(part, Agent | World) or _package(type(part).__module__) in packages
        if is_own and type(part) not in found:
            found |= dict.fromkeys(type(part).__mro__)
            waiting += getattr(part, "__dict__", {}).values()
    return [cls for cls in found if _package(cls.__module__) not in _MACHINERY]


def _substitutes(protocol: type, classes: list[type]) -> list[str]:
    """The classes of a protocol's package that an outside subclass has replaced, with nobody vouching."""
    vouching = [cls for cls in protocol.__mro__ if vars(cls).keys() & {*_CLAIMS, "keeps_theory"}]
    packages = {_package(cls.__module__) for cls in vouching} - _MACHINERY
    if len(packages) != 1 or changes_to_rule(protocol, vouching[0]):
        return []
    return [
        base.__name__
        for cls in classes
        if cls not in protocol.__mro__ and _package(cls.__module__) not in packages
        for base in cls.__bases__
        if _package(base.__module__) in packages
    ]


class Claims:
    """What a protocol's theory says about one run, given its last `state` and when faults began."""

    def __init__(
        self, protocol: Any, state: Any, agents: list[Any], world: Any, fault_times: Iterable[float]
    ) -> None:
        self._protocol = protocol
        self._first_fault = min(fault_times, default=math.inf)
        self._authors = [
            cls
            for cls in type(protocol).__mro__
            if _package(cls.__module__) != "netsim" and vars(cls).keys() & _CLAIMS
        ]
        self._has_clocks = protocol.network.clocks is not None
        self._patched: list[str] = []
        self._redefined: set[str] = set()
        if self._authors:
            # Found now, because a patch may be undone, and the run go on, before anyone asks.
            one_of_each = dict(zip(map(type, agents), agents, strict=True)).values()
            classes = _classes(type(protocol), [*one_of_each, world])
            self._patched = [name for cls in classes for name in _patches(cls)]
            self._patched += _substitutes(type(protocol), classes)
            self._redefined = self._redefined_metrics(state)

    def _redefined_metrics(self, state: Any) -> set[str]:
        """The metrics to which a subclass has given another meaning than its inherited theory has."""
        protocol = self._protocol
        author = next((cls for cls in self._authors if "predict" in vars(cls)), self._authors[0])
        inherited = getattr(author, "metrics", None)
        if (
            inherited is None
            or type(protocol).metrics is inherited
            or changes_to_rule(type(protocol), author)
        ):
            return set()
        with np.errstate(all="ignore"):
            before, after = inherited(protocol, state), protocol.metrics(state)
        return {
            name for name, value in after.items() if name not in before or repr(before[name]) != repr(value)
        }

    def theory(self) -> dict[str, Any]:
        if self._patched:
            return {}
        if self._first_fault < math.inf or self._has_clocks:
            facts = self._protocol.plain_facts
            return {name: x for name, x in self._protocol.theory().items() if name in facts} if facts else {}
        dropped = {f"{kind}_{name}" for kind in ("limit", "predicted") for name in self._redefined}
        return {name: value for name, value in self._protocol.theory().items() if name not in dropped}

    def predict(self, slots: Ints) -> dict[str, ArrayLike]:
        """The protocol's curves, as far as the first scripted fault."""
        slots = np.asarray(slots)
        holds = slots * self._protocol.slot <= self._first_fault + 0.5e-9
        if self._patched or self._has_clocks or (not slots[holds].any() and not holds.all()):
            return {}
        curves = self._protocol.predict(slots).items()
        return {name: np.where(holds, curve, np.nan) for name, curve in curves if name not in self._redefined}

    def notes(self) -> list[str]:
        protocol = self._protocol
        if self._patched:
            return [
                f"Theory and its notes are left out: {', '.join(self._patched)} has been patched, so this "
                "is not the rule that they describe."
            ]
        notes = list(protocol.notes())
        if self._first_fault < math.inf:
            notes = [f"Scripted faults aside: {note}" for note in notes]
            if protocol.theory() or protocol.predict(np.zeros(1, np.int64)):
                notes.append("Theory does not cover scripted faults, so it predicts nothing after the first.")
        if self._has_clocks and (protocol.theory() or protocol.predict(np.zeros(1, np.int64))):
            notes.append("Theory takes every clock to be right, so it predicts nothing here.")
        for author in self._authors:
            if changes := changes_to_rule(type(protocol), author):
                notes.append(
                    f"The theory and notes of {author.__name__} are left out, because its rule is changed by "
                    f"{', '.join(changes)}. If they still hold, set keeps_theory = True in the subclass."
                )
                break
        return notes
