"""Python objects laid out in plain memory for one run.

Work goes by columns: the same attribute of all agents at once. Arrays are not copied; compiled code works on
their own memory. Only attributes that reachable code names are looked at.
"""

from __future__ import annotations

from array import array
from enum import Enum
from functools import lru_cache
from itertools import accumulate, chain
from operator import attrgetter
from types import MemberDescriptorType
from typing import Any

import numpy as np

from netsim.compiler import kinds
from netsim.compiler.kinds import BOOL, FLOAT, HEADER_WORDS, INT, Kind, Nothing
from netsim.compiler.placement import Lists, Placement, Records, Words, address_of, data_of
from netsim.compiler.reach import Reach
from netsim.core.arrays import no_collection

_SCALARS = {bool: BOOL, np.bool_: BOOL, int: INT, np.int64: INT, float: FLOAT, np.float64: FLOAT}
_ITEMS = {np.dtype(kind.type): kind for kind in (BOOL, INT, FLOAT)}
_ALLOWED = "numbers, NumPy arrays, NamedTuples, lists of numbers, and objects made of those"


def _interleave(columns: Words, rows: int) -> array[int]:
    if len(columns) == 1:
        return columns[0]
    table = array("q", [0]) * (rows * len(columns))
    for offset, column in enumerate(columns):
        table[offset :: len(columns)] = column
    return table


def _is_record(cls: type) -> bool:
    """Whether instances are nothing but their attributes."""
    return (
        cls.__new__ is object.__new__
        and cls is not object
        and cls.__getattribute__ is object.__getattribute__
    )


@lru_cache(maxsize=4096)
def _class_level_names(cls: type) -> frozenset[str]:
    """Slots, and values that instances find on their class."""
    members = {name: member for base in cls.__mro__[-2::-1] for name, member in vars(base).items()}
    return frozenset(
        name
        for name, member in members.items()
        if isinstance(member, MemberDescriptorType) or not (callable(member) or hasattr(member, "__get__"))
    )


def _attribute_names(objects: list[Any], wanted: set[str]) -> set[str]:
    own = chain.from_iterable(map(vars, objects)) if hasattr(objects[0], "__dict__") else ()
    cls: Any = type(objects[0])
    return wanted.intersection(chain(own, _class_level_names(cls)))


