"""The compiled engine's scheduler.

A send appends its message to the bucket of the slot it will arrive in. When that slot has opened, the
bucket is sorted once and delivered in a sweep. Timers, replies within the slot and messages for the far
future wait *aside* in a calendar, and are merged into the sweep. What agents send as a slot starts may skip
all that, by way of the outbox.
"""

from __future__ import annotations

from typing import Any

from netsim.compiler import kinds
from netsim.compiler.kinds import INT, Shelf
from netsim.compiler.primitives import (
    discard,
    may_be_quiet,
    prefetch,
    prefetch_object,
    root_at,
    swap,
)
from netsim.compiler.reach import Entries
from netsim.core.arrays import filled
from netsim.core.hints import out_of_line
from netsim.core.payload import copy_of, flat
from netsim.core.time import NEVER
from netsim.engines.compiled.calendar import Calendar
from netsim.engines.compiled.ordering import Ordering
from netsim.engines.compiled.outbox import Outbox
from netsim.kernel.kernel import Kernel
from netsim.kernel.scheduler import Message, Timer

ADVANCE, ADOPT = -1, -2

_SLOTS_AHEAD = 4096
_SPARE_ROOM = 2_000_000
_CACHED_MESSAGES, _LOOKAHEAD = 8192, 8
DUE, ASIDE, INHERITED, FIRST_BUCKET = range(4)
FREE_BUCKETS, FREE_PLACES = range(2)
TIMERS_LAST = 2**62
"""Added to a timer's order in the calendar, where a message has its own order and its place ASIDE."""


def entry(address: int, command: int, first: int, second: int) -> int:
    """The one function that Python calls."""
    kernel = root_at(address)
    queue = kernel.post.scheduler
    if command == ADVANCE:
        queue.budget = second
        queue.advance(kernel, first)
        return queue.budget
    if command == ADOPT:
        queue.adopt()
    else:
        kernel.obey(command, first)
    return 0


def initiate(address: int) -> None:
    _call_each_handler(root_at(address))


def _call_each_handler(kernel: Kernel) -> None:
    agent, net = kernel.agents[0], kernel.net
    agent.on_start(net)
    agent.on_restart(net)
    agent.on_slot_start(net)
    agent.on_slot_end(net)
    agent.on_timer(net, kernel.count)
    flat(agent.estimate())
    kernel.post.set_out(0, 0)
    kernel.post.journey(0, 0, False)
    if kernel.world is not None:
        kernel.world.advance(0)
        kernel.world.settle(0)
        kernel.world.rest(0)


def respond(address: int, payload: Any) -> None:
    kernel = root_at(address)
    kernel.agents[0].on_message(kernel.net, 0, payload)


ENTRIES = Entries(entry, initiate, respond)


