"""Python objects laid out in plain memory for one run, and written back after it.

Work goes by columns: the same attribute of all agents at once. Arrays are not copied; compiled code works on
their own memory. Only attributes that reachable code names are looked at.
"""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from itertools import accumulate, chain
from operator import attrgetter
from types import MemberDescriptorType
from typing import Any

import numpy as np

from netsim.core.arrays import no_collection
from netsim.engines.compiled import kinds
from netsim.engines.compiled.kinds import BOOL, FLOAT, HEADER_WORDS, INT, Kind, Nothing
from netsim.engines.compiled.reach import Reach

Words = list["array[int]"]

_SCALARS = {bool: BOOL, np.bool_: BOOL, int: INT, np.int64: INT, float: FLOAT, np.float64: FLOAT}
_ITEMS = {np.dtype(kind.type): kind for kind in (BOOL, INT, FLOAT)}
_ALLOWED = "numbers, NumPy arrays, NamedTuples, lists of numbers, and objects made of those"

free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


def _address(table: array[Any]) -> int:
    return table.buffer_info()[0]


def _data(value: np.ndarray) -> int:
    return value.__array_interface__["data"][0]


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


@dataclass
class _Records:
    kind: kinds.Object
    objects: list[Any]
    table: array[int]
    saved: array[int]


@dataclass
class _Lists:
    item: Kind
    lists: list[list[Any]]
    headers: array[int]


