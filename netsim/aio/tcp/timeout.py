"""How long to wait for an acknowledgement (RFC 6298)."""

_MILLISECOND, _SECOND = 10**6, 10**9
# The RFC's G. With less, a long and steady path times out as soon as one segment is larger than the last.
_LEAST_MARGIN = 100 * _MILLISECOND
FIRST, SHORTEST, LONGEST = _SECOND, 200 * _MILLISECOND, 120 * _SECOND
GIVE_UP = 900 * _SECOND
"""A connection ends at its first timeout after hearing nothing useful for this long."""


class Timeout:
    __slots__ = ("_smoothed", "_variation", "length")

    def __init__(self) -> None:
        self.length = FIRST
        self._smoothed = self._variation = -1

    def measure(self, round_trip: int) -> None:
        if self._smoothed < 0:
            self._smoothed, self._variation = round_trip, round_trip // 2
        else:
            error = round_trip - self._smoothed
            self._variation += (abs(error) - self._variation) // 4
            self._smoothed += error // 8
        margin = 4 * self._variation
        length = self._smoothed + (margin if margin > _LEAST_MARGIN else _LEAST_MARGIN)
        self.length = SHORTEST if length < SHORTEST else LONGEST if length > LONGEST else length

    def back_off(self) -> None:
        self.length = min(2 * self.length, LONGEST)
