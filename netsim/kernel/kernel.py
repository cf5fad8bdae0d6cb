"""The order of events, written once for every engine.

At a slot boundary: deliveries and timers that are due → `close_slot` → scripted faults → `open_slot` →
deliveries. The engine's scheduler calls these methods; the compiled engine compiles them as they stand.
"""

from __future__ import annotations

from array import array
from typing import Any

import numpy as np

from netsim.core.agent import Agent
from netsim.core.arrays import filled, ints
from netsim.core.context import Context
from netsim.core.errors import SimulationError
from netsim.core.hints import out_of_line
from netsim.core.payload import flat, put
from netsim.core.random import subkeys
from netsim.core.world import World
from netsim.kernel.lookout import Lookout
from netsim.kernel.post import Post
from netsim.kernel.scheduler import Message, Scheduler, Timer
from netsim.kernel.timers import CANCELLED, Timers
from netsim.network.chances import Crashes
from netsim.network.ledger import CRASH, CUT

# The commands of `Kernel.obey`.
CUT_ARC, REPAIR_ARC, CRASH_AND_FORGET, CRASH_AND_KEEP, RESTART, GATHER = range(6)


class Kernel:
    def __init__(
        self, agents: list[Agent], world: World | None, post: Post, crashes: Crashes | None, key: int
    ) -> None:
        nodes = len(post.down)
        self.agents = agents
        self.count = len(agents)
        self.world = world
        self.post = post
        self.clock = post.clock
        self.down = post.down
        self.timers = Timers(nodes, post.clock, post.backlog, post.scheduler)
        seen = World() if world is None else world
        self.net = Context(post.clock, post, self.timers, seen, subkeys(key, np.arange(nodes)))
        self.crashes = crashes
        self.crash_keys = subkeys(key, -1 - np.arange(nodes if crashes else 0))
        self.randomly_down = filled(nodes if crashes else 0)
        self.started = False
        self.is_open = False
        self.ignores_slots = world is None and crashes is None and not any(map(_uses_slots, agents))
        self.row_starts = ints(np.cumsum([0, *(len(flat(agent.estimate())) for agent in agents)]))
        self.estimates = array("d", [0.0]) * self.row_starts[-1]
        self.lookout = Lookout()

    def use(self, scheduler: Scheduler) -> None:
        self.post.scheduler = self.timers.scheduler = scheduler

    def open_slot(self) -> None:
        self.is_open = True
        if self.crashes is not None:
            changes = 0
            for agent in range(len(self.down)):
                is_down = int(self.crashes.draw(agent, self.clock.slot, self.crash_keys[agent]))
                if is_down != self.randomly_down[agent]:
                    self.randomly_down[agent] = is_down
                    changes += 1
                    if is_down:
                        self.crash(agent, self.crashes.forgets)
                    else:
                        self.restart(agent)
            if changes:
                self.lookout.note_crash(self.clock.now, self.clock.slot_end())
                if self.lookout.is_on[0]:
                    self.glimpse()
        if self.world is not None:
            self.world.advance(self.clock.slot)
        if not self.started:
            self.start()
        self.post.scheduler.start_agents(self)
        if self.world is not None:
            self.world.settle(self.clock.slot)

    def close_slot(self) -> None:
        self.clock.now = self.clock.slot_end()
        self.post.scheduler.end_agents(self)
        self.clock.slot += 1
        self.is_open = False
        if self.lookout.is_on[0]:
            self.glimpse()

    @out_of_line
    def glimpse(self) -> None:
        row = self.lookout.next_row(self.clock.slot_end())
        self.gather_estimates(self.lookout.estimates, row * len(self.estimates))
        put(self.lookout.down, row * self.count, self.down)

    @out_of_line
    def start(self) -> None:
        self.started = True
        for agent in range(self.count):
            if not self.down[agent]:
                self.net.id = agent
                self.agents[agent].on_start(self.net)

    def start_slot_of(self, agent: int) -> None:
        if not self.down[agent]:
            self.net.id = agent
            self.agents[agent].on_slot_start(self.net)
        elif self.world is not None:
            self.world.rest(agent)

    def end_slot_of(self, agent: int) -> None:
        if not self.down[agent]:
            self.net.id = agent
            self.agents[agent].on_slot_end(self.net)

    def deliver(self, message: Message) -> None:
        time, order, arc, sent_slot, payload = message
        self.clock.now = time
        post, net = self.post, self.net
        if post.arrive(order, arc, sent_slot):
            net.id = agent = post.targets[arc]
            net._arc = arc
            net._sent_slot = sent_slot
            self.agents[agent].on_message(net, post.sources[arc], payload)
            net._arc = -1

    def ring(self, timer: Timer) -> None:
        self.clock.now = timer.time
        agent = self.timers.take(timer.handle)
        if agent != CANCELLED:
            self.net.id = agent
            self.agents[agent].on_timer(self.net, self.timers.tags[timer.handle])

    @out_of_line
    def obey(self, command: int, target: int) -> None:
        """Carry out one step of a fault on a link or a node. Faults are counted, so they may overlap."""
        post = self.post
        if command == CUT_ARC:
            post.cuts[target] += 1
            post.barriers += 1
            post.drop_in_flight(target, CUT)
        elif command == REPAIR_ARC:
            post.cuts[target] -= 1
            post.barriers -= 1
        elif command == RESTART:
            self.restart(target)
        elif command == GATHER:
            self.gather_estimates(self.estimates, 0)
        else:
            self.crash(target, command == CRASH_AND_FORGET)

    @out_of_line
    def crash(self, agent: int, forget: bool) -> None:
        post = self.post
        self.down[agent] += 1
        post.barriers += 1
        self.timers.cancel(agent, 0, True)
        for arc in range(post.offsets[agent], post.offsets[agent + 1]):
            post.drop_in_flight(arc, CRASH)
            post.drop_in_flight(post.reverse[arc], CRASH)
        if forget and self.count:
            post.scheduler.renew(self, agent)

    @out_of_line
    def restart(self, agent: int) -> None:
        self.down[agent] -= 1
        self.post.barriers -= 1
        if self.started and self.count and not self.down[agent]:
            self.net.id = agent
            self.agents[agent].on_restart(self.net)

    @out_of_line
    def gather_estimates(self, into: array[float], offset: int) -> None:
        if not len(self.estimates):
            return
        for agent in range(self.count):
            row: Any = flat(self.agents[agent].estimate())
            start = self.row_starts[agent]
            if len(row) != self.row_starts[agent + 1] - start:
                raise SimulationError("estimate() must return as many numbers as it did at the start")
            put(into, offset + start, row)


def _uses_slots(agent: Agent) -> bool:
    start, end = (getattr(handler, "__func__", None) for handler in (agent.on_slot_start, agent.on_slot_end))
    return start is not Agent.on_slot_start or end is not Agent.on_slot_end
