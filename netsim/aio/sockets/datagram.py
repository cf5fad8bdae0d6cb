"""A UDP socket."""

from __future__ import annotations

import contextvars
import errno
import socket
import struct
from collections import deque
from collections.abc import Iterable
from typing import Any

from netsim.aio.hosts import IPV4_IN_IPV6, Address
from netsim.aio.sockets.base import SimulatedSocket, Sockets, failure
from netsim.aio.sockets.readiness import Watch

_ERROR_QUEUE = int(getattr(socket, "MSG_ERRQUEUE", 0))


class DatagramSocket(SimulatedSocket):
    type, proto = socket.SOCK_DGRAM, socket.IPPROTO_UDP

    def __init__(self, sockets: Sockets, family: int = socket.AF_INET) -> None:
        super().__init__(sockets, family)
        self.ports = sockets.udp.ports
        self.context = contextvars.copy_context()
        self.receive = self._keep
        """Takes what arrives. A transport puts its own method here."""
        self._unread: deque[tuple[bytes, Address]] = deque()

    def _keep(self, data: bytes, sender: Address) -> None:
        self._unread.append((data, sender))
        self.wake()

    def is_readable(self) -> bool:
        return bool(self._unread)

    def is_writable(self) -> bool:
        """A datagram leaves at once. Queues belong to the links."""
        return True

    def bind(self, address: Any) -> None:
        self._bind(address, self)
        self.context = self.on_its_node(self.context)

    def watch_reading(self, callback: Any, args: Any = ()) -> Watch | None:
        return self.on_its_node(contextvars.copy_context()).run(super().watch_reading, callback, args)

    def _be_bound(self) -> None:
        self._check_open()
        if self.node < 0:
            self.context.copy().run(self.bind, (None, 0))

    def connect(self, address: Any) -> None:
        peer = self.sockets.hosts.resolve(address)
        self._be_bound()
        self.peer = peer

    def sendto(self, data: Any, *flags_and_address: Any) -> int:
        self._be_bound()
        data, address = bytes(memoryview(data)), flags_and_address[-1]
        self.sockets.udp.send(self, data, address[:2] if isinstance(address, tuple) else address)
        return len(data)

    def send(self, data: Any, flags: int = 0) -> int:
        if self.peer is None:
            raise failure(errno.EDESTADDRREQ)
        return self.sendto(data, self.peer)

    def sendmsg(
        self, buffers: Iterable[Any], ancillary: Any = (), flags: int = 0, address: Any = None
    ) -> int:
        data = b"".join(buffers)
        return self.send(data) if address is None else self.sendto(data, address)

    def recvmsg(
        self, most: int, ancillary_size: int = 0, flags: int = 0
    ) -> tuple[bytes, list[Any], int, Any]:
        self._check_open()
        if not self._unread or flags & _ERROR_QUEUE:
            raise failure(errno.EAGAIN)
        data, sender = self._unread[0] if flags & socket.MSG_PEEK else self._unread.popleft()
        ancillary = []
        if ancillary_size and self.options.get(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO):
            own = socket.inet_pton(socket.AF_INET6, IPV4_IN_IPV6 + self.address[0])
            ancillary.append((socket.IPPROTO_IPV6, socket.IPV6_PKTINFO, struct.pack("16sI", own, 0)))
        return data[:most], ancillary, socket.MSG_TRUNC if len(data) > most else 0, self.shown(sender)

    def recvfrom(self, most: int, flags: int = 0) -> tuple[bytes, Any]:
        data, _, _, sender = self.recvmsg(most, 0, flags)
        return data, sender

    def recv(self, most: int, flags: int = 0) -> bytes:
        return self.recvfrom(most, flags)[0]

    def recvfrom_into(self, buffer: Any, most: int = 0, flags: int = 0) -> tuple[int, Any]:
        with memoryview(buffer).cast("B") as space:
            data, sender = self.recvfrom(most or len(space), flags)
            space[: len(data)] = data
        return len(data), sender

    def recv_into(self, buffer: Any, most: int = 0, flags: int = 0) -> int:
        return self.recvfrom_into(buffer, most, flags)[0]
