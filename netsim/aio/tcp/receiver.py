"""The incoming half of a connection: puts segments in order, and says how much more it has room for."""

from netsim.aio.tcp.blocks import Blocks
from netsim.aio.tcp.segment import MAX_DATA, Block

FIRST_BUFFER, LARGEST_BUFFER = 128 * 1024, 6 * 2**20
_BLOCKS_IN_A_HEADER = 3


class Receiver:
    __slots__ = (
        "_early", "_early_blocks", "_fillers", "_received", "_unread_since", "blocks", "buffer", "edge",
        "expected", "has_ended", "is_fixed", "unread",
    )  # fmt: skip

    def __init__(self, fixed_buffer: int) -> None:
        self.unread = bytearray()
        self.has_ended = False
        self.expected = 0
        self.blocks: tuple[Block, ...] = ()
        """The early segments to tell of, the latest first (RFC 2018)."""
        self.is_fixed = bool(fixed_buffer)
        self.edge = self.buffer = fixed_buffer or FIRST_BUFFER
        self._early: dict[int, bytes] = {}
        self._early_blocks = Blocks()
        self._received = 0
        self._fillers: tuple[tuple[int, int], ...] = ()
        self._unread_since = -1

    def fix_buffer(self, size: int) -> None:
        """With 0, it goes on sizing itself."""
        if size:
            self.buffer, self.is_fixed = size, True

    def take(self, number: int, data: bytes, now: int) -> bool:
        """False if it had this segment already."""
        if number < self.expected:
            return False
        is_new = number not in self._early
        if number > self.expected:
            self._early[number] = data
            self._early_blocks.add(number, number + 1)
            self._report(number)
            return is_new
        if not self.unread:
            self._unread_since = now
        self._append(data)
        if self._early:
            while self.expected in self._early:
                self._append(self._early.pop(self.expected))
            self._early_blocks.drop_before(self.expected)
            self._report()
        return True

    def _append(self, data: bytes) -> None:
        self.expected += 1
        self.unread += data
        self._received += len(data)
        self.has_ended = not data
        while self._fillers and self._fillers[0][0] < self._received:
            self._drop_filler()

    def expect_filler(self, start: int, size: int) -> None:
        """These bytes of the stream are not to be read."""
        self._fillers += ((start, start + size),)

    def _drop_filler(self) -> None:
        start, end = self._fillers[0]
        arrived, unread_from = min(end, self._received), self._received - len(self.unread)
        del self.unread[start - unread_from : arrived - unread_from]
        self._earn(arrived - start)
        self._fillers = (*[(arrived, end)] * (arrived < end), *self._fillers[1:])

    def _report(self, *latest: int) -> None:
        members = [*latest, *(start for start, _ in self.blocks if start > self.expected)]
        self.blocks = tuple(dict.fromkeys(map(self._early_blocks.around, members)))[:_BLOCKS_IN_A_HEADER]

    def read(self, most: int, now: int) -> bytes:
        unread = self.unread
        if most < len(unread):
            data = bytes(unread[:most])
            del unread[:most]
        else:
            data = bytes(unread)
            unread.clear()
        if now == self._unread_since and self.buffer < LARGEST_BUFFER:
            self._earn(len(data))
        return data

    def _earn(self, size: int) -> None:
        """A reader that keeps up earns room as fast as slow start can use it. One that lags earns none."""
        if not self.is_fixed:
            grown = self.buffer + size
            self.buffer = grown if grown < LARGEST_BUFFER else LARGEST_BUFFER

    def advertise(self) -> int:
        """Room that was offered is never taken back."""
        if (edge := self._received - len(self.unread) + self.buffer) > self.edge:
            self.edge = edge
        return self.edge

    def has_room_to_announce(self) -> bool:
        """Whether reading has freed so much more than the peer knows of that it is worth a segment."""
        offered = self.edge - self._received
        freed = self.buffer - len(self.unread) - offered
        return freed >= offered and freed >= MAX_DATA and not self.has_ended
