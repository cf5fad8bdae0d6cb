"""How values lie in memory. Everything is made of 8-byte words. Numba is not needed to know this."""

from __future__ import annotations

import hashlib
from array import array
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Scalar:
    type: type
    words = 1


INT, FLOAT, BOOL = Scalar(int), Scalar(float), Scalar(bool)


@dataclass(frozen=True)
class Nothing:
    """None or, given a `reason`, a value that compiled code cannot use."""

    reason: str = ""
    words = 0


@dataclass(frozen=True)
class Payload:
    """Stands for the type of the program's messages, which is found while compiling."""

    words = 0


@dataclass(frozen=True)
class Array:
    """The data's address and the shape. An array that can be `replaced` starts with its Numba owner."""

    item: Scalar
    ndim: int
    writable: bool
    replaced: bool

    @property
    def words(self) -> int:
        return self.replaced + 1 + self.ndim


@dataclass(frozen=True)
class Tuple:
    cls: type
    parts: tuple[Kind, ...]

    @property
    def words(self) -> int:
        return sum(part.words for part in self.parts)


# The header of a list. OWNED says that compiled code allocated the items, and so may move or free them.
DATA, SIZE, CAPACITY, OWNED = range(4)
HEADER_WORDS = 4


@dataclass(frozen=True)
class Sequence:
    """A list that `grows` is the address of a header. Others are the header's first two words, in place."""

    item: Kind
    writable: bool
    grows: bool

    @property
    def words(self) -> int:
        return 1 if self.grows else 2


@dataclass(frozen=True)
class Lists:
    """The address of a row of list headers."""

    item: Kind
    words = 1


class Field(NamedTuple):
    offset: int
    kind: Kind
    assigned: bool


@dataclass(frozen=True, eq=False)
class Object:
    """The address of a record of fields. Made by `object_kind`, so that equal ones are the same one."""

    cls: type
    members: tuple[tuple[str, Field], ...]
    words = 1

    @cached_property
    def fields(self) -> dict[str, Field]:
        return dict(self.members)

    @property
    def has_own_setattr(self) -> bool:
        return self.cls.__setattr__ is not object.__setattr__

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.cls, self.members, self.has_own_setattr)).encode()).hexdigest()

    def __repr__(self) -> str:
        return f"{self.cls.__name__}:{self.digest}"


object_kind = lru_cache(maxsize=4096)(Object)


Kind = Scalar | Nothing | Payload | Array | Tuple | Sequence | Lists | Object


def is_plain(kind: Kind) -> bool:
    """Whether a value is only numbers, so that copying its words copies it."""
    return isinstance(kind, Scalar) or (isinstance(kind, Tuple) and all(map(is_plain, kind.parts)))


def signature(kind: Kind | None) -> int:
    return int.from_bytes(hashlib.sha256(repr(kind).encode()).digest()[:7])


class Shelf:
    """Lists that only compiled code reads, and that last from one run to the next."""

    def __init__(self, item: Kind, count: int) -> None:
        self.item = item
        self.headers = array("q", [0]) * (HEADER_WORDS * count)

    def __getitem__(self, index: int) -> list[Any]:
        raise TypeError("a Shelf is read by compiled code only")
