"""Numba types for mirrored values. Each is a bare pointer, so none is reference counted."""

from __future__ import annotations

from itertools import count
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.datamodel import models
from numba.extending import register_model

from netsim.compiler import kinds
from netsim.compiler.codegen.refusal import refuse
from netsim.compiler.kinds import Kind

WORD = ir.IntType(64)
POINTER = WORD.as_pointer()
DOUBLE = ir.DoubleType()
NUMBER = types.Boolean, types.Integer, types.Float

_SCALARS = {kinds.INT: types.int64, kinds.FLOAT: types.float64, kinds.BOOL: types.boolean}
_numbers = count()


class Session:
    """The program being compiled. Numba's compiler lock allows one at a time."""

    current: Session
    root: kinds.Object
    payload: Kind | None

    def compile(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        raise NotImplementedError


class Mirrored(types.Type):
    def __init__(self, kind: Any, name: str) -> None:
        self.kind = kind
        self._hash = hash(kind)
        self._number = next(_numbers)
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.kind

    def __hash__(self) -> int:
        return self._hash

    @property
    def mangling_args(self) -> Any:
        return f"mirrored{self._number}", ()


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


class SequenceIterator(types.SimpleIteratorType):
    def __init__(self, sequence: SequenceType) -> None:
        self.sequence = sequence
        super().__init__(f"iterator of {sequence}", sequence.item_type)

    @property
    def key(self) -> Any:
        return self.sequence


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


def resolved(kind: Kind) -> Kind:
    """`kind` with the program's payload in place of the stand-in."""
    if isinstance(kind, kinds.Payload):
        assert Session.current.payload is not None
        return Session.current.payload
    return kinds.Tuple(kind.cls, tuple(map(resolved, kind.parts))) if isinstance(kind, kinds.Tuple) else kind


def type_of(kind: Kind) -> Any:
    if isinstance(kind, kinds.Scalar):
        return _SCALARS[kind]
    if isinstance(kind, kinds.Array):
        return types.Array(_SCALARS[kind.item], kind.ndim, "C", readonly=not kind.writable)
    if isinstance(kind, kinds.Tuple):
        return types.BaseTuple.from_types([type_of(part) for part in kind.parts], kind.cls)
    if isinstance(kind, kinds.Sequence):
        return SequenceType(kind, f"list of {describe(kind.item)}")
    if isinstance(kind, kinds.Lists):
        return ListsType(kinds.Sequence(resolved(kind.item), True, True), "shelf")
    if isinstance(kind, kinds.Object):
        return ObjectType(kind, kind.cls.__name__)
    return types.none


def kind_of_payload(numba_type: Any) -> Kind:
    numba_type = types.unliteral(numba_type)
    scalars = {scalar: kind for kind, scalar in _SCALARS.items()}
    if numba_type in scalars:
        return scalars[numba_type]
    if isinstance(numba_type, types.Array) and numba_type.dtype in scalars:
        return kinds.Array(scalars[numba_type.dtype], numba_type.ndim, True, True)
    if isinstance(numba_type, types.BaseTuple):
        return kinds.Tuple(
            getattr(numba_type, "instance_class", tuple), tuple(map(kind_of_payload, numba_type))
        )
    if numba_type == types.none:
        return kinds.Nothing()
    raise refuse(f"a {numba_type} cannot be sent. Send a number, a NumPy array, or a NamedTuple of those")


def describe(kind: Kind) -> str:
    if isinstance(kind, kinds.Scalar):
        return kind.type.__name__
    if isinstance(kind, kinds.Array):
        return f"{kind.ndim}-d {describe(kind.item)} array"
    if isinstance(kind, kinds.Tuple):
        return f"{kind.cls.__name__}({', '.join(map(describe, kind.parts))})"
    if isinstance(kind, kinds.Object):
        return kind.cls.__name__
    return "None" if isinstance(kind, kinds.Nothing) else "list"
