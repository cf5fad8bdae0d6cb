"""The reference engine: every agent is a SimPy process."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from heapq import heappop, heappush
from typing import Any, Protocol

import numpy as np
import simpy

from netsim.core.arrays import view
from netsim.core.time import NEVER, nanoseconds
from netsim.engines.engine import Engine, Stops, Waiting
from netsim.kernel.kernel import CRASH_AND_FORGET, CUT_ARC, GATHER, REPAIR_ARC, Kernel
from netsim.kernel.scheduler import Message, Timer

# Priorities at one instant. SimPy's own events have 0 and 1, so users' processes run where faults do.
DELIVERY, TIMER, CLOSE, OBSERVE, STOP, ACT = range(-6, 0)
OPEN, DELIVERY_AFTER_OPEN, TIMER_AFTER_OPEN = range(2, 5)


class Call:
    """The least that SimPy's `step` needs of an event."""

    __slots__ = ("callbacks",)
    _ok = True

    def __init__(self, callback: Callable[[Call], None]) -> None:
        self.callbacks = (callback,)


class Environment(simpy.Environment):
    """A SimPy environment that takes and gives seconds, and keeps whole nanoseconds."""

    _queue: list[Any]
    _now: int

    def __init__(self, nanoseconds: int) -> None:
        super().__init__(nanoseconds)

    @property
    def now(self) -> float:
        return self._now / 1e9

    def peek(self) -> float:
        return super().peek() / 1e9

    def schedule(self, event: simpy.Event, priority: Any = simpy.core.NORMAL, delay: Any = 0) -> None:
        heappush(self._queue, (self._now + nanoseconds(delay), priority, next(self._eid), event))

    def step(self) -> None:
        """A message or a timer needs no event object. It stands where an event's number would."""
        if self._queue and type(self._queue[0][2]) is not int:
            self._now, _, event, handle = heappop(self._queue)
            handle(event)
        else:
            super().step()

    def call_at(self, time: int, priority: int, callback: Callable[[Call], None]) -> None:
        """Call back at `time`, in nanoseconds."""
        heappush(self._queue, (time, priority, next(self._eid), Call(callback)))


class Guest(Protocol):
    """An asyncio loop that shares the environment, and steps it between its own callbacks."""

    def drive(self, progress: Callable[[], None]) -> None:
        """Run until the engine has `stopped`."""

    def next_time(self) -> int:
        """When it next has something to do."""

    def after_fault(self, nodes: Iterable[int]) -> None:
        """Links may have been cut or repaired, and these nodes may have gone down or come up."""

    def forget(self, node: int) -> None:
        """This node has crashed and lost its memory."""

    def report(self) -> dict[str, Any]: ...
    def notes(self) -> list[str]: ...


