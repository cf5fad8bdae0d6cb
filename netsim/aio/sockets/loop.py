"""The loop's methods for sockets. Most are asyncio's own, which are given simulated sockets to work on."""

from __future__ import annotations

import asyncio
import socket
from asyncio.selector_events import BaseSelectorEventLoop
from asyncio.sslproto import SSLProtocol
from asyncio.trsock import TransportSocket
from collections.abc import Iterable
from contextvars import copy_context
from functools import wraps
from typing import Any

from netsim.aio.callbacks import CallbackLoop
from netsim.aio.hosts import check_ipv4, plain
from netsim.aio.refusals import NotSimulated
from netsim.aio.sockets.adoption import Adopted, Adopter, can_adopt
from netsim.aio.sockets.base import SimulatedSocket, Sockets
from netsim.aio.sockets.datagram import DatagramSocket
from netsim.aio.sockets.endpoint import Endpoint
from netsim.aio.sockets.options import REUSE_PORT
from netsim.aio.sockets.readiness import Descriptor
from netsim.aio.sockets.stream import StreamSocket
from netsim.aio.sockets.transports import DatagramTransport, StreamTransport, spare_from_copying
from netsim.core.notebook import NODE

_stock: Any = BaseSelectorEventLoop


class _Transports:
    """asyncio enters each transport here. Its socket then holds it, out of the garbage collector's reach."""

    def __setitem__(self, descriptor: Descriptor, transport: Any) -> None:
        descriptor.socket.transport = transport


