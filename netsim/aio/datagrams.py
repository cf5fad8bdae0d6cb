"""UDP over the simulated links. Each hop of a datagram is one message of the Post."""

from __future__ import annotations

import asyncio
import errno
import operator
import os
import socket
from functools import partial
from typing import Any

from netsim.aio.refusals import NotSimulated
from netsim.aio.routes import NO_ARC, Routes
from netsim.aio.tasks import LIFE, NODE
from netsim.aio.transport import Address, Endpoint
from netsim.core.errors import InputError
from netsim.engines.simpy import SimpyEngine
from netsim.kernel.scheduler import Message
from netsim.network.addresses import address_of, node_at
from netsim.network.topology import Topology

MAX_DATAGRAM = 65_507
EPHEMERAL_PORTS = range(49_152, 65_536)
LOOPBACK, ANY = "127.0.0.1", "0.0.0.0"
_THIS_NODE = frozenset({None, "", ANY, LOOPBACK, "localhost"})

# The sender's address, and the node and port that a datagram is for.
Envelope = tuple[Address, int, int]


def _os_error(code: int, address: Any) -> OSError:
    return OSError(code, f"{os.strerror(code)}: {address!r}")


def _text(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


def _check_udp_over_ipv4(family: int, proto: int) -> None:
    if family not in (socket.AF_UNSPEC, socket.AF_INET) or proto not in (0, socket.IPPROTO_UDP):
        raise NotSimulated("only UDP over IPv4 is simulated; leave family and proto out")


def _port(port: Any) -> int:
    if isinstance(port := _text(port) or 0, str):
        port = int(port) if port.isdecimal() else socket.getservbyname(port, "udp")
    number = operator.index(port)
    if not 0 <= number <= 65_535:
        raise OverflowError(f"port must be 0-65535, not {number}")
    return number


class Exchange:
    """Binds endpoints to nodes and ports, and carries datagrams between them."""

    def __init__(self, loop: asyncio.AbstractEventLoop, engine: SimpyEngine, topology: Topology) -> None:
        self._loop, self._engine = loop, engine
        self._topology, self._post = topology, engine.kernel.post
        self._envelope: Envelope | None = None
        self.routes = Routes(self._topology, self._post)
        self.in_flight = 0
        self._endpoints: dict[tuple[int, int], Endpoint] = {}
        self._hosts: dict[str, int] = {}
        self._ports_given: dict[int, int] = {}
        self._sent = self._delivered = self._unsendable = self._unheard = 0
        self._first_error = ""

    async def open(
        self,
        protocol_factory: Any,
        local_addr: Any = None,
        remote_addr: Any = None,
        *,
        family: int = 0,
        proto: int = 0,
        flags: int = 0,
        **options: Any,
    ) -> tuple[Endpoint, Any]:
        _check_udp_over_ipv4(family, proto)
        if (life := LIFE.get()) is not None and life.has_ended:
            raise asyncio.CancelledError
        for name in (name for name, value in options.items() if value):
            raise NotSimulated(f"create_datagram_endpoint cannot take {name} in simulated time")
        host, port = local_addr or (None, 0)
        node = self._node_of(host, NODE.get())
        peer = None if remote_addr is None else self.resolve(remote_addr)
        port = _port(port) or self._free_port(node)
        if (node, port) in self._endpoints:
            raise _os_error(errno.EADDRINUSE, (address_of(node), port))
        protocol = protocol_factory()
        endpoint = self._endpoints[node, port] = Endpoint(self, protocol, node, port, peer)
        if life is not None:
            life.transports[endpoint] = None
        try:
            await asyncio.sleep(0)
        except BaseException:
            endpoint.close()
            raise
        return endpoint, protocol

    def _node_of(self, host: Any, here: int | None) -> int:
        """The node that an address or a node's name stands for."""
        if (host := _text(host)) in self._hosts:
            return self._hosts[host]
        if host in _THIS_NODE:
            if here is None:
                raise InputError(
                    f"which node is {host or 'this endpoint'} on? Give sim.address(node) as the local "
                    "address, or open the endpoint inside `with netsim.aio.at_node(node):`"
                )
            return here
        if not isinstance(host, str):
            raise TypeError(f"a host is a string such as sim.address(0), not {host!r}")
        if ":" in host and host not in self._topology.names:
            raise NotSimulated(f"only IPv4 is simulated, so {host!r} cannot be used; use sim.address(node)")
        if (node := node_at(host, self._topology.nodes)) is None:
            try:
                node = self._topology.index(host)
            except InputError:
                raise socket.gaierror(
                    socket.EAI_NONAME, f"no simulated node has the address or name {host!r}"
                ) from None
        self._hosts[host] = node
        return node

    def resolve(self, address: Any) -> Address:
        host, port = address
        return LOOPBACK if _text(host) in _THIS_NODE else address_of(self._node_of(host, None)), _port(port)

    def address_info(
        self, host: Any, port: Any, *, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
    ) -> list[Any]:
        _check_udp_over_ipv4(family, proto)
        address = self.resolve((host, port))
        if _text(host) == ANY or (host is None and flags & socket.AI_PASSIVE):
            address = ANY, address[1]
        return [(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_UDP, "", address)]

    def _free_port(self, node: int) -> int:
        """Ports are given in turn, so that a late answer to a closed endpoint does not reach the next one."""
        for _ in EPHEMERAL_PORTS:
            given = self._ports_given[node] = self._ports_given.get(node, -1) + 1
            if (node, port := EPHEMERAL_PORTS[given % len(EPHEMERAL_PORTS)]) not in self._endpoints:
                return port
        raise _os_error(errno.EADDRINUSE, (address_of(node), 0))

    def release(self, endpoint: Endpoint) -> None:
        del self._endpoints[endpoint.node, endpoint.port]
        if endpoint.life is not None:
            del endpoint.life.transports[endpoint]

    def close_unowned(self) -> None:
        for endpoint in [each for each in self._endpoints.values() if each.life is None]:
            endpoint.close()

    def send(self, source: Endpoint, data: bytes, address: Any) -> None:
        try:
            host, port = address
        except (TypeError, ValueError):
            raise TypeError(f"sendto needs an address (host, port), not {address!r}") from None
        if type(port) is not int or not 0 <= port <= 65_535:
            port = _port(port)
        try:
            if (node := self._hosts.get(host)) is None:
                node = self._node_of(host, source.node)
            arc = NO_ARC if node == source.node else self.routes.first_arc(source.node, node)
            if arc == NO_ARC and node != source.node:
                raise _os_error(errno.ENETUNREACH, address)
            if len(data) > MAX_DATAGRAM:
                raise _os_error(errno.EMSGSIZE, address)
        except OSError as error:
            self._unsendable += 1
            self._first_error = self._first_error or str(error)
            raise
        self._sent += 1
        if arc != NO_ARC:
            self._post.backlog.check_room(self._engine.bytes_per_event + len(data))
            self._forward(arc, data, (source.address, node, port))
        elif not self._post.down[node]:
            sender = (LOOPBACK, source.port) if _text(host) in _THIS_NODE else source.address
            self._deliver(data, (sender, node, port))

    def _forward(self, arc: int, data: bytes, envelope: Envelope) -> None:
        """Send one hop. The Post hands what it lets through to `push_message` here, not to the engine's."""
        post: Any = self._post
        post.scheduler, self._envelope = self, envelope
        try:
            post.transmit(arc, data, len(data))
        finally:
            post.scheduler = self._engine

    def push_message(self, message: Message) -> None:
        self.in_flight += 1
        self._engine.push_message(message, partial(self._arrive, self._envelope))

    def _arrive(self, envelope: Any, message: Message) -> None:
        _, order, arc, sent_slot, data = message
        self.in_flight -= 1
        if self._post.arrive(order, arc, sent_slot):
            if (node := self._post.targets[arc]) == envelope[1]:
                self._deliver(data, envelope)
            else:
                self._forward(self.routes.next_arc(node, envelope[1]), data, envelope)

    def _deliver(self, data: bytes, envelope: Envelope) -> None:
        sender, node, port = envelope
        endpoint = self._endpoints.get((node, port))
        if endpoint is None or (endpoint.peer not in (None, sender) and not self._is_peer(endpoint, sender)):
            self._unheard += 1
        else:
            self._delivered += 1
            self._loop.call_soon(endpoint.receive, data, sender, context=endpoint.context)

    def _is_peer(self, endpoint: Endpoint, sender: Address) -> bool:
        """A node's own endpoints can be addressed in two ways."""
        peer: Any = endpoint.peer
        return peer[1] == sender[1] and {peer[0], sender[0]} == {LOOPBACK, endpoint.address[0]}

    def report(self) -> dict[str, Any]:
        """Datagrams from end to end. The ledger counts each of their hops."""
        counts = {
            "sent": self._sent,
            "delivered": self._delivered,
            "no_listener": self._unheard,
            "unsendable": self._unsendable,
        }
        return {"datagrams": counts} if any(counts.values()) else {}

    def notes(self) -> list[str]:
        notes = []
        if self._unsendable:
            notes.append(
                f"{self._unsendable:,} datagram(s) could not be sent. The first: {self._first_error}"
            )
        if self._unheard:
            notes.append(
                f"{self._unheard:,} datagram(s) reached a port where nothing was listening for them."
            )
        return notes
