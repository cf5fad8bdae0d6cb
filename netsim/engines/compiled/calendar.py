"""A priority queue that takes constant time: a calendar queue (after Brown, 1988), with a heap in front.

Time is cut into *days*, so short that most hold no event. Later events are filed in a chain for each day
of the *year*, and a bit marks each day that has a chain. Today's events are *near*, in the heap.
"""

from netsim.compiler import kinds
from netsim.compiler.kinds import INT, Shelf
from netsim.compiler.primitives import bit_length, extend_blank, uses_calendar
from netsim.core.hints import out_of_line
from netsim.core.time import NEVER
from netsim.kernel.scheduler import Timer

NEAR, FILED, _LOOSE = range(3)
NEXT, _CHAINS, _MARKS = range(3)
_ONE_LONG_DAY = 63
# A heap of fewer events is quicker than a calendar.
_FEW = 16
_MOST_DAY_BITS = 21


class Calendar:
    """A chain names a place in FILED by its index plus one. A free place has ~(the next free one) as NEXT."""

    def __init__(self) -> None:
        self.events = Shelf(kinds.Tuple(Timer, (INT, INT, INT)), 3)
        self.numbers = Shelf(INT, 3)
        self.first, self.first_order, self.first_handle = NEVER, NEVER, 0
        """The earliest event, which is kept out of the heap."""
        self.day_bits, self.year_bits, self.today = _ONE_LONG_DAY, 0, 0
        self.filed = self.free = 0
        self.tuned_at, self.taken, self.tune_after = 0, 0, 64

    def comes_before(self, time: int, order: int) -> bool:
        return self.first < time or (self.first == time and self.first_order < order)

    def push(self, event: Timer) -> None:
        if not uses_calendar():
            return self.keep_near(event)
        day = event.time >> self.day_bits
        if day <= self.today or self.first == NEVER:
            self.today = day if self.first == NEVER else self.today
            return self.keep_near(event)
        filed, following, chains = self.events[FILED], self.numbers[NEXT], self.numbers[_CHAINS]
        day &= len(chains) - 1
        if place := self.free:
            self.free = ~following[place - 1]
            filed[place - 1], following[place - 1] = event, chains[day]
        else:
            filed.append(event)
            following.append(chains[day])
            place = len(filed)
        chains[day] = place
        self.numbers[_MARKS][day >> 5] |= 1 << (day & 31)
        self.filed += 1

    def keep_near(self, event: Timer) -> None:
        if self.first == NEVER:
            self.first, self.first_order, self.first_handle = event
        else:
            self.keep_near_among_others(event)

    @out_of_line
    def keep_near_among_others(self, event: Timer) -> None:
        if _precedes(event, first := self.earliest()):
            self.first, self.first_order, self.first_handle = event
            event = first
        self.events[NEAR].append(event)
        _raise(self.events[NEAR], len(self.events[NEAR]) - 1, event)

    def earliest(self) -> Timer:
        return Timer(self.first, self.first_order, self.first_handle)

    def pop(self) -> Timer:
        near, event = self.events[NEAR], self.earliest()
        if len(near):
            self.first, self.first_order, self.first_handle = _heap_pop(near)
        else:
            self.first = self.first_order = NEVER
            if uses_calendar() and self.filed:
                self.turn_page()
        self.taken += 1
        if uses_calendar() and self.taken >= self.tune_after:
            self.tune(event.time)
        return event

    def turn_page(self) -> None:
        """Go on to the next day that has events."""
        marks, day = self.numbers[_MARKS], self.today
        while self.first == NEVER:
            if day - self.today > 32 * len(marks):
                # A whole year was empty. With days as short, every event might cost a refiling.
                return self.refile(min(self.day_bits + 2, _ONE_LONG_DAY), self.year_bits)
            day += 1
            word, mask = day >> 5, len(marks) - 1
            if ahead := (marks[word & mask] | marks[(word + 1) & mask] << 32) >> (day & 31):
                day += bit_length(ahead & -ahead) - 1
                self.bring_near(day)
            else:
                day |= 31
        self.today = day

    def bring_near(self, day: int) -> None:
        filed, following, chains = self.events[FILED], self.numbers[NEXT], self.numbers[_CHAINS]
        in_year = day & (len(chains) - 1)
        place, later_years = chains[in_year], 0
        while place:
            event, after = filed[place - 1], following[place - 1]
            if event.time >> self.day_bits == day:
                self.keep_near(event)
                following[place - 1], self.free = ~self.free, place
                self.filed -= 1
            else:
                following[place - 1], later_years = later_years, place
            place = after
        chains[in_year] = later_years
        self.numbers[_MARKS][in_year >> 5] ^= int(later_years == 0) << (in_year & 31)

    @out_of_line
    def tune(self, now: int) -> None:
        """Fit the day to the recent gaps between events, and the year to a few times their mean wait."""
        count = self.filed + len(self.events[NEAR])
        year_bits = min(bit_length(count | _FEW) + 4, _MOST_DAY_BITS)
        day_bits = max(bit_length((now - self.tuned_at) // self.taken) + bit_length(count) + 1 - year_bits, 0)
        day_bits = _ONE_LONG_DAY if count < _FEW else min(day_bits, _ONE_LONG_DAY)
        self.tuned_at, self.taken, self.tune_after = now, 0, 4 * count + 1024
        if abs(day_bits - self.day_bits) > 1 or (count >= _FEW and abs(year_bits - self.year_bits) > 1):
            self.refile(day_bits, year_bits)

    @out_of_line
    def refile(self, day_bits: int, year_bits: int) -> None:
        near, filed, loose = self.events[NEAR], self.events[FILED], self.events[_LOOSE]
        earliest = NEVER
        if self.first != NEVER:
            near.append(self.earliest())
        for index in range(len(filed) + len(near)):
            if index >= len(filed) or self.numbers[NEXT][index] >= 0:
                loose.append(event := filed[index] if index < len(filed) else near[index - len(filed)])
                if event.time < earliest:
                    earliest, loose[0], loose[len(loose) - 1] = event.time, event, loose[0]
        near.clear()
        filed.clear()
        self.numbers[NEXT].clear()
        extend_blank(self.numbers[_CHAINS], 1 << year_bits)
        extend_blank(self.numbers[_MARKS], 1 << (year_bits - 5))
        self.day_bits, self.year_bits, self.filed, self.free = day_bits, year_bits, 0, 0
        self.first = self.first_order = NEVER
        for index in range(len(loose)):
            self.push(loose[index])
        loose.clear()


def _precedes(first: Timer, second: Timer) -> bool:
    return (first.time < second.time) | ((first.time == second.time) & (first.order < second.order))


def _heap_pop(heap: list[Timer]) -> Timer:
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


def _raise(heap: list[Timer], hole: int, event: Timer) -> None:
    while hole > 0 and _precedes(event, heap[(hole - 1) >> 1]):
        heap[hole] = heap[(hole - 1) >> 1]
        hole = (hole - 1) >> 1
    heap[hole] = event
