"""Where mirrored objects lie, and how they and Python's objects are kept in step."""

from __future__ import annotations

import ctypes
import operator
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import numpy as np

from netsim.compiler import kinds
from netsim.compiler.kinds import HEADER_WORDS, Kind
from netsim.compiler.words import Unpacker, address_of, items_of, release_lists, release_values, rows_of

Words = list["array[int]"]


@dataclass(eq=False)
class Records:
    kind: kinds.Object
    path: tuple[str, ...]
    objects: list[Any]
    table: Any
    saved: bytes
    """The table as Python's objects have it."""


@dataclass(eq=False)
class Lists:
    item: Kind
    path: tuple[str, ...]
    objects: list[list[Any]]
    headers: array[int] | None
    """None for lists that compiled code cannot change."""
    saved: list[bytes]


class _Sight:
    """The very objects that some attributes and lists hold, so that any change to them can be told."""

    def __init__(self) -> None:
        self._holders: list[Any] = []
        self._names: list[str] = []
        self._values: list[Any] = []
        self._lists: list[list[Any]] = []
        self._items: list[Any] = []
        self._sized: list[Any] = []
        self._sizes: list[int] = []

    def add(self, table: Records | Lists) -> None:
        sized = table.objects
        if isinstance(table, Lists):
            self._lists += table.objects
            self._items += chain.from_iterable(table.objects)
        else:
            holders = table.objects * len(table.kind.fields)
            names = [name for name in table.kind.fields for _ in table.objects]
            values = list(map(getattr, holders, names, repeat(None)))
            self._holders += holders
            self._names += names
            self._values += values
            sized = [value for value in values if type(value) is array]
        self._sized += sized
        self._sizes += map(len, sized)

    def _present(self) -> Iterator[Any]:
        return map(getattr, self._holders, self._names, repeat(None))

    def renew(self) -> None:
        self._values, self._items = list(self._present()), list(chain.from_iterable(self._lists))
        self._sizes = list(map(len, self._sized))

    def has_changed(self) -> bool:
        return (
            list(map(len, self._sized)) != self._sizes
            or any(map(operator.is_not, self._present(), self._values))
            or any(map(operator.is_not, chain.from_iterable(self._lists), self._items))
        )


class Placement(Unpacker):
    def __init__(self) -> None:
        super().__init__()
        self._placed: dict[int, int] = {}
        self._kind_of: dict[int, Kind] = {}
        self._tables: list[Records | Lists] = []
        self._kept: list[Any] = []
        self._shown: dict[Records | Lists, None] = {}
        self._sight = _Sight()

    def field_at(self, holder: Any, name: str) -> tuple[Kind, int]:
        """The kind and the address of an attribute."""
        kind = self._kind_of[id(holder)]
        assert isinstance(kind, kinds.Object)
        return kind.fields[name].kind, self._placed[id(holder)] + 8 * kind.fields[name].offset

    def number(self, holder: Any, name: str) -> ctypes.c_int64:
        """An int or a bool as compiled code has it."""
        return ctypes.c_int64.from_address(self.field_at(holder, name)[1])

    def show(self, ids: set[int] | None, first: int = 0, but_for: Any = None) -> None:
        """Keep up to date from now on the tables, from the `first`, that hold these things; None for all."""
        for table in self._tables[first:]:
            is_wanted = ids is None or not ids.isdisjoint(map(id, table.objects))
            if is_wanted and table not in self._shown and table.objects and table.objects[0] is not but_for:
                self._shown[table] = None
                self._write(table)
                self._sight.add(table)

    def tables(self) -> int:
        return len(self._tables)

    def update_shown(self) -> None:
        if any(list(map(self._write, self._shown))):
            self._sight.renew()

    def has_python_changed_any(self) -> bool:
        """Whether a thing that is shown has been changed since it was brought up to date."""
        return self._sight.has_changed()

    def write_back(self) -> None:
        """Give Python's objects what compiled code has changed."""
        for table in self._tables:
            self._write(table)

    def release(self) -> None:
        """Let go of what compiled code allocated: arrays in attributes, and lists that grew."""
        while self._tables:
            if isinstance(table := self._tables.pop(), Records):
                rows = rows_of(table.table, len(table.objects))
                for offset, kind, assigned, _ in table.kind.fields.values():
                    if assigned:
                        release_values(kind, rows[:, offset:])
            elif table.headers is not None:
                release_lists(table.item, table.headers)

    def _write(self, table: Records | Lists) -> bool:
        """True if there was anything to write."""
        if isinstance(table, Lists):
            return self._write_lists(table)
        if is_changed := table.table.tobytes() != table.saved:
            self._write_records(table)
        return is_changed

    def _write_records(self, records: Records) -> None:
        objects, rows = records.objects, rows_of(records.table, len(records.objects))
        differs = rows != rows_of(records.saved, len(objects))
        changed_words = differs.any(axis=0).tolist()
        for name, (offset, kind, *_) in records.kind.members:
            if any(changed_words[(span := slice(offset, offset + kind.words))]):
                changed = np.flatnonzero(differs[:, span].any(axis=1))
                for row, value in zip(changed.tolist(), self.unpack(kind, rows[changed, span]), strict=True):
                    object.__setattr__(objects[row], name, value)
        records.saved = records.table.tobytes()

    def _write_lists(self, lists: Lists) -> bool:
        if lists.headers is None:
            return False
        is_changed = False
        for row, target in enumerate(lists.objects):
            if self._placed[id(target)] == address_of(lists.headers) + 8 * HEADER_WORDS * row:
                items = items_of(lists.headers, row, lists.item)
                if (contents := items.tobytes()) != lists.saved[row]:
                    target[:], lists.saved[row], is_changed = self.unpack(lists.item, items), contents, True
        return is_changed

    def values_under(self, labels: frozenset[str]) -> Iterator[Any]:
        """What Python's objects hold in the attributes with these labels."""
        for table in self._tables:
            for name in table.kind.fields if isinstance(table, Records) else ():
                if kinds.label(table.kind.cls, name) in labels:  # type: ignore[union-attr]
                    yield from map(getattr, table.objects, repeat(name), repeat(None))

    def holds(self, thing: Any) -> bool:
        return id(thing) in self._placed
