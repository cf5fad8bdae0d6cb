"""Which of the segments that were sent have arrived, and which are taken for lost (RFC 6675)."""

from collections import OrderedDict

from netsim.aio.tcp.blocks import Blocks
from netsim.aio.tcp.segment import Block

_OVERTAKERS = 3
"""A segment is lost once this many later ones have arrived."""


class Scoreboard:
    __slots__ = ("_examined", "_selected", "following", "lost", "oldest", "size", "unconfirmed")

    def __init__(self) -> None:
        # The numbers of the first segment that is not acknowledged, and of the first that is not sent.
        self.oldest = self.following = 0
        self.unconfirmed: dict[int, bytes] = {}
        self.size = 0
        """The bytes in `unconfirmed`."""
        self.lost: OrderedDict[int, None] = OrderedDict()
        """Those of `unconfirmed` that wait to be sent again. The others are in flight."""
        self._selected = Blocks()
        self._examined = 0

    def add(self, data: bytes) -> int:
        number = self.following
        self.unconfirmed[number] = data
        self.following = number + 1
        self.size += len(data)
        return number

    def acknowledge(self, expected: int) -> None:
        while self.oldest < expected:
            self._confirm(self.oldest)
            self.oldest += 1
        if self._selected.ends:
            self._selected.drop_before(expected)

    def select(self, blocks: tuple[Block, ...]) -> bool:
        """Enter selective acknowledgements, and tell whether they show the oldest segment to be lost."""
        for start, end in blocks:
            if end > self.oldest:
                for number in self._selected.add(start, end):
                    self._confirm(number)
        overtaken = self._selected.highest(_OVERTAKERS)
        self._lose_up_to(overtaken)
        return overtaken > self.oldest

    def _confirm(self, number: int) -> None:
        if (data := self.unconfirmed.pop(number, None)) is not None:
            self.size -= len(data)
            if self.lost:
                self.lost.pop(number, None)

    def lose_every_hole(self) -> bool:
        """Take for lost what even one segment has overtaken. Tells whether anything waits to be resent."""
        self._lose_up_to(self._selected.highest(1))
        return bool(self.lost)

    def lose_all(self) -> None:
        self.lost = OrderedDict.fromkeys(self.unconfirmed)
        self._examined = self.following

    def _lose_up_to(self, end: int) -> None:
        """Each segment is examined once. If it is lost a second time, only the timer can tell."""
        for number in range(max(self._examined, self.oldest), end):
            if number in self.unconfirmed:
                self.lost[number] = None
        self._examined = max(self._examined, end)
