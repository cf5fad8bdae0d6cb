"""What an operation may change, and which of the arrays and lists that it handles may be the same.

A *place* is an argument's position, RESULT, or the label of an attribute. Places that may hold the same
memory are put in one group, whatever the order of the statements (after Steensgaard, 1996).
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from netsim.compiler.kinds import label
from netsim.core.context import Context

RESULT = -1


class Effects(NamedTuple):
    writes: frozenset[int | str] = frozenset()
    groups: frozenset[frozenset[int | str]] = frozenset()

    def __or__(self, other: Effects) -> Effects:
        return Effects(self.writes | other.writes, self.groups | other.groups)


def effects(writes: Iterable[int | str] = (), same: Iterable[int | str] = ()) -> Effects:
    return Effects(frozenset(writes), frozenset([frozenset(same)]))


NO_EFFECTS = Effects()
MAY_RETURN_ARGUMENTS = effects(same=range(RESULT, 8))
CHANGES_FIRST = effects([0], [0, RESULT])
OUTPUT = effects([label(Context)])


class Tracker:
    """Gathers the effects of a function's statements on its variables, which are places too."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, set[Hashable]] = {}
        self._written: set[Hashable] = set()

    def link(self, places: Iterable[Hashable | None]) -> None:
        group = set().union(*(self._groups.get(each, {each}) for each in places if each is not None))
        self._groups.update(dict.fromkeys(group, group))

    def apply(
        self, found: Effects, arguments: Sequence[Hashable | None] = (), result: Hashable = None
    ) -> None:
        """Add an operation's effects. An argument or result that holds no array or list is None."""
        places = {RESULT: result} | dict(enumerate(arguments))
        self._written.update(each if isinstance(each, str) else places.get(each) for each in found.writes)
        for group in found.groups:
            self.link(each if isinstance(each, str) else places.get(each) for each in group)

    def seen_from_outside(self) -> Effects:
        def outer(group: Iterable[Hashable]) -> frozenset[int | str]:
            return frozenset(each for each in group if isinstance(each, int | str))

        writes = outer(place for each in self._written for place in self._groups.get(each, [each]))
        return Effects(writes, frozenset(each for each in map(outer, self._groups.values()) if len(each) > 1))


def labels_written(found: Effects, everywhere: Iterable[Effects]) -> frozenset[str]:
    """The attributes whose contents may be changed, given how arrays move about in the whole program."""
    tracker = Tracker()
    tracker.apply(found)
    for other in everywhere:
        tracker.apply(Effects(groups=other.groups))
    return frozenset(map(str, tracker.seen_from_outside().writes))
