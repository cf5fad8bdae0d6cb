"""What agents and scripts write down, and who is writing. It stays in Python's objects on every engine."""

from __future__ import annotations

import logging
from collections import defaultdict
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from netsim.core.description import shortened
from netsim.core.journal import Journal, Page
from netsim.core.samples import Samples
from netsim.core.time import Clock, HasNow, NodeClocks

NODE: ContextVar[int | None] = ContextVar("netsim_node", default=None)
"""The node on which code runs that is no handler, such as an asyncio task."""
LOG = logging.getLogger("netsim.log")
_LONGEST_LINE = 2000


@dataclass(eq=False)
class Scene:
    """Where and when an error was raised."""

    error: BaseException
    node: int | None
    page: Page


class Notebook:
    clock: HasNow = Clock(1)
    net: Any = None

    def __init__(self, topology: Any, is_traced: bool, clocks: NodeClocks | None) -> None:
        self.topology, self.clocks = topology, clocks
        self.samples, self.journal = Samples(), Journal(is_traced)
        self.disks: defaultdict[int, dict[Any, Any]] = defaultdict(dict)
        """Each node's storage."""
        self._scenes: WeakValueDictionary[int, Scene] = WeakValueDictionary()
        self._waiting: set[Scene] = set()

    def all_disks(self) -> dict[int, dict[Any, Any]]:
        """With the empty ones too, for a reader who goes through them."""
        for node in range(self.topology.nodes) if len(self.disks) < self.topology.nodes else ():
            self.disks.setdefault(node, {})
        return self.disks

    def node(self) -> int | None:
        """The node whose code is running."""
        return node if self.net is not None and (node := self.net._id) >= 0 else NODE.get()

    def local_time(self, now: int) -> int:
        """What the clock of the node whose code is running shows, in nanoseconds."""
        if self.clocks is None or (node := self.node()) is None:
            return now
        return round(self.clocks.read(node, now / 1e9) * 1e9)

    def log(self, node: int | None, text: object) -> None:
        self.note_line(node, "", line := str(text))
        LOG.info("%s", line)

    def note_line(self, node: int | None, level: str, line: str) -> None:
        self.journal.note((self.clock.now, "log", node, None, (level, shortened(line, _LONGEST_LINE))))

    def witness(self, error: BaseException, node: int | None, may_wait: bool = False) -> Scene:
        """Note the scene of an error that is on its way up, unless it has one.

        The last is kept, and each that `may_wait` to end the run later. Others last while they are held.
        """
        first = _first_of(error)
        self._last = self._scenes.get(id(first)) or Scene(first, node, self.journal.page(self.clock.now))
        self._scenes[id(first)] = self._last
        if may_wait:
            self._waiting.add(self._last)
        return self._last

    def scene_of(self, error: BaseException) -> Scene:
        first = _first_of(error)
        return self._scenes.get(id(first)) or Scene(first, self.node(), self.journal.page(self.clock.now))


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
