"""The way of a message: a cut or crash, failure, loss, duplication, the queue, delay, and arrival."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netsim.core.arrays import filled, ints, view
from netsim.core.errors import SimulationError
from netsim.core.hints import guarded, out_of_line
from netsim.core.journal import Journal
from netsim.core.payload import for_all, for_one, room_for, size_of
from netsim.core.random import subkeys
from netsim.core.time import MAX_SECONDS, Clock, nanoseconds
from netsim.kernel.backlog import Backlog
from netsim.kernel.scheduler import Message, Scheduler
from netsim.network.changing import fails_by_arc
from netsim.network.layers import Stack, models_in
from netsim.network.ledger import CRASH, CUT, DELIVERED, FAILURE, IN_FLIGHT, LOSS, QUEUE, Ledger, Trace
from netsim.network.queues import FULL
from netsim.network.topology import MAX_NODES, Ints, Topology

# Each turns a link's key into an unrelated one for another purpose.
_FAILURE_KEY, _LOSS_KEY, _DUPLICATE_KEY = 0x243F6A8885A308D3, 0x13198A2E03707344, 0x24093822299F31D0
_DELAY_KEY, _COPY_DELAY_KEY = 0x082EFA98EC4E6C89, 0x452821E638D01377
_LONGEST = nanoseconds(MAX_SECONDS)
_ERA = 2**62
NOT_A_NUMBER = FULL - 1


class NotANeighbor(SimulationError):
    def __str__(self) -> str:
        return f"agent {self.args[0]} sent to {self.args[1]}, which is not one of its neighbours"


def unbarred(sources: Ints, targets: Ints, cuts: Ints, down: Ints) -> NDArray[np.bool_]:
    up = down == 0
    return (cuts == 0) & up[sources] & up[targets]


class Post:
    failure: Any
    loss: Any
    duplicate: Any
    delay: Any
    bandwidth: Any
    in_order: Any
    outbox: Any

    def __init__(
        self, topology: Topology, key: int, clock: Clock, backlog: Backlog, scheduler: Scheduler, trace: bool
    ) -> None:
        self.clock = clock
        self.backlog = backlog
        self.scheduler = scheduler
        self.offsets = ints(topology.offsets)
        self.sources, self.targets = ints(topology.sources), ints(topology.targets)
        self.in_offsets, self.in_arcs = ints(topology.in_offsets), ints(topology.in_arcs)
        self.sender_indices = filled(topology.arcs)
        view(self.sender_indices)[topology.in_arcs] = np.arange(topology.arcs)
        view(self.sender_indices)[:] -= topology.in_offsets[topology.targets]
        # The two arcs of a link fail together, because the model is asked about one of them for both.
        self.failure_arcs = ints(np.minimum(np.arange(topology.arcs), topology.reverse))
        # Keyed by a link's ends, so that it keeps its luck when other links are added or removed.
        self.keys = subkeys(key, topology.sources * np.int64(MAX_NODES) + topology.targets)
        self.link_keys = ints(view(self.keys)[view(self.failure_arcs)])
        self.ledger = Ledger(topology.arcs)
        self.trace = Trace(topology.arcs) if trace else None
        self.journal: Journal | None = None
        self.order = 0
        self.launched = 0
        # The sum of all delays is exact, so that the order of adding cannot show.
        self.delay_eras = self.delay_rest = 0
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
        if "failure" in stacks and fails_by_arc(models_in(self.failure)):
            view(self.failure_arcs)[:] = np.arange(len(self.targets))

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
        # NumPy's narrow integers would wrap around in a sum, so indices and sizes are made Python's.
        arc = self.offsets[agent] + int(index)
        if index < 0 or index != int(index) or arc >= self.offsets[agent + 1]:
            raise SimulationError("send_by_index was given an index outside node.neighbors")
        self.dispatch(arc, arc + 1, payload, size)

    def broadcast(self, agent: int, payload: Any, size: int) -> None:
        self.dispatch(self.offsets[agent], self.offsets[agent + 1], payload, size)

    def dispatch(self, first: int, last: int, payload: Any, size: int) -> None:
        """Send on the arcs from `first` up to `last`."""
        room = size_of(payload) if size < 0 else room_for(payload)
        billed = room if size < 0 else int(size)
        if size > billed:
            raise SimulationError("the size of a message must be a whole number of bytes")
        if self.outbox is None or not self.outbox.takes(self, first, last, payload, billed, room):
            self.transmit_on(first, last, for_all(payload), billed, room)

    @out_of_line
    def transmit_on(self, first: int, last: int, payload: Any, size: int, room: int) -> None:
        self.backlog.check_room(self.scheduler.bytes_per_event + room)
        if self.journal is not None:
            self.journal.sending(payload)
        for arc in range(first, last):
            self.transmit(arc, payload, size)

    def transmit(self, arc: int, payload: Any, size: int) -> None:
        self.order += 1
        if self.trace is not None:
            self.trace.open(arc, self.clock.now, size, 0)
        if (cause := self.set_out(arc, size)) != IN_FLIGHT:
            return self.drop(arc, cause)
        self.launch(arc, payload, self.journey(arc, size, False))
        if self.duplicate is not None and self.duplicate.draw(
            arc, self.ledger.sent[arc] - 1, self.keys[arc] ^ _DUPLICATE_KEY
        ):
            self.ledger.duplicated[arc] += 1
            self.order += 1
            if self.trace is not None:
                self.trace.open(arc, self.clock.now, size, 1)
            self.launch(arc, payload, self.journey(arc, size, True))

    def set_out(self, arc: int, size: int) -> int:
        """Count a message as sent. Returns IN_FLIGHT, or the cause for which it is to be dropped."""
        ledger = self.ledger
        count = ledger.sent[arc]
        ledger.sent[arc] = count + 1
        ledger.bytes[arc] += size
        if self.barriers and self.is_barred(arc):
            return CUT if self.cuts[arc] else CRASH
        if self.failure is not None and self.has_failed(arc):
            return FAILURE
        if self.loss is not None and self.loss.draw(arc, count, self.keys[arc] ^ _LOSS_KEY):
            return LOSS
        return IN_FLIGHT

    def has_failed(self, arc: int) -> Any:
        return self.failure.draw(self.failure_arcs[arc], self.clock.slot, self.link_keys[arc] ^ _FAILURE_KEY)

    def is_live(self, arc: int) -> bool:
        if self.barriers and self.is_barred(arc):
            return False
        return not (self.failure is not None and self.has_failed(arc))

    @guarded
    def live_neighbors(self, agent: int) -> list[int]:
        return [
            self.targets[arc]
            for arc in range(self.offsets[agent], self.offsets[agent + 1])
            if self.is_live(arc)
        ]

    def is_barred(self, arc: int) -> bool:
        return self.cuts[arc] + self.down[self.targets[arc]] + self.down[self.sources[arc]] > 0

    def unbarred_arcs(self) -> NDArray[np.bool_]:
        """The opposite of `is_barred`, for every link at once."""
        return unbarred(view(self.sources), view(self.targets), view(self.cuts), view(self.down))

    def drop(self, arc: int, cause: int) -> None:
        self.ledger.drop(arc, cause, 1)
        if self.trace is not None:
            self.trace.close(self.order, self.clock.now, cause)

    def journey(self, arc: int, size: int, is_copy: bool) -> int:
        """The nanoseconds until the message that has just set out arrives, or else why it does not."""
        wait = 0
        if self.bandwidth is not None:
            wait = self.bandwidth.draw(arc, self.clock.now, size)
            if wait == FULL:
                return FULL
        if self.delay is not None:
            key = self.keys[arc] ^ (_COPY_DELAY_KEY if is_copy else _DELAY_KEY)
            seconds = self.delay.draw(arc, self.ledger.sent[arc] - 1, key)
            if seconds > 0:
                wait += nanoseconds(seconds)
            elif seconds != seconds:
                return NOT_A_NUMBER
        if self.bandwidth is not None:
            wait = min(wait, _LONGEST)
        if self.in_order is not None:
            wait += self.in_order.draw(arc, self.clock.now + wait, 0)
        return wait

    def launch(self, arc: int, payload: Any, wait: int) -> None:
        if wait < 0:
            if wait == NOT_A_NUMBER:
                raise SimulationError("a delay model returned NaN")
            return self.drop(arc, QUEUE)
        if wait == 0:
            self.backlog.count_immediate(self.clock.now)
        self.count_launched(1, wait)
        self.enqueue(arc, payload, wait)

    def count_launched(self, count: int, delay: int) -> None:
        self.launched += count
        self.delay_rest += delay
        if self.delay_rest >= _ERA:
            self.delay_rest -= _ERA
            self.delay_eras += 1

    def mean_delay(self) -> float:
        total = float(self.delay_eras * _ERA + self.delay_rest)
        return total / self.launched / 1e9 if self.launched else math.nan

    def enqueue(self, arc: int, payload: Any, wait: int) -> None:
        clock = self.clock
        self.backlog.messages += 1
        self.scheduler.push_message(Message(clock.now + wait, self.order, arc, clock.slot, for_one(payload)))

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
