"""Payloads are values. The compiled engine has its own form of these functions for each type."""

import copy
import sys
from typing import Any

import numpy as np

_IMMUTABLE = frozenset({float, int, bool, str, bytes, type(None)})


def copy_of(payload: Any) -> Any:
    """A copy that shares nothing changeable with `payload`."""
    if type(payload) in _IMMUTABLE:
        return payload
    if isinstance(payload, np.generic):
        return payload.item()
    if isinstance(payload, np.ndarray) and not payload.dtype.hasobject:
        return payload.copy()
    if isinstance(payload, tuple) and not hasattr(payload, "__dict__"):
        return tuple.__new__(type(payload), [copy_of(part) for part in payload])
    return copy.deepcopy(payload)


def size_of(payload: Any) -> int:
    """The bytes in a payload: 8 for each number, and the length of text or bytes."""
    if isinstance(payload, (float, int, np.number, np.bool_)):
        return 8
    if isinstance(payload, (tuple, list, set, frozenset)):
        return sum(map(size_of, payload))
    if isinstance(payload, np.ndarray):
        return payload.nbytes
    if isinstance(payload, (bytes, bytearray)):
        return len(payload)
    if isinstance(payload, str):
        return len(payload.encode())
    if isinstance(payload, dict):
        return sum(map(size_of, payload.items()))
    return 0 if payload is None else sys.getsizeof(payload)


def flat(value: Any) -> Any:
    """A number, a tuple of numbers or an array, as a flat sequence."""
    return (value,) if type(value) is float else np.ravel(value)