class Mirror:
    @no_collection()
    def __init__(self, root: Any, reach: Reach) -> None:
        self._reach = reach
        self._discover(root)
        self._placed: dict[int, int] = {}
        self._kind_of: dict[int, Kind] = {}
        self._under_way: set[int] = set()
        self._records: list[_Records] = []
        self._lists: list[_Lists] = []
        self._parts: dict[int, tuple[list[_Records], list[_Lists]]] = {}
        self._arrays: dict[int, np.ndarray] = {}
        self._all_arrays: list[np.ndarray] = []
        self._kept: list[Any] = []
        kind, words = self._pack([root], False)
        assert isinstance(kind, kinds.Object)
        self.kind, self.address = kind, words[0][0]

    def _discover(self, root: Any) -> None:
        """Find the classes in use, which decide what code is reachable, which in turn names attributes."""
        samples: dict[int, tuple[Any, set[str]]] = {}

        def visit(value: Any) -> None:
            if isinstance(value, list | tuple):
                for item in value if hasattr(value, "_fields") else value[:1]:
                    visit(item)
            elif id(value) not in samples and _is_record(type(value)):
                samples[id(value)] = value, set()
                self._reach.add_class(type(value))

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
            return kinds.Lists(values[0].item), [array("q", [_address(shelf.headers) for shelf in values])]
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
        addresses = array("q", map(_data, values))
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
        starts = array("q", accumulate([size * stride for size in sizes[:-1]], initial=_address(pool)))
        if not (is_list and kinds.is_plain(item)):
            return kinds.Sequence(item, False, False), [starts, sizes]
        headers = _interleave([starts, sizes, sizes, array("q", [0]) * len(values)], len(values))
        # A list that is reached twice keeps its first header, so that every holder sees it change.
        places = range(_address(headers), _address(headers) + 8 * len(headers), 8 * HEADER_WORDS)
        addresses = array("q", map(self._placed.setdefault, map(id, values), places))
        if any(self._kind_of.setdefault(id(value), item) != item for value in values):
            return Nothing("shares a list with an attribute whose items are of another type"), []
        self._lists.append(_Lists(item, values, headers))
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
        places = range(_address(table), _address(table) + 8 * len(table), 8 * len(columns))
        self._placed.update(zip(map(id, objects), places, strict=True))
        self._kind_of.update(dict.fromkeys(map(id, objects), record))
        self._records.append(_Records(record, objects, table, table[:]))
        return record

    def lay_out(self, events: list[Any]) -> tuple[Kind, int]:
        """The kind and the address of a row of NamedTuples."""
        kind, columns = self._pack(events, True)
        self._kept.append(table := _interleave(columns, len(events)))
        return kind, _address(table)

    def read_int(self, holder: Any, name: str) -> int:
        """An attribute as compiled code has it now."""
        kind = self._kind_of[id(holder)]
        assert isinstance(kind, kinds.Object)
        return ctypes.c_int64.from_address(self._placed[id(holder)] + 8 * kind.fields[name].offset).value

    def write_back(self, only: Any = None) -> None:
        """Bring the Python objects up to date: all of them, or `only` one and its parts."""
        tables, lists = (self._records, self._lists) if only is None else self._parts_of(only)
        for records in tables:
            if records.table != records.saved:
                self._write_records(records)
        for each in lists:
            self._write_lists(each)

    def snapshot(self, only: Any = None) -> list[Any]:
        """The very objects that mirrored attributes and lists hold in Python."""
        tables, lists = (self._records, self._lists) if only is None else self._parts_of(only)
        held = [getattr(each, name, None) for t in tables for name in t.kind.fields for each in t.objects]
        return held + [item for column in lists for each in column.lists for item in (*each, None)]

    def _parts_of(self, holder: Any) -> tuple[list[_Records], list[_Lists]]:
        if id(holder) not in self._parts:
            found, waiting = set(), [holder]
            while waiting:
                if id(value := waiting.pop()) not in found:
                    found.add(id(value))
                    if isinstance(kind := self._kind_of.get(id(value)), kinds.Object):
                        waiting += [getattr(value, name, None) for name in kind.fields]
                    elif kind is None and isinstance(value, list | tuple):
                        waiting += value
            self._parts[id(holder)] = (
                [each for each in self._records if not found.isdisjoint(map(id, each.objects))],
                [each for each in self._lists if not found.isdisjoint(map(id, each.lists))],
            )
        return self._parts[id(holder)]

    def release(self) -> None:
        """Free what compiled code allocated for lists that grew."""
        for lists in self._lists:
            for row in np.flatnonzero(lists.headers[kinds.OWNED :: HEADER_WORDS]):
                free(lists.headers[row * HEADER_WORDS + kinds.DATA])
        self._lists.clear()

    def _write_records(self, records: _Records) -> None:
        table, width = records.table, len(records.table) // len(records.objects)
        for name, (offset, kind, _) in records.kind.members:
            spans = [slice(word, None, width) for word in range(offset, offset + kind.words)]
            columns = [table[span] for span in spans]
            if any(column != records.saved[span] for column, span in zip(columns, spans, strict=True)):
                for target, value in zip(records.objects, self._unpack(kind, columns), strict=True):
                    object.__setattr__(target, name, value)
                for column, span in zip(columns, spans, strict=True):
                    table[span] = records.saved[span] = column

    def _write_lists(self, lists: _Lists) -> None:
        width = lists.item.words
        for row, target in enumerate(lists.lists):
            if self._placed[id(target)] == _address(lists.headers) + 8 * HEADER_WORDS * row:
                data, size = lists.headers[row * HEADER_WORDS : row * HEADER_WORDS + 2]
                words = array("q", ctypes.string_at(data, 8 * width * size))
                target[:] = self._unpack(lists.item, [words[offset::width] for offset in range(width)])

    def _unpack(self, kind: Kind, columns: Words) -> Iterable[Any]:
        if isinstance(kind, kinds.Tuple):
            starts = accumulate((part.words for part in kind.parts), initial=0)
            parts = [
                self._unpack(p, columns[s : s + p.words]) for p, s in zip(kind.parts, starts, strict=False)
            ]
            return [tuple.__new__(kind.cls, row) for row in zip(*parts, strict=True)]
        if isinstance(kind, kinds.Array):
            no_owner = [0] * (not kind.replaced)
            arrays = [self._adopt(kind, *no_owner, *row) for row in zip(*columns, strict=True)]
            # Python owns the arrays from here on.
            if kind.replaced:
                columns[0][:] = array("q", [0]) * len(arrays)
            return arrays
        if kind == FLOAT:
            return array("d", columns[0].tobytes())
        return map(bool, columns[0]) if kind == BOOL else columns[0]

    def _adopt(self, kind: kinds.Array, owner: int, address: int, *shape: int) -> np.ndarray:
        if owner:
            from numba.core.runtime._nrt_python import _MemInfo

            memory = _MemInfo(owner)
            start = memory.data
        elif address in self._arrays and self._arrays[address].shape == shape:
            return self._arrays[address]
        else:
            size = np.dtype(kind.item.type).itemsize * int(np.prod(shape))
            memory = next(
                each for each in self._all_arrays if 0 <= address - _data(each) <= each.nbytes - size
            )
            start = _data(memory)
        value = np.ndarray(shape, kind.item.type, buffer=memory, offset=address - start)
        self._all_arrays.append(value)
        self._arrays.setdefault(address, value)
        return value
