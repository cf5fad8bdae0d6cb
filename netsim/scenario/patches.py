"""What a user's file replaces in netsim or in a shipped protocol as it is imported.

A patch belongs to the scenario that made it. It must not reach the next point of a study, nor be made twice.
"""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any

from netsim.scenario.module_search import SHIPPED

_ABSENT = object()


class Patches:
    def __init__(self) -> None:
        self._before: dict[Any, dict[str, Any]] = {}
        self._made: list[tuple[Any, str, Any, Any]] = []

    def look(self) -> None:
        """Note what is in the modules that have been imported since the last look, and in their classes."""
        for name in [name for name in sys.modules if name.startswith(tuple(SHIPPED))]:
            module = sys.modules[name]
            if module not in self._before and module.__name__.partition(".")[0] in SHIPPED:
                classes = [value for value in vars(module).values() if isinstance(value, type)]
                for owner in (module, *(cls for cls in classes if cls.__module__ == name)):
                    self._before[owner] = dict(vars(owner))

    def collect(self) -> None:
        """Take all that has changed since it was noted for a patch."""
        for owner, before in self._before.items():
            # Python, pydantic and lazy imports add names of their own.
            added = [name for name in vars(owner) if isinstance(owner, type) and not name.endswith("__")]
            for name in {*before, *added}:
                old, new = before.get(name, _ABSENT), vars(owner).get(name, _ABSENT)
                if old is not new and (not name.startswith("__") or type(new) is FunctionType):
                    self._made.append((owner, name, old, new))
        self._before = {}

    def apply(self) -> None:
        for owner, name, _, new in self._made:
            _put(owner, name, new)

    def undo(self) -> None:
        for owner, name, old, new in reversed(self._made):
            if vars(owner).get(name, _ABSENT) is new:
                _put(owner, name, old)


def _put(owner: Any, name: str, value: Any) -> None:
    if value is not _ABSENT:
        setattr(owner, name, value)
    elif name in vars(owner):
        delattr(owner, name)
