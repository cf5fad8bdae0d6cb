"""The TCP of all nodes: which ports listen, which connections exist, and their way to the network."""

from __future__ import annotations

import errno
import itertools
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from netsim.aio.carrier import Carrier
from netsim.aio.hosts import LOOPBACK, Address, Ports, os_error
from netsim.aio.tcp.connection import ACCEPTING, OPEN, Connection, reset_from
from netsim.aio.tcp.host import Counts, Ends
from netsim.aio.tcp.keepalive import Keepalive, Schedule
from netsim.aio.tcp.segment import HEADER, RESET, Segment
from netsim.aio.tcp.timeout import GIVE_UP
from netsim.engines.simpy import TIMER, SimpyEngine
from netsim.network.addresses import address_of
from netsim.network.topology import NO_ARC


class Listener:
    """Holds the connections to a port until they are accepted."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.on_change = on_change
        self.backlog: int | None = None
        """None while the port is only bound."""
        self.receive_buffer = 0
        self.greeted: dict[Connection, None] = {}
        self.ready: deque[Connection] = deque()

    def follow(self, connection: Connection) -> None:
        if connection in self.greeted and connection.state != ACCEPTING:
            del self.greeted[connection]
            if connection.state == OPEN:
                self.ready.append(connection)
                self.on_change()


class Stack:
    def __init__(self, engine: SimpyEngine, carrier: Carrier, soon: Callable[..., Any]) -> None:
        """`soon(function, argument)` calls back at this instant, once the present call has returned."""
        self.clock, self.counts = engine.kernel.clock, Counts()
        self.ports: Ports[Listener] = Ports()
        self.owing: list[Connection] = []
        self.progress_at = 0
        self._env, self._down, self._carrier, self._soon = engine.env, engine.kernel.down, carrier, soon
        self._first_arc = carrier.routes.first_arc
        self._connections: defaultdict[int, dict[tuple[int, Address], Connection]] = defaultdict(dict)
        self._serials = itertools.count()
        self._alarms = 0
        self._longest_silence = GIVE_UP

    def connect(self, node: int, port: int, peer_node: int, peer: Address, receive_buffer: int) -> Connection:
        if node != peer_node and self._first_arc(node, peer_node) == NO_ARC:
            raise os_error(errno.ENETUNREACH, peer)
        taken = self._connections[node]
        port = port or self.ports.free(node, lambda port: (port, peer) in taken)
        if (port, peer) in taken:
            raise os_error(errno.EADDRNOTAVAIL, peer)
        address = LOOPBACK if peer[0] == LOOPBACK else address_of(node), port
        connection = self._add(Ends(node, address, peer_node, peer), receive_buffer)
        connection.open()
        return connection

    def _add(self, ends: Ends, receive_buffer: int) -> Connection:
        connection = Connection(self, ends, next(self._serials), receive_buffer)
        self._connections[ends.node][ends.address[1], ends.peer_address] = connection
        return connection

    def meet(self, syn: Segment) -> None:
        caller: Connection = syn[1]
        ends = Ends(caller.ends.peer_node, caller.ends.peer_address, caller.ends.node, caller.ends.address)
        if known := self._connections[ends.node].get((ends.address[1], ends.peer_address)):
            if known.peer is caller:
                return known.receive(syn)
            if known.peer is None or known.peer.serial > caller.serial:
                return self.send(ends, caller.receive, reset_from(None))
            # The caller's port is in use again, so the connection that had it is no more.
            known.end(errno.ECONNRESET)
        listener = self.ports.find(ends.node, ends.address[1], ends.peer_address)
        if listener is None or listener.backlog is None:
            self.send(ends, caller.receive, reset_from(None))
        elif len(listener.ready) <= listener.backlog:
            connection = self._add(ends, listener.receive_buffer)
            listener.greeted[connection] = None
            connection.on_change = partial(listener.follow, connection)
            connection.open(syn)

    def watch_over(
        self, connection: Connection, user_timeout: int, schedule: Schedule | None
    ) -> Keepalive | None:
        """Set how soon a connection gives up on its peer."""
        connection.user_timeout = user_timeout
        probing = schedule.idle + schedule.interval * schedule.probes if schedule else 0
        self._longest_silence = max(self._longest_silence, user_timeout + probing)
        return schedule and Keepalive(self, connection, schedule)

    def release(self, connection: Connection) -> None:
        ends = connection.ends
        table, key = self._connections[ends.node], (ends.address[1], ends.peer_address)
        if table.get(key) is connection:
            del table[key]

    def forget(self, node: int) -> None:
        """The node has lost its memory. Its peers learn of that when they next send to it."""
        for connection in list(self._connections[node].values()):
            connection.end(errno.ECONNRESET)

    def send(self, ends: Ends, receive: Callable[[Segment], None], segment: Segment) -> None:
        node, peer_node = ends.node, ends.peer_node
        self.counts.segments += 1
        if segment[0] == RESET:
            self.counts.resets += 1
        if node == peer_node:
            if not self._down[node]:
                self._soon(receive, segment)
        elif (arc := self._first_arc(node, peer_node)) != NO_ARC:
            self._carrier.send(arc, (peer_node, len(segment[3]) + HEADER, receive, segment), ends.flow)
        else:
            self.counts.unroutable += 1

    def acknowledge(self) -> None:
        """Send the acknowledgements that no reply has carried."""
        for connection in self.owing:
            if connection.owes_ack:
                connection.acknowledge()
        self.owing.clear()

    def wake_at(self, time: int, callback: Callable[[], None]) -> None:
        self._alarms += 1
        self._env.call_at(time, TIMER, partial(self._ring, callback))

    def _ring(self, callback: Callable[[], None], _: object) -> None:
        self._alarms -= 1
        callback()

    def may_act(self, idle_since: int) -> bool:
        """Whether a timer may yet wake a task.

        Probes go on for ever. But in twice the time to give up, a connection has either got on, or given up,
        or been answered by a peer that has no news.
        """
        return (
            bool(self._alarms)
            and self.clock.now < max(idle_since, self.progress_at) + 2 * self._longest_silence
        )

    def report(self) -> dict[str, Any]:
        return {"tcp": asdict(self.counts)} if self.counts.segments else {}

    def notes(self) -> list[str]:
        if not self.counts.unroutable:
            return []
        return [
            f"{self.counts.unroutable:,} TCP segment(s) had no route back to the node that had called, so "
            "its connection could not open."
        ]
