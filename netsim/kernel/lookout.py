"""Glimpses of a disturbed run, taken in every slot with no call to Python, for the recorder to measure."""

from array import array

import numpy as np
from numpy.typing import NDArray

from netsim.core.arrays import filled, view
from netsim.core.time import NEVER

_NUMBERS_KEPT = 2**16
_MOST_IN_A_SLOT = 2
NO_CRASH = -1


class Lookout:
    """Its single values are arrays of one item, which Python and compiled code share while a run goes on."""

    def __init__(self) -> None:
        self.estimates, self.left_out, self.capacity = array("d"), array("d"), 0
        self.is_on, self.taken = filled(1), filled(1)
        self.pauses_after_crashes, self.last_crash = filled(1), filled(1, NO_CRASH)
        self.pause_at = filled(1, NEVER)
        """The engine must let the recorder step in at this time, which may be set as a slot opens."""

    def reserve(self, numbers: int, agents: int) -> None:
        if not self.capacity:
            self.capacity = _MOST_IN_A_SLOT + 1 + _NUMBERS_KEPT // (numbers + agents)
            self.estimates = array("d", [0.0]) * (self.capacity * numbers)
            self.left_out = array("d", [0.0]) * (self.capacity * agents)

    def next_row(self, slot_end: int) -> int:
        row = self.taken[0]
        self.taken[0] = row + 1
        if row + 1 + _MOST_IN_A_SLOT >= self.capacity:
            self.pause_at[0] = min(self.pause_at[0], slot_end)
        return row

    def note_crash(self, now: int, slot_end: int) -> None:
        """An agent went down or came up at random."""
        self.last_crash[0] = now
        if self.pauses_after_crashes[0]:
            self.pause_at[0] = min(self.pause_at[0], slot_end)

    def empty(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Hand over the estimates, and who is measured, with a row for each glimpse."""
        taken, self.taken[0] = self.taken[0], 0
        estimates, left_out = (
            view(each).reshape(self.capacity, -1)[:taken] for each in (self.estimates, self.left_out)
        )
        return estimates, left_out == 0
