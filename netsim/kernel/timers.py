"""Agents' timers. A cancelled timer stays with the scheduler and is passed over when it comes due."""

from netsim.core.arrays import filled
from netsim.core.context import NOBODY
from netsim.core.errors import SimulationError
from netsim.core.journal import Journal
from netsim.core.time import Clock, NodeClocks, nanoseconds
from netsim.kernel.backlog import Backlog
from netsim.kernel.scheduler import Scheduler, Timer

CANCELLED = -1


def wait_for(seconds: float) -> int:
    if not seconds >= 0:
        raise SimulationError("a timer needs a delay of zero seconds or more")
    return nanoseconds(seconds)


class Timers:
    """A pool of entries. Each agent's pending ones form a doubly linked list, and entry 0 means none."""

    def __init__(
        self, agents: int, clock: Clock, clocks: NodeClocks | None, backlog: Backlog, scheduler: Scheduler
    ) -> None:
        self.clock, self.clocks = clock, clocks
        self.journal: Journal | None = None
        self.backlog = backlog
        self.scheduler = scheduler
        self.first = filled(agents)
        self.owners, self.tags, self.before, self.after = [0], [0], [0], [0]
        self.unused = 0
        self.order = 0
        self.ringing, self.ringing_tag = NOBODY, 0

    def start(self, agent: int, seconds: float, tag: int) -> None:
        if self.clocks is not None:
            self.start_after(agent, wait_for(self.clocks.true_wait(agent, seconds)), tag)
        else:
            self.start_after(agent, wait_for(seconds), tag)

    def is_same_tag(self, first: int, second: int) -> bool:
        return first == second

    def start_after(self, agent: int, wait: int, tag: int) -> int:
        """Returns the timer's entry."""
        if wait == 0:
            self.backlog.count_immediate(self.clock.now)
            if agent == self.ringing and self.is_same_tag(tag, self.ringing_tag):
                # One that sets itself again waits for the clock to move. It still counts as one instant.
                wait, self.backlog.instant = 1, self.clock.now + 1
        self.backlog.check_room(self.scheduler.bytes_per_event + 32)
        handle = self.unused
        if handle:
            self.unused = self.after[handle]
        else:
            handle = len(self.owners)
            self.owners.append(0)
            self.tags.append(0)
            self.before.append(0)
            self.after.append(0)
        self.owners[handle], self.tags[handle] = agent, tag
        self.before[handle], self.after[handle] = 0, self.first[agent]
        self.before[self.first[agent]] = handle
        self.first[agent] = handle
        self.order += 1
        self.backlog.timers += 1
        self.scheduler.push_timer(Timer(self.clock.now + wait, self.order, handle))
        if self.journal is not None:
            self.journal.timer_set(self.clock.now, agent, handle, self.order, tag, wait)
        return handle

    def cancel(self, agent: int, tag: int, every_tag: bool) -> None:
        handle = self.first[agent]
        while handle:
            if every_tag or self.is_same_tag(self.tags[handle], tag):
                self.unlink(handle)
                if self.journal is not None:
                    self.journal.timer_cancelled(self.clock.now, agent, handle, self.tags[handle])
            handle = self.after[handle]

    def unlink(self, handle: int) -> None:
        before, after = self.before[handle], self.after[handle]
        self.before[after] = before
        if before:
            self.after[before] = after
        else:
            self.first[self.owners[handle]] = after
        self.owners[handle] = CANCELLED

    def take(self, handle: int) -> int:
        """Free the entry of a timer that is due, and return its agent or CANCELLED."""
        agent = self.owners[handle]
        if agent != CANCELLED:
            self.unlink(handle)
        self.after[handle] = self.unused
        self.unused = handle
        self.backlog.timers -= 1
        return agent
