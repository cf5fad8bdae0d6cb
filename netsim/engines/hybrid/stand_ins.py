"""What the compiled kernel is given in the place of Python's agents, world and link models.

Compiled code knows a Python object by its address. A *parcel* is the address of a payload, plus one if each
receiver needs a copy of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from netsim.compiler.primitives import (
    are_equal,
    as_float,
    as_int,
    call_method,
    item_of,
    new_int,
    release,
    retain,
    root_at,
)
from netsim.compiler.reach import Entries
from netsim.core.arrays import filled
from netsim.core.context import Context
from netsim.core.errors import SimulationError
from netsim.core.payload import copy_of
from netsim.core.time import nanoseconds
from netsim.engines.compiled import queue
from netsim.kernel.kernel import Kernel
from netsim.kernel.post import Post
from netsim.kernel.scheduler import Message
from netsim.kernel.timers import Timers

BROADCAST, SEND, TRANSMIT, LIST_LIVE, SET_TIMER, CANCEL_TIMER = range(-8, -2)


class Abandoned(SimulationError):
    """Python has taken the state back in the middle of a handler, so the compiled loop must not go on."""


def entry(address: int, command: int, first: int, second: int, size: int, room: int) -> int:
    """Handlers call it too, while it is calling them."""
    kernel = root_at(address)
    if command > CANCEL_TIMER:
        return queue.entry(address, command, first, second)
    post, agent = kernel.post, kernel.net.id
    if command <= TRANSMIT:
        if command == TRANSMIT:
            start, last = first >> 32, first & (2**32 - 1)
        elif command == SEND:
            start = post.offsets[agent] + post.index_of(agent, first)
            last = start + 1
        else:
            start, last = post.offsets[agent], post.offsets[agent + 1]
        post.transmit_on(start, last, second, size, room)
    elif command == LIST_LIVE:
        return post.scheduler.list_live(post, agent)
    elif command == SET_TIMER:
        return kernel.timers.start_after(agent, first, second)
    else:
        kernel.timers.cancel(agent, second, False)
    return 0


ENTRIES = Entries(entry, queue.initiate, queue.respond)


def _call_with_number(holder: int, name: int, number: int) -> None:
    given = new_int(number)
    release(call_method(name, holder, given))
    release(given)


class Cast:
    """Stands for every agent, and for the world. Each call looks its method up afresh, as Python would."""

    def __init__(self, kernel: Kernel, called: list[list[Any]]) -> None:
        """`called` holds the list of those whose handlers are called, which a handler may have replaced."""
        self.agents, self.world, self.net = id(called), id(kernel.world), id(kernel.net)
        self.start, self.restart, self.message = id("on_start"), id("on_restart"), id("on_message")
        self.slot_start, self.slot_end, self.timer = id("on_slot_start"), id("on_slot_end"), id("on_timer")
        self.advancing, self.settling, self.resting = id("advance"), id("settle"), id("rest")

    def callee(self, net: Context) -> int:
        return item_of(item_of(self.agents, 0), net._id)

    def call(self, net: Context, name: int) -> None:
        release(call_method(name, self.callee(net), self.net))

    def check_wanted(self, net: Any) -> None:
        """The rest of a slot boundary does no harm, since all it does is call Python."""
        if net._post.scheduler.is_abandoned:
            raise Abandoned

    def on_start(self, net: Context) -> None:
        self.call(net, self.start)

    def on_slot_start(self, net: Context) -> None:
        self.call(net, self.slot_start)

    def on_slot_end(self, net: Context) -> None:
        self.call(net, self.slot_end)

    def on_restart(self, net: Context) -> None:
        self.call(net, self.restart)
        self.check_wanted(net)

    def on_message(self, net: Context, sender: int, payload: int) -> None:
        given = new_int(sender)
        release(call_method(self.message, self.callee(net), self.net, given, payload))
        release(given)

    def on_timer(self, net: Context, tag: int) -> None:
        retain(tag)
        release(call_method(self.timer, self.callee(net), self.net, tag))
        release(tag)
        self.check_wanted(net)

    def estimate(self) -> float:
        """Never called: Python gathers the estimates itself."""
        return 0.0

    def advance(self, slot: int) -> None:
        _call_with_number(self.world, self.advancing, slot)

    def settle(self, slot: int) -> None:
        _call_with_number(self.world, self.settling, slot)

    def rest(self, agent: int) -> None:
        _call_with_number(self.world, self.resting, agent)


class _Function:
    """A Python function, for compiled code to call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.address, self.name = function, id(function), id("__call__")

    def of_three(self, first: int, second: int, third: int) -> int:
        one, two, three = new_int(first), new_int(second), new_int(third)
        result = call_method(self.name, self.address, one, two, three)
        release(one)
        release(two)
        release(three)
        return result


class WholeDraws(_Function):
    """Stands for a user's model of a chance or a queue, whose code may be anything."""

    def draw(self, arc: int, step: int, key: int) -> int:
        number = as_int(result := self.of_three(arc, step, key))
        release(result)
        return number


class RealDraws(_Function):
    def draw(self, arc: int, step: int, key: int) -> float:
        number = as_float(result := self.of_three(arc, step, key))
        release(result)
        return number


def stand_in_for(role: str, model: Any) -> WholeDraws | RealDraws:
    def seconds(*given: int) -> float:
        drawn = model.draw(*given)
        # Another type of number is rounded by its own arithmetic.
        return nanoseconds(drawn) / 1e9 if not isinstance(drawn, float) and drawn > 0 else float(drawn)

    if role == "delay":
        return RealDraws(seconds)
    convert = int if role == "bandwidth" else bool
    return WholeDraws(lambda *given: convert(model.draw(*given)))


class PythonTags(Timers):
    """Each tag is the address of an object, which Python keeps alive."""

    def is_same_tag(self, first: int, second: int) -> bool:
        return are_equal(first, second) == 1


class ParcelQueue(queue.Queue):
    """Holds a reference to each payload that waits."""

    def __init__(self, kernel: Kernel, glimpse: Callable[[int], None]) -> None:
        super().__init__(kernel, None)
        self.copier, self.glimpser = _Function(copy_of), _Function(glimpse)
        self.is_abandoned = False
        self.live = filled(int(np.diff(kernel.post.offsets).max()))

    def list_live(self, post: Post, agent: int) -> int:
        """Put the agent's live neighbours where Python can read them, and return their number."""
        count = 0
        for arc in range(post.offsets[agent], post.offsets[agent + 1]):
            if post.is_live(arc):
                self.live[count] = post.targets[arc]
                count += 1
        return count

    def adopt(self) -> None:
        # What compiled code never assigns, it takes for a constant.
        self.is_abandoned = False
        queue.Queue.adopt(self)

    def kept(self, payload: int) -> int:
        if payload & 1:
            return call_method(self.copier.name, self.copier.address, payload - 1)
        retain(payload)
        return payload

    def push_message(self, message: Message) -> None:
        time, order, arc, slot, parcel = message
        queue.Queue.push_message(self, Message(time, order, arc, slot, self.kept(parcel)))

    def deliver(self, kernel: Kernel, message: Message) -> None:
        kernel.deliver(message)
        release(message.payload)
        if self.is_abandoned:
            raise Abandoned

    def glimpse(self, kernel: Kernel, slot_end: int) -> None:
        _call_with_number(self.glimpser.address, self.glimpser.name, slot_end)