class Mirror(Placement):
    @no_collection()
    def __init__(self, root: Any, reach: Reach) -> None:
        self._reach = reach
        self._under_way: set[int] = set()
        self._kept: list[Any] = []
        self._unseen = [root]
        # Discovery looks at the first item of each list, so laying out all of them may turn up more classes.
        while self._unseen:
            super().__init__()
            self._discover([root, *self._unseen])
            self._unseen = []
            kind, words = self._pack([root], False)
        assert isinstance(kind, kinds.Object)
        self.kind, self.address = kind, words[0][0]

    def _discover(self, roots: list[Any]) -> None:
        """Find the classes in use, which decide what code is reachable, which in turn names attributes."""
        samples: dict[int, tuple[Any, set[str]]] = {}

        def visit(value: Any) -> None:
            if isinstance(value, list | tuple):
                for item in value if hasattr(value, "_fields") else value[:1]:
                    visit(item)
            elif id(value) not in samples and _is_record(type(value)):
                samples[id(value)] = value, set()
                self._reach.add_class(type(value))

        for root in roots:
            visit(root)
        count = 0
        while self._reach.follow() or count < len(samples):
            count = len(samples)
            for value, seen in list(samples.values()):
                for name in sorted(_attribute_names([value], self._reach.attributes) - seen):
                    seen.add(name)
                    visit(getattr(value, name, None))

    def _pack(self, values: list[Any], assigned: bool) -> tuple[Kind, Words]:
        classes = set(map(type, values))
        if classes <= _SCALARS.keys():
            return self._pack_scalars(values, {_SCALARS[cls] for cls in classes})
        if len(classes) > 1:
            names = " and ".join(sorted(cls.__name__ for cls in classes))
            return Nothing(f"holds different types ({names}); compiled code needs one type throughout"), []
        cls = classes.pop()
        if cls is type(None):
            return Nothing(), []
        if cls is np.ndarray:
            return self._pack_arrays(values, assigned)
        if cls is array and len(codes := {value.typecode for value in values}) == 1 and codes <= {"q", "d"}:
            places = zip(*map(array.buffer_info, values), strict=True)
            return kinds.Sequence(INT if "q" in codes else FLOAT, True, False), [
                array("q", p) for p in places
            ]
        if cls is kinds.Shelf:
            return kinds.Lists(values[0].item), [array("q", [address_of(shelf.headers) for shelf in values])]
        if hasattr(cls, "_fields") or (cls is tuple and (assigned or len(set(map(type, values[0]))) > 1)):
            return self._pack_tuples(values, cls, assigned)
        if cls in (list, tuple):
            return self._pack_sequences(values, cls is list)
        if issubclass(cls, Enum):
            return Nothing("is an Enum, of which compiled code can hold only the int value"), []
        if _is_record(cls):
            return self._pack_objects(values, cls)
        return Nothing(f"is a {cls.__name__}; compiled code can use {_ALLOWED}"), []

    def _pack_scalars(self, values: list[Any], found: set[kinds.Scalar]) -> tuple[Kind, Words]:
        if FLOAT in found or not found:
            return FLOAT, [array("q", array("d", values).tobytes())]
        try:
            return INT if INT in found else BOOL, [array("q", map(int, values) if BOOL in found else values)]
        except OverflowError:
            return Nothing("holds an integer of more than 64 bits"), []

    def _pack_arrays(self, values: list[np.ndarray], assigned: bool) -> tuple[Kind, Words]:
        forms = {(value.dtype, value.ndim, value.flags.c_contiguous) for value in values}
        dtype, ndim, contiguous = forms.pop()
        if forms:
            return Nothing("holds arrays that differ in dtype, dimensions or memory order"), []
        if dtype not in _ITEMS:
            return Nothing(f"is an array of {dtype}; use float64, int64 or bool"), []
        if not contiguous:
            return Nothing("is an array that is not in C order; store a .copy() of it"), []
        addresses = array("q", map(data_of, values))
        self._arrays.update(zip(addresses, values, strict=True))
        self._all_arrays += values
        shape = [array("q", axis) for axis in zip(*(value.shape for value in values), strict=True)]
        writable = all(value.flags.writeable for value in values)
        owners = [array("q", [0]) * len(values)] * assigned
        return kinds.Array(_ITEMS[dtype], ndim, writable, assigned), [*owners, addresses, *shape]

    def _pack_tuples(self, values: list[Any], cls: type, assigned: bool) -> tuple[Kind, Words]:
        if len(set(map(len, values))) > 1:
            return Nothing("holds tuples of different lengths; use a list or an array"), []
        parts = [self._pack(list(column), assigned) for column in zip(*values, strict=True)]
        for kind, _ in parts:
            if isinstance(kind, Nothing) and kind.reason:
                return Nothing(f"has a part that {kind.reason}"), []
        return kinds.Tuple(cls, tuple(kind for kind, _ in parts)), [w for _, words in parts for w in words]

    def _pack_sequences(self, values: list[Any], is_list: bool) -> tuple[Kind, Words]:
        items = list(chain.from_iterable(values))
        if items and type(items[0]) is tuple and is_list:
            item, columns = self._pack_tuples(items, tuple, False)
        else:
            item, columns = self._pack(items, False) if items or is_list else (INT, [array("q")])
        if isinstance(item, Nothing):
            return Nothing(f"has an item that {item.reason or 'is None'}"), []
        pool = _interleave(columns, len(items))
        self._kept.append(pool)
        sizes = array("q", map(len, values))
        stride = 8 * item.words
        starts = array("q", accumulate([size * stride for size in sizes[:-1]], initial=address_of(pool)))
        if not (is_list and kinds.is_plain(item)):
            return kinds.Sequence(item, False, False), [starts, sizes]
        headers = _interleave([starts, sizes, sizes, array("q", [0]) * len(values)], len(values))
        # A list that is reached twice keeps its first header, so that every holder sees it change.
        places = range(address_of(headers), address_of(headers) + 8 * len(headers), 8 * HEADER_WORDS)
        addresses = array("q", map(self._placed.setdefault, map(id, values), places))
        if any(self._kind_of.setdefault(id(value), item) != item for value in values):
            return Nothing("shares a list with an attribute whose items are of another type"), []
        self._lists.append(Lists(item, values, headers))
        return kinds.Sequence(item, True, True), [addresses]

    def _pack_objects(self, values: list[Any], cls: type) -> tuple[Kind, Words]:
        unique = dict(zip(map(id, values), values, strict=True))
        if not self._under_way.isdisjoint(unique):
            return Nothing("refers back to an object that holds it; pass that object as an argument"), []
        found = {self._kind_of[key] for key in unique.keys() & self._placed.keys()}
        if new := [value for key, value in unique.items() if key not in self._placed]:
            self._under_way.update(unique)
            found.add(self._place_records(new, cls))
            self._under_way.difference_update(unique)
        if len(found) > 1:
            return Nothing(f"holds {cls.__name__} objects whose attributes differ in type"), []
        return found.pop(), [array("q", map(self._placed.__getitem__, map(id, values)))]

    def _place_records(self, objects: list[Any], cls: type) -> kinds.Object:
        if not self._reach.knows(cls):
            self._unseen.append(objects[0])
        members = []
        columns: Words = []
        for name in sorted(_attribute_names(objects, self._reach.attributes)):
            assigned = name in self._reach.assigned
            try:
                values = list(map(attrgetter(name), objects))
            except AttributeError:
                members.append(
                    (name, kinds.Field(0, Nothing("is not always set; set it in __init__"), False))
                )
                continue
            kind, words = self._pack(values, assigned)
            members.append((name, kinds.Field(len(columns), kind, assigned)))
            columns += words
        columns = columns or [array("q", [0]) * len(objects)]
        record = kinds.object_kind(cls, tuple(members))
        table = _interleave(columns, len(objects))
        places = range(address_of(table), address_of(table) + 8 * len(table), 8 * len(columns))
        self._placed.update(zip(map(id, objects), places, strict=True))
        self._kind_of.update(dict.fromkeys(map(id, objects), record))
        self._records.append(Records(record, objects, table, table[:]))
        return record

    def lay_out(self, events: list[Any]) -> tuple[Kind, int]:
        """The kind and the address of a row of NamedTuples."""
        kind, columns = self._pack(events, True)
        self._kept.append(table := _interleave(columns, len(events)))
        return kind, address_of(table)
