"""What a user's file replaces in netsim, in a shipped protocol or in a library as it is imported.

A patch belongs to the scenario that made it. It must not reach the next point of a study, nor be made twice.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from netsim.scenario.module_search import SHIPPED

_ABSENT = object()
# In a class's flags: it was not built into an extension, whose classes cannot be patched.
_IS_HEAP_TYPE = 1 << 9


class Patches:
    def __init__(self, is_users: Callable[[str], bool]) -> None:
        self._is_users = is_users
        self._before: dict[Any, dict[str, Any]] = {}
        self._made: list[tuple[Any, str, Any, Any]] = []

    def look_at(self, module: ModuleType) -> None:
        """Note what is in a module and in its classes, before the user's code can change it."""
        if module not in self._before and isinstance(module, ModuleType):
            classes = [value for value in vars(module).values() if isinstance(value, type)]
            for owner in (module, *(cls for cls in classes if cls.__flags__ & _IS_HEAP_TYPE)):
                if owner not in self._before:
                    self._before[owner] = dict(vars(owner))

    def look_at_shipped(self) -> None:
        for name in list(sys.modules):
            if name.partition(".")[0] in SHIPPED:
                self.look_at(sys.modules[name])

    def collect(self) -> None:
        """Take what has changed since it was noted for patches."""
        for owner, before in self._before.items():
            is_class, now = isinstance(owner, type), vars(owner)
            home = str(owner.__module__ if is_class else owner.__name__)
            for name in [name for name, new in now.items() if before.get(name, _ABSENT) is not new]:
                # Libraries, Python, pydantic and lazy imports also set names of their own.
                is_setting = home.partition(".")[0] in SHIPPED and (is_class or name in before)
                if self._is_written_by_user(now[name]) or (is_setting and not name.startswith("__")):
                    self._made.append((owner, name, before.get(name, _ABSENT), now[name]))
        self._before = {}

    def _is_written_by_user(self, value: Any) -> bool:
        if isinstance(value, FunctionType):
            return self._is_users(value.__globals__.get("__name__", ""))
        return isinstance(value, type) and self._is_users(str(value.__module__))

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
