"""Turns a `socket.socket` that a library made for itself into a simulated one, in place."""

from __future__ import annotations

import _socket
import errno
import socket
import weakref
from typing import Any

from netsim.aio.refusals import WAY_OUT, NotSimulated
from netsim.aio.sockets.base import SimulatedSocket, Sockets
from netsim.aio.sockets.datagram import DatagramSocket
from netsim.aio.sockets.stream import StreamSocket
from netsim.aio.sockets.transports import is_collecting
from netsim.aio.tasks import Shared

_KINDS: dict[int, Any] = {socket.SOCK_STREAM: StreamSocket, socket.SOCK_DGRAM: DatagramSocket}
_NEVER_WAIT = "bind listen shutdown getsockname getpeername getsockopt setsockopt dup detach makefile"
_MAY_WAIT = "accept connect fileno recv recv_into recvfrom recvfrom_into recvmsg send sendto sendmsg"


class Adopted(socket.socket, Shared):
    """It keeps its own timeout, and passes all else to its twin."""

    __slots__ = ()
    # An object can change its class only for one with the same slots, and this slot is no longer needed.
    twin: Any = vars(socket.socket)["_io_refs"]

    def __repr__(self) -> str:
        return repr(self.twin)

    def __del__(self) -> None:
        if self.twin.transport is None and self.twin.reader is None and not is_collecting():
            self.twin.close()
        _socket.socket.close(self)

    def close(self) -> None:
        self._closed = True
        self.twin.close()
        _socket.socket.close(self)

    def settimeout(self, seconds: float | None) -> None:
        self.twin.timeout = seconds

    def setblocking(self, blocks: bool) -> None:
        self.twin.timeout = None if blocks else 0.0

    def gettimeout(self) -> float | None:
        return self.twin.timeout

    def getblocking(self) -> bool:
        return self.twin.timeout != 0

    def connect_ex(self, address: Any) -> int:
        try:
            self.connect(address)
        except OSError as error:
            return error.errno or errno.EINVAL
        return 0

    def sendall(self, data: Any, flags: int = 0) -> None:
        rest = memoryview(data).cast("B")
        while rest := rest[self.send(rest, flags) :]:
            pass


def _passed_on(name: str, may_wait: bool) -> Any:
    def method(self: Adopted, *args: Any, **options: Any) -> Any:
        if may_wait and self.twin.timeout != 0:
            raise NotSimulated(
                f"{name} was called on a blocking socket that has a simulated address. Use "
                f"asyncio's streams, endpoints or loop.sock_* methods. {WAY_OUT}"
            )
        if not hasattr(self.twin, name):
            raise NotSimulated(f"{name} is not simulated for a socket of type {self.type.name}")
        return getattr(self.twin, name)(*args, **options)

    return method


for _name in (_NEVER_WAIT + " " + _MAY_WAIT).split():
    setattr(Adopted, _name, _passed_on(_name, _name in _MAY_WAIT.split()))


def can_adopt(sock: Any) -> bool:
    """A connected socket has a real peer, and stays real."""
    if type(sock) is not socket.socket or sock.family not in (socket.AF_INET, socket.AF_INET6):
        return False
    try:
        sock.getpeername()
    except OSError as error:
        return error.errno == errno.ENOTCONN and sock.type in _KINDS
    return False


class Adopter:
    def __init__(self, sockets: Sockets) -> None:
        self._sockets = sockets
        self.options: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
        """What simulated code has set on sockets that are still real."""
        self.by_number: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        """The real sockets whose descriptor simulated code has asked for."""

    def numbered(self, number: int) -> Any:
        sock = self.by_number.get(number)
        return sock if sock is not None and not sock._closed else None

    def twin_of(self, sock: Any) -> Any:
        """The simulated socket for one that is handed to the loop."""
        if isinstance(sock, SimulatedSocket):
            return sock
        if type(sock) is not Adopted:
            if not can_adopt(sock):
                raise NotSimulated(
                    f"{sock!r} is outside the simulation. Of real sockets, the loop takes only those of "
                    "TCP or UDP that are not connected, and makes simulated ones of them"
                )
            host, port = sock.getsockname()[:2]
            self.adopt(sock, (host, port) if port else None)
        sock.setblocking(False)
        return sock.twin

    def adopt(self, sock: Any, address: Any) -> None:
        twin = _KINDS[sock.type](self._sockets, sock.family)
        try:
            for option in self.options.get(sock, ()):
                twin.setsockopt(*option)
            if address is not None:
                twin.bind(address)
            if sock.type == socket.SOCK_STREAM and sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                twin.listen()
        except BaseException:
            twin.close()
            raise
        twin.timeout = sock.gettimeout()
        # The descriptor is given back, unless a library knows the socket by that number.
        if sock not in self.by_number.values():
            _socket.socket.close(sock)
        sock.__class__ = Adopted
        sock.twin = twin
