"""The outgoing half of a connection: what to send next, and when the windows allow it."""

from collections.abc import Callable

from netsim.aio.tcp.congestion import Reno
from netsim.aio.tcp.scoreboard import Scoreboard
from netsim.aio.tcp.segment import MAX_DATA, Block

SMALLEST_BUFFER, LARGEST_BUFFER = 64 * 1024, 4 * 2**20


class Sender:
    __slots__ = (
        "_emit", "_is_recovering", "_offset", "_recovery_ends", "board", "edge", "fixed_buffer", "is_shut",
        "owes_fin", "reno", "unsent",
    )  # fmt: skip

    def __init__(self, emit: Callable[[int, bytes, bool], None]) -> None:
        """`emit(number, data, is_repeat)` puts a segment on the network."""
        self._emit = emit
        self.board, self.reno = Scoreboard(), Reno()
        self.unsent = bytearray()
        self.fixed_buffer = 0
        # How far into the stream this has sent, and how far the peer has room.
        self._offset = self.edge = 0
        self.is_shut = self.owes_fin = False
        # Losses of segments before this number belong to congestion that was answered already.
        self._recovery_ends = 0
        self._is_recovering = False

    @property
    def buffer(self) -> int:
        """The bytes that it will hold. Like Linux's, it keeps ahead of the congestion window."""
        size = 2 * self.reno.window * MAX_DATA
        return self.fixed_buffer or (
            SMALLEST_BUFFER if size < SMALLEST_BUFFER else LARGEST_BUFFER if size > LARGEST_BUFFER else size
        )

    @property
    def room(self) -> int:
        return self.buffer - len(self.unsent) - self.board.size

    def wants_more(self) -> bool:
        """As on Linux, a writer is woken once a third of the buffer is free."""
        return 3 * (len(self.unsent) + self.board.size) <= 2 * self.buffer

    @property
    def written(self) -> int:
        return self._offset + len(self.unsent)

    @property
    def is_done(self) -> bool:
        return self.is_shut and not self.owes_fin and not self.board.unconfirmed

    def write(self, data: bytes | memoryview) -> int:
        """Take as much as there is room for, and tell how much that was."""
        size, board = len(data), self.board
        if size <= MAX_DATA and not (self.unsent or board.unconfirmed) and self._offset + size <= self.edge:
            # A request or a reply on a quiet connection. No window or buffer is too small for it.
            self._offset += size
            self._emit(board.add(data := bytes(data)), data, False)
            self.reno.note_flight(1, board.oldest, board.following)
            return size
        taken = max(min(size, self.room), 0)
        self.unsent += memoryview(data)[:taken]
        self.push()
        return taken

    def shut(self) -> None:
        if not self.is_shut:
            self.is_shut = self.owes_fin = True
            self.push()

    def acknowledge(self, expected: int, blocks: tuple[Block, ...]) -> None:
        board = self.board
        if (count := expected - board.oldest) > 0:
            board.acknowledge(expected)
            if self._is_recovering:
                self._is_recovering = expected < self._recovery_ends
            else:
                self.reno.grow(count)
        if blocks and board.select(blocks) and board.oldest >= self._recovery_ends:
            self.reno.halve()
            self._is_recovering, self._recovery_ends = True, board.following
            if board.lost:
                self._resend()
        if self.unsent or board.unconfirmed or self.owes_fin:
            self.push()

    def time_out(self) -> None:
        if self.board.oldest >= self._recovery_ends:
            self.reno.halve()
        self.reno.collapse()
        self._is_recovering, self._recovery_ends = False, self.board.following
        self.board.lose_all()
        self.push()

    def push(self) -> None:
        board, unsent, window = self.board, self.unsent, self.reno.window
        while (flight := len(board.unconfirmed) - len(board.lost)) < window:
            size = MAX_DATA if len(unsent) > MAX_DATA else len(unsent)
            if board.lost:
                self._resend()
            elif size and self._offset + size <= self.edge:
                data = bytes(unsent[:size])
                del unsent[:size]
                self._offset += size
                self._emit(board.add(data), data, False)
            elif self.owes_fin and not size:
                self.owes_fin = False
                self._emit(board.add(b""), b"", False)
            elif not (self._is_recovering and board.lose_every_hole()):
                break
        self.reno.note_flight(flight, board.oldest, board.following)

    def _resend(self) -> None:
        number, _ = self.board.lost.popitem(last=False)
        self._emit(number, self.board.unconfirmed[number], True)
