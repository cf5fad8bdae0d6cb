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
    """A bare pointer, so that it is not reference counted."""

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
        return SequenceIterator(self)


class SequenceIterator(Named, types.IteratorType):
    def __init__(self, sequence: SequenceType) -> None:
        self.sequence = sequence
        super().__init__(sequence, f"iterator of {sequence}")

    @property
    def yield_type(self) -> Any:
        return self.sequence.item_type


class EitherType(Named):
    """Numba would turn an int that meets a float into a float, which is not what Python goes on with."""

    def __init__(self, alternatives: tuple[Any, ...]) -> None:
        self.alternatives = alternatives
        super().__init__(alternatives, " or ".join(map(str, alternatives)) or "nothing")


NEVER = EitherType(())


class PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, POINTER)


for _pointer_type in (ObjectType, ListsType, SequenceType):
    register_model(_pointer_type)(PointerModel)


@register_model(SequenceIterator)
class _IteratorModel(models.StructModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        members = [("sequence", numba_type.sequence), ("index", types.EphemeralPointer(types.int64))]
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
    if isinstance(numba_type, types.BaseTuple):
        return types.BaseTuple.from_types([general(part) for part in numba_type], tuple_class(numba_type))
    return types.unliteral(numba_type)


def form_of(numba_type: Any) -> Any:
    """Types of one form merge into one alternative."""
    if isinstance(numba_type, types.Array):
        # A transposed array is kept apart: NumPy lays out what it computes from one differently.
        return types.Array, numba_type.dtype, numba_type.ndim, numba_type.layout == "F"
    if isinstance(numba_type, types.BaseTuple):
        return tuple_class(numba_type), len(numba_type)
    if isinstance(numba_type, SequenceType):
        return replace(numba_type.kind, labels=())
    return types.List if isinstance(numba_type, types.List) else types.unliteral(numba_type)


def _merged(first: Any, second: Any) -> Any:
    if first == second:
        return first
    if isinstance(first, types.BaseTuple):
        parts = list(map(unify, first, second))
        return None if None in parts else types.BaseTuple.from_types(parts, tuple_class(first))
    if isinstance(first, SequenceType):
        return type_of(replace(first.kind, labels=tuple(sorted({*first.kind.labels, *second.kind.labels}))))
    if isinstance(first, types.List):
        return {first.dtype: second, second.dtype: first}.get(types.undefined)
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
        return types.BaseTuple.from_types([type_of(part) for part in kind.parts], kind.cls)
    if isinstance(kind, kinds.Either):
        return unify(*map(type_of, kind.parts))
    if isinstance(kind, kinds.Sequence):
        return SequenceType(kind, f"list of {kinds.describe(kind.item)}")
    if isinstance(kind, kinds.Lists):
        return ListsType(kind, "shelf")
    if isinstance(kind, kinds.Object):
        return ObjectType(kind, kind.cls.__name__)
    return types.none


def kind_of(numba_type: Any) -> Kind | None:
    """The kind that holds a value of this type, or a copy of it. None if it is not a value."""
    numba_type = types.unliteral(numba_type)
    if isinstance(numba_type, types.Array) and numba_type.dtype in _KINDS:
        return kinds.Array(_KINDS[numba_type.dtype], numba_type.ndim, True, True)
    if isinstance(numba_type, types.BaseTuple | EitherType):
        is_tuple = isinstance(numba_type, types.BaseTuple)
        parts: Any = tuple(map(kind_of, numba_type if is_tuple else numba_type.alternatives))
        if None in parts:
            return None
        return kinds.Tuple(tuple_class(numba_type), parts) if is_tuple else kinds.join(*parts)
    return kinds.NONE if numba_type == types.none else _KINDS.get(numba_type)


def leaves(numba_type: Any) -> list[Any]:
    """The types inside tuples and alternatives."""
    if isinstance(numba_type, types.BaseTuple | EitherType):
        parts = numba_type if isinstance(numba_type, types.BaseTuple) else numba_type.alternatives
        return [leaf for part in parts for leaf in leaves(part)]
    return [types.unliteral(numba_type)]


def describe(numba_type: Any) -> str:
    if isinstance(numba_type, types.List):
        return f"list of {describe(numba_type.dtype)}"
    if isinstance(numba_type, types.UnicodeType | types.StringLiteral):
        return "str"
    kind = kind_of(numba_type)
    return str(numba_type) if kind is None else kinds.describe(kind)
