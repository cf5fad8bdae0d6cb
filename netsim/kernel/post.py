"""The way of a message: a cut or crash, failure, loss, duplication, the queue, delay, and arrival."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netsim.core.arrays import filled, ints, view
from netsim.core.errors import SimulationError
from netsim.core.hints import out_of_line
from netsim.core.payload import copy_of, room_for, size_of
from netsim.core.random import subkeys
from netsim.core.time import MAX_SECONDS, Clock, nanoseconds
from netsim.kernel.backlog import Backlog
from netsim.kernel.scheduler import Message, Scheduler
from netsim.network.layers import Stack
from netsim.network.ledger import CRASH, CUT, DELIVERED, FAILURE, LOSS, QUEUE, Ledger, Trace
from netsim.network.queues import FULL
from netsim.network.topology import MAX_NODES, Topology

# Each turns a link's key into an unrelated one for another purpose.
_FAILURE_KEY, _LOSS_KEY, _DUPLICATE_KEY = 0x243F6A8885A308D3, 0x13198A2E03707344, 0x24093822299F31D0
_DELAY_KEY, _COPY_DELAY_KEY = 0x082EFA98EC4E6C89, 0x452821E638D01377
_LONGEST = nanoseconds(MAX_SECONDS)


class NotANeighbor(SimulationError):
    def __str__(self) -> str:
        return f"agent {self.args[0]} sent to {self.args[1]}, which is not one of its neighbours"


class Post:
    failure: Any
    loss: Any
    duplicate: Any
    delay: Any
    bandwidth: Any
    in_order: Any

    def __init__(
        self, topology: Topology, key: int, clock: Clock, backlog: Backlog, scheduler: Scheduler, trace: bool
    ) -> None:
        self.clock = clock
        self.backlog = backlog
        self.scheduler = scheduler
        self.offsets, self.reverse = ints(topology.offsets), ints(topology.reverse)
        self.sources, self.targets = ints(topology.sources), ints(topology.targets)
        self.sender_indices = ints(topology.reverse - topology.offsets[topology.targets])
        # Keyed by a link's ends, so that it keeps its luck when other links are added or removed.
        self.keys = subkeys(key, topology.sources * np.int64(MAX_NODES) + topology.targets)
        self.ledger = Ledger(topology.arcs)
        self.trace = Trace(topology.arcs) if trace else None
        self.order = 0
        self.launched = 0
        self.total_delay = 0.0
        self.cuts = filled(topology.arcs)
        self.down = filled(topology.nodes)
        self.barriers = 0
        # Messages up to these orders were dropped in flight. They stay with the scheduler until they are due.
        self.void_until = filled(topology.arcs)
        self.any_void_until = 0
        self.void = 0

    def use(self, stacks: dict[str, Stack]) -> None:
        for role, stack in stacks.items():
            setattr(self, role, stack.model())

    def index_of(self, agent: int, neighbor: int) -> int:
        low, high = self.offsets[agent], self.offsets[agent + 1]
        while low < high:
            middle = (low + high) >> 1
            if self.targets[middle] == neighbor:
                return middle - self.offsets[agent]
            if self.targets[middle] < neighbor:
                low = middle + 1
            else:
                high = middle
        raise NotANeighbor(agent, neighbor)

    def send(self, agent: int, index: int, payload: Any, size: int) -> None:
        arc = self.offsets[agent] + index
        if index < 0 or arc >= self.offsets[agent + 1]:
            raise SimulationError("send_by_index was given an index outside node.neighbors")
        self.transmit(arc, payload, self.admit(payload, size))

    def broadcast(self, agent: int, payload: Any, size: int) -> None:
        size = self.admit(payload, size)
        for arc in range(self.offsets[agent], self.offsets[agent + 1]):
            self.transmit(arc, payload, size)

    def admit(self, payload: Any, size: int) -> int:
        own_size = size_of(payload) if size < 0 else room_for(payload)
        self.backlog.check_room(self.scheduler.bytes_per_event + own_size)
        return own_size if size < 0 else size

    def transmit(self, arc: int, payload: Any, size: int) -> None:
        ledger = self.ledger
        count = ledger.sent[arc]
        ledger.sent[arc] = count + 1
        ledger.bytes[arc] += size
        self.order += 1
        if self.trace is not None:
            self.trace.open(arc, self.clock.now, size, 0)
        if self.barriers and self.is_barred(arc):
            return self.drop(arc, CUT if self.cuts[arc] else CRASH)
        if self.failure is not None:
            edge = min(arc, self.reverse[arc])
            if self.failure.draw(edge, self.clock.slot, self.keys[edge] ^ _FAILURE_KEY):
                return self.drop(arc, FAILURE)
        key = self.keys[arc]
        if self.loss is not None and self.loss.draw(arc, count, key ^ _LOSS_KEY):
            return self.drop(arc, LOSS)
        self.launch(arc, payload, size, count, key ^ _DELAY_KEY)
        if self.duplicate is not None and self.duplicate.draw(arc, count, key ^ _DUPLICATE_KEY):
            ledger.duplicated[arc] += 1
            self.order += 1
            if self.trace is not None:
                self.trace.open(arc, self.clock.now, size, 1)
            self.launch(arc, payload, size, count, key ^ _COPY_DELAY_KEY)

    def is_barred(self, arc: int) -> bool:
        return self.cuts[arc] + self.down[self.targets[arc]] + self.down[self.sources[arc]] > 0

    def unbarred_arcs(self) -> NDArray[np.bool_]:
        """The opposite of `is_barred`, for every link at once."""
        up = view(self.down) == 0
        return (view(self.cuts) == 0) & up[view(self.sources)] & up[view(self.targets)]

    def drop(self, arc: int, cause: int) -> None:
        self.ledger.drop(arc, cause, 1)
        if self.trace is not None:
            self.trace.close(self.order, self.clock.now, cause)

    def launch(self, arc: int, payload: Any, size: int, count: int, key: int) -> None:
        now = self.clock.now
        wait = 0
        if self.bandwidth is not None:
            wait = self.bandwidth.draw(arc, now, size)
            if wait == FULL:
                return self.drop(arc, QUEUE)
        if self.delay is not None:
            seconds = self.delay.draw(arc, count, key)
            if seconds > 0:
                wait += nanoseconds(seconds)
            elif seconds != seconds:
                raise SimulationError("a delay model returned NaN")
        if self.bandwidth is not None:
            wait = min(wait, _LONGEST)
        if self.in_order is not None:
            wait += self.in_order.draw(arc, now + wait, 0)
        if wait == 0:
            self.backlog.count_immediate(now)
        self.backlog.messages += 1
        self.launched += 1
        self.total_delay += wait
        self.scheduler.push_message(Message(now + wait, self.order, arc, self.clock.slot, copy_of(payload)))

    def arrive(self, order: int, arc: int, sent_slot: int) -> bool:
        """Enter an arrival in the ledger. False if a fault dropped the message on its way."""
        self.backlog.messages -= 1
        if order <= self.any_void_until and order <= self.void_until[arc]:
            self.void -= 1
            return False
        self.ledger.delivered[arc] += 1
        if sent_slot != self.clock.slot:
            self.ledger.late[arc] += 1
        if self.trace is not None:
            self.trace.close(order, self.clock.now, DELIVERED)
        return True

    @out_of_line
    def drop_in_flight(self, arc: int, cause: int) -> None:
        count = self.ledger.outstanding(arc)
        self.ledger.drop(arc, cause, count)
        self.void += count
        self.void_until[arc] = self.any_void_until = self.order
        if self.trace is not None:
            self.trace.close_arc(arc, self.clock.now, cause)
