"""Any value as a short line of text. The work is bounded too, however large the value."""

from array import array
from collections import Counter, OrderedDict, defaultdict, deque
from itertools import islice
from typing import Any

import numpy as np

from netsim.core.payload import field_names

Description = tuple[str, str]
"""A value's type and its contents."""

LONGEST = 200
_MOST_ITEMS, _DEEPEST = 12, 4
_BRACKETS: dict[type, str] = {tuple: "()", list: "[]", set: "{}", frozenset: "{}", dict: "{}"}
_CONTAINERS = {*_BRACKETS, deque, defaultdict, OrderedDict, Counter, array}


def shortened(text: str, longest: int = LONGEST) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def printable(text: str) -> str:
    """Users' text must not pass for other lines, nor steer a terminal."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def describe(value: Any) -> Description:
    try:
        return type(value).__name__, shortened(_text(value, _DEEPEST))
    except Exception as error:
        # Looking at a run must not end it.
        return type(value).__name__, f"<cannot be shown: {type(error).__name__}>"


def _text(value: Any, depth: int) -> str:
    cls = type(value)
    if cls is int or cls is float or cls is bool or value is None:
        return repr(value)
    if cls is str or cls is bytes or cls is bytearray:
        return repr(value[:LONGEST])
    if isinstance(value, np.generic):
        return repr(value.item())
    if not depth:
        return "…"
    if isinstance(value, np.ndarray):
        numbers = value.flat[: _MOST_ITEMS + 1].tolist()
        shape = f" of shape {value.shape}" * (value.ndim != 1 or value.size > _MOST_ITEMS)
        parts = (f"{each:.6g}" if type(each) is float else _text(each, depth - 1) for each in numbers)
        return f"[{_joined(parts, value.size)}]{shape}"
    if cls in _CONTAINERS:
        if isinstance(value, dict):
            parts = (f"{_text(key, depth - 1)}: {_text(part, depth - 1)}" for key, part in value.items())
        else:
            parts = (_text(part, depth - 1) for part in value)
        items = _joined(parts, len(value)) + "," * (cls is tuple and len(value) == 1)
        return items.join(_BRACKETS.get(cls) or (f"{cls.__name__}(", ")"))
    is_bare = cls.__repr__ is object.__repr__
    if (names := field_names(cls)) or is_bare:
        names = names or tuple(getattr(value, "__dict__", None) or getattr(cls, "__slots__", ()))
        parts = (f"{name}={_text(getattr(value, name), depth - 1)}" for name in names)
        return f"{cls.__name__}({_joined(parts, len(names))})"
    return repr(value)


def _joined(parts: Any, count: int) -> str:
    shown, length = [], 0
    for part in islice(parts, _MOST_ITEMS):
        shown.append(part)
        if (length := length + len(part)) > LONGEST:
            break
    return ", ".join(shown) + ", …" * (len(shown) < count)
