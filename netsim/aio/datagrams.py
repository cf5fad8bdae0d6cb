"""UDP over the simulated links."""

from __future__ import annotations

import asyncio
import contextvars
import errno
from typing import Any, Protocol

from netsim.aio.carrier import Carrier
from netsim.aio.hosts import LOOPBACK, Address, Hosts, Ports, is_this_node, os_error, port_number
from netsim.kernel.post import Post
from netsim.network.topology import NO_ARC

MAX_DATAGRAM = 65_507

# The data, the sender's address, and the node and port that it is for.
Datagram = tuple[bytes, Address, int, int]


class Bound(Protocol):
    """What holds a UDP port."""

    node: int
    address: Address
    peer: Address | None
    context: contextvars.Context

    def receive(self, data: bytes, sender: Address) -> None: ...


class Exchange:
    """Carries datagrams between ports."""

    def __init__(self, loop: asyncio.AbstractEventLoop, hosts: Hosts, carrier: Carrier, post: Post) -> None:
        self.hosts = hosts
        self.ports: Ports[Bound] = Ports()
        self._loop, self._carrier, self._down = loop, carrier, post.down
        self._known, self._first_arc, self._arrive = hosts.known, carrier.routes.first_arc, self._deliver
        self._sent = self._delivered = self._unsendable = self._unheard = 0
        self._first_error = ""

    def send(self, source: Bound, data: bytes, address: Any) -> None:
        try:
            host, port = address
        except (TypeError, ValueError):
            raise TypeError(f"sendto needs an address (host, port), not {address!r}") from None
        if type(port) is not int or not 0 <= port <= 65_535:
            port = port_number(port)
        try:
            if (node := self._known.get(host)) is None:
                node = self.hosts.node_of(host, source.node)
            arc = NO_ARC if node == source.node else self._first_arc(source.node, node)
            if arc == NO_ARC and node != source.node:
                raise os_error(errno.ENETUNREACH, address)
            if len(data) > MAX_DATAGRAM:
                raise os_error(errno.EMSGSIZE, address)
        except OSError as error:
            self._unsendable += 1
            self._first_error = self._first_error or str(error)
            raise
        self._sent += 1
        if arc != NO_ARC:
            self._carrier.send(arc, (node, len(data), self._arrive, (data, source.address, node, port)))
        elif not self._down[node]:
            sender = (LOOPBACK, source.address[1]) if is_this_node(host) else source.address
            self._deliver((data, sender, node, port))

    def _deliver(self, datagram: Datagram) -> None:
        data, sender, node, port = datagram
        bound = self.ports.find(node, port, sender)
        if bound is None or (bound.peer not in (None, sender) and not self._is_peer(bound, sender)):
            self._unheard += 1
        else:
            self._delivered += 1
            self._loop.call_soon(bound.receive, data, sender, context=bound.context)

    def _is_peer(self, bound: Bound, sender: Address) -> bool:
        """A node's own ports can be addressed in two ways."""
        peer: Any = bound.peer
        return peer[1] == sender[1] and {peer[0], sender[0]} == {LOOPBACK, bound.address[0]}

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
