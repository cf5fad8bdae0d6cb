"""A *column* is one attribute of many objects. Its values are sorted by form before they are laid out."""

from __future__ import annotations

from array import array
from collections.abc import Mapping
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from netsim.compiler import kinds
from netsim.compiler.kinds import BOOL, FLOAT, INT, NEVER, NONE, Kind
from netsim.compiler.placement import Words

SCALARS = {bool: BOOL, np.bool_: BOOL, int: INT, np.int64: INT, float: FLOAT, np.float64: FLOAT}
ITEMS = {np.dtype(kind.type): kind for kind in (BOOL, INT, FLOAT)}

Path = tuple[str, ...]
"""The labels of the attributes that lead from the root to a column. Before an attribute's label stand the
steps into its value: "[]" for the items of a list, and a number for a part of a tuple."""


def label_of(path: Path) -> str:
    """The last label of a path, with its steps."""
    steps = takewhile(lambda step: "." not in step, reversed(path[:-1]))
    return "".join((*steps, *path[-1:]))


def room_for_numbers(root: type, types: Mapping[tuple[type, str], type]) -> dict[Path, Kind]:
    """What to expect of agents whose attributes, by class and name, have had these types."""
    known: dict[type, Kind] = {**SCALARS, type(None): NONE}
    return {
        ("[]", kinds.label(root, "agents"), kinds.label(*place)): known[cls]
        for place, cls in types.items()
        if cls in known
    }


class Column(NamedTuple):
    path: Path
    assigned: bool
    expected: Kind
    """What it has held before or will be given, and so must have room for."""
    is_netsims: bool = False
    is_single: bool = False

    def expecting(self, form: Any) -> Any:
        return next((part for part in kinds.alternatives(self.expected) if kinds.form_of(part) == form), None)


def zeros(count: int) -> array[int]:
    return array("q", [0]) * count


def interleave(columns: Words, rows: int) -> array[int]:
    if len(columns) == 1:
        return columns[0]
    table = zeros(rows * len(columns))
    for offset, column in enumerate(columns):
        table[offset :: len(columns)] = column
    return table


def lasting(kind: Kind) -> Kind:
    """The part of a kind that a later layout must keep. Objects remember by their own attributes."""
    if isinstance(kind, kinds.Tuple):
        return kinds.Tuple(kind.cls, tuple(map(lasting, kind.parts))) if kinds.is_value(kind) else NEVER
    if isinstance(kind, kinds.Either):
        return kinds.join(*map(lasting, kind.parts))
    return kind if kinds.is_value(kind) else NEVER


def _is_sequence(value: tuple[Any, ...], column: Column) -> bool:
    """A tuple that stays, and holds one type, may have another length in each agent."""
    return not column.assigned and type(value) is tuple and len(set(map(type, value))) < 2


def _form(value: Any, column: Column) -> Any:
    if type(value) is np.ndarray:
        return kinds.Array, ITEMS.get(value.dtype), value.ndim
    if isinstance(value, tuple) and not _is_sequence(value, column):
        return type(value), len(value)
    return SCALARS.get(type(value), type(value))


def groups_of(values: list[Any], column: Column) -> list[tuple[Any, list[Any], Any]]:
    """The values of each form, with their rows."""
    classes = set(map(type, values))
    if any(issubclass(cls, tuple | np.ndarray) for cls in classes):
        forms = [_form(value, column) for value in values]
    elif len(found := {SCALARS.get(cls, cls) for cls in classes}) == 1:
        return [(found.pop(), values, None)]
    else:
        forms = [SCALARS.get(cls, cls) for cls in map(type, values)]
    if len(set(forms)) == 1:
        return [(forms[0], values, None)]
    rows: dict[Any, list[int]] = {}
    for row, form in enumerate(forms):
        rows.setdefault(form, []).append(row)
    return [(form, [values[row] for row in rows[form]], rows[form]) for form in sorted(rows, key=repr)]
