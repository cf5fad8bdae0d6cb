"""A TCP socket: bound, listening or connected."""

from __future__ import annotations

import errno
import socket
from collections.abc import Iterable
from typing import Any

from netsim.aio.sockets.base import SimulatedSocket, Sockets, failure
from netsim.aio.sockets.options import NO_DELAY
from netsim.aio.tcp.connection import CONNECTING, GONE, OPEN, Connection
from netsim.aio.tcp.keepalive import Keepalive, Schedule
from netsim.aio.tcp.receiver import FIRST_BUFFER
from netsim.aio.tcp.sender import SMALLEST_BUFFER
from netsim.aio.tcp.stack import Listener
from netsim.core.notebook import NODE


class StreamSocket(SimulatedSocket):
    type, proto = socket.SOCK_STREAM, socket.IPPROTO_TCP

    def __init__(self, sockets: Sockets, family: int = socket.AF_INET) -> None:
        super().__init__(sockets, family)
        self.ports = sockets.tcp.ports
        self._connection: Any = None
        self._listener: Listener | None = None
        self._reads_no_more = False
        self._keepalive: Keepalive | None = None
        self._limits: tuple[int, Schedule | None] = 0, None

    def is_readable(self) -> bool:
        if (connection := self._connection) is None:
            return self._listener is not None and bool(self._listener.ready)
        receiver = connection.receiver
        return bool(receiver.unread) or receiver.has_ended or connection.state == GONE or self._reads_no_more

    def is_writable(self) -> bool:
        if (connection := self._connection) is None or connection.state == CONNECTING:
            return False
        return connection.state != OPEN or connection.sender.wants_more()

    def bind(self, address: Any) -> None:
        self._bind(address, Listener(self.wake))

    def listen(self, backlog: int = 128) -> None:
        if self._connection is not None:
            raise failure(errno.EINVAL)
        if self._holder is None:
            self.bind((None, 0))
        self._listener = self._holder
        self._holder.backlog = max(backlog, 0)
        self._apply_options()

    def accept(self) -> tuple[StreamSocket, Any]:
        self._check_open()
        if self._listener is None:
            raise failure(errno.EINVAL)
        if not self._listener.ready:
            raise failure(errno.EAGAIN)
        accepted = StreamSocket(self.sockets, self.family)
        accepted.options.values.update(self.options.values)
        accepted._attach(connection := self._listener.ready.popleft())
        return accepted, self.shown(connection.ends.peer_address)

    def connect(self, address: Any) -> None:
        self._check_open()
        if self._connection is not None or self._listener is not None:
            is_under_way = self._connection is not None and self._connection.state == CONNECTING
            raise failure(errno.EALREADY if is_under_way else errno.EISCONN)
        hosts = self.sockets.hosts
        peer = hosts.resolve(address)
        node = self.node if self.node >= 0 else hosts.node_of(None, NODE.get())
        peer_node, buffer = hosts.node_of(peer[0], node), self.options.buffer(socket.SO_RCVBUF)
        self._attach(self.sockets.tcp.connect(node, self.address[1], peer_node, peer, buffer))
        raise failure(errno.EINPROGRESS)

    def _attach(self, connection: Connection) -> None:
        ends, self._connection = connection.ends, connection
        self.node, self.address, self.peer = ends.node, ends.address, ends.peer_address
        connection.on_change = self.wake
        if self.options.values:
            self._apply_options()

    def _connected(self) -> Connection:
        self._check_open()
        if self._connection is None:
            raise failure(errno.ENOTCONN)
        return self._connection

    def recv(self, most: int, flags: int = 0) -> bytes:
        """What arrived in order is given before any error, and so is a proper end."""
        connection = self._connection
        if connection is None or self.is_closed:
            connection = self._connected()
        receiver = connection.receiver
        if receiver.unread and most > 0:
            is_peek = flags and flags & socket.MSG_PEEK
            return bytes(receiver.unread[:most]) if is_peek else connection.read(most)
        if most < 0:
            raise ValueError("negative buffersize in recv")
        if receiver.has_ended or self._reads_no_more or not most:
            return b""
        raise failure(connection.error or errno.EAGAIN)

    def recv_into(self, buffer: Any, most: int = 0, flags: int = 0) -> int:
        with memoryview(buffer).cast("B") as space:
            data = self.recv(most or len(space), flags)
            space[: len(data)] = data
        return len(data)

    def send(self, data: Any, flags: int = 0) -> int:
        connection = self._connection
        if connection is None or connection.state != OPEN or connection.sender.is_shut or self.is_closed:
            connection = self._connected()
            if connection.state == CONNECTING:
                raise failure(errno.EAGAIN)
            was_reset_after_end = connection.error == errno.ECONNRESET and connection.receiver.has_ended
            raise failure(errno.EPIPE if was_reset_after_end else connection.error or errno.EPIPE)
        if type(data) is not bytes:
            data = memoryview(data).cast("B")
        if not data:
            return 0
        if taken := connection.write(data):
            return taken
        raise failure(errno.EAGAIN)

    def sendmsg(self, buffers: Iterable[Any]) -> int:
        """Only what can be taken is joined, since a transport offers its whole backlog each time."""
        parts, room = [], max(self._connected().sender.room, 1)
        for buffer in buffers:
            parts.append(part := memoryview(buffer).cast("B")[:room])
            if not (room := room - len(part)):
                break
        return self.send(b"".join(parts))

    def shutdown(self, how: int) -> None:
        connection = self._connected()
        if how != socket.SHUT_RD:
            connection.shut()
        if how != socket.SHUT_WR:
            self._reads_no_more = True
            self.wake()

    def close(self) -> None:
        if self.is_closed:
            return
        super().close()
        if self._keepalive is not None:
            self._keepalive.stop()
        has_crashed = self.life is not None and self.life.has_ended
        waiting = [*self._listener.greeted, *self._listener.ready] if self._listener else []
        for connection in [self._connection] if self._connection else waiting:
            if has_crashed:
                connection.end(errno.ECONNRESET)
            elif self._listener or self.options.resets_on_close:
                connection.reset()
            else:
                connection.close()

    def setsockopt(self, level: int, option: int, value: Any, *size: int) -> None:
        super().setsockopt(level, option, value)
        # asyncio sets this one on each connection.
        if (level, option) != NO_DELAY:
            self._apply_options()

    def _apply_options(self) -> None:
        options, connection = self.options, self._connection
        if self._listener is not None:
            self._listener.receive_buffer = options.buffer(socket.SO_RCVBUF)
        if connection is None:
            return
        connection.sender.fixed_buffer = options.buffer(socket.SO_SNDBUF)
        connection.receiver.fix_buffer(options.buffer(socket.SO_RCVBUF))
        if (limits := (options.user_timeout, options.keepalive)) != self._limits:
            if self._keepalive is not None:
                self._keepalive.stop()
            self._limits, self._keepalive = limits, self.sockets.tcp.watch_over(connection, *limits)

    def _option(self, option: int) -> Any:
        connection = self._connection
        if option == socket.SO_ERROR:
            return connection.error if connection else 0
        if option == socket.SO_ACCEPTCONN:
            return int(self._listener is not None)
        if option == socket.SO_SNDBUF:
            return connection.sender.buffer if connection else self.options.buffer(option) or SMALLEST_BUFFER
        if option == socket.SO_RCVBUF:
            return connection.receiver.buffer if connection else self.options.buffer(option) or FIRST_BUFFER
        return super()._option(option)
