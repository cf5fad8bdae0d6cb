"""Dicts whose keys are numbers, or tuples of them.

Entries lie in a list, in the order in which they were put in. A deleted one stays, marked, until half of them
are. A short dict is searched; a longer one gets a hash index, with linear probing, when it is first needed.
"""

from __future__ import annotations

import inspect
import operator
from dataclasses import replace
from functools import partial
from typing import Any

from numba.core import cgutils, types

from netsim.compiler import kinds
from netsim.compiler.codegen.calls import Operation, choose, generate_call, keywords, replaces
from netsim.compiler.codegen.containers import matches
from netsim.compiler.codegen.effects import NO_EFFECTS
from netsim.compiler.codegen.memory import Memory, Sequence, word
from netsim.compiler.codegen.types import (
    DOUBLE,
    ITEMS,
    KEYS,
    VALUES,
    WORD,
    ViewType,
    is_container,
    kind_of,
    type_of,
)
from netsim.compiler.kinds import CHANGES, DELETED
from netsim.compiler.primitives import bit_length, extend_blank
from netsim.core.hints import guarded

_SHORT = 8
_ABSENT = -1


def _entries(table: Any) -> Any:
    """The list of (is there, key, value)."""


def _index(table: Any) -> Any:
    """A list with, in each slot, 0 or the position of an entry plus one."""


def _counter(table: Any, which: int) -> Any:
    """DELETED or CHANGES."""


def _count(table: Any, which: int, more: int) -> None:
    """Add to a counter."""


def _hash(key: Any) -> Any:
    """The same for equal keys, whatever their types, and never negative."""


@replaces(_entries)
def _choose_entries(table: Any) -> Operation:
    returns = type_of(replace(table.kind, container=None))
    return Operation(returns, lambda memory, block: memory.at(block, kinds.COUNT_WORDS))


@replaces(_index)
def _choose_index(table: Any) -> Operation:
    returns = type_of(kinds.Sequence(kinds.INT, True, True))
    return Operation(
        returns, lambda memory, block: memory.at(block, kinds.COUNT_WORDS + kinds.INDEX), NO_EFFECTS
    )


@replaces(_counter)
def _choose_counter(table: Any, which: Any) -> Operation:
    def generate(memory: Memory, block: Any, _: Any) -> Any:
        return Sequence(memory, table.kind, block).get(which.literal_value)

    return Operation(types.int64, generate, NO_EFFECTS)


@replaces(_count)
def _choose_count(table: Any, which: Any, more: Any) -> Operation:
    def generate(memory: Memory, block: Any, _: Any, value: Any) -> None:
        header, part = Sequence(memory, table.kind, block), which.literal_value
        header.set(part, memory.builder.add(header.get(part), value))

    return Operation(types.none, generate, NO_EFFECTS)


@replaces(_hash)
def _choose_hash(key: Any) -> Operation:
    def generate(memory: Memory, value: Any) -> Any:
        builder, mixed = memory.builder, word(0)
        if isinstance(key, types.BaseTuple):
            parts = zip(key, cgutils.unpack_tuple(builder, value, len(key)), strict=True)
            words = [generate_call(memory, _hash, [each], [part]) for each, part in parts]
        elif key == types.none:
            words = []
        else:
            words = [builder.bitcast(builder.fadd(memory.cast(value, key, types.float64), DOUBLE(0)), WORD)]
        for each in words:
            mixed = builder.xor(builder.xor(mixed, each), builder.lshr(each, word(32)))
            mixed = builder.mul(mixed, word(0x1E3779B97F4A7C15))
            mixed = builder.xor(mixed, builder.lshr(mixed, word(32)))
        return builder.lshr(mixed, word(1))

    return Operation(types.int64, generate, NO_EFFECTS)


@guarded
def _enter(table: Any, position: int) -> None:
    index = _index(table)
    slot = _hash(_entries(table)[position][1]) & (len(index) - 1)
    while index[slot]:
        slot = (slot + 1) & (len(index) - 1)
    index[slot] = position + 1


@guarded
def _find(table: Any, key: Any) -> int:
    entries, index = _entries(table), _index(table)
    if len(entries) > _SHORT and not len(index):
        extend_blank(index, 2 << bit_length(len(entries)))
        for position in range(len(entries)):
            _enter(table, position)
    slot = _hash(key) if len(index) else 0
    while True:
        position = index[slot & (len(index) - 1)] - 1 if len(index) else slot
        if not 0 <= position < len(entries):
            return _ABSENT
        if entries[position][0] and matches(entries[position][1], key):
            return position
        slot += 1


