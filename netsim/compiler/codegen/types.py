"""Numba types for mirrored values, and for values that have one type at one time and another at the next."""

from __future__ import annotations

from dataclasses import replace
from itertools import count
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models
from numba.extending import register_model

from netsim.compiler import kinds
from netsim.compiler.kinds import Kind
from netsim.core.payload import field_names

WORD = ir.IntType(64)
POINTER = WORD.as_pointer()
DOUBLE = ir.DoubleType()
NUMBER = types.Boolean, types.Integer, types.Float
SCALARS = {kinds.INT: types.int64, kinds.FLOAT: types.float64, kinds.BOOL: types.boolean}

_KINDS = {scalar: kind for kind, scalar in SCALARS.items()}
_LONGEST_NAME = 2000
_numbers = count()


class Named(types.Type):
    """A type that is told from others by its `key`, and needs a name of its own in machine code."""

    def __init__(self, key: Any, name: str) -> None:
        self._key, self._hash, self._number = key, hash(key), next(_numbers)
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self._key

    def __hash__(self) -> int:
        return self._hash

    @property
    def mangling_args(self) -> Any:
        return f"netsim{self._number}", ()


class Mirrored(Named):
    """A pointer. Only users' lists and dicts have reference counts."""

    @property
    def kind(self) -> Any:
        return self._key


class ObjectType(Mirrored):
    pass


class ListsType(Mirrored):
    pass


class SequenceType(Mirrored, types.IterableType):
    @property
    def item_type(self) -> Any:
        return type_of(self.kind.item)

    @property
    def iterator_type(self) -> Any:
        return SequenceIterator(self, KEYS if self.kind.container is dict else None)


KEYS, VALUES, ITEMS = (1,), (2,), (1, 2)
"""The parts of its entries that a view of a dict gives."""


class ViewType(Named, types.IterableType):
    def __init__(self, sequence: SequenceType, parts: tuple[int, ...]) -> None:
        self.sequence, self.parts = sequence, parts
        super().__init__((sequence, parts), "view of a dict")

    @property
    def iterator_type(self) -> Any:
        return SequenceIterator(self.sequence, self.parts)


class SequenceIterator(Named, types.IteratorType):
    def __init__(self, sequence: SequenceType, parts: tuple[int, ...] | None) -> None:
        self.sequence, self.parts = sequence, parts
        super().__init__((sequence, parts), f"iterator of {sequence}")

    @property
    def yield_type(self) -> Any:
        item = self.sequence.item_type
        if self.parts is None:
            return item
        return composite(tuple, [item[1], item[2]]) if self.parts == ITEMS else item[self.parts[0]]


class DataType(Named):
    """A dataclass that is never changed. It lies in memory as a tuple does."""

    def __init__(self, cls: type, parts: tuple[Any, ...]) -> None:
        self.instance_class, self.types, self.fields = cls, parts, field_names(cls)
        super().__init__((cls, parts), f"{cls.__name__}({', '.join(map(str, parts))})")


COMPOSITE = types.BaseTuple, DataType


def composite(cls: type, parts: Any) -> Any:
    is_tuple = issubclass(cls, tuple)
    return types.BaseTuple.from_types(list(parts), cls) if is_tuple else DataType(cls, tuple(parts))


class EitherType(Named):
    """Numba would turn an int that meets a float into a float, which is not what Python goes on with."""

    def __init__(self, alternatives: tuple[Any, ...]) -> None:
        self.alternatives = alternatives
        super().__init__(alternatives, " or ".join(map(str, alternatives)) or "nothing")


NEVER: Any = EitherType(())
# Numba asks for the dtype of whatever is assigned to a variable that holds an array.
NEVER.dtype = NEVER


class PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, POINTER)
        sequence = getattr(numba_type, "sequence", numba_type)
        self._is_counted = isinstance(sequence, SequenceType) and sequence.kind.container is not None

    def has_nrt_meminfo(self) -> bool:
        return self._is_counted

    def get_nrt_meminfo(self, builder: Any, value: Any) -> Any:
        return builder.bitcast(value, ir.IntType(8).as_pointer())


