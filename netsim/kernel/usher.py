"""Stands between the kernel and the agents of a run that has an invariant or a pause."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from netsim.core.agent import Agent
from netsim.core.context import NOBODY, Context, TimerService
from netsim.core.description import Description, describe
from netsim.core.errors import SimulationError
from netsim.core.notebook import Notebook
from netsim.core.payload import room_for
from netsim.core.world import World
from netsim.kernel.post import Post
from netsim.kernel.scheduler import Message

_BYTES_PER_CALL = 400


class _Call(NamedTuple):
    handler: str
    arguments: tuple[Any, ...]
    arc: int
    sent_slot: int
    room: int

    def description(self) -> Description:
        if self.handler == "on_message":
            return describe(self.arguments[1])
        label = self.handler.removeprefix("on_")
        return label, " ".join([label, *(describe(tag)[1] for tag in self.arguments)])


class _CancelsHeldToo(NamedTuple):
    """A timer that waits has not fired yet, so a handler that goes before it may still cancel it."""

    timers: TimerService
    held: dict[int, list[_Call]]

    def start(self, agent: int, seconds: float, tag: int) -> None:
        self.timers.start(agent, seconds, tag)

    def cancel(self, agent: int, tag: int, every_tag: bool) -> None:
        self.timers.cancel(agent, tag, every_tag)
        if calls := self.held.get(agent):
            calls[:] = [call for call in calls if call.arguments[0] != tag]


class Usher:
    """It has an agent's handlers, and passes each call on to the agent whose turn it is."""

    def __init__(self, agents: list[Agent], world: World | None, post: Post, notebook: Notebook) -> None:
        self.paused = [0] * len(post.down)
        self.unstarted: set[int] = set()
        """The nodes whose `on_start` or `on_restart` waits for a pause to end."""
        self.for_each_agent = [self] * len(agents)
        self.invariant: Callable[[int | None], None] | None = None
        """Is given the node that has just run."""
        self.check: Callable[[int | None], None] = _pass
        """The invariant, once every agent has started."""
        self._agents, self._world, self._post, self._notebook = agents, world, post, notebook
        self._journal = notebook.journal
        self._held: dict[int, deque[_Call]] = {}
        self._held_timers: dict[int, list[_Call]] = {}
        self._room = 0
        self._missed: dict[int, int] = {}
        """The last slot whose start each node has missed."""

    def on_start(self, net: Context) -> None:
        down, node = self._post.down, net._id
        if all(down[later] for later in range(node + 1, len(down))):
            self.check = self.invariant or _pass
        self._call(net, "on_start")

    def on_restart(self, net: Context) -> None:
        self.check = self.invariant or _pass
        self._discard(net._id)
        self._call(net, "on_restart")

    def on_slot_start(self, net: Context) -> None:
        if not self.paused[node := net._id]:
            self._agents[node].on_slot_start(net)
            self.check(node)
        else:
            self._missed[node] = net.slot
            if self._world is not None:
                self._world.rest(node)

    def on_slot_end(self, net: Context) -> None:
        has_missed_start = (node := net._id) in self._missed and self._missed[node] == net.slot
        if not (self.paused[node] or has_missed_start):
            self._agents[node].on_slot_end(net)
            self.check(node)

    def on_message(self, net: Context, sender: int, payload: Any) -> None:
        if self._journal.is_deaf and not self._journal.is_whole:
            self._journal.note(Message(self._notebook.clock.now, 0, net._arc, 0, payload))
        if self.paused[node := net._id]:
            return self._hold(net, "on_message", (sender, payload), room_for(payload))
        self._agents[node].on_message(net, sender, payload)
        self.check(node)

    def on_timer(self, net: Context, tag: int) -> None:
        if self._journal.is_deaf:
            self._journal.note_timer((self._notebook.clock.now, "timer", net._id, None, tag))
        if self.paused[node := net._id]:
            return self._hold(net, "on_timer", (tag,))
        self._agents[node].on_timer(net, tag)
        self.check(node)

    def _call(self, net: Context, handler: str) -> None:
        if self.paused[node := net._id]:
            self.unstarted.add(node)
            return self._hold(net, handler, ())
        getattr(self._agents[node], handler)(net)
        self.check(node)

    def _hold(self, net: Context, handler: str, arguments: tuple[Any, ...], room: int = 0) -> None:
        node, call = net._id, _Call(handler, arguments, net._arc, net._sent_slot, room + _BYTES_PER_CALL)
        self._room += call.room
        if self._room > self._post.backlog.memory_limit:
            raise SimulationError(
                f"what waits for the paused node {node} would pass the memory limit. Pause it for less time, "
                "crash it instead, or raise memory_limit"
            )
        self._held.setdefault(node, deque()).append(call)
        if handler == "on_timer":
            self._held_timers.setdefault(node, []).append(call)
        self._journal.note((self._notebook.clock.now, "held", node, None, call.description()))

    def _discard(self, node: int) -> None:
        self._room -= sum(call.room for call in self._held.pop(node, ()))
        self._held_timers.pop(node, None)
        self.unstarted.discard(node)

    @property
    def is_idle(self) -> bool:
        """Whether the kernel could call the agents itself, until the next pause."""
        # The kernel's own clock stands still while machine code holds the state.
        slot = (self._notebook.clock.now - 1) // self._post.clock.slot_length
        return not (
            self.invariant
            or any(self.paused)
            or any(self._held.values())
            or any(missed >= slot for missed in self._missed.values())
        )

    def holds_any(self, node: int) -> bool:
        return bool(self._held.get(node))

    def is_to_be_told(self, node: int) -> bool:
        """Whether the agent has an `on_resume`, and will not start or restart as its pause ends."""
        handler = getattr(self._agents[node].on_resume, "__func__", None) if self._agents else Agent.on_resume
        return handler is not Agent.on_resume and node not in self.unstarted

    def resume(self, node: int, net: Context, has_started: bool) -> None:
        """End one pause. After the last, what has waited is handled in the order in which it came."""
        self.paused[node] -= 1
        if has_started and not (self.paused[node] or self._post.down[node]) and self.is_to_be_told(node):
            self._held.setdefault(node, deque()).appendleft(_Call("on_resume", (), NOBODY, 0, 0))
        if not self.holds_any(node):
            return
        # A handler may have called for this, and goes on afterwards.
        caller = net._id, net._arc, net._sent_slot, net._timers
        net._timers = _CancelsHeldToo(net._timers, self._held_timers)
        while self.holds_any(node) and not (self.paused[node] or self._post.down[node]):
            call = self._held[node].popleft()
            self.unstarted.discard(node)
            self._room -= call.room
            if call.handler == "on_timer":
                if not (timers := self._held_timers[node]) or timers[0] is not call:
                    continue
                del timers[0]
            if call.handler != "on_resume":
                self._journal.note((self._notebook.clock.now, "handle", node, None, call.description()))
            net._id, net._arc, net._sent_slot = node, call.arc, call.sent_slot
            getattr(self._agents[node], call.handler)(net, *call.arguments)
            self.check(node)
        net._id, net._arc, net._sent_slot, net._timers = caller


def _pass(node: int | None) -> None:
    pass
