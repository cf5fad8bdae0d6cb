"""Payloads are values. The compiled engine has its own form of these functions for each type."""

import copy
from array import array
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from types import BuiltinFunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any, TypeVar

import numpy as np

from netsim.core.arrays import view
from netsim.core.errors import SimulationError
from netsim.core.hints import long_loops

T = TypeVar("T")

_IMMUTABLE = frozenset({float, int, bool, str, bytes, type(None)})
_ONE_NUMBER = (float, np.number, np.bool_, Decimal, date, time, timedelta)
_CONTAINERS = (tuple, list, set, frozenset, deque, range, dict)
_SPARSE_TABLES = ("data", "indices", "indptr", "coords", "row", "col", "rows", "offsets", "_dict")
# Fewer numbers than this are quicker to copy one at a time.
_LONG_ROW = 8


def _by_class(function: Callable[[type], T]) -> Callable[[type], T]:
    return lru_cache(maxsize=256)(function)


class UnknownSize(SimulationError):
    def __str__(self) -> str:
        return f"the size of a payload is unknown, because {self.args[0]}. Give it in bytes with size="


def copy_of(payload: Any) -> Any:
    """A copy that shares nothing changeable with `payload`."""
    if type(payload) in _IMMUTABLE:
        return payload
    if isinstance(payload, np.generic):
        return payload.item()
    if isinstance(payload, np.ndarray) and not payload.dtype.hasobject:
        return payload.copy()
    if frozen_size(payload) >= 0:
        return payload
    if isinstance(payload, tuple) and not hasattr(payload, "__dict__"):
        return tuple.__new__(type(payload), [copy_of(part) for part in payload])
    return copy.deepcopy(payload) if (twin := _flat_copy(payload)) is None else twin


def _flat_copy(payload: Any) -> Any:
    """A dataclass, a list or a dict of plain parts, copied much faster than by deepcopy. Otherwise None."""
    cls = type(payload)
    if (parts := _opened(payload)) is not payload and _IMMUTABLE.issuperset(map(type, parts)):
        if cls is list or cls is dict:
            return payload.copy()
        (twin := object.__new__(cls)).__dict__.update(vars(payload))
        return twin
    if not is_plain_dataclass(cls) or len(vars(payload) if cls.__dictoffset__ else ()) > len(
        field_names(cls)
    ):
        return None
    twin = object.__new__(cls)
    for name in field_names(cls):
        part = getattr(payload, name)
        if not (type(part) in _IMMUTABLE or isinstance(part, np.generic)):
            if not (type(part) is np.ndarray or isinstance(part, tuple) or is_plain_dataclass(type(part))):
                return None
            part = copy_of(part)
        object.__setattr__(twin, name, part)
    return twin


@_by_class
def field_names(cls: type) -> tuple[str, ...]:
    """Of a dataclass or a NamedTuple."""
    return tuple(each.name for each in fields(cls)) if is_dataclass(cls) else getattr(cls, "_fields", ())


@_by_class
def is_plain_dataclass(cls: type) -> bool:
    """Whether this is a dataclass whose instances are made of their fields, and in no special way."""
    if "__dataclass_fields__" not in vars(cls) or cls.__new__ is not object.__new__:
        return False
    special = "__post_init__", "__deepcopy__", "__getattr__", "__del__"
    code = getattr(cls.__init__, "__code__", None)  # type: ignore[misc]
    return (
        code is not None
        and code.co_filename == "<string>"
        and code.co_varnames[1 : code.co_argcount] == field_names(cls)
        and not any(hasattr(cls, name) for name in special)
        and not any(hasattr(vars(cls).get(name), "fget") for name in field_names(cls))
        and (cls.__setattr__ is object.__setattr__ or cls.__dataclass_params__.frozen)  # type: ignore[attr-defined]
        and cls.__reduce_ex__ is object.__reduce_ex__
        and cls.__reduce__ is object.__reduce__
    )


def frozen_size(value: Any) -> int:
    """The size of a common kind of payload that cannot be changed, and so needs no copy. Otherwise -1."""
    cls = type(value)
    total, is_tuple = 0, cls is tuple or (isinstance(value, tuple) and not cls.__dictoffset__)
    for part in value if is_tuple else (value,):
        kind = type(part)
        if kind is float or kind is bool or (kind is int and -(2**63) <= part < 2**63):
            total += 8
        elif kind is str and part.isascii():
            total += len(part)
        elif part is not None:
            if not is_tuple or (size := frozen_size(part)) < 0:
                return -1
            total += size
    return total


