"""The order of events, written once for every engine.

At a slot boundary: deliveries and timers that are due → `close_slot` → scripted faults → `begin_slot` →
deliveries. The engine's scheduler calls these methods; the compiled engine compiles them as they stand.
"""

from __future__ import annotations

import copy
import math
from array import array
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.agent import Agent
from netsim.core.arrays import filled, ints
from netsim.core.context import NOBODY, Context
from netsim.core.errors import SimulationError
from netsim.core.hints import out_of_line
from netsim.core.journal import Entry, Journal
from netsim.core.notebook import Notebook
from netsim.core.payload import flat, put
from netsim.core.random import subkeys
from netsim.core.world import World
from netsim.kernel.lookout import Lookout
from netsim.kernel.post import Post
from netsim.kernel.scheduler import Message, Scheduler, Timer
from netsim.kernel.timers import CANCELLED, Timers
from netsim.kernel.usher import Usher
from netsim.network.chances import Crashes
from netsim.network.ledger import CRASH, CUT

# The commands of `Kernel.obey`.
CUT_ARC, REPAIR_ARC, CRASH_AND_FORGET, CRASH_AND_KEEP, RESTART, GATHER = range(6)
# The usher's, which only Python can carry out.
PAUSE, RESUME = range(6, 8)
_OTHER_LENGTH = (
    "estimate() must return as many numbers as it did at the start. One that starts as None must give as "
    "many as all the others, or else as the truth, or else one"
)


