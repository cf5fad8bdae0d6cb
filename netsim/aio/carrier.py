"""Takes packets along their routes. Each hop is one message of the Post."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from netsim.aio.routes import Routes
from netsim.engines.simpy import SimpyEngine
from netsim.kernel.scheduler import Message
from netsim.network.layers import Stack

Packet = tuple[int, int, Callable[[Any], None], Any]
"""The node that it is for, its size, what to call there, and with what."""
Flow = dict[int, int]
"""For packets that keep their order: when the latest of them reaches the end of each arc."""


class Carrier:
    def __init__(self, engine: SimpyEngine, routes: Routes, in_order: Stack) -> None:
        self.routes, self._in_order = routes, in_order
        self.in_flight = 0
        self._engine = engine
        self._note_arrival = engine.kernel.note_arrival
        self._post: Any = engine.kernel.post
        self._receive: Callable[[Message], None] | None = None
        self._flow: Flow | None = None

    def send(self, arc: int, packet: Packet, flow: Flow | None = None) -> None:
        """Send one hop. The Post hands what it lets through to `push_message` here, not to the engine's."""
        post, size = self._post, packet[1]
        post.backlog.check_room(self._engine.bytes_per_event + size)
        if post.journal is not None:
            post.journal.in_hand = post.journal.describe_packet(packet)
        post.scheduler, self._receive, self._flow = self, partial(self._arrive, packet, flow), flow
        try:
            post.transmit(arc, None, size)
        finally:
            post.scheduler = self._engine

    def push_message(self, message: Message) -> None:
        self.in_flight += 1
        if (flow := self._flow) is not None:
            time, _, arc, _, _ = message
            if (lead := flow.get(arc, 0) - time) > 0 and not self._in_order.is_set(arc):
                self._post.count_launched(0, lead)
                message = message._replace(time=time + lead)
            else:
                flow[arc] = time
        self._engine.push_message(message, self._receive)

    def _arrive(self, packet: Packet, flow: Flow | None, message: Message) -> None:
        time, order, arc, sent_slot, _ = message
        self.in_flight -= 1
        if self._post.arrive(order, arc, sent_slot):
            if self._note_arrival is not None:
                self._note_arrival((time, "packet", arc, order, packet))
            destination, _, receive, contents = packet
            if (node := self._post.targets[arc]) == destination:
                receive(contents)
            else:
                self.send(self.routes.next_arc(node, destination), packet, flow)
