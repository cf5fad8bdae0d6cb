"""The rest of what a list can do, written with indexing, `append` and `pop`."""

from __future__ import annotations

import inspect
import operator
from typing import Any

from numba.core import types

from netsim.compiler.codegen.calls import keywords, replaces
from netsim.compiler.codegen.containers import matches
from netsim.compiler.codegen.types import SequenceType, is_container
from netsim.core.hints import guarded

_ADDS_AN_ARRAY = (
    "`+=` with an array turns a list into an array of sums. Use extend(), or np.array() of the list"
)


@guarded
def _listed(items: Any) -> Any:
    return [item for item in items]  # noqa: C416 (this is what `list` is compiled as)


@guarded
def _empty() -> Any:
    return []


@guarded
def _extend(items: Any, more: Any) -> Any:
    for item in list(more):
        items.append(item)


@guarded
def _extended(items: Any, more: Any) -> Any:
    items.extend(more)
    return items


@guarded
def _joined(first: Any, second: Any) -> Any:
    return [*first, *second]


@guarded
def _repeated(items: Any, count: int) -> Any:
    return [item for _ in range(count) for item in items]


@guarded
def _insert(items: Any, index: int, item: Any) -> None:
    place = max(index + len(items), 0) if index < 0 else min(index, len(items))
    items.append(item)
    for position in range(len(items) - 1, place, -1):
        items[position] = items[position - 1]
    items[place] = item


@guarded
def _pop_at(items: Any, index: int) -> Any:
    item = items[index]
    for position in range(index % len(items) + 1, len(items)):
        items[position - 1] = items[position]
    items.pop()
    return item


@guarded
def _delete_at(items: Any, index: int) -> None:
    items.pop(index)


@guarded
def _remove(items: Any, item: Any) -> None:
    items.pop(items.index(item))


def _bounds(part: Any, count: int) -> tuple[int, int, int]:
    return part.indices(count)


@guarded
def _sliced(items: Any, part: Any) -> Any:
    start, stop, step = _bounds(part, len(items))
    return [items[position] for position in range(start, stop, step)]


@guarded
def _delete_slice(items: Any, part: Any) -> None:
    start, stop, step = _bounds(part, len(items))
    kept = [items[position] for position in range(len(items)) if position not in range(start, stop, step)]
    items.clear()
    items.extend(kept)


@guarded
def _reverse(items: Any) -> None:
    for low in range(len(items) // 2):
        items[low], items[-1 - low] = items[-1 - low], items[low]


@guarded
def _goes_before(first: Any, second: Any) -> bool:
    if not (first < second or second < first or first == second):
        raise ValueError("NaN is sorted, and where it ends up depends on the algorithm")
    return first < second


@guarded
def _sort(items: Any, reverse: bool) -> None:
    """A merge sort from the bottom up. Any stable sort gives Python's order."""
    width = 1
    while width < len(items):
        source = list(items)
        for start in range(0, len(items), 2 * width):
            left, right = start, min(start + width, len(items))
            middle, end = right, min(right + width, len(items))
            for place in range(start, end):
                takes_right = left == middle
                if left < middle and right < end:
                    first, second = source[left], source[right]
                    takes_right = _goes_before(first, second) if reverse else _goes_before(second, first)
                items[place] = source[right if takes_right else left]
                left, right = left + (not takes_right), right + takes_right
        width *= 2


@guarded
def _sorted(items: Any, reverse: bool) -> Any:
    ordered = [item for item in items]  # noqa: C416 (a list of this function's own)
    ordered.sort(reverse=reverse)
    return ordered


@guarded
def _are_equal(first: Any, second: Any) -> bool:
    return len(first) == len(second) and all(matches(first[n], second[n]) for n in range(len(first)))


@guarded
def _differ(first: Any, second: Any) -> bool:
    return not _are_equal(first, second)


def _for_lists(function: Any, body: Any, *others: Any) -> None:
    """`others` are the classes that the arguments after the list must have; None is a list."""

    def chooser(items: Any, *given: Any) -> Any:
        fits = len(given) == len(others) and all(
            is_container(each, list) if cls is None else isinstance(each, cls)
            for each, cls in zip(given, others, strict=True)
        )
        return body if fits and is_container(items, list) else None

    replaces(function)(chooser)


_for_lists(list.copy, _listed)
_for_lists(list.extend, _extend, types.Type)
replaces(operator.iadd)(
    lambda items, more: (
        _ADDS_AN_ARRAY if is_container(items, list) and isinstance(more, types.Array) else None
    )
)
_for_lists(operator.iadd, _extended, types.Type)
_for_lists(operator.add, _joined, None)
_for_lists(operator.mul, _repeated, types.Integer)
_for_lists(operator.eq, _are_equal, None)
_for_lists(operator.ne, _differ, None)
_for_lists(list.insert, _insert, types.Integer, types.Type)
_for_lists(list.pop, _pop_at, types.Integer)
_for_lists(list.remove, _remove, types.Type)
_for_lists(list.reverse, _reverse)
_for_lists(list.sort, _sort, types.Boolean)
_for_lists(operator.getitem, _sliced, types.SliceType)
_for_lists(operator.delitem, _delete_at, types.Integer)
_for_lists(operator.delitem, _delete_slice, types.SliceType)
replaces(list)(lambda *given: {0: _empty, 1: _listed}.get(len(given)))
replaces(sorted)(
    lambda items, reverse: (
        _sorted if isinstance(items, types.IterableType | SequenceType | types.BaseTuple) else None
    )
)
keywords[list.sort] = inspect.signature(lambda items, reverse=False: None)
keywords[sorted] = inspect.signature(lambda iterable, reverse=False: None)
