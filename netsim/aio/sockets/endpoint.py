"""One end of simulated UDP, as the protocol object sees it."""

from __future__ import annotations

import asyncio
import sys
from asyncio.trsock import TransportSocket
from collections import deque
from typing import Any

from netsim.aio.hosts import Address
from netsim.aio.sockets.datagram import DatagramSocket
from netsim.aio.tasks import Shared

# Before this, the stock loop passes over an empty datagram.
_SENDS_EMPTY = sys.version_info >= (3, 13)


class Endpoint(asyncio.transports._FlowControlMixin, asyncio.DatagramTransport, Shared):
    """asyncio's own transport would do, but this one is handed each datagram, which is much quicker."""

    _loop: asyncio.AbstractEventLoop

    def __init__(self, sock: DatagramSocket, protocol: Any) -> None:
        self._sock, self.peer = sock, sock.peer
        extra = {"sockname": sock.address, "peername": sock.peer, "socket": TransportSocket(sock)}  # type: ignore[arg-type]
        super().__init__(extra, asyncio.get_running_loop())
        sock.transport, sock.receive = self, self.receive
        self._exchange = sock.sockets.udp
        self._protocol = protocol
        self._closing = self._paused = False
        self._unread: deque[tuple[bytes, Address]] = deque()
        self._soon(protocol.connection_made, self)

    def __repr__(self) -> str:
        return "<simulated UDP endpoint {}:{}{}>".format(*self._sock.address, " closed" * self._closing)

    def _soon(self, callback: Any, *args: Any) -> None:
        self._loop.call_soon(callback, *args, context=self._sock.context)

    def sendto(self, data: Any, addr: Any = None) -> None:
        if type(data) is not bytes:
            if not isinstance(data, bytes | bytearray | memoryview):
                raise TypeError(f"data argument must be a bytes-like object, not {type(data).__name__!r}")
            data = bytes(data)
        if self.peer is not None:
            if addr not in (None, self.peer) and self._exchange.hosts.resolve(addr) != self.peer:
                raise ValueError(f"Invalid address: must be None or {self.peer}")
            addr = self.peer
        if not self._closing and (data or _SENDS_EMPTY):
            try:
                self._exchange.send(self._sock, data, addr)
            except OSError as error:
                self._protocol.error_received(error)

    def receive(self, data: bytes, sender: Address) -> None:
        if self._paused or self._unread:
            self._unread.append((data, sender))
        elif not self._closing:
            self._protocol.datagram_received(data, sender)

    def _read_on(self) -> None:
        if self._unread and self.is_reading():
            self._soon(self._read_on)
            self._protocol.datagram_received(*self._unread.popleft())

    def is_reading(self) -> bool:
        return not (self._paused or self._closing)

    def pause_reading(self) -> None:
        self._paused = True

    def resume_reading(self) -> None:
        self._paused = False
        self._soon(self._read_on)

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self._sock.close()
            if not self._loop.is_closed():
                self._soon(self._protocol.connection_lost, None)

    abort = close

    def _force_close(self, error: None) -> None:
        self.close()

    def is_closing(self) -> bool:
        return self._closing

    def get_protocol(self) -> Any:
        return self._protocol

    def set_protocol(self, protocol: Any) -> None:
        self._protocol = protocol

    def get_write_buffer_size(self) -> int:
        """A datagram leaves at once. Queues belong to the links."""
        return 0
