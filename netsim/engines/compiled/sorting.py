"""The queue's two orderings: a sort for a slot's messages, and a heap for everything else."""

from typing import Any

from netsim.core.hints import out_of_line
from netsim.engines.compiled.primitives import bit_length, resize, swap


def sort_keys(keys: list[int], spare: list[int], counts: list[int], low: int, high: int) -> None:
    """Sort distinct keys under 2**high, which are already in order by their lowest `low` bits.

    A radix sort on the top bits leaves little for insertion to do, unless the keys are clustered.
    """
    size = bit_length(len(keys))
    start = max(low, high - (size + 1 if size < 11 else size + 4))
    while True:
        _radix(keys, spare, counts, start, high, min(size + 1, 11))
        if start == low or _insert(keys, 6 * len(keys)):
            return
        start = low


def _radix(keys: list[int], spare: list[int], counts: list[int], low: int, high: int, widest: int) -> None:
    passes = (high - low + widest - 1) // widest
    width = (high - low + passes - 1) // passes
    mask = (1 << width) - 1
    resize(spare, len(keys))
    resize(counts, mask + 1)
    for each in range(passes):
        shift = low + each * width
        for digit in range(mask + 1):
            counts[digit] = 0
        for position in range(len(keys)):
            counts[(keys[position] >> shift) & mask] += 1
        total = 0
        for digit in range(mask + 1):
            total, counts[digit] = total + counts[digit], total
        for position in range(len(keys)):
            key = keys[position]
            digit = (key >> shift) & mask
            spare[counts[digit]] = key
            counts[digit] += 1
        swap(keys, spare)


def _insert(keys: list[int], allowance: int) -> bool:
    """Insertion sort that gives up after `allowance` moves."""
    for position in range(1, len(keys)):
        key = keys[position]
        if key < keys[position - 1]:
            hole = position
            while hole > 0 and key < keys[hole - 1]:
                keys[hole] = keys[hole - 1]
                hole -= 1
            keys[hole] = key
            allowance -= position - hole
            if allowance < 0:
                return False
    return True


def _precedes(first: Any, second: Any) -> bool:
    return (first.time < second.time) | ((first.time == second.time) & (first.order < second.order))


@out_of_line
def heap_push(heap: list[Any], event: Any) -> None:
    heap.append(event)
    _raise(heap, len(heap) - 1, event)


def heap_pop(heap: list[Any]) -> Any:
    top, last = heap[0], heap.pop()
    size, hole = len(heap), 0
    if size:
        # The last event belongs near the bottom, so the hole goes all the way down without looking at it.
        while 2 * hole + 1 < size:
            child = 2 * hole + 1
            child += int(_precedes(heap[min(child + 1, size - 1)], heap[child]))
            heap[hole] = heap[child]
            hole = child
        _raise(heap, hole, last)
    return top


def _raise(heap: list[Any], hole: int, event: Any) -> None:
    while hole > 0 and _precedes(event, heap[(hole - 1) >> 1]):
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = event