class SimpyEngine(Engine):
    name = "simpy"

    def __init__(
        self, kernel: Kernel, waiting: Waiting, stops: Stops, env: Environment | None = None
    ) -> None:
        """`env` may have been handed to a user at this instant, before this engine could take over."""
        super().__init__(kernel, waiting)
        self.env = env = env or Environment(kernel.clock.now)
        users_events, env._queue = env._queue, []
        self._stops = stops
        self._events = env._queue
        self._slot_starts, self._slot_ends = env.event(), env.event()
        self._failure: BaseException | None = None
        self._stopped = False
        self._armed = NEVER
        self._boundary = self._until = -1
        self.guest: Guest | None = None
        for agent in range(kernel.count):
            env.process(self._live(agent))
            env.step()
        self._events += users_events
        # With nobody to tell, slots are not ticked off: the slot is worked out from the time.
        self.ticks = bool(kernel.count) or not kernel.ignores_slots
        if kernel.is_open:
            self._boundary = kernel.clock.slot * kernel.clock.slot_length
            env.call_at(kernel.clock.slot_end(), CLOSE, self._close)
        elif self.ticks:
            self._boundary = self.now
            env.call_at(self.now, OPEN, self._open)
        while waiting.messages:
            self.push_message(waiting.messages.pop())
        while waiting.timers:
            self.push_timer(waiting.timers.pop())
        self.heed_stops()

    @property
    def now(self) -> int:
        return self.env._now

    @property
    def stopped(self) -> bool:
        return self._stopped

    def step_before(self, time: int, priority: int) -> bool:
        """For the guest: process the next event, if it comes before this place in the order."""
        if not self._events:
            return False
        due, rank, event, handle = self._events[0]
        if due > time or (due == time and rank >= priority):
            return False
        if due != (clock := self.kernel.clock).now:
            clock.now = due
            if due > (clock.slot + 1) * clock.slot_length:
                clock.skip_to_slot_of(due)
        if type(event) is int:
            self.env.step()
        else:
            self.env._now = heappop(self._events)[0]
            handle(event)
        return True

    def jump_to(self, time: int) -> None:
        """For the guest: move on to a time before which there is no event."""
        clock = self.kernel.clock
        self.env._now = clock.now = time
        if not self.ticks:
            clock.slot = time // clock.slot_length

    def is_idle(self) -> bool:
        """Whether no handler and no SimPy process of the user's will run, unless a fault makes it."""
        backlog = self.kernel.post.backlog
        if not self.kernel.ignores_slots or backlog.messages or backlog.timers:
            return False
        if self.ticks and not self.kernel.started:
            return False
        return all(type(event) is Call for *_, event in self._events)

    def waiting(self) -> Waiting:
        self.set_clock()
        places: list[Any] = [place for _, _, place, _ in self._events]
        messages = [each for each in places if type(each) is Message]
        return Waiting(messages, [each for each in places if type(each) is Timer])

    def report(self) -> dict[str, Any]:
        return self.guest.report() if self.guest else {}

    def notes(self) -> list[str]:
        return self.guest.notes() if self.guest else []

    def run(self, until: int, stops: Stops, progress: Callable[[], None]) -> None:
        self.heed_stops()
        self._stopped = until == self.now or stops.halted
        if not self._stopped:
            self.env.call_at(until, STOP, self._stop)
        step = self.env.step
        self._until = until
        if self.guest and not self._stopped:
            self.guest.drive(progress)
        while not self._stopped:
            for _ in range(2000):
                step()
                if self._stopped:
                    break
            progress()

    def recall(self) -> None:
        if not self._stopped and (time := max(self.now + 1, self._events[0][0])) < self._until:
            self._until = time
            self.env.call_at(time, STOP, self._stop)

    def obey(self, command: int, target: int) -> None:
        self.set_clock()
        super().obey(command, target)
        if self.guest and command != GATHER:
            self.guest.after_fault(() if command in (CUT_ARC, REPAIR_ARC) else (target,))
            if command == CRASH_AND_FORGET:
                self.guest.forget(target)

    def set_clock(self) -> None:
        """Bring the kernel's clock up to date, before it is used from outside a handler."""
        clock = self.kernel.clock
        clock.now = self.now
        if not self.ticks:
            clock.slot = clock.now // clock.slot_length

    def heed_stops(self) -> None:
        """Make sure of a wake-up at the agenda's next stop. A needless one does no harm."""
        stop = max(self._stops.next_stop(), self.now)
        if stop < self._armed:
            self._armed = stop
            self.env.call_at(stop, OBSERVE, self._observe)

    def _observe(self, _: Call) -> None:
        if self.now == self._armed:
            self._stops.observe()
            self._stopped |= self._stops.halted
            self.env.call_at(self.now, ACT, self._act)

    def _act(self, _: Call) -> None:
        self._stops.act()
        self._armed = NEVER
        self.heed_stops()

    def _stop(self, _: Call) -> None:
        # A recall leaves behind the call for the end of the run, which may then come twice.
        self._stopped |= self.now == self._until

    def push_message(self, message: Message, receive: Callable[[Message], None] | None = None) -> None:
        """A guest may `receive` a message of its own, in place of the kernel."""
        time = message[0]
        priority = DELIVERY if time != self._boundary else DELIVERY_AFTER_OPEN
        heappush(self._events, (time, priority, message, receive or self.kernel.deliver))

    def push_timer(self, timer: Timer) -> None:
        priority = TIMER if timer.time != self._boundary else TIMER_AFTER_OPEN
        heappush(self._events, (timer.time, priority, timer, self.kernel.ring))

    def _open(self, _: Call) -> None:
        is_first = not self.kernel.started
        was_down = self.kernel.randomly_down[:] if self.guest and self.kernel.crashes else None
        self.kernel.begin_slot()
        if self.kernel.lookout.pause_at[0] < self._armed:
            self.heed_stops()
        if self.guest and (is_first or self.kernel.crashes):
            self.guest.after_fault(range(len(self.kernel.down)))
            if was_down and self.kernel.crashes and self.kernel.crashes.forgets:
                for node in np.flatnonzero(view(self.kernel.randomly_down) > view(was_down)).tolist():
                    self.guest.forget(node)
        if self.kernel.ignores_slots:
            upcoming = self.guest.next_time() if self.guest else NEVER
            if (upcoming := min(upcoming, self._events[0][0] if self._events else NEVER)) < NEVER:
                self.kernel.clock.skip_to_slot_of(upcoming)
        self.env.call_at(self.kernel.clock.slot_end(), CLOSE, self._close)

    def _close(self, _: Call) -> None:
        self._boundary = self.now
        self.kernel.close_slot()
        self.env.call_at(self.now, OPEN, self._open)

    def _live(self, agent: int) -> Generator[simpy.Event, None, None]:
        start, end = self.kernel.start_slot_of, self.kernel.end_slot_of
        try:
            if self.kernel.is_open:
                yield self._slot_ends
                end(agent)
            while True:
                yield self._slot_starts
                start(agent)
                yield self._slot_ends
                end(agent)
        except (Exception, KeyboardInterrupt, SystemExit) as failure:
            # SimPy would raise a copy, and only after the rest of the boundary.
            self._failure = self._failure or failure

    def start_agents(self, kernel: Kernel) -> None:
        if not kernel.ignores_slots:
            event, self._slot_starts = self._slot_starts, self.env.event()
            self._wake(event)

    def end_agents(self, kernel: Kernel) -> None:
        if not kernel.ignores_slots:
            event, self._slot_ends = self._slot_ends, self.env.event()
            self._wake(event)

    def _wake(self, event: Any) -> None:
        """Resume the agents here and now, which keeps the boundary atomic."""
        waiting, event.callbacks, event._ok, event._value = event.callbacks, None, True, None
        for resume in waiting:
            resume(event)
            if self._failure is not None:
                raise self._failure
