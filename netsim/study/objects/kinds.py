"""Which functions and classes are the user's own, and so must be hashed and sent whole."""

from __future__ import annotations

import functools
import random
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from netsim.scenario.module_search import is_library

CACHED_FUNCTION = type(functools.cache(len))
_HIDDEN_GENERATORS = {"random": vars(random)["_inst"], "numpy.random": np.random.mtrand._rand}


def is_users(thing: Any) -> bool:
    if isinstance(thing, FunctionType):
        # A decorator may have given it the `__module__` of what it wraps.
        return not is_library(thing.__globals__.get("__name__", ""))
    if isinstance(thing, ModuleType):
        return not is_library(thing.__name__)
    # Only a class that was written in Python is sure to hold the name of its module.
    home = vars(thing).get("__module__") if isinstance(thing, type) else None
    return isinstance(home, str) and not is_library(home)


def module_of_draw(value: Any) -> str | None:
    """For such as `from random import random`. A copy would draw the same numbers in every replication."""
    owner = getattr(value, "__self__", None) if callable(value) and not isinstance(value, type) else None
    return next((name for name, generator in _HIDDEN_GENERATORS.items() if owner is generator), None)
