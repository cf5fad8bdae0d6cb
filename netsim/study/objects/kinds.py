"""Which functions and classes are the user's own, and so must be hashed and sent whole."""

from __future__ import annotations

import functools
from types import FunctionType, ModuleType
from typing import Any

from netsim.run.stand_ins import HIDDEN_GENERATORS
from netsim.scenario.module_search import is_library

CACHED_FUNCTION = type(functools.cache(len))


def is_users(thing: Any) -> bool:
    if isinstance(thing, FunctionType):
        # A decorator may have given it the `__module__` of what it wraps.
        return not is_library(thing.__globals__.get("__name__", ""))
    if isinstance(thing, ModuleType):
        return not is_library(thing.__name__)
    # Only a class that was written in Python is sure to hold the name of its module.
    home = vars(thing).get("__module__") if isinstance(thing, type) else None
    return isinstance(home, str) and not is_library(home)


def name_in_library(value: Any) -> str | None:
    """Of the generator behind `random` or `np.random`, or of such as `from random import random`.

    Each run has its own in their place. A copy would draw the same numbers in every replication.
    """
    owner = getattr(value, "__self__", None) if callable(value) and not isinstance(value, type) else None
    for kind, module in (("python", "random"), ("numpy", "numpy.random")):
        if value is HIDDEN_GENERATORS[kind]:
            return f"{module}:random.__self__"
        if owner is HIDDEN_GENERATORS[kind]:
            return f"{module}:{value.__name__}"
    return None
