"""Where mirrored objects lie, and how they and Python's objects are kept in step."""

from __future__ import annotations

import ctypes
import operator
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np

from netsim.compiler import kinds
from netsim.compiler.kinds import Kind
from netsim.compiler.words import Unpacker, address_of, contents_at, release_lists, release_values, rows_of
from netsim.core.payload import field_names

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
class Containers:
    kind: kinds.Sequence
    path: tuple[str, ...]
    objects: list[Any]
    headers: array[int] | None
    """None for those that compiled code cannot change."""
    saved: list[tuple[int, bytes]]


@dataclass(eq=False)
class Values:
    """Dataclasses that compiled code has copies of."""

    objects: list[Any]


Table = Records | Containers | Values


def _refill(target: Any, items: Any) -> None:
    target.clear()
    (target.update if type(target) is dict else target.extend)(items)


class _Sight:
    """The very objects that some attributes and lists hold, so that any change to them can be told."""

    def __init__(self, dataclasses: set[type]) -> None:
        self._dataclasses = dataclasses
        self._fields: list[tuple[Any, str, Any]] = []
        """Of the instances of those classes, each field with what it holds."""
        self._holders: list[Any] = []
        self._names: list[str] = []
        self._values: list[Any] = []
        self._lists: list[list[Any]] = []
        self._items: list[Any] = []
        self._sized: list[Any] = []
        self._sizes: list[int] = []

    def add(self, table: Table) -> None:
        if isinstance(table, Containers):
            return self.add_containers(table.objects)
        wanted = table.kind.fields if isinstance(table, Records) else field_names(type(table.objects[0]))
        holders, names = table.objects * len(wanted), [name for name in wanted for _ in table.objects]
        values = list(map(getattr, holders, names, repeat(None)))
        self._holders += holders
        self._names += names
        self._values += values
        self._add_fields(values)
        self._add_sized([value for value in values if type(value) is array])

    def add_containers(self, containers: list[Any]) -> None:
        lists = containers + [each.values() for each in containers if type(each) is dict]
        self._lists += lists
        self._items += chain.from_iterable(lists)
        self._add_fields(chain.from_iterable(lists))
        self._add_sized(containers)

    def _add_fields(self, values: Iterable[Any]) -> None:
        for value in values if self._dataclasses else ():
            if isinstance(value, tuple):
                self._add_fields(value)
            elif type(value) in self._dataclasses:
                fields = [(value, name, getattr(value, name, None)) for name in field_names(type(value))]
                self._fields += fields
                self._add_fields(part for *_, part in fields)

    def _add_sized(self, sized: list[Any]) -> None:
        self._sized += sized
        self._sizes += map(len, sized)

    def _present(self) -> Iterator[Any]:
        return map(getattr, self._holders, self._names, repeat(None))

    def renew(self) -> None:
        self._values, self._items = list(self._present()), list(chain.from_iterable(self._lists))
        self._sizes, self._fields = list(map(len, self._sized)), []
        self._add_fields(chain(self._values, self._items))

    def has_changed(self) -> bool:
        return (
            list(map(len, self._sized)) != self._sizes
            or any(map(operator.is_not, self._present(), self._values))
            or any(map(operator.is_not, chain.from_iterable(self._lists), self._items))
            or any(getattr(holder, name, None) is not part for holder, name, part in self._fields)
        )