def for_all(payload: Any) -> Any:
    """The first of two steps in copying a payload for each receiver. Compiled code may copy here instead."""
    return payload


def for_one(payload: Any) -> Any:
    """The second step. Receivers can share one copy if none of them changes it or keeps it."""
    return copy_of(payload)


def size_of(payload: Any) -> int:
    """The bytes in a payload: 8 for each number, the bytes of an array, and the length of text or bytes."""
    try:
        if type(payload) is float:
            return 8
        return size if (size := frozen_size(_opened(payload))) >= 0 else _size(payload)
    except RecursionError:
        raise UnknownSize(f"this {type(payload).__name__} holds itself, or is nested very deeply") from None


def _opened(payload: Any) -> Any:
    """The parts of a list, a dict or a plain dataclass, as a tuple. Anything else as it is."""
    cls = type(payload)
    if cls is list or cls is dict:
        return (*payload, *payload.values()) if cls is dict else tuple(payload)
    return (
        tuple(vars(payload).values())
        if is_plain_dataclass(cls) and not hasattr(cls, "__slots__")
        else payload
    )


def room_for(payload: Any) -> int:
    """The bytes that a waiting payload takes up, as far as they are known."""
    try:
        return size_of(payload)
    except UnknownSize:
        return 0


def _size(value: Any) -> int:
    if isinstance(value, int):
        return 8 if value.bit_length() <= 64 else (value.bit_length() + 7) // 8
    if isinstance(value, _ONE_NUMBER):
        return 16 if isinstance(value, complex | np.complexfloating) else 8
    if type(value) in _CONTAINERS:
        return sum(map(_size, _items(value)))
    if isinstance(value, np.ndarray):
        return _size(value.tolist()) if value.dtype.hasobject else value.nbytes
    if isinstance(value, str):
        return len(value.encode(errors="surrogatepass"))
    if isinstance(value, (bytes, bytearray, memoryview, array)):
        return memoryview(value).nbytes
    return 0 if value is None else sum(map(_size, _parts(value)))


def _items(container: Any) -> Iterable[Any]:
    return container.items() if isinstance(container, dict) else container


def _parts(value: Any) -> Iterable[Any]:
    cls: Any = type(value)
    if cls.__module__.startswith("scipy.sparse."):
        return [vars(value).get(name) for name in _SPARSE_TABLES]
    if isinstance(value, _CONTAINERS):
        return *_items(value), *_attributes(value)
    if isinstance(value, complex):
        return value.real, value.imag
    if isinstance(value, Enum):
        return (value.value,)
    if hasattr(cls, "__array__"):
        return (np.asarray(value),)
    if _is_plain(cls):
        return _attributes(value)
    raise UnknownSize(f"what a {cls.__name__} holds cannot be seen")


def _attributes(value: Any) -> list[Any]:
    cls: Any = type(value)
    slots = [getattr(value, name, None) for name in _slots(cls)]
    return [*getattr(value, "__dict__", {}).values(), *slots]


@_by_class
def _slots(cls: type) -> list[str]:
    return [
        name
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, MemberDescriptorType) and name != "__pydantic_fields_set__"
    ]


@_by_class
def _is_plain(cls: type) -> bool:
    """Whether instances are nothing but their attributes. A class written in C may hold anything."""
    bases = [vars(base) for base in cls.__mro__ if base not in (object, SimpleNamespace)]
    is_native = any(isinstance(base.get("__new__"), BuiltinFunctionType) for base in bases)
    return not is_native and (not bases or bool(cls.__dictoffset__) or hasattr(cls, "__slots__"))


def flat(value: Any) -> Any:
    """A number, a tuple of numbers or an array, as a flat sequence. None has no numbers."""
    return (value,) if type(value) is float else () if value is None else np.ravel(value)


def put(table: "array[float]", start: int, row: Any) -> None:
    """Copy a flat sequence of numbers into a table."""
    if len(row) >= _LONG_ROW and (numbers := np.asarray(row)).dtype.kind in "fiub":
        view(table)[start : start + len(row)] = numbers
    else:
        put_each(table, start, row)


@long_loops
def put_each(table: "array[float]", start: int, row: Any) -> None:
    for position in range(len(row)):
        table[start + position] = float(row[position])
