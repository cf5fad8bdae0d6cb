"""Who else can reach the objects, lists and arrays that compiled code works on.

A thing is *exposed* if Python refers to it from anywhere but the attributes that compiled code follows: from
the protocol, a global or a view. Its reference count tells, whatever the path. It is *shared* if it is
exposed, or has any owner but one agent. Both pass on to all that it holds.
"""

from __future__ import annotations

import sys
import weakref
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from netsim.compiler.inspection import is_own_class, is_record
from netsim.compiler.kinds import label
from netsim.compiler.reach import Reach
from netsim.core.payload import field_names

# Owners are agents' numbers, or these. netsim's own parts refer to one another freely, but show nobody.
_SEVERAL, _NETSIM = -1, -2
_COUNTLESS = 2**62
_IMMUTABLE = {bool, int, float, str, type(None), np.bool_, np.int64, np.float64}


def _references(column: list[Any]) -> list[int]:
    return list(map(sys.getrefcount, column))


# What counting adds, with the column's own reference.
_OVERHEAD = _references([object()])[0]


class Ownership:
    """Keeps ids alone, so that it adds no references. It must look before the mirror adds its own."""

    def __init__(self, root: Any, agents: list[Any], reach: Reach) -> None:
        self.exposed: set[int] = set()
        self._shared: set[int] = set()
        self._reach, self._agents = reach, agents
        self._columns: dict[str, list[array[int]]] = {}
        """The things under each attribute's label, and the objects under each class's."""
        self._checked: dict[tuple[str, int], int] = {}
        self._owner: dict[int, int] = {}
        self._unexplained: Counter[int] = Counter()
        """For each thing, its references less those that were followed."""
        self._doubtful: dict[int, Any] = {}
        """The things that may have more than one reference, until the look is concluded."""
        self._visit([root], [_NETSIM], "")
        self._conclude()

    def add_agents(self, numbers: list[int]) -> None:
        """Take in agents that have replaced others."""
        self._visit([self._agents[number] for number in numbers], numbers, "")
        self._conclude()

    def expose(self, thing: Any) -> set[int]:
        """Python has been handed this thing. Returns all that is exposed."""
        self._spread([thing], self.exposed)
        return self.exposed

    def is_private(self, labels: Iterable[str]) -> bool:
        """Whether each thing under these labels can be reached through one agent alone."""
        # An attribute that is empty now may be given something later, so its holders count too.
        labels = {*labels, *(each[: each.rfind(".") + 1] for each in labels)}
        for each in labels:
            # Agents are added one by one after crashes, so what has been checked is not checked again.
            columns, key = self._columns.get(each, []), (each, len(self._shared))
            if not all(map(self._shared.isdisjoint, columns[self._checked.get(key, 0) :])):
                return False
            self._checked[key] = len(columns)
        return True

    def _visit(self, things: list[Any], owners: Sequence[int], name: str) -> None:
        """`things` has an entry for each reference that was followed to them."""
        references = _references(things)
        self._columns.setdefault(name, []).append(array("Q", map(id, things)))
        if max(references) > _OVERHEAD + 1 or min(owners) < 0:
            things, owners = self._tally(things, owners, references)
        for group, group_owners in _by_class(things, owners):
            if is_record(type(group[0])):
                self._columns.setdefault(label(type(group[0])), []).append(array("Q", map(id, group)))
                self._doubt(filter(weakref.getweakrefcount, group))
            for parts, part_owners, part_name, is_held in self._parts(group, group_owners, name):
                if not set(map(type, parts)) <= _IMMUTABLE:
                    self._visit(parts, part_owners, part_name)
                    self._doubt(() if is_held else parts)

    def _tally(self, things: list[Any], owners: Sequence[int], references: list[int]) -> tuple[Any, Any]:
        """Account for things that may have several references. Returns the new ones, and their owners."""
        counts, new = Counter(map(id, things)), {}
        for thing, owner, count in zip(things, owners, references, strict=True):
            if type(thing) in _IMMUTABLE:
                continue
            if owner == _NETSIM and is_record(type(thing)) and not is_own_class(type(thing)):
                owner = _SEVERAL
            if (key := id(thing)) not in self._owner:
                self._owner[key] = new[key] = owner
                self._unexplained[key] += count - _OVERHEAD + 1 - counts[key]
            elif self._owner[key] != owner:
                self._owner[key] = _SEVERAL
            self._unexplained[key] -= 1
            self._doubtful[key] = thing
        return [self._doubtful[key] for key in new], list(new.values())

    def _doubt(self, things: Iterable[Any]) -> None:
        """These can be reached in a way that counting does not show."""
        for thing in things:
            self._doubtful[id(thing)] = thing
            self._unexplained[id(thing)] += _COUNTLESS

    def _parts(
        self, things: list[Any], owners: Sequence[int], name: str
    ) -> Iterator[tuple[Any, Any, str, bool]]:
        """What things of one class hold: a column, its owners, its label, and whether each holds its own."""
        cls = type(things[0])
        if things[0] is self._agents:
            yield self._agents[:], range(len(self._agents)), name, True
        elif issubclass(cls, list | tuple) or cls is dict:
            items = list(map(dict.values, things)) if cls is dict else things
            if not set(map(type, chain.from_iterable(items))) <= _IMMUTABLE:
                spread = list(chain.from_iterable(map(repeat, owners, map(len, items))))
                yield list(chain.from_iterable(items)), spread, name, True
        elif self._reach.is_value_class(cls):
            for attribute in field_names(cls):
                yield list(map(getattr, things, repeat(attribute), repeat(None))), owners, name, True
        elif cls is np.ndarray:
            # Memory that is neither NumPy's nor compiled code's may be seen in any way.
            is_known = {type(each.base).__name__ for each in things} <= {"NoneType", "ndarray", "_MemInfo"}
            yield [each.base for each in things], owners, name, is_known
        elif is_record(cls) and self._reach.knows(cls):
            for attribute in self._reach.fields(things):
                column = list(map(getattr, things, repeat(attribute), repeat(None)))
                yield column, owners, label(cls, attribute), not self._reach.is_on_class(cls, attribute)
                del column

    def _conclude(self) -> None:
        doubtful, self._doubtful = self._doubtful, {}
        owner, left = self._owner.get, self._unexplained
        self._spread([doubtful[key] for key in doubtful if left[key] and owner(key) != _NETSIM], self.exposed)
        self._shared.update(key for key in doubtful if owner(key) == _NETSIM)
        seeds = (key for key in doubtful if left[key] or owner(key) == _SEVERAL)
        self._spread([doubtful[key] for key in seeds], self._shared)

    def _spread(self, things: list[Any], marked: set[int]) -> None:
        """Mark these things, and all that they hold."""
        new = {id(each): each for each in things if type(each) not in _IMMUTABLE and id(each) not in marked}
        marked.update(new)
        for group, owners in _by_class(list(new.values()), [_SEVERAL] * len(new)):
            for parts, *_ in self._parts(group, owners, ""):
                self._spread(parts, marked)


def _by_class(things: list[Any], owners: Sequence[int]) -> Iterator[tuple[list[Any], Sequence[int]]]:
    classes = set(map(type, things))
    for cls in classes - _IMMUTABLE:
        if len(classes) == 1:
            yield things, owners
        else:
            rows = [row for row, thing in enumerate(things) if type(thing) is cls]
            yield [things[row] for row in rows], [owners[row] for row in rows]
