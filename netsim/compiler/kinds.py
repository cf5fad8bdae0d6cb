"""How values lie in memory. Everything is made of 8-byte words. Numba is not needed to know this."""

from __future__ import annotations

import hashlib
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeGuard

from netsim.core.payload import field_names

MAX_ALTERNATIVES = 12
BLOCK_WORDS = 1024
"""Objects of which there is just one share a block, so that machine code finds them all from one address."""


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


NONE = Nothing()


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
    """A tuple, a NamedTuple, or a dataclass that is never changed."""

    cls: type
    parts: tuple[Kind, ...]

    @property
    def words(self) -> int:
        return sum(part.words for part in self.parts)

    def __repr__(self) -> str:
        return f"{self.cls.__qualname__}{field_names(self.cls)}{self.parts}"


@dataclass(frozen=True)
class Either:
    """One of several kinds. Bit n of the first word says that it is part n; the other parts are all zeros."""

    parts: tuple[Kind, ...]

    @property
    def words(self) -> int:
        return 1 + sum(part.words for part in self.parts)


NEVER = Either(())
"""The kind of no value at all, such as the items of a list that has always been empty."""

# The header of a list. OWNED says that compiled code allocated the items, and so may move or free them.
DATA, SIZE, CAPACITY, OWNED = range(4)
HEADER_WORDS = 4
# A user's list or dict starts with Numba's record of a counted allocation. After the header of a dict's
# entries come that of its hash index, the number of deleted entries, and a count of its changes.
COUNT_WORDS = 6
INDEX, DELETED, CHANGES = HEADER_WORDS, 2 * HEADER_WORDS, 2 * HEADER_WORDS + 1


@dataclass(frozen=True)
class Sequence:
    """A list that `grows` is the address of a header. Others are the header's first two words, in place."""

    item: Kind
    writable: bool
    grows: bool
    labels: tuple[str, ...] = ()
    """The attributes, or the places in the code, that the list comes from. Its
    kind must widen if another type is put into it."""
    table: str = ""
    """Names a table of netsim's own, which overlaps no other."""
    container: type | None = None
    """`list` or `dict` for one of a user's, which has a reference count, and can be made and assigned."""

    @property
    def is_table(self) -> bool:
        """Whether this is an `array.array`."""
        return self.writable and not self.grows

    @property
    def header_start(self) -> int:
        return COUNT_WORDS if self.container else 0

    @property
    def header_end(self) -> int:
        return self.header_start + (CHANGES + 1 if self.container is dict else HEADER_WORDS)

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
    distance: int = 0
    """For an object in the same block as its holder, how many words further on it lies."""


@dataclass(frozen=True, eq=False)
class Object:
    """The address of a record of fields. Made by `object_kind`, so that equal ones are the same one."""

    cls: type
    members: tuple[tuple[str, Field], ...]
    is_in_block: bool = False
    words = 1

    @cached_property
    def fields(self) -> dict[str, Field]:
        return dict(self.members)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.cls, self.members, self.is_in_block)).encode()).hexdigest()

    def __repr__(self) -> str:
        return f"{self.cls.__name__}:{self.digest}"


object_kind = lru_cache(maxsize=4096)(Object)


Kind = Scalar | Nothing | Payload | Array | Tuple | Either | Sequence | Lists | Object


def bytes_behind(kind: Kind) -> int:
    """How much can be read at an address of this kind."""
    if isinstance(kind, Object) and kind.is_in_block:
        return 8 * BLOCK_WORDS
    if isinstance(kind, Object):
        return 8 * max(sum(field.kind.words for field in kind.fields.values()), 1)
    return 8 * HEADER_WORDS


def label(cls: type, name: str = "") -> str:
    """Names an attribute of a class or, with no `name`, its objects themselves."""
    return f"{cls.__qualname__}.{name}"


def is_unusable(kind: Kind) -> TypeGuard[Nothing]:
    return isinstance(kind, Nothing) and bool(kind.reason)


def is_value(kind: Kind) -> bool:
    """Whether compiled code can make such a thing and store it, as it cannot an object."""
    if isinstance(kind, Tuple | Either):
        return all(map(is_value, kind.parts))
    return isinstance(kind, Scalar | Array) or kind == NONE


def entry_of(key: Kind, value: Kind) -> Tuple:
    """An item of a dict. The first part says that it has not been deleted."""
    return Tuple(tuple, (BOOL, key, value))


def is_key(kind: Kind) -> bool:
    if isinstance(kind, Tuple | Either):
        return all(map(is_key, kind.parts)) and issubclass(getattr(kind, "cls", tuple), tuple)
    return isinstance(kind, Scalar) or kind == NONE


def placed_parts(kind: Tuple | Either) -> Iterator[tuple[Any, int]]:
    """Each part, with the word at which it starts."""
    offset = int(isinstance(kind, Either))
    for part in kind.parts:
        yield part, offset
        offset += part.words


def alternatives(kind: Kind) -> tuple[Kind, ...]:
    return kind.parts if isinstance(kind, Either) else (kind,)


def form_of(kind: Kind) -> Any:
    """Kinds of one form merge into one alternative."""
    if isinstance(kind, Array):
        return Array, kind.item, kind.ndim
    if isinstance(kind, Sequence) and kind.container:
        return kind.container, kind.labels, kind.writable
    return (kind.cls, len(kind.parts)) if isinstance(kind, Tuple) else kind


def join(*given: Kind) -> Kind:
    """The narrowest kind that holds the values of all of these."""
    found: dict[Any, Any] = {}
    for part in (part for kind in given for part in alternatives(kind)):
        known = found.setdefault(form := form_of(part), part)
        if isinstance(part, Tuple):
            found[form] = Tuple(part.cls, tuple(map(join, known.parts, part.parts)))
        elif isinstance(part, Sequence) and part.container:
            found[form] = replace(part, item=join(known.item, part.item))
        elif isinstance(part, Array):
            writable, replaced = known.writable and part.writable, known.replaced or part.replaced
            found[form] = replace(part, writable=writable, replaced=replaced)
    if len(found) > MAX_ALTERNATIVES:
        return Nothing(f"holds values of more than {MAX_ALTERNATIVES} types")
    return next(iter(found.values())) if len(found) == 1 else Either(tuple(sorted(found.values(), key=repr)))


def describe(kind: Kind) -> str:
    if isinstance(kind, Scalar):
        return kind.type.__name__
    if isinstance(kind, Array):
        return f"{kind.ndim}-d {describe(kind.item)} array"
    if isinstance(kind, Tuple):
        return f"{kind.cls.__name__}({', '.join(map(describe, kind.parts))})"
    if isinstance(kind, Either):
        return " or ".join(map(describe, kind.parts)) or "nothing"
    if isinstance(kind, Object):
        return kind.cls.__name__
    if isinstance(kind, Sequence) and kind.container is dict:
        return "dict"
    return f"list of {describe(kind.item)}" if isinstance(kind, Sequence | Lists) else "None"


class Shelf:
    """Lists that only compiled code changes, and that last from one run to the next."""

    def __init__(self, item: Kind, count: int) -> None:
        self.item = item
        self.headers = array("q", [0]) * (HEADER_WORDS * count)

    def __getitem__(self, index: int) -> list[Any]:
        raise TypeError("a Shelf is indexed by compiled code only")


def with_payload(kind: Kind, payload: Kind) -> Kind:
    """`kind` with the program's payload in place of the stand-in."""
    if isinstance(kind, Tuple):
        return Tuple(kind.cls, tuple(with_payload(part, payload) for part in kind.parts))
    return payload if isinstance(kind, Payload) else kind
