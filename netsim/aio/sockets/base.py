"""What simulated TCP and UDP sockets have in common."""

from __future__ import annotations

import asyncio
import errno
import itertools
import os
import socket
import struct
from collections import deque
from contextvars import Context
from typing import Any, ClassVar, Self

from netsim.aio.datagrams import Exchange
from netsim.aio.hosts import ANY, IPV4_IN_IPV6, Address, Ports, port_number
from netsim.aio.refusals import NotSimulated
from netsim.aio.sockets.options import Options
from netsim.aio.sockets.readiness import Descriptor, Watch
from netsim.aio.tasks import LIFE, Shared
from netsim.aio.tcp.stack import Stack
from netsim.core.notebook import NODE
from netsim.network.addresses import address_of


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Sockets:
    """The open sockets of one loop, and what they stand on."""

    def __init__(self, udp: Exchange, tcp: Stack, ready: deque[Any]) -> None:
        self.hosts, self.udp, self.tcp, self.ready = udp.hosts, udp, tcp, ready
        self.serials = itertools.count(1)
        self.unowned: dict[SimulatedSocket, None] = {}
        self.ignored_options: dict[str, None] = {}

    def abort_unowned(self) -> None:
        for each in list(self.unowned):
            each.abort()

    def notes(self) -> list[str]:
        names = ", ".join(self.ignored_options)
        return [f"These socket options were set, but are not simulated: {names}."] if names else []


class SimulatedSocket(Shared):
    """Has the methods of a `socket.socket`. It belongs to the coroutine agent that made it, if one did."""

    type: ClassVar[socket.SocketKind]
    proto: ClassVar[int]
    ports: Ports[Any]

    def __init__(self, sockets: Sockets, family: int = socket.AF_INET) -> None:
        self.life = LIFE.get()
        if self.life is not None and self.life.has_ended:
            raise asyncio.CancelledError
        self.sockets, self.family, self.serial = sockets, family, next(sockets.serials)
        self.options = Options(sockets.ignored_options)
        self.node = -1
        self.address: Address = ANY, 0
        self.peer: Address | None = None
        self.transport: Any = None
        self.reader: Watch | None = None
        self.writer: Watch | None = None
        self.is_closed = False
        self.timeout: float | None = 0.0
        """That of the `socket.socket` which this stands in for, if any."""
        self._holder: Any = None
        self._owner: dict[Any, None] = sockets.unowned if self.life is None else self.life.sockets
        self._owner[self] = None

    def __repr__(self) -> str:
        peer = "" if self.peer is None else " to {}:{}".format(*self.peer)
        return "<simulated socket {}:{}{}{}>".format(*self.address, peer, " closed" * self.is_closed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def is_readable(self) -> bool:
        raise NotImplementedError

    def is_writable(self) -> bool:
        raise NotImplementedError

    def wake(self) -> None:
        if self.reader is not None:
            self.reader.check()
        if self.writer is not None:
            self.writer.check()

    def watch_reading(self, callback: Any, args: Any = ()) -> Watch | None:
        """Call back while there is something to read, or with None no longer."""
        if self.reader is not None:
            self.reader.cancel()
        self.reader = (
            None if callback is None else Watch(self.sockets.ready, self.is_readable, callback, args)
        )
        return self.reader

    def watch_writing(self, callback: Any, args: Any = ()) -> Watch | None:
        if self.writer is not None:
            self.writer.cancel()
        self.writer = (
            None if callback is None else Watch(self.sockets.ready, self.is_writable, callback, args)
        )
        return self.writer

    def on_its_node(self, context: Context) -> Context:
        """A copy in which callbacks have this node's clock, pauses and addresses."""
        context = context.copy()
        if self.node >= 0:
            context.run(NODE.set, self.node)
        return context

    def _check_open(self) -> None:
        if self.is_closed:
            raise failure(errno.EBADF)

    def _bind(self, address: Any, holder: Any) -> None:
        self._check_open()
        if self.address[1]:
            raise failure(errno.EINVAL)
        node, share = self.sockets.hosts.node_of(address[0], NODE.get()), self.options.shares_port
        port = self.ports.check(node, port_number(address[1]), share)
        self.ports.bind(node, port, share, holder)
        self.node, self.address, self._holder = node, (address_of(node), port), holder

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed, self.transport = True, None
            self.watch_reading(None)
            self.watch_writing(None)
            del self._owner[self]
            if self._holder is not None:
                self.ports.release(self.node, self.address[1], self._holder)

    def abort(self) -> None:
        """Its owner has gone."""
        if self.transport is not None:
            self.transport._force_close(None)
        self.close()

    def shown(self, address: Address) -> Any:
        return address if self.family == socket.AF_INET else (IPV4_IN_IPV6 + address[0], address[1], 0, 0)

    def fileno(self) -> int:
        return -1 if self.is_closed else Descriptor(self)

    def getsockname(self) -> Any:
        self._check_open()
        return self.shown(self.address)

    def getpeername(self) -> Any:
        self._check_open()
        if self.peer is None:
            raise failure(errno.ENOTCONN)
        return self.shown(self.peer)

    def setsockopt(self, level: int, option: int, value: Any, *size: int) -> None:
        self._check_open()
        self.options.set(level, option, value)

    def getsockopt(self, level: int, option: int, size: int = 0) -> Any:
        self._check_open()
        value = self._option(option) if level == socket.SOL_SOCKET else self.options.get(level, option)
        if size:
            return (struct.pack("i", value) if isinstance(value, int) else value).ljust(size, b"\0")[:size]
        return value

    def _option(self, option: int) -> Any:
        return self.type if option == socket.SO_TYPE else self.options.get(socket.SOL_SOCKET, option)

    def gettimeout(self) -> float:
        return 0.0

    def getblocking(self) -> bool:
        return False

    def settimeout(self, seconds: float | None) -> None:
        if seconds != 0:
            raise NotSimulated("a simulated socket cannot block, since time passes only at an `await`")

    def setblocking(self, blocks: bool) -> None:
        self.settimeout(None if blocks else 0)

    def get_inheritable(self) -> bool:
        return False

    def dup(self) -> Any:
        raise NotSimulated("a simulated socket has no descriptor of its own to duplicate, detach or wrap")

    detach = makefile = dup
