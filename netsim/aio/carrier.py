"""Takes packets along their routes. Each hop is one message of the Post."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from netsim.aio.routes import Routes
from netsim.engines.simpy import SimpyEngine
from netsim.kernel.scheduler import Message

Packet = tuple[int, int, Callable[[Any], None], Any]
"""The node that it is for, its size, what to call there, and with what."""


class Carrier:
    def __init__(self, engine: SimpyEngine, routes: Routes) -> None:
        self.routes = routes
        self.in_flight = 0
        self._engine = engine
        self._note_arrival = engine.kernel.note_arrival
        self._post: Any = engine.kernel.post
        self._receive: Callable[[Message], None] | None = None

    def send(self, arc: int, packet: Packet) -> None:
        """Send one hop. The Post hands what it lets through to `push_message` here, not to the engine's."""
        post, size = self._post, packet[1]
        post.backlog.check_room(self._engine.bytes_per_event + size)
        if post.journal is not None:
            post.journal.in_hand = post.journal.describe_packet(packet)
        post.scheduler, self._receive = self, partial(self._arrive, packet)
        try:
            post.transmit(arc, None, size)
        finally:
            post.scheduler = self._engine

    def push_message(self, message: Message) -> None:
        self.in_flight += 1
        self._engine.push_message(message, self._receive)

    def _arrive(self, packet: Packet, message: Message) -> None:
        time, order, arc, sent_slot, _ = message
        self.in_flight -= 1
        if self._post.arrive(order, arc, sent_slot):
            if self._note_arrival is not None:
                self._note_arrival((time, "packet", arc, order, packet))
            destination, _, receive, contents = packet
            if (node := self._post.targets[arc]) == destination:
                receive(contents)
            else:
                self.send(self.routes.next_arc(node, destination), packet)
