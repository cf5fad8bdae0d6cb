"""One end of a connection: its handshake, timer, acknowledgements and ending."""

from __future__ import annotations

import errno
from collections.abc import Callable
from typing import Any

from netsim.aio.tcp.host import Ends, Host
from netsim.aio.tcp.padding import FIRST_BYTES, filler_for
from netsim.aio.tcp.receiver import Receiver
from netsim.aio.tcp.segment import ACK, DATA, PROBE, RESET, SYN, SYN_ACK, Segment
from netsim.aio.tcp.sender import Sender
from netsim.aio.tcp.timeout import GIVE_UP, LONGEST, Timeout
from netsim.core.time import NEVER

# FINISHED has closed in good order, and still acknowledges repeats, as TIME-WAIT does. GONE answers resets.
CONNECTING, ACCEPTING, OPEN, FINISHED, GONE = range(5)


def _nothing() -> None:
    pass


class Connection:
    __slots__ = (
        "_alarm", "_clock", "_deadline", "_echo_lag", "_expiries", "_host", "_is_orphan", "_probe_interval",
        "_progress_at", "_sent_at", "_timeout", "ends", "error", "on_change", "owes_ack", "peer",
        "received_at", "receiver", "sender", "serial", "state", "user_timeout",
    )  # fmt: skip

    def __init__(self, host: Host, ends: Ends, serial: int, receive_buffer: int) -> None:
        self._host, self._clock, self.ends, self.serial = host, host.clock, ends, serial
        self.state = CONNECTING
        self.peer: Any = None
        self.error = 0
        self.user_timeout = 0
        """If not 0, it gives up after exactly this long without progress."""
        self.on_change: Callable[[], None] = _nothing
        """Called when there may be something to read, room to write, or another state."""
        self.sender, self.receiver, self._timeout = Sender(self._emit), Receiver(receive_buffer), Timeout()
        # Moving the deadline later sets no new alarm: the old one rings, and is set again.
        self._deadline = self._alarm = NEVER
        self._progress_at = self.received_at = self._sent_at = host.clock.now
        self._echo_lag = self._expiries = self._probe_interval = 0
        self.owes_ack = self._is_orphan = False

    # What the owner of the socket does.

    def open(self, syn: Segment | None = None) -> None:
        """Call the peer, or answer its call."""
        if syn is not None:
            self.state = ACCEPTING
            self._meet(syn)
        self._greet()

    def write(self, data: bytes | memoryview) -> int:
        sender = self.sender
        if not sender.board.unconfirmed and self._clock.now - self._sent_at > self._timeout.length:
            sender.reno.restart()
        if data[0] in FIRST_BYTES and (filler := filler_for(data)) and filler + len(data) <= sender.room:
            self.peer.receiver.expect_filler(sender.written, filler)
            taken = sender.write(bytes(filler) + data) - filler
        else:
            taken = sender.write(data)
        if self._deadline == NEVER:
            self._start_timer()
        return taken

    def read(self, most: int) -> bytes:
        data = self.receiver.read(most, self._clock.now)
        if not self.owes_ack and self.state == OPEN and self.receiver.has_room_to_announce():
            self._owe_ack()
        return data

    def shut(self) -> None:
        """Send nothing more, but go on receiving."""
        if self.state == OPEN and not self.sender.is_shut:
            self.sender.shut()
            if self._deadline == NEVER:
                self._start_timer()

    def close(self) -> None:
        """What was written is still delivered, unless data is left unread or more of it comes."""
        self._is_orphan, self.on_change = True, _nothing
        if self.state != OPEN or self.receiver.unread:
            return self.reset()
        self.shut()
        self._finish_if_done()

    def reset(self) -> None:
        if self.state in (OPEN, ACCEPTING):
            self._send(RESET)
        self.end(errno.ECONNRESET)

    def end(self, error: int) -> None:
        """Go without a word to the peer."""
        if self.state < FINISHED:
            self.state, self.error, self._deadline, self.owes_ack = GONE, error, NEVER, False
            self.sender = Sender(self._emit)
            self._host.release(self)
            self.on_change()

    # What comes from the network.

    def receive(self, segment: Segment) -> None:
        kind, source, number, data, expected, blocks, edge, stamp, echo = segment
        if self.owes_ack:
            self.acknowledge()
        if (self.state != OPEN or kind > PROBE) and not self._receive_rare(segment):
            return
        if source is not self.peer:
            return self._refuse(source)
        now, sender, receiver = self._clock.now, self.sender, self.receiver
        self.received_at = now
        if kind == DATA:
            if data and self._is_orphan and number >= receiver.expected:
                return self.reset()
            if number <= receiver.expected:
                self._echo_lag = now - stamp
            if not receiver.take(number, data, now):
                self._host.counts.received_twice += 1
        if kind != ACK:
            self._owe_ack()
        if edge > sender.edge:
            sender.edge = edge
        has_advanced = expected > sender.board.oldest
        if has_advanced:
            self._timeout.measure(now - echo)
            self._host.progress_at = now
        if has_advanced or blocks or sender.unsent:
            sender.acknowledge(expected, blocks)
        if has_advanced or (self._probe_interval and sender.board.unconfirmed):
            self._start_timer()
        elif self._probe_interval and not self.user_timeout:
            # A peer that answers may keep its window shut for ever.
            self._progress_at = now
        if sender.is_shut:
            self._finish_if_done()
        self.on_change()

    def _receive_rare(self, segment: Segment) -> bool:
        """The handshake, resets, and whatever comes after the end. True if there is more in the segment."""
        kind, source = segment[:2]
        if kind == RESET:
            if source is self.peer:
                self.end(errno.ECONNREFUSED if self.state == CONNECTING else errno.ECONNRESET)
        elif self.state == CONNECTING:
            self._meet(segment)
            self._owe_ack()
            self._establish(segment)
        elif self.state == GONE or source is not self.peer:
            self._refuse(source)
        elif self.state == ACCEPTING and kind == SYN:
            self._meet(segment)
            self._send(SYN_ACK)
        elif self.state == ACCEPTING:
            self._establish(segment)
            return self.state == OPEN
        elif kind not in (ACK, SYN):
            if kind == SYN_ACK:
                self._meet(segment)
            self._send(ACK)
        return False

    def _meet(self, greeting: Segment) -> None:
        _, self.peer, _, _, _, _, edge, stamp, _ = greeting
        self.sender.edge = max(self.sender.edge, edge)
        self._echo_lag = self._clock.now - stamp

    def _establish(self, segment: Segment) -> None:
        self._host.counts.connections += self.state == CONNECTING
        self.state, self._deadline, self.received_at = OPEN, NEVER, self._clock.now
        self._timeout.measure(self._clock.now - segment[-1])
        if self._expiries > 1:
            # RFC 6928 keeps the initial window after one lost greeting, but not after more.
            self.sender.reno.collapse()
        self.on_change()

    def _finish_if_done(self) -> None:
        if self.state == OPEN and self.sender.is_done:
            if self.receiver.has_ended:
                self.acknowledge()
                self.state = FINISHED
            if self.receiver.has_ended or self._is_orphan:
                self._host.release(self)

    # What goes to the network.

    def _owe_ack(self) -> None:
        """A reply that leaves at this same instant will carry it."""
        self.owes_ack = True
        self._host.owing.append(self)

    def acknowledge(self) -> None:
        if self.owes_ack:
            self._send(ACK)

    def probe(self) -> None:
        """Ask for an acknowledgement."""
        self._send(PROBE)

    def _emit(self, number: int, data: bytes, is_repeat: bool) -> None:
        self._sent_at = self._clock.now
        if is_repeat:
            self._host.counts.retransmitted += 1
        self._send(DATA, number, data)

    def _send(self, kind: int, number: int = 0, data: bytes = b"") -> None:
        receiver, now, host = self.receiver, self._clock.now, self._host
        self.owes_ack = False
        edge, echo = receiver.advertise(), now - self._echo_lag
        segment = kind, self, number, data, receiver.expected, receiver.blocks, edge, now, echo
        host.send(self.ends, host.meet if kind == SYN else self.peer.receive, segment)

    def _refuse(self, stranger: Connection) -> None:
        self._host.send(self.ends, stranger.receive, reset_from(self))

    def _greet(self) -> None:
        self._send(SYN if self.state == CONNECTING else SYN_ACK)
        self._wait(self._timeout.length)

    # The timer. It resends what is in flight or, when the peer has no room, asks whether it has some now.

    def _start_timer(self) -> None:
        self._progress_at, self._probe_interval = self._clock.now, 0
        if self.sender.board.unconfirmed:
            self._wait(self._timeout.length)
        elif self.sender.unsent:
            self._probe_interval = self._timeout.length
            self._wait(self._probe_interval)
        else:
            self._deadline = NEVER

    def _wait(self, length: int) -> None:
        deadline = self._clock.now + length
        if self.user_timeout:
            deadline = max(min(deadline, self._progress_at + self.user_timeout), self._clock.now + 1)
        self._deadline = deadline
        if deadline < self._alarm:
            self._alarm = deadline
            self._host.wake_at(deadline, self._ring)

    def _ring(self) -> None:
        now = self._clock.now
        if now != self._alarm:
            return
        self._alarm = NEVER
        if self._deadline > now:
            if self._deadline != NEVER:
                self._wait(self._deadline - now)
        elif now - self._progress_at >= (self.user_timeout or GIVE_UP):
            self.end(errno.ETIMEDOUT)
        elif self._probe_interval:
            self.probe()
            self._probe_interval = min(2 * self._probe_interval, LONGEST)
            self._wait(self._probe_interval)
        else:
            self._expiries += 1
            self._host.counts.timeouts += 1
            self._timeout.back_off()
            if self.state == OPEN:
                self.sender.time_out()
                self._wait(self._timeout.length)
            else:
                self._greet()


def reset_from(source: Connection | None) -> Segment:
    return RESET, source, 0, b"", 0, (), 0, 0, 0