class SocketLoop(CallbackLoop):
    sockets: Sockets
    adopter: Adopter
    _transports = _Transports()

    async def getaddrinfo(self, host: Any, port: Any, **hints: Any) -> Any:
        return self.sockets.hosts.address_info(host, port, **hints)

    async def getnameinfo(self, sockaddr: Any, flags: int = 0) -> tuple[str, str]:
        host, port = self.sockets.hosts.resolve(sockaddr)
        return host, str(port)

    async def create_connection(
        self, protocol_factory: Any, *args: Any, sock: Any = None, **options: Any
    ) -> Any:
        twin = None if sock is None else self.adopter.twin_of(sock)
        return await super().create_connection(protocol_factory, *args, sock=twin, **options)

    async def _ensure_resolved(self, address: Any, *, loop: Any, **hints: Any) -> Any:
        return await self.getaddrinfo(*address[:2], **hints)

    async def _connect_sock(self, exceptions: list[Any], info: Any, local_infos: Any = None) -> Any:
        sock = StreamSocket(self.sockets)
        try:
            if local_infos:
                sock.bind(local_infos[0][4])
            await self.sock_connect(sock, info[4])
        except BaseException as error:
            sock.close()
            exceptions.append([error])
            raise
        return sock

    async def sock_connect(self, sock: Any, address: Any) -> None:
        connected = self.create_future()
        _stock._sock_connect(self, connected, self.adopter.twin_of(sock), address)
        await connected

    async def connect_accepted_socket(self, protocol_factory: Any, sock: Any, **options: Any) -> Any:
        return await super().connect_accepted_socket(protocol_factory, self.adopter.twin_of(sock), **options)

    async def create_server(
        self, protocol_factory: Any, host: Any = None, port: Any = None, *, sock: Any = None, **options: Any
    ) -> Any:
        if (host is None and port is None) == (sock is None):
            raise ValueError("create_server takes either host and port, or sock")
        check_ipv4(options.get("family", 0))
        start_serving = options.pop("start_serving", True)
        bound: list[Any] = [] if sock is None else [self.adopter.twin_of(sock)]
        try:
            for each in self._distinct(host) if sock is None else ():
                bound.append(listening := StreamSocket(self.sockets))
                for name, option in (("reuse_port", REUSE_PORT), ("keep_alive", socket.SO_KEEPALIVE)):
                    if options.get(name):
                        listening.setsockopt(socket.SOL_SOCKET, option, True)
                listening.bind((each, port))
            server: Any = await super().create_server(
                protocol_factory, sock=bound[0], start_serving=False, **options
            )
        except BaseException:
            for listening in bound if sock is None else ():
                listening.close()
            raise
        # A socket that was given is kept, since dropping it would close it.
        server._sockets, server._given = bound, sock
        if start_serving:
            await server.start_serving()
        return server

    def _distinct(self, hosts: Any) -> list[Any]:
        """One host for each node that is named."""
        if isinstance(hosts, str | bytes) or not isinstance(hosts, Iterable):
            hosts = [hosts]
        # A server that asks for both loopback addresses gets the one that is simulated.
        hosts = [host for host in hosts if plain(host) != "::1"] or hosts
        return list({self.sockets.hosts.node_of(host, NODE.get()): host for host in hosts}.values())

    def _start_serving(self, protocol_factory: Any, sock: Any, *args: Any, **options: Any) -> None:
        """What a server does for its clients, it does on its own node."""

        def make_protocol() -> Any:
            try:
                return protocol_factory()
            except Exception as error:
                # asyncio would say nothing.
                self.call_exception_handler(
                    {"message": "A server's protocol factory failed", "exception": error}
                )
                raise

        context = sock.on_its_node(copy_context())
        context.run(_stock._start_serving, self, make_protocol, sock, *args, **options)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """Some versions of asyncio report a server's handler as failed if a crash or the end cancels it."""
        callback = getattr(context.get("handle"), "_callback", None)
        is_of_streams = getattr(callback, "__module__", None) == asyncio.streams.__name__
        if not (is_of_streams and isinstance(context.get("exception"), asyncio.CancelledError)):
            super().call_exception_handler(context)

    def _make_socket_transport(self, sock: Any, protocol: Any, waiter: Any = None, **options: Any) -> Any:
        return StreamTransport(self, sock, protocol, waiter, **options)

    def _make_ssl_transport(
        self, sock: Any, protocol: Any, context: Any, waiter: Any = None, **options: Any
    ) -> Any:
        beneath = {name: options.pop(name, None) for name in ("extra", "server")}
        secure: Any = SSLProtocol(self, protocol, context, waiter, **options)
        self._make_socket_transport(sock, secure, **beneath)
        return spare_from_copying(secure._app_transport)

    async def start_tls(self, *args: Any, **options: Any) -> Any:
        transport = await super().start_tls(*args, **options)
        return transport and spare_from_copying(transport)

    async def create_datagram_endpoint(  # type: ignore[override]
        self,
        protocol_factory: Any,
        local_addr: Any = None,
        remote_addr: Any = None,
        *,
        family: int = 0,
        proto: int = 0,
        flags: int = 0,
        reuse_port: bool | None = None,
        allow_broadcast: bool | None = None,
        sock: Any = None,
    ) -> Any:
        if sock is not None:
            if local_addr or remote_addr or family or proto or flags or reuse_port or allow_broadcast:
                raise ValueError("socket modifier keyword arguments can not be used when sock is specified")
            return await super().create_datagram_endpoint(protocol_factory, sock=self.adopter.twin_of(sock))
        check_ipv4(family, proto)
        bound = DatagramSocket(self.sockets)
        try:
            bound.setsockopt(socket.SOL_SOCKET, REUSE_PORT, bool(reuse_port))
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, bool(allow_broadcast))
            bound.bind(local_addr or (None, 0))
            if remote_addr is not None:
                bound.connect(remote_addr)
            endpoint = Endpoint(bound, protocol := protocol_factory())
            await asyncio.sleep(0)
        except BaseException:
            bound.abort()
            raise
        return endpoint, protocol

    def _make_datagram_transport(self, *args: Any, **options: Any) -> Any:
        return DatagramTransport(self, *args, **options)

    # In place of a selector.

    def _socket_at(self, file: Any) -> SimulatedSocket | None:
        """`file` is a descriptor or has one. None if it is closed, or real."""
        if type(file) is Descriptor:
            return file.socket
        if isinstance(file, TransportSocket | SimulatedSocket):
            return self._socket_at(file.fileno())
        sock = self.adopter.numbered(file) if isinstance(file, int) else file
        is_ours = isinstance(sock, Adopted) or (can_adopt(sock) and sock.type == socket.SOCK_DGRAM)
        return self.adopter.twin_of(sock) if is_ours else None

    def _watched(self, file: Any) -> SimulatedSocket:
        if (sock := self._socket_at(file)) is None:
            raise NotSimulated(
                f"{file!r} cannot be watched: real sockets and files are outside the simulation"
            )
        return sock

    def _add_reader(self, file: Any, callback: Any, *args: Any) -> Any:
        return self._watched(file).watch_reading(callback, args)

    def _add_writer(self, file: Any, callback: Any, *args: Any) -> Any:
        return self._watched(file).watch_writing(callback, args)

    def _remove_reader(self, file: Any) -> bool:
        if (sock := self._socket_at(file)) is None or sock.reader is None:
            return False
        sock.watch_reading(None)
        return True

    def _remove_writer(self, file: Any) -> bool:
        if (sock := self._socket_at(file)) is None or sock.writer is None:
            return False
        sock.watch_writing(None)
        return True

    def _ensure_fd_no_transport(self, file: Any) -> None:
        if (sock := self._socket_at(file)) and sock.transport and not sock.transport.is_closing():
            raise RuntimeError(f"File descriptor {file!r} is used by transport {sock.transport!r}")


def _on_the_twin(method: Any) -> Any:
    @wraps(method)
    async def call(self: SocketLoop, sock: Any, *args: Any, **options: Any) -> Any:
        return await method(self, self.adopter.twin_of(sock), *args, **options)

    return call


for _verb in ("accept", "recv", "recv_into", "recvfrom", "recvfrom_into", "sendall", "sendto"):
    setattr(SocketLoop, f"sock_{_verb}", _on_the_twin(getattr(_stock, f"sock_{_verb}")))
    setattr(SocketLoop, f"_sock_{_verb}", getattr(_stock, f"_sock_{_verb}"))
for _name in (
    *("add_reader", "add_writer", "remove_reader", "remove_writer", "_stop_serving"),
    *("_accept_connection", "_accept_connection2", "_sock_connect_cb", "_sock_read_done", "_sock_write_done"),
):
    setattr(SocketLoop, _name, getattr(_stock, _name))
