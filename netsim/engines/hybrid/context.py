"""`net` while the compiled kernel holds the state. It stays the same object, since agents may keep it."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from typing import Any, NamedTuple

from netsim.compiler.machine import BareMachine
from netsim.core.context import Context
from netsim.core.payload import frozen_size
from netsim.engines.hybrid.stand_ins import BROADCAST, CANCEL_TIMER, LIST_LIVE, SEND, SET_TIMER, TRANSMIT
from netsim.kernel.kernel import Kernel
from netsim.kernel.post import Post
from netsim.kernel.timers import wait_for


class TimersByNet(NamedTuple):
    """Serves a `net.set_timer` that an agent has kept from another engine, or another machine."""

    net: Context

    def start(self, agent: int, seconds: float, tag: int) -> None:
        self.net.set_timer(seconds, tag)

    def cancel(self, agent: int, tag: int, every_tag: bool) -> None:
        self.net.cancel_timer(tag)


def classes_for(
    kernel: Kernel, machine: BareMachine, live: array[int]
) -> tuple[type[Context], type[Context], Callable[[], None]]:
    """One class that reads from the machine whose turn it is, and one that also acts through it.

    What they need is in a closure, which is quicker to reach than attributes are. An agent may keep a bound
    method for longer than the machine lasts, so the third result turns them all back into Context's.
    """
    unsized: int | None = -1

    def retire() -> None:
        nonlocal unsized
        unsized = None

    words, place = machine.mirror.block, machine.mirror.place_in_block
    call, address, tags = machine.program.code.entry_point, machine.address, kernel.timers.tags
    clocks = kernel.notebook.clocks
    agent_at, now_at, slot_at = (
        place(kernel.net, "_id"),
        place(kernel.clock, "now"),
        place(kernel.clock, "slot"),
    )

    def register(name: str) -> Any:
        index = place(kernel.net, name)
        return property(lambda _: words[index], lambda _, value: words.__setitem__(index, value))

    class Reading(Context):
        _id, _arc, _sent_slot = register("_id"), register("_arc"), register("_sent_slot")

    class Acting(Reading):
        """Short cuts for the usual cases. The others take Context's own way, which ends in `takes`."""

        @property
        def id(self) -> int:
            return agent if (agent := words[agent_at]) >= 0 else super().id

        @property
        def now(self) -> float:
            if (agent := words[agent_at]) < 0:
                return super().now
            return words[now_at] / 1e9 if clocks is None else clocks.read(agent, words[now_at] / 1e9)

        @property
        def slot(self) -> int:
            return words[slot_at] if words[agent_at] >= 0 else super().slot

        @property
        def live_neighbors(self) -> list[int]:
            return live[: call(address, LIST_LIVE, 0, 0, 0, 0)].tolist()

        def broadcast(self, payload: Any, size: int = -1) -> None:
            room = 8 if type(payload) is float else frozen_size(payload)
            if room >= 0 and size == unsized:
                call(address, BROADCAST, 0, id(payload), room, room)
            else:
                Context.broadcast(self, payload, size)

        def send(self, neighbor: int, payload: Any, size: int = -1) -> None:
            room = 8 if type(payload) is float else frozen_size(payload)
            if room >= 0 and size == unsized and type(neighbor) is int and 0 <= neighbor < 2**62:
                call(address, SEND, neighbor, id(payload), room, room)
            else:
                Context.send(self, neighbor, payload, size)

        @staticmethod
        def takes(post: Post, first: int, last: int, payload: Any, size: int, room: int) -> bool:
            parcel = id(payload) + (frozen_size(payload) < 0)
            call(address, TRANSMIT, first << 32 | last, parcel, size, room)
            return True

        def set_timer(self, seconds: float, tag: Any = 0) -> None:
            if unsized is None:
                return Context.set_timer(self, seconds, tag)
            if clocks is not None:
                seconds = clocks.true_wait(self.id, seconds)
            handle = call(address, SET_TIMER, wait_for(seconds), id(tag), 0, 0)
            tags[handle : handle + 1] = (tag,)

        def cancel_timer(self, tag: Any = 0) -> None:
            if unsized is None:
                return Context.cancel_timer(self, tag)
            call(address, CANCEL_TIMER, 0, id(tag), 0, 0)

    return Reading, Acting, retire
