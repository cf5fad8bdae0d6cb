"""How long a run took to recover from a fault."""

from __future__ import annotations

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from netsim.network.topology import Floats


class Recoveries:
    """A run has recovered once it is good and stays so, until another scripted fault begins or the run ends.

    `starts` and `is_good` describe its spans. `before_faults` are those in which a fault found the run.
    """

    def __init__(self, starts: Floats, is_good: NDArray[np.bool_], before_faults: list[int]) -> None:
        self._starts = starts
        self._last = len(starts) - 1
        self._good_since = np.maximum.accumulate(np.where(is_good, 0, np.arange(len(starts)) + 1))
        self._good_ends = [span for span in (*before_faults, self._last) if is_good[span]]

    def after(self, span: int) -> tuple[float, float] | tuple[None, None]:
        """The seconds from the start of a span to recovery, and by how much that may be late."""
        starts = self._starts
        # A fault that begins at the same instant leaves no time to tell.
        later = min(int(np.searchsorted(starts, starts[span], side="right")), self._last)
        if (position := bisect_left(self._good_ends, later)) == len(self._good_ends):
            return None, None
        first = max(span, int(self._good_since[self._good_ends[position]]))
        time, before = float(starts[first]), float(starts[max(span, first - 1)])
        return round(time - float(starts[span]), 9), round(time - before, 9)
