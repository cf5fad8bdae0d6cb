"""Checks a protocol's invariant. That happens after every event, so nothing is gathered until it is read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netsim.core.arrays import view
from netsim.run.protocol import Protocol, State
from netsim.run.recorder import Recorder


class Moment(State):
    """The State that an invariant is given. One serves the whole run, and always tells of the present."""

    # Plain attributes here, which are quicker than State's properties.
    agents: list[Any] = None  # type: ignore[assignment]
    world: Any = None
    node: int | None
    """The node whose handler or task has just run, or None after a fault."""
    seen: dict[Any, Any]
    """For the invariant's own use, to remember what it has seen in this run."""
    _recorder: Recorder

    def __init__(self, recorder: Recorder) -> None:
        kernel = recorder.kernel
        vars(self).update(agents=kernel.agents, world=kernel.world, storage=kernel.notebook.all_disks())
        vars(self).update(node=None, seen={}, _recorder=recorder, _alive=(None, None))

    def __repr__(self) -> str:
        return f"Moment(time={self.time}, node={self.node})"

    @property
    def time(self) -> float:
        return self._recorder.engine.now / 1e9

    @property
    def slot(self) -> int:
        return self._recorder.engine.now // self._recorder.kernel.clock.slot_length

    @property
    def alive(self) -> NDArray[np.bool_]:
        kernel = self._recorder.kernel
        down = kernel.down
        if kernel.usher is not None and kernel.usher.unstarted:
            down = down[:]
            for node in kernel.usher.unstarted:
                down[node] = 1
        if down != (known := vars(self)["_alive"])[0]:
            vars(self)["_alive"] = known = down[:], view(down) == 0
            known[1].flags.writeable = False
        return known[1]

    @property
    def estimates(self) -> Any:
        return self._gathered().estimates

    @property
    def measured(self) -> NDArray[np.bool_]:
        return self._gathered().measured & self.alive

    def _gathered(self) -> State:
        fields = vars(self)
        fields["_state"] = state = fields["_state"] or self._recorder.state()
        return state


def unchecked(protocol: Protocol, agents: list[Any]) -> list[str]:
    """A note for what looks like an invariant but is never called, and so would seem to hold."""
    if has_invariant(protocol):
        return []
    return [
        f"{cls.__name__}.{name} is not checked by netsim. Only a Protocol's `invariant(self, state)` is."
        for cls in map(type, (protocol, *agents[:1]))
        for name in ("invariant", "invariants")
        if callable(method := getattr(cls, name, None)) and method is not Protocol.invariant
    ]


def has_invariant(protocol: Protocol) -> bool:
    return getattr(protocol.invariant, "__func__", None) is not Protocol.invariant


def checker(recorder: Recorder) -> Callable[[int | None], None]:
    """A function of the node that has just run."""
    invariant: Any = recorder.protocol.invariant
    moment = Moment(recorder)
    fields, name = vars(moment), type(recorder.protocol).__name__

    def check(node: int | None) -> None:
        fields["node"], fields["_state"] = node, None
        if (verdict := invariant(moment)) is not None and verdict is not True:
            if not isinstance(verdict, bool | np.bool_):
                raise TypeError(f"{name}.invariant must assert, or return True or False, not {verdict!r:.80}")
            if not verdict:
                raise AssertionError(f"{name}.invariant returned False")

    return check
