"""Sorts the keys of a slot's messages."""

from netsim.compiler.primitives import bit_length, resize
from netsim.core.hints import out_of_line


@out_of_line
def sort_keys(keys: list[int], spare: list[int], counts: list[int], low: int, high: int) -> None:
    """Sort distinct keys under 2**high, which are already in order by their lowest `low` bits.

    A radix sort on the top bits leaves little for insertion to do, unless the keys are clustered.
    """
    size = bit_length(len(keys))
    start = max(low, high - size - 5)
    if size > 4:
        _radix(keys, spare, counts, start, high, min(size + 2, 11))
    if (size <= 4 or start > low) and not _insert(keys, 8 * len(keys)):
        _radix(keys, spare, counts, low, high, min(size + 2, 11))


@out_of_line
def _radix(keys: list[int], spare: list[int], counts: list[int], low: int, high: int, widest: int) -> None:
    """A stable sort on bits `low` to `high`, two digits to a round, so that one pass counts for both."""
    rounds = 1
    while 2 * rounds * widest < high - low:
        rounds += 1
    width = (high - low + 2 * rounds - 1) // (2 * rounds)
    digits = 1 << width
    mask = digits - 1
    resize(spare, len(keys))
    resize(counts, 2 * digits)
    for each in range(rounds):
        shift = low + 2 * each * width
        upper_shift = min(shift + width, 63)
        for digit in range(2 * digits):
            counts[digit] = 0
        for position in range(len(keys)):
            key = keys[position]
            counts[(key >> shift) & mask] += 1
            counts[digits + ((key >> upper_shift) & mask)] += 1
        lower = upper = 0
        for digit in range(digits):
            lower, counts[digit] = lower + counts[digit], lower
            upper, counts[digits + digit] = upper + counts[digits + digit], upper
        _scatter(keys, spare, counts, 0, shift, mask)
        _scatter(spare, keys, counts, digits, upper_shift, mask)


def _scatter(
    source: list[int], target: list[int], places: list[int], first: int, shift: int, mask: int
) -> None:
    for position in range(len(source)):
        key = source[position]
        digit = first + ((key >> shift) & mask)
        place = places[digit]
        places[digit] = place + 1
        target[place] = key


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