class Queue:
    is_machine_code = True

    def __init__(self, kernel: Kernel, outbox: Outbox | None) -> None:
        self.bytes_per_event = 100
        self.messages = Shelf(
            kinds.Tuple(Message, (INT, INT, INT, INT, kinds.Payload())), FIRST_BUCKET + _SLOTS_AHEAD
        )
        self.timers = Shelf(kinds.Tuple(Timer, (INT, INT, INT)), 1)
        """Those that are inherited."""
        self.calendar = Calendar()
        self.outbox = outbox
        self.free = Shelf(INT, 2)
        self.bucket_of = filled(_SLOTS_AHEAD)
        self.buckets_made = FIRST_BUCKET
        self.slot_length = kernel.clock.slot_length
        self.slot = kernel.clock.slot
        self.horizon = kernel.clock.slot_end()
        self.append_until = -1 if kernel.is_open else self.horizon
        self.position = 0
        self.budget = 0
        self.is_quiet = False
        self.ordering = Ordering(kernel.post)

    def push_message(self, message: Message) -> None:
        if message.time <= self.append_until:
            self.messages[DUE].append(message)
        elif message.time <= self.horizon:
            self.push_aside(message)
        else:
            self.push_later(message)

    @out_of_line
    def push_later(self, message: Message) -> None:
        slot = (message.time - 1) // self.slot_length
        if not self.slot < slot < self.slot + _SLOTS_AHEAD:
            return self.push_aside(message)
        bucket = self.bucket_of[slot & (_SLOTS_AHEAD - 1)]
        if not bucket:
            free = self.free[FREE_BUCKETS]
            if not len(free):
                free.append(self.buckets_made)
                self.buckets_made += 1
            bucket = self.bucket_of[slot & (_SLOTS_AHEAD - 1)] = free.pop()
        self.messages[bucket].append(message)

    def push_aside(self, message: Message) -> None:
        aside, free = self.messages[ASIDE], self.free[FREE_PLACES]
        if len(free):
            aside[place := free.pop()] = message
        else:
            place = len(aside)
            aside.append(message)
        self.calendar.push(Timer(message.time, message.order, place))

    def push_timer(self, timer: Timer) -> None:
        self.calendar.push(Timer(timer.time, timer.order + TIMERS_LAST, timer.handle))

    @out_of_line
    def start_agents(self, kernel: Kernel) -> None:
        if self.outbox is not None and may_be_quiet():
            self.outbox.open(kernel.post, len(self.messages[DUE]))
        # The hottest loops count by hand, which Numba compiles more tightly than `range`.
        agent = 0
        while agent < kernel.count and not kernel.ignores_slots:
            kernel.start_slot_of(agent)
            agent += 1

    @out_of_line
    def end_agents(self, kernel: Kernel) -> None:
        for agent in range(0 if kernel.ignores_slots else kernel.count):
            kernel.end_slot_of(agent)

    def glimpse(self, kernel: Kernel, slot_end: int) -> None:
        kernel.glimpse(slot_end)

    @out_of_line
    def advance(self, kernel: Kernel, until: int) -> None:
        """Run to `until`, until about `budget` events have run, or until Python must build an agent anew."""
        clock = kernel.clock
        until = min(until, kernel.lookout.pause_at[0])
        while self.budget > 0 and (kernel.is_open or clock.now < until):
            if not kernel.is_open:
                kernel.draw_crashes()
                if kernel.forgotten_count:
                    return
                if self.outbox is not None and may_be_quiet():
                    self.outbox.is_wanted = self.is_unobserved(until)
                kernel.open_slot()
                if self.budget <= 0:
                    return
                until = min(until, kernel.lookout.pause_at[0])
                if kernel.ignores_slots and self.is_empty():
                    clock.skip_to_slot_of(min(self.calendar.first, until))
                    self.slot, self.horizon = clock.slot, clock.slot_end()
                self.sort_due(kernel, until)
            self.sweep(kernel, min(until, self.horizon))
            if self.budget <= 0:
                return
            if until < self.horizon:
                clock.now = until
                return
            self.budget -= kernel.count + len(self.messages[DUE]) + 1
            self.take_next_bucket(kernel.post.backlog.messages)
            kernel.close_slot()

    def is_empty(self) -> bool:
        free = len(self.free[FREE_BUCKETS])
        return len(self.messages[DUE]) == 0 and free == self.buckets_made - FIRST_BUCKET

    def take_next_bucket(self, waiting: int) -> None:
        # Buffers are passed on. With long-tailed delays, thousands would each grow to the size of a slot.
        is_wasteful = self.buckets_made * len(self.messages[DUE]) > 3 * waiting + _SPARE_ROOM
        self.messages[DUE].clear()
        self.slot += 1
        self.horizon += self.slot_length
        self.append_until = self.horizon
        bucket = self.bucket_of[self.slot & (_SLOTS_AHEAD - 1)]
        if bucket:
            swap(self.messages[DUE], self.messages[bucket])
            self.bucket_of[self.slot & (_SLOTS_AHEAD - 1)] = 0
            self.free[FREE_BUCKETS].append(bucket)
            if is_wasteful:
                discard(self.messages[bucket])

    def is_unobserved(self, until: int) -> bool:
        """Whether nothing but quiet handlers will run in the rest of this slot."""
        return self.is_quiet and self.horizon <= until and self.horizon < self.calendar.first

    def sort_due(self, kernel: Kernel, until: int) -> None:
        due, is_unobserved = self.messages[DUE], self.is_unobserved(until)
        if self.outbox is not None and may_be_quiet():
            self.budget -= self.outbox.close(kernel, due, is_unobserved)
        self.append_until = -1
        self.position = 0
        if not len(due):
            return
        if not self.ordering.arrange(due, kernel.post, is_unobserved):
            for index in range(len(due)):
                self.push_aside(due[index])
            due.clear()
        elif may_be_quiet() and is_unobserved:
            self.sweep_quietly(kernel)

    @out_of_line
    def sweep_quietly(self, kernel: Kernel) -> None:
        due, keys, mask = self.messages[DUE], self.ordering.keys, self.ordering.index_mask
        position, count = 0, len(due)
        while position < count:
            kernel.deliver(due[keys[position] & mask])
            position += 1
        self.position = position

    @out_of_line
    def sweep(self, kernel: Kernel, until: int) -> None:
        due, keys, mask = self.messages[DUE], self.ordering.keys, self.ordering.index_mask
        while (position := self.position) < (count := len(due)):
            if mask > _CACHED_MESSAGES and position + 3 * _LOOKAHEAD < count:
                self.look_ahead(kernel, position)
            message = due[keys[position] & mask]
            if message.time > until:
                break
            if message.time >= self.calendar.first:
                self.run_aside(kernel, message.time, message.order)
                if self.budget <= 0:
                    break
            self.position = position + 1
            self.deliver(kernel, message)
        if until >= self.calendar.first:
            self.run_aside(kernel, until, NEVER)

    def deliver(self, kernel: Kernel, message: Message) -> None:
        kernel.deliver(message)

    def look_ahead(self, kernel: Kernel, position: int) -> None:
        """A large sweep jumps about in memory, so fetch the message, then its link, then its agent."""
        due, keys, mask, post = self.messages[DUE], self.ordering.keys, self.ordering.index_mask, kernel.post
        prefetch(due, keys[position + 3 * _LOOKAHEAD] & mask)
        arc = due[keys[position + 2 * _LOOKAHEAD] & mask].arc
        prefetch(post.targets, arc)
        prefetch(post.sender_indices, arc)
        prefetch(post.ledger.delivered, arc)
        prefetch_object(kernel.agents[post.targets[due[keys[position + _LOOKAHEAD] & mask].arc]])

    @out_of_line
    def run_aside(self, kernel: Kernel, time: int, order: int) -> None:
        """Run what waits aside and comes before the delivery with this time and order."""
        calendar = self.calendar
        while self.budget > 0 and calendar.comes_before(time, order):
            self.budget -= 1
            event = calendar.pop()
            if event.order >= TIMERS_LAST:
                kernel.ring(event)
            else:
                self.free[FREE_PLACES].append(event.handle)
                self.deliver(kernel, self.messages[ASIDE][event.handle])

    @out_of_line
    def adopt(self) -> None:
        """Take on the events that another engine left waiting."""
        for time, order, arc, slot, payload in self.messages[INHERITED]:
            self.push_aside(Message(time, order, arc, slot, self.kept(payload)))
        for timer in self.timers[0]:
            self.push_timer(timer)

    def kept(self, payload: Any) -> Any:
        return copy_of(payload)

    def shelves(self) -> tuple[Shelf, ...]:
        own: tuple[Shelf, ...] = self.messages, self.timers, self.free, self.ordering.numbers
        own += () if self.outbox is None else (self.outbox.payloads, self.outbox.spare)
        return *own, self.calendar.events, self.calendar.numbers