@guarded
def _get(table: Any, key: Any, default: Any) -> Any:
    position = _find(table, key)
    return default if position == _ABSENT else _entries(table)[position][2]


@guarded
def _look_up(table: Any, key: Any) -> Any:
    position = _find(table, key)
    if position == _ABSENT:
        raise KeyError(key)
    return _entries(table)[position][2]


@guarded
def _put(table: Any, key: Any, value: Any) -> None:
    entries, position = _entries(table), _find(table, key)
    if position != _ABSENT:
        entries[position] = True, entries[position][1], value
        return
    entries.append((True, key, value))
    _count(table, CHANGES, 1)
    if 2 * len(entries) <= len(_index(table)):
        _enter(table, len(entries) - 1)
    else:
        _index(table).clear()


@guarded
def _set_default(table: Any, key: Any, default: Any) -> Any:
    if key not in table:
        table[key] = default
    return table[key]


@guarded
def _pop(table: Any, key: Any) -> Any:
    value, entries, position = table[key], _entries(table), _find(table, key)
    entries[position] = False, entries[position][1], value
    _count(table, CHANGES, 1)
    _count(table, DELETED, 1)
    if 2 * _counter(table, DELETED) > len(entries):
        kept = [entry for entry in entries if entry[0]]
        table.clear()
        for entry in kept:
            entries.append(entry)
    return value


@guarded
def _pop_or(table: Any, key: Any, default: Any) -> Any:
    return _pop(table, key) if key in table else default


@guarded
def _delete(table: Any, key: Any) -> None:
    _pop(table, key)


@guarded
def _clear(table: Any) -> None:
    _count(table, CHANGES, int(len(table) > 0))
    _count(table, DELETED, -_counter(table, DELETED))
    _entries(table).clear()
    _index(table).clear()


@guarded
def _has(table: Any, key: Any) -> bool:
    return _find(table, key) != _ABSENT


@guarded
def _length(table: Any) -> int:
    return len(_entries(table)) - _counter(table, DELETED)


@guarded
def _update(table: Any, other: Any) -> None:
    for key, value in other.items():
        table[key] = value


@guarded
def _copy(table: Any) -> Any:
    return {key: value for key, value in table.items()}  # noqa: C416 (this is what `dict` is compiled as)


@guarded
def _empty() -> Any:
    return {}


def _with_key(bodies: dict[int, Any], changes: bool, table: Any, key: Any, *rest: Any) -> Any:
    if not is_container(table, dict):
        return None
    if (kind := kind_of(key)) is None or not kinds.is_key(kind):
        return "a dict's keys must be numbers, or tuples of numbers, in compiled code"
    return _changing(bodies.get(len(rest)), table) if changes else bodies.get(len(rest))


def _changing(body: Any, table: Any, *rest: Any) -> Any:
    can_change = table.kind.writable
    return body if can_change else "a dict of lists or objects cannot be changed. Change its values in place"


def _viewed(parts: tuple[int, ...], table: Any) -> Operation:
    def generate(memory: Memory, block: Any) -> Any:
        memory.context.nrt.incref(memory.builder, table, block)
        return block

    return Operation(ViewType(table, parts), generate)


@replaces(len)
def _choose_length(given: Any) -> Any:
    if isinstance(given, ViewType):
        return choose(_length, (given.sequence,))
    return _length if is_container(given, dict) else None


replaces(operator.getitem)(partial(_with_key, {0: _look_up}, False))
replaces(operator.contains)(partial(_with_key, {0: _has}, False))
replaces(dict.get)(partial(_with_key, {1: _get}, False))
replaces(operator.setitem, dict.__setitem__)(partial(_with_key, {1: _put}, True))
replaces(operator.delitem)(partial(_with_key, {0: _delete}, True))
replaces(dict.setdefault)(partial(_with_key, {1: _set_default}, True))
replaces(dict.pop)(partial(_with_key, {0: _pop, 1: _pop_or}, True))
replaces(dict.clear)(partial(_changing, _clear))
replaces(dict.update)(lambda table, other: _changing(_update, table) if is_container(other, dict) else None)
replaces(dict.copy, dict)(lambda table: _copy if is_container(table, dict) else None)
replaces(dict)(lambda: _empty)
for _method, _parts in ((dict.keys, KEYS), (dict.values, VALUES), (dict.items, ITEMS)):
    replaces(_method)(partial(_viewed, _parts))
keywords[dict.get] = inspect.signature(lambda table, key, default=None, /: None)
