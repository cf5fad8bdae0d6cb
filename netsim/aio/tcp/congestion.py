"""Reno (RFC 5681). As on Linux, the window counts segments, and grows only while it is used."""

import math

INITIAL_WINDOW = 10


class Reno:
    __slots__ = ("_credit", "_exact", "_peak", "_peak_until", "_threshold", "window")

    def __init__(self) -> None:
        self.window = INITIAL_WINDOW
        """The whole segments that may be in flight."""
        self._exact, self._threshold = float(INITIAL_WINDOW), math.inf
        # Acknowledged segments that have not yet earned a larger window.
        self._credit = 0
        # The most that was in flight lately. It stands until the segments of that moment are acknowledged.
        self._peak = self._peak_until = 0

    def _resize(self, exact: float) -> None:
        self._exact, self.window = exact, int(exact)

    def note_flight(self, flight: int, oldest: int, following: int) -> None:
        if flight >= self._peak or oldest >= self._peak_until:
            self._peak, self._peak_until = flight, following

    def grow(self, acknowledged: int) -> None:
        if self._exact < self._threshold:
            if self.window < 2 * self._peak:
                self._resize(min(self._exact + acknowledged, self._threshold))
        elif self.window <= self._peak:
            self._credit += acknowledged
            if self._credit >= self.window:
                self._credit %= self.window
                self._resize(self._exact + 1)

    def halve(self) -> None:
        self._threshold = max(self._exact / 2, 2)
        self._resize(self._threshold)

    def collapse(self) -> None:
        self._resize(1)

    def restart(self) -> None:
        """After a silence, what was learned of the path is stale."""
        self._threshold = max(self._threshold, 0.75 * self._exact)
        self._resize(min(self._exact, INITIAL_WINDOW))
