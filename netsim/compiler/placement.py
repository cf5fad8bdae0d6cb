"""Where mirrored objects lie, and the way back from that memory to Python."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from netsim.compiler import kinds
from netsim.compiler.kinds import BOOL, FLOAT, HEADER_WORDS, Kind

Words = list["array[int]"]

free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


def address_of(table: array[Any]) -> int:
    return table.buffer_info()[0]


def data_of(value: np.ndarray) -> int:
    return value.__array_interface__["data"][0]


@dataclass
class Records:
    kind: kinds.Object
    objects: list[Any]
    table: array[int]
    saved: array[int]


@dataclass
class Lists:
    item: Kind
    lists: list[list[Any]]
    headers: array[int]


def _take_reference(owner: int) -> Any:
    """A Python object that takes over one reference to an array's memory."""
    from netsim.compiler.codegen.loading import MemInfo

    return MemInfo(owner)


def _owner_words(kind: Kind, offset: int) -> list[int]:
    """Where in a record the value holds references to arrays that compiled code made."""
    if isinstance(kind, kinds.Tuple):
        starts = accumulate((part.words for part in kind.parts), initial=offset)
        return [
            word
            for part, start in zip(kind.parts, starts, strict=False)
            for word in _owner_words(part, start)
        ]
    return [offset] if isinstance(kind, kinds.Array) and kind.replaced else []


class Placement:
    def __init__(self) -> None:
        self._placed: dict[int, int] = {}
        self._kind_of: dict[int, Kind] = {}
        self._records: list[Records] = []
        self._lists: list[Lists] = []
        self._parts: dict[int, tuple[list[Records], list[Lists]]] = {}
        self._arrays: dict[int, np.ndarray] = {}
        self._all_arrays: list[np.ndarray] = []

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

    def _parts_of(self, holder: Any) -> tuple[list[Records], list[Lists]]:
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
        """Let go of what compiled code allocated: arrays in attributes, and lists that grew."""
        for records in self._records:
            width = len(records.table) // len(records.objects)
            for offset, kind, _ in records.kind.fields.values():
                for word in _owner_words(kind, offset):
                    for owner in filter(None, records.table[word::width]):
                        _take_reference(owner)
        for lists in self._lists:
            for row in np.flatnonzero(lists.headers[kinds.OWNED :: HEADER_WORDS]):
                free(lists.headers[row * HEADER_WORDS + kinds.DATA])
        self._lists.clear()

    def _write_records(self, records: Records) -> None:
        table, width = records.table, len(records.table) // len(records.objects)
        for name, (offset, kind, _) in records.kind.members:
            spans = [slice(word, None, width) for word in range(offset, offset + kind.words)]
            columns = [table[span] for span in spans]
            if any(column != records.saved[span] for column, span in zip(columns, spans, strict=True)):
                for target, value in zip(records.objects, self._unpack(kind, columns), strict=True):
                    object.__setattr__(target, name, value)
        records.saved = table[:]

    def _write_lists(self, lists: Lists) -> None:
        width = lists.item.words
        for row, target in enumerate(lists.lists):
            if self._placed[id(target)] == address_of(lists.headers) + 8 * HEADER_WORDS * row:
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
            return [self._adopt(kind, *no_owner, *row) for row in zip(*columns, strict=True)]
        if kind == FLOAT:
            return array("d", columns[0].tobytes())
        return map(bool, columns[0]) if kind == BOOL else columns[0]

    def _adopt(self, kind: kinds.Array, owner: int, address: int, *shape: int) -> np.ndarray:
        if owner:
            memory = _take_reference(owner)
            memory.acquire()
            start = memory.data
        elif address in self._arrays and self._arrays[address].shape == shape:
            return self._arrays[address]
        else:
            size = np.dtype(kind.item.type).itemsize * int(np.prod(shape))
            memory = next(
                each for each in self._all_arrays if 0 <= address - data_of(each) <= each.nbytes - size
            )
            start = data_of(memory)
        return np.ndarray(shape, kind.item.type, buffer=memory, offset=address - start)
