"""Python objects laid out in plain memory.

Work goes by columns: the same attribute of all agents at once. Arrays are not copied; compiled code works on
their own memory. Only attributes that reachable code names are looked at.
"""

from __future__ import annotations

from array import array
from enum import Enum
from itertools import accumulate, chain, repeat
from operator import attrgetter
from typing import Any

import numpy as np

from netsim.compiler import kinds
from netsim.compiler.columns import (
    ITEMS,
    SCALARS,
    Column,
    Path,
    groups_of,
    interleave,
    label_of,
    lasting,
    zeros,
)
from netsim.compiler.inspection import is_own_class, is_plain_tuple, is_record
from netsim.compiler.kinds import BOOL, FLOAT, INT, NEVER, NONE, Kind, Nothing
from netsim.compiler.placement import Containers, Placement, Records, Values, Words
from netsim.compiler.reach import Reach
from netsim.compiler.words import address_of, data_of
from netsim.core.payload import field_names

_ALLOWED = "numbers, NumPy arrays, tuples, lists, dicts, and objects made of those"


def _with_distance(field: kinds.Field, table: Any, start: int) -> kinds.Field:
    is_near = isinstance(field.kind, kinds.Object) and field.kind.is_in_block
    return field._replace(distance=(table[field.offset] - start) // 8) if is_near else field


class Mirror(Placement):
    """`expected` has, for each path, the kind that its values, or its lists' items, must have room for."""

    def __init__(self, reach: Reach, expected: dict[Path, Kind]) -> None:
        super().__init__()
        self.unseen: list[Any] = []
        """Objects of classes that `reach` did not know. If there are any, the layout is not complete."""
        self.found: dict[Path, Kind] = {}
        self._reach, self._expected = reach, expected
        self._under_way: list[dict[int, Any]] = []
        """The columns of objects that hold what is being laid out, by id."""
        self.block, self._block_left = zeros(2 * kinds.BLOCK_WORDS), kinds.BLOCK_WORDS
        self._table_names: dict[int, str] = {}

    def lay_out(self, values: list[Any], kind: Kind = NEVER, path: Path = ()) -> tuple[Kind, array[int]]:
        """A row of values, as `kind` if they fit it."""
        kind, columns = self._pack(values, Column(path, bool(path), kind))
        self._kept.append(table := interleave(columns, len(values)))
        return kind, table

    def _pack(self, values: list[Any], column: Column) -> tuple[Kind, Words]:
        if (
            len(values) == 1
            and (scalar := SCALARS.get(type(values[0])))
            and column.expected in (NEVER, scalar)
        ):
            return self._pack_scalars(values, scalar)
        groups = groups_of(values, column)
        if len(groups) > kinds.MAX_ALTERNATIVES:
            return Nothing(f"holds values of more than {kinds.MAX_ALTERNATIVES} types"), []
        packed = [(*self._pack_alike(alike, form, column), rows) for form, alike, rows in groups]
        for part, *_ in packed:
            if kinds.is_unusable(part):
                return part, []
        if len(packed) == 1 and column.expected is NEVER:
            return packed[0][:2]
        kind = kinds.join(column.expected, *(part for part, *_ in packed))
        if not isinstance(kind, kinds.Either):
            return kind, packed[0][1] if packed and kind.words else [zeros(len(values))] * kind.words
        table = np.zeros((kind.words, len(values)), np.int64)
        places = {kinds.form_of(part): (n, at) for n, (part, at) in enumerate(kinds.placed_parts(kind))}
        for part, words, rows in packed:
            (number, offset), rows = places[kinds.form_of(part)], slice(None) if rows is None else rows
            table[0, rows] = 1 << number
            for word, each in enumerate(words, offset):
                table[word, rows] = each
        return kind, [array("q", row.tobytes()) for row in table]

    def _pack_alike(self, values: list[Any], form: Any, column: Column) -> tuple[Kind, Words]:
        cls = type(values[0])
        if isinstance(form, kinds.Scalar):
            return self._pack_scalars(values, form)
        if cls is type(None):
            return NONE, []
        if cls is np.ndarray:
            return self._pack_arrays(
                values, column.assigned or bool(getattr(column.expecting(form), "replaced", 0))
            )
        if cls is array and len(codes := {value.typecode for value in values}) == 1 and codes <= {"q", "d"}:
            self._kept.append(values)
            spans = array("q", chain.from_iterable(map(array.buffer_info, values)))
            table = (
                self._table_names.setdefault(id(values[0]), column.path[-1])
                if column.is_netsims and column.is_single
                else ""
            )
            return kinds.Sequence(INT if "q" in codes else FLOAT, True, False, (), table), [
                spans[::2],
                spans[1::2],
            ]
        if cls is kinds.Shelf:
            return kinds.Lists(values[0].item), [array("q", [address_of(shelf.headers) for shelf in values])]
        if form in (list, tuple, dict):
            return self._pack_sequences(values, column, form)
        if is_plain_tuple(cls):
            return self._pack_tuples(values, cls, column, column.expecting(form))
        if self._reach.is_value_class(cls):
            names = field_names(cls)
            if any(len(getattr(value, "__dict__", names)) != len(names) for value in values):
                return Nothing(f"is a {cls.__name__} with attributes other than its fields"), []
            self._tables.append(Values(values))
            rows = [[getattr(value, name) for name in names] for value in values]
            return self._pack_tuples(rows, cls, column, column.expecting((cls, len(names))))
        if issubclass(cls, Enum):
            return Nothing("is an Enum, of which compiled code can hold only the int value"), []
        if is_record(cls):
            return self._pack_objects(values, cls, column.path)
        return Nothing(f"is a {cls.__name__}; compiled code can use {_ALLOWED}"), []

    def _pack_scalars(self, values: list[Any], kind: kinds.Scalar) -> tuple[Kind, Words]:
        if kind == FLOAT:
            return kind, [array("q", array("d", values).tobytes())]
        try:
            return kind, [array("q", map(int, values) if kind == BOOL else values)]
        except OverflowError:
            return Nothing("holds an integer of more than 64 bits"), []

    def _pack_arrays(self, values: list[np.ndarray], replaced: bool) -> tuple[Kind, Words]:
        if values[0].dtype not in ITEMS:
            return Nothing(f"is an array of {values[0].dtype}; use float64, int64 or bool"), []
        if not values[0].ndim:
            return Nothing("is an array with no dimensions; store the number itself"), []
        flags = {
            (each.c_contiguous and each.aligned, each.writeable) for each in map(attrgetter("flags"), values)
        }
        if not all(is_in_order for is_in_order, _ in flags):
            return Nothing("is an array that is not in C order; store a .copy() of it"), []
        addresses = array("q", map(data_of, values))
        self._lent.append((addresses, values))
        shape = [array("q", axis) for axis in zip(*(value.shape for value in values), strict=True)]
        kind = kinds.Array(ITEMS[values[0].dtype], values[0].ndim, (True, False) not in flags, replaced)
        return kind, [*[zeros(len(values))] * replaced, addresses, *shape]

    def _pack_tuples(self, values: list[Any], cls: type, column: Column, expected: Any) -> tuple[Kind, Words]:
        self._reach.number(cls)
        expected = expected.parts if expected else [NEVER] * len(values[0])
        parts = [
            self._pack(
                list(each), Column((*column.path[:-1], str(index), *column.path[-1:]), column.assigned, kind)
            )
            for index, (each, kind) in enumerate(zip(zip(*values, strict=True), expected, strict=True))
        ]
        for kind, _ in parts:
            if kinds.is_unusable(kind):
                return Nothing(f"has a part that {kind.reason}"), []
        return kinds.Tuple(cls, tuple(kind for kind, _ in parts)), [w for _, words in parts for w in words]

    def _pack_sequences(self, values: list[Any], column: Column, cls: type) -> tuple[Kind, Words]:
        path = (*column.path[:-1], "[]", *column.path[-1:])
        if cls is dict:
            items = [(True, *entry) for value in values for entry in value.items()]
        else:
            items = list(chain.from_iterable(values))
        expected = self._expected.get(path, NEVER)
        if cls is dict and not (isinstance(expected, kinds.Tuple) and len(expected.parts) == 3):
            expected = kinds.entry_of(NEVER, NEVER)
        item, columns = self._pack(items, Column(path, cls is not tuple, expected))
        if kinds.is_unusable(item):
            reason = item.reason.removeprefix("has a part that ") if cls is dict else item.reason
            return Nothing(f"has an item that {reason}"), []
        if cls is dict and not kinds.is_key(item.parts[1]):  # type: ignore[union-attr]
            return Nothing("has a key that is not a number or a tuple of numbers"), []
        self.found[path] = lasting(item)
        self._kept.append(pool := interleave(columns, len(items)))
        sizes = array("q", map(len, values))
        stride = 8 * item.words
        starts = array("q", accumulate([size * stride for size in sizes[:-1]], initial=address_of(pool)))
        can_change = cls is not tuple and kinds.is_value(item)
        if not (can_change or cls is dict):
            kind = kinds.Sequence(item, False, False)
            self._tables.append(Containers(kind, path, values if cls is list else [], None, []))
            return kind, [starts, sizes]
        kind = kinds.Sequence(
            item, can_change, True, (label_of(path),), "", None if column.is_netsims else cls
        )
        header = [starts, sizes, sizes] + [zeros(len(values))] * (kind.header_end - kind.header_start - 3)
        # So high a count is never used up, and so compiled code never frees these.
        counted = [array("q", [2**60]) * len(values)] + [zeros(len(values))] * (kinds.COUNT_WORDS - 1)
        self._kept.append(headers := interleave(counted[: kind.header_start] + header, len(values)))
        # A list that is reached twice keeps its first header, so that every holder sees it change.
        places = range(address_of(headers), address_of(headers) + 8 * len(headers), 8 * kind.header_end)
        addresses = array("q", map(self._placed.setdefault, map(id, values), places))
        self._containers.update(zip(addresses, values, strict=True))
        contents, first = pool.tobytes(), address_of(pool)
        saved = [
            (size, contents[at - first : at - first + size * stride])
            for at, size in zip(starts, sizes, strict=True)
        ]
        self._tables.append(Containers(kind, path, values, headers, saved))
        if any(self._kind_of.setdefault(id(value), item) != item for value in values):
            return Nothing(f"shares a {cls.__name__} with an attribute whose items are of another type"), []
        return kind, [addresses]

    def _pack_objects(self, values: list[Any], cls: type, path: Path) -> tuple[Kind, Words]:
        if not self._reach.knows(cls):
            self.unseen.append(values[0])
            return Nothing("has not been looked at"), []
        unique = dict(zip(map(id, values), values, strict=True))
        if not all(map(unique.keys().isdisjoint, map(dict.keys, self._under_way))):
            return Nothing("refers back to an object that holds it; pass that object as an argument"), []
        placed = unique.keys() & self._placed.keys()
        found = {self._kind_of[key] for key in placed}
        if new := {key: each for key, each in unique.items() if key not in placed} if placed else unique:
            self._under_way.append(unique)
            found.add(self._place_records(new, cls, path))
            self._under_way.pop()
        if len(found) > 1:
            return Nothing(f"holds {cls.__name__} objects whose attributes differ in type"), []
        return found.pop(), [array("q", map(self._placed.__getitem__, map(id, values)))]

    def _place_records(self, by_id: dict[int, Any], cls: type, owner: Path) -> kinds.Object:
        objects, members = list(by_id.values()), []
        columns: Words = []
        kind: Kind
        words: Words
        whose = is_own_class(cls), "[]" not in owner and len(objects) == 1
        for name in self._reach.fields(objects):
            assigned, path = self._reach.is_assigned(cls, name), (*owner, kinds.label(cls, name))
            try:
                values = list(map(attrgetter(name), objects))
            except AttributeError:
                kind, words = Nothing("is not always set; set it in __init__"), []
            else:
                kind, words = self._pack(
                    values, Column(path, assigned, self._expected.get(path, NEVER), *whose)
                )
            self.found[path] = lasting(kind)
            members.append((name, kinds.Field(len(columns), kind, assigned)))
            columns += words
        columns = columns or [zeros(len(objects))]
        table: Any = interleave(columns, len(objects))
        is_in_block = "[]" not in owner and len(objects) == 1 and len(table) <= self._block_left
        start = address_of(table)
        if is_in_block:
            # From the top down, so that each object lies before those that it holds.
            self._block_left = first = self._block_left - len(table)
            self.block[first : first + len(table)] = table
            table, start = (
                memoryview(self.block)[first : first + len(table)],
                address_of(self.block) + 8 * first,
            )
            members = [(name, _with_distance(field, table, start)) for name, field in members]
        record = kinds.object_kind(cls, tuple(members), is_in_block)
        places = range(start, start + 8 * len(table), 8 * len(columns))
        self._placed.update(zip(by_id, places, strict=True))
        self._kind_of.update(zip(by_id, repeat(record)))
        self._tables.append(Records(record, owner, objects, table, table.tobytes()))
        return record

    def place_in_block(self, holder: Any, name: str) -> int:
        return (self.field_at(holder, name)[1] - address_of(self.block)) // 8

    def widened(self, revisions: dict[str, Kind]) -> dict[Path, Kind]:
        """What to expect in a new layout, given what compiled code stores under some labels."""
        wanted = {}
        for path, kind in self.found.items():
            if (more := revisions.get(label_of(path))) is not None:
                wanted[path] = kinds.join(kind, more)
        lists = [table for table in self._tables if isinstance(table, Containers)]
        for one in lists:
            for other in lists if one.path in wanted else ():
                if not set(map(id, one.objects)).isdisjoint(map(id, other.objects)):
                    wanted[other.path] = kinds.join(wanted.get(other.path, NEVER), wanted[one.path])
        return self.found | wanted

    def outline(self) -> str:
        """Which class is where. Kinds tell classes by name, and two may have the same."""
        records = (table for table in self._tables if isinstance(table, Records))
        return repr([(each.path, self._reach.number(each.kind.cls)) for each in records])