class Placement(Unpacker):
    def __init__(self) -> None:
        super().__init__()
        self._placed: dict[int, int] = {}
        self._kind_of: dict[int, Kind] = {}
        self._tables: list[Table] = []
        self._kept: list[Any] = []
        self.undoings: dict[tuple[int, str], Callable[[], Any]] | None = None
        """If wanted, how to put back each attribute, list and dict that has been written to."""
        self._shown: dict[Table, None] = {}
        self._sight, self._adopted_sight = _Sight(self._classes_built), _Sight(self._classes_built)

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
        self._adopted_sight.add_containers(self._write_adopted())

    def extent(self) -> tuple[int, int]:
        """How many tables, and how many columns of arrays, there are so far."""
        return len(self._tables), len(self._lent)

    def bytes_lent(self, first: int) -> int:
        return sum(each.nbytes for _, arrays in self._lent[first:] for each in arrays)

    def update_shown(self) -> None:
        if any(list(map(self._write, self._shown))):
            self._sight.renew()
        if self._adopted:
            self._write_adopted()
            self._adopted_sight = _Sight(self._classes_built)
            self._adopted_sight.add_containers([self._containers[address] for address in self._adopted])

    def has_python_changed_any(self) -> bool:
        """Whether a thing that is shown has been changed since it was brought up to date."""
        return self._sight.has_changed() or self._adopted_sight.has_changed()

    def write_back(self) -> None:
        """Give Python's objects what compiled code has changed."""
        for table in self._tables:
            self._write(table)
        self._write_adopted()

    def release(self) -> None:
        """Let go of what compiled code allocated: what attributes hold, and the items of lists that grew."""
        self._adopted.clear()
        while self._tables:
            if isinstance(table := self._tables.pop(), Records):
                rows = rows_of(table.table, len(table.objects))
                for offset, kind, assigned, _ in table.kind.fields.values():
                    if assigned:
                        release_values(kind, rows[:, offset:])
            elif isinstance(table, Containers) and table.headers is not None:
                rows = rows_of(table.headers, len(table.objects))[:, table.kind.header_start :]
                release_lists(table.kind.item, rows)
                if table.kind.container is dict:
                    release_lists(kinds.INT, rows[:, kinds.INDEX :])

    def _write(self, table: Table) -> bool:
        """True if there was anything to write."""
        if isinstance(table, Containers):
            return self._write_containers(table)
        if isinstance(table, Values) or table.table.tobytes() == table.saved:
            return False
        self._write_records(table)
        return True

    def _write_numbers(self, records: Records) -> bool:
        """A short cut for one object of which only ints have changed. False if it is not that."""
        before, now = memoryview(records.saved).cast("q"), records.table
        changed = {offset for offset in range(len(now)) if now[offset] != before[offset]}
        ints = {field.offset: name for name, field in records.kind.members if field.kind == kinds.INT}
        if changed <= ints.keys():
            for offset in changed:
                object.__setattr__(records.objects[0], ints[offset], now[offset])
            records.saved = now.tobytes()
        return changed <= ints.keys()

    def _write_records(self, records: Records) -> None:
        if len(records.objects) == 1 and self.undoings is None and self._write_numbers(records):
            return
        objects, rows = records.objects, rows_of(records.table, len(records.objects))
        differs = rows != rows_of(records.saved, len(objects))
        changed_words = differs.any(axis=0).tolist()
        for name, (offset, kind, *_) in records.kind.members:
            if any(changed_words[(span := slice(offset, offset + kind.words))]):
                changed = np.flatnonzero(differs[:, span].any(axis=1))
                for row, value in zip(changed.tolist(), self.unpack(kind, rows[changed, span]), strict=True):
                    if self.undoings is not None and (key := (id(objects[row]), name)) not in self.undoings:
                        self.undoings[key] = partial(
                            object.__setattr__, objects[row], name, getattr(objects[row], name)
                        )
                    object.__setattr__(objects[row], name, value)
        records.saved = records.table.tobytes()

    def _write_containers(self, table: Containers) -> bool:
        if table.headers is None or not table.kind.writable:
            return False
        kind, start, changed = table.kind, address_of(table.headers), []
        for row, target in enumerate(table.objects):
            if self._placed[id(target)] == (address := start + 8 * kind.header_end * row):
                contents = contents_at(address + 8 * kind.header_start, kind.item)
                if contents != table.saved[row]:
                    table.saved[row] = contents
                    changed.append(row)
                    if self.undoings is not None and (id(target), "") not in self.undoings:
                        self.undoings[id(target), ""] = partial(_refill, target, target.copy())
        if changed:
            self.fill(
                kind.item, [table.objects[row] for row in changed], [table.saved[row] for row in changed]
            )
        return bool(changed)

    def _write_adopted(self) -> list[Any]:
        """Fill the lists and dicts that compiled code made and has changed. Returns them."""
        by_item: dict[Kind, tuple[list[Any], list[Any]]] = {}
        for address, (kind, reference, saved) in list(self._adopted.items()):
            if (contents := contents_at(address + 8 * kind.header_start, kind.item)) != saved:
                self._adopted[address] = kind, reference, contents
                targets, wanted = by_item.setdefault(kind.item, ([], []))
                targets.append(self._containers[address])
                wanted.append(contents)
        for item, (targets, wanted) in by_item.items():
            self.fill(item, targets, wanted)
        for address in [key for key, (_, reference, _) in self._adopted.items() if reference.refcount == 1]:
            del self._adopted[address], self._containers[address]
        return [target for targets, _ in by_item.values() for target in targets]

    def values_under(self, labels: frozenset[str], first: int = 0, only_shown: bool = False) -> Iterator[Any]:
        """What Python's objects hold in the attributes with these labels, from the `first` table on."""
        for table in self._shown if only_shown else self._tables[first:]:
            for name in table.kind.fields if isinstance(table, Records) else ():
                if kinds.label(table.kind.cls, name) in labels:  # type: ignore[union-attr]
                    yield from map(getattr, table.objects, repeat(name), repeat(None))

    def holds(self, thing: Any) -> bool:
        return id(thing) in self._placed
