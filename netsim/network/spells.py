"""When something holds on each arc, for the models that follow a list."""

from __future__ import annotations

import numpy as np

from netsim.core.arrays import filled, ints, view
from netsim.core.hints import out_of_line
from netsim.core.time import NEVER
from netsim.network.topology import Floats, Ints


class Spells:
    """Spells from `begins` up to `ends` on `arcs`, which may overlap. Those in `served` become 0, 1, …."""

    def __init__(self, arcs: Ints, begins: Ints, ends: Ints, served: Ints) -> None:
        lasting = begins < ends
        owners, steps = np.tile(arcs[lasting], 2), np.concatenate([begins[lasting], ends[lasting]])
        # The sort is stable, so a spell begins before another ends at the same step.
        order = np.lexsort([steps, owners])
        depths = np.cumsum(np.repeat([1, -1], lasting.sum())[order])
        order = order[np.diff(depths > 0, prepend=False)]
        self.turns = ints(steps[order])
        """For each arc, the steps at which it begins to hold and ceases to, alternately."""
        self.firsts = ints(np.searchsorted(owners[order], served))
        self.lasts = ints(np.searchsorted(owners[order], served, side="right"))
        # The last answer for each arc, and the steps for which it stands.
        self.answers, self.since, self.until = (filled(len(served)) for _ in range(3))

    def hold(self, arc: int, step: int) -> bool:
        if step >= self.until[arc] or step < self.since[arc]:
            self.look_up(arc, step)
        return self.answers[arc] == 1

    @out_of_line
    def look_up(self, arc: int, step: int) -> None:
        low, high = self.firsts[arc], self.lasts[arc]
        while low < high:
            middle = (low + high) >> 1
            if self.turns[middle] <= step:
                low = middle + 1
            else:
                high = middle
        self.answers[arc] = low & 1
        self.since[arc] = self.turns[low - 1] if low > self.firsts[arc] else 0
        self.until[arc] = self.turns[low] if low < self.lasts[arc] else NEVER

    def totals(self, at_turns: Ints) -> Floats:
        """For each arc, how much a rising quantity grows during its spells, given its value at each turn."""
        sums = np.concatenate([[0], np.cumsum(at_turns[1::2] - at_turns[::2], dtype=float)])
        return sums[view(self.lasts) // 2] - sums[view(self.firsts) // 2]