@register_model(DataType)
class _DataModel(models.StructModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        members = [(f"part{number}", part) for number, part in enumerate(numba_type.types)]
        super().__init__(manager, numba_type, members or [("unused", types.boolean)])


for _pointer_type in (ObjectType, ListsType, SequenceType, ViewType):
    register_model(_pointer_type)(PointerModel)


@register_model(SequenceIterator)
class _IteratorModel(models.StructModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        members = [("sequence", numba_type.sequence), ("index", types.EphemeralPointer(types.int64))]
        members.append(("changes", types.int64))
        super().__init__(manager, numba_type, members)


@register_model(EitherType)
class _EitherModel(models.StructModel):
    """A flag and a value for each alternative. Those that it is not are all zeros."""

    def __init__(self, manager: Any, numba_type: Any) -> None:
        members = []
        for number, alternative in enumerate(numba_type.alternatives):
            members += [(f"is{number}", types.boolean), (f"as{number}", alternative)]
        super().__init__(manager, numba_type, members or [("unused", types.boolean)])


def alternatives(numba_type: Any) -> tuple[Any, ...]:
    return numba_type.alternatives if isinstance(numba_type, EitherType) else (numba_type,)


def tuple_class(numba_type: Any) -> type:
    return getattr(numba_type, "instance_class", tuple)


def general(numba_type: Any) -> Any:
    """The type without particular values, so that a function is compiled once for all of them."""
    if isinstance(numba_type, COMPOSITE):
        return composite(tuple_class(numba_type), map(general, numba_type.types))
    return types.unliteral(numba_type)


def form_of(numba_type: Any) -> Any:
    """Types of one form merge into one alternative."""
    if isinstance(numba_type, types.Array):
        # A transposed array is kept apart: NumPy lays out what it computes from one differently.
        return types.Array, numba_type.dtype, numba_type.ndim, numba_type.layout == "F"
    if isinstance(numba_type, COMPOSITE):
        return tuple_class(numba_type), len(numba_type.types)
    if isinstance(numba_type, SequenceType):
        return replace(numba_type.kind, labels=())
    return types.unliteral(numba_type)


def _merged(first: Any, second: Any) -> Any:
    if first == second:
        return first
    if isinstance(first, COMPOSITE):
        parts = list(map(unify, first.types, second.types))
        return None if None in parts else composite(tuple_class(first), parts)
    if isinstance(first, SequenceType):
        return type_of(replace(first.kind, labels=tuple(sorted({*first.kind.labels, *second.kind.labels}))))
    layout = first.layout if first.layout == second.layout else "A"
    return first.copy(layout=layout, readonly=not (first.mutable and second.mutable))


def unify(*given: Any) -> Any:
    """The type that can be any of these, or None."""
    found: dict[Any, Any] = {}
    for each in (general(each) for numba_type in given for each in alternatives(numba_type)):
        if each != types.undefined:
            form = form_of(each)
            found[form] = _merged(found.get(form, each), each)
            if found[form] is None or len(found[form].name) > _LONGEST_NAME:
                return None
    if len(found) == 1:
        return next(iter(found.values()))
    return (
        EitherType(tuple(sorted(found.values(), key=str))) if len(found) <= kinds.MAX_ALTERNATIVES else None
    )


def type_of(kind: Kind) -> Any:
    if isinstance(kind, kinds.Scalar):
        return SCALARS[kind]
    if isinstance(kind, kinds.Array):
        return types.Array(SCALARS[kind.item], kind.ndim, "C", readonly=not kind.writable)
    if isinstance(kind, kinds.Tuple):
        return composite(kind.cls, map(type_of, kind.parts))
    if isinstance(kind, kinds.Either):
        return unify(*map(type_of, kind.parts))
    if isinstance(kind, kinds.Sequence):
        return SequenceType(kind, kinds.describe(kind))
    if isinstance(kind, kinds.Lists):
        return ListsType(kind, "shelf")
    if isinstance(kind, kinds.Object):
        return ObjectType(kind, kind.cls.__name__)
    return types.none


def kind_of(numba_type: Any, with_pointers: bool = False) -> Kind | None:
    """The kind that holds a value of this type, or a copy of it. None if it is not a value.

    `with_pointers` lets objects, lists and dicts pass too.
    """
    numba_type = types.unliteral(numba_type)
    if isinstance(numba_type, types.Array) and numba_type.dtype in _KINDS:
        return kinds.Array(_KINDS[numba_type.dtype], numba_type.ndim, True, True)
    if (inner := _inside(numba_type)) is not None:
        parts: Any = tuple(kind_of(each, with_pointers) for each in inner)
        if None in parts:
            return None
        return (
            kinds.join(*parts)
            if isinstance(numba_type, EitherType)
            else kinds.Tuple(tuple_class(numba_type), parts)
        )
    if with_pointers and (isinstance(numba_type, ObjectType) or is_container(numba_type, list, dict)):
        return numba_type.kind
    return kinds.NONE if numba_type == types.none else _KINDS.get(numba_type)


def is_container(numba_type: Any, *classes: type) -> bool:
    """Whether this is a user's list or dict, as `classes` allow."""
    return isinstance(numba_type, SequenceType) and numba_type.kind.container in classes


def _inside(numba_type: Any) -> Any:
    return (
        numba_type.types if isinstance(numba_type, COMPOSITE) else getattr(numba_type, "alternatives", None)
    )


def leaves(numba_type: Any) -> list[Any]:
    """The types inside tuples, dataclasses and alternatives."""
    if (inner := _inside(numba_type)) is None:
        return [types.unliteral(numba_type)]
    return [leaf for part in inner for leaf in leaves(part)]


def describe(numba_type: Any) -> str:
    if isinstance(numba_type, types.UnicodeType | types.StringLiteral):
        return "str"
    kind = kind_of(numba_type, True)
    return str(numba_type) if kind is None else kinds.describe(kind)
