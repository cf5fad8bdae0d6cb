"""The part of the loop that knows on which node a callback runs: it may be paused, or keep its own time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from netsim.aio.callbacks import CallbackLoop
from netsim.aio.tasks import LIFE
from netsim.core.notebook import NODE
from netsim.core.time import NodeClocks
from netsim.kernel.usher import Usher


class Freezer:
    """Holds the callbacks of paused nodes."""

    def __init__(self, usher: Usher) -> None:
        self.usher = usher
        self.is_tidying = False
        """A script that has ended leaves tasks to be cancelled, which must not wait for a pause."""
        self._held: dict[int, list[Any]] = {}

    def takes(self, handle: Any, node: int | None) -> bool:
        if node is None or not self.usher.paused[node]:
            return False
        life = handle._context.get(LIFE)
        if self.is_tidying if life is None else life.has_ended:
            return False
        self._held.setdefault(node, []).append(handle)
        return True

    def thaw(self, node: int) -> list[Any]:
        """Those that must still wait will be taken again."""
        return self._held.pop(node, [])

    def nodes(self) -> list[int]:
        return sorted(self._held)


def keep_node_clocks(loop: CallbackLoop, clocks: NodeClocks) -> None:
    """Have the loop tell, and take, the time of the calling code's node. Inside, it keeps true time."""
    true_time, true_later, true_at = loop.time, loop.call_later, loop.call_at

    def time() -> float:
        return true_time() if (node := NODE.get()) is None else clocks.read(node, true_time())

    def call_later(delay: float, callback: Callable[..., Any], *args: Any, context: Any = None) -> Any:
        if (node := NODE.get()) is not None:
            delay = clocks.true_wait(node, delay)
        return true_later(delay, callback, *args, context=context)

    def call_at(when: float, callback: Callable[..., Any], *args: Any, context: Any = None) -> Any:
        if (node := NODE.get()) is not None:
            local, when = when, clocks.true_span(node, when - clocks.offsets[node])
            # Once it fires, the deadline must count as reached.
            while clocks.read(node, when) < local:
                when += max(math.ulp(when), clocks.true_span(node, math.ulp(local)))
        return true_at(when, callback, *args, context=context)

    def local(when: float) -> float:
        return when if (node := NODE.get()) is None else clocks.read(node, when)

    vars(loop).update(time=time, call_later=call_later, call_at=call_at, local=local)
