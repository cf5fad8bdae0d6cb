"""One end of simulated UDP, as the protocol object sees it."""

from __future__ import annotations

import asyncio
import contextvars
import socket
from typing import TYPE_CHECKING, Any

from netsim.aio.tasks import LIFE, Shared
from netsim.network.addresses import address_of

if TYPE_CHECKING:
    from netsim.aio.datagrams import Exchange

Address = tuple[str, int]


class _SocketView:
    """What libraries ask of `get_extra_info("socket")` to learn their own address."""

    family, type, proto = socket.AF_INET, socket.SOCK_DGRAM, 0

    def __init__(self, name: Address) -> None:
        self._name = name

    def getsockname(self) -> Address:
        return self._name


class Endpoint(asyncio.DatagramTransport, Shared):
    def __init__(self, exchange: Exchange, protocol: Any, node: int, port: int, peer: Address | None) -> None:
        self.node, self.port, self.peer = node, port, peer
        self.address = address_of(node), port
        super().__init__({"sockname": self.address, "peername": peer, "socket": _SocketView(self.address)})
        self.life = LIFE.get()
        self._exchange = exchange
        self._protocol = protocol
        self.context = contextvars.copy_context()
        self._closing = False
        self._paused: list[tuple[bytes, Address]] | None = None
        self._soon(protocol.connection_made, self)

    def __repr__(self) -> str:
        return f"<simulated UDP endpoint {self.address[0]}:{self.port}{' closed' * self._closing}>"

    def _soon(self, callback: Any, *args: Any) -> None:
        self._exchange.loop.call_soon(callback, *args, context=self.context)

    def sendto(self, data: Any, addr: Any = None) -> None:
        if type(data) is not bytes:
            if not isinstance(data, bytes | bytearray | memoryview):
                raise TypeError(f"data argument must be a bytes-like object, not {type(data).__name__!r}")
            data = bytes(data)
        if self.peer is not None:
            if addr not in (None, self.peer):
                raise ValueError(f"Invalid address: must be None or {self.peer}")
            addr = self.peer
        if not self._closing:
            try:
                self._exchange.send(self, data, addr)
            except OSError as error:
                self._protocol.error_received(error)

    def receive(self, data: bytes, sender: Address) -> None:
        if self._paused is not None:
            self._paused.append((data, sender))
        elif not self._closing:
            self._protocol.datagram_received(data, sender)

    def pause_reading(self) -> None:
        self._paused = self._paused or []

    def resume_reading(self) -> None:
        waiting, self._paused = self._paused or [], None
        for data, sender in waiting:
            self._soon(self.receive, data, sender)

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self._exchange.release(self)
            if not self._exchange.loop.is_closed():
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