class Kernel:
    def __init__(
        self,
        agents: list[Agent],
        build_agent: Callable[[int], Agent],
        world: World | None,
        post: Post,
        crashes: Crashes | None,
        key: int,
        notebook: Notebook,
    ) -> None:
        nodes = len(post.down)
        self.agents = agents
        self.build_agent = build_agent
        self.count = len(agents)
        self.world = world
        self.post = post
        self.clock = post.clock
        self.down = post.down
        self.timers = Timers(nodes, post.clock, notebook.clocks, post.backlog, post.scheduler)
        seen = World() if world is None else world
        self.net = Context(post.clock, post, self.timers, seen, subkeys(key, np.arange(nodes)), notebook)
        self.notebook, notebook.net = notebook, self.net
        self.usher: Usher | None = None
        # The journal's ears, which compiled code must find to be None.
        self.journal: Journal | None = None
        self.note_arrival: Callable[[Entry], None] | None = None
        self.note_timer: Callable[[Entry], None] | None = None
        self.crashes = crashes
        self.crash_keys = subkeys(key, -1 - np.arange(nodes if crashes else 0))
        self.randomly_down = filled(nodes if crashes else 0)
        self.crashes_drawn_for, self.has_crash_news = -1, False
        self.forgotten, self.forgotten_count = filled(nodes), 0
        self.started = False
        self.is_open = False
        self.ignores_slots = world is None and crashes is None and not any(map(_uses_slots, agents))
        self.left_out = filled(nodes, 1)
        """Who was down or had no estimate when the estimates were last gathered."""
        self.lookout = Lookout()

    def reserve_estimates(self, row_starts: ArrayLike) -> None:
        self.row_starts = ints(row_starts)
        self.estimates = array("d", [0.0]) * self.row_starts[-1]

    def use(self, scheduler: Scheduler) -> None:
        self.post.scheduler = self.timers.scheduler = scheduler
        self.post.outbox = scheduler.outbox
        journal = self.notebook.journal
        if scheduler.is_machine_code:
            journal.go_deaf()
            self.journal = self.note_arrival = self.note_timer = None
        else:
            self.journal, self.note_timer = journal, journal.note_timer
            # In a traced run, the trace tells of arrivals.
            self.note_arrival = None if journal.is_whole else journal.note
        if self.post.trace is not None:
            self.post.journal = self.post.trace.journal = self.timers.journal = self.journal

    def hire_usher(self) -> Usher:
        """Call this while the engine rests."""
        self.usher = self.usher or Usher(self.agents, self.world, self.post, self.notebook)
        return self.usher

    def needs_python(self, just_now: bool = False) -> str:
        """What this run has that compiled agents cannot, as far as is known without compiling."""
        if self.usher is not None and not (just_now and self.usher.is_idle):
            return "an invariant" if self.usher.invariant else "a pause"
        return "a node's storage" if self.notebook.disks else ""

    def notice_handlers(self) -> None:
        """Between runs, agents may have been given slot handlers."""
        self.ignores_slots = self.ignores_slots and not any(map(_uses_slots, self.agents))

    def begin_slot(self) -> None:
        """The three steps that an engine takes at once if it can call Python."""
        self.draw_crashes()
        self.renew()
        self.open_slot()

    def draw_crashes(self) -> None:
        if self.crashes is not None and self.crashes_drawn_for != self.clock.slot:
            for agent in range(len(self.down)):
                is_down = int(self.crashes.draw(agent, self.clock.slot, self.crash_keys[agent]))
                if is_down != self.randomly_down[agent]:
                    self.randomly_down[agent] = is_down
                    self.has_crash_news = True
                    if self.journal is not None:
                        self.journal.random_crash(self.clock.now, agent, is_down)
                    if is_down:
                        self.crash(agent, self.crashes.forgets)
                    else:
                        self.restart(agent)
            self.crashes_drawn_for = self.clock.slot

    def renew(self) -> None:
        """Build anew the agents that have just lost their memory."""
        if count := self.forgotten_count:
            self.forgotten_count = 0
            self.rebuild(self.forgotten[:count].tolist())

    def rebuild(self, numbers: list[int]) -> None:
        disks = self.notebook.disks
        for number in numbers:
            if number in disks and hasattr(self.agents[number], "attach_loop"):
                # Its coroutine has yet to unwind, and must not reach the storage through what it has kept.
                disks[number] = copy.deepcopy(disks[number])
            self.agents[number] = agent = self.build_agent(number)
            if self.ignores_slots and _uses_slots(agent):
                raise SimulationError(
                    f"agent {number} came back from a crash with slot handlers that it lacked"
                )

    def open_slot(self) -> None:
        self.is_open = True
        if self.crashes is not None and self.has_crash_news:
            self.has_crash_news = False
            self.lookout.note_crash(self.clock.now, self.clock.slot_end())
            if self.lookout.is_on[0]:
                self.post.scheduler.glimpse(self, self.clock.slot_end())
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
            self.post.scheduler.glimpse(self, self.clock.slot_end())

    @out_of_line
    def glimpse(self, slot_end: int) -> None:
        row = self.lookout.next_row(slot_end)
        self.gather_estimates(self.lookout.estimates, row * len(self.estimates))
        put(self.lookout.left_out, row * self.count, self.left_out)

    @out_of_line
    def start(self) -> None:
        self.started = True
        for agent in range(self.count):
            if not self.down[agent]:
                self.net._id = agent
                (self.agents[agent] if self.usher is None else self.usher).on_start(self.net)
        self.net._id = NOBODY

    def start_slot_of(self, agent: int) -> None:
        if not self.down[agent]:
            self.net._id = agent
            (self.agents[agent] if self.usher is None else self.usher).on_slot_start(self.net)
            self.net._id = NOBODY
        elif self.world is not None:
            self.world.rest(agent)

    def end_slot_of(self, agent: int) -> None:
        if not self.down[agent]:
            self.net._id = agent
            (self.agents[agent] if self.usher is None else self.usher).on_slot_end(self.net)
            self.net._id = NOBODY

    def deliver(self, message: Message) -> None:
        time, order, arc, sent_slot, payload = message
        self.clock.now = time
        if self.post.arrive(order, arc, sent_slot):
            net, agent = self.net, self.post.targets[arc]
            net._sent_slot = sent_slot
            if self.note_arrival is not None:
                self.note_arrival(message)
            self.hand_over(agent, arc, payload)
            net._id = net._arc = NOBODY

    def hand_over(self, agent: int, arc: int, payload: Any) -> None:
        net = self.net
        net._id, net._arc = agent, arc
        (self.agents[agent] if self.usher is None else self.usher).on_message(
            net, self.post.sources[arc], payload
        )

    def ring(self, timer: Timer) -> None:
        self.clock.now = timer.time
        timers, net = self.timers, self.net
        agent = timers.take(timer.handle)
        if agent != CANCELLED:
            net._id = timers.ringing = agent
            timers.ringing_tag = tag = timers.tags[timer.handle]
            if self.note_timer is not None:
                self.note_timer((timer.time, "timer", agent, timer.order, tag))
            (self.agents[agent] if self.usher is None else self.usher).on_timer(net, tag)
            net._id = timers.ringing = NOBODY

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
        for place in range(post.in_offsets[agent], post.in_offsets[agent + 1]):
            post.drop_in_flight(post.in_arcs[place], CRASH)
        if forget and self.count:
            self.forgotten[self.forgotten_count] = agent
            self.forgotten_count += 1

    @out_of_line
    def restart(self, agent: int) -> None:
        self.down[agent] -= 1
        self.post.barriers -= 1
        if self.started and self.count and not self.down[agent]:
            # A handler may have called for this restart, and goes on afterwards.
            net, caller, arc = self.net, self.net._id, self.net._arc
            net._id, net._arc = agent, NOBODY
            (self.agents[agent] if self.usher is None else self.usher).on_restart(net)
            net._id, net._arc = caller, arc

    @out_of_line
    def gather_estimates(self, into: array[float], offset: int) -> None:
        if not len(self.estimates):
            return
        for agent in range(self.count):
            row: Any = flat(self.agents[agent].estimate())
            start, end = offset + self.row_starts[agent], offset + self.row_starts[agent + 1]
            self.left_out[agent] = self.down[agent] if len(row) else 1
            if not len(row):
                for place in range(start, end):
                    into[place] = math.nan
            elif len(row) == end - start:
                put(into, start, row)
            else:
                raise SimulationError(_OTHER_LENGTH)


def _uses_slots(agent: Agent) -> bool:
    start, end = (getattr(handler, "__func__", None) for handler in (agent.on_slot_start, agent.on_slot_end))
    return start is not Agent.on_slot_start or end is not Agent.on_slot_end
