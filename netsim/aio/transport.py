"""One end of simulated UDP, as the protocol object sees it."""

from __future__ import annotations

import asyncio
import contextvars
import errno
import os
import socket
import sys
from collections import deque
from typing import Any, Protocol

from netsim.aio.refusals import NotSimulated
from netsim.aio.tasks import LIFE, Shared
from netsim.network.addresses import address_of

Address = tuple[str, int]

# Before this, the stock loop passes over an empty datagram.
_SENDS_EMPTY = sys.version_info >= (3, 13)


class Carrier(Protocol):
    """What an endpoint needs of the network."""

    def resolve(self, address: Any) -> Address: ...
    def send(self, source: Endpoint, data: bytes, address: Any) -> None: ...
    def release(self, endpoint: Endpoint) -> None: ...


class _SocketView:
    """What libraries ask of `get_extra_info("socket")`."""

    family, type, proto = socket.AF_INET, socket.SOCK_DGRAM, 0

    def __init__(self, name: Address, peer: Address | None) -> None:
        self._name, self._peer = name, peer

    def getsockname(self) -> Address:
        return self._name

    def getpeername(self) -> Address:
        if self._peer is None:
            raise OSError(errno.ENOTCONN, os.strerror(errno.ENOTCONN))
        return self._peer

    def setsockopt(self, level: int, option: int, *value: Any) -> None:
        """Buffers have no bounds here, so any size that is asked for is granted."""
        if level != socket.SOL_SOCKET or option not in (socket.SO_RCVBUF, socket.SO_SNDBUF):
            raise NotSimulated("of the socket options, only SO_RCVBUF and SO_SNDBUF are simulated")


class Endpoint(asyncio.transports._FlowControlMixin, asyncio.DatagramTransport, Shared):
    _loop: asyncio.AbstractEventLoop

    def __init__(self, carrier: Carrier, protocol: Any, node: int, port: int, peer: Address | None) -> None:
        self.node, self.port, self.peer = node, port, peer
        self.address = address_of(node), port
        extra = {"sockname": self.address, "peername": peer, "socket": _SocketView(self.address, peer)}
        super().__init__(extra, asyncio.get_running_loop())
        self.life = LIFE.get()
        self._carrier = carrier
        self._protocol = protocol
        self.context = contextvars.copy_context()
        self._closing = self._paused = False
        self._unread: deque[tuple[bytes, Address]] = deque()
        self._soon(protocol.connection_made, self)

    def __repr__(self) -> str:
        return f"<simulated UDP endpoint {self.address[0]}:{self.port}{' closed' * self._closing}>"

    def _soon(self, callback: Any, *args: Any) -> None:
        self._loop.call_soon(callback, *args, context=self.context)

    def sendto(self, data: Any, addr: Any = None) -> None:
        if type(data) is not bytes:
            if not isinstance(data, bytes | bytearray | memoryview):
                raise TypeError(f"data argument must be a bytes-like object, not {type(data).__name__!r}")
            data = bytes(data)
        if self.peer is not None:
            if addr not in (None, self.peer) and self._carrier.resolve(addr) != self.peer:
                raise ValueError(f"Invalid address: must be None or {self.peer}")
            addr = self.peer
        if not self._closing and (data or _SENDS_EMPTY):
            try:
                self._carrier.send(self, data, addr)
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
            self._carrier.release(self)
            if not self._loop.is_closed():
                self._soon(self._protocol.connection_lost, None)

    abort = close

    def is_closing(self) -> bool:
        return self._closing

    def get_protocol(self) -> Any:
        return self._protocol

    def set_protocol(self, protocol: Any) -> None:
        self._protocol = protocol

    def get_write_buffer_size(self) -> int:
        """A datagram leaves at once. Queues belong to the links."""
        return 0
